//! Mounting by descriptor, so that no link swapped in by other code can redirect a source or a target.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create, fsconfig_set_flag,
    fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};

pub(super) use crate::nofollow::locate;
use crate::sys;

pub(super) const WRITABLE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
pub(super) const READ_ONLY: u64 = WRITABLE | libc::MOUNT_ATTR_RDONLY;
/// A read-only mount still lets a device be read and written. It stops changes to the node itself.
pub(super) const DEVICE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY;

/// A detached copy of what is mounted at and below `source`.
pub(super) fn copy(source: impl AsFd, attributes: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = open_tree(source, "", flags | OpenTreeFlags::AT_RECURSIVE)?;
    sys::restrict_mount(tree.as_fd(), attributes, true)?;
    Ok(tree)
}

pub(super) fn copy_of_host(path: &Path, attributes: u64) -> io::Result<OwnedFd> {
    copy(locate(CWD, path)?, attributes)
}

/// A new, detached file system. An option with an empty value is a flag.
pub(super) fn fresh(kind: &str, options: &[(&str, &str)], attributes: u64) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        if value.is_empty() { fsconfig_set_flag(&context, *key) } else { fsconfig_set_string(&context, *key, *value) }?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::from_bits_retain(attributes as u32))?)
}

pub(super) fn attach(tree: impl AsFd, target: impl AsFd) -> io::Result<()> {
    Ok(move_mount(
        tree,
        "",
        target,
        "",
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
    )?)
}

/// An absolute path as it is looked up from the top of the new root.
pub(super) fn inside(path: &Path) -> &Path {
    path.strip_prefix("/").ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
