//! cgroup v2, where a subtree is delegated to us: exact limits, on top of the meter that works everywhere.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::Limit;
use crate::Limits;
use crate::usage::hard_process_limit;

const CONTROLLERS: [&str; 2] = ["memory", "pids"];
const PREFIX: &str = "ctxbox-run-";

static DELEGATED: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new("/sys/fs/cgroup").join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    claim(&own).ok().filter(|usable| *usable).map(|_| own)
});

/// Makes `own` a group whose children have both controllers, if it is ours to arrange.
fn claim(own: &Path) -> io::Result<bool> {
    let lists_both = |file: &str| -> io::Result<bool> {
        let listed = fs::read_to_string(own.join(file))?;
        Ok(CONTROLLERS.iter().all(|wanted| listed.split_whitespace().any(|name| name == *wanted)))
    };
    // Moving a process takes the right to write this file in the group that holds both ends of the move.
    rustix::fs::access(own.join("cgroup.procs"), rustix::fs::Access::WRITE_OK)?;
    if !lists_both("cgroup.subtree_control")? {
        // A group that hands controllers down may hold no process, so this works only if we are alone in it.
        let is_alone = fs::read_to_string(own.join("cgroup.procs"))?.trim() == std::process::id().to_string();
        if !is_alone || !lists_both("cgroup.controllers")? {
            return Ok(false);
        }
        fs::create_dir_all(own.join("ctxbox-server"))?;
        fs::write(own.join("ctxbox-server/cgroup.procs"), "0")?;
        fs::write(own.join("cgroup.subtree_control"), "+memory +pids")?;
    }
    // What a crashed server left is empty, and the kernel removes only empty groups.
    for entry in own.read_dir()?.flatten() {
        let supervisor = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX).map(String::from));
        if supervisor.is_some_and(|process| !Path::new("/proc").join(process).exists()) {
            drop(fs::remove_dir(entry.path()));
        }
    }
    Ok(true)
}

pub struct Cgroup(PathBuf);

impl Cgroup {
    /// It must first be asked before this process has any child.
    pub fn is_delegated() -> bool {
        DELEGATED.is_some()
    }

    pub fn holding(process: u32, limits: &Limits) -> Option<Self> {
        let path = DELEGATED.as_ref()?.join(format!("{PREFIX}{process}"));
        // A group that is there already is another's, and dropping it would end its processes.
        let group = fs::create_dir(&path).ok().map(|()| Self(path))?;
        let set = |file: &str, value: u64| fs::write(group.0.join(file), value.to_string());
        // The file is missing on a kernel without swap accounting.
        drop(set("memory.swap.max", 0));
        set("memory.max", u64::from(limits.memory_mb) << 20)
            .and_then(|()| set("memory.oom.group", 1))
            .and_then(|()| set("pids.max", hard_process_limit(limits)))
            .and_then(|()| set("cgroup.procs", process.into()))
            .inspect_err(|error| tracing::debug!(%error, "the run has no cgroup"))
            .ok()?;
        Some(group)
    }

    pub fn limit_reached(&self) -> Option<Limit> {
        let happened = |file: &str, event: &str| {
            let counts = fs::read_to_string(self.0.join(file)).unwrap_or_default();
            counts.lines().filter_map(|line| line.split_once(' ')).any(|(name, count)| name == event && count != "0")
        };
        let memory = happened("memory.events", "oom_kill").then_some(Limit::Memory);
        memory.or_else(|| happened("pids.events", "max").then_some(Limit::Processes))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        drop(fs::write(self.0.join("cgroup.kill"), "1"));
        drop(fs::remove_dir(&self.0));
    }
}
