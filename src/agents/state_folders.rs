//! Folders that are a client's own, and so no project, although some clients start their servers there.
//!
//! Code could read the client's credentials in them, and change the settings from which it starts programs.

use std::path::Path;

use super::install::clients::{CLIENTS, user_path};
use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::real_path;

/// How the folders start in which clients keep the user's work, below their own: `~/.openclaw/workspace`, say.
const WORK_AREAS: [&str; 4] = ["workspace", "worktree", "scratch", "playground"];
/// Marks the installation folder of an editor that is built on VS Code, on Linux and on macOS.
const EDITOR_MARKS: [&str; 2] = ["resources/app/product.json", "Contents/Resources/app/product.json"];

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot use {root} as the project, as it {reason}. Name the project's folder in the server's entry, with \
     --project DIR or CTXBOX_PROJECT_DIR"
)]
pub struct NoProject {
    root: String,
    reason: String,
}

/// `is_pinned` says that the user named `root`, which opens a folder below a client's but never the client's itself.
pub fn check(host: &Host, root: &Path, is_pinned: bool) -> Result<(), NoProject> {
    let refuse = |reason| Err(NoProject { root: root.display().to_string(), reason });
    // No code runs in the home folder or above it, and the planner says why.
    if host.home.starts_with(root) {
        return Ok(());
    }
    if !is_pinned && root.ancestors().take(3).any(|top| EDITOR_MARKS.iter().any(|mark| top.join(mark).is_file())) {
        return refuse("is where an editor is installed".into());
    }
    for client in &CLIENTS {
        let named = user_path(host, client.folder);
        let folder = real_path(&named);
        // A folder that the user keeps in a project, as in CI or a dotfiles repository, leaves that a project.
        let is_held = named == folder && folder.starts_with(root) && root.parent() == Some(&host.home);
        let is_inside = root.starts_with(&folder) && !is_pinned && !is_users_work(root, &folder);
        if root == folder || (is_held && folder.is_dir()) || is_inside {
            return refuse(format!("would open the settings and credentials of {} to code", client.id));
        }
    }
    Ok(())
}

fn is_users_work(root: &Path, state_folder: &Path) -> bool {
    let is_work_area = |name: &str| WORK_AREAS.iter().any(|start| name.starts_with(start));
    root.ancestors().take_while(|folder| *folder != state_folder).any(|folder| {
        folder.join(".git").exists() || folder.file_name().and_then(|name| name.to_str()).is_some_and(is_work_area)
    })
}
