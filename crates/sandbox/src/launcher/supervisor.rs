//! Stays beside the command: passes on orders, reaps orphans, and leaves nothing behind.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpid};
use rustix::process::{WaitOptions, wait};

use crate::error::Step;
use crate::wire::{self, Ended, Exit, Order, Ready};
use crate::{Tier, platform};

pub(super) struct Supervisor {
    pub child: Pid,
    pub to_child: UnixStream,
    pub input: Option<OwnedFd>,
    pub view: platform::View,
    pub tier: Tier,
}

impl Supervisor {
    pub fn run(self, server: UnixStream) -> ExitCode {
        let step = if self.tier == Tier::Seatbelt { Step::Seatbelt } else { Step::Launch };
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
        let exit = supervisor.reap();
        let exit = wire::receive(&supervisor.to_child).map_or(exit, |(not_started, _)| not_started);
        drop(wire::send(server, &Ended { exit, opened: supervisor.view.opened_masks() }, &[]));
        // Exiting undoes the mounts, which would compete with the reply. The server closes the socket when it is time.
        if supervisor.tier == Tier::Namespaces {
            drop(listening.map(|listener| listener.join()));
        }
        ExitCode::SUCCESS
    }

    /// The socket is the lifeline: it closes when the server cancels the run, and when the server dies in any way.
    fn obey(&self, server: &UnixStream) {
        while let Ok((order, _)) = wire::receive(server) {
            match order {
                Order::Start(start) => {
                    drop(wire::send(&self.to_child, &start, self.input.as_ref().map(AsFd::as_fd).as_slice()));
                }
                Order::Signal(number) => drop(Signal::try_from(number).map(|signal| killpg(self.child, signal))),
            }
        }
        self.end_tree();
    }

    /// Returns once every process of the run is gone, so that nothing is written after the server's last look.
    fn reap(&self) -> Exit {
        let mut exit = Exit::Signal(Signal::SIGKILL as i32);
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((process, status))) if process.as_raw_pid() == self.child.as_raw() => {
                    let signal = status.terminating_signal().map(Exit::Signal);
                    exit = status.exit_status().map(Exit::Code).or(signal).unwrap_or(exit);
                    self.end_tree();
                }
                Err(error) if error.raw_os_error() != Errno::EINTR as i32 => return exit,
                _ => {}
            }
        }
    }

    fn end_tree(&self) {
        // For pid 1 of our own namespace, -1 is exactly the run. Elsewhere seccomp keeps the run in one group.
        let whole_namespace = self.tier == Tier::Namespaces && getpid().as_raw() == 1;
        let _ = if whole_namespace {
            kill(Pid::from_raw(-1), Signal::SIGKILL)
        } else {
            killpg(self.child, Signal::SIGKILL)
        };
    }
}
