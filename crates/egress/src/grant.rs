//! Gives one run the hosts and credentials that the policy grants.
//!
//! A session has one [`Egress`]. Each run takes a [`Grant`] from it, which says what to add to the sandbox and keeps
//! the run's proxy open. With nothing granted, no thread starts, no socket is bound and no file is read.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Context;

use crate::certificates;
use crate::proxy::{Bridge, Entrance, Gate, Inside, RESOLVER, Refusals};
use crate::rule::{Client, Rule};
use crate::upstream::Upstream;
use ctxbox_policy::host::Host;
use ctxbox_policy::hosts::HostList;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_sandbox::Capabilities;
use ctxbox_sandbox::lock::locked;

/// `ALL_PROXY` is an `http://` URL too, since Python's clients fail on a SOCKS one without an extra package.
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// The sandbox's own servers, and the forwarded ports.
const NO_PROXY: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1";

#[derive(Default)]
pub struct Egress {
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    gate: Option<Arc<Gate>>,
    /// Present while `runs` is above zero, on the namespaces tier.
    bridge: Option<Bridge>,
    runs: usize,
    /// Everything granted so far, as code may have kept a copy of a value that is no longer granted.
    secrets: BTreeSet<String>,
}

/// Dropping it closes the run's connections.
#[derive(Default)]
pub struct Grant {
    pub env: Vec<(String, String)>,
    /// Paths below `$HOME`, with their content.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub replaced_files: Vec<(PathBuf, Vec<u8>)>,
    /// Real paths.
    pub readable: Vec<PathBuf>,
    /// As the tool spells them, which may be through a link.
    pub sockets: Vec<PathBuf>,
    /// For a sandbox that shares the host's loopback.
    pub loopback_ports: Vec<u16>,
    /// There too: a port that code may ask for, and the one that it reaches instead.
    pub loopback_redirects: Vec<(u16, u16)>,
    pub secrets: Vec<String>,
    /// Credentials that are granted, but were left out.
    withheld: Vec<Refusal>,
    refusals: Arc<Refusals>,
    entrance: Option<Entrance>,
    _share: Option<BridgeShare>,
}

/// The bridge goes with the last of these.
struct BridgeShare(Arc<Mutex<Shared>>);

impl Drop for BridgeShare {
    fn drop(&mut self) {
        let mut shared = locked(&self.0);
        shared.runs -= 1;
        if shared.runs == 0 {
            shared.bridge = None;
        }
    }
}

impl Egress {
    pub fn open<Network: Inside + Clone + 'static>(
        &self,
        host: &Host,
        policy: &Policy,
        can: Capabilities,
        network: Option<&Network>,
    ) -> anyhow::Result<Grant> {
        let gathered = policy.gather_credentials();
        let hosts = policy.network.clone().with(&gathered.hosts);
        let rule = Rule::new(Client::Code, hosts.clone(), policy.public_only);
        let mut grant = Grant {
            env: gathered.variables,
            home_files: gathered.home_files,
            readable: gathered.readable,
            sockets: gathered.sockets,
            withheld: gathered.withheld,
            ..Grant::default()
        };
        {
            let mut shared = locked(&self.shared);
            shared.secrets.extend(gathered.secrets);
            grant.secrets = shared.secrets.iter().cloned().collect();
            shared.set_rule(&rule);
        }
        if !can.reaches_proxy {
            refuse_without_a_proxy(&hosts, &grant)?;
        }
        if !hosts.is_empty() {
            let upstream = Upstream::of(host)?;
            let gate = locked(&self.shared).gate.get_or_insert_with(|| Gate::new(rule.clone(), upstream)).clone();
            let opened = match network {
                _ if !can.own_network => grant.open_on_host(gate, &hosts, &rule),
                Some(network) => self.open_inside(&mut grant, gate, network),
                None => anyhow::bail!("network.allow needs a network namespace, and this run has none"),
            };
            opened.context("cannot start the proxy for network.allow")?;
            grant.add_variables(host, policy);
        }
        Ok(grant)
    }

    /// Holds the runs that are still going to the policy as it stands now.
    pub fn enforce(&self, policy: &Policy) {
        let mut shared = locked(&self.shared);
        if shared.gate.is_some() {
            let hosts = policy.network.clone().with(&policy.gather_credentials().hosts);
            shared.set_rule(&Rule::new(Client::Code, hosts, policy.public_only));
        }
    }

    fn open_inside(
        &self,
        grant: &mut Grant,
        gate: Arc<Gate>,
        network: &(impl Inside + Clone + 'static),
    ) -> std::io::Result<()> {
        gate.subscribe(&grant.refusals);
        {
            let mut shared = locked(&self.shared);
            let bridge = match shared.bridge.take() {
                Some(bridge) => bridge,
                None => Bridge::start(Arc::new(network.clone()), gate.clone())?,
            };
            shared.bridge.insert(bridge).update();
            shared.runs += 1;
        }
        grant._share = Some(BridgeShare(self.shared.clone()));
        grant.entrance = Some(Entrance::inside(network, gate, grant.refusals.clone())?);
        grant.replaced_files.push(("/etc/resolv.conf".into(), format!("nameserver {RESOLVER}\n").into_bytes()));
        Ok(())
    }
}

impl Shared {
    fn set_rule(&mut self, rule: &Rule) {
        self.gate.iter().for_each(|gate| gate.set_rule(rule.clone()));
        self.bridge.iter_mut().for_each(Bridge::update);
    }
}

impl Grant {
    /// Each file, variable or host that this run was refused so far.
    pub fn refusals(&self) -> Vec<Refusal> {
        let hosts = self.refusals.list().into_iter();
        let hosts = hosts.map(|host| Refusal::new(host.subject, format!("was refused: {}", host.why)));
        self.withheld.iter().cloned().chain(hosts).collect()
    }

    fn open_on_host(&mut self, gate: Arc<Gate>, hosts: &HostList, rule: &Rule) -> std::io::Result<()> {
        let entrance = Entrance::on_host(gate, self.refusals.clone())?;
        let listed = hosts.loopback_ports().into_iter().filter(|address| rule.check_listed(&(*address).into()).is_ok());
        self.loopback_ports = listed.chain([entrance.address]).map(|address| address.port()).collect();
        self.secrets.extend(entrance.password().map(str::to_owned));
        self.entrance = Some(entrance);
        Ok(())
    }

    fn add_variables(&mut self, host: &Host, policy: &Policy) {
        let url = self.entrance.as_ref().map(Entrance::url).unwrap_or_default();
        for (name, value) in
            PROXY_VARIABLES.map(|name| (name, url.as_str())).into_iter().chain([("NO_PROXY", NO_PROXY)])
        {
            self.env.extend([name.to_owned(), name.to_lowercase()].map(|name| (name, value.to_owned())));
        }
        for (name, path) in certificates::settings(host) {
            let real = policy.trusted_path(path);
            self.env.push((name.to_owned(), real.as_deref().unwrap_or(path).to_string_lossy().into_owned()));
            self.readable.extend(real.filter(|real| policy.check_read(real).is_err()));
        }
    }
}

/// Landlock can tell ports apart but not hosts, so code that could reach the proxy could reach anything on that port.
fn refuse_without_a_proxy(hosts: &HostList, grant: &Grant) -> Result<(), Refusal> {
    let Some(subject) = hosts.entries().next().or(grant.sockets.first().map(|socket| socket.display().to_string()))
    else {
        return Ok(());
    };
    Err(Refusal::new(
        subject,
        "is granted, but with no broker and no network namespace nothing can hold code to the list, so nothing ran. \
         See what `ctxbox doctor` advises, or remove it from network.allow or credentials.grant",
    ))
}

impl Inside for ctxbox_sandbox::Network {
    fn listen_tcp(&self, address: std::net::SocketAddr) -> std::io::Result<std::net::TcpListener> {
        ctxbox_sandbox::Network::listen_tcp(self, address)
    }

    fn bind_udp(&self, address: std::net::SocketAddr) -> std::io::Result<std::net::UdpSocket> {
        ctxbox_sandbox::Network::bind_udp(self, address)
    }
}
