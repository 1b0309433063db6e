//! Folders that confined code has closed with `chmod`. It may still be at work in them, so no link is followed.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::nofollow::set_mode;

/// Adds the mode bits that the folder lacks of `needed`.
pub fn add_permissions(folder: &Path, needed: u32) -> io::Result<()> {
    let mode = folder.symlink_metadata()?.mode() & 0o7777;
    if mode & needed == needed { Ok(()) } else { set_mode(folder, mode | needed) }
}

/// Also removes closed folders, which Go's module cache and an overlay's work folder hold.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    if std::fs::remove_dir_all(top).is_ok() {
        return Ok(());
    }
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        if add_permissions(&folder, 0o700).is_ok() {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(inner.map(|entry| entry.path()));
        }
    }
    std::fs::remove_dir_all(top)
}
