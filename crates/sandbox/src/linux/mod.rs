//! The `namespaces` and `landlock` tiers, one file for each kernel mechanism.

pub(super) mod network;

pub(super) mod listeners;

mod broker;
mod cgroup;
mod enforcer;
mod fixtures;
mod groups;
mod landlock;
mod masks;
mod matches;
mod mounts;
mod namespaces;
mod root;
mod seccomp;
mod shares;
mod tree;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use caps::CapSet;
use nix::sys::prctl;

pub(super) use cgroup::Cgroup;
pub(super) use enforcer::Enforcer;
pub(super) use root::View;
pub use shares::defeats_grants;
pub(super) use tree::Tree;

use super::error::{During, Result, Step};
use super::wire::{self, Ready};
use super::{Setup, SetupError, Tier, sys};

/// From the strongest.
pub(super) const TIERS: &[Tier] = &[Tier::Namespaces, Tier::Landlock];

pub(super) const HAS_BROKER: bool = true;

pub(super) fn landlock_abi() -> Result<u8> {
    sys::landlock_abi().during(Step::Landlock)
}

/// `network` holds the session's namespaces, if the run is to join them.
pub(super) fn isolate(setup: &Setup, network: Vec<OwnedFd>) -> Result<View> {
    if setup.tier != Tier::Namespaces {
        // Orphans come to the supervisor, which can then wait until the last is gone.
        prctl::set_child_subreaper(true).during(Step::Launch)?;
        return Ok(View::default());
    }
    namespaces::enter(network)?;
    namespaces::continue_as_init()?;
    root::build(&setup.for_kernel())
}

pub(super) fn drop_privileges() -> Result<()> {
    // Emptying the bounding set takes CAP_SETPCAP. Without it, no_new_privs keeps exec from granting anything.
    if caps::has_cap(None, CapSet::Effective, caps::Capability::CAP_SETPCAP).during(Step::Capabilities)? {
        caps::clear(None, CapSet::Bounding).during(Step::Capabilities)?;
    }
    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set).during(Step::Capabilities)?;
    }
    prctl::set_no_new_privs().during(Step::Capabilities)
}

/// The supervisor has no seccomp filter, so code must not be able to borrow its memory or descriptors.
pub(super) fn become_untraceable() -> Result<()> {
    prctl::set_dumpable(false).during(Step::Launch)
}

pub(super) fn confine(setup: &Setup, view: &View, input: Option<BorrowedFd>, supervisor: &UnixStream) -> Result<()> {
    landlock::restrict_command(&setup.for_kernel(), view, input)?;
    seccomp::restrict(seccomp::Layers::of(setup), |recorded| {
        let listener = broker::install_filter(setup, recorded)?;
        wire::send(supervisor, &Ready::Ok(0), &[listener.as_fd()]).during(Step::Broker)
    })
}

/// Leaves this process its open descriptors and nothing else: no file, no socket, no other process.
pub fn confine_self() -> std::result::Result<(), SetupError> {
    drop_privileges()?;
    let abi = landlock_abi()?;
    landlock::refuse_everything(abi)?;
    let landlock_abi = abi.min(seccomp::LAST_ABI_WITHOUT_UNIX_RULES);
    seccomp::restrict(seccomp::Layers { namespaces: false, broker: false, landlock_abi, scopes_signals: false }, |_| {
        Ok(())
    })
}

pub(super) fn environment_of(process: i32) -> std::io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{process}/environ"))
}
