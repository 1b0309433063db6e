//! All of the crate's `unsafe`: the few calls that nix and rustix do not offer safely.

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
mod linux {
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd};

    use nix::errno::Errno;

    const LANDLOCK_CREATE_RULESET_VERSION: libc::c_uint = 1;

    /// Asks the kernel itself, since the list of security modules is often missing or hidden.
    pub fn landlock_abi() -> io::Result<u8> {
        let no_ruleset = std::ptr::null::<u8>();
        // SAFETY: with this flag the kernel requires a null pointer and a size of 0, and reads no memory.
        let version = unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, no_ruleset, 0_usize, LANDLOCK_CREATE_RULESET_VERSION)
        };
        Ok(u8::try_from(Errno::result(version)?).unwrap_or(u8::MAX))
    }

    /// Sets `MOUNT_ATTR_*` flags on a mount, and on those below it if `recursive`.
    pub fn restrict_mount(mount: BorrowedFd, attributes: u64, recursive: bool) -> io::Result<()> {
        let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
        let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
        // SAFETY: the kernel only reads the empty path and `change`, whose true size it is given; both outlive the call.
        let result = unsafe {
            let size = size_of_val(&change);
            libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &raw const change, size)
        };
        Ok(Errno::result(result).map(drop)?)
    }

    /// `socket` is any socket in the network namespace.
    pub fn bring_loopback_up(socket: BorrowedFd) -> io::Result<()> {
        let mut name = [0; libc::IFNAMSIZ];
        name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short };
        let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
        // SAFETY: SIOCSIFFLAGS reads one `ifreq`, of which it uses the terminated name and the flags (netdevice(7)).
        let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) };
        Ok(Errno::result(result).map(drop)?)
    }
}
