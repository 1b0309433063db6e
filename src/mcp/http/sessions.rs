//! The server's sessions: how many there may be, and when each is closed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use crate::tools::Session;
use ctxbox_sandbox::lock::locked;

/// Above the runs that may go and wait at once, and below tokio's 512 blocking threads, past which calls would pile up.
const MAX_CALLS: usize = 384;
const MAX_NAME_BYTES: usize = 256;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the server has its {0} sessions (--max-sessions); end one, or try again later")]
    Sessions(u32),
    #[error("the server has {MAX_CALLS} calls in flight; try again later")]
    Calls,
    #[error("the Ctxbox-Session header may have at most {MAX_NAME_BYTES} bytes")]
    LongName,
    #[error("the server is shutting down")]
    Closing,
}

pub(super) struct Sessions {
    most: u32,
    places: Arc<Semaphore>,
    calls: Semaphore,
    /// `None` once the server is closing.
    open: Mutex<Option<Vec<Weak<Session>>>>,
    /// For clients whose protocol has no sessions.
    named: Mutex<HashMap<Vec<u8>, Named>>,
}

struct Named {
    lease: Arc<Lease>,
    used: Instant,
}

/// Keeps a session open. Its place is free again once the session's runs have ended.
pub(super) struct Lease {
    pub session: Arc<Session>,
    place: Option<OwnedSemaphorePermit>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (session, place) = (self.session.clone(), self.place.take());
        spawn_blocking(move || {
            session.close();
            drop(place);
        });
    }
}

impl Sessions {
    pub fn new(most: u32) -> Arc<Self> {
        let (places, calls) = (Arc::new(Semaphore::new(most as usize)), Semaphore::new(MAX_CALLS));
        Arc::new(Self { most, places, calls, open: Mutex::new(Some(Vec::new())), named: Mutex::default() })
    }

    pub fn open(&self) -> Result<Arc<Lease>, Refusal> {
        let mut open = locked(&self.open);
        let open = open.as_mut().ok_or(Refusal::Closing)?;
        let place = self.places.clone().try_acquire_owned().map_err(|_| Refusal::Sessions(self.most))?;
        let session = Session::fresh();
        open.retain(|session| session.strong_count() > 0);
        open.push(Arc::downgrade(&session));
        Ok(Arc::new(Lease { session, place: Some(place) }))
    }

    pub fn named(&self, name: &[u8]) -> Result<Arc<Lease>, Refusal> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Refusal::LongName);
        }
        let mut named = locked(&self.named);
        let lease = named.get(name).map_or_else(|| self.open(), |known| Ok(known.lease.clone()))?;
        named.insert(name.to_owned(), Named { lease: lease.clone(), used: Instant::now() });
        Ok(lease)
    }

    pub fn admit_call(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        self.calls.try_acquire().map_err(|_| Refusal::Calls)
    }

    /// rmcp expires the others.
    pub async fn expire_named(&self, idle_timeout: Duration) -> Infallible {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            locked(&self.named).retain(|_, Named { lease, used }| {
                let has_call = Arc::strong_count(lease) > 1;
                if has_call {
                    *used = Instant::now();
                }
                used.elapsed() < idle_timeout
            });
        }
    }

    pub fn is_closing(&self) -> bool {
        locked(&self.open).is_none()
    }

    pub async fn close_all(&self) {
        let open = locked(&self.open).take().unwrap_or_default();
        let closing = open.iter().filter_map(Weak::upgrade).map(|session| spawn_blocking(move || session.close()));
        futures_util::future::join_all(closing).await;
    }
}
