//! Watches for protected names that appear while code runs.
//!
//! A name that does not exist cannot be covered by a mount without leaving a placeholder in the project. So each run
//! notes those names in a journal, looks for them as it goes and once more when its last process is gone. A journal that
//! nobody holds locked was left by a crash.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use rustix::fs::CWD;
use tempfile::NamedTempFile;

use super::{DISARMED, take_away};
use crate::ProjectState;
use ctxbox_policy::Refusal;
use ctxbox_policy::plan::{Kind, Plan};
use ctxbox_sandbox::closed_folders;
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::create_private_dir;

pub struct Guard {
    state: Arc<ProjectState>,
    absent: Vec<PathBuf>,
    moved: Vec<Refusal>,
    /// Deleted on drop, after the last sweep.
    _journal: Option<NamedTempFile>,
}

impl Guard {
    /// Fails if a protected path has changed since the plan was made.
    pub fn new(state: &Arc<ProjectState>, plan: &Plan) -> anyhow::Result<Self> {
        let folder = journals(state);
        let own = plan.entries.iter().filter(|entry| entry.kind == Kind::Absent).map(|entry| entry.path.clone());
        let mut absent: BTreeSet<_> = own.collect();
        let is_exposed = !(absent.is_empty() && plan.guards.is_empty());
        let (journal, _one_start_at_a_time) = match is_exposed.then(|| open_journal(&folder, plan, &mut absent)) {
            None => (None, None),
            Some(Ok((journal, lock))) => (Some(journal), Some(lock)),
            // A full disk must not stop the work. The run is still watched, and only a crash in it would go unswept.
            Some(Err(error)) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                (None, None)
            }
            Some(Err(error)) => return Err(error).with_context(|| format!("cannot write to {}", folder.display())),
        };
        if let Some(lost) = plan.lost_guard() {
            bail!("{} changed while the sandbox was being built, so nothing was run; run it again", lost.display());
        }
        let absent = absent.into_iter().collect();
        Ok(Self { state: state.clone(), absent, moved: Vec::new(), _journal: journal })
    }

    /// False if something appeared that could not be moved.
    pub fn sweep(&mut self) -> bool {
        let stuck = self.sweep_with(|_| {});
        // What was renamed in place will not be seen again, and the reply must say where it is.
        let renamed = stuck.iter().filter(|refusal| refusal.reason.contains(DISARMED));
        self.moved.extend(renamed.cloned());
        stuck.is_empty()
    }

    /// No code of this run is left, so the permissions that it may have taken away can safely be given back.
    pub fn finish(mut self) -> Vec<Refusal> {
        for stuck in self.sweep_with(restore_access) {
            self.moved.insert(0, stuck);
        }
        self.absent.clear();
        std::mem::take(&mut self.moved)
    }

    /// Returns what could not be moved.
    fn sweep_with(&mut self, prepare: impl Fn(&Path)) -> Vec<Refusal> {
        let (root, mut stuck) = (&self.state.project.root, Vec::new());
        for path in self.absent.iter().filter(|path| has_appeared(path)) {
            prepare(path);
            if !has_appeared(path) {
                continue;
            }
            let culprit = culprit(path);
            let subject = culprit.strip_prefix(root).unwrap_or(culprit).display();
            let moved = "is protected and appeared while code ran, so it was moved to quarantine; `ctxbox restore` puts it back, and naming it in filesystem.write allows it";
            match take_away(&self.state, culprit).map(|()| Refusal::new(&subject, moved)) {
                Ok(refusal) if !self.moved.contains(&refusal) => self.moved.push(refusal),
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    stuck.push(Refusal::new(
                        subject,
                        format!("is protected and could not be quarantined ({error}); check it"),
                    ));
                }
                _ => {}
            }
        }
        stuck
    }
}

impl Drop for Guard {
    /// For a run that ended in an error of our own.
    fn drop(&mut self) {
        self.sweep();
    }
}

fn journals(state: &ProjectState) -> PathBuf {
    state.project.data_dir.join("runs")
}

/// Adds to `absent` what other runs watch, and writes it all down. No other run starts until the lock is dropped.
fn open_journal(folder: &Path, plan: &Plan, absent: &mut BTreeSet<PathBuf>) -> io::Result<(NamedTempFile, File)> {
    create_private_dir(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    // The plan may have taken what another run made for the user's. That run can remove it, and our mount too.
    let others = folder.read_dir()?.flatten().filter_map(|journal| fs::read(journal.path()).ok());
    let is_guarded = |name: &PathBuf| name.ancestors().any(|above| plan.guards.contains(above));
    absent.extend(others.flat_map(|journal| names_in(&journal)).filter(is_guarded));
    let mut journal = NamedTempFile::new_in(folder)?;
    journal.as_file().lock()?;
    journal.write_all(&absent.iter().map(|path| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0))?;
    Ok((journal, lock))
}

fn names_in(journal: &[u8]) -> Vec<PathBuf> {
    journal
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect()
}

/// A link on the way counts, as it may lead to a folder that a later run can fill unwatched.
fn has_appeared(path: &Path) -> bool {
    !nofollow::locate(CWD, path)
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// A link further up would let the name come back.
fn culprit(path: &Path) -> &Path {
    path.ancestors().filter(|part| part.is_symlink()).last().unwrap_or(path)
}

fn restore_access(path: &Path) {
    for part in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
        // Further up, it is enough to be able to pass through.
        let needed = if part == path || culprit(path).parent() == Some(part) { 0o700 } else { 0o100 };
        drop(closed_folders::add_permissions(part, needed));
    }
}

/// Sweeps for the runs of a server that died. The next reply tells of what was moved.
pub fn sweep_after_crash(state: &Arc<ProjectState>) {
    for entry in journals(state).read_dir().into_iter().flatten().flatten() {
        let mut names = Vec::new();
        let Ok(mut journal) = File::open(entry.path()) else { continue };
        // An empty one may be new, and about to be locked. One with no name left belonged to a run that has just ended.
        let is_abandoned = journal.try_lock().is_ok() && entry.path().exists();
        if !is_abandoned || journal.read_to_end(&mut names).unwrap_or(0) == 0 {
            continue;
        }
        let guard = Guard { state: state.clone(), absent: names_in(&names), moved: Vec::new(), _journal: None };
        locked(&state.notices).extend(guard.finish().iter().map(Refusal::to_string));
        drop(fs::remove_file(entry.path()));
    }
}
