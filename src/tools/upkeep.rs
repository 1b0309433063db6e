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
use ctxbox_run::changes::History;

/// How often a server that stores nothing still applies the deadline.
const INTERVAL: Duration = Duration::from_secs(600);
/// Up to this size, trimming the store is quick enough to do before the reply.
const SMALL_STORE_BYTES: u64 = 32_000_000;
/// How long a reply waits for that, and how long a hook or a command spends on any other tidying.
const TRIM_TIME: Duration = Duration::from_secs(2);
const TIDY_TIME: Duration = Duration::from_millis(100);

struct Worker {
    started: Instant,
    is_running: bool,
    has_more: bool,
}

static WORKERS: Mutex<BTreeMap<PathBuf, Worker>> = Mutex::new(BTreeMap::new());

/// Does all the upkeep now, for a command that is about to exit.
pub fn finish(call: &Call, progress: impl FnMut(u64, u64)) -> anyhow::Result<()> {
    let library = call.library()?;
    library.catch_up(&to_index(library.store)?, progress)?;
    tidy(&call.workspace, None)
}

/// For a hook or a command that may have stored text. It leaves indexing to the first search, and a long tidy to later calls.
/// A failure here never fails the call.
pub fn before_exit(call: &Call, reply: &Reply) {
    let tidy_briefly = || {
        if !has_stored(call, reply)? {
            return Ok(());
        }
        let time = if is_small_and_over_cap(&call.workspace)? { TRIM_TIME } else { TIDY_TIME };
        tidy(&call.workspace, Some(Instant::now() + time))
    };
    if let Err(error) = tidy_briefly() {
        tracing::warn!("the store's upkeep stopped: {error:#}");
    }
}

/// For a server, which outlives its reply. A failure here never fails the call.
pub fn after_call(call: &Call, reply: &Reply) {
    has_stored(call, reply).and_then(|has_stored| start_worker(call, has_stored)).unwrap_or_else(log_failed_start);
}

/// For a server too: what a call has just stored is indexed while its reply is still being written.
pub(super) fn after_storing(call: &Call) {
    start_worker(call, true).unwrap_or_else(log_failed_start);
}

fn log_failed_start(error: anyhow::Error) {
    tracing::debug!("the store's upkeep did not start: {error:#}");
}

/// A search or a read stores text too, when a file has changed.
fn has_stored(call: &Call, reply: &Reply) -> anyhow::Result<bool> {
    Ok(call.workspace.store()?.take_growth() || !reply.usage.sources.is_empty())
}

fn tidy(workspace: &Workspace, until: Option<Instant>) -> anyhow::Result<()> {
    let (history, policy) = (History::of(&workspace.project), workspace.policy()?);
    history.tidy(&policy).unwrap_or_else(|error| tracing::warn!("cannot tidy the copies kept for undo: {error}"));
    // The copies count towards the cap, and can claim half of it.
    let mut retention = Retention::of(&policy);
    retention.max_bytes -= history.size().min(retention.max_bytes / 2);
    Ok(workspace.store()?.tidy(retention, until)?)
}

fn is_small_and_over_cap(workspace: &Workspace) -> anyhow::Result<bool> {
    let cap = Retention::of(&*workspace.policy()?).max_bytes;
    Ok(cap < SMALL_STORE_BYTES && (cap..SMALL_STORE_BYTES).contains(&workspace.store()?.size()?))
}

/// Starts the project's one background worker, if there is reason to.
fn start_worker(call: &Call, has_stored: bool) -> anyhow::Result<()> {
    if has_stored && is_small_and_over_cap(&call.workspace)? {
        tidy(&call.workspace, Some(Instant::now() + TRIM_TIME))?;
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
        tidy(workspace, None)?;
        to_index(store)?.iter().rev().try_for_each(|source| store.index(source, |_| true))?;
        store.tidy_log();
        tidy(workspace, None)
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

/// A run that is still going is left to the search that needs it.
fn to_index(store: &Store) -> anyhow::Result<Vec<Source>> {
    Ok(store.unindexed()?.into_iter().filter(|source| source.state == State::Complete).collect())
}
