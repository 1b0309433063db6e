//! `ctxbox run` around a program that runs for long.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::docs::example;
use crate::harness::{Server, World};

/// Answers each request with the file that it names, after the policy's time limit has passed.
const FILE_SERVER: &str = r#"#!/bin/sh
while read -r request; do
    sleep "$(cat pause)"
    file=${request#*\"path\":\"}
    echo "{\"id\": $((number += 1)), \"result\": \"$(cat "${file%%\"*}" 2>/dev/null)\"}"
done"#;

#[test]
fn the_manuals_entry_confines_another_mcp_server_past_the_time_limit() {
    let mut world = World::new();
    let program = world.write("~/tools/bin/mcp-server-git", FILE_SERVER);
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    world.set("PATH", format!("{}:{}", program.parent().unwrap().display(), world.env["PATH"]));
    world.policy("[limits]\ntimeout_s = 1");
    let secret = json!({"path": world.write("~/secret", "canary")});
    world.write("pause", "0");
    let mut unconfined = world.command("sh");
    unconfined.arg(&program);
    assert_eq!(Server::spawn(unconfined).request("read", secret.clone())["result"], "canary");

    let entry: Value = serde_json::from_str(&example("another-server")).unwrap();
    let arguments = entry["mcpServers"]["git"]["args"].as_array().unwrap();
    let mut server = Server::spawn(world.ctxbox(&arguments.iter().filter_map(Value::as_str).collect::<Vec<_>>()));
    assert_eq!(server.request("read", secret)["result"], "");
    world.write("pause", "1.5");
    assert_eq!(server.request("read", json!({"path": "README.md"}))["result"], "# App");
    server.close_input();
    assert!(server.process.wait().unwrap().success());
}

#[test]
fn the_debug_log_goes_to_stderr_and_only_when_asked_for() {
    let mut world = World::new();
    let run = |world: &World| world.ctxbox(&["run", "--", "echo", "ran"]).output().unwrap();
    assert_eq!(run(&world).stderr, b"");
    let logged = run(world.set("CTXBOX_DEBUG", "1"));
    assert_eq!(logged.stdout, b"ran\n");
    assert!(String::from_utf8_lossy(&logged.stderr).contains("the sandbox is ready"), "{logged:?}");
}
