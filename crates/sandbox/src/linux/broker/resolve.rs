//! Resolves a caller's path to handles, as the kernel would for that caller (path_resolution(7)).
//!
//! The kernel takes `/proc/self` for the supervisor, so a link that may lead there is followed here.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

use super::rules::Change;
use super::{Broker, Caller, Result, errno};
use crate::Refused;

/// The kernel's own limit.
const MAX_LINKS: u32 = 40;
/// Stands for the path of a file on another run's mounts or the host's, whose name there says nothing here.
const ELSEWHERE: &str = "/(another mount)";
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Where a path led.
pub(super) struct Found {
    /// The real path. For a pipe or the like it is the kernel's description, which is not absolute.
    pub path: PathBuf,
    /// A handle on what is there, which may be a link.
    pub file: Option<(File, Metadata)>,
    /// The folder and the name in it, unless it was reached through a descriptor or [`Broker::resolve_existing`].
    pub place: Option<(File, OsString)>,
    pub ends_with_slash: bool,
}

impl Found {
    pub fn existing(&self) -> Result<&(File, Metadata)> {
        match &self.file {
            Some((_, metadata)) if self.ends_with_slash && !metadata.is_dir() => Err(Errno::NOTDIR),
            file => file.as_ref().ok_or(Errno::NOENT),
        }
    }

    /// For a call that acts on a name. The slash is kept, so that the kernel gives its own error for it.
    pub fn name_in_folder(&self) -> Result<(&File, OsString)> {
        let (folder, name) = self.place.as_ref().ok_or(Errno::NOENT)?;
        Ok((folder, OsString::from_iter([name.as_os_str(), if self.ends_with_slash { "/" } else { "" }.as_ref()])))
    }

    pub fn is_on_another_mount(&self) -> bool {
        self.path.starts_with(ELSEWHERE)
    }

    pub fn into_handles(self) -> impl Iterator<Item = File> {
        self.file.map(|(file, _)| file).into_iter().chain(self.place.map(|(folder, _)| folder))
    }

    /// A pipe, a socket or a memfd: something that the run holds already, and that no rule is about.
    pub fn is_nameless(&self) -> bool {
        self.place.is_none() && is_no_files_path(&self.path)
    }
}

fn is_no_files_path(path: &Path) -> bool {
    path.is_relative() || path.as_os_str().as_bytes().starts_with(b"/memfd:")
}

/// Names and opens the supervisor's handles.
pub(super) struct Handles {
    /// Its `/proc/self/fd`.
    folder: OwnedFd,
    /// The run's own mounts, if it has any. Another run can send code a descriptor on its own.
    mounts: Option<HashSet<u64>>,
}

impl Handles {
    pub fn new(has_own_mounts: bool) -> io::Result<Self> {
        let listing = has_own_mounts.then(|| std::fs::read("/proc/self/mountinfo")).transpose()?;
        let ids = |listing: Vec<u8>| {
            String::from_utf8_lossy(&listing).lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect()
        };
        Ok(Self { folder: fs::open("/proc/self/fd", HANDLE, Mode::empty())?, mounts: listing.map(ids) })
    }

    /// For a call that takes only a path.
    pub fn alias(handle: &File) -> PathBuf {
        format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
    }

    pub fn open(&self, handle: &File, flags: OFlags) -> Result<OwnedFd> {
        fs::openat(&self.folder, DecInt::from_fd(handle), flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty())
    }

    pub fn change_mode(&self, handle: &File, mode: Mode) -> Result<()> {
        fs::chmodat(&self.folder, DecInt::from_fd(handle), mode, fs::AtFlags::empty())
    }

    fn path(&self, handle: &File) -> Result<PathBuf> {
        let path = OsString::from_vec(fs::readlinkat(&self.folder, DecInt::from_fd(handle), Vec::new())?.into_bytes());
        if let Some(mounts) = self.mounts.as_ref().filter(|_| !is_no_files_path(path.as_ref()))
            && !mounts.contains(&fs::statx(handle, "", fs::AtFlags::EMPTY_PATH, fs::StatxFlags::MNT_ID)?.stx_mnt_id)
        {
            return Ok(ELSEWHERE.into());
        }
        Ok(path.into())
    }

    /// A file that was removed or replaced keeps the rule of the name that it had.
    pub fn identify(&self, handle: File) -> Result<Found> {
        let (mut path, metadata) = (self.path(&handle)?, handle.metadata().map_err(errno)?);
        if let Some(former) = path.as_os_str().as_bytes().strip_suffix(b" (deleted)")
            && !path.symlink_metadata().is_ok_and(|named| is_same_file(&named, &metadata))
        {
            path = OsStr::from_bytes(former).into();
        }
        Ok(Found { path, file: Some((handle, metadata)), place: None, ends_with_slash: false })
    }
}

pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

pub(super) fn is_in_procfs(handle: impl AsFd) -> Result<bool> {
    Ok(fs::fstatfs(handle)?.f_type == PROC_SUPER_MAGIC)
}

/// Whether a folder's file system takes `.MCP.json` for `.mcp.json`. Where no name in it can tell, it may.
pub(super) fn folds_case(folder: &Path) -> bool {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut spellings = names.map(|name| (name.to_ascii_uppercase(), name.to_ascii_lowercase()));
    spellings.find(|(upper, lower)| upper != lower).is_none_or(|(upper, lower)| {
        let [upper, lower] = [upper, lower].map(|name| folder.join(name).symlink_metadata().ok());
        upper.zip(lower).is_some_and(|(upper, lower)| is_same_file(&upper, &lower))
    })
}

/// The part up to and with the last slash, and the rest.
pub(super) fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

/// What a link in `/proc` stands for.
pub(super) enum ProcLink {
    Text(Vec<u8>),
    /// A process's descriptor, working folder or program, which only the kernel can follow.
    Magic,
}

struct Walk<'a> {
    handles: &'a Handles,
    read_proc_link: &'a dyn Fn(&Path, Vec<u8>) -> Result<ProcLink>,
    links: u32,
}

impl Walk<'_> {
    fn existing(&mut self, from: BorrowedFd, path: &[u8], follow: bool) -> Result<Found> {
        let flags = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        let direct = |links| self.handles.identify(fs::openat2(from, path, flags, Mode::empty(), links)?.into());
        match direct(ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => {}
            found => return found,
        }
        match direct(ResolveFlags::NO_MAGICLINKS) {
            Ok(found) if !found.path.starts_with("/proc") => Ok(found),
            _ => self.resolve(from, path, follow).and_then(|found| found.existing().map(drop).and(Ok(found))),
        }
    }

    fn resolve(&mut self, from: BorrowedFd, path: &[u8], follow: bool) -> Result<Found> {
        if path.is_empty() {
            return Err(Errno::NOENT);
        }
        let end = path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1);
        let (above, name) = if end == 0 { (path, &b"."[..]) } else { split_name(&path[..end]) };
        let (folder, name) = (self.folder(from, above)?, OsStr::from_bytes(name));
        let file = match fs::openat(&folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty()).map(File::from) {
            Ok(file) => Some(file.metadata().map(|metadata| (file, metadata)).map_err(errno)?),
            Err(Errno::NOENT) => None,
            Err(error) => return Err(error),
        };
        let mut found = match file {
            Some((link, metadata)) if follow && metadata.is_symlink() => self.follow(&folder, name, &link)?,
            Some((file, _)) if name == "." || name == ".." => {
                Found { place: Some((folder, name.into())), ..self.handles.identify(file)? }
            }
            file => {
                let path = self.handles.path(&folder)?.join(name);
                Found { path, file, place: Some((folder, name.into())), ends_with_slash: false }
            }
        };
        found.ends_with_slash |= end < path.len();
        Ok(found)
    }

    fn folder(&mut self, from: BorrowedFd, path: &[u8]) -> Result<File> {
        let direct = |from: BorrowedFd, path: &[u8]| {
            let path = if path.is_empty() { b"." } else { path };
            fs::openat2(from, path, HANDLE | OFlags::DIRECTORY, Mode::empty(), ResolveFlags::NO_SYMLINKS)
                .map(File::from)
        };
        match direct(from, path) {
            Err(Errno::LOOP) => {}
            opened => return opened,
        }
        let mut folder = direct(from, if path.starts_with(b"/") { b"/" } else { b"" })?;
        for name in path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()) {
            folder = match direct(folder.as_fd(), name) {
                Err(Errno::LOOP) => self.resolve(folder.as_fd(), name, true)?.file.ok_or(Errno::NOENT)?.0,
                opened => opened?,
            };
        }
        Ok(folder)
    }

    fn follow(&mut self, folder: &File, name: &OsStr, link: &File) -> Result<Found> {
        self.links += 1;
        if self.links > MAX_LINKS {
            return Err(Errno::LOOP);
        }
        let mut target = ProcLink::Text(fs::readlinkat(link, "", Vec::new())?.into_bytes());
        if is_in_procfs(folder)?
            && let ProcLink::Text(text) = target
        {
            target = (self.read_proc_link)(&self.handles.path(folder)?.join(name), text)?;
        }
        match target {
            ProcLink::Text(text) => self.resolve(folder.as_fd(), &text, true),
            ProcLink::Magic => self.handles.identify(fs::openat(folder, name, HANDLE, Mode::empty())?.into()),
        }
    }
}

/// A path as a call gives it.
pub(super) struct Named {
    /// The descriptor that a relative path starts from.
    pub from: RawFd,
    pub path: Vec<u8>,
}

impl Broker {
    fn walk(
        &self,
        caller: &Caller,
        named: &Named,
        walk: impl FnOnce(&mut Walk, BorrowedFd, &[u8]) -> Result<Found>,
    ) -> Result<Found> {
        let path = self.rules.shared_memory_path(&named.path);
        let path = path.as_deref().map_or(named.path.as_slice(), |path| path.as_os_str().as_bytes());
        let start = (!path.starts_with(b"/")).then(|| caller.descriptor(named.from)).transpose()?;
        let read_proc_link = &|link: &Path, text| self.read_proc_link(caller, link, text);
        let from = start.as_ref().map_or(CWD, AsFd::as_fd);
        let found = walk(&mut Walk { handles: &self.handles, read_proc_link, links: 0 }, from, path);
        caller.close_later(start);
        found
    }

    /// For a call that acts on a file, and not on its name. `follow` says whether a link at the end is followed.
    pub(super) fn resolve_existing(&self, caller: &Caller, named: &Named, follow: bool) -> Result<Found> {
        self.walk(caller, named, |walk, from, path| walk.existing(from, path, follow))
    }

    /// For a name that is about to be made or changed. Behind mounts, a folder outside the grants is simply absent.
    pub(super) fn resolve_to_change(&self, caller: &Caller, named: &Named, follow: bool) -> Result<Found> {
        caller.turn.begin_change();
        self.walk(caller, named, |walk, from, path| walk.resolve(from, path, follow)).inspect_err(|error| {
            let path = Path::new(OsStr::from_bytes(&named.path));
            if *error == Errno::NOENT
                && self.is_isolated()
                && path.is_absolute()
                && let Err(refused @ Refused::Write(_)) = self.rules.judge_change(path, None, Change::Content)
            {
                self.refuse(refused, *error);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn path() -> impl Strategy<Value = String> {
        let part = prop::sample::select(vec!["a", "b", "d", "f", "l", "m", ".", "..", "", "absent"]);
        (prop::bool::weighted(0.2), prop::collection::vec(part, 1..6))
            .prop_map(|(is_absolute, parts)| format!("{}{}", if is_absolute { "TOP/" } else { "./" }, parts.join("/")))
    }

    proptest! {
        #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_path_leads_where_the_kernel_says(
            targets in prop::collection::vec(path(), 6),
            paths in prop::collection::vec((path(), any::<bool>()), 60),
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let top = scratch.path().canonicalize().unwrap().join("x/y/z");
            let spelt = |path: &str| path.replace("TOP", top.to_str().unwrap());
            let mut targets = targets.iter();
            for folder in ["", "a", "a/b"].map(|name| top.join(name)) {
                std::fs::create_dir_all(folder.join("d")).unwrap();
                std::fs::write(folder.join("f"), "").unwrap();
                ["l", "m"].iter().for_each(|link| symlink(spelt(targets.next().unwrap()), folder.join(link)).unwrap());
            }
            let (handles, from) = (Handles::new(true).unwrap(), File::open(&top).unwrap());
            for (path, follow) in paths.iter().map(|(path, follow)| (spelt(path), *follow)) {
                let flags = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
                let kernel = fs::openat(&from, &path, flags, Mode::empty()).map(|file| handles.path(&file.into()).unwrap());
                for resolve in [Walk::resolve, Walk::existing] {
                    let mut walk = Walk { handles: &handles, read_proc_link: &|_, _| Err(Errno::ACCESS), links: 0 };
                    let ours = resolve(&mut walk, from.as_fd(), path.as_bytes(), follow || path.ends_with('/'));
                    let ours = ours.and_then(|found| Ok((handles.path(&found.existing()?.0)?, found.path)));
                    prop_assert_eq!(ours, kernel.clone().map(|path| (path.clone(), path)), "{}", path);
                }
            }
        }
    }
}
