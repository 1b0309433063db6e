//! Keeps the folder in which the last file was made, since unpacking and installing make many in a row.
//!
//! Each use asks the kernel whether the caller's path still leads to that folder. Only the folder's real path is taken
//! as it was, and only until the run moves something or [`LIFE`] is over. Until then, a move by the user or by another
//! run goes unseen, as does one of theirs that comes between any other resolving and its act.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Statx, StatxFlags, statat, statx};
use rustix::io::Errno;

use super::Caller;
use super::resolve::{Found, Named, split_name};
use crate::lock::locked;

/// Less than a thread may wait for a processor anyway.
const LIFE: Duration = Duration::from_millis(1);
const IDENTITY: StatxFlags = StatxFlags::INO.union(StatxFlags::MNT_ID);

#[derive(Default)]
pub(super) struct LastFolder(Mutex<State>);

#[derive(Default)]
struct State {
    kept: Option<Kept>,
    last_move: Option<Instant>,
}

struct Kept {
    folder: File,
    path: PathBuf,
    /// Its path was read after this.
    resolved: Instant,
}

fn identity(found: Statx) -> (u64, u32, u32, u64) {
    (found.stx_mnt_id, found.stx_dev_major, found.stx_dev_minor, found.stx_ino)
}

impl LastFolder {
    /// For a file that has just been made. Returns the handle that this replaces.
    pub fn keep(&self, found: Found, resolved: Instant) -> Option<File> {
        let ((folder, _), mut path) = (found.place?, found.path);
        path.pop();
        locked(&self.0).kept.replace(Kept { folder, path, resolved }).map(|former| former.folder)
    }

    /// Comes after a move, and before its answer.
    pub fn note_move(&self) {
        locked(&self.0).last_move = Some(Instant::now());
    }

    /// Where a path leads, if that is a free name in the kept folder, and when the folder's path was read.
    pub fn free_name(&self, caller: &Caller, named: &Named, now: Instant) -> Option<(Found, Instant)> {
        let (above, name) = split_name(&named.path);
        let name = Some(OsStr::from_bytes(name)).filter(|name| !name.is_empty())?;
        caller.turn.begin_change();
        let Kept { folder, path, resolved } = self.take(OsStr::from_bytes(above).as_ref(), now)?;
        let own = statx(&folder, "", AtFlags::EMPTY_PATH, IDENTITY).ok()?;
        let is_free = identity(own) == identity(caller.look_at(named.from, above, IDENTITY)?)
            && matches!(statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW), Err(Errno::NOENT));
        let (path, place) = (path.join(name), Some((folder, name.into())));
        is_free.then_some((Found { path, file: None, place, ends_with_slash: false }, resolved))
    }

    /// The typed names must be the last of its real path. That leaves out `/proc/self` and `/dev/fd`, which lead the
    /// supervisor elsewhere than the caller. A link that poses as such a name can only get a file made in this folder.
    fn take(&self, typed: &Path, now: Instant) -> Option<Kept> {
        let typed = typed.strip_prefix(Component::CurDir).unwrap_or(typed);
        let State { kept, last_move } = &mut *locked(&self.0);
        kept.take_if(|kept| {
            *last_move < Some(kept.resolved) && now < kept.resolved + LIFE && kept.path.ends_with(typed)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_serves_under_its_real_names_until_a_move_or_its_time() {
        let (last, then) = (LastFolder::default(), Instant::now());
        let serves = |typed: &str, after: Duration| {
            let place = Some((File::open("/").unwrap(), "file".into()));
            last.keep(Found { path: "/p/lib/file".into(), file: None, place, ends_with_slash: false }, then);
            last.take(typed.as_ref(), then + after).is_some()
        };
        assert_eq!(["", "./", "lib/", "./p//lib/", "/p/lib/"].map(|typed| serves(typed, LIFE / 2)), [true; 5]);
        assert_eq!(["ib/", "/lib/", "../lib/", "/proc/self/cwd/"].map(|typed| serves(typed, LIFE / 2)), [false; 4]);
        assert!(!serves("lib/", LIFE));
        last.note_move();
        assert!(!serves("lib/", LIFE / 2));
    }
}
