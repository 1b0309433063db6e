//! What is mounted over a hidden path, and how an attempt to read one becomes known.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use rustix::fs::{Mode, OFlags};

use super::mounts::{self, READ_ONLY, inside};
use crate::plan::{Access, Kind, Plan};

/// Holds each mask, named for its entry's place in the plan.
pub(super) const FOLDER: &str = "/ctxbox-private/masks";

/// A detached mount of an empty folder or a regular file. A device would break `git diff` and `git stash`.
pub(super) fn make(root: &OwnedFd, name: &str, access: &Access, kind: Kind) -> io::Result<OwnedFd> {
    let path = inside(Path::new(FOLDER)).join(name);
    let mode = |open| Mode::from(if *access == Access::Sealed { 0 } else { open });
    if kind == Kind::Folder {
        rustix::fs::mkdirat(root, &path, mode(0o755))?;
    } else {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(root, &path, flags, mode(0o644))?);
        if let Access::Replaced(content) = access {
            file.write_all(content)?;
        }
    }
    mounts::copy(mounts::locate(root, &path)?, READ_ONLY)
}

/// A hidden file reads as empty, with no error for the code to print, so its mask is watched.
pub(super) struct Watch {
    inotify: Inotify,
    entries: HashMap<WatchDescriptor, usize>,
}

impl Watch {
    /// Only a hint depends on this, so it may fail.
    pub fn new(plan: &Plan) -> Option<Self> {
        let mut hidden = plan.entries.iter().enumerate().filter(|(_, entry)| entry.access == Access::Hidden).peekable();
        hidden.peek()?;
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        let once = AddWatchFlags::IN_OPEN | AddWatchFlags::IN_ONESHOT;
        let watch = |(index, _)| Some((inotify.add_watch(format!("{FOLDER}/{index}").as_str(), once).ok()?, index));
        let entries = hidden.filter_map(watch).collect();
        Some(Self { inotify, entries })
    }

    pub fn opened(&self) -> Vec<usize> {
        let events = std::iter::from_fn(|| self.inotify.read_events().ok()).flatten();
        BTreeSet::from_iter(events.filter_map(|event| self.entries.get(&event.wd).copied())).into_iter().collect()
    }
}
