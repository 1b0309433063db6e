//! Which calls go to the broker. Where no rule needs judging, the kernel decides alone.

use std::os::fd::OwnedFd;

use seccompiler::{SeccompAction, SeccompCmpOp as Op};
use syscalls::Sysno;

use super::absent::{LOOKUPS, LOOKUPS_AT};
use crate::error::{During, Result, Step};
use crate::linux::matches::{Matches, named};
use crate::linux::seccomp::SCHEDULING;
use crate::{Setup, sys};

const CHANGES: &str = "creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat unlink unlinkat rmdir rename \
                       renameat renameat2 truncate chmod fchmod fchmodat fchmodat2 setxattr lsetxattr fsetxattr \
                       removexattr lremovexattr fremovexattr umask bind listen connect";
/// Read-only mounts and a pid namespace govern these, where there are any.
const WITHOUT_NAMESPACES: &str = "chown fchown lchown fchownat utime utimes futimesat utimensat setsid setpgid";
/// PTRACE_OLDSETOPTIONS, PTRACE_SETOPTIONS and PTRACE_SEIZE.
const TRACING_WITH_OPTIONS: [u64; 3] = [21, 0x4200, 0x4206];
const SIGNALS: &str = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo";

pub(super) fn names_a_process_first(call: &str) -> bool {
    SCHEDULING.split(' ').chain(SIGNALS.split(' ')).any(|name| name == call)
}

/// `recorded` holds the calls that the broker only refuses and records. Returns the listener.
pub(in crate::linux) fn install_filter(setup: &Setup, recorded: Matches) -> Result<OwnedFd> {
    let (mut trapped, is_isolated) = (recorded, setup.capabilities().own_root);
    trapped.always(named(CHANGES));
    trap_opens(&mut trapped, setup)?;
    if setup.records_absent {
        trapped.always(named(LOOKUPS).chain(named(LOOKUPS_AT)));
    }
    trapped.when(Sysno::ptrace, &[(0, Op::Eq, libc::PTRACE_TRACEME as _)])?;
    for request in TRACING_WITH_OPTIONS {
        let at_exit = libc::PTRACE_O_TRACEEXIT as u64;
        trapped.when(Sysno::ptrace, &[(0, Op::Eq, request), (3, Op::MaskedEq(at_exit), at_exit)])?;
    }
    if is_isolated {
        trapped.when(Sysno::socket, &[(0, Op::Eq, libc::AF_UNIX as u64)])?;
        // A witness would take a time that the run set for somebody else's edit. It knows of open files already.
        trapped.always(named("utime utimes futimesat"));
        trapped.when(Sysno::utimensat, &[(1, Op::Ne, 0)])?;
    } else {
        trapped.always([Sysno::socket]);
        trapped.always(named(WITHOUT_NAMESPACES));
        named(SCHEDULING).try_for_each(|call| trapped.when(call, &[(0, Op::Ne, 0)]))?;
        trapped.when(Sysno::setpriority, &[(1, Op::Ne, 0)])?;
    }
    if !is_isolated && !setup.scopes_signals() {
        trapped.always(named(SIGNALS));
        // A descriptor's owner can be sent any signal.
        trapped.when(Sysno::fcntl, &[(1, Op::Eq, libc::F_SETOWN as _)])?;
    }
    // seccompiler has no notify action, so another stands in for it.
    let mut program = trapped.compile(SeccompAction::Trace(0), SeccompAction::Allow)?;
    for instruction in &mut program {
        if (u32::from(instruction.code), instruction.k) == (libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_TRACE) {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    sys::install_listening_filter(&program).during(Step::Broker)
}

/// `O_PATH` gives no access, so it is never trapped.
fn trap_opens(trapped: &mut Matches, setup: &Setup) -> Result<()> {
    for (call, flags) in named("open").map(|call| (call, 1)).chain([(Sysno::openat, 2)]) {
        let with = |set: i32, clear: i32| (flags, Op::MaskedEq((set | clear | libc::O_PATH) as u64), set as u64);
        for changing in [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC] {
            trapped.when(call, &[with(changing, 0)])?;
        }
        if setup.judges_reads {
            trapped.when(call, &[with(0, libc::O_DIRECTORY)])?;
        }
        if setup.records_absent && setup.capabilities().own_root {
            trapped.when(call, &[with(0, 0)])?;
        }
        // The broker serves `/proc` and `/dev/shm` where they are the host's, and records refused reads. A walk of a tree
        // needs neither, and opens each name from its folder, following no link.
        if !setup.capabilities().own_root {
            trapped.when(call, &[with(0, libc::O_DIRECTORY | libc::O_NOFOLLOW)])?;
            let from_here = (call == Sysno::openat).then_some((0, Op::Eq, u64::from(libc::AT_FDCWD.cast_unsigned())));
            trapped.when(call, &Vec::from_iter(from_here.into_iter().chain([with(0, 0)])))?;
        }
    }
    Ok(())
}
