//! Runs, changes and undos in words.

use std::collections::BTreeMap;
use std::path::Path;

use crate::output::{counted, one_line};
use ctxbox_policy::Policy;
use ctxbox_run::changes::{Asker, Change, Ending, How, Obstacle, Record, Summary, Undone};

const SUBJECT_BYTES: usize = 80;
/// The agent gets this many paths for each reason, and the user gets all.
const PATHS_FOR_AGENT: usize = 20;

pub fn counts(run: &Summary) -> String {
    let parts = run.counts.iter().zip(["added", "changed", "removed"]).filter(|(count, _)| **count > 0);
    let parts: Vec<_> = parts.map(|(count, how)| format!("{count} {how}")).collect();
    if parts.is_empty() { "no files".into() } else { parts.join(", ") }
}

pub fn subject(run: &Summary) -> String {
    match (run.undoes, run.ending) {
        (Some(undone), Ending::CutOff) => format!("undo {undone}, cut off by a crash"),
        (Some(undone), _) => format!("undo {undone}"),
        (None, Ending::CutOff) => "a run cut off by a crash".into(),
        (None, _) => one_line(&run.subject, SUBJECT_BYTES).replace(char::is_control, "?"),
    }
}

pub fn run_line(run: &Summary, undo: Option<&Summary>) -> String {
    let ended = jiff::ZonedDateTime::try_from(run.ended).unwrap_or_default();
    let partly = |undo: &Summary| if undo.ending == Ending::Whole { "" } else { "partly " };
    let undone = undo.map(|undo| format!(" ({}undone by {})", partly(undo), undo.number)).unwrap_or_default();
    format!("{}  {}  {}{undone}  {}", run.number, ended.strftime("%b %d %H:%M"), counts(run), subject(run))
}

pub fn name(change: &Change, policy: &Policy) -> String {
    policy.shown(&change.path) + if change.is_folder() { "/" } else { "" }
}

pub fn change_line(change: &Change, policy: &Policy) -> String {
    let how = match change.how() {
        How::Added => "added  ",
        How::Changed => "changed",
        How::Removed => "removed",
    };
    let detail = match (&change.before, &change.after) {
        _ if change.is_left_out => " (its contents are not recorded)".into(),
        (Some(before), Some(after)) if before.mode != after.mode => {
            format!(" (mode {:o} to {:o})", before.mode, after.mode)
        }
        _ => String::new(),
    };
    format!("{how} {}{detail}\n", name(change, policy))
}

/// What an undo of this run could not do.
pub fn caveats(record: &Record, policy: &Policy) -> String {
    let lost = record.losses().into_iter().filter(|change| !change.is_left_out);
    let lost: Vec<_> = lost.map(|change| &*change.path).collect();
    let lost = (!lost.is_empty()).then(|| format!("{}: {}\n", no_copy(policy), names(&lost, policy, PATHS_FOR_AGENT)));
    let compared = "There was no broker, so this includes what others changed meanwhile.\n";
    let compared =
        (record.summary.was_compared && record.changes.iter().any(|change| !change.is_sure)).then_some(compared);
    gap(&record.summary) + &lost.unwrap_or_default() + compared.unwrap_or_default()
}

pub fn undone(undone: &Undone, policy: &Policy, asker: Asker) -> String {
    let (run, paths) = (undone.run.number, counted(undone.restored, "path"));
    let extent = if undone.is_whole() { "Took back" } else { "Could not take back all of" };
    let mut text =
        format!("{extent} run {run} ({}): {paths} put back, as run {}.\n", subject(&undone.run), undone.number);
    let mut by_obstacle = BTreeMap::<_, Vec<&Path>>::new();
    undone.obstacles.iter().for_each(|(obstacle, path)| by_obstacle.entry(obstacle).or_default().push(path));
    let force = format!("`ctxbox undo {run} --force` overrides");
    for (obstacle, paths) in by_obstacle {
        let why = match obstacle {
            Obstacle::ChangedSince => format!("Left alone, as changed since the run ({force})"),
            Obstacle::Interleaved => {
                "Only back to how another edit left it during the run, which may hold the run's earlier changes".into()
            }
            Obstacle::Unsure => format!("Left alone, as the change may not be the run's ({force})"),
            Obstacle::OnlyCopy => "Left alone, as no copy can be kept and it may hold what was lost".into(),
            Obstacle::Protected => {
                format!("Left alone, as code may not write there (the user can run `ctxbox undo {run}`)")
            }
            Obstacle::StagesRepository => {
                format!("Left alone, as it would stage a repository made since, whose settings git obeys ({force})")
            }
            Obstacle::FolderGone => format!("Left alone, as its folder is gone ({force})"),
            Obstacle::Packed => "Still there, as git has packed it since; delete it with git".into(),
            Obstacle::NoCopy => no_copy(policy),
            Obstacle::LeftOut => "Not restored, as build output and dependencies are not recorded".into(),
            Obstacle::Failed(error) => format!("Not restored: {error}"),
        };
        let most = if asker == Asker::Agent { PATHS_FOR_AGENT } else { usize::MAX };
        text += &format!("{why}: {}\n", names(&paths, policy, most));
    }
    if undone.obstacles.iter().any(|(_, path)| path.ends_with(".git/index")) {
        text += "So what the run staged is still staged: see `git status` before you commit.\n";
    }
    text + &gap(&undone.run)
}

fn gap(run: &Summary) -> String {
    run.gap.as_ref().map(|gap| format!("The record stops short of the run's end: {gap}\n")).unwrap_or_default()
}

fn no_copy(policy: &Policy) -> String {
    let (file, run) = (policy.undo.file_mb, policy.undo.run_mb);
    format!("No copy was kept, being unreadable or over a budget (undo.file_mb = {file}, undo.run_mb = {run})")
}

fn names(paths: &[&Path], policy: &Policy, most: usize) -> String {
    let mut names: Vec<_> = paths.iter().take(most).map(|path| policy.shown(path)).collect();
    names.extend((paths.len() > most).then(|| format!("and {} more", paths.len() - most)));
    names.join(", ")
}
