//! Watches for protected names that appear while code runs.
//!
//! This is the fallback for mounts with no broker. A name that does not exist cannot be covered by a mount without
//! leaving a placeholder in the project. So each run looks for those names as it goes, and once more when its last
//! process is gone. It lists them in a locked file, so that other runs and `ctxbox restore` know what is watched.
//! Nothing is moved after a crash, as by then the user may have made it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use rustix::fs::CWD;
use tempfile::NamedTempFile;

use super::take_away;
use crate::{End, Prepared, ProjectState};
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
            // A full disk must not stop the work. The run is still watched.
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

    /// What, if anything, must end the run now. A move is told at once, in whichever reply comes next.
    pub fn check(&mut self, run: &Prepared) -> Option<End> {
        let told = self.moved.len();
        if !self.sweep() {
            return Some(End::Unguarded("a protected name could not be moved away".into()));
        }
        locked(&self.state.notices).extend(self.moved[told..].iter().map(Refusal::to_string));
        // A mount on a file goes when the host replaces that file, as editors do on saving.
        let subject = run.policy.shown(run.plan().uncovered(&self.state.project.root)?);
        Some(End::Unguarded(format!("{subject} was replaced or removed from outside; run it again")))
    }

    /// False if something appeared that could not be moved.
    fn sweep(&mut self) -> bool {
        let stuck = self.sweep_with(|_| {});
        let is_clean = stuck.is_empty();
        self.moved.extend(stuck);
        is_clean
    }

    /// No code of this run is left, so the permissions that it may have taken away can safely be given back.
    pub fn finish(mut self) -> Vec<Refusal> {
        for stuck in self.sweep_with(restore_access) {
            self.moved.insert(0, stuck);
        }
        // This run's own reply tells of these, so they need no notice as well.
        locked(&self.state.notices).retain(|notice| !self.moved.iter().any(|moved| moved.to_string() == *notice));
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
            let moved = "is protected and appeared while code ran, so it was moved to quarantine; `ctxbox restore PATH` puts it back, and naming it in filesystem.write allows it";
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
    let is_guarded = |name: &PathBuf| name.ancestors().any(|above| plan.guards.contains(above));
    absent.extend(watched_in(folder).into_iter().filter(is_guarded));
    let mut journal = NamedTempFile::new_in(folder)?;
    journal.as_file().lock()?;
    journal.write_all(&absent.iter().map(|path| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0))?;
    Ok((journal, lock))
}

/// The names that running code is watched for.
pub(super) fn watched(state: &ProjectState) -> Vec<PathBuf> {
    let folder = journals(state);
    File::open(&folder).ok().filter(|lock| lock.lock().is_ok()).map(|_lock| watched_in(&folder)).unwrap_or_default()
}

/// The caller holds the folder's lock. A journal that nobody holds locked was left by a crash, and is removed.
fn watched_in(folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if File::open(&path).is_ok_and(|journal| journal.try_lock().is_ok()) {
            drop(fs::remove_file(&path));
        }
        names.extend(names_in(&fs::read(path).unwrap_or_default()));
    }
    names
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
