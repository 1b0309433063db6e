//! The state of a repository, read from its files. Running git would run whatever its settings name, unconfined.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const UNFINISHED: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

pub fn state(root: &Path) -> Option<String> {
    let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
    let pointer = first_line(&top.join(".git"));
    let folder = top.join(pointer.as_deref().and_then(|line| line.strip_prefix("gitdir: ")).unwrap_or(".git"));
    let head = first_line(&folder.join("HEAD"))?;
    let place = match head.strip_prefix("ref: refs/heads/") {
        Some(branch) => format!("on branch {branch}"),
        None => format!("detached at {}", head.get(..10).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))?),
    };
    Some(match UNFINISHED.iter().find(|(name, _)| folder.join(name).exists()) {
        Some((_, operation)) => format!("{place}, {operation} in progress"),
        None => place,
    })
}

/// The top of the linked worktree that holds `folder`, if one does.
pub fn linked_worktree(folder: &Path) -> Option<&Path> {
    let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    // A submodule has such a pointer too, into `modules`.
    let pointer = first_line(&top.join(".git"))?;
    Path::new(&pointer).parent()?.ends_with("worktrees").then_some(top)
}

fn first_line(path: &Path) -> Option<String> {
    let mut text = String::new();
    path.is_file().then(|| File::open(path))?.ok()?.take(4096).read_to_string(&mut text).ok()?;
    text.lines().next().map(String::from)
}
