//! Records the paths that code looks for in vain. Behind mounts and in the private home, that is all a refused read is.
//!
//! Nothing here decides how a call ends.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::resolve::Named;
use super::rules::Sight;
use super::{Answer, Broker, Caller, Result};
use crate::Refused;

/// The calls that only look a path up, with the path first.
pub(super) const LOOKUPS: &str = "stat lstat access execve chdir";
/// Those that take a folder's descriptor before it.
pub(super) const LOOKUPS_AT: &str = "newfstatat fstatat statx faccessat faccessat2";

pub(super) fn is_among(calls: &str, call: &str) -> bool {
    calls.split(' ').any(|name| name == call)
}

impl Broker {
    /// For a call that is trapped only to be recorded. The kernel then judges it as it would have.
    pub(super) fn look_up(&self, caller: &Caller, named: Result<Named>) -> Result<Answer> {
        named.iter().for_each(|named| self.record_if_absent(caller, named));
        Ok(Answer::Continue)
    }

    pub(super) fn record_if_absent(&self, caller: &Caller, named: &Named) {
        let Some(path) = self.setup.records_absent.then(|| self.path_meant(caller, named)).flatten() else { return };
        let may_be_hosts =
            self.rules.sight(&path, None) == Sight::Unplanned || path.starts_with(self.setup.seen_inside().home);
        if may_be_hosts && matches!(self.resolve_existing(caller, named, true), Err(Errno::NOENT)) {
            self.refuse(Refused::Absent(path), Errno::NOENT);
        }
    }

    fn path_meant(&self, caller: &Caller, named: &Named) -> Option<PathBuf> {
        let typed = Path::new(OsStr::from_bytes(&named.path));
        let mut path = match typed.components().next()? {
            Component::RootDir => PathBuf::new(),
            _ => self.handles.identify(caller.descriptor(named.from).ok()?).ok()?.path,
        };
        for part in typed.components() {
            if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
        }
        Some(path)
    }
}
