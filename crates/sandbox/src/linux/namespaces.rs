//! User, mount, pid, ipc, uts and network namespaces.

use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{getegid, geteuid, sethostname};

use crate::error::{During, Result, Step};
use crate::{HOST_NAME, sys};

/// Joins the session's network if given one. The run's own user namespace is a child of the one that owns that network,
/// so even the launcher has no power over it, and the kernel counts this run's processes apart.
pub(super) fn enter(network: Vec<OwnedFd>) -> Result<()> {
    if let [user, network] = network.as_slice() {
        setns(user, CloneFlags::CLONE_NEWUSER).during(Step::UserNamespace)?;
        setns(network, CloneFlags::CLONE_NEWNET).during(Step::Network)?;
    }
    enter_user_namespace()?;
    if network.is_empty() {
        enter_empty_network()?;
    }
    let others =
        CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS;
    unshare(others).during(Step::Namespaces)?;
    sethostname(HOST_NAME).during(Step::Namespaces)
}

/// The user keeps their ids, so files and tools see the same owner inside and out.
pub(super) fn enter_user_namespace() -> Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER).during(Step::UserNamespace)?;
    // user_namespaces(7): an unprivileged process must give up setgroups before it may map its group.
    let maps = [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ];
    maps.iter()
        .try_for_each(|(file, text)| std::fs::write(format!("/proc/self/{file}"), text).during_at(Step::IdMaps, file))
}

pub(super) fn enter_empty_network() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET).during(Step::Network)?;
    let socket = std::os::unix::net::UnixDatagram::unbound().during(Step::Network)?;
    sys::bring_loopback_up(socket.as_fd()).during(Step::Network)
}

/// Only a child enters a new pid namespace. This returns in that child, while the parent waits for it and exits.
pub(super) fn continue_as_init() -> Result<()> {
    if let Some(init) = sys::fork().during(Step::Namespaces)? {
        let _ = nix::sys::wait::waitpid(init, None);
        std::process::exit(0);
    }
    // The server's socket is the lifeline. This covers a parent that is killed on its own.
    prctl::set_pdeathsig(Signal::SIGKILL).during(Step::Namespaces)
}
