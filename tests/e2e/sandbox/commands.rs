//! `ctxbox run`, `doctor` and `policy`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::harness::{BINARY, World};

#[test]
fn run_passes_streams_and_status_through() {
    let world = World::new();
    let output = world.cli_with_input(&["run", "--", "sh", "-c", "cat; printf '\\377\\033[1m' >&2; exit 7"], "in\r\n");
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(7), &b"in\r\n"[..], &b"\xff\x1b[1m"[..])
    );
    let status = |words: &[&str]| world.ctxbox(&[&["run", "--"], words].concat()).output().unwrap().status.code();
    assert_eq!(status(&["no-such-program"]), Some(127));
    assert_eq!(status(&["./README.md"]), Some(126));
    assert_eq!(status(&["sh", "-c", "kill -9 $$"]), Some(137));
    world.policy("[limits]\ntimeout_s = 1");
    assert_eq!(status(&["sleep", "100"]), Some(124));
}

#[test]
fn run_behaves_in_a_pipeline() {
    let world = World::new();
    assert_eq!(world.bash(&format!("{BINARY} run -- yes | head -1")).text, "y\n");
    assert_eq!(world.bash(&format!("{BINARY} run -- sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1")).text, "1\n2\n3\n");
    let reopen = "sh -c 'cat /dev/stdin > /dev/stdout'";
    assert_eq!(
        world.bash(&format!("echo text > ~/in; {BINARY} run -- {reopen} < ~/in > ~/out; cat ~/out")).text,
        "text\n"
    );
}

#[test]
fn run_inherits_no_descriptor() {
    let world = World::new();
    let code = |prefix: &str| format!("echo text > ~/secret; exec 7< ~/secret; {prefix} bash -c 'cat <&7'");
    world.bash(&code("")).holds("text");
    world.bash(&code(&format!("{BINARY} run --"))).holds("Bad file descriptor");
}

#[test]
fn run_forwards_signals() {
    let world = World::new();
    let script = "trap 'echo caught; exit 9' TERM; echo ready; sleep 100 & wait";
    let mut child = world.ctxbox(&["run", "--", "bash", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(lines.next().unwrap(), "caught");
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
#[cfg(target_os = "linux")]
fn code_on_a_terminal_cannot_type_into_it() {
    let world = World::new();
    world.write("type.py", "import fcntl, os, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'x'); print('typed')\nexcept OSError as e: print(e.strerror, os.isatty(1))");
    let on_terminal = |prefix: &str| world.bash(&format!("script -qec '{prefix} python3 type.py' /dev/null"));
    // Newer kernels can switch it off for all but root, with EIO.
    on_terminal("").lacks("not permitted");
    on_terminal(&format!("{BINARY} run --")).holds("Operation not permitted True");
}

#[test]
fn run_digests_and_reports() {
    let world = World::new();
    let script =
        "seq 20000; echo 'error: it broke'; seq 20000; touch dist/a; ln -s ~/planted dist/report.json; touch other";
    let arguments = [
        "run",
        "--policy",
        "strict",
        "--write",
        "dist",
        "--digest",
        "--report",
        "dist/report.json",
        "--",
        "sh",
        "-c",
        script,
    ];
    let reply = world.cli(&arguments);
    assert!(reply.holds("it broke").holds("sandbox: other").is_error && reply.text.len() <= 4097);
    world.cli(&["read", &reply.source(), "--lines", "7-7"]).holds("7");
    assert!(world.path("dist/a").exists() && !world.path("dist/report.json").is_symlink());
    let report: Value = serde_json::from_str(&world.read("dist/report.json")).unwrap();
    assert_eq!((&report["exit_code"], &report["refusals"][0]["subject"]), (&json!(1), &json!("other")));
    assert_eq!(report["limits"]["memory_mb"], 4096);
}

#[test]
fn doctor_probes_for_real_and_prints_no_secret() {
    let mut world = World::new();
    world.write(".claude/settings.json", json!({"env": {"API_TOKEN": "settings-secret"}}).to_string());
    world.policy("[credentials]\ngrant = [\"docker\"]\n[env]\npass = [\"MY_KEY\"]");
    let report = world.set("MY_KEY", "passed-secret").server().call("ctx_doctor", json!({}));
    report.holds("[OK] canaries: refused").holds("[OK] store").holds("[WARN] policy: credentials.grant \"docker\"");
    report.lacks("does not start");
    assert!(!report.lacks("settings-secret").lacks("passed-secret").is_error);
    world.policy("nonsense");
    assert!(world.doctor().holds("[FAIL] policy").is_error);
}

#[test]
fn doctor_starts_each_runtime_and_names_the_file_that_one_lacks() {
    let mut world = World::new();
    let settings = world.write("~/private/openssl.cnf", "");
    world.write("~/tools/bin/node", format!("#!/bin/sh\ncat {} || exit 13\n", settings.display()));
    assert!(
        !world
            .bash("chmod +x ~/tools/bin/node && ln -s $(command -v git cat bash) ~/tools/bin; ~/tools/bin/node")
            .is_error
    );
    world.set("PATH", world.path("~/tools/bin"));
    let report = world.doctor();
    report
        .holds("[WARN] runtimes: javascript (node) does not start in the sandbox: exit 13")
        .holds("ctxbox allow read");
    report.holds("these start in the sandbox: shell (bash), git");
    world.policy("filesystem.read = [\"~/private\"]");
    world.doctor().holds("these start in the sandbox: shell (bash), javascript (node)");
}

#[test]
fn the_shown_policy_is_itself_a_policy() {
    let world = World::new();
    world.policy("[filesystem]\ndeny = [\"*.pem\"]\n[network]\nallow = [\"*.example.com\", \"127.0.0.1:8080\"]");
    let shown = world.cli(&["policy", "show"]).text;
    world.policy(&shown);
    assert_eq!(world.cli(&["policy", "show"]).text, shown);
    world.cli(&["policy", "why", "https://api.example.com/x"]).holds("code: allowed, by \"*.example.com\"");
    world.cli(&["policy", "why", "127.0.0.1:9"]).holds("code: refused").holds("fetch: allowed");
}
