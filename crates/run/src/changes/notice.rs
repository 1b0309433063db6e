//! The `changed:` line, for the two things that an agent must not overlook: the user's files went, or a file that other
//! tools obey was written.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;

use super::{Change, History, Kind, Record, Version, scope, version};
use ctxbox_policy::Policy;

/// Agents, package managers and shells obey these wherever they lie. At the project's top, some are protected.
#[rustfmt::skip]
const STEERING: &[&str] = &[
    "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md", "QWEN.md", ".cursorrules",
    ".windsurfrules", ".clinerules", ".github/copilot-instructions.md", ".claude/settings.json", ".mcp.json", ".envrc",
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "bunfig.toml", ".cargo/config.toml", ".cargo/config",
    "pip.conf", "uv.toml", ".git",
];
const NAMES_SHOWN: usize = 3;
/// How far back to look for the run that made a file.
const RUNS_SEARCHED: usize = 100;

pub(super) fn cannot_be_undone(cause: &impl Display) -> String {
    format!("changed: this run cannot be undone, as its record could not be written: {cause}")
}

pub(super) fn line(record: &Record, history: &History, policy: &Policy) -> Option<String> {
    if let Some(gap) = &record.summary.gap {
        return Some(cannot_be_undone(gap));
    }
    let names = |changes: &[&Change]| {
        let shown: Vec<_> = changes.iter().take(NAMES_SHOWN).map(|change| policy.shown(&change.path)).collect();
        let more = changes.len() - shown.len();
        shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
    };
    let removed = users_files_removed(record, history);
    let steering: Vec<_> = record.changes.iter().filter(|change| steers(change, policy)).collect();
    let parts = [
        (!removed.is_empty()).then(|| format!("removed {}", names(&removed))),
        (!steering.is_empty()).then(|| format!("wrote {}, which other tools obey", names(&steering))),
    ];
    let what = Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|what| !what.is_empty())?;
    let lost = record.losses();
    let but = if lost.is_empty() { String::new() } else { format!(", except for {} (no copy)", names(&lost)) };
    Some(format!("changed: {what}. To take it back{but}: ctx_changes undo, or `ctxbox undo {}`", record.summary.number))
}

fn steers(change: &Change, policy: &Policy) -> bool {
    let name = change.path.file_name().unwrap_or_default();
    let is_named = |steering: &&str| {
        let (folder, file) = steering.rsplit_once('/').unwrap_or(("", steering));
        name.eq_ignore_ascii_case(file) && change.path.parent().is_some_and(|parent| parent.ends_with(folder))
    };
    // A file that is hidden from the next run on, such as a new `.env`.
    let is_hidden = || {
        !change.is_folder() && policy.check_not_hidden(&change.path).is_err() && !policy.hides_as_secret(&change.path)
    };
    change.after.is_some() && (STEERING.iter().any(is_named) || is_hidden())
}

/// Leaves out what was only moved, and what earlier runs made and nobody has edited since.
fn users_files_removed<'a>(record: &'a Record, history: &History) -> Vec<&'a Change> {
    let is_removed_file = |change: &&Change| {
        let was_file = change.before.as_ref().is_some_and(|before| matches!(before.kind, Kind::File | Kind::Link(_)));
        was_file && change.after.is_none() && scope::inside_git(&change.path).is_none()
    };
    let mut removed: Vec<_> = record.changes.iter().filter(is_removed_file).collect();
    if removed.is_empty() {
        return removed;
    }
    let moves = record.moves();
    removed.retain(|change| !moves.contains_key(&change.path));
    // Each file is followed back through the runs, until one made it or somebody else changed it.
    let mut followed: HashMap<&Path, Option<Version>> =
        removed.iter().map(|change| (&*change.path, change.before.clone())).collect();
    let mut made_by_code = HashSet::new();
    for earlier in history.summaries().filter(|run| run.number < record.summary.number).take(RUNS_SEARCHED) {
        let Some(earlier) = history.record(earlier.number).ok().filter(|_| !followed.is_empty()) else { break };
        let arrivals: HashSet<_> = earlier.moves().into_values().map(|to| &to.path).collect();
        for change in &earlier.changes {
            let Some((path, later)) = followed.remove_entry(&*change.path) else { continue };
            let is_own_work = earlier.summary.undoes.is_none() && change.is_sure && !arrivals.contains(&change.path);
            match &change.before {
                _ if !is_own_work || !version::look_alike(change.after.as_ref(), later.as_ref()) => {}
                None => drop(made_by_code.insert(path)),
                before => drop(followed.insert(path, before.clone())),
            }
        }
    }
    removed.retain(|change| !made_by_code.contains(&*change.path));
    removed
}
