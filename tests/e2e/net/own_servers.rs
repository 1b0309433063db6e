//! The ways in to a server that code has started. Each test has a network of its own, so its ports are free.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::TIERS;
use super::fetch::FETCH;
use super::internet::with_internet;
use super::mock::{Mock, ok, redirect};
use crate::harness::{Server, World, eventually};

const SERVE: &str = "exec python3 -u -m http.server 5173 --bind 127.0.0.1";
const PAGE: &str = "http://localhost:5173/README.md";

fn serve(server: &mut Server) {
    server.call("ctx_execute", json!({"language": "shell", "code": SERVE, "background": true}));
    server.call("ctx_job", json!({"id": 1, "until": "Serving", "timeout": 60_000}));
    server.shell(&format!("curl -sS {PAGE}")).holds("# App");
}

fn browser_sees_it() -> bool {
    let mut page = String::new();
    let asked = TcpStream::connect("127.0.0.1:5173").and_then(|mut stream| {
        stream.write_all(b"GET /README.md HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut page)
    });
    asked.is_ok() && page.contains("# App")
}

#[test]
fn a_port_is_published_on_loopback_while_the_policy_lists_it_and_a_run_is_going() {
    with_internet(|_| {
        let world = World::new();
        let mut server = world.server();
        serve(&mut server);
        assert!(!browser_sees_it());
        world.policy("network.publish = [5173]");
        assert!(eventually(browser_sees_it) && TcpStream::connect("203.0.113.1:5173").is_err());
        world.policy("");
        assert!(eventually(|| !browser_sees_it()));
        world.policy("network.publish = [5173]");
        assert!(eventually(browser_sees_it));
        server.call("ctx_job", json!({"id": 1, "action": "stop"}));
        assert!(eventually(|| TcpListener::bind("127.0.0.1:5173").is_ok()));
    });
}

#[test]
fn run_publishes_a_port_in_each_tier() {
    with_internet(|_| {
        let mut world = World::new();
        for tier in TIERS {
            let mut run = world
                .set("CTXBOX_TIER", tier)
                .ctxbox(&["run", "--publish", "5173", "--", "sh", "-c", SERVE])
                .spawn()
                .unwrap();
            let was_seen = eventually(browser_sees_it);
            run.kill().and_then(|()| run.wait()).unwrap();
            assert!(was_seen && eventually(|| !browser_sees_it()), "{tier}");
        }
        assert!(world.cli(&["run", "--publish", "0", "--", "true"]).holds("--publish").is_error);
    });
}

#[test]
fn a_port_that_cannot_be_published_is_named_once_and_again_while_code_serves_it() {
    with_internet(|_| {
        let (world, users) = (World::new(), Mock::at("127.0.0.1:5173", None, |_| ok("text/plain", "the user's")));
        world.policy("network.publish = [5173]");
        let mut server = world.server();
        server.shell("true").holds("port 5173").holds("in use");
        server.shell("true").lacks("5173");
        serve(&mut server);
        server.shell("true").holds("port 5173");
        assert_eq!(users.connections(), 0);
        world.policy("network = { publish = [5173], allow = ['localhost:5173'] }");
        world.server().shell(&format!("curl -sS {PAGE}")).holds("the user's").holds("not published");
    });
}

#[test]
fn the_fetch_tool_reaches_the_sessions_server_afresh_and_no_other_local_one() {
    with_internet(|internet| {
        let (mut world, hosts) = (World::new(), Mock::page("text/plain", "the host's"));
        let _outside = internet.site("outside.example.com", 80, |_| redirect(PAGE));
        world.write("docs/index.html", "<p>the index</p>");
        for tier in TIERS {
            world.set("CTXBOX_TIER", tier).policy("fetch.private = 'listed'");
            world.write("README.md", "# App\n");
            let mut server = world.server();
            serve(&mut server);
            let mut fetch = |url: &str| server.call(FETCH, json!({"url": url}));
            fetch(PAGE).holds("# App");
            world.write("README.md", "# Edited\n");
            fetch(PAGE).holds("# Edited");
            fetch("http://0.0.0.0:5173/docs").holds("the index");
            for other in [&hosts.url("/"), "http://outside.example.com/"] {
                assert!(fetch(other).holds("must be listed").is_error);
            }
            world.server().call(FETCH, json!({"url": PAGE})).holds("must be listed");
            let denial = world.write(".claude/settings.json", r#"{"permissions": {"deny": ["WebFetch"]}}"#);
            assert!(fetch(PAGE).holds("deny").lacks("Edited").is_error);
            std::fs::remove_file(denial).unwrap();
            drop(server);
            assert!(eventually(|| !browser_sees_it()));
        }
        assert_eq!(hosts.connections(), 0);
    });
}
