//! What an agent did, kept so that it can carry on after its conversation is summarised.
//!
//! Hooks describe each step in neutral terms ([`Action`], [`Outcome`]). [`Recorder`] turns steps into changes to a
//! small set of keyed events, and [`block`] renders those events within a fixed size. Nothing here knows a client.

pub mod block;
pub mod git;
pub mod shell;

mod decisions;
mod record;

use std::path::PathBuf;

pub use record::Recorder;

/// The kinds of event. Their names are stored, and shown in search results.
pub mod kind {
    use crate::knowledge::store::events::Kind;

    const fn kind(name: &'static str, importance: u8) -> Kind {
        Kind { name, importance }
    }

    pub const GOAL: Kind = kind("goal", 9);
    pub const LAST_REQUEST: Kind = kind("last request", 9);
    pub const PLAN: Kind = kind("plan", 9);
    pub const TASK: Kind = kind("open task", 8);
    pub const DECISION: Kind = kind("decision", 8);
    pub const CHANGED: Kind = kind("changed file", 7);
    pub const ERROR: Kind = kind("error", 6);
    pub const PROMPT: Kind = kind("prompt", 5);
    pub const FINDING: Kind = kind("subagent finding", 4);
    pub const GIT: Kind = kind("git", 4);
    pub const ENVIRONMENT: Kind = kind("environment", 4);
    pub const RESOLVED: Kind = kind("resolved error", 2);
    pub const CLOSED_TASK: Kind = kind("closed task", 2);
    pub const READ: Kind = kind("read file", 1);
    pub const COMMAND: Kind = kind("command", 0);
}

/// What a tool call does, whatever the client names the tool.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Shell(String),
    Read {
        path: PathBuf,
        is_whole: bool,
    },
    Edit(Vec<PathBuf>),
    Fetch {
        url: String,
        question: Option<String>,
    },
    /// The whole task list.
    SetTasks(Vec<Task>),
    AddTask(String),
    UpdateTask {
        id: String,
        is_open: bool,
    },
    Plan(String),
    AskUser,
    Subagent {
        description: String,
    },
    /// One of ctxbox's tools, with the script if it runs a shell.
    Own {
        tool: String,
        script: Option<String>,
    },
    /// Another MCP server's tool.
    Mcp,
    /// Any other tool of the client's, with the paths that it looks at.
    Other(Vec<PathBuf>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    pub text: String,
    pub is_open: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Status {
    Success,
    /// How it ended, such as `exit 1`.
    Failed(String),
    /// Still running, or the client does not say.
    #[default]
    Unknown,
}

impl Status {
    pub fn from_exit(code: i64) -> Self {
        if code == 0 { Self::Success } else { Self::Failed(format!("exit {code}")) }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub status: Status,
    pub text: String,
    pub stderr: String,
    /// The client's own copy of the whole output, when `text` is only a part.
    pub spill: Option<PathBuf>,
    /// The client dropped the middle of the output and kept no copy.
    pub lacks_middle: bool,
    /// Whether the result holds an image or anything else that text cannot stand for.
    pub has_media: bool,
    /// The id of the task that the call created.
    pub task_id: Option<String>,
}
