//! The `seatbelt` tier. It is type-checked for macOS, and has not been run there.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::Pid;

use super::error::{During, Result, Step};
use super::usage::{TreeUsage, Unnamed};
use super::{Limit, Setup, SetupError, Tier, seatbelt};
use crate::Limits;

pub(super) use crate::sys::arguments_and_environment as environment_of;

pub(super) const TIERS: &[Tier] = &[Tier::Seatbelt];
pub(super) const RESUME: &str = "__resume";

pub(super) fn landlock_abi() -> Result<u8> {
    Ok(0)
}

/// The code sees the host's own file system, so a hidden file fails to open and needs no watching.
pub(super) struct View {
    profile: PathBuf,
}

/// Arguments may have only 1 MiB in all, so the profile goes in a file, beside code's folders and out of its reach.
fn profile_file(setup: &Setup) -> PathBuf {
    setup.private.run.with_file_name(format!("profile-{}.sb", std::process::id()))
}

fn own_program() -> Result<PathBuf> {
    std::env::current_exe().and_then(|program| program.canonicalize()).during(Step::Seatbelt)
}

pub(super) const HAS_BROKER: bool = false;

/// Seatbelt applies each rule when the act happens, so only the ending of the run is left to do.
pub(super) struct Enforcer {
    profile: PathBuf,
}

impl Enforcer {
    pub fn new(setup: &Setup) -> Result<Self> {
        let (profile, text) = (profile_file(setup), seatbelt::profile(setup, &own_program()?).during(Step::Seatbelt)?);
        std::fs::write(&profile, text).during_at(Step::Seatbelt, &profile)?;
        Ok(Self { profile })
    }

    pub fn confine_supervisor(&self, _: &Setup, _: Option<BorrowedFd>) -> Result<()> {
        Ok(())
    }

    pub fn adopt(&self, _: Pid) -> Result<()> {
        Ok(())
    }

    pub fn start_broker(&mut self, _: &Setup, _: OwnedFd, _: Option<&OwnedFd>) -> Result<()> {
        Err(Step::Broker.error("macOS has none"))
    }

    pub fn admit(&self, _: std::sync::Arc<dyn crate::witness::Witness>) {}

    pub fn witness(&self) -> Option<&dyn crate::witness::Witness> {
        None
    }

    pub fn tick(&self) {}

    pub fn end_tree(&self, command: Pid) {
        let _ = nix::sys::signal::killpg(command, nix::sys::signal::Signal::SIGKILL);
        drop(std::fs::remove_file(&self.profile));
    }

    pub fn refused(&self, _: &Setup, _: &View) -> Vec<crate::Refused> {
        Vec::new()
    }
}

pub(super) fn isolate(setup: &Setup, _: Vec<OwnedFd>) -> Result<View> {
    Ok(View { profile: profile_file(setup) })
}

/// macOS has no capabilities, and Seatbelt refuses set-user-id programs.
pub(super) fn drop_privileges() -> Result<()> {
    Ok(())
}

/// The profile gives code no way to a process outside it.
pub(super) fn become_untraceable() -> Result<()> {
    Ok(())
}

/// Returns only on failure: `sandbox-exec` starts this program again inside the profile, with the socket as its input.
pub(super) fn confine(_: &Setup, view: &View, _: Option<BorrowedFd>, supervisor: &UnixStream) -> Result<()> {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.arg("-f").arg(&view.profile).arg("--").arg(own_program()?).arg(RESUME);
    let socket = OwnedFd::from(supervisor.try_clone().during(Step::Seatbelt)?);
    Err(Step::Seatbelt.error(command.stdin(socket).exec()))
}

/// Seatbelt's rules name paths, so they hold on any file system.
pub fn defeats_grants(_folder: &std::path::Path) -> bool {
    false
}

/// A running process cannot be put in a profile with `sandbox-exec`, so it only loses the right to new descriptors.
pub fn confine_self() -> std::result::Result<(), SetupError> {
    use rustix::process::{Resource, Rlimit, setrlimit};
    [Resource::Nofile, Resource::Nproc]
        .into_iter()
        .try_for_each(|limit| setrlimit(limit, Rlimit { current: Some(0), maximum: Some(0) }))
        .during(Step::Limits)
}

pub(super) enum Cgroup {}

impl Cgroup {
    pub fn is_delegated() -> bool {
        false
    }

    pub fn holding(_: u32, _: &Limits) -> Option<Self> {
        None
    }

    pub fn limit_reached(&self) -> Option<Limit> {
        match *self {}
    }
}

/// The command's process group.
pub(super) struct Tree(Pid);

impl Tree {
    pub fn around(command: Pid) -> Self {
        Self(command)
    }

    fn column(&self, name: &str) -> String {
        let listing = Command::new("/bin/ps").args(["-o", name, "-g", &self.0.to_string()]).output();
        String::from_utf8_lossy(&listing.map(|output| output.stdout).unwrap_or_default()).into_owned()
    }

    pub fn states(&mut self) -> Vec<(String, char)> {
        let (names, states) = (self.column("ucomm="), self.column("state="));
        let states = states.lines().filter_map(|state| state.trim().chars().next());
        names.lines().map(|name| name.trim().to_owned()).zip(states).collect()
    }

    pub fn measure(&mut self, _: u64) -> TreeUsage {
        let sizes: Vec<u64> =
            self.column("rss=").split_whitespace().filter_map(|kibibytes| kibibytes.parse().ok()).collect();
        TreeUsage { tasks: sizes.len() as u64, memory_bytes: sizes.iter().sum::<u64>() << 10 }
    }

    pub fn unnamed_files(&self) -> Unnamed {
        Unnamed::default()
    }
}
