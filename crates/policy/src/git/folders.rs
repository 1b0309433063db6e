//! Follows the pointers between checkouts and their git folders, as gitrepository-layout(5) describes them.

use std::path::{Path, PathBuf};

use super::config;
use crate::sources::text_of;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::real_path;

/// The checkout that a linked worktree belongs to. Any other is its own.
pub(crate) fn main_checkout(checkout: &Path) -> PathBuf {
    let shared = linked_folders(checkout).into_iter().next().filter(|shared| shared.ends_with(".git"));
    shared.as_deref().and_then(Path::parent).unwrap_or(checkout).to_owned()
}

/// The folders behind a `.git` file at `root`, the shared one first. The pointer is project content, so each must
/// point back at `root`, which takes a write outside the project.
pub(crate) fn linked_folders(root: &Path) -> Vec<PathBuf> {
    let is_repository = |folder: &Path| ["HEAD", "objects", "refs"].iter().all(|part| folder.join(part).exists());
    let pointer = root.join(".git");
    let own = read(&pointer).and_then(|text| resolve(root, text.strip_prefix("gitdir:")?));
    let Some(own) = own.filter(|own| !own.starts_with(root)) else { return Vec::new() };

    let shared = own.parent().filter(|folder| folder.ends_with("worktrees")).and_then(Path::parent);
    if let Some(shared) = shared.filter(|shared| is_repository(shared)) {
        let points_back = read(&own.join("gitdir")).and_then(|text| resolve(&own, &text)) == Some(pointer);
        return if points_back { vec![shared.to_owned(), own] } else { Vec::new() };
    }
    // A submodule's folder names its work tree in its settings.
    let work_tree = config::work_tree(&own).and_then(|path| resolve(&own, &path));
    if is_repository(&own) && work_tree.as_deref() == Some(root) { vec![own] } else { Vec::new() }
}

/// The git folders that `.git` stands for, wherever they are and with no proof that they are its own.
pub(crate) fn folders_behind(dot_git: &Path) -> Vec<PathBuf> {
    let real = real_path(dot_git);
    let pointed = || resolve(dot_git.parent()?, read(&real)?.strip_prefix("gitdir:")?);
    let own = if real.is_dir() { Some(real.clone()) } else { pointed() };
    let shared = own.as_ref().and_then(|own| resolve(own, &read(&own.join("commondir"))?));
    shared.into_iter().chain(own).collect()
}

/// The checkouts that are linked to a git folder.
pub(crate) fn worktrees(git: &Path) -> Vec<PathBuf> {
    let records = git.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    records.filter_map(|own| Some(resolve(&own, &read(&own.join("gitdir"))?)?.parent()?.to_owned())).collect()
}

/// Code may have chosen the path, and opening a device can already have an effect.
pub(super) fn read(path: &Path) -> Option<String> {
    path.is_file().then(|| nofollow::open_file(path).and_then(text_of).ok())?
}

fn resolve(base: &Path, text: &str) -> Option<PathBuf> {
    base.join(text.trim()).canonicalize().ok()
}
