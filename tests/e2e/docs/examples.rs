//! Runs the manual's fenced blocks. Those of one page share a project, which `stages/PAGE.sh` prepares.
//!
//! | Label | What is checked |
//! |---|---|
//! | `sh` | Every command succeeds, or ends with the `exit N` that it spells out |
//! | `console` | Each `$ command` prints the lines below it, in which `…` stands for any text |
//! | `toml` | It becomes the user's policy, and code runs under it |
//! | `json ctx_TOOL` | The call succeeds |
//! | `LANGUAGE NAME` | Another test takes it by [`example`](super::example) |
//!
//! A stage may print `NAME=VALUE` lines to set variables.

use std::os::unix::fs::symlink;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::{Block, ROOT, blocks, pages};
use crate::harness::{BINARY, World, is_missing};
use crate::net::internet::with_internet;

/// They need a registry, an engine, root or an account. `stand-in` says what it checks in their place.
const STAND_INS: [&str; 5] = ["cargo", "claude", "codex", "docker", "sudo"];
const STOP_AT_A_FAILURE: &str =
    r#"trap '[[ $BASH_COMMAND == *"exit $?"* ]] || { echo "failed: $BASH_COMMAND"; exit 1; }' ERR"#;
/// A server is stopped once it listens.
const STOP_SERVERS: &str = r#"ctxbox() {
    [[ $* == *--http* ]] || { command ctxbox "$@"; return; }
    coproc { exec ctxbox "$@" 2>&1; }
    local server=$COPROC_PID
    grep -m 1 http:// <&"${COPROC[0]}" && kill "$server" && wait "$server"
}"#;
/// Parts one command's output from the next.
const SEPARATOR: char = '\u{1e}';

fn stage(page: &Path) -> World {
    let (mut world, here) = (World::new(), Path::new(ROOT).join("tests/e2e/docs"));
    let programs = world.path("~/tools/bin");
    std::fs::create_dir_all(&programs).unwrap();
    symlink(BINARY, programs.join("ctxbox")).unwrap();
    STAND_INS.iter().for_each(|name| symlink(here.join("stand-in"), programs.join(name)).unwrap());
    let path = format!("{}:{}", programs.display(), world.env["PATH"]);
    world.set("PATH", path).set("CHECKOUT", ROOT);
    let script = here.join("stages").join(page.with_extension("sh").file_name().unwrap());
    if script.exists() {
        let output = world.command("bash").arg("-e").arg(&script).output().unwrap();
        assert!(output.status.success(), "{}: {output:?}", script.display());
        for (name, value) in String::from_utf8(output.stdout).unwrap().lines().filter_map(|line| line.split_once('=')) {
            world.set(name, value);
        }
    }
    world
}

fn run_commands(world: &World, commands: &str) -> Result<(), String> {
    let servers = if commands.contains("--http") { STOP_SERVERS } else { "" };
    let reply = world.bash(&format!("exec 2>&1\n{servers}\n{STOP_AT_A_FAILURE}\n{commands}\ntrue"));
    if reply.is_error { Err(reply.text) } else { Ok(()) }
}

/// Each command of a `console` block, with what it is shown to print.
fn exchanges(transcript: &str) -> Vec<(String, String)> {
    let mut exchanges: Vec<(String, String)> = Vec::new();
    for line in transcript.split_inclusive('\n') {
        match (line.strip_prefix("$ "), exchanges.last_mut()) {
            (Some(command), _) => exchanges.push((command.into(), String::new())),
            (None, Some((command, _))) if command.ends_with("\\\n") => command.push_str(line),
            (None, last) => last.expect("a console block starts with a command").1.push_str(line),
        }
    }
    exchanges
}

fn is_shown_as(printed: &str, shown: &str) -> bool {
    let pieces: Vec<_> = shown.trim_end().split('…').map(regex::escape).collect();
    Regex::new(&format!("(?s)^{}$", pieces.join(".*"))).unwrap().is_match(printed.trim_end())
}

fn run_transcript(world: &World, transcript: &str) -> Result<(), String> {
    let exchanges = exchanges(transcript);
    let commands: String = exchanges.iter().map(|(command, _)| format!("{command}printf {SEPARATOR}\n")).collect();
    let output = world.bash(&format!("exec 2>&1\n{commands}")).text;
    // The manual spells the home folder as a shell does.
    let output = output.replace(world.home.to_str().unwrap(), "~");
    let mut printed = output.split(SEPARATOR);
    for (command, shown) in exchanges {
        let printed = printed.next().unwrap_or_default();
        if !is_shown_as(printed, &shown) {
            return Err(format!("$ {command}printed:\n{printed}"));
        }
    }
    Ok(())
}

fn run_page(path: &Path, page: &str) -> Result<(), String> {
    let (world, mut server) = (stage(path), None);
    for Block { language, name, text } in blocks(page) {
        let mut call =
            |tool: &str, arguments: Value| server.get_or_insert_with(|| world.server()).call(tool, arguments);
        let outcome = match (language.as_str(), name.as_str()) {
            ("sh", "") => run_commands(&world, &text),
            ("console", "") => run_transcript(&world, &text),
            ("toml", "") => {
                world.policy(&text);
                let reply = call("ctx_execute", serde_json::json!({"language": "shell", "code": "echo ran"}));
                if reply.text == "ran\n" { Ok(()) } else { Err(reply.text) }
            }
            // There is no page to fetch here. Such a call is only held against its schema.
            ("json", "ctx_fetch_and_index") => Ok(()),
            ("json", tool) if tool.starts_with("ctx_") => {
                let reply = call(tool, serde_json::from_str(&text).unwrap());
                if reply.is_error { Err(reply.text) } else { Ok(()) }
            }
            _ => Ok(()),
        };
        outcome.map_err(|what| format!("{}:\n{text}\n{what}", path.display()))?;
    }
    Ok(())
}

#[test]
fn every_example_does_what_the_manual_shows() {
    if is_missing(&["unshare"]) {
        return;
    }
    with_internet(|_| {
        let failures: Vec<_> = pages().iter().filter_map(|(path, page)| run_page(path, page).err()).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    });
}

#[test]
fn a_wrong_example_is_caught() {
    let page = |label: &str, text: &str| run_page(Path::new("none.md"), &format!("```{label}\n{text}\n```\n"));
    for (label, right, wrong) in [
        ("sh", "sh -c 'exit 2'\nctxbox stats --json", "ctxbox stats --yaml\ntrue"),
        ("sh", "sudo install profiles/ctxbox.apparmor /etc", "sudo install profiles/missing /etc"),
        ("console", "$ seq \\\n4\n1\n…\n4\n$ true", "$ seq 4\n1\n…\n3"),
        ("toml", "[env]\npass = []", "[env]\npas = []"),
        ("json ctx_search", r#"{"queries": ["a"]}"#, "{}"),
    ] {
        assert_eq!(page(label, right), Ok(()));
        assert!(page(label, wrong).is_err(), "{wrong}");
    }
}
