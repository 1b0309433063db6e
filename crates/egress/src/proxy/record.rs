//! What one run did at the proxy.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::rule::{Refusal, Target};
use ctxbox_sandbox::lock::locked;

const MAX_REFUSALS: usize = 256;
const MAX_HOSTS: usize = 4096;

#[derive(Debug, Default)]
pub struct Record {
    refusals: Mutex<Vec<Refusal>>,
    connections: Mutex<BTreeMap<String, u64>>,
}

impl Record {
    /// The latest reason for a subject stands.
    pub(crate) fn refuse(&self, refusal: &Refusal) {
        let mut noted = locked(&self.refusals);
        match noted.iter().position(|earlier| earlier.subject == refusal.subject) {
            Some(at) => noted[at] = refusal.clone(),
            None if noted.len() < MAX_REFUSALS => noted.push(refusal.clone()),
            None => {}
        }
    }

    pub(super) fn withdraw(&self, refusal: &Refusal) {
        locked(&self.refusals).retain(|noted| noted != refusal);
    }

    pub(super) fn reach(&self, target: &Target) {
        let (mut connections, host) = (locked(&self.connections), target.to_string());
        if connections.len() < MAX_HOSTS || connections.contains_key(&host) {
            *connections.entry(host).or_default() += 1;
        }
    }

    pub(crate) fn refusals(&self) -> Vec<Refusal> {
        locked(&self.refusals).clone()
    }

    pub(crate) fn connections(&self) -> BTreeMap<String, u64> {
        locked(&self.connections).clone()
    }
}
