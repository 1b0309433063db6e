//! The threads that take notifications. One is quickest, so more are added only while calls wait or block.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, gettid};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::lingering::Lingering;
use super::{Broker, Caller, Result};
use crate::lock::locked;
use crate::sys;

/// Each open of a FIFO that has no other end yet holds one.
const MAX_THREADS: usize = 256;
const MAX_WORKING: usize = 16;
/// The kernel's own ERESTARTSYS: run the signal's handler, then repeat the call or fail it as that handler asked.
const RESTART: i32 = 512;

#[derive(Default)]
pub(super) struct Threads {
    alive: AtomicUsize,
    /// How many calls have been taken, and how many of those judged.
    taken: AtomicUsize,
    judged: AtomicUsize,
    taken_by_last_tick: AtomicUsize,
    /// Those in a call that can block for ever.
    blocked: Mutex<HashSet<Pid>>,
}

impl Threads {
    fn working(&self) -> usize {
        self.alive.load(Ordering::Relaxed).saturating_sub(locked(&self.blocked).len())
    }

    pub fn while_judging<T>(&self, judge: impl FnOnce() -> T) -> T {
        self.taken.fetch_add(1, Ordering::SeqCst);
        let verdict = judge();
        self.judged.fetch_add(1, Ordering::SeqCst);
        verdict
    }

    /// For each tick. A lone caller's next call often waits too, but never while its last is being judged.
    fn is_behind(&self, has_calls_waiting: impl FnOnce() -> bool) -> bool {
        let taken = self.taken.load(Ordering::SeqCst);
        // Handing over a descriptor lasts until its caller gets a processor, and closing one until the disk answers.
        let is_stuck = self.taken_by_last_tick.swap(taken, Ordering::Relaxed) == taken;
        has_calls_waiting() && (is_stuck || self.judged.load(Ordering::SeqCst) < taken)
    }

    pub fn is_alone(&self) -> bool {
        self.alive.load(Ordering::Relaxed) == 1
    }
}

pub(super) fn prepare_process() -> io::Result<()> {
    // With a thread gone, calls could wait for ever. When the supervisor exits, the kernel ends the run.
    std::panic::set_hook(Box::new(|_| std::process::exit(1)));
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    sys::catch_nudges()?;
    Ok(SigSet::from(sys::NUDGE).thread_block()?)
}

impl Broker {
    pub(super) fn add_thread(&self) -> io::Result<()> {
        let alive = &self.threads.alive;
        let broker = self.itself.upgrade().filter(|_| alive.load(Ordering::Relaxed) < MAX_THREADS);
        let broker = broker.ok_or(Errno::NFILE)?;
        alive.fetch_add(1, Ordering::Relaxed);
        let started = std::thread::Builder::new().spawn(move || broker.receive());
        started.map(drop).inspect_err(|_| _ = alive.fetch_sub(1, Ordering::Relaxed))
    }

    fn receive(&self) {
        let mut lingering = Lingering::default();
        loop {
            match sys::receive_notification(self.parts.listener.as_fd()) {
                Ok(notification) => {
                    if self.serve(&notification) {
                        lingering.until(|| self.has_calls_waiting());
                    }
                }
                Err(_) if self.listener_events().contains(PollFlags::POLLHUP) => return,
                // The caller was interrupted before its call was taken.
                Err(Errno::NOENT | Errno::INTR) => continue,
                Err(_) => std::process::exit(1),
            }
            if !self.threads.is_alone() && !self.has_calls_waiting() {
                let blocked = locked(&self.threads.blocked);
                let one_fewer = |alive: usize| (alive > blocked.len() + 1).then(|| alive - 1);
                if self.threads.alive.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_fewer).is_ok() {
                    return;
                }
            }
        }
    }

    fn listener_events(&self) -> PollFlags {
        let mut polled = [PollFd::new(self.parts.listener.as_fd(), PollFlags::POLLIN)];
        poll(&mut polled, PollTimeout::ZERO).ok().and_then(|_| polled[0].revents()).unwrap_or(PollFlags::empty())
    }

    fn has_calls_waiting(&self) -> bool {
        self.listener_events().contains(PollFlags::POLLIN)
    }

    pub(super) fn tend_threads(&self) {
        locked(&self.threads.blocked).iter().copied().for_each(sys::nudge);
        if self.threads.is_behind(|| self.has_calls_waiting()) && self.threads.working() < MAX_WORKING {
            drop(self.add_thread());
        }
    }

    /// Makes a call that may block. The watchdog interrupts it every few milliseconds, and it then fails with `EINTR`.
    pub(super) fn interruptibly<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let (own, nudges) = (gettid(), SigSet::from(sys::NUDGE));
        locked(&self.threads.blocked).insert(own);
        let _ = nudges.thread_unblock();
        let result = call();
        let _ = nudges.thread_block();
        locked(&self.threads.blocked).remove(&own);
        result
    }

    /// Repeats an interrupted call until it ends, its caller is killed, or its caller has a signal to handle.
    pub(super) fn patiently<T>(&self, caller: &Caller, call: impl Fn() -> Result<T>) -> Result<T> {
        caller.turn.end();
        loop {
            match self.interruptibly(&call) {
                Err(Errno::INTR) if caller.has_signal_pending()? => return Err(Errno::from_raw_os_error(RESTART)),
                Err(Errno::INTR) => caller.confirm()?,
                result => return result,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_wanted_for_a_queue_or_a_standstill_but_not_for_a_lone_caller() {
        let threads = Threads::default();
        assert!(threads.while_judging(|| threads.is_behind(|| true)));
        assert!(!threads.while_judging(|| threads.is_behind(|| false)));
        threads.while_judging(|| ());
        assert!(!threads.is_behind(|| true));
        assert!(threads.is_behind(|| true), "no call has been taken since the last tick");
    }
}
