//! Tools that run code.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Effect, Tool, strings};
use crate::languages::{LANGUAGES, Language};
use crate::mcp::arguments::{ArgumentError, Arguments};
use crate::tools::{Call, Reply, batch, execute, jobs, script};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "ctx_execute",
        description: "Run code in a sandbox, in the project folder. Small output returns exactly; large output is stored and \
                      returns as a digest with the errors. No network or secrets unless the user grants them.",
        effect: Effect::Changes,
        properties: || {
            json!({
                "language": {"type": "string", "enum": language_names()},
                "code": {"type": "string"},
                "intent": {"type": "string", "description": "What to look for in large output"},
                "timeout": {"type": "integer", "description": "ms"},
                "background": {"type": "boolean", "description": "For servers and long runs; else all ends with the call. See ctx_job"},
                "cwd": {"type": "string"},
            })
        },
        required: &["language", "code"],
        call: |call, arguments| {
            execute::run(call, &script(arguments)?, arguments.boolean("background")?.unwrap_or(false))
        },
    },
    Tool {
        name: "ctx_execute_file",
        description: "Analyse a file or folder with read-only code, without loading it into context. The code gets \
                      FILE_CONTENT and FILE_CONTENT_PATH (lower case in rust and elixir).",
        effect: Effect::ReadsOnly,
        properties: || {
            json!({
                "path": {"type": "string"},
                "language": {"type": "string", "description": "As ctx_execute"},
                "code": {"type": "string"},
                "intent": {"type": "string"},
                "timeout": {"type": "integer"},
            })
        },
        required: &["path", "language", "code"],
        call: |call, arguments| {
            execute::run_over_file(call, &script(arguments)?, Path::new(&arguments.required_string("path")?))
        },
    },
    Tool {
        name: "ctx_batch_execute",
        description: "Run several shell commands in the sandbox and get each one's status and output. queries search \
                      the large outputs in the same call.",
        effect: Effect::Changes,
        properties: || {
            let command = json!({"label": {"type": "string"}, "command": {"type": "string"}});
            json!({
                "commands": {"type": "array", "items": {"type": "object", "properties": command, "required": ["command"]}},
                "queries": strings(),
                "concurrency": {"type": "integer", "description": "1-8"},
                "timeout": {"type": "integer"},
                "cwd": {"type": "string"},
            })
        },
        required: &["commands"],
        call: run_batch,
    },
    Tool {
        name: "ctx_job",
        description: "Wait up to timeout ms for a background job and get its new output, or stop it.",
        effect: Effect::Stores,
        properties: || {
            json!({
                "id": {"type": "integer"},
                "action": {"type": "string", "enum": ["wait", "stop"]},
                "until": {"type": "string", "description": "Regex; return once a new line matches"},
                "timeout": {"type": "integer"},
            })
        },
        required: &["id"],
        call: |call, arguments| {
            let action = arguments.choice("action", &[("wait", jobs::Action::Wait), ("stop", jobs::Action::Stop)])?;
            let order = jobs::Order {
                id: arguments.integer("id", 1..=u64::MAX)?,
                action: action.unwrap_or(jobs::Action::Wait),
                until: arguments.string("until")?,
                timeout: arguments.milliseconds("timeout")?,
            };
            jobs::act(call, order)
        },
    },
];

fn language_names() -> Vec<&'static str> {
    LANGUAGES.iter().map(|language| language.name).collect()
}

/// Clients send 0 for "not set", and nobody wants a run that is killed at once.
fn run_timeout(arguments: &Arguments) -> Result<Option<Duration>, ArgumentError> {
    Ok(arguments.milliseconds("timeout")?.filter(|timeout| !timeout.is_zero()))
}

fn script(arguments: &Arguments) -> Result<script::Request, ArgumentError> {
    let language = arguments.get("language").and_then(Value::as_str).and_then(Language::named);
    let language =
        language.ok_or_else(|| arguments.wrong("language", format!("one of {}", language_names().join(", "))))?;
    let asked_as = arguments.required_string("language")?.trim().to_ascii_lowercase();
    Ok(script::Request {
        language,
        alias: Some(asked_as).filter(|name| name != language.name),
        code: arguments.required_string("code")?,
        timeout: run_timeout(arguments)?,
        cwd: arguments.string("cwd")?,
        intent: arguments.string("intent")?,
    })
}

fn run_batch(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    let accepted = format!("a list of 1 to {} commands, each a string or {{label, command}}", batch::MAX_COMMANDS);
    let mut count = 0;
    let command = |item: &Value| {
        count += 1;
        let label = item["label"]
            .as_str()
            .filter(|label| !label.trim().is_empty())
            .map_or(format!("cmd_{count}"), String::from);
        Some(batch::Command { label, code: item.as_str().or(item["command"].as_str())?.to_owned() })
    };
    let commands =
        arguments.list("commands", &accepted, command)?.filter(|all| (1..=batch::MAX_COMMANDS).contains(&all.len()));
    let request = batch::Request {
        commands: commands.ok_or_else(|| arguments.wrong("commands", &accepted))?,
        queries: arguments.strings("queries")?,
        timeout: run_timeout(arguments)?,
        concurrency: arguments.integer("concurrency", 1..=8)?.unwrap_or(1) as usize,
        cwd: arguments.string("cwd")?,
        search_everything: arguments.choice("query_scope", &[("batch", false), ("global", true)])?.unwrap_or(false),
    };
    batch::run(call, &request)
}
