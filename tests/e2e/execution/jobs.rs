//! Background jobs.

use serde_json::json;

use super::{LINGER, Lifeline, worlds};
use crate::harness::{Reply, Server, World, eventually};

fn background(server: &mut Server, code: &str) -> Reply {
    server.call("ctx_execute", json!({"language": "shell", "code": code, "background": true}))
}

#[test]
fn a_job_outlasts_the_default_timeout_and_is_readable_as_it_runs() {
    let world = World::new();
    world.policy("[limits]\ntimeout_s = 1");
    let mut server = world.server();
    let started =
        background(&mut server, "echo early; sleep 2; until [ -e go ]; do sleep 0.05; done; echo late; exit 3");
    assert!(!started.holds("job 1 is running").is_error);
    let read = json!({"source": started.source(), "pattern": "early"});
    assert!(eventually(|| server.call("ctx_read", read.clone()).text.starts_with("1 matching line")));
    server.call("ctx_job", json!({"id": "1", "timeout": 10})).holds("is running").holds("early");
    world.write("go", "");
    server.call("ctx_job", json!({"id": 1})).holds("exit 3").holds("late").lacks("early");
    assert!(server.call("ctx_job", json!({"id": 1})).holds("exit 3").holds(&started.source()).lacks("late").is_error);
}

#[test]
fn a_job_that_ends_within_its_timeout_answers_at_once() {
    let arguments = json!({"language": "shell", "code": "echo quick", "background": true, "timeout": 60_000});
    World::new().server().call("ctx_execute", arguments).holds("exit 0").holds("quick");
}

#[test]
fn a_job_ends_when_stopped_and_with_the_server() {
    for world in worlds() {
        let mut server = world.server();
        for id in [1, 2] {
            let lifeline = Lifeline::new(&world);
            background(&mut server, &format!("{LINGER}; sleep 100"));
            assert!(eventually(|| world.path("lib/begun").exists()) && !lifeline.is_cut());
            match id {
                1 => assert!(!server.call("ctx_job", json!({"id": id, "action": "stop"})).holds("stopped").is_error),
                _ => server.close_input(),
            }
            assert!(eventually(|| lifeline.is_cut()));
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_jobs_server_is_reached_by_later_calls_and_from_nowhere_else() {
    let world = World::new();
    // Held on the host, bound but not listening, so that nothing else can answer there.
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = reserved.local_addr().unwrap().port();
    let mut server = world.server();
    background(&mut server, &format!("python3 -m http.server --bind 127.0.0.1 {port}"));
    let fetch = format!("curl -s http://127.0.0.1:{port}/README.md");
    assert!(eventually(|| server.shell(&fetch).text == "# App\n"));
    world.bash(&fetch).lacks("# App");
    world.server().shell(&fetch).holds("exit 7");
    server.call("ctx_execute_file", json!({"path": ".", "language": "shell", "code": fetch})).holds("exit 7");
}

#[test]
fn a_call_with_no_timeout_ends_at_the_default_with_its_output_and_a_way_to_run_longer() {
    let world = World::new();
    world.policy("[limits]\ntimeout_s = 2");
    world.server().shell("echo early; sleep 100").holds("timed out").holds("early").holds("a background job");
}

#[test]
fn a_job_that_outlasts_its_timeout_is_no_error_and_goes_on() {
    let world = World::new();
    let mut server = world.server();
    let code = "until [ -e go ]; do sleep 0.05; done; echo late";
    let started =
        server.call("ctx_execute", json!({"language": "shell", "code": code, "background": "true", "timeout": "300"}));
    assert!(!started.holds("job 1 is running").is_error);
    world.write("go", "");
    server.call("ctx_job", json!({"id": 1})).holds("exit 0").holds("late");
}

fn wait_until(server: &mut Server, pattern: &str) -> Reply {
    server.call("ctx_job", json!({"id": 1, "until": pattern, "timeout": 100_000}))
}

#[test]
fn until_ends_the_wait_at_a_new_line_and_a_later_digest_keeps_the_stores_line_numbers() {
    let world = World::new();
    let mut server = world.server();
    let code = r"printf '\033[32mready\033[0m 1\r\n'; until [ -e go ]; do sleep 0.05; done
        seq 20000; echo 'error: it broke'; seq 20000; echo ready 2; until [ -e ask ]; do sleep 0.05; done
        printf 'go on? ' >&2; sleep 200";
    let source = background(&mut server, code).source();
    wait_until(&mut server, r"^ready \d$").holds("is running").holds("`until` matched: ready 1 (line 1)");
    let old = json!({"id": 1, "until": "ready", "timeout": 200});
    server.call("ctx_job", old).holds("`until` has not matched").lacks("ready");

    world.write("go", "");
    let later = wait_until(&mut server, "ready");
    later.holds("20002: error: it broke").holds("ready 2 (line 40003)").lacks("ready 1");
    server.call("ctx_read", json!({"source": source, "lines": "20002"})).holds("error: it broke");

    world.write("ask", "");
    wait_until(&mut server, r"on\?").holds("stderr:\ngo on? ").lacks("it broke");
    server.call("ctx_job", json!({"id": 1, "until": "go on", "timeout": 200})).lacks("go on");
    assert!(wait_until(&mut server, "(").holds("`until` must be a regular expression").is_error);
}

#[test]
fn a_cancel_ends_a_job_only_if_its_id_was_never_given() {
    let world = World::new();
    let mut server = world.server();
    let lifeline = Lifeline::new(&world);
    let code = format!("{LINGER}; sleep 100");
    let waiting =
        server.start("ctx_execute", json!({"language": "shell", "code": code, "background": true, "timeout": 100_000}));
    assert!(eventually(|| world.path("lib/begun").exists()) && !lifeline.is_cut());
    server.notify("notifications/cancelled", json!({"requestId": waiting}));
    assert!(eventually(|| lifeline.is_cut()));

    let code = "echo early; until [ -e go ]; do sleep 0.05; done";
    let answered = server.start("ctx_execute", json!({"language": "shell", "code": code, "background": true}));
    server.finish(answered).holds("job 2 is running");
    let wait = server.start("ctx_job", json!({"id": 2}));
    server.shell("sleep 0.1");
    for request in [answered, wait] {
        server.notify("notifications/cancelled", json!({"requestId": request}));
    }
    server.shell("sleep 0.2; touch go");
    server.call("ctx_job", json!({"id": 2})).holds("exit 0").holds("early");
}
