//! Which folder becomes the project, as clients start the server and answer it.

use std::path::Path;

use serde_json::{Value, json};

use super::agent::Claude;
use crate::harness::{Reply, Server, World};

fn started_in(world: &World, folder: &str) -> Server {
    std::fs::create_dir_all(world.path(folder)).unwrap();
    let mut command = world.ctxbox(&[]);
    command.current_dir(world.path(folder));
    Server::spawn(command)
}

fn roots(root: &Path) -> Value {
    json!({ "roots": [{ "uri": url::Url::from_file_path(root).unwrap().as_str() }] })
}

/// A call under protocol 2026-07-28 from a client that has roots.
fn modern_call(tool: &str, arguments: Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "tests", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
    });
    json!({ "name": tool, "arguments": arguments, "_meta": meta })
}

fn call_from(server: &mut Server, root: &Path, tool: &str, arguments: Value) -> Reply {
    let mut call = modern_call(tool, arguments);
    let question = server.request("tools/call", call.clone())["result"].clone();
    let (key, request) = question["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!((&question["resultType"], &request["method"]), (&json!("input_required"), &json!("roots/list")));
    (call["inputResponses"], call["requestState"]) = (json!({ key: roots(root) }), question["requestState"].clone());
    let repeat = server.send("tools/call", call);
    server.finish(repeat)
}

fn shell(code: &str) -> Value {
    json!({ "language": "shell", "code": code })
}

#[test]
fn under_the_newest_protocol_each_call_asks_for_the_roots() {
    let world = World::new();
    let mut server = started_in(&world, "~/elsewhere");
    call_from(&mut server, &world.project, "ctx_execute", shell("pwd")).holds("/code/app\n");
    call_from(&mut server, &world.path("~/elsewhere"), "ctx_execute", shell("pwd")).holds("/elsewhere\n");
}

#[test]
fn a_project_that_the_user_named_is_not_asked_about() {
    let mut world = World::new();
    world.set("CTXBOX_PROJECT_DIR", world.project.clone());
    let mut server = started_in(&world, "~/elsewhere");
    let call = server.send("tools/call", modern_call("ctx_execute", shell("pwd")));
    server.finish(call).holds("/code/app\n");
}

#[test]
fn a_session_is_followed_into_a_worktree_and_keeps_its_record() {
    let mut world = World::new();
    world.set("CLAUDE_PROJECT_DIR", world.project.clone());
    Claude::new(&world).send("UserPromptSubmit", json!({ "prompt": "Add a queue to the quokka service" }));
    world.bash("git worktree add -q -b side .claude/worktrees/side");
    let (mut server, side) = (started_in(&world, "."), world.path(".claude/worktrees/side"));
    call_from(&mut server, &side, "ctx_execute", shell("git branch --show-current; echo a >> README.md")).holds("side");
    assert_eq!(world.read(".claude/worktrees/side/README.md"), "# App\na\n");
    call_from(&mut server, &side, "ctx_resume", json!({})).holds("quokka service");
    call_from(&mut server, &world.project, "ctx_execute", shell("git branch --show-current")).holds("main");
}

#[test]
fn a_late_answer_counts_and_until_then_the_guess_is_said() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    // The usual client of the tests answers at once.
    let world = World::new();
    let mut command = world.ctxbox(&[]);
    command.current_dir(world.write("~/elsewhere/file", "").with_file_name(""));
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        writeln!(input, "{message}").unwrap();
    };
    let mut receive = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    let client = json!({ "name": "slow", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "roots": {} }, "clientInfo": client });
    let pwd = |id| json!({ "id": id, "method": "tools/call", "params": { "name": "ctx_execute", "arguments": shell("pwd") } });
    send(json!({ "id": 1, "method": "initialize", "params": hello }));
    receive();
    send(json!({ "method": "notifications/initialized" }));
    send(pwd(2));
    let (question, guessed) = (receive(), receive().to_string());
    assert!(guessed.contains("has not named its folder yet") && guessed.contains("elsewhere"), "{guessed}");
    send(json!({ "id": question["id"], "result": roots(&world.project) }));
    send(pwd(3));
    let answered = receive().to_string();
    assert!(answered.contains("/code/app") && !answered.contains("not named"), "{answered}");
    drop(input);
    server.wait().unwrap();
}

#[test]
fn a_clients_own_folder_is_never_the_project() {
    let mut world = World::new();
    world.write("~/apps/editor/resources/app/product.json", "{}");
    world.write("~/.config/opencode/opencode.json", "{}");
    world.write("~/.claude/skills/mine/.git/HEAD", "");
    let touch = |world: &World, folder: &str| {
        let mut server = started_in(world, folder);
        server.initialize(json!({}));
        let reply = server.shell("echo changed >> settings");
        (world.read(&format!("{folder}/settings")).contains("changed"), reply)
    };
    for folder in ["~/.hermes", "~/.hermes/profiles/work", "~/.openclaw", "~/.config", "~/apps/editor"] {
        let (is_changed, reply) = touch(&world, folder);
        assert!(!is_changed && reply.holds("CTXBOX_PROJECT_DIR").is_error, "{folder}");
    }
    for folder in ["~/.openclaw/workspace", "~/.codex/worktrees/1/app", "~/.claude/skills/mine"] {
        world.write(&format!("{folder}/settings"), "");
        assert!(touch(&world, folder).0, "{folder}");
    }
    world.set("CTXBOX_PROJECT_DIR", world.path("~/.hermes"));
    assert!(!touch(&world, "~/.hermes").0);
}
