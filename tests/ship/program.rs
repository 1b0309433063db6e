//! `upgrade`, completions, the manual page and `--help`.

use std::fs;

use serde_json::json;

use crate::harness::{BINARY, World};

/// Makes the world start a copy of the program that is at `name`.
fn move_program(world: &mut World, name: &str) {
    let path = world.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    if fs::hard_link(BINARY, &path).is_err() {
        // In another process, or a thread of this one that forks would keep the file open for writing.
        assert!(world.command("cp").arg(BINARY).arg(&path).status().unwrap().success());
    }
    world.launcher = vec![path.to_str().unwrap().to_owned()];
}

#[test]
fn upgrade_gives_the_cargo_command_for_the_recorded_source() {
    let mut world = World::new();
    move_program(&mut world, "~/my tools/bin/ctxbox");
    for (source, flags) in [
        (
            "git+https://me:hunter2@example.com/ctxbox.git?branch=next#abc",
            "--git https://example.com/ctxbox.git --branch next",
        ),
        ("git+ssh://git@example.com/ctxbox?tag=v0.1.0#abc", "--git ssh://git@example.com/ctxbox"),
        ("path+file:///src/my%20copy%20(2)", "--path '/src/my copy (2)'"),
        ("registry+https://registry.example.com/index", "ctxbox"),
    ] {
        world.write("~/my tools/.crates.toml", format!("[v1]\n\"ctxbox 0.1.0 ({source})\" = [\"ctxbox\"]\n"));
        let command =
            format!("`cargo install --locked --force {flags} --root '{}'`", world.path("~/my tools").display());
        world.cli(&["upgrade"]).holds(env!("CARGO_PKG_VERSION")).holds(&command).lacks("hunter2");
    }
}

#[test]
fn upgrade_tells_the_other_ways_of_installing_apart() {
    let mut world = World::new();
    for marker in ["~/image/share/ctxbox/container-image", "~/site/package.json", "~/checkout/Cargo.toml"] {
        world.write(marker, "");
    }
    for (place, advice) in [
        ("~/image/bin/ctxbox", "docker build"),
        ("~/node/lib/node_modules/ctxbox/native/linux-x64/ctxbox", "npm install --global"),
        ("~/site/node_modules/ctxbox/native/linux-x64/ctxbox", "npm install --prefix"),
        ("~/.npm/_npx/1a2b/node_modules/ctxbox/native/linux-x64/ctxbox", "npx --yes"),
        ("~/checkout/target/release/ctxbox", "git pull && cargo build --locked --release"),
        ("~/checkout/target/dist/ctxbox", "cargo build --locked --profile dist"),
        ("~/bin/ctxbox", "replace that file"),
    ] {
        move_program(&mut world, place);
        world.cli(&["upgrade", "--platform", "claude-code"]).holds(advice);
    }
}

#[test]
fn the_command_repairs_client_entries_and_the_tool_only_reports() {
    let mut world = World::new();
    move_program(&mut world, "~/old/ctxbox");
    assert!(!world.cli(&["install", "claude-code"]).is_error);
    let stale = world.read("~/.claude.json");
    move_program(&mut world, "~/new/ctxbox");

    world.server().call("ctx_upgrade", json!({})).holds("Would update").holds(".claude.json");
    world.cli(&["upgrade", "--dry-run"]).holds("Would update");
    assert_eq!(world.read("~/.claude.json"), stale);
    world.cli(&["upgrade"]).holds("Updated");
    assert_eq!(world.read("~/.claude.json"), stale.replace("/old/", "/new/"));
    world.cli(&["upgrade"]).holds("No client entry needs repair");
}

#[test]
fn bash_completes_commands_and_flags() {
    let world = World::new();
    world.write("completions", world.cli(&["completions", "bash"]).text);
    let complete = |words: &str| {
        world.bash(&format!(
            r#". ./completions; COMP_WORDS=(ctxbox {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _ctxbox ctxbox "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD-1]}}"; echo "${{COMPREPLY[@]}}""#
        ))
    };
    assert_eq!(complete("doc").text, "doctor\n");
    assert_eq!(complete("run --allow").text, "--allow-host\n");
}

#[test]
fn the_manual_has_a_page_for_each_command_and_the_help_has_examples() {
    let world = World::new();
    world.cli(&["man"]).holds(".TH ctxbox 1").holds("ctxbox\\-run(1)");
    assert!(!world.cli(&["man", "--output", "man/man1"]).is_error);
    assert!(world.read("man/man1/ctxbox-serve.1").contains("\\-\\-token\\-file"));
    world.cli(&["--help"]).holds("Examples:\n  ctxbox install");
}
