//! A project's records on disk, below `changes/` in its data folder.
//!
//! `open/` holds the logs of runs that are going. A finished run is `N.log`, with its summary and changes in `N.run`.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;

use super::baseline::Baseline;
use super::log::{self, Budget, Contents, OpenLog, Writer};
use super::{Ending, Record, Summary, seal};
use ctxbox_policy::Policy;
use ctxbox_policy::project::Project;
use ctxbox_sandbox::paths::create_private_dir;

/// Names the layout of the files, so that no other version of it is misread.
const FOLDER: &str = "changes/1";
const RUNS_KEPT: usize = 500;

/// The bytes that the records may take: half of the store's cap.
pub(super) fn room(policy: &Policy) -> u64 {
    policy.store.max_mb.saturating_mul(500_000)
}

/// The last minute always stays, or with 0 days a reply would name a run that is already gone.
pub(super) fn has_expired(policy: &Policy, time: SystemTime) -> bool {
    let kept = Duration::from_secs(policy.store.retention_days.saturating_mul(86_400).max(60));
    time.elapsed().is_ok_and(|age| age > kept)
}

/// What the process that saw a run end knows of it.
pub(super) struct Account {
    pub session: String,
    pub subject: String,
    pub ending: Ending,
    pub gap: Option<String>,
    /// False if others are likely to have changed the project meanwhile, and there was no broker to tell them apart.
    pub is_sure: bool,
}

pub struct History {
    folder: PathBuf,
}

impl History {
    pub fn of(project: &Project) -> Self {
        Self { folder: project.data_dir.join(FOLDER) }
    }

    /// Files what crashed processes have left, and deletes what has expired or is over the cap.
    pub fn tidy(&self, policy: &Policy) -> io::Result<()> {
        self.recover(policy);
        if self.folder.exists() { self.lock().and_then(|_alone| self.prune(policy)) } else { Ok(()) }
    }

    /// Newest first.
    pub fn summaries(&self) -> impl Iterator<Item = Summary> {
        let summary = |number| Some(log::read_item(&mut File::open(self.file(number, "run")).ok()?).ok()?.0);
        self.numbers().into_iter().filter_map(summary)
    }

    pub fn record(&self, number: u64) -> anyhow::Result<Record> {
        let read = || -> io::Result<Record> {
            let mut list = BufReader::new(File::open(self.file(number, "run"))?);
            let (summary, changes) = (log::read_item(&mut list)?.0, log::read_item(&mut list)?.0);
            Ok(Record { summary, changes, log: File::open(self.file(number, "log"))? })
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                anyhow::bail!("no run {number} is on record; `ctxbox changes` lists those that are")
            }
            record => record.with_context(|| format!("cannot read the record of run {number}")),
        }
    }

    /// When a run that is still going last wrote to its log.
    pub fn last_change_of_running(&self) -> Option<SystemTime> {
        let logs = files_in(&self.folder.join("open")).into_iter().filter_map(|path| path.metadata().ok());
        logs.filter(|log| log.len() > 0).filter_map(|log| log.modified().ok()).max()
    }

    /// The bytes on disk.
    pub fn size(&self) -> u64 {
        files_in(&self.folder).iter().filter_map(|path| path.metadata().ok()).map(|found| found.len()).sum()
    }

    /// Deletes one session's records, or all. Returns how many. The logs of runs that are going stay.
    pub fn purge(&self, session: Option<&str>) -> io::Result<u64> {
        if !self.folder.exists() {
            return Ok(0);
        }
        let _alone = self.lock()?;
        let numbers = match session {
            Some(session) => self.summaries().filter(|run| run.session == session).map(|run| run.number).collect(),
            None => self.numbers(),
        };
        numbers.iter().try_for_each(|number| self.delete(*number))?;
        self.abandoned().iter().filter(|_| session.is_none()).try_for_each(|log| remove(&log.path))?;
        remove(&self.folder.join("next"))?;
        remove(&self.baseline()).map(|()| numbers.len() as u64)
    }

    pub(super) fn open_log(&self) -> io::Result<OpenLog> {
        OpenLog::create(&self.folder.join("open"))
    }

    pub(super) fn baseline(&self) -> PathBuf {
        self.folder.join("baseline")
    }

    /// Other processes wait until the result is dropped.
    pub(super) fn lock(&self) -> io::Result<File> {
        lock(&self.folder)
    }

    /// A lock of its own, as runs must be able to end while an undo goes on.
    pub(super) fn lock_for_undo(&self) -> io::Result<File> {
        lock(&self.folder.join("open"))
    }

    /// Gives a finished log its number. One with nothing to tell is deleted.
    pub(super) fn file_log(&self, log: OpenLog, policy: &Policy, account: Account) -> io::Result<Option<Record>> {
        let (ended, contents) = (log.file.metadata()?.modified()?, Contents::mend(&log.file)?);
        let (undoes, was_compared) = (contents.undoes, contents.comparison.is_some());
        let changes = seal::changes(&log.file, contents, policy, account.is_sure)?;
        // A build is not worth undoing, and would stand in the way of the edit before it.
        let is_only_output = changes.iter().all(|change| change.is_left_out && change.before.is_none());
        if is_only_output && undoes.is_none() && account.gap.is_none() {
            return remove(&log.path).map(|()| None);
        }
        let mut counts = [0; 3];
        changes.iter().filter(|change| change.is_worth_listing()).for_each(|change| counts[change.how() as usize] += 1);

        let _alone = self.lock()?;
        let number = self.next_number()?;
        let project = Summary::project_of(policy);
        let Account { session, subject, ending, gap, .. } = account;
        let summary = Summary { number, ended, session, subject, undoes, ending, was_compared, gap, counts, project };
        let mut list = File::create(self.folder.join("next"))?;
        log::write_item(&mut list, &summary).and_then(|_| log::write_item(&mut list, &changes))?;
        // The log's name makes the run count, so it comes last.
        fs::rename(self.folder.join("next"), self.file(number, "run"))?;
        fs::rename(&log.path, self.file(number, "log"))?;
        self.prune(policy)?;
        Ok(Some(Record { summary, changes, log: log.file.try_clone()? }))
    }

    /// A log that cannot be filed, as on a full disk, stays for the next try.
    pub(super) fn recover(&self, policy: &Policy) {
        for log in self.abandoned() {
            let Ok(contents) = Contents::mend(&log.file) else { continue };
            let (is_sure, mut gap) = (contents.comparison.is_none(), None);
            if let Some(comparison) = contents.comparison.filter(|_| contents.paths.is_empty()) {
                let compare = |baseline: Baseline| baseline.compare(&mut Writer::new(&log.file, Budget::of(policy))?);
                gap = Baseline::reopen(self, comparison).and_then(compare).err().map(|error| error.to_string());
            }
            let (session, subject) = Default::default();
            drop(self.file_log(log, policy, Account { session, subject, ending: Ending::CutOff, gap, is_sure }));
        }
    }

    /// The logs that nobody holds, oldest first. Empty ones are deleted on the way.
    fn abandoned(&self) -> Vec<OpenLog> {
        let claim = |path: PathBuf| {
            let file = File::options().read(true).append(true).open(&path).ok()?;
            // It may have been filed since it was opened.
            (file.try_lock().is_ok() && path.exists()).then(|| OpenLog { path, file })
        };
        let logs = files_in(&self.folder.join("open")).into_iter().filter_map(claim);
        let mut logs: Vec<_> = logs.filter(|log| !log.is_unused()).collect();
        logs.sort_by_cached_key(|log| log.file.metadata().and_then(|found| found.modified()).ok());
        logs
    }

    /// Newest first.
    fn numbers(&self) -> Vec<u64> {
        let number = |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok();
        let mut numbers: Vec<u64> = files_in(&self.folder).iter().filter_map(number).collect();
        numbers.sort_by(|one, other| other.cmp(one));
        numbers
    }

    /// A number is never used twice, as an agent may still hold the old one. The count is the length of a sparse file,
    /// which a crash cannot leave half written.
    fn next_number(&self) -> io::Result<u64> {
        let counter = File::options().append(true).create(true).open(self.folder.join("count"))?;
        let number = counter.metadata()?.len() + 1;
        counter.set_len(number).map(|()| number)
    }

    fn file(&self, number: u64, extension: &str) -> PathBuf {
        self.folder.join(format!("{number}.{extension}"))
    }

    fn delete(&self, number: u64) -> io::Result<()> {
        remove(&self.file(number, "run")).and_then(|()| remove(&self.file(number, "log")))
    }

    /// The newest run is spared by the cap, since a reply has just named it.
    fn prune(&self, policy: &Policy) -> io::Result<()> {
        let is_old = |found: &fs::Metadata| found.modified().is_ok_and(|time| has_expired(policy, time));
        let baseline = self.baseline().metadata().ok();
        let mut used = baseline.as_ref().map_or(0, fs::Metadata::len).min(room(policy) / 2);
        if baseline.is_some_and(|found| is_old(&found)) {
            remove(&self.baseline())?;
        }
        for (place, number) in self.numbers().into_iter().enumerate() {
            let files = ["log", "run"].map(|extension| self.file(number, extension).metadata());
            used += files.iter().flatten().map(fs::Metadata::len).sum::<u64>();
            let is_over = place >= RUNS_KEPT || (place > 0 && used > room(policy));
            if is_over || files.iter().any(|found| found.as_ref().map_or(true, is_old)) {
                self.delete(number)?;
            }
        }
        Ok(())
    }
}

fn lock(folder: &Path) -> io::Result<File> {
    let held = create_private_dir(folder).and_then(|()| File::open(folder))?;
    held.lock().map(|()| held)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
