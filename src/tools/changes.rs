//! `ctx_changes`, `ctxbox changes` and `ctxbox undo`: what runs did to the project, and taking it back.

mod diff;
mod words;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::capture::{self, Capture, Ending, Stream};
use super::{Call, Reply};
use crate::knowledge::store::{RunLabel, RunOrigin};
use crate::output::Redactor;
use ctxbox_policy::Policy;
use ctxbox_policy::project::Project;
use ctxbox_run::changes::{self, Asker, Change, History, How, Record, Summary};
pub(super) use words::{counts, subject};

const RUNS_LISTED: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    List,
    Diff,
    Undo,
}

/// For the agent. A long answer is stored and cut, as a run's output is.
pub fn run(call: &Call, action: Action, number: Option<u64>) -> anyhow::Result<Reply> {
    if action == Action::Undo {
        return undo(call, number, Asker::Agent);
    }
    let view = View::new(call, number, action == Action::Diff)?;
    // The stored text is withheld if the policy comes to hide one of these.
    let shown = view.record.iter().filter(|_| view.has_diff).flat_map(|record| diff::shown_files(record, &view.policy));
    let inputs = shown.map(|path| path.to_string_lossy().into_owned()).collect();
    let label = RunLabel { stem: "changes".into(), origin: RunOrigin { inputs, ..RunOrigin::default() } };
    let mut capture = Capture::new(call, capture::Options { label, ..capture::Options::default() });
    capture.push(Stream::Stdout, view.text().as_bytes());
    Ok(capture.finish(&Ending::default()))
}

pub fn undo(call: &Call, number: Option<u64>, asker: Asker) -> anyhow::Result<Reply> {
    let undone = changes::undo(&call.workspace.state, &call.session.id, number, asker)?;
    let text = words::undone(&undone, &*call.workspace.policy()?, asker);
    Ok(if undone.is_whole() { Reply::success(text) } else { Reply::failure(text) })
}

/// The nearest project above this one that has runs on record, if this one has none.
pub fn recorded_above(call: &Call) -> Option<PathBuf> {
    let state = &call.workspace.state;
    let mut projects = state.project.root.ancestors().flat_map(|folder| Project::at(&state.host, folder));
    let nearest = projects.find(|project| History::of(project).summaries().next().is_some())?;
    (nearest != state.project).then_some(nearest.root)
}

/// The recent runs, or one run's paths.
pub struct View {
    policy: std::sync::Arc<Policy>,
    /// Newest first.
    summaries: Vec<Summary>,
    record: Option<Record>,
    has_diff: bool,
    is_one_running: bool,
}

impl View {
    /// A diff with no `number` is that of the latest run.
    pub fn new(call: &Call, number: Option<u64>, has_diff: bool) -> anyhow::Result<Self> {
        let (history, policy) = (History::of(&call.workspace.project), call.workspace.policy()?);
        history.tidy(&policy)?;
        let summaries: Vec<_> = history.summaries().collect();
        let number = number.or(summaries.first().filter(|_| has_diff).map(|latest| latest.number));
        let record = number.map(|number| history.record(number)).transpose()?;
        Ok(Self { policy, summaries, record, has_diff, is_one_running: history.last_change_of_running().is_some() })
    }

    pub fn text(&self) -> String {
        let taken_back = History::taken_back(&self.summaries);
        let line = |run: &Summary| words::run_line(run, taken_back.get(&run.number).copied());
        let Some(record) = &self.record else {
            let mut lines: Vec<_> = self.summaries.iter().take(RUNS_LISTED).map(line).collect();
            lines.extend(lines.is_empty().then(|| "No change to the project is on record.".into()));
            lines.extend(self.is_one_running.then(|| "A run that is still going is listed when it ends.".into()));
            lines.extend((!self.policy.undo.enabled).then(|| "Runs are not recorded: undo.enabled = false.".into()));
            return lines.join("\n") + "\n";
        };
        let mut text = line(&record.summary) + "\n" + &words::caveats(record, &self.policy);
        if self.has_diff {
            text += &diff::of_run(record, &self.policy, usize::MAX);
        } else {
            text.extend(listed(record).map(|change| words::change_line(change, &self.policy)));
        }
        text
    }

    pub fn json(&self) -> Value {
        let taken_back = History::taken_back(&self.summaries);
        let summary = |run: &Summary| {
            let [added, changed, removed] = run.counts;
            json!({
                "run": run.number,
                "ended": jiff::Timestamp::try_from(run.ended).unwrap_or_default().to_string(),
                "command": run.subject,
                "counts": {"added": added, "changed": changed, "removed": removed},
                "undoes": run.undoes,
                "undone_by": taken_back.get(&run.number).map(|undo| undo.number),
                "incomplete": run.gap,
            })
        };
        let Some(record) = &self.record else { return self.summaries.iter().take(RUNS_LISTED).map(summary).collect() };
        let mut whole = summary(&record.summary);
        for (name, paths) in paths(record, &self.policy) {
            whole[name] = paths.into();
        }
        if self.has_diff {
            whole["diff"] = diff::of_run(record, &self.policy, usize::MAX).into();
        }
        whole
    }
}

/// A run's paths under the names that JSON gives them, from the project's root.
fn paths(record: &Record, policy: &Policy) -> [(&'static str, Vec<String>); 4] {
    let redactor = Redactor::of(policy);
    let name = |change: &Change| redactor.redact(&words::name(change, policy)).into_owned();
    let that_were = |how| listed(record).filter(|change| change.how() == how).map(name).collect();
    [
        ("added", that_were(How::Added)),
        ("changed", that_were(How::Changed)),
        ("removed", that_were(How::Removed)),
        ("no_copy", record.losses().into_iter().map(name).collect()),
    ]
}

/// For `ctxbox run --report`.
pub(super) fn account(record: &Record, policy: &Policy) -> Value {
    let facts = [("run", json!(record.summary.number)), ("incomplete", json!(record.summary.gap))];
    facts.into_iter().chain(paths(record, policy).map(|(name, paths)| (name, paths.into()))).collect()
}

/// The latest runs for the insight page, each with about `diff_bytes` of its diff.
pub(super) fn recent(call: &Call, runs: usize, diff_bytes: usize) -> anyhow::Result<Vec<(Summary, String)>> {
    let (view, history) = (View::new(call, None, false)?, History::of(&call.workspace.project));
    let records = view.summaries.iter().take(runs).filter_map(|run| history.record(run.number).ok());
    Ok(records.map(|record| (record.summary.clone(), diff::of_run(&record, &view.policy, diff_bytes))).collect())
}

fn listed(record: &Record) -> impl Iterator<Item = &Change> {
    record.changes.iter().filter(|change| change.is_worth_listing())
}
