//! Calls and `/proc` paths that name a process. Code may name only those of its own run.
//!
//! A process is named in a register, which the caller cannot change while it waits, so these calls may continue.

use std::path::Path;

use procfs::process::{Process, all_processes};
use rustix::io::Errno;

use super::caller::Ids;
use super::resolve::{ProcLink, is_same_file};
use super::{Answer, Broker, Caller, Result, errno};
use crate::linux::landlock::PROC_FACTS;

fn parent_of(process: i32) -> Option<i32> {
    Some(Process::new(process).ok()?.stat().ok()?.ppid)
}

/// Both are as `/proc` numbers them, and `id` may be a thread's.
fn descends(id: i32, ancestor: i32) -> bool {
    // A process on the way may exit during the climb, and then its children have a new parent.
    let climb = || {
        let mut process = id;
        while process > 0 {
            process = parent_of(process)?;
            if process == ancestor {
                return Some(true);
            }
        }
        Some(false)
    };
    (0..3).find_map(|_| climb()).unwrap_or(false)
}

/// The id in a path below `/proc/ID`.
fn process_in(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

impl Broker {
    fn is_in_run(&self, id: i32) -> bool {
        descends(id, self.callers.supervisor)
    }

    /// Most paths in `/proc` are the caller's own, which spares the climb.
    fn is_callers_or_in_run(&self, caller: &Caller, id: i32) -> bool {
        caller.ids().is_ok_and(|own| own.process == id) || self.is_in_run(id)
    }

    /// Other processes' command lines often hold secrets.
    pub(super) fn may_read_in_proc(&self, caller: &Caller, path: &Path) -> bool {
        let Ok(below) = path.strip_prefix("/proc") else { return false };
        match process_in(path) {
            Some(process) => self.is_callers_or_in_run(caller, process),
            None if self.is_isolated() && !self.callers.has_foreign_ids => true,
            None => below.as_os_str().is_empty() || PROC_FACTS.iter().any(|fact| below.starts_with(fact)),
        }
    }

    pub(super) fn read_proc_link(&self, caller: &Caller, link: &Path, text: Vec<u8>) -> Result<ProcLink> {
        match (link.to_str(), process_in(link)) {
            (Some("/proc/self"), _) => Ok(ProcLink::Text(caller.ids()?.process.to_string().into())),
            (Some("/proc/thread-self"), _) => {
                caller.ids().map(|Ids { process, thread }| ProcLink::Text(format!("{process}/task/{thread}").into()))
            }
            (_, Some(process)) if self.is_callers_or_in_run(caller, process) => Ok(ProcLink::Magic),
            (_, None) if link.starts_with("/proc") => Ok(ProcLink::Text(text)),
            _ => Err(Errno::ACCESS),
        }
    }

    /// `target` is as kill(2) takes it: a process, a negated group, or 0 for the caller's own.
    pub(super) fn act_on_process(&self, target: i32) -> Result<Answer> {
        let is_own = match target {
            0 => true,
            -1 | i32::MIN => false,
            process @ 1.. => self.is_in_run(process),
            // A group lies within one session, and the run's sessions hold only its own processes.
            group => {
                let mut all = all_processes().map_err(|_| Errno::PERM)?.flatten().filter_map(|one| one.stat().ok());
                self.is_in_run(all.find(|stat| stat.pgrp == -group).ok_or(Errno::SRCH)?.pid)
            }
        };
        match is_own {
            true => Ok(Answer::Continue),
            false if target > 0 && parent_of(target).is_none() => Err(Errno::SRCH),
            false => Err(Errno::PERM),
        }
    }

    /// Ties a group that is about to be made to the supervisor's life. `group` is 0 for the caller's own id.
    pub(super) fn join_group(&self, caller: &Caller, group: i32) -> Result<Answer> {
        let group = if group == 0 { caller.ids()?.process } else { group };
        if self.is_in_run(group) {
            self.parts.groups.adopt(group).map_err(errno)?;
        } else if !self.parts.groups.has(group) {
            return Err(if group < 0 { Errno::INVAL } else { Errno::PERM });
        }
        Ok(Answer::Continue)
    }

    /// A tracee that is stopped at its exit outlasts SIGKILL until its tracer goes (ptrace(2)). Two that held each other
    /// would never end, so a process may hold only its descendants.
    pub(super) fn hold_at_exit(&self, caller: &Caller, tracee: i32) -> Result<Answer> {
        let tracee = self.callers.id_in_proc(nix::unistd::Pid::from_raw(tracee)).ok_or(Errno::SRCH)?;
        if descends(tracee, caller.ids()?.process) {
            Ok(Answer::Continue)
        } else {
            Err(self.refuse(crate::Refused::Tracing, Errno::PERM))
        }
    }

    /// `PTRACE_TRACEME` makes a tracer of the parent without asking it. A debugger has its own fork do that, before the
    /// exec. From any other process it could snare the supervisor, or a parent that never meant to trace.
    pub(super) fn be_traced(&self, caller: &Caller) -> Result<Answer> {
        let status = caller.status()?;
        let [own, parents] = [status.tgid, status.ppid].map(|id| std::fs::metadata(format!("/proc/{id}/exe")).ok());
        let is_fork = own.zip(parents).is_some_and(|(own, parents)| is_same_file(&own, &parents));
        if is_fork && self.is_in_run(status.ppid) { Ok(Answer::Continue) } else { Err(Errno::PERM) }
    }
}
