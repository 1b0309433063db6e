//! MCP as clients really speak it, and the lifetime of a run.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{LINGER, Lifeline, worlds};
use crate::harness::{Server, World, eventually};

#[test]
fn the_definitions_are_small_and_plain() {
    let world = World::new();
    let mut server = Server::spawn(world.ctxbox(&[]));
    let instructions = server.initialize(json!({}))["instructions"].as_str().unwrap().len();
    let tools = server.request("tools/list", json!({}))["result"]["tools"].clone();
    let listing = tools.to_string();
    assert!(listing.len() + instructions <= 6500, "{} bytes", listing.len() + instructions);
    assert!(!["$ref", "\"type\":[", "\"format\"", "outputSchema"].iter().any(|banned| listing.contains(banned)));
    for tool in tools.as_array().unwrap() {
        assert!(tool["inputSchema"]["type"] == "object" && tool["inputSchema"]["properties"].is_object(), "{tool}");
        assert!(tool["name"] != "ctx_execute_file" || tool["annotations"]["readOnlyHint"] == true);
    }
    assert_eq!(server.request("prompts/list", json!({}))["result"]["prompts"], json!([]));
    assert_eq!(server.request("resources/list", json!({}))["result"]["resources"], json!([]));
}

#[test]
fn discovery_and_junk_do_not_end_the_session() {
    let world = World::new();
    let mut server = Server::spawn(world.ctxbox(&[]));
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    server.request("server/discover", json!({"_meta": meta}));
    server.request("server/discover", json!({}));
    server.initialize(json!({}));
    server.write_line("not json");
    server.notify("notifications/cancelled", json!({"requestId": 1}));
    assert_eq!(server.request("no/such", json!({}))["error"]["code"], -32601);
    server.call("ctx_none", json!({})).holds("ctx_execute");
    assert_eq!(server.shell("cat; echo $((6*7))").text, "42\n");
}

#[test]
fn a_bad_argument_gets_one_line_that_names_it() {
    let world = World::new();
    let mut server = world.server();
    for (tool, arguments, wanted) in [
        ("ctx_execute", json!({"language": "cobol", "code": "x"}), "`language` must be one of shell, javascript"),
        ("ctx_execute", json!({"language": "sh"}), "`code` must be"),
        (
            "ctx_execute",
            json!({"language": "sh", "code": "x", "timeout": "soon"}),
            "`timeout` must be a number of milliseconds",
        ),
        ("ctx_execute", json!({"language": "sh", "code": "x", "cwd": "nope"}), "`cwd` must be a folder"),
        ("ctx_execute_file", json!({"language": "sh", "code": "x", "path": "missing.log"}), "cannot read missing.log"),
        ("ctx_batch_execute", json!({"commands": ["a"], "concurrency": 9}), "from 1 to 8"),
        ("ctx_batch_execute", json!({"commands": [{"label": "a"}]}), "`commands` must be"),
        ("ctx_job", json!({"id": 4}), "`id` must be a job"),
    ] {
        let reply = server.call(tool, arguments);
        assert!(reply.holds(wanted).is_error && reply.text.lines().count() == 1, "{}", reply.text);
    }
    let lenient = json!({"language": "BASH", "code": "echo ok", "timeout": Value::Null, "background": "False", "cwd": "", "extra": 1});
    assert_eq!(server.call("ctx_execute", lenient).text, "ok\n");
}

#[test]
fn a_slow_call_blocks_nothing_and_reports_progress() {
    let world = World::new();
    let mut server = world.server();
    let arguments = json!({"language": "shell", "code": "until [ -e go ]; do sleep 0.05; done; echo done"});
    let slow = server
        .send("tools/call", json!({"name": "ctx_execute", "arguments": arguments, "_meta": {"progressToken": "t"}}));
    server.call("ctx_index", json!({"content": "quokka"}));
    server.call("ctx_search", json!({"query": "quokka"})).holds("quokka");
    assert!(eventually(|| server.request("ping", json!({}))["result"].is_object() && !server.notifications.is_empty()));
    assert_eq!(server.notifications[0]["params"]["progressToken"], "t");
    world.write("go", "");
    assert_eq!(server.finish(slow).text, "done\n");
}

#[test]
fn every_way_of_ending_a_call_ends_its_whole_tree() {
    let endings: [fn(&mut Server, u64); 3] = [
        |server, call| server.notify("notifications/cancelled", json!({"requestId": call})),
        |server, _| server.close_input(),
        |server, _| server.process.kill().unwrap(),
    ];
    for world in worlds() {
        for end in endings {
            let (lifeline, mut server) = (Lifeline::new(&world), world.server());
            let call =
                server.start("ctx_execute", json!({"language": "shell", "code": format!("{LINGER}; sleep 100")}));
            assert!(eventually(|| world.path("lib/begun").exists()) && !lifeline.is_cut());
            end(&mut server, call);
            assert!(eventually(|| lifeline.is_cut()));
        }
    }
}

#[test]
fn the_server_and_its_run_end_when_the_client_lets_go_of_either_pipe() {
    let client = json!({"name": "tests", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let run =
        json!({"name": "ctx_execute", "arguments": {"language": "shell", "code": format!("{LINGER}; sleep 100")}});
    for closes_input in [true, false] {
        let world = World::new();
        let lifeline = Lifeline::new(&world);
        let mut server = world.ctxbox(&[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let send = |message: Value| writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
        send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}));
        BufReader::new(server.stdout.as_mut().unwrap()).lines().next();
        send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        send(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": run}));
        assert!(eventually(|| world.path("lib/begun").exists()) && !lifeline.is_cut());
        if closes_input {
            server.stdin = None
        } else {
            server.stdout = None
        }
        assert!(eventually(|| server.try_wait().unwrap().is_some() && lifeline.is_cut()));
        assert!(server.wait().unwrap().success());
    }
}

#[test]
fn a_cancelled_call_leaves_no_script_behind_and_the_next_call_works() {
    for mut world in worlds() {
        world.bash("mkdir ~/tmp");
        let lifeline = Lifeline::new(&world);
        let mut server = world.set("TMPDIR", world.path("~/tmp")).server();
        let code = format!("{LINGER}; sleep 100; touch lib/too-late");
        let call = server.start("ctx_execute", json!({"language": "shell", "code": code}));
        assert!(eventually(|| world.path("lib/begun").exists()));
        // With namespaces the script is in the run's own memory.
        let is_on_disk = || !world.bash("grep -rq too-late ~/tmp").is_error;
        assert_eq!(is_on_disk(), cfg!(not(target_os = "linux")) || world.env.contains_key("CTXBOX_TIER"));
        server.notify("notifications/cancelled", json!({"requestId": call}));
        assert!(eventually(|| lifeline.is_cut() && !is_on_disk()));
        assert_eq!(server.shell("ls lib").text, "alive\nbegun\n");
    }
}

#[test]
fn nothing_outlives_the_reply() {
    for world in worlds() {
        let (lifeline, mut server) = (Lifeline::new(&world), world.server());
        server.shell(&format!("{LINGER}; echo started")).holds("started\nstill running");
        assert!(lifeline.is_cut());
        let code = format!("{LINGER}; echo begun; echo FATAL >&2; sleep 100");
        let reply = server.call("ctx_execute", json!({"language": "shell", "code": code, "timeout": 2000}));
        assert!(reply.holds("timed out").holds("begun").holds("FATAL").is_error && lifeline.is_cut());
    }
}

#[test]
fn calls_in_flight_answer_after_the_input_closes_and_scratch_space_goes() {
    let mut world = World::new();
    world.bash("mkdir ~/tmp");
    let mut server = world.set("TMPDIR", world.path("~/tmp")).server();
    server.shell("echo kept > $TMPDIR/a; echo too > ~/b; mkdir -p ~/c/d; chmod 500 ~/c");
    let call = server.start("ctx_execute", json!({"language": "shell", "code": "cat $TMPDIR/a ~/b"}));
    server.close_input();
    assert_eq!(server.finish(call).text, "kept\ntoo\n");
    assert!(server.process.wait().unwrap().success());
    assert_eq!(world.bash("ls ~/tmp/*").text, "");
    world.server().shell("cat ~/b").holds("No such file");
}

#[test]
fn the_session_follows_the_client_to_another_worktree() {
    let mut world = World::new();
    world.bash("git worktree add -q -b side ../side");
    let mut server = Server::spawn(world.set("CLAUDE_PROJECT_DIR", world.project.clone()).ctxbox(&[]));
    server.roots = vec![world.project.clone()];
    server.initialize(json!({"roots": {"listChanged": true}}));
    server.shell("git branch --show-current").holds("main");
    server.roots = vec![world.path("~/code/side")];
    server.notify("notifications/roots/list_changed", json!({}));
    server.request("ping", json!({}));
    server.shell("pwd; git branch --show-current").holds("/code/side\nside");
    server
        .run("python", "import os; print(os.getcwd()); os.system('git branch --show-current')")
        .holds("/code/side\nside");
    let js = "console.log(process.cwd() + '\\n' + require('child_process').execSync('git branch --show-current'))";
    server.run("js", js).holds("/code/side\nside");
}
