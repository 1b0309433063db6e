//! `ctx_resume`: the session's state, from what hooks recorded and from our own calls.

use super::link::{client_session, own_events};
use super::{Call, Reply};
use crate::agents::session::block::{self, Section};
use crate::knowledge::store::Store;
use crate::output::clip;

const RUNS_SHOWN: u32 = 30;

pub fn run(call: &Call) -> anyhow::Result<Reply> {
    const NOTHING: &str = "Nothing is recorded for this session yet. ctx_read lists what the project has stored.";
    if !Store::exists(&call.workspace.store_dir) {
        return Ok(Reply::success(NOTHING));
    }
    let store = call.workspace.store()?;
    let events = own_events(call, true)?;
    let runs = store.recent_runs(Some(&call.session.id), RUNS_SHOWN)?;
    if events.is_empty() && runs.is_empty() {
        return Ok(Reply::success(NOTHING));
    }
    let runs = runs.iter().map(|run| {
        let subject = run.subject.as_ref().map(|subject| format!(" `{}`", clip(subject, 70))).unwrap_or_default();
        let outcome = run.outcome.as_ref().map(|outcome| format!(" {outcome}")).unwrap_or_default();
        let stored =
            if run.sources.is_empty() { String::new() } else { format!(" stored as {}", run.sources.join(", ")) };
        format!("{}{subject}{outcome}{stored}", run.tool)
    });
    let mut sections = block::sections(&events, &call.workspace.project.root);
    if !events.is_empty() && client_session(call)?.is_none() {
        let origin = "this call names no session; the above is the only one open in this project";
        sections.push(Section::line("Note", [origin.to_owned()].into_iter(), origin.len()));
    }
    sections.push(Section::list("ctxbox calls, newest first", runs, 220));
    Ok(Reply::success(block::render(sections)))
}
