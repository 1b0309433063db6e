//! The host's loopback ports that confined code reaches at their own numbers.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::net::TcpStream;

use super::{ANY_LOOPBACK_PORT, Gate, Record, Tasks, Visit};
use crate::listening;
use crate::rule::{Rule, Target};
use ctxbox_policy::hosts::LOCALHOST;

/// For entries that give no port. Each takes a descriptor.
const MAX_FOUND: usize = 128;

/// A port on the host's loopback that leads to one target, for a sandbox that shares that loopback.
pub(crate) struct Redirect {
    pub port: u16,
    _tasks: Tasks,
}

impl Redirect {
    /// It has no password. Other local processes can reach the target anyway, and know no stand-in.
    pub fn to(target: Target, gate: Arc<Gate>, record: Arc<Record>) -> io::Result<Self> {
        let (listener, tasks) = (TcpListener::bind(ANY_LOOPBACK_PORT)?, Tasks::default());
        let port = listener.local_addr()?.port();
        forward(listener, Visit { gate, record: Some(record) }, &tasks, target)?;
        Ok(Self { port, _tasks: tasks })
    }
}

/// Passes each connection on to `target`.
pub(super) fn forward(listener: TcpListener, visit: Visit, tasks: &Tasks, target: Target) -> io::Result<()> {
    tasks.accept(listener, visit.gate.places(), move |client| pass_on(visit.clone(), target.clone(), client))
}

pub(super) async fn pass_on(visit: Visit, target: Target, client: TcpStream) {
    match visit.tunnel(&target).await {
        Ok(tunnel) => visit.relay(client, tunnel).await,
        // A reset reads as a failure to connect, where a plain close would read as an empty answer.
        Err(_) => drop(client.set_zero_linger()),
    }
}

/// One target for each port that the rule lets code reach.
pub(crate) fn listed_ports(rule: &Rule) -> BTreeMap<u16, Target> {
    let allowed = listed_addresses(rule).into_iter().filter(|(_, target)| rule.check_listed(target).is_ok());
    allowed.rev().map(|(address, target)| (address.port(), target)).collect()
}

/// Each listed address with the target that it stands for. An entry with no port stands for the ones that are in use
/// now, since forwarding every port would leave none for the sandbox's own servers.
pub(super) fn listed_addresses(rule: &Rule) -> Vec<(SocketAddr, Target)> {
    let mut listed = rule.hosts.loopback_ports();
    // No entry has the port 0, so only one with no port can match it.
    if LOCALHOST.iter().any(|&ip| rule.hosts.names_address((ip, 0).into())) {
        let reached_at = |bound: SocketAddr| {
            let ips: Vec<IpAddr> =
                if bound.ip().is_unspecified() { LOCALHOST.into() } else { vec![bound.ip().to_canonical()] };
            ips.into_iter().filter(IpAddr::is_loopback).map(move |ip| SocketAddr::new(ip, bound.port()))
        };
        let is_wanted =
            |address: &SocketAddr| rule.hosts.names_address(*address) && !rule.published.contains(&address.port());
        listed.extend(listening().into_iter().flat_map(reached_at).filter(is_wanted).take(MAX_FOUND));
    }
    let with_target = |&address: &SocketAddr| {
        // The host's server may listen on either address of `localhost`.
        let both = LOCALHOST.map(|ip| SocketAddr::new(ip, address.port()));
        let is_localhost = both.contains(&address) && both.iter().all(|one| listed.contains(one));
        (address, Target::new("localhost", address.port()).filter(|_| is_localhost).unwrap_or(address.into()))
    };
    listed.iter().map(with_target).collect()
}
