//! The layers, trust, and Claude Code's rules.

use serde_json::json;

use super::{CANARY, deny};
use crate::harness::World;

#[test]
fn an_edit_to_the_policy_applies_to_the_next_call() {
    let mut world = World::new();
    world.write("~/notes/a.log", CANARY);
    world.write("~/notes/b.key", "other");
    let mut server = world.set("MY_SETTING", "passed").server();
    let code = "cat ~/notes/*; echo $MY_SETTING; echo x > ~/out/a";
    server.shell(code).lacks(CANARY).lacks("passed\n");
    world.policy("[filesystem]\nread = [\"~/notes/*.log\"]\nwrite = [\"~/out/\"]\n[env]\npass = [\"MY_*\"]");
    assert_eq!(server.shell(code).text, format!("{CANARY}passed\n"));
    assert_eq!(world.read("~/out/a"), "x\n");
    world.policy("");
    server.shell(code).lacks(CANARY);
}

#[test]
fn project_files_only_tighten_until_their_content_is_trusted() {
    let world = World::new();
    world.write("~/notes/a", CANARY);
    world.write("docs/b", "denied text");
    let policy = "[filesystem]\nread = [\"~/notes\"]\ndeny = [\"docs\"]\n[limits]\ntimeout_s = 9999\nmemory_mb = 999\n";
    world.write(".ctxbox.toml", policy);
    let mut server = world.server();
    let code = "cat ~/notes/a docs/b";
    server.shell(code).lacks(CANARY).lacks("denied text").holds("ctxbox trust");
    world.cli(&["policy", "show"]).holds("timeout_s = 600").holds("memory_mb = 999");
    world.cli(&["trust"]).holds("limits.timeout_s is now 9999");
    server.shell(code).holds(CANARY).lacks("denied text");
    world.write(".ctxbox.toml", format!("{policy}# edited"));
    server.shell(code).lacks(CANARY);
    world.cli(&["trust"]);
    world.cli(&["trust", "--revoke"]);
    server.shell(code).lacks(CANARY);
}

#[test]
fn no_key_of_an_untrusted_file_widens_anything() {
    let world = World::new();
    world.policy("extends = \"strict\"\n[sandbox]\nrequire = \"namespaces\"");
    let resolved = || {
        let mut shown: serde_json::Value =
            serde_json::from_str(&world.cli(&["policy", "show", "--json"]).text).unwrap();
        (shown["files"].take(), shown["ignored"].take(), shown).2
    };
    let before = resolved();
    world.write(
        ".ctxbox.toml",
        "extends = \"default\"\n[filesystem]\nproject = \"write\"\ngit = \"write\"\nread = [\"/\"]\nwrite = [\"~\"]\n\
         [network]\nallow = [\"*\"]\n[fetch]\nallow = [\"*\"]\n[env]\npass = [\"*\"]\n[credentials]\ngrant = [\"gh\"]\n\
         [limits]\nprocesses = 9999\n[sandbox]\nrequire = \"landlock\"\n[hooks]\ndeny_rules = false\n[store]\nmax_mb = 1",
    );
    world.write(
        ".claude/settings.local.json",
        json!({"permissions": {"allow": ["Read(~/**)", "Edit(../**)"]}}).to_string(),
    );
    assert_eq!(resolved(), before);
    world.cli(&["trust"]);
    assert_ne!(resolved(), before);
}

#[test]
fn a_broken_file_stops_execution_and_is_named() {
    for (name, content, problem) in [
        ("~/.config/ctxbox/policy.toml", "[filesystem]\nreed = []", "line 2: unknown field `reed`"),
        ("~/.config/ctxbox/policy.toml", "extends = \"loose\"", "no preset"),
        (".ctxbox.toml", "[limits]\nprocesses = 0", "limits.processes"),
        (".ctxbox.toml", "[filesystem]\ndeny = [\"a[\"]", "a["),
        (".claude/settings.json", "{\"permissions\": ", "line 1"),
        ("~/.claude/settings.json", "{\"permissions\": {\"deny\": [\"Read(.env\"]}}", "parenthesis"),
    ] {
        let world = World::new();
        let path = world.write(name, content);
        assert!(world.server().shell("echo > README.md").holds(path.to_str().unwrap()).holds(problem).is_error);
        assert_eq!(world.read("README.md"), "# App\n");
    }
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let world = World::new();
    world.write("a", CANARY);
    world.write("b", CANARY);
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    world.policy("\u{feff}[filesystem]\r\n\r\ndeny = [\"a\"]\r\n");
    world.write(".claude/settings.json", utf16("\u{feff}{\"permissions\": {\"deny\": [\"Read(b)\"]}}\r\n"));
    world.server().shell("cat README.md a b").holds("# App").lacks(CANARY);
}

#[test]
fn strict_makes_the_project_read_only_but_for_write_paths() {
    let mut world = World::new();
    world.policy("[filesystem]\nwrite = [\"dist\"]");
    let mut server = world.set("CTXBOX_POLICY", "strict").server();
    server.shell("echo x > new").holds("sandbox: new is read-only").holds("filesystem.write");
    assert_eq!(server.shell("echo a > dist/a && echo b > $TMPDIR/b && echo c > ~/c && echo made").text, "made\n");
}

#[test]
fn a_denial_wins_over_a_grant_in_every_tool() {
    let world = World::new();
    let (open, secret) =
        (world.write("~/shared/open.txt", "open text"), world.write("~/shared/deep/secret.txt", CANARY));
    let rules = json!({"permissions": {"allow": ["Read(~/shared/**)"], "deny": ["Read(~/shared/**/secret.*)"]}});
    world.write("~/.claude/settings.json", rules.to_string());
    world.bash("ln -s ~/shared/deep/secret.txt link");
    let mut server = world.server();
    let read = |path: &std::path::Path| json!({"path": path, "language": "shell", "code": "echo $FILE_CONTENT"});
    server.call("ctx_execute_file", read(&open)).holds("open text");
    for path in [&*secret, "link".as_ref(), "../../shared/deep/../deep/secret.txt".as_ref()] {
        assert!(server.call("ctx_execute_file", read(path)).holds("sandbox: ").lacks(CANARY).is_error);
        assert!(server.call("ctx_index", json!({"path": path})).is_error);
    }
    let cat = format!("cat {} {}", open.display(), secret.display());
    server.shell(&cat).holds("open text").lacks(CANARY);
    server.call("ctx_batch_execute", json!({"commands": [cat]})).holds("open text").lacks(CANARY);
    server.call("ctx_index", json!({"path": "~/shared"}));
    server.call("ctx_search", json!({"queries": ["canary", "open"], "source": "shared"})).holds("open text");
    server.call("ctx_search", json!({"queries": ["canary"]})).lacks("71c3");
}

#[test]
fn a_denied_file_is_refused_however_its_path_is_spelt() {
    let world = World::new();
    let absolute = world.write("blocked.txt", CANARY).display().to_string();
    world.write("private/note.txt", CANARY);
    let mut server = world.server();
    for path in ["blocked.txt", "./blocked.txt", &absolute, "private/note.txt", "./private/note.txt"] {
        let read = json!({"path": path, "language": "shell", "code": "echo $FILE_CONTENT"});
        deny(&world, &[]);
        server.call("ctx_execute_file", read.clone()).holds(CANARY);
        deny(&world, &["Read(blocked.txt)", "Read(./private/**)"]);
        server.call("ctx_execute_file", read).holds("sandbox: ").lacks(CANARY);
    }
}

#[test]
fn claude_codes_paths_are_anchored_as_it_documents() {
    let world = World::new();
    let rules =
        ["Read(/top.txt)", "Read(//var/log/**)", "Read(~/a)", "Read(secrets/**)", "Edit(docs/*.md)", "Read", "Bash"];
    deny(&world, &rules);
    let user = json!({"permissions": {"deny": ["Read(/user.txt)"]}, "sandbox": {"filesystem": {"denyRead": ["~/b"], "denyWrite": ["~/code/app/lib"]}}});
    world.write("~/.claude/settings.json", user.to_string());
    world.write("docs/a.md", "");
    for (path, verdict) in [
        ("top.txt", "read: refused: top.txt is hidden by Read(/top.txt)"),
        ("./src/top.txt", "write: allowed"),
        ("/var/log/x", "Read(//var/log/**)"),
        ("~/a/b", "Read(~/a)"),
        ("~/b", "denyRead"),
        ("lib/x", "denyWrite"),
        ("src/secrets/x", "Read(secrets/**)"),
        ("docs/a.md", "write: refused: docs/a.md is read-only by Edit(docs/*.md)"),
        ("./user.txt", "write: allowed"),
        ("~/.claude/user.txt", "Read(/user.txt)"),
    ] {
        world.cli(&["policy", "why", path]).holds(verdict);
    }
    assert_eq!(world.server().shell("cat README.md").text, "# App\n");
}

#[test]
fn bash_deny_rules_stop_a_command_before_anything_runs() {
    let world = World::new();
    let mut server = world.server();
    let attempts = [("shell", "if true; then LC_ALL=C uname -s; fi"), ("python", "import os; os.system('uname -s')")];
    for (language, code) in attempts {
        assert!(!server.run(language, code).is_error);
    }
    deny(&world, &["Bash(uname *)"]);
    for (language, code) in attempts {
        assert!(server.run(language, code).holds("sandbox: `uname -s` is denied by Bash(uname *)").is_error);
    }
    assert!(server.call("ctx_batch_execute", json!({"commands": ["echo > README.md", "uname"]})).is_error);
    assert_eq!(world.read("README.md"), "# App\n");
    assert_eq!(server.shell("cat <<E\nuname is a command\nE").text, "uname is a command\n");
}

#[test]
fn the_server_reads_no_pipe_or_device() {
    let world = World::new();
    world.bash("mkfifo pipe");
    world.policy("[filesystem]\nread = [\"/dev/zero\"]");
    let mut server = world.server();
    for path in ["pipe", "/dev/zero"] {
        server
            .call("ctx_execute_file", json!({"path": path, "language": "shell", "code": "true"}))
            .holds("pipe, socket or device");
    }
}

#[test]
fn home_is_refused_as_a_project() {
    let mut world = World::new();
    for root in [world.home.clone(), "/".into()] {
        assert!(world.set("CTXBOX_PROJECT_DIR", root).server().shell("true").holds("CTXBOX_PROJECT_DIR").is_error);
    }
}

#[test]
fn a_grant_of_everything_still_hides_the_store_and_guards_the_policy() {
    let world = World::new();
    world.write("~/data/secret", CANARY);
    world.write("~/notes", "notes");
    let policy = "[filesystem]\nread = [\"/\"]\nwrite = [\"~\"]";
    world.policy(policy);
    let code = format!(
        "cd {}; cat notes data/secret; echo >> .config/ctxbox/policy.toml; mv .config old",
        world.home.display()
    );
    world.server().shell(&code).holds("notes").lacks(CANARY);
    assert_eq!(world.read("~/.config/ctxbox/policy.toml"), policy);
}
