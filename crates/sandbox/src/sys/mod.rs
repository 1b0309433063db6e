//! All of ctxbox's `unsafe`: the few calls that nix and rustix do not offer safely.

#![allow(unsafe_code)]

use std::io;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid};

/// The child's id in the parent, and `None` in the child. Only helper modes call this, before they start a thread.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the process has one thread, so no lock or allocator state is held by a thread that the child lacks.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// An ignored SIGCHLD, inherited from a client, would make every wait for a child fail.
pub fn reset_child_signal() {
    reset(Signal::SIGCHLD);
}

/// Ignored signals and the mask survive exec, and would change how the user's program behaves.
pub(super) fn reset_signals() -> io::Result<()> {
    Signal::iterator().filter(|signal| *signal != Signal::SIGPIPE).for_each(reset);
    Ok(SigSet::empty().thread_set_mask()?)
}

fn reset(which: Signal) {
    // SAFETY: the default action runs none of our code. It fails only for SIGKILL and SIGSTOP, which are never changed.
    let _ = unsafe { signal(which, SigHandler::SigDfl) };
}

/// The first thing a helper does, before it opens anything.
pub(super) fn close_inherited_descriptors() -> io::Result<()> {
    let listing = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let names = std::fs::read_dir(listing)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    for descriptor in names.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|number| *number > 2) {
        // SAFETY: nothing in this process owns a descriptor above 2 yet. The listing's own is closed already.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

#[cfg(target_os = "linux")]
pub(super) use linux::*;

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "macos")]
pub(super) use macos::*;

#[cfg(target_os = "macos")]
mod macos;
