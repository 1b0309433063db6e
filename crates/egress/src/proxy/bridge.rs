//! The fixed addresses inside a session's network: listed loopback ports, and the DNS responder.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use super::names::{self, Names};
use super::{Gate, Inside, Tasks, ports};
use crate::rule::{Refusal, Target};
use ctxbox_policy::hosts::LOCALHOST;

/// Dropping it frees every address before it returns.
pub struct Bridge {
    inside: Arc<dyn Inside>,
    gate: Arc<Gate>,
    ports: HashMap<SocketAddr, Tasks>,
    names: Arc<Tasks>,
}

impl Bridge {
    pub fn start(inside: Arc<dyn Inside>, gate: Arc<Gate>) -> io::Result<Self> {
        let tasks = Arc::new(Tasks::default());
        names::serve(Names::new(inside.clone(), gate.clone(), tasks.clone()))?;
        Ok(Self { inside, gate, ports: HashMap::new(), names: tasks })
    }

    /// Forwards the loopback ports that the gate's rule lists now, and no others.
    pub fn update(&mut self) {
        let listed = ports::forwarded(&self.gate.rule().hosts);
        self.ports.extract_if(|address, _| !listed.contains(address)).for_each(|(_, tasks)| tasks.close());
        for &address in &listed {
            if self.ports.contains_key(&address) {
                continue;
            }
            // The host's server may listen on either address of `localhost`.
            let both = LOCALHOST.map(|ip| SocketAddr::new(ip, address.port()));
            let is_localhost = both.contains(&address) && both.iter().all(|one| listed.contains(one));
            let target = Target::new("localhost", address.port()).filter(|_| is_localhost).unwrap_or(address.into());
            let tasks = Tasks::default();
            match forward(&*self.inside, &self.gate, &tasks, address, target) {
                Ok(()) => drop(self.ports.insert(address, tasks)),
                // The machine may have no IPv6.
                Err(_) if is_localhost && address.is_ipv6() => {}
                Err(cause) => {
                    let why = format!("it is in network.allow, but cannot be forwarded into the sandbox: {cause}");
                    self.gate.tell_every_run(&Refusal { subject: address.to_string(), why });
                }
            }
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.ports.values().chain([&*self.names]).for_each(Tasks::close);
    }
}

/// Passes each connection to `address` inside on to `target`.
pub fn forward(
    inside: &dyn Inside,
    gate: &Arc<Gate>,
    tasks: &Tasks,
    address: SocketAddr,
    target: Target,
) -> io::Result<()> {
    let shared = gate.clone();
    tasks.accept(inside.listen_tcp(address)?, gate.clone(), move |client| {
        let (gate, target) = (shared.clone(), target.clone());
        async move {
            match gate.tunnel(&target, None).await {
                Ok(tunnel) => gate.relay(client, tunnel).await,
                // A reset reads as a failure to connect, where a plain close would read as an empty answer.
                Err(_) => drop(client.set_zero_linger()),
            }
        }
    })
}
