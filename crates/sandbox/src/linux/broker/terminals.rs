//! Terminals, where `/dev/pts` is the host's. Code may make its own, and open only those.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use procfs::process::Stat;
use rustix::fs::{Mode, OFlags, major, minor};
use rustix::io::Errno;

use super::open::Open;
use super::resolve::Found;
use super::{Answer, Broker, Caller, Result, errno};
use crate::lock::locked;
use crate::sys;

/// Device numbers, from the kernel's `devices.txt`.
const CONTROLLING: (u32, u32) = (5, 0);
const MULTIPLEXER: (u32, u32) = (5, 2);
const PSEUDO_TERMINALS: u32 = 136;

/// A handle on each terminal that the run made, by its number. The number may go to one of the user's terminals later,
/// but the handle then opens nothing.
#[derive(Default)]
pub(super) struct Terminals(Mutex<HashMap<u32, File>>);

impl Broker {
    /// `None` if the device is no terminal, or the run has a `/dev/pts` of its own.
    pub(super) fn open_terminal(&self, caller: &Caller, found: &Found, open: Open) -> Option<Result<Answer>> {
        let (handle, metadata) = found.file.as_ref().filter(|_| !self.is_isolated())?;
        let own = |number: u32| {
            let terminals = locked(&self.terminals.0);
            let handle = terminals.get(&number).filter(|own| own.metadata().is_ok_and(|found| found.nlink() > 0))?;
            Some(self.handles.open(handle, open.for_handle()).map(|file| open.answer(file)))
        };
        match (major(metadata.rdev()), minor(metadata.rdev())) {
            MULTIPLEXER => Some(self.make_terminal(handle, open)),
            (PSEUDO_TERMINALS, number) => own(number),
            CONTROLLING => Some(caller.facts::<Stat>("stat").and_then(|stat| {
                let device = u64::from(stat.tty_nr.cast_unsigned());
                (major(device) == PSEUDO_TERMINALS).then(|| own(minor(device))).flatten().unwrap_or(Err(Errno::NXIO))
            })),
            _ => None,
        }
    }

    fn make_terminal(&self, multiplexer: &File, open: Open) -> Result<Answer> {
        let master = self.handles.open(multiplexer, open.for_handle())?;
        let number = sys::terminal_number(master.as_fd()).map_err(errno)?;
        let other_end = rustix::fs::open(format!("/dev/pts/{number}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        locked(&self.terminals.0).insert(number, other_end.into());
        Ok(open.answer(master))
    }
}
