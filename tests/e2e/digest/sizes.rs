//! Small output comes back as it is; large output comes back as a digest and can be read in full.

use serde_json::json;

use crate::harness::World;

const DIGEST_LIMIT: usize = 4096;

#[test]
fn output_is_exact_up_to_the_limit_and_a_digest_past_it() {
    let world = World::new();
    let mut server = world.server();
    assert_eq!(server.shell(r"printf 'a  b\r\n\n\tc é'").text, "a  b\r\n\n\tc é");
    assert_eq!(server.shell("true").text, "");
    for (intent, limit) in [("", 16_384), ("anything", 5000)] {
        let mut print = |size: usize| {
            let code = format!("yes abcdefg | head -c {size}");
            server.call("ctx_execute", json!({"language": "shell", "code": code, "intent": intent})).text
        };
        assert_eq!(print(limit), "abcdefg\n".repeat(limit / 8));
        let digest = print(limit + 1);
        assert!(digest.len() <= DIGEST_LIMIT && digest.starts_with("exit 0, source: "), "{digest}");
    }
}

#[test]
fn escapes_and_overwritten_progress_are_removed() {
    let world = World::new();
    assert_eq!(world.server().shell(r"printf '\033[32mok\033[0m\n10%%\r90%%\rdone\n'").text, "ok\ndone\n");
}

#[test]
fn a_digest_gives_the_head_the_tail_and_the_range_between() {
    let world = World::new();
    let mut server = world.server();
    let (first, second) = (server.shell("seq 18000"), server.shell("seq 19000"));
    first.holds("18000 lines").holds("\n1: 1").holds("… lines 4-17997\n").holds("18000: 18000");
    assert_ne!(first.source(), second.source());
    server.call("ctx_read", json!({"source": first.source(), "lines": "9000-9001"})).holds("9001").lacks("9002");
}

#[test]
fn the_numbers_in_a_digest_of_both_streams_are_those_that_read_takes() {
    let world = World::new();
    let mut server = world.server();
    let rows = "seq -f 'row %g' 4000";
    let code = format!("{rows}; printf 'warning: ha' >&2; {rows}; echo 'lf' >&2; echo 'error: no key'; {rows}; exit 1");
    let reply = server.shell(&code);
    for wanted in ["warning: half", "error: no key"] {
        let row = reply.holds(wanted).text.lines().find(|row| row.ends_with(wanted)).unwrap();
        let number = row.split([':', '!']).next().unwrap();
        server.call("ctx_read", json!({"source": reply.source(), "lines": format!("{number}-{number}")})).holds(wanted);
    }
    let whole_rows = json!({"source": reply.source(), "pattern": r"^row \d+$"});
    server.call("ctx_read", whole_rows).holds("12000 matching lines");
}

#[test]
fn binary_output_is_described_and_a_failure_after_it_is_shown() {
    let world = World::new();
    let mut server = world.server();
    let reply = server.shell("seq 200000 | gzip");
    assert!(reply.holds("binary output left out: gzip data").text.len() < 200, "{}", reply.text);
    server.shell("seq 9000 | gzip; echo 'error: truncated'; exit 1").holds("exit 1").holds("error: truncated");
}

#[test]
fn a_store_that_cannot_grow_is_reported_and_the_digest_still_comes() {
    let code = "n() { head -c 3000000 /dev/urandom | base64; }; n; echo 'FATAL: out of ink'; n; exit 1";
    let mut world = World::new();
    world.server().shell(code).holds("source: ").holds("FATAL: out of ink").lacks("not stored");

    let limited = ["bash", "-c", "trap '' XFSZ; ulimit -f 1024; exec \"$@\"", "bash"];
    world.launcher.splice(0..0, limited.map(String::from));
    world.set("CTXBOX_DIR", world.root.join("small-disk"));
    let reply = world.server().shell(code);
    reply.holds("exit 1").holds("FATAL: out of ink").holds("not stored").holds("disk").lacks("source: ");
    assert!(reply.text.len() <= DIGEST_LIMIT);
}
