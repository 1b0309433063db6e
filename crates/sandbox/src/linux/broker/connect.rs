//! Connecting sockets. Code reaches the session's own servers, and what the set-up lists.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, SendFlags, SocketAddrUnix};

use super::resolve::{Handles, Named};
use super::sockets::{Address, Kind, Twin, is_loopback};
use super::{Answer, Broker, Caller, Result, errno};
use crate::Refused;
use crate::greeting::{Errand, FIRST_NAMED, Greeting};
use crate::linux::listeners::{self, Port, Token};

const DNS_PORT: u16 = 53;
/// Well under the second after which TCP tries again by itself, when the port may no longer be the session's.
const HANDSHAKE_MS: u8 = 100;
/// How long a server with a full backlog is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

impl Broker {
    pub(super) fn connect(&self, caller: &Caller) -> Result<Answer> {
        let (address, copy) = (Address::read(caller)?, self.sockets.find(caller)?);
        match (address, copy) {
            (Address::Path(named), Some(copy)) if copy.kind == Kind::Unix => self.connect_path(caller, &copy, &named),
            (Address::Ip(address), Some(copy)) if copy.kind == Kind::Tcp => self.connect_tcp(caller, &copy, address),
            (Address::Ip(address), _) => self.connect_without_copy(caller, address),
            (_, copy) if self.is_isolated() => Ok(self.leave_to_kernel(copy.as_ref())),
            (Address::Abstract(name), Some(copy)) => self.connect_unix(caller, &copy, &self.abstract_address(name)?),
            (Address::Netlink(address), Some(copy)) if copy.kind == Kind::Netlink && address.pid() == 0 => {
                net::connect(&copy.socket, &address).map(|()| Answer::Done)
            }
            (Address::Other, _) => Err(Errno::AFNOSUPPORT),
            _ => Err(Errno::ISCONN),
        }
    }

    /// Only for a run with namespaces, where the kernel has nothing of the host's to connect to.
    fn leave_to_kernel(&self, copy: Option<&Twin>) -> Answer {
        copy.inspect(|copy| self.sockets.release(copy));
        Answer::Continue
    }

    fn connect_path(&self, caller: &Caller, copy: &Twin, named: &Named) -> Result<Answer> {
        let found = self.resolve_existing(caller, named, true)?;
        let (handle, metadata) = found.existing()?;
        let is_granted = self.rules.private_folder(&found.path).is_some() || self.rules.is_granted_socket(&found.path);
        if is_granted && self.is_isolated() {
            return Ok(self.leave_to_kernel(Some(copy)));
        }
        let is_sessions = || metadata.file_type().is_socket() && self.parts.registry.has(Token::of_file(metadata));
        if !is_granted && !is_sessions() {
            return Err(self.refuse(Refused::Socket(found.path.clone()), Errno::ACCESS));
        }
        self.connect_unix(caller, copy, &SocketAddrUnix::new(Handles::alias(handle))?)
    }

    fn connect_unix(&self, caller: &Caller, copy: &Twin, address: &SocketAddrUnix) -> Result<Answer> {
        self.patiently(caller, || net::connect(&copy.socket, address))?;
        self.sockets.release(copy);
        Ok(Answer::Done)
    }

    /// The port to connect to, if the set-up lets code reach the one that it asked for.
    pub(super) fn listed_port(&self, asked: u16) -> Option<u16> {
        let redirected = self.setup.loopback_redirects.iter().find(|(from, _)| *from == asked).map(|(_, to)| *to);
        redirected.or(self.setup.loopback_ports.contains(&asked).then_some(asked))
    }

    /// Where a connection is led in place of the address asked for, and what the proxy is told if it is led there.
    fn redirect(&self, asked: SocketAddr) -> Option<(u16, Option<Greeting>)> {
        let (ip, port) = (asked.ip().to_canonical(), asked.port());
        let to_proxy = |errand| {
            let proxy = self.setup.proxy.as_ref()?;
            Some((proxy.port, Some(Greeting { password: proxy.password.clone(), errand })))
        };
        match ip {
            IpAddr::V4(ip) if ip.octets()[..2] == FIRST_NAMED.octets()[..2] => {
                to_proxy(Errand::Connect(SocketAddrV4::new(ip, port)))
            }
            // A listed port is `localhost`'s. Other services may have the same port on other loopback addresses.
            IpAddr::V4(ip) if ip.is_loopback() && ip != Ipv4Addr::LOCALHOST => None,
            _ => {
                to_proxy(Errand::Proxy).filter(|(own, _)| *own == port).or(self.listed_port(port).map(|to| (to, None)))
            }
        }
    }

    fn connect_tcp(&self, caller: &Caller, copy: &Twin, asked: SocketAddr) -> Result<Answer> {
        if !is_loopback(asked) {
            return Err(self.refuse(Refused::Connect(asked), Errno::NETUNREACH));
        }
        let (listed, greeting) = self.redirect(asked).unzip();
        // The server has these ports on 127.0.0.1 alone. Anyone could have the same on `::1`.
        let server: IpAddr =
            if asked.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.to_ipv6_mapped().into() };
        let address = listed.map_or(asked, |port| SocketAddr::new(server, port));
        let check = || match listed.map_or_else(|| self.parts.registry.owner_of(address.port()), |_| Ok(Port::Session))
        {
            Ok(Port::Session) => Ok(()),
            Ok(Port::Free) => Err(Errno::CONNREFUSED),
            Ok(Port::Host) => Err(self.refuse(Refused::Connect(asked), Errno::CONNREFUSED)),
            Err(error) => Err(errno(error)),
        };
        let began = Instant::now();
        loop {
            check()?;
            let result = self.interruptibly(|| net::connect(&copy.socket, &address));
            if let Err(error) = result
                && !matches!(error, Errno::INPROGRESS | Errno::INTR)
            {
                return Err(error);
            }
            let is_settled = poll(&mut [PollFd::new(copy.socket.as_fd(), PollFlags::POLLOUT)], HANDSHAKE_MS) == Ok(1);
            // The server may have gone meanwhile, and one of the host's have taken its port.
            let is_hosts = || listed.is_none() && self.parts.registry.owner_of(address.port()).ok() == Some(Port::Host);
            if is_settled && !is_hosts() {
                self.sockets.release(copy);
                let outcome =
                    if result == Err(Errno::INTR) { net::sockopt::socket_error(&copy.socket)? } else { result };
                if let (Ok(()) | Err(Errno::INPROGRESS), Some(Some(greeting))) = (outcome, greeting) {
                    // If this fails, so does code's first use of the socket.
                    let _ = net::send(&copy.socket, &greeting.to_bytes(), SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
                }
                return outcome.map(|()| Answer::Done);
            }
            net::connect_unspec(&copy.socket)?;
            let _ = net::sockopt::socket_error(&copy.socket);
            caller.confirm()?;
            if began.elapsed() > CONNECT_TIMEOUT {
                return Err(Errno::TIMEDOUT);
            }
        }
    }

    /// In a network namespace the kernel decides, and the broker only notes what will fail.
    fn connect_without_copy(&self, caller: &Caller, address: SocketAddr) -> Result<Answer> {
        let (socket, mut protocol) = (caller.descriptor(caller.arguments[0] as RawFd)?, [0; 32]);
        rustix::fs::getxattr(Handles::alias(&socket), "system.sockprotoname", &mut protocol[..])
            .map_err(|_| Errno::NOTSOCK)?;
        let is_tcp = protocol.starts_with(b"TCP");
        if !is_tcp && address.port() == DNS_PORT && !self.setup.has_resolver {
            return self.take_lookups(caller);
        }
        if !self.is_isolated() {
            return Err(if is_tcp { Errno::ISCONN } else { Errno::NETUNREACH });
        }
        if is_tcp && (!is_loopback(address) || listeners::on_port(address.port()).is_ok_and(|found| found.is_empty())) {
            self.refuse(Refused::Connect(address), Errno::CONNREFUSED);
        }
        Ok(Answer::Continue)
    }
}
