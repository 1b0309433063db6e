//! A hook's answer, in each client's spelling. None of them can approve a call or change its input.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agents::install::clients::Dialect;

#[derive(Debug, Default)]
pub enum Answer {
    #[default]
    Pass,
    Deny(String),
    /// What the model reads in place of the result.
    Replace {
        text: String,
        is_shell: bool,
        failed: bool,
    },
    /// The same for Gemini CLI, which can only be told to read a file instead.
    ReplaceWithFile(PathBuf),
    Context(String),
    /// The hook failed and the call goes ahead.
    Notice(String),
}

#[derive(Debug, Default)]
pub struct Spoken {
    pub stdout: String,
    pub stderr: String,
    pub status: u8,
}

impl Answer {
    /// `event` is the client's name for it.
    pub fn spell(self, dialect: Dialect, event: &str) -> Spoken {
        use Dialect::{Antigravity, Claude, ClaudeLike, Codex, Copilot, Cursor, Gemini, Hermes, Kiro, Shim};
        let specific = |mut fields: Value| {
            fields["hookEventName"] = event.into();
            json!({ "hookSpecificOutput": fields })
        };
        let stderr = if let Self::Notice(notice) = &self { notice.clone() } else { String::new() };
        let reply = match (self, dialect) {
            (Self::Deny(reason), Claude | ClaudeLike | Codex) => {
                specific(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
            }
            (Self::Deny(reason), Gemini | Antigravity) => json!({ "decision": "deny", "reason": reason }),
            (Self::Deny(reason), Copilot) => {
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
            }
            (Self::Deny(reason), Cursor) => {
                json!({ "permission": "deny", "user_message": reason, "agent_message": reason })
            }
            (Self::Deny(reason), Hermes) => json!({ "action": "block", "message": reason }),
            (Self::Deny(reason), Shim { .. }) => json!({ "deny": reason }),
            (Self::Deny(reason), Kiro) => return Spoken { stderr: reason, status: 2, ..Spoken::default() },

            // Claude Code ignores a replacement that lacks the shape of the tool's own result.
            (Self::Replace { text, is_shell: true, .. }, Claude) => specific(
                json!({ "updatedToolOutput": { "stdout": text, "stderr": "", "interrupted": false, "isImage": false } }),
            ),
            (Self::Replace { text, .. }, Claude) => specific(json!({ "updatedToolOutput": text })),
            (Self::Replace { text, .. }, Codex) => json!({ "continue": false, "stopReason": text }),
            (Self::Replace { text, is_shell, failed }, Copilot) => {
                let kind = if failed && !is_shell { "failure" } else { "success" };
                json!({ "modifiedResult": { "resultType": kind, "textResultForLlm": text } })
            }
            (Self::Replace { text, failed, .. }, Cursor) => {
                json!({ "updated_mcp_tool_output": { "content": [{ "type": "text", "text": text }], "isError": failed } })
            }
            (Self::Replace { text, .. }, Shim { .. }) => json!({ "output": text }),
            (Self::ReplaceWithFile(path), _) => {
                let arguments = json!({ "file_path": path.to_string_lossy() });
                specific(json!({ "tailToolCallRequest": { "name": "read_file", "args": arguments } }))
            }

            (Self::Context(text), Claude | ClaudeLike | Codex | Gemini) => {
                specific(json!({ "additionalContext": text }))
            }
            (Self::Context(text), Copilot) => json!({ "additionalContext": text }),
            (Self::Context(text), Cursor) => json!({ "additional_context": text }),
            (Self::Context(text), Hermes | Shim { .. }) => json!({ "context": text }),
            (Self::Context(text), Kiro) => return Spoken { stdout: text, ..Spoken::default() },

            (Self::Notice(notice), Claude | ClaudeLike | Codex | Gemini) => json!({ "systemMessage": notice }),
            (Self::Notice(notice), Shim { .. }) => json!({ "notice": notice }),
            _ => return Spoken { stderr, ..Spoken::default() },
        };
        Spoken { stdout: reply.to_string(), stderr, status: 0 }
    }
}
