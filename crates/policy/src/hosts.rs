//! Lists of allowed hosts.
//!
//! An entry is `*`, a name, `*.name` (anything below that name, but not the name itself), an address or an address
//! range, each with an optional `:port`. Entries and the hosts checked against them are read as a URL's host is, so
//! letter case, other scripts and odd spellings of an address such as `0x7f.1` cannot make the two disagree.

mod entry;
mod name;

use std::net::SocketAddr;

pub use entry::HostListError;
use entry::{Entry, Pattern};
pub use name::{HostName, LOCALHOST};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HostList {
    entries: Vec<Entry>,
    /// These win over `entries`.
    denied: Vec<Entry>,
}

impl HostList {
    pub fn parse<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, HostListError> {
        let mut list = Self::default();
        for entry in entries {
            let entry = Entry::parse(entry)?;
            if !list.entries.contains(&entry) {
                list.entries.push(entry);
            }
        }
        Ok(list)
    }

    /// As [`Self::parse`], with the wildcards that Claude Code's rules may have anywhere in a name.
    pub fn parse_denials<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, HostListError> {
        Ok(Self {
            entries: entries.into_iter().map(Entry::parse_denial).collect::<Result<_, _>>()?,
            denied: Vec::new(),
        })
    }

    /// This list, less whatever `denied` matches.
    pub fn except(mut self, denied: Self) -> Self {
        self.denied.extend(denied.entries);
        self
    }

    /// This list, and those of `entries` that are hosts.
    pub fn with(mut self, entries: &[String]) -> Self {
        self.entries.extend(entries.iter().filter_map(|entry| Entry::parse(entry).ok()));
        self
    }

    /// The denial that matches the host. With no port, only one for all of its ports.
    pub fn denial_of(&self, host: &HostName, port: Option<u16>) -> Option<String> {
        let applies = |entry: &&Entry| (entry.port.is_none() || entry.port == port) && entry.pattern.matches(host);
        self.denied.iter().find(applies).map(Entry::to_string)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn entries(&self) -> impl Iterator<Item = String> {
        self.entries.iter().map(Entry::to_string)
    }

    /// The first entry that allows the host. With no port, an entry for any port of the host will do.
    pub fn rule_for(&self, host: &str, port: Option<u16>) -> Option<String> {
        self.matching(&HostName::parse(host)?, port).next().map(Entry::to_string)
    }

    pub fn allows(&self, host: &HostName, port: Option<u16>) -> bool {
        self.matching(host, port).next().is_some()
    }

    /// Whether adding `entry` would allow nothing new.
    pub fn covers(&self, entry: &str) -> bool {
        Entry::parse(entry).is_ok_and(|new| {
            self.entries
                .iter()
                .any(|old| old.pattern.includes(&new.pattern) && (old.port.is_none() || old.port == new.port))
        })
    }

    /// Whether an entry gives this very address, as opposed to `*` or a name that leads to it.
    pub fn names_address(&self, address: SocketAddr) -> bool {
        self.entries.iter().any(|entry| entry.has_port(address.port()) && entry.pattern.names_address(address.ip()))
    }

    /// Every port that an entry gives.
    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.entries.iter().filter_map(|entry| entry.port)
    }

    /// The domains and address ranges within which the entries lie. `*` has none.
    pub fn domains_and_ranges(&self) -> (Vec<String>, Vec<ipnet::IpNet>) {
        let (mut domains, mut ranges) = (Vec::new(), Vec::new());
        for entry in &self.entries {
            match &entry.pattern {
                Pattern::Below(name) | Pattern::Exact(HostName::Name(name)) => {
                    domains.push(name.trim_start_matches('.').to_owned())
                }
                Pattern::Exact(HostName::Address(address)) => ranges.push((*address).into()),
                Pattern::Range(range) => ranges.push(*range),
                Pattern::Any | Pattern::Labels(_) => {}
            }
        }
        (domains, ranges)
    }

    /// The loopback addresses that are listed with a port.
    pub fn loopback_ports(&self) -> Vec<SocketAddr> {
        let addresses = |entry: &Entry| match &entry.pattern {
            Pattern::Exact(HostName::Address(address)) if address.is_loopback() => vec![*address],
            Pattern::Exact(name) if name.is_localhost() => LOCALHOST.to_vec(),
            _ => Vec::new(),
        };
        let with_port = self.entries.iter().filter_map(|entry| Some((addresses(entry), entry.port?)));
        with_port.flat_map(|(addresses, port)| addresses.into_iter().map(move |ip| SocketAddr::new(ip, port))).collect()
    }

    fn matching(&self, host: &HostName, port: Option<u16>) -> impl Iterator<Item = &Entry> {
        let candidates = if self.denial_of(host, port).is_some() { &[][..] } else { &self.entries };
        candidates
            .iter()
            .filter(move |entry| port.is_none_or(|port| entry.has_port(port)) && entry.pattern.matches(host))
    }
}

#[cfg(test)]
mod tests;
