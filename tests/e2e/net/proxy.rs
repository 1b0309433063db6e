//! What confined code can reach.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::json;

use super::TIERS;
use super::internet::with_internet;
use super::mock::{Mock, ok, response};
use crate::harness::{World, eventually};

const NO_VARIABLES: &str = "unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy";

/// Commands that print the page at `url`.
fn clients(url: &str) -> [String; 3] {
    [
        format!("curl -fsS {url}"),
        format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"{url}\").read())'"),
        format!("node -e 'fetch(\"{url}\").then(r => r.text()).then(console.log)'"),
    ]
}

fn page(_: &str) -> Vec<u8> {
    ok("text/plain", "page text")
}

#[test]
fn a_listed_loopback_port_is_reachable_at_its_address_and_no_other_is() {
    let (mut world, listed, unlisted) = (World::new(), Mock::new(page), Mock::new(page));
    world.policy(&format!("network.allow = ['{}']", listed.address));
    for mut server in TIERS.map(|tier| world.set("CTXBOX_TIER", tier).server()) {
        for client in clients(&listed.url("/")) {
            server.shell(&client).holds("page text").lacks("sandbox:");
        }
        server.shell(&format!("curl -fsS http://localhost:{}", listed.address.port())).holds("page text");
        server.shell(&format!("curl -fsS {}", unlisted.url("/"))).lacks("page text");
        server
            .shell(&format!("curl -fsS --noproxy '' {}", unlisted.url("/")))
            .holds(&format!("ctxbox allow host {}", unlisted.address));
    }
    assert_eq!(unlisted.connections(), 0);
}

#[test]
fn loopback_with_no_port_stands_for_the_ports_in_use() {
    with_internet(|internet| {
        internet.name("dev.example.com", Ipv4Addr::LOCALHOST);
        let (mut world, site) = (World::new(), Mock::new(page));
        world.policy("network.allow = ['localhost', 'dev.example.com']");
        for (tier, host) in TIERS.iter().flat_map(|tier| [(tier, "localhost"), (tier, "dev.example.com")]) {
            let mut server = world.set("CTXBOX_TIER", tier).server();
            for client in clients(&format!("http://{host}:{}/", site.address.port())) {
                server.shell(&client).holds("page text");
            }
        }
    });
}

#[test]
fn the_sandboxes_own_servers_stay_reachable() {
    let world = World::new();
    world.policy("network.allow = ['example.com']");
    let code = "import http.server as h, threading, urllib.request as r\n\
        s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n\
        threading.Thread(target=s.serve_forever, daemon=True).start()\n\
        print(r.urlopen(f'http://localhost:{s.server_port}/README.md').read())";
    world.server().run("python", code).holds("# App").lacks("sandbox:");
}

#[test]
fn an_allowed_host_is_reached_and_an_unlisted_one_never_contacted_with_or_without_the_variables() {
    only_allowed_hosts_are_reached(TIERS[0]);
}

#[test]
fn the_same_holds_without_a_network_namespace() {
    only_allowed_hosts_are_reached(TIERS[1]);
}

fn only_allowed_hosts_are_reached(tier: &str) {
    with_internet(|internet| {
        let mut world = internet.world();
        world.set("CTXBOX_TIER", tier).policy("network.allow = ['*.example.com', 'odd.example.org:8123']");
        let mut server = world.server();
        for (scheme, port, name) in
            [("http", 80, "plain.example.com"), ("https", 443, "tls.example.com"), ("http", 8123, "odd.example.org")]
        {
            let unlisted_name = format!("unlisted{port}.example.net");
            let (_allowed, unlisted) = (internet.site(name, port, page), internet.site(&unlisted_name, port, page));
            for before in [":", NO_VARIABLES] {
                for client in clients(&format!("{scheme}://{name}:{port}/")) {
                    server.shell(&format!("{before}; {client}")).holds("page text").lacks("sandbox:");
                }
                for client in clients(&format!("{scheme}://{unlisted_name}:{port}/")) {
                    let reply = server.shell(&format!("{before}; {client}"));
                    reply
                        .lacks("page text")
                        .holds(&format!("sandbox: {unlisted_name}"))
                        .holds("network.allow")
                        .lacks("corp.test");
                }
                server.shell(&format!("{before}; curl -fsSk {scheme}://{}/", unlisted.address)).lacks("page text");
            }
            assert_eq!(unlisted.connections(), 0);
        }
        assert!(internet.was_asked_about("tls.example.com") && !internet.was_asked_about("unlisted"));
        server.call("ctx_stats", json!({})).holds("unlisted8123.example.net");
    });
}

#[test]
fn socks5_follows_the_same_list() {
    with_internet(|internet| {
        let mut world = internet.world();
        let (_allowed, unlisted) =
            (internet.site("a.example.com", 443, page), internet.site("b.example.com", 443, page));
        world.policy("network.allow = ['a.example.com']");
        let curl = |name| format!("curl -fsS -x socks5h://${{ALL_PROXY#http://}} https://{name}/");
        for mut server in TIERS.map(|tier| world.set("CTXBOX_TIER", tier).server()) {
            server.shell(&curl("a.example.com")).holds("page text");
            server.shell(&curl("b.example.com")).holds("sandbox: b.example.com:443");
        }
        assert_eq!(unlisted.connections(), 0);
    });
}

#[test]
fn a_name_at_a_private_address_needs_that_address_listed_and_strict_mode_refuses_even_then() {
    with_internet(|internet| {
        internet.name("wiki.example.com", Ipv4Addr::new(10, 9, 0, 1));
        let (mut world, wiki) = (World::new(), Mock::at("10.9.0.1:80", None, page));
        let both_ways =
            format!("curl -fsS http://wiki.example.com/; {NO_VARIABLES}; curl -fsS http://wiki.example.com/");
        world.policy("network.allow = ['*']");
        world.server().shell(&both_ways).holds("add \"10.9.0.1:80\" to network.allow");
        assert_eq!(wiki.connections(), 0);
        world.policy("network.allow = ['wiki.example.com', '10.9.0.0/24']");
        world.server().shell(&both_ways).holds("page textpage text");
        world.set("CTX_FETCH_STRICT", "1").server().shell(&both_ways).holds("CTX_FETCH_STRICT").lacks("page text");
    });
}

#[test]
fn package_managers_and_git_need_no_set_up() {
    with_internet(|internet| {
        let zeros = "0".repeat(64);
        let _registry = internet.site("registry.example.com", 443, move |path| match path {
            "/simple/demo/" => ok("text/html", "<a href='demo-1.2.3-py3-none-any.whl'>demo-1.2.3-py3-none-any.whl</a>"),
            "/demo" => {
                let versions = json!({"1.2.3": {"name": "demo", "version": "1.2.3"}});
                ok(
                    "application/json",
                    json!({"name": "demo", "dist-tags": {"latest": "1.2.3"}, "versions": versions}).to_string(),
                )
            }
            "/config.json" => ok("application/json", r#"{"dl": "https://registry.example.com/dl"}"#),
            "/de/mo/demo" => ok(
                "text/plain",
                json!({"name": "demo", "vers": "1.2.3", "deps": [], "cksum": zeros, "features": {}}).to_string(),
            ),
            "/demo.git/info/refs?service=git-upload-pack" => {
                ok("text/plain", format!("{}\trefs/tags/1.2.3\n", "1".repeat(40)))
            }
            _ => response("404 Not Found", "", ""),
        });
        let world = internet.world();
        world.policy("network.allow = ['registry.example.com']");
        world.write(
            "Cargo.toml",
            "[package]\nname = 'app'\n[dependencies]\ndemo = { version = '1', registry = 'own' }\n",
        );
        world.write("src/lib.rs", "");
        world.write(".cargo/config.toml", "registries.own.index = 'sparse+https://registry.example.com/'");
        let mut server = world.server();
        for command in [
            "git ls-remote https://registry.example.com/demo.git",
            "python3 -m pip --isolated --disable-pip-version-check index versions demo -i https://registry.example.com/simple",
            "npm view demo version --fetch-retries 0 --registry https://registry.example.com",
            "cargo generate-lockfile && cat Cargo.lock",
        ] {
            assert!(!server.shell(command).holds("1.2.3").is_error, "{command}");
        }
    });
}

#[test]
fn the_users_own_proxy_carries_what_is_allowed_and_hears_of_nothing_else() {
    with_internet(|internet| {
        let site = internet.site("tls.example.com", 443, page).address;
        let (listener, (heard, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let upstream = format!("http://me:pw@{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let mut head = [0; 4096];
                let length = client.read(&mut head).unwrap();
                heard.send(String::from_utf8_lossy(&head[..length]).into_owned()).unwrap();
                if !head.starts_with(b"CONNECT") {
                    client.write_all(&ok("text/plain", "from upstream")).unwrap();
                    continue;
                }
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                let server = TcpStream::connect(site).unwrap();
                for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
            }
        });
        let mut world = internet.world();
        world.set("https_proxy", &upstream).set("http_proxy", &upstream).policy("network.allow = ['*.example.com']");
        let code = "env; curl -sS https://tls.example.com http://only-upstream-knows.example.com/x https://unlisted.example.net";
        world.server().shell(code).holds("page text").holds("from upstream").holds("sandbox: unlisted").lacks("me:pw");
        let requests: Vec<_> = requests.try_iter().collect();
        assert!(requests.len() == 2 && requests.iter().all(|head| head.contains("Basic bWU6cHc=")), "{requests:?}");
        assert!(requests[0].starts_with("CONNECT tls.example.com:443 "));
        assert!(requests[1].starts_with("GET http://only-upstream-knows.example.com/x "));
    });
}

#[test]
fn removing_a_host_ends_access_at_the_next_call_for_a_background_job_too() {
    let (ended, has_ended) = mpsc::channel();
    let site = Mock::streaming("127.0.0.1:0", None, move |path, stream| match path {
        "/hold" => ended.send(stream.read(&mut [0]).is_ok()).unwrap(),
        _ => stream.write_all(&page(path)).unwrap(),
    });
    let world = World::new();
    world.policy(&format!("network.allow = ['{}']", site.address));
    let mut server = world.server();
    let holding = format!("curl -sS {}; sleep 600", site.url("/hold"));
    server.call("ctx_execute", json!({"language": "shell", "code": holding, "background": true}));
    assert!(eventually(|| site.heard().contains("/hold")));
    let curl = format!("curl -fsS {}", site.url("/"));
    server.shell(&curl).holds("page text");
    assert!(has_ended.try_recv().is_err());
    world.policy("");
    server.shell(&curl).lacks("page text");
    assert!(eventually(|| has_ended.try_recv().is_ok()));
    assert_eq!(site.connections(), 2);
}

#[test]
fn the_tool_that_is_safe_to_approve_has_no_network() {
    let (world, site) = (World::new(), Mock::new(page));
    world.policy(&format!("network.allow = ['{}']", site.address));
    let (mut server, curl) = (world.server(), format!("curl -fsS {}", site.url("/")));
    server.shell(&curl).holds("page text");
    server.call("ctx_execute_file", json!({"path": "README.md", "language": "shell", "code": curl})).lacks("page text");
    assert_eq!(site.connections(), 1);
}

#[test]
fn with_no_broker_and_no_namespaces_a_network_grant_is_refused_with_the_reason() {
    let mut world = World::new();
    world.set("CTXBOX_TIER", "landlock").set("CTXBOX_BROKER", "off").server().shell("echo it ran").holds("it ran");
    world.policy("network.allow = ['example.com']");
    assert!(world.server().shell("echo it ran").lacks("it ran").holds("no broker").holds("ctxbox doctor").is_error);
}
