//! Code has process groups, terminals and debuggers for its own processes, and they end with the run.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{confined_python, python};
use crate::harness::{World, eventually, is_missing};
use crate::sandbox::{both_tiers, confined, landlock_world};

fn children(process: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|id| id.parse().unwrap()).collect()
}

fn is_locked(world: &World) -> bool {
    world.bash("flock -n README.md true").is_error
}

#[test]
fn a_run_ends_with_its_broker_even_if_it_has_left_its_group() {
    for world in both_tiers() {
        let code = "setsid flock README.md sleep 100 & sleep 100";
        let mut run = world.ctxbox(&["run", "--", "bash", "-c", code]).spawn().unwrap();
        assert!(eventually(|| is_locked(&world)));
        // The server is held, so that it cannot be what ends the run.
        let id = |process: u32| Pid::from_raw(process.cast_signed());
        kill(id(run.id()), Signal::SIGSTOP).unwrap();
        children(run.id()).into_iter().for_each(|helper| kill(id(helper), Signal::SIGKILL).unwrap());
        let has_ended = eventually(|| !is_locked(&world));
        kill(id(run.id()), Signal::SIGCONT).unwrap();
        assert!(has_ended && !run.wait().unwrap().success());
    }
}

#[test]
fn a_process_left_behind_is_ended_and_named() {
    for world in both_tiers() {
        let code = "setsid flock README.md sleep 100 & until pgrep -P $! sleep > /dev/null; do :; done";
        let mut server = world.server();
        server.shell(code).holds("flock, sleep").holds("`background: true`");
        assert!(!is_locked(&world));
        assert_eq!(server.shell("sleep 0 & wait; echo done").text, "done\n");
    }
}

#[test]
fn code_cannot_answer_its_own_calls() {
    let code = format!(
        "allow = c_uint64(0x7fff0000 << 32 | 6); program = (c_uint64 * 2)(1, addressof(allow)); libc.prctl(38, 1, 0, 0, 0)\n\
         print('listens' if libc.syscall({}, 1, 8, program) >= 0 else os.strerror(get_errno()))",
        libc::SYS_seccomp
    );
    for world in both_tiers() {
        confined_python(&world, &code).holds("Operation not permitted");
        world.bash(&python(&world, &code)).holds("listens");
    }
}

#[test]
fn a_program_that_forbids_core_dumps_can_still_write() {
    for world in both_tiers() {
        confined_python(&world, "print(libc.prctl(4, 0, 0, 0, 0), open('made', 'w').write('abc'))").holds("0 3");
    }
}

#[test]
fn debuggers_and_the_leak_checker_work_on_the_runs_own_processes() {
    if ["gdb", "strace", "cc"].iter().any(|program| is_missing(&[program])) {
        return;
    }
    let world = World::new();
    world.write("main.c", "#include <stdlib.h>\nint main(int count, char **_) { return count > 1 && !malloc(77); }");
    world.arrange("cc -g -o plain main.c; cc -fsanitize=address -o checked main.c");
    let code = "gdb -nx -batch -ex 'break main' -ex run -ex 'print count + 41' ./plain; strace -f -e exit_group sh -c ./plain; \
                ./checked && echo no le''ak; ./checked leak";
    for tier in ["namespaces", "landlock"] {
        let reply = world.bash(&format!("CTXBOX_TIER={tier} {} run -- bash -c \"{code}\"", world.launcher[0]));
        reply.holds("= 42").holds("exit_group(0)").holds("no leak").holds("77 byte(s) leaked");
    }
}

#[test]
fn a_process_can_hold_only_its_descendants_at_their_exit() {
    let code = "
libc.prctl(0x59616d61, c_long(-1), 0, 0, 0)
seize = lambda process: libc.ptrace(0x4206, process, 0, 0x40)
if child := os.fork(): os.wait()
else:
    print('parent', seize(os.getppid()), flush=True); os._exit(0)
if not (child := os.fork()): signal.alarm(5); signal.pause()
print('child', seize(child), flush=True); os.kill(child, 9); os._exit(0)";
    for world in both_tiers() {
        confined_python(&world, code).holds("parent -1\nchild 0");
        world.bash(&python(&world, code)).holds("parent 0\nchild 0");
    }
}

/// Of those that are not the run's, it names each process that it can seize or read. Seizing does not stop a process.
const REACH: &str = "
for process in map(int, sys.argv[1:]):
    is_read = libc.process_vm_readv(process, (c_long * 2)(1, 1), 1, (c_long * 2)(1, 1), 1, 0) >= 0 or get_errno() == 14
    if libc.ptrace(0x4206, process, 0, 0) == 0 or is_read: print('reached', process)
print('tried')";

#[test]
fn a_debugger_reaches_neither_the_supervisor_nor_another_run_nor_the_host() {
    let world = landlock_world();
    let mut server = world.server();
    server
        .call("ctx_execute", json!({"language": "shell", "code": "echo $$ > job; exec sleep 100", "background": true}));
    assert!(eventually(|| world.read("job").ends_with('\n')));
    let others = format!("{} {}", world.read("job").trim(), server.process.id());
    let program = python(&world, REACH);
    server.shell(&format!("{program} $PPID {others}")).holds("tried").lacks("reached");
    assert_eq!(world.bash(&format!("{program} {others}")).text.matches("reached").count(), 2);

    let world = World::new();
    confined(&world, &format!("{} 1", python(&world, REACH))).holds("tried").lacks("reached");
}

#[test]
fn code_signals_its_own_processes_and_no_others_where_landlock_cannot_tell_them_apart() {
    let mut world = landlock_world();
    world.set("CTXBOX_LANDLOCK_ABI", "4");
    let code = "sleep 100 & kill $! && echo o''wn; kill -0 $PPID && echo par''ent; kill -0 -- -1 && echo a''ll";
    confined(&world, code).holds("own").lacks("parent").lacks("all\n");
    world.bash(code).holds("own\nparent\nall\n");
}

#[test]
fn code_opens_its_own_terminals_and_none_of_the_users() {
    let world = landlock_world();
    let users = rustix::fs::open("/dev/ptmx", rustix::fs::OFlags::RDWR, rustix::fs::Mode::empty()).unwrap();
    let unlock = "libc.unlockpt(0); libc.ptsname.restype = c_char_p; print(libc.ptsname(0).decode())";
    let mut command = world.command("sh");
    let name = command.args(["-c", &python(&world, unlock)]).stdin(users.try_clone().unwrap()).output().unwrap().stdout;
    let open = format!("echo > {} && echo wr''ote", String::from_utf8(name).unwrap().trim());
    confined(&world, &open).lacks("wrote");
    world.bash(&open).holds("wrote");
    confined(&world, "script -qec 'echo o''wn > /dev/tty; echo named > $(tty)' /dev/null").holds("own").holds("named");
}
