//! Plan in, confined child out.
//!
//! Each run has three processes. The server holds a [`Sandbox`]. The *supervisor* is this program started again: it
//! builds the namespaces, reaps, and ends the whole tree when the command exits or the server's socket closes. Its
//! child confines itself, waits for the command and becomes it. Everything up to that wait can be done ahead of a call.
//!
//! `launcher/mod.rs` has the order of confinement, and `linux/` one file for each kernel mechanism.

pub mod canaries;
pub mod closed_folders;
pub mod git_index;
pub mod greeting;
pub mod lock;
pub mod nofollow;
pub mod paths;
pub mod plan;
pub mod seatbelt;
pub mod witness;

mod error;
mod launcher;
mod network;
mod probe;
mod process;
mod refused;
mod scratch;
mod sys;
mod tier;
mod usage;
mod wire;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::process::{Command, ExitCode, Stdio};

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;

pub use error::SetupError;
pub use network::Network;
pub use platform::{confine_self, defeats_grants};
pub use probe::{NoTier, Probe, Support};
pub use process::{Event, Output, Sandbox};
pub use refused::{GitRule, Refused};
pub use scratch::{PrivateFolders, Scratch};
pub use sys::reset_child_signal;
pub use tier::{Capabilities, Tier};
pub use usage::{Limit, Limits};
pub use wire::{Ended, Exit, Serving, Setup, Start};

/// The machine's name in the `namespaces` tier.
pub const HOST_NAME: &str = "ctxbox";

/// `$HOME` in the `namespaces` tier.
pub const PRIVATE_HOME: &str = "/ctxbox-private/home";

/// Runs the hidden mode of this name, if there is one. It must come before any thread starts.
pub fn run_helper(mode: &str, new_witness: witness::NewWitness) -> Option<ExitCode> {
    match mode {
        launcher::SUPERVISE => Some(launcher::supervise(new_witness)),
        #[cfg(target_os = "linux")]
        network::HOLD => Some(linux::network::hold()),
        #[cfg(target_os = "macos")]
        macos::RESUME => Some(launcher::resume()),
        _ => None,
    }
}

/// This program again, in one of its hidden modes, with an empty environment.
pub fn helper_command(mode: &str) -> Command {
    // On Linux this still names the running program after an upgrade has replaced its file.
    let own =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() };
    let mut command = Command::new(own);
    command.arg(mode).env_clear().current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
