//! File operations that follow no link, for places where confined code may be swapping names as we work.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

/// Deeper than any real settings folder, and shallow enough for the stack and the descriptor limit.
const MAX_DEPTH: usize = 200;

/// Opens a path only to refer to it.
#[cfg(target_os = "linux")]
const HANDLE: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const HANDLE: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

/// Fails if any part of `path` is a link.
pub fn open(from: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    let opened = fs::openat2(from, path, flags, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS);
    #[cfg(target_os = "macos")]
    let opened = fs::openat(from, path, flags | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as u32), Mode::empty());
    Ok(opened?)
}

/// A handle on a path, which on Linux may itself be a link.
pub fn locate(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    open(from, path, if cfg!(target_os = "linux") { HANDLE | OFlags::NOFOLLOW } else { HANDLE })
}

/// Whether an absolute path with no link or `..` on its way exists, or `None` if it may have one. This takes one lookup
/// where resolving the path takes one for each part. macOS has no handle that is safe to open on anything.
pub fn exists_directly(path: &Path) -> Option<bool> {
    if !cfg!(target_os = "linux") || path.is_relative() || path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    match open(CWD, path, HANDLE) {
        Ok(_) => Some(true),
        Err(error) => (error.kind() == io::ErrorKind::NotFound).then_some(false),
    }
}

/// Opens for reading, without waiting on a FIFO.
pub fn open_file(path: &Path) -> io::Result<File> {
    open(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).map(File::from)
}

pub fn open_folder(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    open(from, path, HANDLE | OFlags::DIRECTORY)
}

/// The folder that holds `path`, and the name in it.
pub fn place(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((open_folder(CWD, folder)?, name))
}

/// As [`place`], for an absolute path whose folders are made if they are missing.
pub fn make_place(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    place(path).or_else(|_| {
        create(open_folder(CWD, Path::new("/"))?, path.parent().unwrap_or(path), true)?;
        place(path)
    })
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mode = Mode::from_raw_mode(mode as _);
    if cfg!(target_os = "linux") {
        // fchmod(2) refuses a descriptor that only locates, and a closed folder gives no other kind.
        let held = open(CWD, path, HANDLE)?;
        return Ok(fs::chmod(format!("/proc/self/fd/{}", held.as_raw_fd()), mode)?);
    }
    let (folder, name) = place(path)?;
    Ok(fs::chmodat(folder, name, mode, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Creates what is missing of `path` below `from`: folders, and last a file unless `is_folder`.
pub fn create(from: impl AsFd, path: &Path, is_folder: bool) -> io::Result<()> {
    let names: PathBuf = path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    // The parent usually exists, which spares the walk.
    let parent = names.parent().and_then(|parent| open_folder(&from, parent).ok()).zip(names.file_name());
    let (mut folder, missing) = match parent {
        Some((parent, name)) => (parent, Path::new(name)),
        None => (open_folder(&from, Path::new("."))?, names.as_path()),
    };
    let mut names = missing.components().peekable();
    while let Some(name) = names.next() {
        let name = Path::new(name.as_os_str());
        let is_last = names.peek().is_none();
        let made = if is_last && !is_folder {
            create_file(folder.as_fd(), name.as_os_str(), Mode::from(0o666)).map(drop)
        } else {
            fs::mkdirat(&folder, name, Mode::from(0o777))
        };
        if made.is_err() && fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
            made?;
        }
        if !is_last {
            folder = open_folder(&folder, name)?;
        }
    }
    Ok(())
}

fn create_file(folder: BorrowedFd, name: &OsStr, mode: Mode) -> Result<OwnedFd, Errno> {
    fs::openat(folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode)
}

/// Renames, or across file systems copies and then removes.
pub fn move_entry(from: BorrowedFd, name: &OsStr, to: BorrowedFd, new_name: &OsStr) -> io::Result<()> {
    match fs::renameat(from, name, to, new_name) {
        Err(Errno::XDEV) => move_by_copy(from, name, to, new_name, 0),
        renamed => Ok(renamed?),
    }
}

fn move_by_copy(from: BorrowedFd, name: &OsStr, to: BorrowedFd, new_name: &OsStr, depth: usize) -> io::Result<()> {
    let found = fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let mode = Mode::from_raw_mode(found.st_mode & 0o777);
    let read = || open(from, Path::new(name), OFlags::RDONLY | OFlags::NONBLOCK);
    match FileType::from_raw_mode(found.st_mode) {
        FileType::Symlink => fs::symlinkat(fs::readlinkat(from, name, Vec::new())?, to, new_name)?,
        FileType::RegularFile => {
            let mut copy = File::from(create_file(to, new_name, mode)?);
            io::copy(&mut File::from(read()?), &mut copy)?;
            copy.sync_all()?;
        }
        FileType::Directory if depth < MAX_DEPTH => {
            fs::mkdirat(to, new_name, mode | Mode::RWXU)?;
            let (source, copy) = (read()?, open_folder(to, Path::new(new_name))?);
            for entry in fs::Dir::read_from(&source)?.collect::<Result<Vec<_>, _>>()? {
                let child = OsStr::from_bytes(entry.file_name().to_bytes());
                if child != "." && child != ".." {
                    move_by_copy(source.as_fd(), child, copy.as_fd(), child, depth + 1)?;
                }
            }
            return Ok(fs::unlinkat(from, name, AtFlags::REMOVEDIR)?);
        }
        FileType::Directory => return Err(io::Error::other("its folders are nested too deeply")),
        // A pipe or socket holds no data.
        _ => {}
    }
    Ok(fs::unlinkat(from, name, AtFlags::empty())?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_is_opened_or_made_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let from = open_folder(CWD, &top).unwrap();
        create(&from, Path::new("real/file"), false).unwrap();
        symlink("real", top.join("link")).unwrap();
        assert!(open_file(&top.join("real/file")).is_ok());
        assert!(open_file(&top.join("link/file")).is_err());
        assert!(create(&from, Path::new("link/new"), true).is_err());
        assert!(!top.join("real/new").exists());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_path_is_direct_only_with_no_link_or_step_up_on_its_way() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("real")).unwrap();
        symlink("real", top.join("link")).unwrap();
        symlink("nowhere", top.join("dangling")).unwrap();
        let direct = |name| exists_directly(&top.join(name));
        assert_eq!(["real", "real/absent/key"].map(direct), [Some(true), Some(false)]);
        assert_eq!(["link", "link/absent", "dangling", "absent/../link"].map(direct), [None; 4]);
    }

    #[test]
    fn a_move_by_copy_takes_links_and_not_their_targets() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("a/b")).unwrap();
        std::fs::write(top.join("a/b/file"), "moved").unwrap();
        std::fs::write(top.join("outside"), "stays").unwrap();
        symlink("../outside", top.join("a/link")).unwrap();
        let both = open_folder(CWD, &top).unwrap();
        move_by_copy(both.as_fd(), "a".as_ref(), both.as_fd(), "c".as_ref(), 0).unwrap();
        assert_eq!(std::fs::read_to_string(top.join("c/b/file")).unwrap(), "moved");
        assert!(top.join("c/link").is_symlink() && top.join("outside").exists() && !top.join("a").exists());
    }
}
