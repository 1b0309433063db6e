//! The address rule: which hosts may be reached, and at which addresses.
//!
//! A name is matched against the list before any resolver hears of it, and is then resolved once. The addresses in the
//! resulting [`Route`] are the ones that were checked, so a second answer from the name's server changes nothing.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper_util::client::proxy::matcher::Intercept;

use super::address::{self, Class};
use crate::questions::Questions;
use ctxbox_policy::hosts::{HostList, HostName, LOCALHOST};
use ctxbox_policy::{Policy, PrivateAddresses, Remedy};
use ctxbox_sandbox::lock::locked;

#[cfg(test)]
mod tests;

/// Names that lead to a metadata service. An upstream proxy might resolve them where we cannot.
const METADATA_NAMES: [&str; 4] = ["metadata", "metadata.google.internal", "metadata.goog", "instance-data"];

pub(crate) const WEB_PORTS: [u16; 2] = [80, 443];

static RESERVED: Mutex<Vec<SocketAddr>> = Mutex::new(Vec::new());

/// Refuses `address` to code and to the fetch tool from now on, whatever the policy says.
pub fn reserve(address: SocketAddr) {
    locked(&RESERVED).push(address);
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: HostName,
    pub port: u16,
}

impl Target {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: HostName::parse(host)?, port })
    }

    /// The addresses that need no resolver: a literal one, or loopback for `localhost` and below it (RFC 6761).
    pub(super) fn fixed_addresses(&self) -> Option<Vec<IpAddr>> {
        match &self.host {
            HostName::Address(address) => Some(vec![*address]),
            HostName::Name(name) => {
                (self.host.is_localhost() || name.ends_with(".localhost")).then(|| LOCALHOST.into())
            }
        }
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        Self { host: HostName::Address(address.ip()), port: address.port() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{subject} was refused: {why}")]
pub struct Refusal {
    /// `host:port`, a name alone, or a request.
    pub subject: String,
    /// Names the setting that would allow it, if there is one.
    pub why: String,
    /// The entry of `network.allow` that would.
    pub allow: Option<String>,
}

impl Refusal {
    pub fn new(subject: impl ToString, why: impl ToString) -> Self {
        Self { subject: subject.to_string(), why: why.to_string(), allow: None }
    }
}

impl From<Refusal> for ctxbox_policy::Refusal {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.subject, format!("was refused: {}", refusal.why)).with_remedy(refusal.allow.map(Remedy::Host))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot resolve {0}: {1}")]
    Unresolved(HostName, io::Error),
    #[error("cannot connect to {0}: {1}")]
    Unreachable(Target, String),
}

/// Proof that a target passed the rule.
#[derive(Debug, Clone)]
pub(crate) struct Route {
    pub(super) target: Target,
    /// Empty only if the name is left to `upstream` to resolve.
    pub(super) addresses: Vec<SocketAddr>,
    pub(super) upstream: Option<Intercept>,
}

impl Route {
    pub(super) fn stays_on_loopback(&self) -> bool {
        self.upstream.is_none() && self.addresses.iter().all(|address| address.ip().is_loopback())
    }
}

/// Lets tests script the answers.
trait Resolver: Send + Sync {
    fn resolve(&self, name: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>>;

    fn own_addresses(&self) -> io::Result<Vec<IpAddr>>;
}

struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve(&self, name: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let found = tokio::net::lookup_host((name.to_owned(), 0));
        async { Ok(found.await?.map(|address| address.ip()).collect()) }.boxed()
    }

    fn own_addresses(&self) -> io::Result<Vec<IpAddr>> {
        address::own_addresses()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Client {
    /// Reaches a loopback or private address only if the list gives that address.
    Code,
    /// Can only send a GET, so `fetch.private` may let it reach a listed host at any such address.
    Fetch,
}

#[derive(Clone)]
pub struct Rule {
    client: Client,
    pub(super) hosts: HostList,
    /// Whether an unlisted host is put to the user.
    pub(super) asks: bool,
    /// The host's loopback ports that lead back into the sandbox.
    pub(super) published: BTreeSet<u16>,
    private: PrivateAddresses,
    pub(super) public_only: bool,
    resolver: Arc<dyn Resolver>,
}

impl Rule {
    pub fn new(client: Client, hosts: HostList, public_only: bool) -> Self {
        let private = if client == Client::Code { PrivateAddresses::Listed } else { PrivateAddresses::Any };
        let (published, resolver) = (BTreeSet::new(), Arc::new(SystemResolver));
        Self { client, hosts, asks: false, published, private, public_only, resolver }
    }

    /// `further_hosts` are those that the credentials' files and variables name.
    pub fn for_code(policy: &Policy, further_hosts: &[String]) -> Self {
        let hosts = policy.network.clone().with(further_hosts);
        let forwarded: Vec<_> = hosts.loopback_ports().iter().map(SocketAddr::port).collect();
        let published = policy.published_ports.iter().copied().filter(|port| !forwarded.contains(port)).collect();
        Self { asks: policy.ask_for_hosts, published, ..Self::new(Client::Code, hosts, policy.public_only) }
    }

    pub fn for_fetch(policy: &Policy) -> Self {
        Self { private: policy.fetch_private, ..Self::new(Client::Fetch, policy.fetch.clone(), policy.public_only) }
    }

    pub fn hosts(&self) -> &HostList {
        &self.hosts
    }

    pub(super) fn with_answers(&self, questions: &Questions) -> Self {
        Self { hosts: self.hosts.clone().with(&questions.allowed()), asks: questions.has_listener(), ..self.clone() }
    }

    /// The entry to ask the user about, if the target lacks nothing else. A name is not resolved before the answer.
    pub(super) fn question_for(&self, target: &Target) -> Option<String> {
        let entry = self.check_host(&target.host, Some(target.port)).err().filter(|_| self.asks)?.allow?;
        let is_public = match target.fixed_addresses() {
            Some(addresses) => self.check_addresses(target, &addresses).is_ok(),
            // A bare machine name is on the local network.
            None => target.host.to_string().contains('.'),
        };
        is_public.then_some(entry)
    }

    /// Where a server of the session's own would be, if `target` can mean one. It needs no entry, but a denial holds.
    pub(super) fn own_server_addresses(&self, target: &Target) -> Option<Vec<IpAddr>> {
        let addresses = match target.fixed_addresses()?[..] {
            // Servers print the address that they listen on.
            [address] if address.is_unspecified() => LOCALHOST.to_vec(),
            ref addresses => addresses.to_vec(),
        };
        let mut spellings = addresses.iter().copied().map(HostName::Address).chain([target.host.clone()]);
        let is_denied = spellings.any(|host| self.hosts.denial_of(&host, Some(target.port)).is_some());
        (addresses.iter().all(IpAddr::is_loopback) && !is_denied && !self.public_only).then_some(addresses)
    }

    #[cfg(test)]
    fn with_resolver(self, resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, ..self }
    }

    /// Checks all that can be known without a resolver.
    pub fn check_listed(&self, target: &Target) -> Result<(), Refusal> {
        self.check_host(&target.host, Some(target.port))?;
        target.fixed_addresses().map_or(Ok(()), |addresses| self.check_addresses(target, &addresses).map(drop))
    }

    pub(super) fn check_host(&self, host: &HostName, port: Option<u16>) -> Result<(), Refusal> {
        let subject = port.map_or_else(|| host.to_string(), |port| format!("{host}:{port}"));
        Err(match host {
            HostName::Name(name) if METADATA_NAMES.contains(&name.as_str()) => {
                Refusal::new(subject, never("cloud metadata"))
            }
            HostName::Address(address) if let Class::Forbidden(kind) = address::classify(*address) => {
                Refusal::new(subject, never(kind))
            }
            _ if let Some(denial) = self.hosts.denial_of(host, port) => Refusal::new(subject, denied_by(&denial)),
            _ if self.hosts.allows(host, port) => return Ok(()),
            HostName::Name(name) if !host.is_localhost() && port.is_none_or(|port| WEB_PORTS.contains(&port)) => {
                self.unlisted(subject, "", name)
            }
            _ => self.unlisted(&subject, "", &subject),
        })
    }

    pub(super) async fn route(&self, target: &Target, upstream: Option<Intercept>) -> Result<Route, ConnectError> {
        self.check_host(&target.host, Some(target.port))?;
        let found = match target.fixed_addresses() {
            Some(addresses) => Ok(addresses),
            None => self.resolver.resolve(&target.host.to_string()).await,
        };
        let addresses = match found {
            Ok(found) if !found.is_empty() => self.check_addresses(target, &found)?,
            _ if upstream.is_some() && self.public_only => {
                let why = "only the upstream proxy can resolve it, and CTX_FETCH_STRICT=1 needs its address checked";
                return Err(Refusal::new(target, why).into());
            }
            // Behind a company's proxy, outside names often resolve only there.
            _ if upstream.is_some() => Vec::new(),
            Ok(_) => return Err(ConnectError::Unresolved(target.host.clone(), io::ErrorKind::NotFound.into())),
            Err(cause) => return Err(ConnectError::Unresolved(target.host.clone(), cause)),
        };
        Ok(Route { target: target.clone(), addresses, upstream })
    }

    /// Checks an open connection's route against a rule that has since changed.
    pub(super) fn recheck(&self, route: &Route) -> Result<(), Refusal> {
        self.check_host(&route.target.host, Some(route.target.port))?;
        route.addresses.iter().try_for_each(|address| self.check_addresses(&route.target, &[address.ip()]).map(drop))
    }

    /// One refused address refuses the name, unless the list picks out which of its addresses are meant.
    fn check_addresses(&self, target: &Target, found: &[IpAddr]) -> Result<Vec<SocketAddr>, Refusal> {
        let own = self.resolver.own_addresses();
        let own =
            own.map_err(|cause| Refusal::new(target, format!("cannot list this machine's own addresses: {cause}")))?;
        let (mut passed, mut objection) = (Vec::new(), None);
        for address in found.iter().map(|address| SocketAddr::new(address.to_canonical(), target.port)) {
            match self.check_address(target, address, &own) {
                Ok(()) => passed.push(address),
                Err(refusal) if matches!(target.host, HostName::Address(_)) => return Err(refusal),
                Err(refusal) => {
                    let why = format!("it resolves to {}; {}", address.ip(), refusal.why);
                    objection.get_or_insert(Refusal { why, ..refusal });
                }
            }
        }
        match objection {
            Some(refusal) if !passed.iter().any(|address| self.hosts.names_address(*address)) => Err(refusal),
            _ => Ok(passed),
        }
    }

    fn check_address(&self, target: &Target, address: SocketAddr, own: &[IpAddr]) -> Result<(), Refusal> {
        let refuse = |why: &str| Err(Refusal::new(target, why));
        let class = address::classify(address.ip());
        let is_local = class == Class::Loopback || own.contains(&address.ip());
        let is_ours = |reserved: &SocketAddr| {
            reserved.port() == address.port()
                && (reserved.ip().to_canonical() == address.ip() || reserved.ip().is_unspecified() && is_local)
        };
        if locked(&RESERVED).iter().any(is_ours) {
            return refuse("ctxbox's own server is never reachable");
        }
        // Code's own server would be sent what is meant for the host's, such as an injected credential.
        if class == Class::Loopback && self.published.contains(&address.port()) {
            return refuse("that port is in network.publish, so connect to it without the proxy");
        }
        if let Some(denial) = self.hosts.denial_of(&HostName::Address(address.ip()), Some(address.port())) {
            return refuse(&denied_by(&denial));
        }
        let kind = match class {
            Class::Forbidden(kind) => return refuse(&never(kind)),
            Class::Public if !is_local => return Ok(()),
            Class::Public => "this machine's own",
            Class::Private => "private",
            Class::Loopback => "loopback",
        };
        if self.public_only {
            refuse(&format!("CTX_FETCH_STRICT=1 refuses {kind} addresses"))
        } else if self.private == PrivateAddresses::Listed && !self.hosts.names_address(address) {
            Err(self.unlisted(target, &format!("{kind} addresses must be listed, so "), &address.to_string()))
        } else {
            Ok(())
        }
    }

    fn unlisted(&self, subject: impl ToString, cause: &str, entry: &str) -> Refusal {
        let (key, allow) = match self.client {
            Client::Code => ("network.allow", Some(entry.to_owned())),
            Client::Fetch => ("fetch.allow", None),
        };
        Refusal { allow, ..Refusal::new(subject, format!("{cause}add \"{entry}\" to {key}")) }
    }
}

fn denied_by(denial: &str) -> String {
    format!("Claude Code's settings deny \"{denial}\"")
}

fn never(kind: &str) -> String {
    format!("{kind} addresses are never reachable")
}
