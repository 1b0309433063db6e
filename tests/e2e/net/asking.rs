//! `network.ask`, in both forms of elicitation.

use serde_json::{Value, json};

use super::TIERS;
use super::internet::{Internet, with_internet};
use super::mock::{Mock, ok};
use crate::harness::{Server, World};

fn two_sites(internet: &Internet) -> (World, Mock) {
    let page = |_: &str| ok("text/plain", "page text");
    let world = internet.world();
    world.policy("network.ask = true");
    internet.site("yes.example.com", 443, page);
    (world, internet.site("no.example.com", 443, page))
}

fn client_that_asks(world: &World) -> Server {
    let mut server = Server::spawn(world.ctxbox(&[]));
    server.initialize(json!({"elicitation": {}}));
    server
}

fn questions(server: &Server) -> Vec<&str> {
    let asked = server.notifications.iter().filter(|message| message["method"] == "elicitation/create");
    asked.map(|message| message["params"]["message"].as_str().unwrap()).collect()
}

#[test]
fn a_host_is_put_to_the_user_once_a_session_and_only_accept_allows_it() {
    with_internet(|internet| {
        let (mut world, refused) = two_sites(internet);
        for (tier, no) in TIERS.into_iter().zip(["decline", "cancel"]) {
            let mut server = client_that_asks(world.set("CTXBOX_TIER", tier));
            for _ in 0..2 {
                server.elicitation = Some("accept");
                server
                    .shell("curl -sS https://yes.example.com & curl -sS https://yes.example.com; wait")
                    .holds("page textpage text")
                    .lacks("sandbox:");
                server.elicitation = Some(no);
                server.shell("curl -sS https://no.example.com").holds("sandbox: no.example.com").holds("did not allow");
            }
            let asked = questions(&server);
            assert!(
                asked.len() == 2 && asked[0].contains("yes.example.com") && asked[1].contains("no.example.com"),
                "{asked:?}"
            );
        }
        assert!(refused.connections() == 0 && !internet.was_asked_about("no.example"));
    });
}

#[test]
fn no_answer_and_a_client_that_cannot_ask_mean_no() {
    with_internet(|internet| {
        let (world, refused) = two_sites(internet);
        let mut unable = world.server();
        unable.elicitation = Some("accept");
        unable.shell("curl -sS https://no.example.com").holds("sandbox: no.example.com").holds("network.allow");
        assert!(questions(&unable).is_empty());
        client_that_asks(&world).shell("curl -sS -m 2 https://no.example.com").lacks("page text").holds("not answered");
        assert_eq!(refused.connections(), 0);
    });
}

#[test]
fn what_the_address_rule_or_the_user_refuses_is_never_asked_about() {
    with_internet(|internet| {
        let ((world, _denied), local) = (two_sites(internet), Mock::page("text/plain", "page text"));
        let private = Mock::at("10.9.0.1:80", None, |_| ok("text/plain", "page text"));
        world.write(".claude/settings.json", r#"{"permissions": {"deny": ["WebFetch(domain:no.example.com)"]}}"#);
        let mut server = client_that_asks(&world);
        server.elicitation = Some("accept");
        for url in [local.url("/"), private.url("/"), "https://no.example.com".into()] {
            server.shell(&format!("curl -sS --noproxy '' {url}")).holds("sandbox:").lacks("page text");
        }
        assert!(questions(&server).is_empty());
        // A name is resolved only after a yes, which does not open its private address.
        internet.name("wiki.example.com", [10, 9, 0, 1].into());
        server.shell("curl -sS http://wiki.example.com").holds("private addresses must be listed");
        assert_eq!(private.connections(), 0);
    });
}

#[test]
fn under_the_newest_protocol_the_repeated_call_takes_up_the_same_run() {
    with_internet(|internet| {
        let (world, refused) = two_sites(internet);
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        let code = "echo ran >> count; curl -sS https://yes.example.com; curl -sS https://no.example.com";
        let mut call = json!({"name": "ctx_execute", "arguments": {"language": "shell", "code": code}, "_meta": meta});
        let mut server = Server::spawn(world.ctxbox(&[]));
        for (host, action) in [("yes.example.com", "accept"), ("no.example.com", "decline")] {
            let result: Value = server.request("tools/call", call.clone())["result"].clone();
            let (key, question) = result["inputRequests"].as_object().unwrap().iter().next().unwrap();
            assert!(
                question["method"] == "elicitation/create"
                    && question["params"]["message"].as_str().unwrap().contains(host)
            );
            (call["inputResponses"], call["requestState"]) =
                (json!({key: {"action": action}}), result["requestState"].clone());
        }
        let mut forged = call.clone();
        forged["requestState"] = json!(format!("{}0", call["requestState"].as_str().unwrap()));
        for (request, wanted) in [(&forged, "nothing was run"), (&call, "page text"), (&call, "nothing was run")] {
            let id = server.send("tools/call", request.clone());
            server.finish(id).holds(wanted);
        }
        assert!(world.read("count") == "ran\n" && refused.connections() == 0);
    });
}
