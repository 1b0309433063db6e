//! Stays beside the command: passes on orders, enforces the limits, reaps orphans, and leaves nothing behind.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpid};
use rustix::process::{WaitOptions, test_kill_process_group, wait};

use crate::error::Step;
use crate::usage::Meter;
use crate::wire::{self, Ended, Exit, Order, Ready};
use crate::{Limit, Setup, Tier, platform};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub(super) struct Supervisor {
    pub child: Pid,
    pub to_child: UnixStream,
    pub input: Option<OwnedFd>,
    pub view: platform::View,
    pub setup: Setup,
    /// The limit at which the run was ended.
    pub limit: OnceLock<Limit>,
    pub has_exited: AtomicBool,
}

impl Supervisor {
    pub fn run(self, server: UnixStream) -> ExitCode {
        let step = if self.setup.tier == Tier::Seatbelt { Step::Seatbelt } else { Step::Launch };
        let lost = |_| Ready::Err(step.error("the child ended before it was confined"));
        let ready = wire::receive::<Ready>(&self.to_child).map_or_else(lost, |(ready, _)| ready);
        let shared = Arc::new((self, server));
        let listener = shared.clone();
        let listening = std::thread::Builder::new().spawn(move || listener.0.obey(&listener.1));
        let (supervisor, server) = &*shared;
        let ready =
            ready.and_then(|child| listening.as_ref().map(|_| child).map_err(|error| Step::Launch.error(error)));
        if wire::send(server, &ready, &[]).is_err() || ready.is_err() {
            supervisor.end_tree();
            return ExitCode::FAILURE;
        }
        let (exit, left_behind) = supervisor.reap();
        let exit = wire::receive(&supervisor.to_child).map_or(exit, |(not_started, _)| not_started);
        let (limit, opened) = (supervisor.limit.get().copied(), supervisor.view.opened_masks());
        drop(wire::send(server, &Ended { limit, left_behind, opened, ..Ended::by(exit) }, &[]));
        // Exiting undoes the mounts, which would compete with the reply. The server closes the socket when it is time.
        if supervisor.setup.tier == Tier::Namespaces {
            drop(listening.map(|listener| listener.join()));
        }
        ExitCode::SUCCESS
    }

    /// The socket is the lifeline: it closes when the server cancels the run, and when the server dies in any way.
    fn obey(&self, server: &UnixStream) {
        let mut meter: Option<Meter> = None;
        loop {
            meter.take_if(|meter| !self.watch_until_order(meter, server));
            let Ok((order, _)) = wire::receive(server) else { break };
            match order {
                Order::Start(start) => {
                    drop(wire::send(&self.to_child, &start, self.input.as_ref().map(AsFd::as_fd).as_slice()));
                    meter = Some(Meter::new(&self.setup, platform::Tree::around(self.child), start.timeout));
                }
                Order::Signal(number) => drop(Signal::try_from(number).map(|signal| killpg(self.child, signal))),
            }
        }
        self.end_tree();
    }

    /// The watchdog. It returns true when the server has sent something, and false when the run is over.
    fn watch_until_order(&self, meter: &mut Meter, server: &UnixStream) -> bool {
        while !self.has_exited.load(Ordering::Relaxed) {
            if let Some(limit) = meter.exceeded() {
                self.limit.get_or_init(|| limit);
                self.end_tree();
                break;
            }
            let rest = PollTimeout::try_from(meter.rest() + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
            if poll(&mut [PollFd::new(server.as_fd(), PollFlags::POLLIN)], rest).is_ok_and(|ready| ready > 0) {
                return true;
            }
        }
        false
    }

    /// Returns once every process of the run is gone, so that nothing is written after the server's last look.
    fn reap(&self) -> (Exit, Vec<String>) {
        let (mut exit, mut left_behind) = (Exit::Signal(Signal::SIGKILL as i32), Vec::new());
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((process, status))) if process.as_raw_pid() == self.child.as_raw() => {
                    let signal = status.terminating_signal().map(Exit::Signal);
                    exit = status.exit_status().map(Exit::Code).or(signal).unwrap_or(exit);
                    self.has_exited.store(true, Ordering::Relaxed);
                    if status.exited() && self.has_survivors() {
                        left_behind = platform::Tree::around(self.child).names();
                    }
                    self.end_tree();
                }
                Err(error) if error.raw_os_error() != Errno::EINTR as i32 => return (exit, left_behind),
                _ => {}
            }
        }
    }

    /// Spares most runs the listing of processes. On Linux orphans are our children; on macOS they keep their group.
    fn has_survivors(&self) -> bool {
        let group = rustix::process::Pid::from_raw(self.child.as_raw());
        wait(WaitOptions::NOHANG).is_ok() || group.is_some_and(|group| test_kill_process_group(group).is_ok())
    }

    fn end_tree(&self) {
        // For pid 1 of our own namespace, -1 is exactly the run. Elsewhere seccomp keeps the run in one group.
        let whole_namespace = self.setup.tier == Tier::Namespaces && getpid().as_raw() == 1;
        let _ = if whole_namespace {
            kill(Pid::from_raw(-1), Signal::SIGKILL)
        } else {
            killpg(self.child, Signal::SIGKILL)
        };
    }
}
