//! With no broker: quarantine beside mounts, and the narrower sandbox that Landlock gives alone.

use serde_json::json;

use super::{both_tiers, landlock_world, without_broker};
use crate::harness::{World, eventually};

#[test]
fn doctor_names_the_fallback_and_its_cause() {
    for world in both_tiers() {
        world.cli(&["doctor"]).lacks("no broker");
        without_broker(world).cli(&["doctor"]).holds("there is no broker").holds("CTXBOX_BROKER is set to off");
    }
}

/// A chain of filters can have one listener, and WSL2 or an outer sandbox may hold it.
#[test]
fn the_fallback_is_chosen_where_another_listener_is_installed() {
    let hold = format!(
        "from ctypes import *; import subprocess, sys\n\
         libc, allow = CDLL(None), c_uint64(0x7fff0000 << 32 | 6); libc.prctl(38, 1, 0, 0, 0)\n\
         assert libc.syscall({}, 1, 8, (c_uint64 * 2)(1, addressof(allow))) >= 0\n\
         sys.exit(subprocess.call(sys.argv[1:]))",
        libc::SYS_seccomp
    );
    for mut world in both_tiers() {
        world.launcher.splice(..0, ["/usr/bin/python3", "-c", &hold].map(String::from));
        world.cli(&["doctor"]).holds("there is no broker").holds("busy");
        world.cli(&["run", "--", "sh", "-c", "echo ran; echo > .mcp.json"]).holds("ran");
        assert!(!world.path(".mcp.json").exists());
    }
}

#[test]
fn a_job_ends_when_the_host_replaces_a_hidden_file() {
    let world = without_broker(World::new());
    world.write(".env", "old");
    let mut server = world.server();
    server.call("ctx_execute", json!({"language": "shell", "code": "sleep 100", "background": true}));
    world.bash("echo new > saved && mv saved .env");
    server.call("ctx_job", json!({"id": 1})).holds(".env was replaced");
}

#[test]
fn a_protected_name_that_appears_is_quarantined_and_can_be_restored() {
    let mut world = without_broker(World::new());
    // Another file system, so that the move is a copy.
    let data = tempfile::tempdir_in("/dev/shm").unwrap();
    world.set("CTXBOX_DIR", data.path());
    // A sweep can come at any moment, so the folder arrives whole and either name may be first.
    let reply = world.server().shell("mkdir -p new/deep; echo mine > new/deep/a; mv new .vscode; echo {} > .mcp.json");
    reply.holds("sandbox: ").holds(".mcp.json").holds(".vscode").holds("ctxbox restore");
    assert_eq!(world.bash("ls -A").text, ".git\nREADME.md\n");
    world.write(".mcp.json", "newer");
    world.cli(&["restore"]).holds(".vscode").holds(".mcp.json");
    assert!(!world.path(".vscode").exists());
    world.cli(&["restore", ".vscode"]).holds("Restored");
    world.cli(&["restore", ".mcp.json"]).holds(".mcp.json exists");
    assert_eq!((world.read(".vscode/deep/a"), world.read(".mcp.json")), ("mine\n".into(), "newer".into()));
}

#[test]
fn quarantine_happens_while_the_run_goes_on() {
    let world = without_broker(World::new());
    let code = "echo x > .envrc; while [ -e .envrc ]; do sleep 0.01; done; echo gone";
    world.server().shell(code).holds("gone").holds("quarantine");
}

#[test]
fn taking_permissions_away_does_not_stop_a_quarantine() {
    let mut world = without_broker(World::new());
    world.switch_user();
    world.server().shell(
        "mkdir -p new/workflows; echo x > new/workflows/a; chmod 500 new; mv new .github; chmod 0 .github; chmod 500 .",
    );
    assert!(!world.bash("chmod 700 . .github").is_error && !world.path(".github/workflows").exists());
}

#[test]
fn what_the_user_makes_after_a_crash_is_never_moved() {
    let world = without_broker(World::new());
    let mut server = world.server();
    server.start("ctx_execute", json!({"language": "shell", "code": "touch begun; sleep 100"}));
    assert!(eventually(|| world.path("begun").exists()));
    server.process.kill().unwrap();
    server.process.wait().unwrap();
    assert_eq!(world.bash("ls -A").text, ".git\nREADME.md\nbegun\n");
    world.write(".envrc", "mine");
    assert_eq!(world.server().shell("echo next").text, "next\n");
    assert_eq!(world.read(".envrc"), "mine");
}

#[test]
fn builds_work_with_landlock_alone() {
    let world = without_broker(landlock_world());
    world.bash("cargo init -q --lib --name app --vcs none && cargo generate-lockfile -q --offline");
    let mut server = world.server();
    server.shell("cargo test -q --offline --lib").holds("1 passed");
    server.shell("mkdir dist").holds("filesystem.write").holds("ctxbox doctor");
    world.policy("[filesystem]\nwrite = [\"dist\", \"report.json\"]");
    server
        .shell("echo a > dist/a && echo b > report.json && echo c > src/c && echo built")
        .holds("built\n")
        .lacks("sandbox:");
}

#[test]
fn landlock_alone_says_what_it_lacks() {
    let world = without_broker(landlock_world());
    let mut server = world.server();
    for code in
        ["import socket; socket.socket().bind(('127.0.0.1', 0))", "import multiprocessing; multiprocessing.Lock()"]
    {
        server.run("python", code).holds("sandbox: ").holds("ctxbox doctor");
    }
}
