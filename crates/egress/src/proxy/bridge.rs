//! The fixed addresses inside a session's network: listed loopback ports, and the DNS responder.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use super::{Gate, Inside, Tasks, Visit, names, ports};
use crate::rule::{Refusal, Target};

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
        names::serve(Visit { gate: gate.clone(), record: None }, inside.clone(), tasks.clone())?;
        Ok(Self { inside, gate, ports: HashMap::new(), names: tasks })
    }

    /// Forwards the loopback ports that the gate's rule lists now, and no others.
    pub(crate) fn update(&mut self) {
        let listed = ports::listed_addresses(&self.gate.rule());
        let is_listed = |address: &SocketAddr| listed.iter().any(|(one, _)| one == address);
        self.ports.extract_if(|address, _| !is_listed(address)).for_each(|(_, tasks)| tasks.close());
        for (address, target) in listed {
            if self.ports.contains_key(&address) {
                continue;
            }
            let (tasks, has_ipv4_too) = (Tasks::default(), address.is_ipv6() && target.host.is_localhost());
            match forward(&*self.inside, &self.gate, &tasks, address, target) {
                Ok(()) => drop(self.ports.insert(address, tasks)),
                // The machine may have no IPv6.
                Err(_) if has_ipv4_too => {}
                Err(cause) => {
                    let why = format!("it is in network.allow, but cannot be forwarded into the sandbox: {cause}");
                    self.gate.tell_every_run(|run| run.refuse(&Refusal::new(address, &why)));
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
pub(super) fn forward(
    inside: &dyn Inside,
    gate: &Arc<Gate>,
    tasks: &Tasks,
    address: SocketAddr,
    target: Target,
) -> io::Result<()> {
    ports::forward(inside.listen_tcp(address)?, Visit { gate: gate.clone(), record: None }, tasks, target)
}
