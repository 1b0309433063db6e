//! Follows the pointers between checkouts and their git folders, as gitrepository-layout(5) describes them.

use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::config;
use crate::sources::text_of;
use ctxbox_sandbox::paths::real_path;
use ctxbox_sandbox::{git_index, nofollow};

/// A file that was edited since it was staged is not in the index as it is now.
const FILES_TRIED: usize = 100;

/// The checkout that a linked worktree belongs to. Any other is its own.
pub(crate) fn main_checkout(checkout: &Path) -> PathBuf {
    let shared = linked_folders(checkout).into_iter().next().filter(|shared| shared.ends_with(".git"));
    shared.as_deref().and_then(Path::parent).unwrap_or(checkout).to_owned()
}

/// The folders behind a `.git` file or link at `root`, the shared one first. The pointer is project content, so each must
/// point back at `root`, which takes a write outside the project.
pub(crate) fn linked_folders(root: &Path) -> Vec<PathBuf> {
    let is_repository = |folder: &Path| ["HEAD", "objects", "refs"].iter().all(|part| folder.join(part).exists());
    let pointer = root.join(".git");
    let own = read(&pointer).and_then(|text| resolve(root, text.strip_prefix("gitdir:")?));
    let own = own.or_else(|| pointer.is_symlink().then(|| pointer.canonicalize().ok())?);
    let Some(own) = own.filter(|own| !own.starts_with(root)) else { return Vec::new() };

    let shared = own.parent().filter(|folder| folder.ends_with("worktrees")).and_then(Path::parent);
    if let Some(shared) = shared.filter(|shared| is_repository(shared)) {
        let points_back = read(&own.join("gitdir")).and_then(|text| resolve(&own, &text)) == Some(pointer);
        return if points_back { vec![shared.to_owned(), own] } else { Vec::new() };
    }
    // A submodule's folder names its work tree in its settings.
    let work_tree = config::work_tree(&own).and_then(|path| resolve(&own, &path));
    let is_roots = || work_tree.map_or_else(|| has_indexed(&own, root), |work_tree| work_tree == root);
    if is_repository(&own) && is_roots() { vec![own] } else { Vec::new() }
}

/// Whether `folder` is where the git folder `git` keeps the submodule or the worktree at `checkout`. Code can change
/// neither the list of those nor the way back from each.
pub(crate) fn is_kept_for(git: &Path, folder: &Path, checkout: &Path) -> bool {
    if folder.parent() == Some(&git.join("worktrees")) {
        return read(&folder.join("gitdir")).and_then(|text| resolve(folder, &text)) == Some(checkout.join(".git"));
    }
    let work_tree = || config::work_tree(folder).and_then(|path| resolve(folder, &path));
    folder.parent().is_some_and(|above| above.starts_with(git.join("modules")))
        && work_tree().as_deref() == Some(checkout)
}

/// A git folder that was merely moved away names no checkout. But its index has the times and the inode of each file
/// (gitformat-index(5)), and code cannot choose a change time or an inode.
fn has_indexed(git: &Path, checkout: &Path) -> bool {
    let mut index = Vec::new();
    drop(
        nofollow::open_file(&git.join("index"))
            .and_then(|file| file.take(git_index::MAX_BYTES).read_to_end(&mut index)),
    );
    let is_listed = |file: Metadata| {
        let times = [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()];
        let times: Vec<_> = times.iter().flat_map(|time| time.to_be_bytes().into_iter().skip(4)).collect();
        let inode = &file.ino().to_be_bytes()[4..];
        memchr::memmem::find_iter(&index, &times).any(|at| index.get(at + 20..at + 24) == Some(inode))
    };
    let files = ignore::Walk::new(checkout).flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(Metadata::is_file).take(FILES_TRIED).any(is_listed)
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
