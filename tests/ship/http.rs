//! `ctxbox serve --http`.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::harness::{Reply, World, eventually};
use crate::http_client::{Client, Response, Service, TOKEN};

/// Holds a lock on a file in the project for as long as it lives, which is at most two minutes.
const HOLD_LOCK: &str =
    "python3 -c \"import fcntl, time; f = open('lock'); fcntl.flock(f, fcntl.LOCK_EX); time.sleep(120)\"";

fn is_locked(world: &World) -> bool {
    File::open(world.path("lock")).unwrap().try_lock_shared().is_err()
}

fn start_locking_job(world: &World, client: &Client) {
    world.write("lock", "");
    client.call("ctx_execute", json!({"language": "shell", "code": HOLD_LOCK, "background": true})).holds("job 1");
    assert!(eventually(|| is_locked(world)));
}

#[test]
fn the_server_does_not_start_without_one_usable_token() {
    let mut world = World::new();
    let refusal = |world: &World, flags: &[&str], cause: &str| {
        let reply = world.cli(&[&["serve", "--http", "0"], flags].concat());
        assert!(reply.holds(cause).lacks(TOKEN).is_error);
    };
    world.set("CTXBOX_TOKEN", " ");
    refusal(&world, &[], "needs a token");
    for (name, content, cause) in
        [("~/blank", "\r\n", "it is empty"), ("~/two", "one\ntwo\n", "one word"), ("token", TOKEN, "in the project")]
    {
        refusal(&world, &["--token-file", world.write(name, content).to_str().unwrap()], cause);
    }
    refusal(&world, &["--token-file", "../missing"], "../missing");
    world.set("CTXBOX_TOKEN", TOKEN);
    refusal(&world, &["--token-file", "../../blank"], "keep one");
}

#[test]
fn only_the_token_opens_mcp_and_health_needs_none() {
    let world = World::new();
    let file = world.write("~/token", format!("\u{feff}{TOKEN}\r\n"));
    let service = Service::start(&world, &["--token-file", file.to_str().unwrap()]);
    let (longer, basic) = (format!("Bearer {TOKEN}x"), format!("Basic {TOKEN}"));
    for wrong in ["", "Bearer", "Bearer lantern", TOKEN, &longer, &basic] {
        let response = service.initialize(&[("Authorization", wrong)]);
        assert_eq!(response.status, 401, "{wrong:?}");
        assert!(response.head.contains("www-authenticate: bearer"));
    }
    let welcome = service.initialize(&[("Authorization", &format!("bearer {TOKEN}"))]);
    assert_eq!(welcome.answer()["result"]["serverInfo"]["name"], "ctxbox");
    for (request, status) in [("GET /healthz", 200), ("GET /mcp", 401), ("DELETE /mcp", 401), ("GET /", 404)] {
        assert_eq!(Response::read(service.send(request, &[("Authorization", "")], "")).status, status, "{request}");
    }
}

#[test]
fn a_foreign_host_or_origin_is_forbidden_until_it_is_named() {
    let world = World::new();
    let service =
        Service::start(&world, &["--http-host", "box.example.com", "--http-origin", "https://app.example.com/"]);
    let own = format!("http://{}", service.address);
    for (header, value, status) in [
        ("Host", "other.example.com", 403),
        ("Host", "Box.example.com:8080", 200),
        ("Origin", "https://other.example.com", 403),
        ("Origin", "https://app.example.com:8443", 403),
        ("Origin", "http://localhost:1", 403),
        ("Origin", "null", 403),
        ("Origin", "https://app.example.com", 200),
        ("Origin", &own, 200),
    ] {
        assert_eq!(service.initialize(&[(header, value)]).status, status, "{header}: {value}");
    }
}

#[test]
fn a_body_past_the_limit_is_refused_and_the_session_goes_on() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    let client = service.session();
    let ping = r#"{"jsonrpc": "2.0", "id": "padded", "method": "ping"}"#;
    let padded = |size: usize| Response::read(client.send("POST /mcp", &(" ".repeat(size - ping.len()) + ping)));
    assert_eq!(padded((16 << 20) + 1).status, 413);
    assert_eq!(padded(16 << 20).answer()["id"], "padded");
}

#[test]
fn calls_past_the_limit_are_refused_until_others_end() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    let (busy, other) = (service.session(), service.session());
    start_locking_job(&world, &busy);
    let _waits: Vec<_> = (0..400).map(|_| busy.start("ctx_job", json!({"id": 1, "timeout": 120_000}))).collect();
    assert!(eventually(|| other.call("ctx_read", json!({})).text.contains("384 calls in flight")));
    Response::read(busy.send("DELETE /mcp", ""));
    assert!(eventually(|| other.shell("echo ran").text == "ran\n"));
}

#[test]
fn each_session_has_its_own_scratch_space_and_jobs() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    let clients = [service.session(), service.session(), service.sessionless(""), service.sessionless("b")];
    for (number, client) in clients.iter().enumerate() {
        client.call("ctx_job", json!({"id": 1})).holds("it has none");
        let code = format!("echo {number} >> $TMPDIR/note; echo from {number}");
        client.call("ctx_execute", json!({"language": "shell", "code": code, "background": true}));
        client.call("ctx_job", json!({"id": 1})).holds(&format!("from {number}"));
    }
    for (number, client) in clients.iter().enumerate() {
        assert_eq!(client.shell("cat $TMPDIR/note").text, format!("{number}\n"));
    }
}

#[test]
fn ending_a_session_ends_its_jobs_and_frees_its_place() {
    let world = World::new();
    let service = Service::start(&world, &["--max-sessions", "1"]);
    let client = service.session();
    start_locking_job(&world, &client);
    service.initialize(&[]).reply().holds("--max-sessions");
    service.sessionless("").shell("echo ran").holds("--max-sessions");

    assert_eq!(Response::read(client.send("DELETE /mcp", "")).status, 200);
    assert!(eventually(|| !is_locked(&world)));
    assert_eq!(Response::read(client.start_shell("true")).status, 404);
    assert!(eventually(|| service.initialize(&[]).answer().get("result").is_some()));
}

#[test]
fn ending_a_session_ends_a_call_in_flight() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    let client = service.session();
    world.write("lock", "");
    let _call = client.start_shell(HOLD_LOCK);
    assert!(eventually(|| is_locked(&world)));
    Response::read(client.send("DELETE /mcp", ""));
    assert!(eventually(|| !is_locked(&world)));
}

#[test]
fn an_abandoned_session_of_either_kind_expires_with_its_jobs() {
    let world = World::new();
    let service = Service::start(&world, &["--idle-timeout", "3"]);
    start_locking_job(&world, &service.session());
    assert!(eventually(|| !is_locked(&world)));
    // A call that outlasts the timeout keeps its session.
    service.sessionless("").shell("echo kept > $TMPDIR/note; sleep 5; cat $TMPDIR/note").holds("kept");
    start_locking_job(&world, &service.sessionless(""));
    assert!(eventually(|| !is_locked(&world)));
}

#[test]
fn sigterm_lets_a_call_finish_and_then_ends_the_jobs() {
    let world = World::new();
    let mut service = Service::start(&world, &["--drain-timeout", "600"]);
    let client = service.session();
    start_locking_job(&world, &client);
    let mut notifications = client.send("GET /mcp", "");
    notifications.read_exact(&mut [0; 12]).unwrap();
    let _silent = TcpStream::connect(&service.address).unwrap();
    let call =
        client.start_shell("touch began; for _ in $(seq 600); do [ -e go ] && echo finished && break; sleep 0.1; done");
    assert!(eventually(|| world.path("began").exists()));

    service.terminate();
    assert!(eventually(|| TcpStream::connect(&service.address).is_err()));
    world.write("go", "");
    assert_eq!(Response::read(call).reply().text, "finished\n");
    assert!(service.exit_status().unwrap().success());
    assert!(eventually(|| !is_locked(&world)));
}

#[test]
fn a_call_that_outlasts_the_drain_is_stopped_and_answered() {
    let world = World::new();
    let mut service = Service::start(&world, &["--drain-timeout", "0"]);
    world.write("lock", "");
    let call = service.session().start_shell(HOLD_LOCK);
    assert!(eventually(|| is_locked(&world)));
    service.terminate();
    let response = Response::read(call);
    assert!(response.reply().is_error && response.body.contains("shutting down"), "{response:?}");
    assert!(service.exit_status().unwrap().success());
    assert!(eventually(|| !is_locked(&world)));
}

#[cfg(target_os = "linux")]
#[test]
fn code_cannot_read_the_token_however_wide_the_policy() {
    for tier in ["namespaces", "landlock"] {
        let mut world = World::new();
        world.set("CTXBOX_TIER", tier).set("CONTROL", "passed-variable");
        world.policy("filesystem.read = [\"~/keys[1]\", \"~/keys*\"]\nenv.pass = [\"*\"]");
        let file = world.write("~/keys[1]/token", TOKEN);
        world.write("~/keys[1]/other", "readable-neighbour");

        let service = Service::start(&world, &["--token-file", file.to_str().unwrap()]);
        let code = format!("cat '{}'/*", file.parent().unwrap().display());
        world.bash(&code).holds(TOKEN);
        service.session().shell(&code).holds("readable-neighbour").lacks(TOKEN);
        service.session().call("ctx_index", json!({"path": file})).holds("sandbox:");

        let service = Service::start(&world, &[]);
        // Counted inside, so that redaction cannot stand in for confinement.
        let code = format!("echo $CONTROL; (env; cat /proc/{}/environ) | grep -ac {TOKEN}", service.process.id());
        world.bash(&code).holds("passed-variable\n1\n");
        service.session().shell(&code).holds("passed-variable\n0\n");
    }
}

#[test]
fn neither_code_nor_the_fetch_tool_reaches_the_server_even_when_allowed() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    let neighbour = TcpListener::bind("127.0.0.1:0").unwrap();
    let control = neighbour.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in neighbour.incoming().flatten() {
            drop(stream.read(&mut [0; 4096]));
            drop(stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 3\r\n\r\nok\n"));
        }
    });
    world.policy(&format!("network.allow = [{control:?}, {:?}]", service.address));
    let client = service.session();
    let attempts = |address: &str| -> [Reply; 2] {
        let url = format!("http://{address}/healthz");
        [client.shell(&format!("curl -sf -m 20 {url}")), client.call("ctx_fetch_and_index", json!({"url": url}))]
    };
    let [by_code, by_tool] = attempts(&control);
    assert!(by_code.text == "ok\n" && !by_tool.is_error, "{by_code:?} {by_tool:?}");
    let [by_code, by_tool] = attempts(&service.address);
    assert!(by_code.text != "ok\n" && by_tool.is_error, "{by_code:?} {by_tool:?}");
}

#[test]
fn health_says_whether_code_can_run_now() {
    let mut world = World::new();
    let health = |service: &Service| Response::read(service.send("GET /healthz", &[("Authorization", "")], ""));
    let service = Service::start(&world, &[]);
    assert_eq!(health(&service).status, 200);
    world.policy("network.alow = []");
    assert!(eventually(|| health(&service).status == 503) && !health(&service).body.contains("alow"));
    world.policy("");
    assert!(eventually(|| health(&service).status == 200));
    assert_eq!(health(&Service::start(world.set("CTXBOX_LANDLOCK_ABI", "0"), &[])).status, 503);
}

#[test]
fn connections_without_the_token_make_room_for_one_with_it() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    let (client, openings) = (service.session(), ["", "POST /mcp HTTP/1.1\r\nHost: a", "GET / HTTP/1.1\r\n\r\n"]);
    let waiting = client.start(
        "ctx_execute",
        json!({"language": "shell", "code": "touch up; until [ -e go ]; do sleep 0.1; done; echo done"}),
    );
    assert!(eventually(|| world.path("up").exists()));
    let idle = |opening: &str| {
        let mut stream = TcpStream::connect(&service.address).unwrap();
        stream.write_all(opening.as_bytes()).unwrap();
        stream
    };
    let idlers: Vec<_> = openings.into_iter().cycle().take(600).map(idle).collect();
    client.shell("touch go; echo served").holds("served");
    // The place came from the oldest, and not from the time limit, which the newest would have met too.
    let is_open = |mut stream: &TcpStream| stream.set_nonblocking(true).and_then(|()| stream.read(&mut [0])).is_err();
    assert!(!is_open(&idlers[0]) && is_open(&idlers[597]) && is_open(&idlers[300]));
    Response::read(waiting).reply().holds("done");
}
