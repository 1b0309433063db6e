//! What the broker says first on each connection that it makes to the proxy, where the run shares the host's loopback.
//!
//! It vouches for the connection, so programs need no password. It also stands in for what a network namespace has
//! room for: a name server, and a listener for each allowed name.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

/// Neither HTTP nor SOCKS starts with this. Two bytes of length follow, and then the greeting.
pub const MARK: u8 = 0;
/// The proxy gives each allowed name an address with the same first two bytes, from this one on.
pub const FIRST_NAMED: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);

/// A run's proxy, on 127.0.0.1.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proxy {
    pub port: u16,
    pub password: String,
}

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// Code speaks to the proxy itself.
    Proxy,
    /// Code connects to an address that it was given for a name.
    Connect(SocketAddrV4),
    /// A DNS question. The answer is all that comes back.
    Lookup(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub password: String,
    pub errand: Errand,
}

impl Greeting {
    /// With the mark and the length.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).unwrap_or_default();
        [&[MARK][..], &(body.len() as u16).to_be_bytes(), &body].concat()
    }

    /// From the bytes after the length.
    pub fn from_body(body: &[u8]) -> Option<Self> {
        postcard::from_bytes(body).ok()
    }
}
