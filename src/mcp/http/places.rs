//! Shares the server's connections out, so that those without the token cannot keep the others away.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use ctxbox_sandbox::lock::locked;

/// Connections that have shown the token. The requests of further ones wait.
const MAX_CLIENTS: u32 = 512;
/// Connections that have not. Each further one closes the oldest of the address that has the most.
const MAX_STRANGERS: usize = 512;

pub(super) struct Places {
    clients: Arc<Semaphore>,
    strangers: Mutex<Strangers>,
}

#[derive(Default)]
struct Strangers {
    arrivals: u64,
    /// By address, and then in the order of arrival.
    waiting: HashMap<IpAddr, BTreeMap<u64, CancellationToken>>,
}

/// One connection's place. Dropping it frees that.
pub(super) struct Place {
    places: Arc<Places>,
    address: IpAddr,
    arrival: u64,
    as_client: OnceCell<OwnedSemaphorePermit>,
    /// Cancelled when the connection has to make room.
    pub lost: CancellationToken,
}

impl Places {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { clients: Arc::new(Semaphore::new(MAX_CLIENTS as usize)), strangers: Mutex::default() })
    }

    pub fn for_stranger(self: &Arc<Self>, address: IpAddr) -> Place {
        let (mut strangers, lost) = (locked(&self.strangers), CancellationToken::new());
        if strangers.waiting.values().map(BTreeMap::len).sum::<usize>() >= MAX_STRANGERS {
            let oldest = |one: &BTreeMap<u64, _>| one.keys().next().copied().map(std::cmp::Reverse);
            let fullest = strangers.waiting.values_mut().max_by_key(|one| (one.len(), oldest(one)));
            fullest.and_then(BTreeMap::pop_first).inspect(|(_, lost)| lost.cancel());
        }
        strangers.arrivals += 1;
        let arrival = strangers.arrivals;
        strangers.waiting.entry(address).or_default().insert(arrival, lost.clone());
        Place { places: self.clone(), address, arrival, as_client: OnceCell::new(), lost }
    }

    /// Returns when no connection that has shown the token is left.
    pub async fn clients_gone(&self) {
        drop(self.clients.acquire_many(MAX_CLIENTS).await);
    }
}

impl Place {
    /// For a connection that has shown the token.
    pub async fn admit(&self) {
        let permit =
            || async { self.places.clients.clone().acquire_owned().await.expect("the semaphore is never closed") };
        self.as_client.get_or_init(permit).await;
        self.leave_strangers();
    }

    fn leave_strangers(&self) {
        let waiting = &mut locked(&self.places.strangers).waiting;
        let is_last = |own: &mut BTreeMap<_, _>| {
            own.remove(&self.arrival);
            own.is_empty()
        };
        if waiting.get_mut(&self.address).is_some_and(is_last) {
            waiting.remove(&self.address);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave_strangers();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_flood_pushes_out_its_own_oldest_and_neither_a_client_nor_another_address() {
        let (places, flooder) = (Places::new(), IpAddr::from([203, 0, 113, 1]));
        let (client, other) = (places.for_stranger(flooder), places.for_stranger([203, 0, 113, 2].into()));
        client.admit().now_or_never().unwrap();
        let flood: Vec<_> = (0..MAX_STRANGERS + 9).map(|_| places.for_stranger(flooder)).collect();
        let lost: Vec<_> = (0..flood.len()).filter(|at| flood[*at].lost.is_cancelled()).collect();
        assert_eq!(lost, Vec::from_iter(0..10));
        assert!(!client.lost.is_cancelled() && !other.lost.is_cancelled());
        drop((flood, other));
        assert!(locked(&places.strangers).waiting.is_empty());
    }
}
