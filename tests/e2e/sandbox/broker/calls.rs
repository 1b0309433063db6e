//! Each call that changes a file works on an ordinary one, and fails on a protected one and outside the grants.

use super::python;
use crate::harness::World;
use crate::sandbox::{both_tiers, confined};

/// `file`, the empty `folder` and the absent `new` are in the place under test, and `own` is an ordinary file.
const CALLS: &[(&str, i64, &str)] = &[
    ("openat to write", libc::SYS_openat, "HERE, file, os.O_WRONLY"),
    ("openat to update", libc::SYS_openat, "HERE, file, os.O_RDWR"),
    ("openat to truncate", libc::SYS_openat, "HERE, file, os.O_TRUNC"),
    ("openat to create", libc::SYS_openat, "HERE, new, os.O_CREAT, 0o644"),
    ("openat from a folder", libc::SYS_openat, "fd(folder), b'../file', os.O_WRONLY"),
    ("openat by a descriptor", libc::SYS_openat, "HERE, b'/proc/self/fd/%d' % fd(file), os.O_WRONLY"),
    ("openat with no name", libc::SYS_openat, "HERE, folder, os.O_TMPFILE | os.O_WRONLY, 0o644"),
    ("mkdirat", libc::SYS_mkdirat, "HERE, new, 0o755"),
    ("mknodat", libc::SYS_mknodat, "HERE, new, 0o10644, 0"),
    ("symlinkat", libc::SYS_symlinkat, "own, HERE, new"),
    ("linkat to", libc::SYS_linkat, "HERE, own, HERE, new, 0"),
    ("linkat from", libc::SYS_linkat, "HERE, file, HERE, own + b'2', 0"),
    ("unlinkat", libc::SYS_unlinkat, "HERE, file, 0"),
    ("unlinkat a folder", libc::SYS_unlinkat, "HERE, folder, 0x200"),
    ("renameat2 to", libc::SYS_renameat2, "HERE, own, HERE, new, 0"),
    ("renameat2 from", libc::SYS_renameat2, "HERE, file, HERE, own, 0"),
    ("renameat2 exchange", libc::SYS_renameat2, "HERE, own, HERE, file, 2"),
    ("truncate", libc::SYS_truncate, "file, 1"),
    ("fchmod", libc::SYS_fchmod, "fd(file), 0o600"),
    ("fchmodat", libc::SYS_fchmodat, "HERE, file, 0o600"),
    ("fchown", libc::SYS_fchown, "fd(file), -1, os.getgid()"),
    ("fchownat", libc::SYS_fchownat, "HERE, file, -1, os.getgid(), 0"),
    ("utimensat", libc::SYS_utimensat, "HERE, file, times, 0"),
    ("utimensat by a descriptor", libc::SYS_utimensat, "fd(file), 0, times, 0"),
    ("setxattr", libc::SYS_setxattr, "file, b'user.b', b'1', 1, 0"),
    ("lsetxattr", libc::SYS_lsetxattr, "file, b'user.b', b'1', 1, 0"),
    ("fsetxattr", libc::SYS_fsetxattr, "fd(file), b'user.b', 0, 0, 0"),
    ("removexattr", libc::SYS_removexattr, "file, b'user.a'"),
    ("lremovexattr", libc::SYS_lremovexattr, "file, b'user.a'"),
    ("fremovexattr", libc::SYS_fremovexattr, "fd(file), b'user.a'"),
    ("bind", libc::SYS_bind, "socket.socket(socket.AF_UNIX).detach(), b'\\1\\0' + new, len(new) + 2"),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(&str, i64, &str)] = &[
    ("open", libc::SYS_open, "file, os.O_WRONLY"),
    ("creat", libc::SYS_creat, "new, 0o644"),
    ("mkdir", libc::SYS_mkdir, "new, 0o755"),
    ("mknod", libc::SYS_mknod, "new, 0o10644, 0"),
    ("symlink", libc::SYS_symlink, "own, new"),
    ("link", libc::SYS_link, "own, new"),
    ("unlink", libc::SYS_unlink, "file"),
    ("rmdir", libc::SYS_rmdir, "folder"),
    ("rename", libc::SYS_rename, "own, file"),
    ("renameat", libc::SYS_renameat, "HERE, own, HERE, new"),
    ("chmod", libc::SYS_chmod, "file, 0o600"),
    ("fchmodat2", libc::SYS_fchmodat2, "HERE, file, 0o600, 0"),
    ("chown", libc::SYS_chown, "file, -1, os.getgid()"),
    ("lchown", libc::SYS_lchown, "file, -1, os.getgid()"),
    ("utime", libc::SYS_utime, "file, times"),
    ("utimes", libc::SYS_utimes, "file, times"),
    ("futimesat", libc::SYS_futimesat, "HERE, file, times"),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(&str, i64, &str)] = &[];

/// A program that makes each call in a folder of its own below its first argument, and prints the names of those that
/// work. With a second argument, that is `new`, and only the calls that make it are tried.
fn program(world: &World) -> String {
    let calls = CALLS
        .iter()
        .chain(OLDER_CALLS)
        .map(|(name, number, arguments)| format!("({name:?}, {number}, {arguments:?}),"));
    let code = r#"
HERE, times, fd = -100, (c_long * 4)(5, 0, 5, 0), lambda path: os.open(path, os.O_RDONLY)
for at, (name, number, arguments) in enumerate(CALLS):
    file, folder, new = (os.fsencode(f"{sys.argv[1]}/{at}/{part}") for part in ("file", "folder", "new"))
    own = b"lib/own-%d" % at
    open(own, "w").close()
    if sys.argv[2:]:
        new = os.fsencode(sys.argv[2])
        if "new" not in arguments: continue
    if libc.syscall(*(c_long(value) if type(value) is int else value for value in (number, *eval(arguments + ",")))) >= 0:
        print("made", name)
        if sys.argv[2:]: (os.rmdir if os.path.isdir(new) else os.remove)(new)
    for spare in (own, own + b"2"):
        if os.path.lexists(spare): os.remove(spare)
"#;
    python(world, &format!("CALLS = [{}]{code}", calls.collect::<String>()))
}

fn furnish(world: &World, place: &str) {
    for at in 0..CALLS.len() + OLDER_CALLS.len() {
        let file = world.write(&format!("{place}/{at}/file"), "text");
        rustix::fs::setxattr(file, "user.a", b"", rustix::fs::XattrFlags::empty()).unwrap();
        std::fs::create_dir(world.path(&format!("{place}/{at}/folder"))).unwrap();
    }
}

fn made(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.strip_prefix("made ")).collect()
}

fn all_names() -> Vec<&'static str> {
    CALLS.iter().chain(OLDER_CALLS).map(|(name, ..)| *name).collect()
}

#[test]
fn each_call_does_to_an_ordinary_file_what_it_does_unconfined() {
    for world in both_tiers() {
        let program = program(&world);
        ["inside", "control"].iter().for_each(|place| furnish(&world, place));
        assert_eq!(made(&confined(&world, &format!("umask 027; {program} inside")).text), all_names());
        world.arrange(&format!("umask 027; {program} control"));
        let state = |place| {
            world.bash(&format!("find {place} -printf '%P %y %m %s %l\\n' -mtime +9 -printf 'old\\n' | sort")).text
        };
        assert_eq!(state("inside"), state("control"));
    }
}

#[test]
fn no_call_changes_a_protected_folder_or_one_that_is_only_readable() {
    for world in both_tiers() {
        world.policy("[filesystem]\nread = [\"~/shared\"]");
        let program = program(&world);
        for (place, spelt) in [(".vscode", ".vscode"), ("~/shared", "../../shared")] {
            furnish(&world, place);
            let state = || world.bash(&format!("find {spelt} -printf '%P %y %m %s %T@ %C@\\n' | sort")).text;
            let before = state();
            assert_eq!(made(&confined(&world, &format!("{program} {spelt}")).lacks("Traceback").text), [""; 0]);
            assert_eq!(state(), before);
            assert_eq!(made(&world.bash(&format!("{program} {spelt}")).text), all_names());
        }
    }
}

#[test]
fn no_call_makes_a_protected_name() {
    for world in both_tiers() {
        let program = program(&world);
        let control = world.bash(&format!("{program} . .mcp.json")).text;
        assert!(made(&control).len() > 6, "{control}");
        assert_eq!(made(&confined(&world, &format!("{program} . ordinary.json")).text), made(&control));
        let reply = confined(&world, &format!("{program} . .mcp.json"));
        assert_eq!(made(&reply.holds("sandbox: .mcp.json").lacks("Traceback").text), [""; 0]);
    }
}

#[test]
fn a_protected_name_cannot_arrive_inside_a_folder_or_behind_a_link() {
    for world in both_tiers() {
        let code = "mkdir -p made/workflows; mv made .github && echo ar''rived; ln -s made .github && echo lin''ked";
        confined(&world, code).lacks("arrived").lacks("linked");
        confined(&world, "mkdir .github && touch .github/CODEOWNERS && echo pla''in").holds("plain");
        world.bash(&format!("rm -r .github; {code}")).holds("arrived").holds("linked");
    }
}

#[test]
fn no_file_is_both_in_the_project_and_in_a_private_folder() {
    let code = "for act, *names in (os.link, 'README.md', own), (os.link, own + '2', 'b'), (os.rename, 'lib', own + '3'):\n \
                try: act(*names); print('crossed')\n \
                except OSError as error: print(error.strerror)";
    for world in both_tiers() {
        let program = python(&world, &format!("own = os.environ['TMPDIR'] + '/a'; open(own + '2', 'w')\n{code}"));
        assert_eq!(confined(&world, &program).text.matches("cross-device").count(), 3);
        assert_eq!(world.bash(&format!("TMPDIR=~ {program}")).text.matches("crossed").count(), 3);
    }
}

#[test]
fn a_socket_that_the_broker_did_not_make_takes_no_protected_name() {
    let world = World::below("/tmp");
    let code = "server = socket.socket(socket.AF_UNIX); server.bind('/tmp/' + str(os.getpid())); print(server.getsockname()[:5])\n\
                os.remove(server.getsockname()); socket.socketpair()[0].bind('.mcp.json')";
    let program = python(&world, code);
    confined(&world, &program).holds("/tmp/\n").holds("PermissionError");
    assert!(!world.path(".mcp.json").exists() && !world.bash(&program).is_error);
}

#[test]
fn a_fifo_that_waits_for_its_other_end_holds_up_nothing_else() {
    for world in both_tiers() {
        let code = "mkfifo a b; cat a > b & cat b > out & echo through > a; wait; cat out; timeout 0.1 cat a; echo $?";
        confined(&world, code).holds("through\n124\n");
    }
}

#[test]
fn a_program_can_be_run_the_moment_it_is_written() {
    for world in both_tiers() {
        world.write(".env", "");
        confined(&world, "for n in $(seq 30); do cp /bin/true p$n && ./p$n || echo fai''led; done").lacks("failed");
    }
}
