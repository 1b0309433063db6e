//! Which of the host's loopback ports appear inside the sandbox.

use std::net::{IpAddr, SocketAddr};

use crate::listening;
use ctxbox_policy::hosts::{HostList, LOCALHOST};

/// For entries that give no port. Each takes a descriptor.
const MAX_FOUND: usize = 128;

/// Those that the list gives. An entry with no port stands for the ones that are in use now, since forwarding every
/// port would leave none for the sandbox's own servers.
pub fn forwarded(hosts: &HostList) -> Vec<SocketAddr> {
    let mut ports = hosts.loopback_ports();
    // No entry has the port 0, so only one with no port can match it.
    if LOCALHOST.iter().any(|&ip| hosts.names_address((ip, 0).into())) {
        let reached_at = |bound: SocketAddr| {
            let ips: Vec<IpAddr> =
                if bound.ip().is_unspecified() { LOCALHOST.into() } else { vec![bound.ip().to_canonical()] };
            ips.into_iter().filter(IpAddr::is_loopback).map(move |ip| SocketAddr::new(ip, bound.port()))
        };
        ports.extend(
            listening()
                .into_iter()
                .flat_map(reached_at)
                .filter(|address| hosts.names_address(*address))
                .take(MAX_FOUND),
        );
    }
    ports
}
