//! The server's end of one sandbox.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::error::{During, Result, Step};
use super::platform::Cgroup;
use super::wire::{self, Ended, Exit, Order, Ready, Setup, Start};
use super::{Limit, Network, Tier, helper_command, launcher};

/// Set-up takes milliseconds. This only turns a hung file system into an error.
const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 64 << 10;

/// Where the command's streams go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// Output arrives as events, and input is empty.
    Captured,
    /// The same, with both streams as stdout, in the exact order they were written.
    Merged,
    /// Output arrives as events, and input is this process's.
    CapturedWithInput,
    /// The same, with both streams as stdout.
    MergedWithInput,
    /// All three streams are this process's.
    Inherited,
}

pub enum Event<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    /// Nothing happened in time.
    Quiet,
    /// Every process is gone, and all output has been delivered.
    Ended(Ended),
}

/// Dropping it ends everything inside.
pub struct Sandbox {
    pub setup: Setup,
    pub output: Output,
    socket: UnixStream,
    supervisor: Option<Child>,
    /// The command's process group, once known, in tiers where it shares our process ids.
    group: Option<Pid>,
    is_ready: bool,
    pipes: [Option<io::PipeReader>; 2],
    read_stdout_last: bool,
    buffer: Vec<u8>,
    ended: Option<Ended>,
    cgroup: Option<Cgroup>,
}

impl Sandbox {
    /// Begins the set-up, which goes on while the caller does other things. Without a `network`, the run gets its own.
    pub fn prepare(setup: Setup, network: Option<&Network>, output: Output) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair().during(Step::Launch)?;
        let mut command = helper_command(launcher::SUPERVISE);
        let pipes = connect_streams(&mut command, output).during(Step::Launch)?;
        // In a group of its own, the supervisor is spared the terminal's signals, which the server passes on.
        let supervisor = command.stdin(OwnedFd::from(theirs)).process_group(0).spawn().during(Step::Launch)?;
        drop(command);
        let id = supervisor.id();
        let mut sandbox = Self {
            setup,
            output,
            socket,
            supervisor: Some(supervisor),
            group: None,
            is_ready: false,
            pipes,
            read_stdout_last: false,
            buffer: Vec::new(),
            ended: None,
            cgroup: None,
        };
        // The supervisor starts nothing until it has the set-up, so the whole tree is born in the group.
        sandbox.cgroup = Cgroup::holding(id, &sandbox.setup.limits);

        let (stdin, has_input) = (io::stdin(), !matches!(output, Output::Captured | Output::Merged));
        let mut descriptors: Vec<BorrowedFd> = network.map(Network::namespaces).into_iter().flatten().collect();
        descriptors.extend(has_input.then(|| stdin.as_fd()));
        wire::send(&sandbox.socket, &(&sandbox.setup, has_input), &descriptors).during(Step::Launch)?;
        Ok(sandbox)
    }

    /// Waits until the child is confined.
    pub fn wait_ready(&mut self) -> Result<()> {
        if !self.is_ready {
            self.socket.set_read_timeout(Some(SETUP_TIMEOUT)).during(Step::Launch)?;
            let child = wire::receive::<Ready>(&self.socket).during(Step::Launch)?.0?;
            self.group = (self.setup.tier != Tier::Namespaces).then_some(Pid::from_raw(child));
            self.is_ready = true;
        }
        Ok(())
    }

    pub fn start(&mut self, start: Start) -> Result<()> {
        self.start_witnessed(start, None)
    }

    /// Starts a command that waits for its input. The run, with its limits, begins when [`Self::start`] sends that.
    pub fn start_ahead(&mut self, start: Start) -> Result<()> {
        self.wait_ready()?;
        wire::send(&self.socket, &Order::StartAhead(start), &[]).during(Step::Launch)
    }

    /// Whether the command has neither printed anything nor ended.
    pub fn is_silent(&self) -> bool {
        self.readable(Duration::ZERO).is_ok_and(|sources| sources == [false; 3])
    }

    /// The supervisor makes its [witness](crate::witness) from the orders and the file. Code gets neither.
    pub fn start_witnessed(&mut self, start: Start, witness: Option<(&[u8], Option<BorrowedFd>)>) -> Result<()> {
        self.wait_ready()?;
        let (orders, file) = witness.unzip();
        let order = Order::Start(start, orders.map(Into::into));
        wire::send(&self.socket, &order, file.flatten().as_slice()).during(Step::Launch)
    }

    pub fn signal(&self, number: i32) {
        drop(wire::send(&self.socket, &Order::Signal(number), &[]));
    }

    /// Ends the run. [`Event::Ended`] follows.
    pub fn stop(&self) {
        drop(self.socket.shutdown(Shutdown::Write));
        self.end_group();
    }

    /// Below Landlock ABI 6 code can stop or kill the supervisor, so the server does not rely on it alone.
    fn end_group(&self) {
        if let Some(group) = self.group {
            let _ = killpg(group, Signal::SIGKILL);
            let _ = killpg(Pid::from_raw(self.supervisor_id().cast_signed()), Signal::SIGCONT);
        }
    }

    fn supervisor_id(&self) -> u32 {
        self.supervisor.as_ref().expect("the supervisor is only taken on drop").id()
    }

    /// The limit that the kernel has enforced, where a cgroup records it.
    pub fn limit_enforced(&self) -> Option<Limit> {
        self.cgroup.as_ref()?.limit_reached()
    }

    pub fn next(&mut self, timeout: Duration) -> io::Result<Event<'_>> {
        loop {
            let timeout = if self.ended.is_some() { Duration::ZERO } else { timeout };
            let [stdout, stderr, report] = self.readable(timeout)?;
            // The report comes first, or a flood of output could keep it waiting. What is in the pipes stays there.
            if report {
                self.ended = Some(self.receive_report());
                continue;
            }
            if !stdout && !stderr {
                return Ok(self.ended.take().map_or(Event::Quiet, Event::Ended));
            }
            // Stdout goes first, as an error usually follows what was printed, but it may not starve stderr.
            let stream = usize::from(stderr && (!stdout || self.read_stdout_last));
            self.read_stdout_last = stream == 0;
            self.buffer.resize(READ_BYTES, 0);
            let count = self.pipes[stream].as_mut().map_or(Ok(0), |pipe| pipe.read(&mut self.buffer))?;
            match (count, stream) {
                (0, _) => self.pipes[stream] = None,
                (_, 0) => return Ok(Event::Stdout(&self.buffer[..count])),
                _ => return Ok(Event::Stderr(&self.buffer[..count])),
            }
        }
    }

    /// Whether stdout, stderr and the supervisor each have something to read.
    fn readable(&self, timeout: Duration) -> io::Result<[bool; 3]> {
        let [stdout, stderr] = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
        let sources = [stdout, stderr, self.ended.is_none().then(|| self.socket.as_fd())];
        let mut polled: Vec<_> =
            sources.iter().flatten().map(|source| PollFd::new(*source, PollFlags::POLLIN)).collect();
        // Rounded down to whole milliseconds, the last of them would be spent asking again and again.
        let wait = PollTimeout::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(PollTimeout::MAX);
        match poll(&mut polled, wait) {
            Err(nix::errno::Errno::EINTR) if self.ended.is_none() => return Ok([false; 3]),
            Err(nix::errno::Errno::EINTR) => return self.readable(timeout),
            polled => polled?,
        };
        let mut results = polled.iter().map(|source| source.any().unwrap_or(true));
        Ok(sources.map(|source| source.and_then(|_| results.next()).unwrap_or(false)))
    }

    fn receive_report(&mut self) -> Ended {
        let report = wire::receive(&self.socket).map(|(ended, _)| ended).unwrap_or_else(|_| {
            self.end_group();
            Ended::by(Exit::Signal(Signal::SIGKILL as i32))
        });
        // The group is empty now, and its id may be given to another.
        self.group = None;
        report
    }
}

fn connect_streams(command: &mut Command, output: Output) -> io::Result<[Option<io::PipeReader>; 2]> {
    if output == Output::Inherited {
        command.stdout(Stdio::inherit()).stderr(Stdio::inherit());
        return Ok([None, None]);
    }
    let (stdout, writer) = io::pipe()?;
    if matches!(output, Output::Merged | Output::MergedWithInput) {
        command.stderr(writer.try_clone()?).stdout(writer);
        return Ok([Some(stdout), None]);
    }
    let (stderr, error_writer) = io::pipe()?;
    command.stdout(writer).stderr(error_writer);
    Ok([Some(stdout), Some(stderr)])
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop();
        let (supervisor, cgroup) = (self.supervisor.take(), self.cgroup.take());
        // The kernel takes a while to undo the mounts, and no reply need wait for that.
        let reap = move || drop((supervisor.map(|mut supervisor| supervisor.wait()), cgroup));
        drop(std::thread::Builder::new().stack_size(64 << 10).spawn(reap));
    }
}
