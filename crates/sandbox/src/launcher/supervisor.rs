//! Stays beside the command: passes on orders, enforces the limits, reaps orphans, and leaves nothing behind.

use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, test_kill_process_group, wait};

use crate::error::Step;
use crate::usage::Meter;
use crate::wire::{self, Ended, Exit, Order, Ready};
use crate::witness::NewWitness;
use crate::{Limit, Setup, Tier, platform};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const TICK: Duration = Duration::from_millis(20);
/// How long the command's other processes get to end by themselves while all of them sleep, and while any works.
const GRACE: [Duration; 2] = [Duration::from_millis(40), Duration::from_millis(500)];

pub(super) struct Supervisor {
    pub child: Pid,
    pub to_child: UnixStream,
    pub input: Option<OwnedFd>,
    pub view: platform::View,
    pub setup: Setup,
    /// The limit at which the run was ended.
    pub limit: OnceLock<Limit>,
    pub enforcer: platform::Enforcer,
    /// The run's processes have been told to die.
    pub is_ending: AtomicBool,
    /// The last of them is gone.
    pub is_over: AtomicBool,
}

impl Supervisor {
    /// Starts the broker if the child sends a listener, and returns once the child is confined.
    fn wait_for_child(&mut self) -> Ready {
        let step = if self.setup.tier == Tier::Seatbelt { Step::Seatbelt } else { Step::Launch };
        loop {
            let lost = |_| step.error("the child ended before it was confined");
            let (ready, mut descriptors) = wire::receive::<Ready>(&self.to_child).map_err(lost)?;
            let Some(listener) = descriptors.pop() else { return ready };
            self.enforcer.start_broker(&self.setup, listener, self.input.as_ref())?;
        }
    }

    pub fn run(mut self, server: UnixStream, new_witness: NewWitness) -> ExitCode {
        let ready = self.wait_for_child();
        let shared = Arc::new((self, server));
        let listener = shared.clone();
        let listening = std::thread::Builder::new().spawn(move || listener.0.obey(&listener.1, new_witness));
        let (supervisor, server) = &*shared;
        let ready =
            ready.and_then(|child| listening.as_ref().map(|_| child).map_err(|error| Step::Launch.error(error)));
        if wire::send(server, &ready, &[]).is_err() || ready.is_err() {
            supervisor.end_tree();
            return ExitCode::FAILURE;
        }
        let (exit, left_behind) = supervisor.reap();
        let exit = wire::receive(&supervisor.to_child).map_or(exit, |(not_started, _)| not_started);
        supervisor.is_over.store(true, Ordering::Relaxed);
        let (limit, refused) =
            (supervisor.limit.get().copied(), supervisor.enforcer.refused(&supervisor.setup, &supervisor.view));
        let unwitnessed = supervisor.enforcer.witness().and_then(|witness| witness.finish());
        drop(wire::send(server, &Ended { limit, left_behind, refused, unwitnessed, ..Ended::by(exit) }, &[]));
        // Exiting undoes the mounts, which would compete with the reply. The server closes the socket when it is time.
        if supervisor.setup.tier == Tier::Namespaces {
            drop(listening.map(|listener| listener.join()));
        }
        ExitCode::SUCCESS
    }

    /// The socket is the lifeline: it closes when the server cancels the run, and when the server dies in any way.
    fn obey(&self, server: &UnixStream, new_witness: NewWitness) {
        let (mut meter, mut to_command): (Option<Meter>, _) = (None, None);
        loop {
            meter.take_if(|meter| !self.watch_until_order(meter, server));
            let Ok((order, mut files)) = wire::receive(server) else { break };
            match order {
                Order::StartAhead(start) => {
                    let Ok((input, writer)) = std::io::pipe() else { break };
                    drop(wire::send(&self.to_child, &start, &[input.as_fd()]));
                    to_command = Some(writer);
                }
                Order::Start(start, orders) => {
                    if let Some(witness) = orders.and_then(|orders| new_witness(&orders, files.pop().map(Into::into))) {
                        self.enforcer.admit(witness);
                    }
                    drop(match to_command.take() {
                        Some(mut writer) => writer.write_all(&start.awaited),
                        None => wire::send(&self.to_child, &start, self.input.as_ref().map(AsFd::as_fd).as_slice()),
                    });
                    meter = Some(Meter::new(&self.setup, platform::Tree::around(self.child), start.timeout));
                }
                Order::Signal(number) => drop(Signal::try_from(number).map(|signal| killpg(self.child, signal))),
            }
        }
        while !self.is_over.load(Ordering::Relaxed) {
            self.end_tree();
            std::thread::sleep(TICK / 4);
        }
    }

    /// The watchdog. It returns true when the server has sent something, and false when the run is over.
    fn watch_until_order(&self, meter: &mut Meter, server: &UnixStream) -> bool {
        while !self.is_over.load(Ordering::Relaxed) {
            if self.is_ending.load(Ordering::Relaxed) {
                // A process may have changed its group just as the groups were killed.
                self.end_tree();
            } else if let Some(limit) = meter.exceeded() {
                self.limit.get_or_init(|| limit);
                self.end_tree();
            }
            self.enforcer.tick();
            let rest = if self.is_ending.load(Ordering::Relaxed) { TICK } else { meter.rest().min(TICK) };
            let rest = PollTimeout::try_from(rest + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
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
                    if status.exited() {
                        left_behind = self.survivors();
                    }
                    self.end_tree();
                }
                Err(error) if error.raw_os_error() != Errno::EINTR as i32 => return (exit, left_behind),
                _ => {}
            }
        }
    }

    /// The names of the processes that outlive the command. A worker pool's helper or a `>(tee log)` is about to end.
    fn survivors(&self) -> Vec<String> {
        let (ended, mut last_at_work) = (Instant::now(), Instant::now());
        while self.has_survivors() {
            let alive = platform::Tree::around(self.child).states();
            if alive.iter().any(|(_, state)| "RD".contains(*state)) {
                last_at_work = Instant::now();
            }
            if last_at_work.elapsed() > GRACE[0] || ended.elapsed() > GRACE[1] {
                return alive.into_iter().filter(|(_, state)| *state != 'Z').map(|(name, _)| name).collect();
            }
            std::thread::sleep(TICK / 10);
        }
        Vec::new()
    }

    /// Spares most runs the listing of processes. On Linux orphans are our children; on macOS they keep their group.
    fn has_survivors(&self) -> bool {
        let group = rustix::process::Pid::from_raw(self.child.as_raw());
        wait(WaitOptions::NOHANG).is_ok() || group.is_some_and(|group| test_kill_process_group(group).is_ok())
    }

    fn end_tree(&self) {
        self.is_ending.store(true, Ordering::Relaxed);
        self.enforcer.end_tree(self.child);
    }
}
