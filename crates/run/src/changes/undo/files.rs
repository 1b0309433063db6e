//! The writes of an undo. Each is on a name in a pinned folder, so that a link which code left is never followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use crate::changes::{Kind, Version};
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::nofollow::place;

pub fn remove(path: &Path, is_folder: bool) -> io::Result<()> {
    let (folder, name) = place(path)?;
    Ok(fs::unlinkat(folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
}

/// It is open to its owner until it has been filled.
pub fn make_folder(path: &Path, version: &Version) -> io::Result<()> {
    let (folder, name) = place(path)?;
    fs::mkdirat(&folder, name, Mode::RWXU)?;
    give_back(&folder, name.as_ref(), version);
    Ok(())
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let ((old_folder, old_name), (new_folder, new_name)) = (place(from)?, place(to)?);
    Ok(fs::renameat(old_folder, old_name, new_folder, new_name)?)
}

/// Puts a file or a link in place at one stroke. Another try with the same `temporary` name clears up after a crash.
///
/// The file gets the present time, so that build tools notice it.
pub fn replace(path: &Path, version: &Version, content: &[u8], temporary: &str) -> io::Result<()> {
    let (folder, name) = place(path)?;
    let discard = || _ = fs::unlinkat(&folder, temporary, AtFlags::empty());
    let write = || -> io::Result<()> {
        if let Kind::Link(target) = &version.kind {
            fs::symlinkat(target, &folder, temporary)?;
            give_back(&folder, temporary.as_ref(), version);
        } else {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(&folder, temporary, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(content)?;
            give_back(&folder, temporary.as_ref(), version);
            fs::fchmod(&file, Mode::from_raw_mode(version.mode as _))?;
        }
        Ok(fs::renameat(&folder, temporary, &folder, name)?)
    };
    discard();
    write().inspect_err(|_| discard())
}

/// For a file with other names, which the run changed along with this one.
pub fn rewrite(path: &Path, version: &Version, content: &[u8]) -> io::Result<()> {
    let mut file = File::from(nofollow::open(CWD, path, OFlags::WRONLY | OFlags::NONBLOCK)?);
    if file.metadata()?.ino() != version.stamp.inode {
        return Err(Errno::STALE.into());
    }
    file.write_all(content).and_then(|()| file.set_len(version.size()))?;
    Ok(fs::fchmod(&file, Mode::from_raw_mode(version.mode as _))?)
}

/// Only root can give a file to another user, and only root has need to.
fn give_back(folder: impl std::os::fd::AsFd, name: &Path, version: &Version) {
    let (user, group) = (Uid::from_raw(version.owner.0), Gid::from_raw(version.owner.1));
    let _ = fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
}
