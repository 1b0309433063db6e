//! The `seatbelt` tier. It is type-checked for macOS, and has not been run there.

use std::ffi::OsString;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::Pid;

use super::error::{During, Result, Step};
use super::seatbelt::Profile;
use super::usage::{TreeUsage, Unnamed};
use super::{Limit, Setup, SetupError, Tier};
use crate::Limits;

pub(super) const TIERS: &[Tier] = &[Tier::Seatbelt];
pub(super) const RESUME: &str = "__resume";

pub(super) fn landlock_abi() -> Result<u8> {
    Ok(0)
}

/// The code sees the host's own file system, so a hidden file fails to open and needs no watching.
pub(super) struct View;

pub(super) const HAS_BROKER: bool = false;

/// Seatbelt applies each rule when the act happens, so only the ending of the run is left to do.
pub(super) struct Enforcer;

impl Enforcer {
    pub fn new(_: &Setup) -> Result<Self> {
        Ok(Self)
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

    pub fn tick(&self) {}

    pub fn end_tree(&self, command: Pid) {
        let _ = nix::sys::signal::killpg(command, nix::sys::signal::Signal::SIGKILL);
    }

    pub fn refused(&self, _: &Setup, _: &View) -> Vec<crate::Refused> {
        Vec::new()
    }
}

pub(super) fn isolate(_: &Setup, _: Vec<OwnedFd>) -> Result<View> {
    Ok(View)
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
pub(super) fn confine(setup: &Setup, _: &View, _: Option<BorrowedFd>, supervisor: &UnixStream) -> Result<()> {
    let program = std::env::current_exe().and_then(|program| program.canonicalize()).during(Step::Seatbelt)?;
    let profile = Profile::new(setup, &program);
    let mut command = Command::new("/usr/bin/sandbox-exec");
    for (at, path) in profile.parameters.iter().enumerate() {
        let mut definition = OsString::from(format!("-DP{at}="));
        definition.push(path);
        command.arg(definition);
    }
    let socket = OwnedFd::from(supervisor.try_clone().during(Step::Seatbelt)?);
    Err(Step::Seatbelt.error(command.args(["-p", &profile.text, "--"]).arg(program).arg(RESUME).stdin(socket).exec()))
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
