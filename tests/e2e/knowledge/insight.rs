use serde_json::json;

use crate::harness::World;

/// The page as Chromium holds it once it has loaded, with every host name made to fail.
fn in_browser(world: &World, address: &str) -> String {
    let flags = ["--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--disable-background-networking"];
    let mut chromium = world.command("chromium");
    let output = chromium.args(flags).args(["--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom", address]).output();
    String::from_utf8(output.expect("this test needs `chromium` on PATH").stdout).unwrap()
}

#[test]
fn the_page_shows_the_project_and_keeps_users_text_as_text() {
    if crate::harness::is_missing(&["chromium"]) {
        return;
    }
    let world = World::new();
    world.write(".env", "A=1\n");
    let mut server = world.server();
    server.index_text("<img src=x onerror=\"document.title='run'\">", "words");
    server.index_path(".env");
    let reply = server.call("ctx_insight", json!({}));
    let page = in_browser(&world, reply.text.split(' ').next_back().unwrap());
    for shown in ["<td class=\"code\">&lt;img src=x", "<code>ctx_index</code>", "<td class=\"code\">.env</td>"] {
        assert!(page.contains(shown), "{shown} is not in {page}");
    }
    for fetches in ["<img", "<script", "<link", "url(", "href="] {
        assert!(!page.contains(fetches), "{fetches}");
    }
}

#[test]
fn an_empty_project_has_a_page_too() {
    if crate::harness::is_missing(&["chromium"]) {
        return;
    }
    let world = World::new();
    world.cli(&["insight", "--output", "my page.html"]).holds("my%20page.html");
    assert_eq!(world.read("my page.html").matches("Nothing yet").count(), 6);
    assert!(world.cli(&["insight", "--output", "README.md/page.html"]).holds("cannot write").is_error);
}
