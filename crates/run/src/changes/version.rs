//! What a path held at one moment. No link is followed to learn it, as code may have left one anywhere.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::scope;
use ctxbox_sandbox::{git_index, nofollow};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link(OsString),
    /// A pipe, socket or device.
    Special,
}

/// It changes with a file's content, and stays through a rename or a change of mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    pub size: u64,
    modified: (i64, u32),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Version {
    pub kind: Kind,
    pub mode: u32,
    pub(super) owner: (u32, u32),
    pub(super) stamp: Stamp,
    /// The status change time, which no program can set.
    pub(super) changed: (i64, u32),
    pub(super) has_other_names: bool,
    /// Where the content starts in the log.
    pub(super) copy: Option<u64>,
}

impl Version {
    /// `None` if nothing is there, or only by way of a link.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        let is_absent = |error| matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP));
        let found = nofollow::place(path).and_then(|(folder, name)| Self::in_folder(folder, name));
        if found.as_ref().is_err_and(is_absent) { Ok(None) } else { found.map(Some) }
    }

    pub(super) fn in_folder(folder: impl AsFd, name: &OsStr) -> io::Result<Self> {
        let found = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = match FileType::from_raw_mode(found.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => {
                Kind::Link(OsString::from_vec(fs::readlinkat(&folder, name, Vec::new())?.into_bytes()))
            }
            _ => Kind::Special,
        };
        // The fields' widths differ between systems.
        let modified = (found.st_mtime as _, found.st_mtime_nsec as _);
        Ok(Self {
            has_other_names: kind == Kind::File && found.st_nlink > 1,
            kind,
            mode: (found.st_mode & 0o7777) as _,
            owner: (found.st_uid, found.st_gid),
            stamp: Stamp { inode: found.st_ino as _, size: found.st_size as _, modified },
            changed: (found.st_ctime as _, found.st_ctime_nsec as _),
            copy: None,
        })
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    pub fn is_file(&self) -> bool {
        self.kind == Kind::File
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    pub(super) fn content(&self, log: &File) -> Option<Vec<u8>> {
        let (start, mut content) = (self.copy?, vec![0; self.size().try_into().ok()?]);
        log.read_exact_at(&mut content, start).ok().map(|()| content)
    }

    /// Whether the file at `path`, which is `now`, holds this version's content. `None` if either cannot be read.
    fn has_content_at(&self, log: &File, path: &Path, now: &Self) -> Option<bool> {
        // Git rewrites its index whenever it looks at the files, which changes nothing that is staged.
        let is_index = scope::inside_git(path).is_some_and(|(_, inner)| inner.ends_with("index"));
        if self.size() != now.size() && !is_index {
            return Some(false);
        }
        let (then, mut content) = (self.content(log)?, Vec::new());
        nofollow::open_file(path).ok()?.take(2 * self.size() + 4096).read_to_end(&mut content).ok()?;
        Some(then == content || (is_index && git_index::stage_the_same(&then, &content)))
    }
}

/// Whether two looks at a path show no sign of a change between them.
pub(super) fn look_alike(one: Option<&Version>, other: Option<&Version>) -> bool {
    agree(one, other, |one, other| one.stamp == other.stamp)
}

/// Whether `path`, which is `now`, is as a version in `log` has it: by its content where that was kept.
pub(super) fn matches(log: &File, path: &Path, then: Option<&Version>, now: Option<&Version>) -> bool {
    agree(then, now, |then, now| then.has_content_at(log, path, now).unwrap_or(then.stamp == now.stamp))
}

fn agree(one: Option<&Version>, other: Option<&Version>, files_agree: impl Fn(&Version, &Version) -> bool) -> bool {
    let Some((one, other)) = one.zip(other) else { return one.is_none() && other.is_none() };
    (&one.kind, one.mode) == (&other.kind, other.mode) && (!one.is_file() || files_agree(one, other))
}
