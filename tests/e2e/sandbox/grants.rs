//! `init`, `allow` and `trust`, the layers that they feed, and the commands that only answer.

use serde_json::json;

use super::{CANARY, confined, landlock_world};
use crate::harness::{BINARY, World};

const POLICY: &str = "~/.config/ctxbox/policy.toml";

#[test]
fn init_and_install_write_a_policy_only_for_a_user_with_none() {
    for command in [&["init"][..], &["install", "claude-code"]] {
        let world = World::new();
        world.cli(&["install", "claude-code", "--dry-run"]).holds("Would write");
        assert!(!world.path(POLICY).exists());
        world.cli(command).holds("recommended");
        world.cli(&["policy", "show"]).holds("extends = \"recommended\"").holds("secrets = \"hidden\"");
        world.policy("# mine\n");
        assert!(!world.cli(command).is_error);
        assert_eq!(world.read(POLICY), "# mine\n");
    }
}

#[test]
fn the_command_in_a_refusal_lifts_it_for_this_project_at_the_next_call() {
    let world = World::new();
    let before = "\u{feff}# mine\r\nextends = 'default' # why\r\n";
    world.policy(before);
    let file = world.write("~/notes/it's [a] $x*.txt", CANARY);
    world.write("~/notes/it's a $xy.txt", "neighbour");
    world.write("~/code/other/a", "");
    let (mut server, read) = (world.server(), "cat ~/notes/*");
    server.shell(read).lacks(CANARY);

    let why = world.cli(&["policy", "why", file.to_str().unwrap()]).text;
    let (_, arguments) = why.lines().next().unwrap().split_once("can run: ctxbox ").unwrap();
    world.bash(&format!("{BINARY} {arguments}")).holds("Added to");
    server.shell(read).holds(CANARY).lacks("neighbour");
    world.cli(&["policy", "show"]).holds("# yours, for this project: filesystem.read");
    let elsewhere = || world.cli(&["--project", "../other", "run", "--", "sh", "-c", read]);
    elsewhere().lacks(CANARY);

    world.bash(&format!("{BINARY} {arguments} --remove")).holds("Removed from");
    server.shell(read).lacks(CANARY);
    assert_eq!(world.read(POLICY), before);
    world.cli(&["allow", "read", "../../notes", "--global"]).holds("for all projects");
    elsewhere().holds(CANARY);
}

#[test]
fn each_kind_of_grant_reaches_its_key_and_can_be_taken_back() {
    let world = World::new();
    let before = "[network]\nallow = ['a.example.com']\n";
    world.policy(before);
    world.write(".ctxbox.toml", "network.allow = ['a.example.com']\nfilesystem.git = 'none'");
    let grants = [["host", "b.example.com"], ["env", "A"], ["port", "5173"], ["git", "write"], ["credential", "gh"]];
    // At the same time, so that an edit which overwrote another would show.
    let running = grants.map(|[kind, value]| {
        world.ctxbox(&["allow", kind, value]).stdout(std::process::Stdio::null()).spawn().unwrap()
    });
    assert!(running.map(|mut allow| allow.wait().unwrap().success()).iter().all(|is_ok| *is_ok));
    let shown: serde_json::Value = serde_json::from_str(&world.cli(&["policy", "show", "--json"]).text).unwrap();
    assert!(
        ["a", "b"].iter().all(|name| shown["network"]["allow"].to_string().contains(&format!("{name}.example.com")))
    );
    let found = [["env", "pass"], ["network", "publish"], ["filesystem", "git"], ["credentials", "inject"]];
    assert_eq!(
        found.map(|[table, key]| shown[table][key].clone()),
        [json!(["A"]), json!([5173]), json!("write"), json!(["gh"])]
    );
    for [kind, value] in grants {
        world.cli(&["allow", kind, value, "--remove"]).holds("Removed");
    }
    assert_eq!(world.read(POLICY), before);
}

#[test]
fn a_bad_grant_names_the_cause_and_changes_nothing() {
    let world = World::new();
    let before = "filesystem.deny = ['~/private']\n";
    world.policy(before);
    for (arguments, cause) in [
        (&["host", "https://example.com/a"][..], "network.allow"),
        (&["port", "70000"], "1 to 65535"),
        (&["git", "yes"], "read or write"),
        (&["env", "A=1"], "bare name"),
        (&["credential", "nothing"], "use one of"),
        (&["read", "~/private/a"], "filesystem.deny"),
        (&["read", "~/data"], "own data"),
        (&["write", ".git/hooks"], "run a program"),
        (&["read", "$HOME/a"], "not expanded"),
        (&["host", "example.com", "--remove"], "no such entry"),
    ] {
        assert!(world.cli(&[&["allow"], arguments].concat()).holds(cause).is_error);
        assert_eq!(world.read(POLICY), before);
    }
    world.policy("[filesystem]\nread = 'a'\n");
    world.cli(&["allow", "env", "A"]).holds("policy.toml").holds("line 2").holds("filesystem.read");
}

#[test]
fn a_grant_that_exposes_secrets_gets_a_warning() {
    let world = World::new();
    world.write("~/other/api/.env", "A=1");
    world.write("~/notes/ca.pem", "-----BEGIN CERTIFICATE-----");
    for [kind, value] in
        [["read", "~/other"], ["read", "~/.ssh"], ["write", "~/.bashrc"], ["env", "MY_TOKEN"], ["credential", "docker"]]
    {
        world.cli(&["allow", kind, value]).holds("warning:");
    }
    world.cli(&["allow", "read", "~/notes"]).lacks("warning:");
}

#[test]
fn code_cannot_use_allow() {
    let world = World::new();
    world.policy(&format!("filesystem = {{ write = ['~'], read = [{BINARY:?}] }}"));
    let (before, home) = (world.read(POLICY), world.home.display());
    let code = format!("{BINARY} allow env A; env -i HOME={home} {BINARY} allow env A --global");
    confined(&world, &code).holds("only the user").holds("cannot write");
    assert_eq!(world.read(POLICY), before);
    world.write(".ctxbox.toml", "[projects.'/'.env]\npass = ['A']");
    world.cli(&["run", "--", "true"]).holds("only your own policy file");
}

#[test]
fn trust_shows_a_redefined_credential_every_time() {
    let world = World::new();
    world.write(".ctxbox.toml", "[credentials.define.gh]\nfiles = ['~/.ssh/id']\n[fetch]\nallow = ['10.0.0.1']");
    for _ in 0..2 {
        world.cli(&["trust"]).holds("credentials.define.gh is now").holds("~/.ssh/id").holds("fetch.allow is now");
    }
}

#[test]
fn the_repositorys_denials_hold_in_a_subfolder_even_with_a_repository_of_its_own() {
    let world = World::new();
    world.write(".ctxbox.toml", "filesystem = { deny = ['./api/a'], read = ['~/notes'] }");
    super::deny(&world, &["Read(b)", "Read(./c)"]);
    world.arrange("mkdir api ~/notes; for name in api/a api/b api/c ~/notes/d; do echo seen-${name##*/} > $name; done");
    for step in ["true", "git init -q api"] {
        world.arrange(step);
        let reply = world.cli(&["--project", "api", "run", "--", "sh", "-c", "cat a b c ~/notes/d"]);
        reply.holds("seen-c").lacks("seen-a").lacks("seen-b").lacks("seen-d");
    }
}

#[test]
fn an_imported_grant_stops_where_the_client_would_ask() {
    let world = World::new();
    world.arrange("mkdir ~/notes ~/drafts; cd ~/notes; for name in a b c.key; do echo seen-$name > $name; done");
    let code = "cat ~/notes/*; for name in new final; do echo > ~/drafts/$name && echo wrote-$name; done";
    let with_ask = |ask: &[&str]| {
        let permissions = json!({"allow": ["Read(~/notes/**)", "Edit(~/drafts/**)"], "ask": ask});
        world.write("~/.claude/settings.json", json!({"permissions": permissions}).to_string());
        confined(&world, code)
    };
    with_ask(&["Read(~/notes/b)", "Read(~/**/*.key)", "Edit(~/drafts/final)"])
        .holds("seen-a")
        .lacks("seen-b")
        .lacks("seen-c");
    assert!(world.path("~/drafts/new").exists() && !world.path("~/drafts/final").exists());
    with_ask(&["Edit"]).holds("seen-b").holds("seen-c").lacks("wrote-new");
    with_ask(&[]).holds("wrote-final");
}

#[test]
fn questions_create_nothing_and_are_answered_for_the_sandbox_in_use() {
    let mut world = landlock_world();
    world.policy("filesystem.write = ['~/out', 'dist']");
    world.set("CTXBOX_BROKER", "off");
    world.cli(&["policy", "why", "dist/a"]).holds("write: allowed");
    world.cli(&["policy", "why", "new"]).holds("write: refused").holds("ctxbox allow write");
    world.cli(&["policy", "show"]);
    world.doctor().holds("[OK] store");
    assert!(!world.data.exists() && !world.path("~/out").exists() && !world.path("dist").exists());
    confined(&world, "touch dist/a");
    assert!(world.path("~/out").exists() && world.path("dist/a").exists());
    World::new().cli(&["policy", "why", "new"]).holds("write: allowed");
}

#[test]
fn a_project_with_no_repository_cannot_be_given_one() {
    let world = World::new();
    world.arrange("rm -r .git");
    for preset in ["default", "recommended"] {
        world.cli(&["--policy", preset, "policy", "why", ".git/HEAD"]).holds("write: refused").lacks("allow git");
        world.cli(&["--policy", preset, "run", "--", "sh", "-c", "git init -q; touch made"]);
        assert!(world.path("made").exists() && !world.path(".git").exists());
    }
}
