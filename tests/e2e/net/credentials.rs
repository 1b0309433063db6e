//! Credential grants, with the real `gh` and `aws` against mocks. The secrets follow no well-known format.

use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::fetch::{FETCH, fetch};
use super::internet::with_internet;
use super::mock::{Mock, ok, redirect};
use crate::harness::World;

const SECRET: &str = "walrus-and-carpenter";
const OWN_GRANT: &str =
    "credentials.grant = ['own']\n[credentials.define.own]\nvariables = ['OWN_KEY']\nfiles = ['~/.own']\n";

#[test]
fn gh_acts_as_the_user_only_when_granted() {
    if crate::harness::is_missing(&["gh"]) {
        return;
    }
    with_internet(|internet| {
        let api = internet.site("api.github.com", 443, |_| ok("application/json", r#"{"login": "octocat"}"#));
        let world = internet.world();
        world.write("~/.config/gh/config.yml", "version: 1\n");
        world.write("~/.config/gh/hosts.yml", format!("github.com:\n    user: octocat\n    oauth_token: {SECRET}\n"));
        let mut server = world.server();
        assert!(server.shell("gh api user").is_error && api.connections() == 0);
        world.policy("credentials.grant = ['gh']");
        server.shell("gh api user --jq .login; gh auth token").holds("octocat").holds("[redacted").lacks(SECRET);
        assert!(api.heard().contains(&format!("token {SECRET}")));
    });
}

#[test]
fn aws_signs_with_the_granted_profile() {
    if crate::harness::is_missing(&["aws"]) {
        return;
    }
    with_internet(|internet| {
        let identity = "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>123456789012</Account>\
                        </GetCallerIdentityResult></GetCallerIdentityResponse>";
        let api = internet.site("sts.eu-west-1.amazonaws.com", 443, move |_| ok("text/xml", identity));
        let mut world = internet.world();
        world.write("~/.aws/config", "[profile work]\nregion = eu-west-1\nsts_regional_endpoints = regional\n");
        let moved = world
            .write("~/keys/aws", format!("[work]\naws_access_key_id = the-key-id\naws_secret_access_key = {SECRET}\n"));
        world
            .set("AWS_PROFILE", "work")
            .set("AWS_SHARED_CREDENTIALS_FILE", moved)
            .policy("credentials.grant = ['aws']");
        let reply = world.server().shell("aws sts get-caller-identity; cat ~/.aws/*");
        reply.holds("123456789012").holds("eu-west-1").holds("aws_secret_access_key = [redacted").lacks(SECRET);
        assert!(api.heard().contains("Credential=the-key-id/"));
    });
}

#[test]
fn granted_values_are_redacted_from_replies_pages_and_the_store() {
    let mut world = World::new();
    world.set("OWN_KEY", SECRET).write("~/.own/token", "oysters-in-a-row\n");
    world.policy(OWN_GRANT);
    let mut server = world.server();
    server.shell("echo $OWN_KEY; cat ~/.own/token; echo ${#OWN_KEY}").holds("20").lacks(SECRET).lacks("oysters");
    let source = server.shell("for n in $(seq 3000); do echo line $n $OWN_KEY; cat ~/.own/token; done").source();
    server
        .call("ctx_read", json!({"source": source, "lines": "1-4"}))
        .holds("line 2 [redacted")
        .lacks(SECRET)
        .lacks("oysters");
    let site = Mock::page("text/plain", format!("echoed {SECRET}"));
    fetch(&world, &site.url("/")).holds("echoed").lacks(SECRET);
    world.write("deploy.log", format!("signed in with {SECRET}"));
    let file = json!({"path": "deploy.log", "language": "shell", "code": "echo $FILE_CONTENT"});
    world.server().call("ctx_execute_file", file).holds("signed in with [redacted").lacks(SECRET);
}

#[test]
fn the_fetch_tool_sends_no_granted_value_in_any_part_of_a_url() {
    let mut world = World::new();
    world.set("OWN_KEY", SECRET).policy(OWN_GRANT);
    let site =
        Mock::new(|path| if path == "/away" { redirect(&format!("/?{SECRET}")) } else { ok("text/plain", "page") });
    let (mut server, address) = (world.server(), site.address);
    for url in [
        format!("http://{address}/?key={SECRET}"),
        format!("http://{address}/{}", SECRET.replace('-', "%2D")),
        format!("http://me:{SECRET}@{address}/"),
        format!("http://{}.localhost:{}/", SECRET.to_uppercase(), address.port()),
        site.url("/away"),
    ] {
        server.call(FETCH, json!({"url": url})).holds("never sends").lacks(SECRET);
    }
    server.call(FETCH, json!({"url": site.url("/?key=public")})).holds("page");
    assert_eq!(site.connections(), 2);
    assert!(!String::from_utf8_lossy(&world.stored_bytes()).contains(SECRET));
}

#[test]
fn code_gets_a_private_copy_that_goes_with_the_grant() {
    let world = World::new();
    world.write("~/.own/token", SECRET);
    world.policy(OWN_GRANT);
    let mut server = world.server();
    let probe = "test -e ~/.own/token && echo present || echo absent";
    server.shell("echo refreshed > ~/.own/token && cat ~/.own/token").holds("refreshed");
    assert_eq!(world.read("~/.own/token"), SECRET);
    server.shell(probe).holds("present");
    server.call("ctx_execute_file", json!({"path": "README.md", "language": "shell", "code": probe})).holds("absent");
    world.policy("");
    server.shell(probe).holds("absent");
}

#[test]
fn a_deny_rule_wins_over_a_grant() {
    let world = World::new();
    world.write("~/.own/token", SECRET);
    world.write("~/.own/other", SECRET);
    world.policy(&format!("filesystem.deny = ['~/.own/token']\n{OWN_GRANT}"));
    world
        .server()
        .shell("cd ~/.own && echo files: *")
        .holds("files: other\n")
        .holds("sandbox:")
        .holds("token is granted, but");
}

#[test]
fn kubectl_reaches_its_cluster_unless_code_could_have_written_the_kubeconfig() {
    let (mut world, cluster) = (World::new(), Mock::page("text/plain", "cluster text"));
    let config = format!("clusters:\n- cluster:\n    server: {}\n", cluster.url(""));
    let code = format!("cat ~/.kube/config; curl -fsS {}", cluster.url("/"));
    world.policy("credentials.grant = ['kubectl']");
    world.write("~/.kube/config", &config);
    world.server().shell(&code).holds("cluster text");

    let in_project = world.write("kubeconfig", &config);
    world.set("KUBECONFIG", &in_project).server().shell(&code).holds("clusters:").lacks("cluster text");
    std::fs::remove_file(&in_project).unwrap();
    symlink(world.write("~/diary", "dear diary"), &in_project).unwrap();
    world.server().shell(&code).lacks("dear diary");
}

#[test]
fn a_granted_socket_is_reachable_and_docker_is_warned_of() {
    let mut world = World::new();
    // Like /var/run, the socket's folder is a link.
    symlink(world.write("~/run/pid", "").parent().unwrap(), world.path("~/var-run")).unwrap();
    let socket = world.path("~/var-run/agent.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    let code = format!(
        "import socket; socket.socket(socket.AF_UNIX).connect('{}'); print('con' + 'nected')",
        socket.display()
    );
    world.set("OWN_SOCKET", format!("unix://{}", socket.display())).server().run("python", &code).lacks("connected");
    world.policy(&format!("{OWN_GRANT}sockets = ['$OWN_SOCKET']"));
    world.server().run("python", &code).holds("connected");
    world.policy(&format!("{OWN_GRANT}sockets = ['$OWN_FOLDER/agent.sock']"));
    world.server().run("python", &code).lacks("connected");
    world.set("OWN_FOLDER", world.path("~/var-run")).server().run("python", &code).holds("connected");
    world.policy("credentials.grant = ['docker']");
    world.cli(&["policy", "show"]).holds("root on the host");
}

#[test]
fn the_landlock_tier_takes_a_grant_that_needs_no_host() {
    let mut world = World::new();
    world.set("CTXBOX_TIER", "landlock").set("OWN_KEY", SECRET).write("~/.own/token", "twelve bytes");
    world.policy(OWN_GRANT);
    world.server().shell("echo ${#OWN_KEY} $(wc -c < ~/.own/token)").holds("20 12");
}

#[test]
fn a_grant_keeps_the_identity_that_the_user_chose() {
    let mut world = World::new();
    world.policy("credentials.grant = ['aws', 'gcloud']");
    world.set("AWS_DEFAULT_PROFILE", "reader").set("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT", "viewer");
    world.write("~/.aws/login/cache/a.json", format!(r#"{{"accessToken": {{"secretAccessKey": "{SECRET}"}}}}"#));
    let code = "echo $AWS_DEFAULT_PROFILE $CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT; cat ~/.aws/login/cache/*";
    world.server().shell(code).holds("reader viewer").holds("secretAccessKey").lacks(SECRET);
}

#[test]
fn a_variable_that_points_a_tool_away_from_the_real_service_comes_with_the_grant() {
    let mut world = World::new();
    world.set("AWS_ENDPOINT_URL_S3", "http://localhost:4566").set("AWS_UNRELATED", "unrelated");
    world.set("CLOUDSDK_API_ENDPOINT_OVERRIDES_SPANNER", "http://localhost:9020");
    let mut server = world.server();
    server.shell("env").lacks(":4566").lacks(":9020");
    world.policy("credentials.grant = ['aws', 'gcloud']");
    server.shell("env").holds(":4566").holds(":9020").lacks("unrelated");
}
