//! Credentials that code uses without holding them.

use serde_json::json;

use super::TIERS;
use super::internet::with_internet;
use super::mock::{Mock, Request, redirect, response};
use crate::harness::World;

const SECRET: &str = "walrus-and-carpenter";
const CURL: &str = r#"curl -sS -H "Authorization: Bearer $DEPLOY_TOKEN""#;

fn inject(world: &mut World, host: impl std::fmt::Display, more: &str) {
    let definition = format!("[credentials.define.deploy]\nvariables = ['DEPLOY_TOKEN']\nhosts = ['{host}']");
    world.set("DEPLOY_TOKEN", SECRET).policy(&format!("credentials.inject = ['deploy']\n{definition}\n{more}"));
}

/// Says whether it got the token, and echoes the header in a header and in the body.
fn api(request: &Request) -> Vec<u8> {
    let given = request.header("authorization");
    let verdict = if given.ends_with(SECRET) { "welcome" } else { "stranger" };
    match request.target() {
        "/away" => redirect("https://other.example.com/"),
        "/packed" => response("200 OK", "Content-Encoding: gzip\r\n", given),
        _ => response("200 OK", &format!("X-Echo: {given}\r\n"), format!("{verdict} {given}\n")),
    }
}

fn on_loopback() -> Mock {
    Mock::serving("127.0.0.1:0", None, |request, stream| drop(stream.write_all(&api(request))))
}

#[test]
fn each_client_gets_in_and_nothing_that_code_can_read_holds_the_value() {
    with_internet(|internet| {
        let (mut world, url) = (internet.world(), "https://api.example.com/");
        let _api = internet.service("api.example.com", 443, api);
        inject(&mut world, "api.example.com:443", "");
        let python = format!(
            "import os, urllib.request as r\n\
             print(r.urlopen(r.Request('{url}', headers={{'Authorization': os.environ['DEPLOY_TOKEN']}})).read())"
        );
        let node = format!(
            "console.log(await (await fetch('{url}', {{headers: {{Authorization: process.env.DEPLOY_TOKEN}}}})).text())"
        );
        // Written to a file, as redaction would hide a leak in the reply.
        let search =
            format!("{{ {CURL} -i {url}; env; cat /proc/[0-9]*/environ $SSL_CERT_FILE; }} > seen.txt 2>&1; true");
        for tier in TIERS {
            let mut server = world.set("CTXBOX_TIER", tier).server();
            server.run("python", &python).holds("welcome");
            server.run("javascript", &node).holds("welcome");
            server.shell(&search);
            let seen = world.read("seen.txt");
            assert!(
                ["welcome", "X-Echo: Bearer", "DEPLOY_TOKEN=", "CERTIFICATE"].iter().all(|part| seen.contains(part)),
                "{seen}"
            );
            assert!(!seen.contains(SECRET) && !seen.contains("PRIVATE KEY"), "{tier}");
        }
    });
}

#[test]
fn the_value_goes_only_in_its_header_to_its_host_and_never_in_the_clear() {
    with_internet(|internet| {
        let mut world = internet.world();
        let own = internet.service("api.example.com", 443, api);
        let plain = internet.service("plain.api.example.com", 80, api);
        let other = internet.service("other.example.com", 443, api);
        inject(&mut world, "api.example.com', '*.api.example.com", "[network]\nallow = ['other.example.com']");
        let mut server = world.server();
        let elsewhere = "curl -sS -H \"X-Other: $DEPLOY_TOKEN\" https://api.example.com/?$DEPLOY_TOKEN";
        server.shell(elsewhere).holds("stranger");
        assert!(!own.heard().contains(SECRET));
        server.shell(&format!("{CURL} --location-trusted https://api.example.com/away")).holds("stranger Bearer");
        server.shell(&format!("{CURL} -H 'Host: other.example.com' https://api.example.com/")).holds("welcome");
        server.shell(&format!("{CURL} http://plain.api.example.com/")).holds("sandbox:").holds("only on loopback");
        server.shell(&format!("{CURL} https://api.example.com/packed")).holds("compressed").lacks("Bearer");
        assert!(
            !own.heard().contains("other.example.com") && !other.heard().contains(SECRET) && plain.connections() == 0
        );
    });
}

#[test]
fn a_server_that_the_user_does_not_trust_is_sent_nothing() {
    with_internet(|internet| {
        let (mut world, site) = (World::new(), internet.service("api.example.com", 443, api));
        inject(&mut world, "api.example.com", "");
        let curl = format!("{CURL} -k https://api.example.com/");
        world.server().shell(&curl).holds("sandbox:").holds("not trusted");
        // Code could have written an authority that lies in the project.
        let authority = internet.world().read("~/company/ca.pem");
        world.set("SSL_CERT_FILE", world.write("ca.pem", &authority)).server().shell(&curl).holds("not trusted");
        assert!(!site.heard().contains("GET"));
        world.set("SSL_CERT_FILE", world.write("~/ca.pem", &authority)).server().shell(&curl).holds("welcome");
    });
}

#[test]
fn a_request_outside_the_list_is_refused_by_name_on_loopback_too() {
    let (mut world, site) = (World::new(), on_loopback());
    inject(&mut world, site.address, "requests = ['GET /**', 'POST /v1/builds']");
    for tier in TIERS {
        let (mut server, url) = (world.set("CTXBOX_TIER", tier).server(), site.url("/v1/builds"));
        server.shell(&format!("{CURL} -d x {url}")).holds("welcome").lacks("sandbox:");
        server.shell(&format!("{CURL} localhost:{}", site.address.port())).holds("welcome");
        for change in ["-X DELETE", "-d x -H 'X-HTTP-Method-Override: DELETE'"] {
            server
                .shell(&format!("{CURL} {change} {url}"))
                .holds("sandbox: ")
                .holds("deploy.requests")
                .lacks("welcome");
        }
    }
    assert!(!site.heard().contains("DELETE"));
}

#[test]
fn a_file_gets_a_stand_in_that_works_in_a_header_of_the_users_choice() {
    let (world, site) = (World::new(), on_loopback());
    world.write("~/.own/settings", format!("\u{feff}region = north\r\nkey = \"{SECRET}\"\r\n"));
    let definition =
        format!("files = ['~/.own'], secret_keys = ['key'], header = 'x-api-key', hosts = ['{}']", site.address);
    world.policy(&format!("credentials.inject = ['own']\ncredentials.define.own = {{ {definition} }}"));
    let key = r#"cp ~/.own/settings copy; key=$(cut -s -d '"' -f 2 copy)"#;
    world
        .server()
        .shell(&format!(r#"{key}; curl -sS -H "X-Api-Key: $key" -H "Authorization: $key" {}"#, site.url("/")))
        .holds("stranger");
    assert!(site.heard().contains(&format!("X-Api-Key: {SECRET}")));
    assert!(world.read("copy").contains("region = north") && !world.read("copy").contains(SECRET));
}

#[test]
fn a_saved_stand_in_lasts_for_the_session_and_ends_with_the_policy_entry() {
    let (mut world, site) = (World::new(), on_loopback());
    inject(&mut world, site.address, "");
    let mut server = world.server();
    server.shell("echo $DEPLOY_TOKEN > saved");
    let curl = format!(r#"curl -sS -H "Authorization: $(cat saved)" {}"#, site.url("/"));
    server.shell(&curl).holds("welcome");
    world.server().shell(&curl).holds("stranger");
    let file = json!({"path": "saved", "language": "shell", "code": "echo \"[$DEPLOY_TOKEN]\""});
    server.call("ctx_execute_file", file).holds("[]");
    world.policy(&format!("network.allow = ['{}']", site.address));
    server.shell(&curl).holds("stranger");
}

#[test]
fn what_cannot_be_injected_is_refused_with_the_file_the_key_and_the_reason() {
    let mut world = World::new();
    let own = |rest: &str| format!("inject = ['own']\ndefine.own = {{ variables = ['OWN_KEY'], {rest} }}");
    let mut server = world.set("OWN_KEY", SECRET).server();
    for (table, key, reason) in [
        ("inject = ['docker']".into(), "credentials.inject", "over a socket"),
        ("inject = ['kubectl']".into(), "credentials.inject", "client certificate"),
        ("inject = ['nope']".into(), "credentials.inject", "use one of aws"),
        ("inject = ['gh']\ngrant = ['gh']".into(), "credentials.grant", "keep one"),
        (own("hosts = ['*']"), "credentials.define.own.hosts", "a host of its own"),
        (own("hosts = []"), "credentials.define.own.hosts", "missing"),
        (own("hosts = ['a.test'], requests = ['FETCH /']"), "credentials.define.own.requests", "the method"),
        (own("hosts = ['a.test'], header = 'a b'"), "credentials.define.own.header", "not a header"),
    ] {
        world.policy(&format!("[credentials]\n{table}"));
        assert!(server.shell("echo it ran").lacks("it ran").holds("policy.toml").holds(key).holds(reason).is_error);
    }
    world.policy(&format!("[credentials]\n{}", own("hosts = ['a.test']")));
    for (value, reason) in [("", "$OWN_KEY"), ("abc", "too few"), ("-----BEGIN PRIVATE KEY-----\nabc", "private key")] {
        let reply = world.set("OWN_KEY", value).server().shell("echo \"[$OWN_KEY]\"");
        reply.holds("[]").holds("policy.toml").holds("credentials.inject").holds(reason);
    }
}
