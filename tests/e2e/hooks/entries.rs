//! What an installed entry starts, and with which variables.

use serde_json::{Value, json};

use crate::harness::{BINARY, World};

/// ctxbox is on PATH, after folders of the project in which code has left a link to it.
fn with_project_folders_on_path() -> World {
    let mut world = World::new();
    world.write(".venv/pyvenv.cfg", "");
    let folders = [".venv/bin", "tools", "~/bin"].map(|name| world.path(name).display().to_string());
    for folder in &folders {
        world.bash(&format!("mkdir -p {folder} && ln -s {BINARY} {folder}/ctxbox"));
    }
    world.set("PATH", format!("tools:{}:{}", folders.join(":"), world.env["PATH"]));
    world
}

fn plant_programs(world: &World) {
    let plant =
        r"for f in .venv/bin/ctxbox tools/ctxbox; do rm $f; printf '#!/bin/sh\necho planted' >$f; chmod +x $f; done";
    world.cli(&["run", "--", "sh", "-c", plant]);
    world.bash("ctxbox").holds("planted");
}

#[test]
fn no_entry_starts_a_program_that_code_can_supply() {
    for (flags, hooks, servers) in
        [(&[][..], "~/.claude/settings.json", "~/.claude.json"), (&["--project"], ".claude/settings.json", ".mcp.json")]
    {
        let world = with_project_folders_on_path();
        world.cli(&[&["install", "claude-code"], flags].concat());
        plant_programs(&world);
        let at =
            |name: &str, key: &str| serde_json::from_str::<Value>(&world.read(name)).unwrap().pointer(key).cloned();
        assert_eq!(at(servers, "/mcpServers/ctxbox/command"), Some(json!(world.path("~/bin/ctxbox"))));
        let hook = at(hooks, "/hooks/SessionStart/0/hooks/0/command").unwrap();
        world.bash(&format!("echo '{{}}' | {}", hook.as_str().unwrap())).holds("ctx_execute").lacks("planted");
    }
}

#[test]
fn a_plugin_starts_no_program_that_code_can_supply() {
    let world = with_project_folders_on_path();
    plant_programs(&world);
    let launch = concat!("/bin/sh ", env!("CARGO_MANIFEST_DIR"), "/integrations/claude-code/launch.sh --version");
    for start in ["cd .", "mkdir sub; cd sub", "export CLAUDE_PROJECT_DIR=$PWD; cd /"] {
        world.bash(&format!("{start}; {launch}")).holds(env!("CARGO_PKG_VERSION")).lacks("planted");
    }
    assert!(world.bash(&format!("PATH=$PWD/tools {launch}")).holds("not on PATH").is_error);
}

#[test]
fn a_folder_that_the_policy_lets_code_write_is_passed_over() {
    let world = with_project_folders_on_path();
    world.policy("[filesystem]\nwrite = [\"~/bin\"]\n");
    world.cli(&["install", "claude-code"]);
    assert!(!world.read("~/.claude.json").contains("home/bin") && world.read("~/.claude.json").contains("/ctxbox\""));
}

#[test]
fn a_copy_inside_the_project_is_not_installed() {
    let world = World::new();
    world.bash(&format!("mkdir target; ln {BINARY} target/ctxbox || cp {BINARY} target/ctxbox"));
    assert!(world.bash("target/ctxbox install claude-code").holds("confined code can replace it").is_error);
    assert!(!world.path("~/.claude.json").exists());
    world
        .bash("mkdir ~/download; mv target/ctxbox ~/download; cd ~/download; ./ctxbox install claude-code")
        .holds("Created");
}

#[test]
fn upgrade_replaces_a_bare_name() {
    let world = with_project_folders_on_path();
    world.cli(&["install", "claude-code", "--project"]);
    let own = world.path("~/bin/ctxbox").display().to_string();
    world.write(".claude/settings.json", world.read(".claude/settings.json").replace(&own, "ctxbox"));
    world.doctor().holds("confined code could supply");
    world.cli(&["upgrade"]);
    assert!(world.read(".claude/settings.json").contains(&format!("{own} hook claude-code PreToolUse")));
}

#[test]
fn a_client_that_strips_a_servers_variables_gets_them_in_the_entry() {
    for (client, file) in [("hermes", "~/.hermes/config.yaml"), ("openclaw", "~/.openclaw/openclaw.json")] {
        let mut world = World::new();
        world.cli(&["install", client]);
        assert!(world.read(file).contains("CTXBOX_DIR") && !world.read(file).contains("CTXBOX_POLICY"));
        world.set("CTXBOX_POLICY", "strict").cli(&["install", client]).holds("Updated");
        assert!(world.read(file).contains("CTXBOX_POLICY") && world.read(file).contains("strict"));
        world.set("CTXBOX_POLICY", "default").cli(&["install", client]).holds("another CTXBOX_POLICY");
        world.cli(&["uninstall", client]);
        assert!(!world.path(file).exists());
    }
}

#[test]
fn install_says_how_to_name_the_project_where_a_client_starts_servers_elsewhere() {
    let world = World::new();
    for client in ["kiro", "antigravity", "jetbrains-copilot", "hermes", "openclaw"] {
        world.cli(&["install", client]).holds("servers outside the project");
    }
}
