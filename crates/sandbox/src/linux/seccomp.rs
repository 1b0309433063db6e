//! The system call filters: the allow-list in `policy/syscalls.toml`, and the checks on arguments.
//!
//! seccompiler gives a filter one action, so each errno has its own. Where two match, the later one's errno is used
//! (seccomp(2)). The allow-list also shuts out x32 calls, whose numbers it does not hold.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp as Op, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde::Deserialize;
use syscalls::Sysno;

use crate::Tier;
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
const SOCKET_TYPE_MASK: u64 = 0xf;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
/// The type and number of the Btrfs and bcachefs requests that make, copy, change or destroy a subvolume. A snapshot
/// holds the files behind the masks, and Landlock governs none of these.
const SUBVOLUME_REQUESTS: [u64; 9] = [0x9401, 0x940e, 0x940f, 0x9417, 0x9418, 0x941a, 0x943f, 0xbc10, 0xbc11];
/// Each call that sets a mode, with the place of that argument.
const MODE_SETTERS: [(&str, u8); 4] = [("chmod", 1), ("fchmod", 1), ("fchmodat", 2), ("fchmodat2", 2)];

#[derive(Deserialize)]
struct Table {
    allow: Vec<Group>,
    refuse: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    needs_namespaces: bool,
    /// Without namespaces the errno is EOPNOTSUPP, not EPERM.
    #[serde(default)]
    else_unsupported: bool,
    calls: String,
}

impl Group {
    fn numbers(&self) -> impl Iterator<Item = Sysno> {
        self.calls.split_whitespace().filter_map(|name| name.parse().ok())
    }
}

/// The calls that a filter matches. A call matches if any of its rules does, or always if it has none.
#[derive(Default)]
struct Matches(BTreeMap<i64, Vec<SeccompRule>>);

impl Matches {
    fn always(&mut self, calls: impl IntoIterator<Item = Sysno>) {
        self.0.extend(calls.into_iter().map(|call| (call.id().into(), Vec::new())));
    }

    /// All the conditions must hold. They compare 32 bits, as the kernel does for these arguments (CVE-2019-10063).
    fn when(&mut self, call: Sysno, conditions: &[(u8, Op, u64)]) -> Result<()> {
        let compare = |(index, op, value): &(u8, Op, u64)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), *value)
        };
        let rule = conditions.iter().map(compare).collect::<std::result::Result<_, _>>().and_then(SeccompRule::new);
        self.0.entry(call.id().into()).or_default().push(rule.during(Step::Seccomp)?);
        Ok(())
    }

    fn install(self, matched: SeccompAction, otherwise: SeccompAction) -> Result<()> {
        let architecture = std::env::consts::ARCH.try_into().during(Step::Seccomp)?;
        let filter = SeccompFilter::new(self.0, otherwise, matched, architecture).during(Step::Seccomp)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter).during(Step::Seccomp)?).during(Step::Seccomp)
    }

    fn refuse_with(self, errno: i32) -> Result<()> {
        self.install(SeccompAction::Errno(errno.cast_unsigned()), SeccompAction::Allow)
    }
}

fn table() -> Result<Table> {
    toml::from_str(include_str!("../../../../policy/syscalls.toml")).during(Step::Seccomp)
}

pub(super) fn restrict(tier: Tier, landlock_abi: u8) -> Result<()> {
    let table = table()?;
    let has_namespaces = tier == Tier::Namespaces;
    let (usable, unusable): (Vec<_>, Vec<_>) =
        table.allow.iter().partition(|group| has_namespaces || !group.needs_namespaces);
    let (unsupported, unusable): (Vec<_>, Vec<_>) = unusable.into_iter().partition(|group| group.else_unsupported);

    let mut allowed = Matches::default();
    allowed.always(usable.into_iter().flat_map(Group::numbers));
    allowed.install(SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS.cast_unsigned()))?;

    let mut refused = Matches::default();
    refused.always(table.refuse.iter().chain(unusable).flat_map(Group::numbers));
    for flag in NAMESPACE_FLAGS.map(|flag| u64::from(flag.cast_unsigned())) {
        refused.when(Sysno::clone, &[(0, Op::MaskedEq(flag), flag)])?;
    }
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
    if has_namespaces {
        refuse_sockets_that_leave_the_namespace(&mut refused)?;
        return refused.refuse_with(libc::EPERM);
    }
    refuse_changes_to_the_host(&mut refused)?;
    refused.refuse_with(libc::EPERM)?;
    let mut absent = Matches::default();
    absent.always(unsupported.into_iter().flat_map(Group::numbers));
    absent.refuse_with(libc::EOPNOTSUPP)?;
    // An errno of their own lets the reply tell these from any other refusal.
    sockets_that_reach_the_host(landlock_abi)?.refuse_with(libc::ENETDOWN)
}

/// A network namespace does not confine vsock, and the rarer families are mostly attack surface.
fn refuse_sockets_that_leave_the_namespace(refused: &mut Matches) -> Result<()> {
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    refused.when(Sysno::socket, &families.map(|family| (0, Op::Ne, family as u64)))?;
    // Routing is how programs list their interfaces.
    refused.when(Sysno::socket, &[(0, Op::Eq, libc::AF_NETLINK as u64), (2, Op::Ne, libc::NETLINK_ROUTE as u64)])?;
    refused.when(Sysno::socketpair, &[(0, Op::Ne, libc::AF_UNIX as u64)])
}

/// Landlock governs none of these, so without a pid namespace they may name only the caller.
fn refuse_changes_to_the_host(refused: &mut Matches) -> Result<()> {
    for call in [
        Sysno::prlimit64,
        Sysno::sched_setaffinity,
        Sysno::sched_setattr,
        Sysno::sched_setparam,
        Sysno::sched_setscheduler,
    ] {
        refused.when(call, &[(0, Op::Ne, 0)])?;
    }
    refused.when(Sysno::setpriority, &[(0, Op::Ne, libc::PRIO_PROCESS as _)])?;
    refused.when(Sysno::setpriority, &[(1, Op::Ne, 0)])?;
    // A file's flags can be changed through a descriptor that is open only for reading.
    [libc::FS_IOC_SETFLAGS as _, FS_IOC_FSSETXATTR]
        .into_iter()
        .try_for_each(|request| refused.when(Sysno::ioctl, &[(1, Op::Eq, request)]))
}

/// Landlock's network rules miss MPTCP and `listen` on an unbound socket, so no IP socket may exist at all.
fn sockets_that_reach_the_host(landlock_abi: u8) -> Result<Matches> {
    let mut refused = Matches::default();
    let not_unix = (0, Op::Ne, libc::AF_UNIX as u64);
    refused.when(Sysno::socketpair, std::slice::from_ref(&not_unix))?;
    if landlock_abi > LAST_ABI_WITHOUT_UNIX_RULES {
        refused.when(Sysno::socket, &[not_unix])?;
        return Ok(refused);
    }
    refused.always([Sysno::socket]);
    // Either end of a datagram pair can still send to any path. The kernel reads SOCK_RAW as SOCK_DGRAM here.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        refused.when(Sysno::socketpair, &[(1, Op::MaskedEq(SOCKET_TYPE_MASK), kind as u64)])?;
    }
    Ok(refused)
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
