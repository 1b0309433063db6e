//! The ways in to the servers that code starts: the ports of `network.publish`, and the fetch tool's connection.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::proxy::Tasks;
use ctxbox_policy::Refusal;
use ctxbox_policy::hosts::LOCALHOST;
use ctxbox_sandbox::Network;

/// For all published ports of a session. Further ones wait.
const MAX_CONNECTIONS: usize = 128;

/// Connects to the session's own server at the first of `addresses` that has one, and never to one of the host's.
pub(crate) async fn connect(network: Network, addresses: Vec<IpAddr>, port: u16) -> Option<TcpStream> {
    let stream = tokio::task::spawn_blocking(move || first_served(&network, &addresses, port)).await.ok()??;
    stream.set_nonblocking(true).and(stream.set_nodelay(true)).and_then(|()| TcpStream::from_std(stream)).ok()
}

fn first_served(network: &Network, addresses: &[IpAddr], port: u16) -> Option<std::net::TcpStream> {
    addresses.iter().find_map(|address| network.connect(SocketAddr::new(*address, port)).ok())
}

/// The host's loopback ports that lead into a session's own network. Dropping it frees them before it returns.
pub(crate) struct Published {
    network: Network,
    places: Arc<Semaphore>,
    ports: BTreeMap<u16, Tasks>,
}

impl Published {
    pub fn new(network: Network) -> Self {
        Self { network, places: Arc::new(Semaphore::new(MAX_CONNECTIONS)), ports: BTreeMap::new() }
    }

    /// Publishes `wanted` and no others. Returns those that the host will not give, with the cause.
    pub fn update(&mut self, wanted: &BTreeSet<u16>) -> Vec<(u16, io::Error)> {
        self.ports.extract_if(.., |port, _| !wanted.contains(port)).for_each(|(_, tasks)| tasks.close());
        let new: Vec<_> = wanted.iter().copied().filter(|port| !self.ports.contains_key(port)).collect();
        new.into_iter().filter_map(|port| Some((port, self.publish(port).err()?))).collect()
    }

    pub fn is_served_inside(&self, port: u16) -> bool {
        first_served(&self.network, &LOCALHOST, port).is_some()
    }

    fn publish(&mut self, port: u16) -> io::Result<()> {
        let [ipv4, ipv6] = LOCALHOST.map(|address| TcpListener::bind((address, port)));
        // The machine may have no IPv6. But a browser would prefer another program's server there to this one.
        let ipv6 = Some(ipv6)
            .filter(|bound| bound.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::AddrInUse));
        let tasks = Tasks::default();
        for listener in [Some(ipv4?), ipv6.transpose()?].into_iter().flatten() {
            let network = self.network.clone();
            tasks.accept(listener, self.places.clone(), move |client| relay(client, network.clone(), port))?;
        }
        self.ports.insert(port, tasks);
        Ok(())
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        self.ports.values().for_each(Tasks::close);
    }
}

async fn relay(mut client: TcpStream, network: Network, port: u16) {
    match connect(network, LOCALHOST.into(), port).await {
        Some(mut server) => drop(tokio::io::copy_bidirectional(&mut client, &mut server).await),
        // A reset reads as a failure to connect, where a plain close would read as an empty answer.
        None => drop(client.set_zero_linger()),
    }
}

pub(crate) fn not_published(port: u16, cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(format!("port {port}"), format!("of network.publish is not published: {cause}"))
}
