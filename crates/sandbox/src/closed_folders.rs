//! Folders that confined code has closed with `chmod`. It may still be at work in them, so no link is followed.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Mode};
use rustix::io::Errno;

use crate::nofollow::open_folder;

/// Adds the mode bits that the folder lacks of `needed`.
pub fn add_permissions(folder: &Path, needed: u32) -> io::Result<()> {
    let mode = folder.symlink_metadata()?.mode() & 0o7777;
    if mode & needed == needed {
        return Ok(());
    }
    let mode = Mode::from_raw_mode((mode | needed) as _);
    if cfg!(target_os = "linux") {
        // fchmod(2) refuses a descriptor that only locates, and a closed folder gives no other kind.
        let held = open_folder(CWD, folder)?;
        return Ok(fs::chmod(format!("/proc/self/fd/{}", held.as_raw_fd()), mode)?);
    }
    let (parent, name) = folder.parent().zip(folder.file_name()).ok_or(Errno::INVAL)?;
    Ok(fs::chmodat(open_folder(CWD, parent)?, name, mode, AtFlags::SYMLINK_NOFOLLOW)?)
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
