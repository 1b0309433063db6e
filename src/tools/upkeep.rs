//! Work that follows a reply: indexing what was stored, and retention.
//!
//! All of it can be cut short. What is left is on record in the database, and a search finishes what it needs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Call, Reply, Workspace, locked};
use crate::knowledge::store::{Retention, Source, State, Store};
use ctxbox_policy::PolicyError;

/// How often a server that stores nothing still applies the deadline.
const INTERVAL: Duration = Duration::from_secs(600);
/// Up to this size, trimming the store is quick enough to do before the reply.
const SMALL_STORE_BYTES: u64 = 32_000_000;

struct Worker {
    started: Instant,
    is_running: bool,
    has_more: bool,
}

static WORKERS: Mutex<BTreeMap<PathBuf, Worker>> = Mutex::new(BTreeMap::new());

/// Does all the upkeep now, for a command that is about to exit.
pub fn finish(call: &Call, progress: impl FnMut(u64, u64)) -> anyhow::Result<()> {
    let store = call.workspace.store()?;
    call.library()?.catch_up(&complete(store)?, progress)?;
    Ok(store.tidy(Retention::of(&*call.workspace.policy()?))?)
}

/// For a hook or a run, which leave indexing to the first search. A failure here never fails the call.
pub fn before_exit(call: &Call, reply: &Reply) {
    let tidy = || anyhow::Ok(call.workspace.store()?.tidy(Retention::of(&*call.workspace.policy()?))?);
    if !reply.usage.sources.is_empty()
        && let Err(error) = tidy()
    {
        tracing::warn!("the store's upkeep stopped: {error:#}");
    }
}

/// For a server, which outlives its reply. A failure here never fails the call.
pub fn after_call(call: &Call, reply: &Reply) {
    if let Err(error) = start_worker(call, !reply.usage.sources.is_empty()) {
        tracing::debug!("the store's upkeep did not start: {error:#}");
    }
}

/// Starts the project's one background worker, if there is reason to.
fn start_worker(call: &Call, has_stored: bool) -> anyhow::Result<()> {
    if has_stored {
        let (store, retention) = (call.workspace.store()?, Retention::of(&*call.workspace.policy()?));
        if (retention.max_bytes..SMALL_STORE_BYTES).contains(&store.size()?) {
            store.tidy(retention)?;
        }
    }
    let key = &call.workspace.project.data_dir;
    let mut workers = locked(&WORKERS);
    match workers.get_mut(key) {
        Some(worker) if worker.is_running => worker.has_more |= has_stored,
        Some(worker) if !has_stored && worker.started.elapsed() < INTERVAL => {}
        _ => {
            let workspace = call.workspace.clone();
            std::thread::Builder::new().name("upkeep".to_owned()).spawn(move || work(&workspace))?;
            workers.insert(key.clone(), Worker { started: Instant::now(), is_running: true, has_more: false });
        }
    }
    Ok(())
}

fn work(workspace: &Workspace) {
    let pass = || -> anyhow::Result<()> {
        let store = workspace.store()?;
        // First to make room, and again because the index takes some.
        let tidy = || anyhow::Ok(store.tidy(Retention::of(&*workspace.policy()?))?);
        tidy()?;
        complete(store)?.iter().rev().try_for_each(|source| store.index(source, |_| true))?;
        tidy()
    };
    loop {
        match pass() {
            // The call that started this has already reported a broken policy.
            Err(error) if error.is::<PolicyError>() => tracing::debug!("the store's upkeep stopped: {error:#}"),
            Err(error) => tracing::warn!("the store's upkeep stopped: {error:#}"),
            Ok(()) => {}
        }
        let mut workers = locked(&WORKERS);
        let Some(worker) = workers.get_mut(&workspace.project.data_dir) else { return };
        worker.is_running = std::mem::take(&mut worker.has_more);
        if !worker.is_running {
            return;
        }
    }
}

fn complete(store: &Store) -> anyhow::Result<Vec<Source>> {
    Ok(store.sources()?.into_iter().filter(|source| source.state == State::Complete).collect())
}
