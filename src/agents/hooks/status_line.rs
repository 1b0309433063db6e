//! `ctxbox statusline`: the project's savings in one line.

use std::io::{IsTerminal, Read};
use std::path::Path;

use serde_json::Value;

use crate::tools::{Workspaces, stats};

const MAX_INPUT_BYTES: u64 = 1 << 20;

/// A status bar has no room for an error, so one points to `doctor`.
pub fn status_line(workspaces: &Workspaces) -> String {
    // Claude Code describes its session on standard input. Other callers send nothing.
    let stdin = Some(std::io::stdin()).filter(|stdin| !stdin.is_terminal());
    let session: Value =
        stdin.and_then(|stdin| serde_json::from_reader(stdin.take(MAX_INPUT_BYTES)).ok()).unwrap_or_default();
    let root = session["workspace"]["project_dir"].as_str().or(session["cwd"].as_str());
    let summary = || stats::summary(&*workspaces.find(root.map(Path::new))?);
    format!("ctxbox: {}", summary().unwrap_or_else(|_| "run `ctxbox doctor`".into()))
}
