//! DNS for programs that ignore the proxy variables, such as Node's `fetch`.
//!
//! No query is passed on, so a name cannot carry data out. An allowed name gets a loopback address of its own; the real
//! look-up happens when something connects there. In a network namespace that address has a listener on each of its
//! ports. Elsewhere the broker brings the queries and the connections.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

use super::bridge::forward;
use super::{Inside, Tasks, Visit};
use crate::rule::{Refusal, Target, WEB_PORTS};
use crate::runtime;
use ctxbox_policy::hosts::HostName;
use ctxbox_sandbox::greeting::FIRST_NAMED;

pub(crate) const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
const DNS_PORT: u16 = 53;
const MAX_NAMES: usize = 4096;
/// Each takes a descriptor.
const MAX_LISTENERS: usize = 256;
const MAX_QUERY_BYTES: usize = 1232;

pub(super) struct Names {
    visit: Visit,
    /// Where the listeners go, if the sandbox has a network of its own.
    inside: Option<(Arc<dyn Inside>, Arc<Tasks>)>,
    addresses: HashMap<HostName, Ipv4Addr>,
    listening: HashSet<SocketAddr>,
}

pub(super) fn serve(visit: Visit, inside: Arc<dyn Inside>, tasks: Arc<Tasks>) -> io::Result<()> {
    let socket = inside.bind_udp((RESOLVER, DNS_PORT).into())?;
    socket.set_nonblocking(true)?;
    let socket = runtime::within(|| UdpSocket::from_std(socket))?;
    let mut names = Names { inside: Some((inside, tasks.clone())), ..Names::new(visit) };
    tasks.spawn(async move {
        let mut query = [0; MAX_QUERY_BYTES];
        while let Ok((length, asker)) = socket.recv_from(&mut query).await {
            if let Some(answer) = names.answer(&query[..length]) {
                // The asker tries again.
                socket.send_to(&answer, asker).await.ok();
            }
        }
    })
}

impl Names {
    pub fn new(visit: Visit) -> Self {
        Self { visit, inside: None, addresses: HashMap::new(), listening: HashSet::new() }
    }

    /// What an address that was given out stands for.
    pub fn target_at(&self, address: SocketAddrV4) -> Option<Target> {
        let (host, _) = self.addresses.iter().find(|(_, given)| *given == address.ip())?;
        Some(Target { host: host.clone(), port: address.port() })
    }

    pub fn answer(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok().filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
        let question = query.questions.first()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(
            PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE,
        );
        reply.questions.push(question.clone());
        let wants_address = question.qtype == QTYPE::TYPE(TYPE::A);
        let name = question.qname.to_string();
        match HostName::parse(&name).map(|host| self.address_of(host)) {
            Some(Ok(address)) if wants_address => {
                reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, 0, RData::A(address.into())));
            }
            Some(Ok(_)) => {}
            refused => {
                *reply.rcode_mut() = RCODE::NameError;
                // Programs look up bare machine names in passing, which is no attempt to get out.
                if let Some(Err(refusal)) = refused.filter(|_| wants_address && name.contains('.')) {
                    self.visit.tell(|run| run.refuse(&refusal));
                }
            }
        }
        reply.build_bytes_vec().ok()
    }

    fn address_of(&mut self, host: HostName) -> Result<Ipv4Addr, Refusal> {
        if matches!(&host, HostName::Name(name) if name.ends_with(".localhost")) {
            return Ok(Ipv4Addr::LOCALHOST);
        }
        let rule = self.visit.gate.rule();
        // The user is asked when code connects, since a look-up gives up within seconds.
        let may_ask = rule.question_for(&Target { host: host.clone(), port: 443 }).is_some();
        if !may_ask {
            rule.check_host(&host, None)?;
        }
        if self.addresses.len() >= MAX_NAMES && !self.addresses.contains_key(&host) {
            return Err(Refusal::new(host, format!("the limit is {MAX_NAMES} names; use the proxy in HTTPS_PROXY")));
        }
        let next = Ipv4Addr::from_bits(FIRST_NAMED.to_bits() + self.addresses.len() as u32);
        let address = self.addresses.get(&host).copied().unwrap_or(next);
        let local = super::listed_ports(&rule).into_keys();
        let candidates = rule.hosts.ports().chain(local).chain(WEB_PORTS);
        let ports: BTreeSet<_> = candidates
            .filter(|port| rule.hosts.allows(&host, Some(*port)) || may_ask && WEB_PORTS.contains(port))
            .collect();
        let (mut is_served, mut why) = (false, String::new());
        for port in ports {
            match self.listen((address, port).into(), Target { host: host.clone(), port }) {
                Ok(()) => is_served = true,
                // A server of the code's own may hold one port on every address.
                Err(cause) => why = format!("port {port} cannot be forwarded ({cause}); use the proxy in HTTPS_PROXY"),
            }
        }
        if !is_served {
            return Err(Refusal::new(host, why));
        }
        self.addresses.insert(host, address);
        Ok(address)
    }

    fn listen(&mut self, address: SocketAddr, target: Target) -> io::Result<()> {
        if let Some((inside, tasks)) = self.inside.as_ref().filter(|_| !self.listening.contains(&address)) {
            if self.listening.len() >= MAX_LISTENERS {
                return Err(io::Error::other(format!("the limit is {MAX_LISTENERS} ports")));
            }
            forward(&**inside, &self.visit.gate, tasks, address, target)?;
            self.listening.insert(address);
        }
        Ok(())
    }
}
