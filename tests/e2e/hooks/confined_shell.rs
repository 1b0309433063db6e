//! `install --confine-shell`, with the test in the client's place. `tests/clients` does the same with the real ones.

use std::process::Command;

use serde_json::json;

use super::agent::{Claude, hook};
use crate::harness::{Reply, World, eventually};

const CLAUDE_WRAPPER: &str = "~/.claude/ctxbox-shell";
const PI_WRAPPER: &str = "~/.pi/agent/ctxbox-shell";

/// A stand-in for the client's process. What ctxbox keeps running for it ends with it.
struct Client {
    world: World,
    process: std::process::Child,
}

impl Client {
    fn claude() -> Self {
        let mut world = World::new();
        world.write("~/private.txt", "violet-heron");
        world.cli(&["install", "claude-code", "--confine-shell"]).holds("ctxbox-shell");
        let process = Command::new("sleep").arg("300").spawn().unwrap();
        world.set("CLAUDE_CODE_SHELL_PREFIX", world.path(CLAUDE_WRAPPER)).set("CLAUDE_PID", process.id().to_string());
        world.set("CLAUDE_CODE_SESSION_ID", "first");
        Claude::new(&world).start("startup");
        Self { world, process }
    }

    /// As Claude Code wraps the model's command.
    fn command(&self, folder: &str, command: &str) -> Command {
        let (quoted, file) = (shlex::try_quote(command).unwrap(), self.world.path("~/claude-1-cwd"));
        std::fs::remove_file(&file).ok();
        let script =
            format!("source /none 2>/dev/null || true && eval {quoted} < /dev/null && pwd -P >| {}", file.display());
        let mut wrapper = self.world.command(self.world.path(CLAUDE_WRAPPER));
        wrapper.arg(script).current_dir(self.world.path(folder));
        wrapper
    }

    fn bash(&self, folder: &str, command: &str) -> Reply {
        self.command(folder, command).output().unwrap().into()
    }

    fn exit(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }

    fn has_keeper(&self) -> bool {
        !self.world.bash("ls ~/data/shells/*.socket").is_error
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.exit();
    }
}

#[test]
fn commands_are_confined_to_the_sessions_project_wherever_they_start() {
    let client = Client::claude();
    let (world, read) = (&client.world, format!("cat {}", client.world.path("~/private.txt").display()));
    world.bash(&read).holds("violet-heron");
    client.bash(".", &read).lacks("violet-heron").holds("sandbox:");
    assert!(client.bash(".git/hooks", "echo x > pre-commit").is_error && !world.path(".git/hooks/pre-commit").exists());

    client.bash("~/code", "echo ran-$((6*7))").holds("was not run").lacks("ran-42");
    assert_eq!(world.read("~/claude-1-cwd").trim_end(), world.project.to_str().unwrap());
}

#[test]
fn the_status_the_streams_and_the_folder_are_passed_on() {
    let client = Client::claude();
    let output = client.command(".", "echo out; echo err >&2; exit 7").output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(7), &b"out\n"[..], &b"err\n"[..]));
    client.world.write("my api/keep", "");
    assert!(!client.bash(".", "cd 'my api' # a comment").is_error);
    assert!(client.world.read("~/claude-1-cwd").ends_with("/app/my api\n"));
}

#[test]
fn a_background_process_outlasts_its_command_but_not_the_client() {
    let mut client = Client::claude();
    client.world.write("out/keep", "");
    let beat = "for i in $(seq 1000); do echo $i > $TMPDIR/beat; echo $i >> out/beats; sleep 0.05; done & echo started";
    client.bash(".", beat).holds("started");
    client
        .bash(
            ".",
            "rm $TMPDIR/beat; for i in $(seq 400); do [ -e $TMPDIR/beat ] && echo alive && break; sleep 0.05; done",
        )
        .holds("alive");
    assert!(client.has_keeper());
    client.exit();
    assert!(eventually(|| !client.has_keeper()) && eventually(|| has_stopped(&client.world)));
}

#[test]
fn a_later_command_can_stop_a_background_process_as_the_note_says() {
    let client = Client::claude();
    client.world.write("out/beats", "");
    let started = client.bash(".", "for i in $(seq 1000); do echo $i >> out/beats; sleep 0.05; done &");
    assert!(!client.bash(".", started.holds("left running").text.split('`').nth(3).unwrap()).is_error);
    assert!(eventually(|| has_stopped(&client.world)) && !client.world.read("out/beats").contains("1000"));
}

fn has_stopped(world: &World) -> bool {
    let before = world.read("out/beats");
    std::thread::sleep(std::time::Duration::from_millis(400));
    world.read("out/beats") == before
}

#[test]
fn a_command_ends_when_the_client_kills_its_shell() {
    let client = Client::claude();
    client.world.write("out/keep", "");
    let mut shell =
        client.command(".", "for i in $(seq 1000); do echo $i >> out/beats; sleep 0.05; done").spawn().unwrap();
    assert!(eventually(|| client.world.path("out/beats").exists()));
    shell.kill().unwrap();
    shell.wait().unwrap();
    assert!(eventually(|| has_stopped(&client.world)) && !client.world.read("out/beats").contains("1000"));
}

#[test]
fn only_a_hook_or_a_server_runs_unconfined() {
    let client = Client::claude();
    let (world, read) = (&client.world, format!("cat {}", client.world.path("~/private.txt").display()));
    let plain = |variables: &[(&str, &str)]| -> Reply {
        world.command(world.path(CLAUDE_WRAPPER)).arg(&read).envs(variables.to_vec()).output().unwrap().into()
    };
    plain(&[("CLAUDE_PROJECT_DIR", "/")]).holds("violet-heron");
    plain(&[]).lacks("violet-heron");
    plain(&[("CLAUDE_PROJECT_DIR", "/"), ("AI_AGENT", "claude-code_9_agent")]).lacks("violet-heron");
    Reply::from(client.command(".", &read).env("CLAUDE_PROJECT_DIR", "/").output().unwrap()).lacks("violet-heron");
}

#[test]
fn nothing_runs_when_ctxbox_cannot_confine_it() {
    let client = Client::claude();
    let run = |name: &str, value: &str| {
        Reply::from(client.command(".", "echo ran-$((6*7))").env(name, value).output().unwrap())
    };
    run("LANG", "C").holds("ran-42");
    assert!(run("CLAUDE_CODE_SESSION_ID", "unheard of").holds("cannot tell the project").lacks("ran-42").is_error);
    assert!(run("CTXBOX_TIER", "none").holds("CTXBOX_TIER").lacks("ran-42").is_error);
    client.world.policy("[filesystem");
    assert!(run("LANG", "C").holds("policy.toml").lacks("ran-42").is_error);
}

#[test]
fn deny_rules_and_granted_secrets_hold_as_for_any_run() {
    let mut world = World::new();
    world.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Bash(uname *)"]}}"#);
    world.policy("[credentials]\ngrant = [\"deploy\"]\n[credentials.define.deploy]\nvariables = [\"DEPLOY_TOKEN\"]\n");
    world.set("DEPLOY_TOKEN", "made-up-5d1e7a90").cli(&["install", "pi", "--confine-shell"]);
    let reply = world
        .bash(&format!("{PI_WRAPPER} -c 'uname -s'; {PI_WRAPPER} -c 'echo ${{#DEPLOY_TOKEN}} $DEPLOY_TOKEN'; true"));
    reply.holds("Bash(uname *)").holds("16 ").lacks("made-up-5d1e7a90");
}

#[test]
fn uninstall_restores_the_settings_and_a_shell_of_the_users_is_never_replaced() {
    for (client, file, own) in [
        ("claude-code", "~/.claude/settings.json", r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "audit"}}"#),
        ("opencode", "~/.config/opencode/opencode.json", r#"{"shell": "/bin/zsh"}"#),
        ("pi", "~/.pi/agent/settings.json", r#"{"shellPath": "/bin/zsh"}"#),
    ] {
        let world = World::new();
        world.write(file, own);
        assert!(world.cli(&["install", client, "--confine-shell"]).holds("a shell of yours").is_error);
        assert_eq!(world.read(file), own);

        let original = "{\r\n  // mine\r\n  \"theme\": \"dark\"\r\n}";
        let wrapper = world.write(file, original).with_file_name("ctxbox-shell");
        world.cli(&["install", client]);
        world.cli(&["install", client, "--confine-shell"]);
        world.cli(&["install", client]).holds("already installed");
        assert!(world.read(file).contains(wrapper.to_str().unwrap()) && wrapper.exists());
        world.cli(&["uninstall", client]);
        assert!(world.read(file) == original && !wrapper.exists(), "{client}");
    }
}

#[test]
fn a_client_with_no_way_is_refused() {
    let world = World::new();
    for client in ["codex", "gemini-cli", "zed"] {
        assert!(world.cli(&["install", client, "--confine-shell"]).holds("Nothing was changed").is_error);
    }
    assert!(!world.path("~/.codex").exists());
}

#[test]
fn a_missing_wrapper_refuses_commands_and_fails_doctor_until_it_is_mended() {
    let world = World::new();
    world.cli(&["install", "opencode", "--confine-shell"]);
    let event = json!({ "input": { "tool": "bash", "sessionID": "s" }, "output": { "args": { "command": "make" } } });
    let before = || hook(&world, "opencode", "tool.execute.before", &event);
    before().passes();
    std::fs::remove_file(world.path("~/.config/opencode/ctxbox-shell")).unwrap();
    before().text_at("/deny").holds("cannot start");
    world.doctor().holds("[FAIL] clients: opencode: its confined shell");
    world.cli(&["upgrade"]);
    before().passes();
}
