//! Tools about the session and ctxbox itself.

use serde_json::json;

use super::{Effect, Tool};
use crate::mcp::arguments::Arguments;
use crate::tools::{Call, Reply, changes, doctor, insight, purge, resume, stats, upgrade};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "ctx_changes",
        description: "List, diff or undo what runs did to the project's files. Default run: the latest.",
        effect: Effect::Changes,
        properties: || json!({"run": {"type": "integer"}, "action": {"type": "string", "enum": ["list", "diff", "undo"]}}),
        required: &[],
        call: call_changes,
    },
    Tool {
        name: "ctx_stats",
        description: "Calls and bytes returned and withheld, for this session and in all.",
        effect: Effect::ReadsOnly,
        properties: || json!({}),
        required: &[],
        call: |call, _| stats::run(call),
    },
    Tool {
        name: "ctx_purge",
        description: "Delete for good what is stored for one source, one session or, given neither, the whole project.",
        effect: Effect::Changes,
        properties: || json!({"confirm": {"type": "boolean"}, "source": {"type": "string"}, "sessionId": {"type": "string"}}),
        required: &["confirm"],
        call: call_purge,
    },
    Tool {
        name: "ctx_insight",
        description: "Write a local HTML page of savings, runs and refusals for the user to open.",
        effect: Effect::Stores,
        properties: || json!({}),
        required: &[],
        call: |call, _| insight::run(call, None),
    },
    Tool {
        name: "ctx_doctor",
        description: "Test the sandbox, policy, runtimes, store and hooks.",
        effect: Effect::ReadsOnly,
        properties: || json!({}),
        required: &[],
        call: |call, _| Ok(doctor::examine(call).as_text()),
    },
    Tool {
        name: "ctx_resume",
        description: "This session's goal, tasks, changed files and open errors.",
        effect: Effect::ReadsOnly,
        properties: || json!({}),
        required: &[],
        call: |call, _| resume::run(call),
    },
    Tool {
        name: "ctx_upgrade",
        description: "This version of ctxbox and the command that upgrades it.",
        effect: Effect::ReadsOnly,
        properties: || json!({}),
        required: &[],
        // Always a dry run: client settings are the user's to change.
        call: |call, _| upgrade::run(call, true),
    },
];

fn call_changes(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    use changes::Action::{Diff, List, Undo};
    let action = arguments.choice("action", &[("list", List), ("diff", Diff), ("undo", Undo)])?;
    changes::run(call, action.unwrap_or(List), arguments.integer("run", 1..=u64::MAX)?)
}

fn call_purge(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    use purge::Scope::{Project, Session, Source};
    let request = purge::Request {
        confirm: arguments.boolean("confirm")?.ok_or_else(|| arguments.wrong("confirm", "true or false"))?,
        scope: arguments.choice("scope", &[("project", Project), ("session", Session), ("source", Source)])?,
        session: arguments.string("sessionId")?,
        source: arguments.string("source")?,
    };
    purge::run(call, request)
}
