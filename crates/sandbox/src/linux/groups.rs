//! Ties the run's process groups to the supervisor's life, where no pid namespace does that.
//!
//! Each group owns both ends of a pipe that only the supervisor holds, with SIGKILL as their signal for input and
//! output (fcntl(2)). However the supervisor ends, the kernel closes one end first, and signals the other's owner.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Mutex;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process, test_kill_process_group};

use crate::lock::locked;
use crate::sys;

/// Each time this many more have been made, the empty ones are forgotten.
const SWEEP_EVERY: usize = 64;

#[derive(Default)]
pub struct Groups(Mutex<HashMap<i32, (PipeReader, PipeWriter)>>);

impl Groups {
    /// `leader` is a process of the run. Its group need not exist yet.
    pub fn adopt(&self, leader: i32) -> io::Result<()> {
        let mut groups = locked(&self.0);
        if groups.len() % SWEEP_EVERY == SWEEP_EVERY - 1 {
            let is_gone = |id| [test_kill_process(id), test_kill_process_group(id)] == [Err(Errno::SRCH); 2];
            groups.retain(|leader, _| !Pid::from_raw(*leader).is_some_and(is_gone));
        }
        // Closing a pipe would kill its group, so one for the same id is used again.
        let (reader, writer) = groups.remove(&leader).map_or_else(io::pipe, Ok)?;
        let armed = [reader.as_fd(), writer.as_fd()].into_iter().try_for_each(|end| sys::kill_group_on_io(end, leader));
        groups.insert(leader, (reader, writer));
        armed
    }

    pub fn has(&self, group: i32) -> bool {
        locked(&self.0).contains_key(&group)
    }

    /// Unlike killpg(3), this cannot hit another group that has been given the same id.
    pub fn kill_all(&self) {
        for (reader, writer) in locked(&self.0).values_mut() {
            drop(writer.write_all(&[0]).and_then(|()| reader.read_exact(&mut [0])));
        }
    }
}
