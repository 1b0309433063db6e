//! The trusted steps between the server and the user's code. They carry out a [`Setup`] and decide nothing.

mod child;
mod supervisor;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::error::{During, Result, Step};
use super::wire::{self, Ready, Setup};
use super::witness::NewWitness;
use super::{platform, sys};
use supervisor::Supervisor;

pub(super) const SUPERVISE: &str = "__supervise";

pub(super) fn supervise(new_witness: NewWitness) -> ExitCode {
    let Ok(server) = sys::close_inherited_descriptors().and_then(|()| wire::socket_on_stdin()) else {
        return ExitCode::FAILURE;
    };
    match launch(&server) {
        Ok(supervisor) => supervisor.run(server, new_witness),
        Err(error) => report_failure(&server, error),
    }
}

/// The whole order of confinement. It returns in the supervisor; its child goes on to become the command.
fn launch(server: &UnixStream) -> Result<Supervisor> {
    sys::reset_signals().during(Step::Launch)?;
    let ((setup, has_input), mut descriptors): ((Setup, bool), Vec<OwnedFd>) =
        wire::receive(server).during(Step::Launch)?;
    let input = if has_input { descriptors.pop() } else { None };

    let enforcer = platform::Enforcer::new(&setup)?;
    // Namespaces and the root, where the tier has them. From here on this process is pid 1 of the new tree.
    let view = platform::isolate(&setup, descriptors)?;
    platform::drop_privileges()?;
    enforcer.confine_supervisor(&setup, input.as_ref().map(AsFd::as_fd))?;

    let (to_child, to_supervisor) = UnixStream::pair().during(Step::Launch)?;
    if let Some(child) = sys::fork().during(Step::Launch)? {
        drop(to_supervisor);
        platform::become_untraceable()?;
        enforcer.adopt(child)?;
        return Ok(Supervisor {
            child,
            to_child,
            input,
            view,
            setup,
            enforcer,
            limit: OnceLock::new(),
            is_ending: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
        });
    }
    drop(to_child);
    // A session of its own takes the terminal away and gives the tree one process group.
    let confined = nix::unistd::setsid()
        .during(Step::Launch)
        .and_then(|_| set_limits(&setup))
        // Landlock and then seccomp, which forbids the calls made so far; or Seatbelt.
        .and_then(|()| platform::confine(&setup, &view, input.as_ref().map(AsFd::as_fd), &to_supervisor));
    match confined {
        Ok(()) => child::become_command(&to_supervisor),
        Err(error) => drop(report_failure(&to_supervisor, error)),
    }
    std::process::exit(127)
}

/// Where the child carries on after `sandbox-exec` has started this program again.
#[cfg(target_os = "macos")]
pub(super) fn resume() -> ExitCode {
    wire::socket_on_stdin().iter().for_each(child::become_command);
    ExitCode::FAILURE
}

fn report_failure(socket: &UnixStream, error: super::SetupError) -> ExitCode {
    drop(wire::send(socket, &Ready::Err(error), &[]));
    ExitCode::FAILURE
}

fn set_limits(setup: &Setup) -> Result<()> {
    let lower = |resource, limit: u64| {
        let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })
    };
    // Linux ignores a limit of 0 when cores are piped to a program of the host, and takes 1 to mean none at all.
    lower(Resource::Core, u64::from(cfg!(target_os = "linux"))).during(Step::Limits)?;
    lower(Resource::Fsize, u64::from(setup.limits.scratch_mb) << 20).during(Step::Limits)?;
    // Only in a user namespace of its own does this count the run's processes and not all of the user's.
    if setup.tier == super::Tier::Namespaces {
        // It lies above a cgroup's limit, as only that one records that it was reached.
        lower(Resource::Nproc, super::usage::hard_process_limit(&setup.limits) + 8).during(Step::Limits)?;
    }
    Ok(())
}
