//! One entry of a host list, and the hosts that it matches.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::{HostName, LOCALHOST};
use crate::wildcard;

#[derive(Debug, thiserror::Error)]
#[error("{entry:?} is not a host: {advice}")]
pub struct HostListError {
    entry: String,
    advice: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Pattern {
    Any,
    /// The suffix, with its leading dot.
    Below(String),
    Exact(HostName),
    Range(IpNet),
    /// Only in a denial: a name such as `example.*`, in which no `*` but a leading `*.` crosses a dot.
    Labels(String),
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            Some(Self::Any)
        } else if let Some(parent) = text.strip_prefix("*.") {
            match HostName::parse(parent)? {
                HostName::Name(name) => Some(Self::Below(format!(".{name}"))),
                HostName::Address(_) => None,
            }
        } else if text.contains('/') {
            let range = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
            range.parse::<IpNet>().ok().map(|range| Self::Range(range.trunc()))
        } else {
            HostName::parse(text).map(Self::Exact)
        }
    }

    pub fn matches(&self, host: &HostName) -> bool {
        match (self, host) {
            (Self::Any, _) => true,
            (_, HostName::Address(address)) => self.names_address(*address),
            (Self::Below(suffix), HostName::Name(name)) => name.ends_with(suffix),
            (Self::Labels(pattern), HostName::Name(name)) => labels_match(pattern, name),
            (Self::Exact(exact), _) if exact == host => true,
            _ => host.is_localhost() && LOCALHOST.into_iter().any(|address| self.names_address(address)),
        }
    }

    /// `localhost` counts as its two addresses, since no resolver is asked about it.
    pub fn names_address(&self, address: IpAddr) -> bool {
        match self {
            Self::Exact(HostName::Address(listed)) => *listed == address,
            Self::Exact(name) => name.is_localhost() && LOCALHOST.contains(&address),
            Self::Range(range) => range.contains(&address),
            Self::Any | Self::Below(_) | Self::Labels(_) => false,
        }
    }

    /// Listing an address opens it to code even if it is private, which `*` does not, so `*` includes names only.
    pub fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self == other => true,
            (Self::Any, Self::Below(_)) => true,
            (Self::Below(suffix), Self::Below(longer)) => longer.ends_with(suffix),
            (Self::Range(range), Self::Range(inner)) => range.contains(inner),
            (_, Self::Exact(HostName::Address(address))) => self.names_address(*address),
            (_, Self::Exact(name)) => !name.is_localhost() && self.matches(name),
            _ => false,
        }
    }
}

fn labels_match(pattern: &str, name: &str) -> bool {
    let (wanted, given) = (pattern.split('.').count(), name.split('.').count());
    (given == wanted || (given > wanted && pattern.starts_with("*.")))
        && pattern.rsplit('.').zip(name.rsplit('.')).all(|(pattern, label)| wildcard::matches(pattern, label))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub pattern: Pattern,
    pub port: Option<u16>,
}

impl Entry {
    pub fn parse(entry: &str) -> Result<Self, HostListError> {
        let failed = |advice| HostListError { entry: entry.to_owned(), advice };
        let text = entry.trim();
        if text.contains("://") {
            return Err(failed("leave out the scheme and the path, as in \"example.com\" or \"example.com:8443\""));
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (host, Some(port.ok_or_else(|| failed("the port must be a number from 1 to 65535"))?))
            }
            _ => (text, None),
        };
        let pattern = Pattern::parse(host).ok_or_else(|| {
            failed(
                "write a name, \"*.name\", \"*\", an address or a range such as \"10.0.0.0/8\", with an optional port",
            )
        })?;
        Ok(Self { pattern, port })
    }

    pub fn parse_denial(entry: &str) -> Result<Self, HostListError> {
        Self::parse(entry).or_else(|error| match Self::parse(&entry.replace('*', "x")) {
            Ok(Self { pattern: Pattern::Exact(HostName::Name(_)), port }) => {
                let name = entry.trim().split(':').next().unwrap_or_default().trim_end_matches('.');
                Ok(Self { pattern: Pattern::Labels(name.to_lowercase()), port })
            }
            _ => Err(error),
        })
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|listed| listed == port)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Pattern::Any => out.write_str("*"),
            Pattern::Below(suffix) => write!(out, "*{suffix}"),
            Pattern::Exact(host) => write!(out, "{host}"),
            Pattern::Labels(pattern) => out.write_str(pattern),
            Pattern::Range(IpNet::V4(range)) => write!(out, "{range}"),
            Pattern::Range(IpNet::V6(range)) => write!(out, "[{range}]"),
        }?;
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}
