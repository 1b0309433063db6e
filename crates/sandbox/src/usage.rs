//! Measures a running tree against its limits. This works as root and with no cgroup, where no rlimit would.
//!
//! The meter is in the supervisor, so the limits hold while nobody reads the output and while the server is stopped.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{PrivateFolders, Setup, platform};
use serde::{Deserialize, Serialize};

const TREE_INTERVAL: Duration = Duration::from_millis(20);
const FILES_INTERVAL: Duration = Duration::from_millis(100);
/// A measurement waits this many times its own duration, which bounds its share of a core.
const REST_FACTOR: u32 = 20;
/// What a run may still write when earlier ones have filled the private folders, so that it can clear them.
const SCRATCH_GRACE_BYTES: u64 = 1 << 20;
/// The kernel stamps files from a clock that can lag by a tick.
const CLOCK_LAG: Duration = Duration::from_millis(10);

/// The policy's `[limits]` table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout_s: u32,
    pub memory_mb: u32,
    pub processes: u32,
    pub output_mb: u32,
    pub scratch_mb: u32,
    pub concurrent_runs: u32,
    pub job_timeout_s: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Time,
    Memory,
    Processes,
    Scratch,
}

/// The kernel's backstop. It lies above the limit, so that the meter sees the excess and can name it.
pub(super) fn hard_process_limit(limits: &Limits) -> u64 {
    u64::from(limits.processes) + 64
}

#[derive(Default)]
pub(super) struct TreeUsage {
    /// Threads count, as they do for the kernel.
    pub tasks: u64,
    pub memory_bytes: u64,
}

/// The sizes of open files that have no name.
#[derive(Default, Clone, Copy)]
pub(super) struct Unnamed {
    pub in_memory: u64,
    pub on_disk: u64,
}

pub(super) struct Meter {
    limits: Limits,
    private: PrivateFolders,
    started: SystemTime,
    deadline: Option<Instant>,
    tree: platform::Tree,
    unnamed: Unnamed,
    tree_due: Instant,
    files_due: Instant,
}

impl Meter {
    pub fn new(setup: &Setup, tree: platform::Tree, timeout: Option<Duration>) -> Self {
        let now = Instant::now();
        Self {
            limits: setup.limits,
            private: setup.seen_inside(),
            started: SystemTime::now(),
            deadline: timeout.and_then(|timeout| now.checked_add(timeout)),
            tree,
            unnamed: Unnamed::default(),
            tree_due: now + TREE_INTERVAL,
            files_due: now + FILES_INTERVAL,
        }
    }

    /// How long until a measurement is due.
    pub fn rest(&self) -> Duration {
        let due = self.deadline.into_iter().fold(self.tree_due.min(self.files_due), Instant::min);
        due.saturating_duration_since(Instant::now())
    }

    /// Takes the measurements that are due.
    pub fn exceeded(&mut self) -> Option<Limit> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Some(Limit::Time);
        }
        let limits = self.limits;
        let memory_limit = u64::from(limits.memory_mb) << 20;
        if let Some(usage) = when_due(&mut self.tree_due, TREE_INTERVAL, || self.tree.measure(memory_limit)) {
            if usage.tasks > u64::from(limits.processes) {
                return Some(Limit::Processes);
            }
            if usage.memory_bytes.max(self.unnamed.in_memory) > memory_limit {
                return Some(Limit::Memory);
            }
        }
        let scratch = when_due(&mut self.files_due, FILES_INTERVAL, || {
            self.unnamed = self.tree.unnamed_files();
            let since = self.started.duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(CLOCK_LAG);
            disk_usage(&self.private.all(), since)
        })?;
        let [all, new] = [scratch.all, scratch.new].map(|bytes| bytes + self.unnamed.on_disk);
        (all > u64::from(limits.scratch_mb) << 20 && new > SCRATCH_GRACE_BYTES).then_some(Limit::Scratch)
    }
}

fn when_due<T>(due: &mut Instant, interval: Duration, measure: impl FnOnce() -> T) -> Option<T> {
    let began = Instant::now();
    (began >= *due).then(|| {
        let measured = measure();
        *due = Instant::now() + interval.max(began.elapsed() * REST_FACTOR).min(interval * 25);
        measured
    })
}

#[derive(Default)]
struct DiskUsage {
    all: u64,
    /// The part that was made or changed during the run.
    new: u64,
}

fn disk_usage(tops: &[&Path], since: Duration) -> DiskUsage {
    let since = (since.as_secs().cast_signed(), i64::from(since.subsec_nanos()));
    let (mut usage, mut folders) = (DiskUsage::default(), Vec::from_iter(tops.iter().map(|top| top.to_path_buf())));
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            // Each of a file's names stands for its share, and an empty file still takes an inode.
            let bytes = (found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) }).max(512);
            usage.all += bytes;
            if (found.ctime(), found.ctime_nsec()) >= since {
                usage.new += bytes;
            }
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    usage
}
