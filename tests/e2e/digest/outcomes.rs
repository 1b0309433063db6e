//! A reply never hides or misstates how a run ended.

use serde_json::json;

use crate::harness::{Reply, Server, World};

fn with_intent(server: &mut Server, code: &str, intent: &str) -> Reply {
    server.call("ctx_execute", json!({"language": "shell", "code": code, "intent": intent}))
}

#[test]
fn a_failure_shows_its_status_and_stderr_with_or_without_stdout() {
    let world = World::new();
    let mut server = world.server();
    server.shell("echo building; echo broke >&2; exit 1").holds("building").holds("broke").holds("exit 1");
    server.shell("echo broke >&2; exit 1").holds("broke").holds("exit 1");
    let raised = server.run("python", "print('step 1 ok'); raise ValueError('bad ' + 'config')");
    raised.holds("step 1 ok").holds("ValueError: bad config").holds("exit 1");
    server.shell("echo hi; kill -SEGV $$").holds("hi").holds("SIGSEGV");
}

#[test]
fn a_harmless_exit_1_is_shown_and_is_no_tool_error() {
    let world = World::new();
    world.write("notes.txt", "present\n");
    let reply = world.server().shell("echo found; grep absent notes.txt");
    assert_eq!((reply.text.as_str(), reply.is_error), ("exit 1\nfound\n", false));
}

#[test]
fn a_timeout_keeps_both_streams() {
    let world = World::new();
    let code = "echo start; printf 'FATAL db locked' >&2; sleep 60";
    let reply = world.server().call("ctx_execute", json!({"language": "shell", "code": code, "timeout": 3000}));
    reply.holds("timed out").holds("start").holds("FATAL db locked");
}

#[test]
fn the_stderr_of_a_success_is_shown_if_short_and_else_named_in_one_line() {
    let world = World::new();
    let mut server = world.server();
    assert_eq!(server.shell("echo 42; echo 'old flag' >&2").text, "42\nstderr:\nold flag\n");

    let reply = server.shell("seq 30000 >&2; echo 42");
    assert_eq!(reply.text, format!("42\nstderr: 30000 lines, 168.9 KB, source: {}", reply.source()));
    server.call("ctx_read", json!({"source": reply.source(), "lines": "777"})).holds("777");
}

#[test]
fn a_success_with_no_stdout_quotes_the_error_that_a_pipe_hid() {
    let world = World::new();
    let reply = world.server().shell("(seq 200; echo 'TypeError: port is null'; exit 1) >&2 | tail");
    assert_eq!(reply.text, format!("stderr: 201 lines, 716 B, source: {} (TypeError: port is null)", reply.source()));
}

#[test]
fn a_complaint_without_a_marker_is_shown_despite_an_unrelated_intent() {
    let world = World::new();
    let code = "seq -f 'copied part %g' 2500; echo 'the vault is sealed'; seq -f 'copied part %g' 2500; exit 2";
    let reply = with_intent(&mut world.server(), code, "timing of each part");
    reply.holds("exit 2").holds("2501: the vault is sealed").holds("×5000");
}

#[test]
fn a_bad_import_in_a_setup_file_names_the_module() {
    let world = World::new();
    world.write("conftest.py", "import no_such_fixture_lib\n");
    let reply = with_intent(&mut world.server(), "seq -f 'collecting %g' 5000; python3 conftest.py 2>&1", "slow tests");
    reply.holds("exit 1").holds("No module named 'no_such_fixture_lib'");
}

#[test]
fn an_intent_shows_the_line_that_matched() {
    let world = World::new();
    let code =
        "p() { seq -f 'test mod::case_%g ... ok' $1 $2; }; p 1 207; echo 'test db::migrate ... FAILED'; p 208 400";
    let reply = with_intent(&mut world.server(), &format!("{code}; exit 101"), "FAILED");
    reply.holds("exit 101").holds("intent: 1 line matches").holds("208: test db::migrate ... FAILED");
}

#[test]
fn every_failing_test_is_named_whatever_marks_it() {
    let world = World::new();
    let failing = ["saves the cart", "sends the invoice", "expires the coupon", "rounds the total"];
    let passing = "  ✓ handles an error in a failed login\n".repeat(150);
    world.write("out.txt", failing.map(|name| format!("{passing}  ✗ {name}\n")).concat() + &passing);
    let reply = with_intent(&mut world.server(), "cat out.txt; exit 1", "failing tests");
    failing.iter().for_each(|name| _ = reply.holds(name));
}

#[test]
fn a_flood_on_one_stream_never_crowds_out_the_other() {
    let world = World::new();
    let mut server = world.server();
    let noise = "for n in $(seq 3000); do echo \"error: cannot load item_${n//1/x}\"; done";
    let reply = server.shell(&format!("echo 'the licence has lapsed' >&2; {noise}; exit 3"));
    reply.holds("exit 3").holds("! the licence has lapsed");
    server.shell("echo 'FAILED: 2 of 9'; seq -f 'trace %g' 9000 >&2; exit 1").holds("FAILED: 2 of 9");
}

#[test]
fn a_batch_shows_each_status_and_keeps_what_it_leaves_out() {
    let world = World::new();
    let mut server = world.server();
    let half = "seq -f 'row %g of the export' 4500";
    let commands = json!([
        {"label": "first", "command": format!("{half}; {half}")},
        {"label": "second", "command": format!("{half}; echo quetzal; {half}")},
        {"label": "third", "command": format!("{half}; {half}; exit 3")},
        {"label": "small", "command": "echo $((6*7)) files"},
    ]);
    let reply = server.call("ctx_batch_execute", json!({"commands": commands}));
    reply.holds("exit 3").holds("42 files").holds("… lines ").holds("ctx_read");
    server.call("ctx_search", json!({"queries": ["quetzal"]})).holds("row 4500 of the export\nquetzal");
}

#[test]
fn every_build_error_is_shown_among_lines_that_also_match_the_intent() {
    let world = World::new();
    let built: String = (0..150).map(|n| format!("✓ build of src/part{n}.tsx took {n}ms\n")).collect();
    let errors = ["pay", "cart", "user"].map(|name| format!("ERROR in src/{name}.tsx:4\n"));
    world.write("out.txt", format!("{built}{}{built}", errors.join(&built)));
    let reply = with_intent(&mut world.server(), "cat out.txt; exit 1", "build errors");
    errors.iter().for_each(|error| _ = reply.holds(error.trim_end()));
}

#[test]
fn the_code_is_never_echoed() {
    let code = format!("{}echo 7", "# a remark that nobody needs again\n".repeat(60));
    let world = World::new();
    let mut server = world.server();
    assert_eq!(server.shell(&code).text, "7\n");
    assert_eq!(server.shell(&format!("{code}; exit 2")).text, "exit 2\n7\n");
}
