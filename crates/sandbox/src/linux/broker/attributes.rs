//! Changing a file's mode, owner, times, extended attributes or length. Landlock governs only the last, so none is left to the kernel.

use std::fs::File;

use rustix::fs::{self, AtFlags, Gid, OFlags, Timespec, Timestamps, UTIME_NOW, Uid};
use rustix::io::Errno;

use super::names::known_flags;
use super::open::new_mode;
use super::resolve::{Handles, Named};
use super::rules::Change;
use super::{Answer, Broker, Caller, Result};

/// The kernel's own limit.
const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

/// How a call lays out its two times.
#[derive(Clone, Copy)]
pub(super) enum TimeUnit {
    Seconds,
    Microseconds,
    Nanoseconds,
}

impl Broker {
    fn changeable(&self, caller: &Caller, named: &Named, flags: u64, change: Change) -> Result<File> {
        let flags = known_flags(flags, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)?;
        let found = self.resolve_at(caller, named, !flags.contains(AtFlags::SYMLINK_NOFOLLOW), flags)?;
        if !found.is_nameless() {
            self.permit(&found, change)?;
        }
        found.file.map(|(handle, _)| handle).ok_or(Errno::NOENT)
    }

    pub(super) fn change_mode(&self, caller: &Caller, named: &Named, mode: u64, flags: u64) -> Result<Answer> {
        let file = self.changeable(caller, named, flags, Change::Attributes)?;
        self.handles.change_mode(&file, new_mode(mode)).map(|()| Answer::Done)
    }

    pub(super) fn change_owner(&self, caller: &Caller, named: &Named, ids: [u64; 2], flags: u64) -> Result<Answer> {
        let file = self.changeable(caller, named, flags, Change::Attributes)?;
        let [user, group] = ids.map(|id| Some(id as u32).filter(|id| *id != u32::MAX));
        fs::chownat(file, "", user.map(Uid::from_raw), group.map(Gid::from_raw), AtFlags::EMPTY_PATH)
            .map(|()| Answer::Done)
    }

    pub(super) fn change_times(
        &self,
        caller: &Caller,
        named: &Named,
        times: &Timestamps,
        flags: u64,
    ) -> Result<Answer> {
        let file = self.changeable(caller, named, flags, Change::Attributes)?;
        fs::utimensat(file, "", times, AtFlags::EMPTY_PATH).map(|()| Answer::Done)
    }

    /// An access control list is one of these, and sets the mode too.
    pub(super) fn set_extended(&self, caller: &Caller, named: &Named, flags: u64) -> Result<Answer> {
        let [_, name, value, size, how, _] = caller.arguments;
        if size > MAX_ATTRIBUTE_BYTES {
            return Err(Errno::TOOBIG);
        }
        let (name, value) = (caller.text(name)?, caller.bytes(value, size as usize)?);
        let file = self.changeable(caller, named, flags, Change::Attributes)?;
        fs::setxattr(Handles::alias(&file), name, &value, fs::XattrFlags::from_bits_retain(how as u32))?;
        Ok(Answer::Done)
    }

    pub(super) fn remove_extended(&self, caller: &Caller, named: &Named, flags: u64) -> Result<Answer> {
        let name = caller.text(caller.arguments[1])?;
        let file = self.changeable(caller, named, flags, Change::Attributes)?;
        fs::removexattr(Handles::alias(&file), name).map(|()| Answer::Done)
    }

    pub(super) fn truncate(&self, caller: &Caller, named: &Named, length: u64) -> Result<Answer> {
        // The limit on a file's size is the command's, and does not bind the supervisor.
        if length > u64::from(self.setup.limits.scratch_mb) << 20 {
            return Err(if length.cast_signed() < 0 { Errno::INVAL } else { Errno::FBIG });
        }
        let file = self.changeable(caller, named, 0, Change::Content)?;
        fs::ftruncate(self.handles.open(&file, OFlags::WRONLY | OFlags::NONBLOCK)?, length).map(|()| Answer::Done)
    }
}

/// A null address means now.
pub(super) fn read_times(caller: &Caller, address: u64, unit: TimeUnit) -> Result<Timestamps> {
    if address == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let bytes = caller.bytes(address, if matches!(unit, TimeUnit::Seconds) { 16 } else { 32 })?;
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
    let [last_access, last_modification] = [0, 1].map(|at| match unit {
        TimeUnit::Seconds => Timespec { tv_sec: words[at], tv_nsec: 0 },
        TimeUnit::Microseconds => Timespec { tv_sec: words[2 * at], tv_nsec: words[2 * at + 1].saturating_mul(1000) },
        TimeUnit::Nanoseconds => Timespec { tv_sec: words[2 * at], tv_nsec: words[2 * at + 1] },
    });
    Ok(Timestamps { last_access, last_modification })
}
