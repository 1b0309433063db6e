//! What ctxbox knows about each agent client. Adding a client is one entry in [`CLIENTS`].

mod table;

use std::path::PathBuf;

pub use table::CLIENTS;

use ctxbox_policy::host::Host;

/// What the server and the hooks must agree on, to find the same project, policy and data.
pub const SHARED_VARIABLES: [&str; 9] = [
    "CTXBOX_DIR",
    "CTXBOX_POLICY",
    "CTXBOX_PROJECT_DIR",
    "CONTEXT_MODE_DIR",
    "CONTEXT_MODE_PROJECT_DIR",
    "CTX_FETCH_STRICT",
    "CLAUDE_CONFIG_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

pub struct Client {
    pub id: &'static str,
    /// The folder whose presence shows that the client is in use.
    pub folder: &'static str,
    /// What `install` writes.
    pub parts: &'static [Part],
    /// The client's own names for the events that ctxbox handles.
    pub events: &'static [(&'static str, Moment)],
    /// The moments at which a hook's text reaches the model.
    pub context_at: &'static [Moment],
    pub dialect: Dialect,
    /// What the user still has to do or know after `install`.
    pub advice: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Start,
    Prompt,
    BeforeTool,
    AfterTool,
    ToolFailed,
    /// A subagent has reported. One that ran in the background is heard of in no other way.
    SubagentDone,
    /// The conversation is about to be summarised; the resume block is owed at the next chance.
    Compacting,
    End,
}

/// How a hook's answer is spelled, and with that what the client lets it do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Claude,
    /// Claude Code's answers, without a way to replace a result.
    ClaudeLike,
    Codex,
    Gemini,
    Copilot,
    Cursor,
    /// Plain text, and exit status 2 to refuse.
    Kiro,
    Hermes,
    Antigravity,
    /// Our own JavaScript shims.
    Shim {
        replaces: bool,
    },
}

/// Something that `install` puts in one file.
///
/// Of several paths the first that exists is used, else the last. With none, the client has no such file in that
/// scope. A user's path starts with `~` or with `${VARIABLE:-~/default}`.
pub struct Part {
    pub user: &'static [&'static str],
    pub project: &'static [&'static str],
    pub content: Content,
}

/// `at` is a dotted key. Templates are JSON, in which `$PROGRAM`, `$COMMAND` and `$EVENT` stand for whole strings.
#[derive(Clone, Copy)]
pub enum Content {
    /// The MCP server's entry.
    Server { at: &'static str, template: &'static str },
    /// A value that the server's entry needs, set only if it is missing.
    ServerKey { at: &'static str, value: &'static str },
    /// Those of [`SHARED_VARIABLES`] that are set, for a client that passes them to hooks but not to a server.
    Variables { at: &'static str },
    /// One list item for each of the client's events.
    Hooks { at: &'static str, template: &'static str },
    /// A value that the hooks need, set only if it is missing.
    Setting { at: &'static str, value: &'static str },
    /// A JavaScript file from `integrations/shims`.
    Shim(&'static str),
    /// A file that a shim needs beside it.
    Manifest(&'static str),
    /// The rules text, as a marked block in the user's instructions.
    Rules,
}

impl Content {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server { .. } | Self::ServerKey { .. } | Self::Variables { .. } => "server",
            Self::Rules => "rules",
            _ => "hooks",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("unknown client {0:?}; choose one of {ids}", ids = CLIENTS.iter().map(|client| client.id).collect::<Vec<_>>().join(", "))]
pub struct UnknownClient(String);

impl Client {
    /// By its id, or by the name of its program, which lacks the id's `-code` or `-cli`.
    pub fn named(id: &str) -> Result<&'static Self, UnknownClient> {
        let find = |ending| CLIENTS.iter().find(|client| client.id.eq_ignore_ascii_case(&format!("{id}{ending}")));
        ["", "-code", "-cli"].into_iter().find_map(find).ok_or_else(|| UnknownClient(id.to_owned()))
    }

    /// The event's proper spelling and its meaning.
    pub fn event(&self, name: &str) -> Option<(&'static str, Moment)> {
        self.events.iter().copied().find(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    /// The variable that moves the client's folder.
    pub fn folder_variable(&self) -> Option<&'static str> {
        Some(self.folder.strip_prefix("${")?.split_once(":-")?.0)
    }

    pub fn is_detected(&self, host: &Host) -> bool {
        user_path(host, self.folder).is_dir()
    }
}

/// Expands a user's path as [`Part`] spells it.
pub fn user_path(host: &Host, path: &str) -> PathBuf {
    let chosen = path.strip_prefix("${").and_then(|rest| {
        let (variable, rest) = rest.split_once(":-")?;
        let (default, below) = rest.split_once('}')?;
        Some(format!("{}{below}", host.variable(variable).unwrap_or(default)))
    });
    host.expand(chosen.as_deref().unwrap_or(path), &host.home)
}
