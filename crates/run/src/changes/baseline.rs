//! The record without a broker: the project is copied before a run, and compared with that copy after it.
//!
//! The copy is a log that all runs share. Each adds only what has changed since the last, and remembers how long the log
//! was then, so that it can be compared even after a crash.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::history::{self, History};
use super::log::{Budget, Contents, Frame, OpenLog, Writer};
use super::scope::Scope;
use super::{Version, version};
use ctxbox_policy::Policy;
use ctxbox_sandbox::plan::{Access, Plan};

/// File times advance in steps of up to this, so two writes within one can look the same.
const CLOCK_STEP: Duration = Duration::from_millis(10);

type Versions = BTreeMap<OsString, Version>;

/// What a later comparison needs to know.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Comparison {
    tops: Vec<OsString>,
    /// The plan's entries, and whether each is writable. What code could not write is not its doing.
    writable: BTreeMap<OsString, bool>,
    /// Folders whose contents were not copied.
    left_out: Vec<OsString>,
    /// The shared log's inode number and birth time, and its length.
    log: (u64, Option<SystemTime>),
    length: u64,
}

pub(super) struct Baseline {
    comparison: Comparison,
    log: File,
    versions: Versions,
}

fn identity(log: &File) -> io::Result<(u64, Option<SystemTime>)> {
    log.metadata().map(|found| (found.ino(), found.created().ok()))
}

fn versions_in(contents: Contents) -> Versions {
    contents.paths.into_iter().filter_map(|(path, entry)| Some((path, entry.before?))).collect()
}

fn is_unchanged(then: &Version, now: &Version) -> bool {
    version::look_alike(Some(then), Some(now)) && (!now.is_file() || then.changed == now.changed)
}

fn copied_bytes(versions: &Versions) -> u64 {
    versions.values().filter(|version| version.copy.is_some()).map(Version::size).sum()
}

impl Comparison {
    /// Every path that code could change, and the folders that could not be listed.
    fn survey(
        &self,
        scope: &mut Scope,
        mut note: impl FnMut(&mut Scope, &Path),
    ) -> io::Result<(Versions, Vec<PathBuf>)> {
        let (mut found, mut unlisted) = (Vec::new(), Vec::new());
        let governing = |path: &Path| path.ancestors().find_map(|above| self.writable.get(above.as_os_str()));
        let is_writable = |path: &Path| governing(path) == Some(&true);
        let leads_on = |path: &Path| self.writable.iter().any(|(below, is)| *is && Path::new(below).starts_with(path));
        for top in self.tops.iter().map(Path::new) {
            found.extend(Version::at(top)?.filter(|_| is_writable(top)).map(|version| (top.into(), version)));
            unlisted.extend(scope.walk(top, |scope, path, version| {
                if version.is_folder() {
                    note(scope, path);
                }
                let is_writable = is_writable(path);
                found.extend(is_writable.then(|| (path.into(), version)));
                Ok(is_writable || leads_on(path))
            })?);
        }
        Ok((found.into_iter().collect(), unlisted))
    }
}

impl Baseline {
    /// Brings the shared copy up to date, and notes it in the run's own log.
    pub fn take(
        history: &History,
        own: &OpenLog,
        policy: &Policy,
        plan: &Plan,
        tops: Vec<OsString>,
    ) -> io::Result<Self> {
        let writable = plan.entries.iter().map(|entry| (entry.path.clone().into(), entry.access == Access::Write));
        let (budget, mut scope) = (Budget::of(policy), Scope::new(&tops));
        let _alone = history.lock()?;
        let (log, mut known) = open_shared(history, policy)?;
        let mut comparison =
            Comparison { tops, writable: writable.collect(), left_out: Vec::new(), log: identity(&log)?, length: 0 };
        let (mut versions, unlisted) = comparison.survey(&mut scope, |_, _| {})?;

        let (mut writer, mut stale) = (Writer::new(&log, budget)?, Vec::new());
        for (path, version) in &mut versions {
            match known
                .remove(path)
                .filter(|known| is_unchanged(known, version) && (!known.is_file() || known.copy.is_some()))
            {
                Some(known) => version.copy = known.copy,
                None => stale.push(path.clone()),
            }
        }
        known.into_keys().try_for_each(|gone| writer.write(&Frame::Before(gone, None)))?;
        // Replaced copies stay in the log while other runs need it, and may take as much room again.
        writer.spent = copied_bytes(&versions).max(writer.length.saturating_sub(budget.whole));
        stale.sort_by_cached_key(|path| versions[path].size());
        for path in stale {
            let Some(version) = versions.get_mut(&path) else { continue };
            writer.keep(path.as_ref(), version)?;
            writer.write(&Frame::Before(path, Some(version.clone())))?;
        }
        writer.flush()?;
        log.set_modified(SystemTime::now())?;

        let left_out = scope.decided.into_iter().filter(|(_, is_left_out)| *is_left_out).map(|(folder, _)| folder);
        (comparison.left_out, comparison.length) = (left_out.chain(unlisted).map(Into::into).collect(), writer.length);
        let mut own = Writer::new(&own.file, budget)?;
        own.write(&Frame::Compared(comparison.clone())).and_then(|()| own.flush())?;
        wait_out_clock_step(&versions);
        Ok(Self { comparison, log, versions })
    }

    /// For a run whose process died.
    pub fn reopen(history: &History, comparison: Comparison) -> io::Result<Self> {
        let log = File::open(history.baseline())?;
        if identity(&log)? != comparison.log {
            return Err(io::Error::other("the copy of the project was deleted"));
        }
        let versions = versions_in(Contents::read(&log, comparison.length)?);
        Ok(Self { comparison, log, versions })
    }

    /// Writes each path that may have changed to the run's own log. Returns whether there was any.
    pub fn compare(mut self, own: &mut Writer) -> io::Result<bool> {
        let (mut scope, length) = (Scope::new(&self.comparison.tops), own.length);
        scope.decided.extend(self.comparison.left_out.iter().map(|folder| (folder.into(), true)));
        let (found, unlisted) = self.comparison.survey(&mut scope, |scope, folder| {
            // The run may have changed `.gitignore`, which must not make files seem to come or go.
            if self.versions.get(folder.as_os_str()).is_some_and(Version::is_folder) {
                scope.decided.entry(folder.into()).or_insert(false);
            } else if folder.ends_with(".git") {
                scope.new_repositories.insert(folder.into());
            }
        })?;
        let mut differences = Vec::new();
        for (path, now) in found {
            let then = self.versions.remove(&path);
            if !then.as_ref().is_some_and(|then| is_unchanged(then, &now)) {
                differences.push((path, then, Some(now)));
            }
        }
        let is_gone = |(path, _): &(OsString, _)| !unlisted.iter().any(|folder| Path::new(path).starts_with(folder));
        differences.extend(self.versions.into_iter().filter(is_gone).map(|(path, then)| (path, Some(then), None)));
        for (path, mut then, now) in differences {
            if let Some(then) = &mut then
                && let Some(start) = then.copy
            {
                // Runs in one process each open the log, so this position is ours alone.
                self.log.seek(SeekFrom::Start(start))?;
                then.copy = own.copy(&self.log, then.size())?;
            }
            if scope.decided.get(Path::new(&path)) == Some(&true) {
                own.write(&Frame::LeftOut(path.clone()))?;
            }
            own.write(&Frame::Before(path.clone(), then)).and_then(|()| own.write(&Frame::Left(path, now)))?;
        }
        own.flush().map(|()| own.length > length)
    }
}

/// The log starts afresh when it is old or mostly replaced copies, unless a run may still need it.
fn open_shared(history: &History, policy: &Policy) -> io::Result<(File, Versions)> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(history.baseline());
    let log = open()?;
    let (versions, found) = (versions_in(Contents::mend(&log)?), log.metadata()?);
    let names: u64 = versions.keys().map(|path| path.len() as u64 + 100).sum();
    let is_wasteful = found.len() > (copied_bytes(&versions) + names) / 2 * 3 + 1_000_000;
    let is_old = found.created().is_ok_and(|born| history::has_expired(policy, born));
    if (is_wasteful || is_old) && history.last_change_of_running().is_none() {
        fs::remove_file(history.baseline())?;
        return Ok((open()?, Versions::new()));
    }
    Ok((log, versions))
}

fn wait_out_clock_step(versions: &Versions) {
    let newest = versions.values().filter(|version| version.is_file()).map(|version| version.changed).max();
    let newest = newest.map(|(seconds, nanoseconds)| Duration::new(seconds.max(0).cast_unsigned(), nanoseconds));
    let age = newest.and_then(|newest| UNIX_EPOCH.elapsed().ok()?.checked_sub(newest));
    age.and_then(|age| CLOCK_STEP.checked_sub(age)).into_iter().for_each(std::thread::sleep);
}
