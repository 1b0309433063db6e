//! Takes a run back: chooses the run, and records the undo as one.

mod files;
mod repositories;
mod restore;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::history::Account;
use super::log::{Budget, Contents, Frame, Writer};
use super::{Change, Ending, History, Record, Summary, Version, scope, version};
use crate::ProjectState;
use ctxbox_policy::Policy;
use restore::Restore;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    /// It may put back only what code could write now.
    Agent,
    User,
    /// Paths that changed since the run are overwritten too.
    UserWithForce,
}

impl Asker {
    fn may_restore(self, change: &Change, record: &Record, policy: &Policy) -> bool {
        // In git's folder, the broker lets code change a little that the policy does not, such as a branch's upstream.
        let git =
            scope::inside_git(&change.path).filter(|_| !record.summary.was_compared).map(|(git, _)| git.join("HEAD"));
        // What code added may be protected by now, as a `.env` or a nested repository is, and can still go.
        self != Self::Agent
            || change.before.is_none()
            || policy.why_writable(git.as_ref().unwrap_or(&change.path)).is_ok()
    }
}

/// Why a path is not as it was before the run.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    ChangedSince,
    /// Somebody else changed it between two of the run's changes, and it is as they left it.
    Interleaved,
    /// It may be the user's work and not the run's.
    Unsure,
    /// It would have to be deleted with no copy kept, and may be all that is left of something.
    OnlyCopy,
    Protected,
    FolderGone,
    /// It is a ref that git has moved into its list of refs since.
    Packed,
    /// It is an index that names a path where a repository has been made since.
    StagesRepository,
    NoCopy,
    LeftOut,
    Failed(String),
}

pub struct Undone {
    /// The run that was taken back, and the undo's own number.
    pub run: Summary,
    pub number: u64,
    pub restored: u64,
    pub obstacles: Vec<(Obstacle, PathBuf)>,
}

impl Undone {
    pub fn is_whole(&self) -> bool {
        self.run.gap.is_none() && self.obstacles.iter().all(|(obstacle, _)| *obstacle == Obstacle::LeftOut)
    }
}

/// With no `number`, it is the last run that is not yet taken back.
pub fn undo(state: &ProjectState, session: &str, number: Option<u64>, asker: Asker) -> anyhow::Result<Undone> {
    let (history, policy) = (History::of(&state.project), state.policy()?);
    let _alone = history.lock_for_undo().context("cannot open the record of changes")?;
    history.tidy(&policy)?;
    let summaries: Vec<_> = history.summaries().collect();
    let record = match number {
        Some(number) => history.record(number)?,
        None => choose(&history, &summaries, &policy, asker)?,
    };
    if asker != Asker::UserWithForce && record.summary.project != Summary::project_of(&policy) {
        let (number, root) = (record.summary.number, policy.root.display());
        bail!(
            "run {number} changed another folder that was at {root} then; `ctxbox undo {number} --force` applies it here"
        );
    }
    let number = record.summary.number;
    let attempts = summaries.iter().filter(|run| run.undoes == Some(number));
    let cut_off = attempts.take_while(|run| run.ending == Ending::CutOff).map(|run| history.record(run.number));
    let cut_off = cut_off.collect::<Result<Vec<_>, _>>()?;

    let stopped = "the undo stopped, as it could not keep a copy of what it replaces; run it again when there is room";
    let log = history.open_log().context(stopped)?;
    let mut writer = Writer::new(&log.file, Budget::of(&policy))?;
    writer.write(&Frame::Undoes(number)).and_then(|()| writer.flush()).context(stopped)?;
    let mut interleaved = Contents::read(&record.log, u64::MAX)?.interleaved;
    let (restored, mut obstacles) =
        Restore::new(&record, &cut_off, &policy, asker, writer).run(&state.project.root).context(stopped)?;
    obstacles.iter().for_each(|(_, path)| _ = interleaved.remove(path.as_os_str()));
    obstacles.extend(interleaved.into_iter().map(|path| (Obstacle::Interleaved, path.into())));

    let mut undone = Undone { run: record.summary, number: 0, restored, obstacles };
    let ending = if undone.is_whole() { Ending::Whole } else { Ending::Partial };
    let account = Account { session: session.into(), subject: String::new(), ending, gap: None, is_sure: true };
    let filed = history.file_log(log, &policy, account).context("the run was taken back, but that is not on record")?;
    undone.number = filed.map_or(0, |own| own.summary.number);
    Ok(undone)
}

impl History {
    /// The runs that are taken back now, each with the undo that did it. `summaries` are newest first.
    pub fn taken_back(summaries: &[Summary]) -> HashMap<u64, &Summary> {
        let mut taken_back = HashMap::new();
        for undo in summaries.iter().filter(|undo| undo.ending != Ending::CutOff) {
            if let Some(number) = undo.undoes.filter(|_| !taken_back.contains_key(&undo.number)) {
                taken_back.entry(number).or_insert(undo);
            }
        }
        taken_back
    }
}

fn choose(history: &History, summaries: &[Summary], policy: &Policy, asker: Asker) -> anyhow::Result<Record> {
    let (taken_back, running) = (History::taken_back(summaries), history.last_change_of_running());
    for run in summaries.iter().filter(|run| run.undoes.is_none()) {
        let record = match taken_back.get(&run.number).map(|undo| undo.ending) {
            Some(Ending::Whole) => continue,
            Some(_) => Some(history.record(run.number)?).filter(|record| has_more_to_undo(record, policy, asker)),
            None => Some(history.record(run.number)?),
        };
        match record {
            Some(_) if running.is_some_and(|last| last > run.ended) => break,
            Some(record) => return Ok(record),
            None => {}
        }
    }
    if running.is_some() {
        bail!("the latest changes may be those of a run that is still going; stop it, or give an earlier run's number");
    }
    bail!("there is no run to take back")
}

/// Whether another try would get further than the undo that left some paths alone.
fn has_more_to_undo(record: &Record, policy: &Policy, asker: Asker) -> bool {
    let obstacles = repositories::obstacles(record, &policy.root, asker);
    record.changes.iter().filter(|change| !change.lacks_copy() && !change.is_left_out).any(|change| {
        let Ok(now) = Version::at(&change.path) else { return false };
        let is = |then: &Option<Version>| version::matches(&record.log, &change.path, then.as_ref(), now.as_ref());
        let is_possible = asker == Asker::UserWithForce
            || (change.is_sure && is(&change.after) && change.path.parent().is_some_and(Path::is_dir));
        let is_allowed =
            asker.may_restore(change, record, policy) && !repositories::is_left_alone(&obstacles, &change.path);
        is_possible && is_allowed && !is(&change.before) && !change.is_folder()
    })
}
