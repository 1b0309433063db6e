//! Records a session as it goes, and gives the model guidance at its start and the resume block after a summary.

use super::Hook;
use super::answer::Answer;
use super::redirect::TURNED_AWAY;
use crate::agents::install::GUIDANCE;
use crate::agents::install::clients::Moment;
use crate::agents::session::{Action, Outcome, Recorder};
use crate::knowledge::store::events::{Change, leave_events};
use crate::tools::link::CALLING;
use crate::tools::{continuity, stats};

/// The resume block is due, but the client takes no text at the event that said so.
const OWED: &str = "block owed";
const GREETED: &str = "greeted";
/// Our tools that need to know whose session they serve.
const SESSION_TOOLS: [&str; 3] = ["ctx_resume", "ctx_search", "ctx_stats"];

pub fn start(hook: &Hook) -> anyhow::Result<Answer> {
    let cause = hook.event.cause();
    match cause {
        Some("clear") => drop(hook.store()?.delete_agent_sessions(Some(hook.session()))?),
        Some("resume" | "fork") => {
            continuity::adopt_earlier(&hook.call, hook.event.client.id, hook.event.transcript().as_deref())?
        }
        Some("compact") => drop(hook.store()?.clear_marks(hook.session(), TURNED_AWAY)?),
        _ => {}
    }
    expire_others(hook)?;
    let is_fresh = matches!(cause, Some("startup" | "new" | "clear"));
    if !takes_context(hook) {
        if !is_fresh {
            hook.store()?.set_mark(hook.session(), OWED, "")?;
        }
        return Ok(Answer::Pass);
    }
    hook.store()?.clear_marks(hook.session(), OWED)?;
    let block = if is_fresh { None } else { block(hook)? };
    Ok(block.unwrap_or_else(|| guidance(hook)))
}

pub fn prompt(hook: &Hook) -> anyhow::Result<Answer> {
    // Left by calls that the user declined.
    hook.store()?.clear_marks(hook.session(), CALLING)?;
    let owed = owed_block(hook)?;
    if !hook.event.is_in_subagent() {
        record(hook, |recorder| recorder.prompt(&hook.event.prompt()))?;
    }
    let greets_here = takes_context(hook) && !hook.event.client.context_at.contains(&Moment::Start);
    if greets_here && hook.store()?.set_mark(hook.session(), GREETED, "")? {
        expire_others(hook)?;
        return Ok(owed.unwrap_or_else(|| guidance(hook)));
    }
    Ok(owed.unwrap_or_default())
}

pub fn compacting(hook: &Hook) -> anyhow::Result<Answer> {
    if hook.event.is_false_alarm() || hook.event.is_in_subagent() {
        return Ok(Answer::Pass);
    }
    // The summary will have dropped the outlines, and with them the reason to let a second request through.
    hook.store()?.clear_marks(hook.session(), TURNED_AWAY)?;
    hook.store()?.set_mark(hook.session(), OWED, "")?;
    Ok(owed_block(hook)?.unwrap_or_default())
}

pub fn subagent_done(hook: &Hook) -> anyhow::Result<Answer> {
    if let Some((name, report)) = hook.event.subagent_report() {
        let outcome = Outcome { text: report.to_owned(), ..Outcome::default() };
        record(hook, |recorder| recorder.tool(&Action::Subagent { description: name.to_owned() }, &outcome))?;
    }
    Ok(Answer::Pass)
}

pub fn end(hook: &Hook) -> anyhow::Result<Answer> {
    hook.store()?.close_agent_session(hook.session())?;
    Ok(Answer::Pass)
}

pub fn before_tool(hook: &Hook, action: &Action) -> anyhow::Result<()> {
    if let Some(mark) = calling_mark(hook, action) {
        hook.store()?.set_mark(hook.session(), &mark, "")?;
    }
    Ok(())
}

/// `answer` is what the hook has to say about the result itself. An owed block waits for a call with none.
pub fn after_tool(hook: &Hook, action: &Action, outcome: &Outcome, answer: Answer) -> anyhow::Result<Answer> {
    if let Some(mark) = calling_mark(hook, action) {
        hook.store()?.clear_marks(hook.session(), &mark)?;
    }
    // A subagent's list would replace its parent's.
    let is_foreign_list = hook.event.is_in_subagent() && matches!(action, Action::SetTasks(_));
    let changes = if is_foreign_list { Vec::new() } else { changes(hook, |recorder| recorder.tool(action, outcome)) };
    // A session has an inbox only while no block is owed to it.
    if leave_events(&hook.call.workspace.store_dir, hook.session(), hook.event.client.id, &changes) {
        return Ok(answer);
    }
    store_changes(hook, &changes)?;
    let is_owed = !hook.store()?.open_inbox(hook.session(), OWED)?;
    Ok(match answer {
        Answer::Pass if is_owed => owed_block(hook)?.unwrap_or_default(),
        answer => answer,
    })
}

fn calling_mark(hook: &Hook, action: &Action) -> Option<String> {
    let needs_session = matches!(action, Action::Own { tool, .. } if SESSION_TOOLS.contains(&tool.as_str()));
    needs_session.then(|| format!("{CALLING}{}", hook.event.call_id()))
}

fn record(hook: &Hook, note: impl FnOnce(Recorder) -> Vec<Change>) -> anyhow::Result<()> {
    store_changes(hook, &changes(hook, note))
}

fn changes(hook: &Hook, note: impl FnOnce(Recorder) -> Vec<Change>) -> Vec<Change> {
    if !hook.policy.hooks.record_events {
        return Vec::new();
    }
    note(Recorder::new(&hook.call.workspace.project.root, &hook.cwd, crate::output::Redactor::of(&hook.policy)))
}

fn store_changes(hook: &Hook, changes: &[Change]) -> anyhow::Result<()> {
    if !changes.is_empty() {
        hook.store()?.record_events(hook.session(), hook.event.client.id, changes)?;
    }
    Ok(())
}

fn expire_others(hook: &Hook) -> anyhow::Result<()> {
    continuity::expire_others(&hook.call, hook.policy.hooks.keep_sessions_days)
}

fn takes_context(hook: &Hook) -> bool {
    hook.event.client.context_at.contains(&hook.event.moment) && !hook.event.is_in_subagent()
}

fn owed_block(hook: &Hook) -> anyhow::Result<Option<Answer>> {
    let store = hook.store()?;
    // Looking first spares nearly every call a write. Of two firings, the one that clears the mark answers.
    let is_due = takes_context(hook)
        && store.mark(hook.session(), OWED)?.is_some()
        && store.clear_marks(hook.session(), OWED)?;
    if is_due { block(hook) } else { Ok(None) }
}

fn block(hook: &Hook) -> anyhow::Result<Option<Answer>> {
    let block = if hook.policy.hooks.resume { continuity::block(&hook.call, &hook.cwd)? } else { None };
    Ok(block.inspect(|block| stats::record_overhead(&hook.call, "resume block", block.len())).map(Answer::Context))
}

fn guidance(hook: &Hook) -> Answer {
    if !hook.policy.hooks.guidance {
        return Answer::Pass;
    }
    stats::record_overhead(&hook.call, "guidance", GUIDANCE.len());
    Answer::Context(GUIDANCE.to_owned())
}
