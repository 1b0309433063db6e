//! Reads any client's hook input as one neutral [`Event`].
//!
//! Clients run each other's hooks, so a field is looked for under every name that some client gives it, whichever
//! client the command line names.

mod action;
mod codex;
mod outcome;
mod pi;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agents::install::clients::{Client, Dialect, Moment};
use crate::agents::session::{Action, Outcome};

const SESSION: &[&str] =
    &["/session_id", "/sessionId", "/conversation_id", "/conversationId", "/input/sessionID", "/properties/sessionID"];

const TOOL_NAME: &[&str] = &["/tool_name", "/toolName", "/input/tool", "/toolCall/name"];
const TOOL_INPUT: &[&str] =
    &["/tool_input", "/toolArgs", "/input/args", "/output/args", "/params", "/toolCall/args", "/input"];
const CALL_ID: &[&str] = &["/tool_use_id", "/tool_call_id", "/toolCallId", "/input/callID"];
const PROMPT: &[&str] = &["/submitted_prompt", "/prompt", "/output/parts", "/extra/user_message"];

pub struct Event {
    /// The client that sent the event, which need not be the one whose settings name the hook.
    pub client: &'static Client,
    pub moment: Moment,
    payload: Value,
}

impl Event {
    pub fn new(named: &'static Client, moment: Moment, payload: Value) -> Self {
        let has = |key: &str| payload.get(key).is_some();
        let sender = match named.dialect {
            Dialect::Claude if has("cursor_version") => "cursor",
            Dialect::Claude | Dialect::ClaudeLike if has("toolArgs") => "copilot-cli",
            Dialect::Copilot if has("hook_event_name") || has("hookEventName") => "vscode-copilot",
            _ => named.id,
        };
        Self { client: Client::named(sender).unwrap_or(named), moment, payload }
    }

    /// A client that names no session has one for each project.
    pub fn session(&self) -> &str {
        text_at(&self.payload, SESSION).unwrap_or(self.client.id)
    }

    pub fn cwd(&self) -> Option<&Path> {
        text_at(&self.payload, &["/cwd"]).map(Path::new)
    }

    /// The folder that the client starts the server in, where its variables would name another: Copilot CLI sets
    /// `CLAUDE_PROJECT_DIR` to the top of the repository, and only for hooks.
    pub fn root(&self) -> Option<&Path> {
        let named = text_at(&self.payload, &["/workspace_roots/0", "/workspacePaths/0"]).map(Path::new);
        named.or(self.cwd().filter(|_| self.client.dialect == Dialect::Copilot)).filter(|root| root.is_dir())
    }

    pub fn transcript(&self) -> Option<PathBuf> {
        text_at(&self.payload, &["/transcript_path", "/transcriptPath"]).map(PathBuf::from)
    }

    /// Why a session starts: `startup`, `new`, `clear`, `resume` or `compact`.
    pub fn cause(&self) -> Option<&str> {
        text_at(&self.payload, &["/source"])
    }

    pub fn is_in_subagent(&self) -> bool {
        text_at(&self.payload, &["/agent_id"]).is_some()
    }

    /// Gemini CLI announces an automatic compaction before every request, whether or not one follows.
    pub fn is_false_alarm(&self) -> bool {
        self.client.dialect == Dialect::Gemini && self.payload["trigger"] != "manual"
    }

    /// Whether Gemini CLI makes this call because a hook asked for it.
    pub fn is_tail_call(&self) -> bool {
        self.payload.get("original_request_name").is_some()
    }

    pub fn call_id(&self) -> &str {
        text_at(&self.payload, CALL_ID).unwrap_or_default()
    }

    /// What the user typed, without what a hook added to it.
    pub fn prompt(&self) -> String {
        // Qwen Code fires the event after each tool result too, without this field.
        if self.client.id == "qwen-code" && self.payload.get("submitted_prompt").is_none() {
            return String::new();
        }
        let prompt = first(&self.payload, PROMPT).map(outcome::text_of).unwrap_or_default();
        let typed = prompt.strip_prefix("<hook_context>").and_then(|rest| rest.split_once("</hook_context>"));
        typed.map_or(prompt.as_str(), |(_, typed)| typed).to_owned()
    }

    /// The subagent's type and its last message. The client's own helpers, such as its summariser, have no type.
    pub fn subagent_report(&self) -> Option<(&str, &str)> {
        text_at(&self.payload, &["/agent_type", "/agent_name"])
            .zip(text_at(&self.payload, &["/last_assistant_message", "/response"]))
    }

    pub fn input(&self) -> &Value {
        first(&self.payload, TOOL_INPUT).unwrap_or(&Value::Null)
    }

    pub fn action(&self) -> Action {
        let name = text_at(&self.payload, TOOL_NAME).unwrap_or_default();
        let is_mcp = ["/mcp_context", "/mcp_server", "/output/content", "/details/server"];
        let is_mcp =
            first(&self.payload, &is_mcp).is_some() || (self.client.dialect == Dialect::Copilot && name.contains('-'));
        let action = action::read(name, &self.arguments(), is_mcp);
        if matches!(self.client.id, "pi" | "omp") { pi::resolved(action) } else { action }
    }

    /// What a tool of the client's that we do not know may run, so that deny rules hold for it too.
    pub fn implied_command(&self, action: &Action) -> Option<Action> {
        matches!(action, Action::Other(_)).then(|| action::command(&self.arguments())).flatten()
    }

    /// Some clients send the arguments as a string of JSON.
    fn arguments(&self) -> Cow<'_, Value> {
        let parsed = self.input().as_str().and_then(|text| serde_json::from_str(text).ok());
        parsed.map_or(Cow::Borrowed(self.input()), Cow::Owned)
    }

    /// Some fetch tools take several addresses, of which the action has the first.
    pub fn urls(&self) -> Vec<&str> {
        action::urls(self.input())
    }

    pub fn outcome(&self, action: &Action) -> Outcome {
        outcome::read(self, action)
    }

    /// Whether the client would show the model our text in place of this call's result.
    pub fn can_replace(&self, action: &Action) -> bool {
        let is_shell = matches!(action, Action::Shell(_));
        match self.client.dialect {
            _ if !is_shell && *action != Action::Mcp => false,
            // VS Code runs Claude Code's hooks too, under tool names of its own.
            Dialect::Claude => {
                let name = text_at(&self.payload, TOOL_NAME).unwrap_or_default();
                self.moment != Moment::ToolFailed && (name == "Bash" || name.starts_with("mcp__"))
            }
            // In code mode a script receives the result, not the model.
            Dialect::Codex => !self.call_id().starts_with("exec-"),
            Dialect::Gemini => true,
            // The JetBrains plugin speaks as Copilot CLI does, but acts only on a refusal.
            Dialect::Copilot => self.client.id != "jetbrains-copilot",
            Dialect::Cursor => !is_shell && self.moment != Moment::ToolFailed,
            Dialect::Shim { replaces } => replaces,
            Dialect::ClaudeLike | Dialect::Kiro | Dialect::Hermes | Dialect::Antigravity => false,
        }
    }
}

fn first<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a Value> {
    pointers.iter().find_map(|pointer| value.pointer(pointer).filter(|found| !found.is_null()))
}

fn text_at<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str().filter(|text| !text.is_empty()))
}
