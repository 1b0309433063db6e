//! The system call filters: the allow-list in `policy/syscalls.toml`, and the checks on arguments.
//!
//! seccompiler gives a filter one action, so each errno has its own. Where two match, the later one's errno is used
//! (seccomp(2)). The allow-list also shuts out x32 calls, whose numbers it does not hold.

use seccompiler::{SeccompAction, SeccompCmpOp as Op};
use serde::Deserialize;
use syscalls::Sysno;

use super::matches::{Matches, named};
use crate::Setup;
use crate::error::{During, Result, Step};

/// Up to here, Landlock cannot keep a Unix socket from reaching the host's by path.
pub(super) const LAST_ABI_WITHOUT_UNIX_RULES: u8 = 8;
const NAMESPACE_FLAGS: [i32; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];
/// Each names a process in its first argument.
pub(super) const SCHEDULING: &str = "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler";
const F_SETOWN_EX: u64 = 15;
/// FIOSETOWN and SIOCSPGRP.
const OWNER_REQUESTS: [u64; 2] = [0x8901, 0x8902];
/// Joining a multicast or anycast group is announced on the network, whichever device the socket is tied to.
const JOINING_OPTIONS: [(i32, [i32; 4]); 2] = [
    (
        libc::IPPROTO_IP,
        [
            libc::IP_ADD_MEMBERSHIP,
            libc::IP_ADD_SOURCE_MEMBERSHIP,
            libc::MCAST_JOIN_GROUP,
            libc::MCAST_JOIN_SOURCE_GROUP,
        ],
    ),
    (
        libc::IPPROTO_IPV6,
        [libc::IPV6_ADD_MEMBERSHIP, libc::IPV6_JOIN_ANYCAST, libc::MCAST_JOIN_GROUP, libc::MCAST_JOIN_SOURCE_GROUP],
    ),
];
const SOCKET_TYPE_MASK: u64 = 0xf;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
/// The type and number of the Btrfs and bcachefs requests that make, copy, change or destroy a subvolume. A snapshot
/// holds the files behind the masks, and Landlock governs none of these.
const SUBVOLUME_REQUESTS: [u64; 9] = [0x9401, 0x940e, 0x940f, 0x9417, 0x9418, 0x941a, 0x943f, 0xbc10, 0xbc11];
/// Each call that sets a mode, with the place of that argument.
const MODE_SETTERS: [(&str, u8); 4] = [("chmod", 1), ("fchmod", 1), ("fchmodat", 2), ("fchmodat2", 2)];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    allow: Vec<Group>,
    refuse: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    needs: Needs,
    /// The errno is EOPNOTSUPP, not EPERM, where the need is not met.
    #[serde(default)]
    else_unsupported: bool,
    /// The broker does the refusing, so that the reply can name the call.
    #[serde(default)]
    recorded: bool,
    calls: String,
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
enum Needs {
    #[default]
    Nothing,
    Namespaces,
    Broker,
    NamespacesOrBroker,
    NoBroker,
}

/// What the filters depend on.
#[derive(Clone, Copy)]
pub(super) struct Layers {
    pub namespaces: bool,
    pub broker: bool,
    pub landlock_abi: u8,
    pub scopes_signals: bool,
}

impl Layers {
    pub fn of(setup: &Setup) -> Self {
        let (namespaces, scopes_signals) = (setup.capabilities().own_root, setup.scopes_signals());
        Self { namespaces, broker: setup.broker, landlock_abi: setup.landlock_abi, scopes_signals }
    }

    fn meets(self, needs: Needs) -> bool {
        match needs {
            Needs::Nothing => true,
            Needs::Namespaces => self.namespaces,
            Needs::Broker => self.broker,
            Needs::NamespacesOrBroker => self.namespaces || self.broker,
            Needs::NoBroker => !self.broker,
        }
    }
}

fn table() -> Result<Table> {
    toml::from_str(include_str!("../../../../policy/syscalls.toml")).during(Step::Seccomp)
}

/// `start_broker` is given the calls to record. It comes first, as the filters here refuse a second listener.
pub(super) fn restrict(layers: Layers, start_broker: impl FnOnce(Matches) -> Result<()>) -> Result<()> {
    let table = table()?;
    let [mut allowed, mut refused, mut unsupported, mut recorded] = [(); 4].map(|()| Matches::default());
    for group in &table.allow {
        match group.needs {
            needs if layers.meets(needs) => allowed.always(named(&group.calls)),
            Needs::NoBroker => {}
            _ if group.else_unsupported => unsupported.always(named(&group.calls)),
            _ => refused.always(named(&group.calls)),
        }
    }
    for group in &table.refuse {
        let by_broker = group.recorded && layers.broker;
        if by_broker {
            // An errno would take precedence over the notification (seccomp(2)).
            allowed.always(named(&group.calls));
        }
        if by_broker { &mut recorded } else { &mut refused }.always(named(&group.calls));
    }
    for flag in NAMESPACE_FLAGS.map(|flag| u64::from(flag.cast_unsigned())) {
        if layers.broker { &mut recorded } else { &mut refused }
            .when(Sysno::clone, &[(0, Op::MaskedEq(flag), flag)])?;
    }
    refuse_in_every_tier(&mut refused)?;
    if layers.namespaces || layers.broker {
        refuse_rare_sockets(&mut refused)?;
    }
    if !layers.namespaces {
        refuse_changes_to_the_host(&mut refused, layers)?;
    }
    if layers.broker {
        start_broker(recorded)?;
        // Once the broker had gone, code could answer its own calls.
        let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        refused.when(Sysno::seccomp, &[(1, Op::MaskedEq(listens), listens)])?;
        // The broker could not read the memory of a process that did this, so it is only told that it did.
        let mut pretended = Matches::default();
        pretended.when(Sysno::prctl, &[(0, Op::Eq, libc::PR_SET_DUMPABLE as _), (1, Op::Eq, 0)])?;
        pretended.refuse_with(0)?;
    }
    if layers.broker && !layers.namespaces && !layers.scopes_signals {
        // Its target is a descriptor, which code can swap while the broker judges it.
        allowed.never(Sysno::pidfd_send_signal);
    }
    allowed.install(SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS.cast_unsigned()))?;
    refused.refuse_with(libc::EPERM)?;
    if layers.namespaces {
        return Ok(());
    }
    if layers.broker {
        refuse_unseen_traffic(&mut unsupported)?;
    }
    unsupported.refuse_with(libc::EOPNOTSUPP)?;
    // An errno of their own lets the reply tell these from any other refusal.
    sockets_that_reach_the_host(layers)?.map_or(Ok(()), |sockets| sockets.refuse_with(libc::ENETDOWN))
}

fn refuse_in_every_tier(refused: &mut Matches) -> Result<()> {
    // Typing into the user's terminal (CVE-2017-5226).
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        refused.when(Sysno::ioctl, &[(1, Op::Eq, request as _)])?;
    }
    for request in SUBVOLUME_REQUESTS {
        refused.when(Sysno::ioctl, &[(1, Op::MaskedEq(0xffff), request)])?;
    }
    // A set-user-id program would hand the user's rights, which may be root's, to whoever runs it on the host.
    let set_user_id = u64::from(libc::S_ISUID);
    for (call, mode) in MODE_SETTERS.iter().filter_map(|(name, mode)| Some((name.parse().ok()?, *mode))) {
        refused.when(call, &[(mode, Op::MaskedEq(set_user_id), set_user_id)])?;
    }
    Ok(())
}

/// A network namespace does not confine vsock, and the rarer families are mostly attack surface.
fn refuse_rare_sockets(refused: &mut Matches) -> Result<()> {
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    refused.when(Sysno::socket, &families.map(|family| (0, Op::Ne, family as u64)))?;
    // Routing is how programs list their interfaces.
    refused.when(Sysno::socket, &[(0, Op::Eq, libc::AF_NETLINK as u64), (2, Op::Ne, libc::NETLINK_ROUTE as u64)])?;
    refused.when(Sysno::socketpair, &[(0, Op::Ne, libc::AF_UNIX as u64)])
}

/// Landlock governs none of these.
fn refuse_changes_to_the_host(refused: &mut Matches, layers: Layers) -> Result<()> {
    refused.when(Sysno::setpriority, &[(0, Op::Ne, libc::PRIO_PROCESS as _)])?;
    // A file's flags can be changed through a descriptor that is open only for reading.
    let mut requests = vec![libc::FS_IOC_SETFLAGS as _, FS_IOC_FSSETXATTR];
    if layers.broker {
        // The C library then opens the terminal by its name, which the broker serves.
        requests.push(libc::TIOCGPTPEER as _);
    } else {
        // With nobody to tell the run's processes from others, these may name only the caller.
        named(SCHEDULING).try_for_each(|call| refused.when(call, &[(0, Op::Ne, 0)]))?;
        refused.when(Sysno::setpriority, &[(1, Op::Ne, 0)])?;
    }
    if layers.broker && !layers.scopes_signals {
        // These name, in memory, the process that a descriptor's signal goes to.
        requests.extend(OWNER_REQUESTS);
        refused.when(Sysno::fcntl, &[(1, Op::Eq, F_SETOWN_EX)])?;
    }
    requests.into_iter().try_for_each(|request| refused.when(Sysno::ioctl, &[(1, Op::Eq, request)]))
}

/// The ways to put a packet on the network with no call that the broker sees.
fn refuse_unseen_traffic(refused: &mut Matches) -> Result<()> {
    for (level, options) in JOINING_OPTIONS {
        let joins = |option: i32| [(1, Op::Eq, level as u64), (2, Op::Eq, option as u64)];
        options.into_iter().try_for_each(|option| refused.when(Sysno::setsockopt, &joins(option)))?;
    }
    // TCP Fast Open connects on the first send.
    let flag = u64::from(libc::MSG_FASTOPEN.cast_unsigned());
    for (call, flags) in [(Sysno::sendto, 3), (Sysno::sendmsg, 2), (Sysno::sendmmsg, 3)] {
        refused.when(call, &[(flags, Op::MaskedEq(flag), flag)])?;
    }
    refused
        .when(Sysno::setsockopt, &[(1, Op::Eq, libc::IPPROTO_TCP as _), (2, Op::Eq, libc::TCP_FASTOPEN_CONNECT as _)])
}

fn sockets_that_reach_the_host(layers: Layers) -> Result<Option<Matches>> {
    let (mut refused, governs_unix) = (Matches::default(), layers.landlock_abi > LAST_ABI_WITHOUT_UNIX_RULES);
    let unix = |op| (0, op, libc::AF_UNIX as u64);
    if !governs_unix {
        // A datagram can be sent to any path, even from a pair. The kernel reads SOCK_RAW as SOCK_DGRAM here.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            let datagrams = [unix(Op::Eq), (1, Op::MaskedEq(SOCKET_TYPE_MASK), kind as u64)];
            [Sysno::socket, Sysno::socketpair].into_iter().try_for_each(|call| refused.when(call, &datagrams))?;
        }
    }
    if !layers.broker {
        // Landlock's network rules miss MPTCP and `listen` on an unbound socket, so no IP socket may exist at all.
        [Sysno::socket, Sysno::socketpair].into_iter().try_for_each(|call| refused.when(call, &[unix(Op::Ne)]))?;
        refused.always((!governs_unix).then_some(Sysno::socket));
    }
    Ok(Some(refused).filter(|refused| !refused.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn every_listed_call_is_spelt_as_the_kernel_spells_it() {
        let table = table().unwrap();
        let names = table.allow.iter().chain(&table.refuse).flat_map(|group| group.calls.split_whitespace());
        let unknown: Vec<_> = names.filter(|name| name.parse::<Sysno>().is_err()).collect();
        assert_eq!(unknown, ["fstatat"], "that one is aarch64's name for newfstatat");
    }
}
