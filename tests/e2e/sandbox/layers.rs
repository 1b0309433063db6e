//! Each of these fails if one layer of the sandbox is missing, although the others still stand.

use super::{CANARY, both_tiers, confined};
use crate::harness::World;

#[test]
fn landlock_stops_what_a_read_only_mount_allows() {
    let mut world = World::new();
    world.set("CTXBOX_BROKER", "off");
    world.arrange("mkdir ~/shared; mkfifo ~/shared/pipe");
    world.policy("[filesystem]\nread = [\"~/shared\"]");
    let code =
        format!("test -p {0} && echo se''en; echo x 1<> {0} && echo wr''ote", world.path("~/shared/pipe").display());
    world.bash(&code).holds("wrote");
    confined(&world, &code).holds("seen").lacks("wrote");
}

#[test]
fn a_read_only_mount_stops_what_landlock_allows() {
    let mut world = World::new();
    world.set("CTXBOX_BROKER", "off");
    let file = world.write("~/shared/file", "");
    world.policy("[filesystem]\nread = [\"~/shared\"]");
    let code = format!("chmod 600 {} && echo chan''ged", file.display());
    confined(&world, &code).holds("Read-only").lacks("changed");
    world.bash(&code).holds("changed");
}

#[test]
fn code_has_no_capability_in_either_tier() {
    for world in both_tiers() {
        let code = "exec grep -E 'Cap(Eff|Prm|Amb|Inh)|NoNew' /proc/self/status";
        let reply = world.cli(&["run", "--", "bash", "-c", code]);
        assert_eq!(reply.holds("NoNewPrivs:\t1").text.matches("0000000000000000").count(), 4, "{}", reply.text);
    }
}

#[test]
fn the_supervisor_gives_nothing_away() {
    let mut world = World::new();
    world.set("COMPANY_SETTING", CANARY);
    let code =
        "cat /proc/1/environ /proc/1/cmdline; readlink /proc/1/fd/1 && echo foll''owed; kill -KILL 1; kill -STOP 1";
    confined(&world, code).lacks(CANARY).lacks("followed");
}

#[test]
fn code_cannot_make_a_program_set_user_id() {
    for world in both_tiers() {
        world.write("lib/program", "");
        let code = "chmod +x lib/program && echo pla''in; chmod u+s lib/program; test -u lib/program && echo spec''ial";
        confined(&world, code).holds("plain").lacks("special");
        world.bash(code).holds("special");
    }
}

/// Each is called with arguments that the kernel rejects, so only the errno shows who answered.
#[test]
fn seccomp_answers_before_the_kernel_does() {
    const SNAPSHOT: i64 = 0x5000_9417;
    let calls = [
        (libc::SYS_keyctl, -1, 0, libc::EPERM),
        (libc::SYS_setns, -1, 0, libc::EPERM),
        (libc::SYS_pidfd_getfd, -1, 0, libc::EPERM),
        (libc::SYS_clone, i64::from(libc::CLONE_NEWUSER | libc::CLONE_FS), 0, libc::EPERM),
        (libc::SYS_clone3, 0, 0, libc::ENOSYS),
        (libc::SYS_ioctl, -1, SNAPSHOT, libc::EPERM),
        (libc::SYS_ioctl, -1, (1 << 32) | libc::TIOCSTI as i64, libc::EPERM),
    ];
    for world in both_tiers() {
        for (call, first, second, errno) in calls {
            let code = format!(
                "/usr/bin/python3 -c 'from ctypes import *; \
                 CDLL(None, use_errno=True).syscall(*map(c_long, ({call}, {first}, {second}, 0, 0, 0, 0))); \
                 print(f\"<{{get_errno()}}>\")'"
            );
            world.bash(&code).holds("<").lacks(&format!("<{errno}>"));
            confined(&world, &code).holds(&format!("<{errno}>"));
        }
    }
}
