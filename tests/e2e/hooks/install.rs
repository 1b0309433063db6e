use std::os::unix::fs::PermissionsExt;

use ctxbox::agents::install::clients::{CLIENTS, SHARED_VARIABLES};
use serde_json::{Value, json};

use crate::harness::{BINARY, World};

const SETTINGS: &str = "~/.claude/settings.json";

/// Every path and file in the home folder, less ctxbox's data and git's.
fn snapshot(world: &World) -> String {
    let find = r"find ~ \( -name data -o -name .git \) -prune -o";
    world.bash(&format!("{find} -print | sort; {find} -type f -exec cksum {{}} + | sort")).text
}

fn json_in(world: &World, name: &str) -> Value {
    serde_json::from_str(&world.read(name)).unwrap()
}

#[test]
fn every_client_installs_once_and_leaves_no_trace() {
    let world = World::new();
    // A policy is the user's from then on, so `uninstall` leaves it.
    world.cli(&["init"]);
    let empty = snapshot(&world);
    for (client, scope) in CLIENTS.iter().flat_map(|client| [(client.id, &[][..]), (client.id, &["--project"])]) {
        let run = |words: &[&str]| world.cli(&[words, scope].concat());
        let planned = run(&["install", client, "--dry-run"]);
        if planned.is_error {
            planned.holds("has no settings for one project");
            continue;
        }
        planned.holds("Would create");
        assert_eq!(snapshot(&world), empty, "{client}");
        run(&["install", client]).holds("Created");
        run(&["install", client]).holds("already installed");
        run(&["uninstall", client, "--dry-run"]).holds("Would delete");
        run(&["uninstall", client]).holds("Deleted");
        assert_eq!(snapshot(&world), empty, "{client}");
    }
}

/// A client, one of its files, and that file as a user keeps it.
const KEPT_FILES: [(&str, &str, &str); 9] = [
    (
        "gemini-cli",
        "~/.gemini/settings.json",
        "\u{feff}{\r\n\t// mine\r\n\t\"z\": 1.50,\r\n\t\"hooks\": {},\r\n\t\"a\": [1,2,],\r\n}",
    ),
    ("cursor", "~/.cursor/hooks.json", r#"{"version":1,"hooks":{"preToolUse":[{"command":"mine"}]}}"#),
    ("openclaw", "~/.openclaw/openclaw.json", "{ gateway: { port: 1 }, // mine\n}\n"),
    (
        "codex",
        "~/.codex/config.toml",
        "# mine\r\nmodel = 'm'\r\n\r\n[mcp_servers.other]\r\ncommand = 'x' # note\r\n\r\n[tui]\r\nx = 1\r\n",
    ),
    ("codex", "~/.codex/config.toml", "mcp_servers = { other = { command = 'mine' } }\n"),
    ("kimi", "~/.kimi-code/config.toml", "[[hooks]]\nevent = 'Stop'\ncommand = 'mine'\n"),
    (
        "hermes",
        "~/.hermes/config.yaml",
        "model: m  # mine\nmcp_servers:\n  other:\n    command: x\nhooks:\n  pre_tool_call:\n  - command: audit\n# end\n",
    ),
    ("hermes", "~/.hermes/config.yaml", "# mine\nhooks: {}\nmcp_servers:\nprompt: |\n  two\n  lines\n"),
    ("antigravity", "~/.gemini/GEMINI.md", "# mine\n\nBe brief.\n"),
];

#[test]
fn the_users_own_text_survives_and_is_restored_byte_for_byte() {
    for (client, name, original) in KEPT_FILES {
        let world = World::new();
        world.write(name, original);
        world.cli(&["install", client]).holds("Updated");
        let installed = world.read(name);
        let mut rest = installed.chars();
        let is_kept = original.chars().filter(|c| !c.is_whitespace()).all(|wanted| rest.any(|c| c == wanted));
        assert!(is_kept && installed.contains("ctxbox"), "{installed}");
        assert_eq!(installed.matches("\r\n").count() == installed.matches('\n').count(), original.contains("\r\n"));
        world.cli(&["uninstall", client]);
        assert_eq!(world.read(name), original);
    }
}

#[test]
fn edits_made_after_install_survive_uninstall() {
    for (client, name, original) in KEPT_FILES {
        let world = World::new();
        world.write(name, original);
        world.cli(&["install", client]);
        world.write(name, world.read(name).replace("mine", "changed"));
        world.cli(&["uninstall", client]).holds("Updated");
        let visible = |text: &str| text.replace(|c: char| c.is_whitespace() || ",{}".contains(c), "");
        assert_eq!(visible(&world.read(name)), visible(&original.replace("mine", "changed")));
    }
}

#[test]
fn under_a_path_with_a_space_our_hook_appears_once_beside_the_users_and_runs() {
    let mut world = World::new();
    let mine = json!({ "matcher": "Bash", "hooks": [{ "type": "command", "command": "audit" }] });
    world.write(SETTINGS, json!({ "hooks": { "SessionStart": [mine] } }).to_string());
    world.cli(&["install", "claude-code"]);
    let folder = world.write("~/it's my $bin/keep", "").with_file_name("");
    std::os::unix::fs::symlink(BINARY, folder.join("ctxbox")).unwrap();
    world.set("PATH", format!("{}:{}", folder.display(), world.env["PATH"]));
    world.cli(&["install", "claude-code"]).holds("Updated");
    let settings = json_in(&world, SETTINGS);
    let [users, ours] = settings["hooks"]["SessionStart"].as_array().unwrap().as_slice() else { panic!("{settings}") };
    let command = ours["hooks"][0]["command"].as_str().unwrap();
    assert!(*users == mine && command.contains("s my"), "{command}");
    world.bash(&format!("echo '{{}}' | {command}")).holds("ctx_execute");
}

#[test]
fn a_handler_that_the_user_put_in_our_group_stays() {
    let world = World::new();
    world.cli(&["install", "claude-code"]);
    let mut settings = json_in(&world, SETTINGS);
    let mine = json!({ "type": "command", "command": "audit" });
    settings["hooks"]["PreToolUse"][0]["hooks"].as_array_mut().unwrap().push(mine.clone());
    world.write(SETTINGS, settings.to_string());
    world.cli(&["uninstall", "claude-code"]);
    assert_eq!(json_in(&world, SETTINGS), json!({ "hooks": { "PreToolUse": [{ "hooks": [mine] }] } }));
}

#[test]
fn a_file_that_cannot_be_parsed_stops_every_edit_and_is_not_quoted() {
    let broken = [
        ("claude-code", SETTINGS, "{ \"token\": \"made-up-secret\" \"a\": 1 }"),
        ("claude-code", SETTINGS, r#"{ "hooks": "made-up-secret" }"#),
        ("codex", "~/.codex/config.toml", "token = made-up-secret"),
        ("hermes", "~/.hermes/config.yaml", "token: [made-up-secret\n"),
    ];
    for (client, name, text) in broken {
        let world = World::new();
        world.write(name, text);
        let before = snapshot(&world);
        assert!(
            world
                .cli(&["install", client])
                .holds(&name[2..])
                .holds("Nothing was changed")
                .lacks("made-up-secret")
                .is_error
        );
        assert_eq!(snapshot(&world), before);
    }
}

#[test]
fn a_linked_file_stays_a_link_with_its_mode_unless_it_leaves_the_project() {
    let world = World::new();
    let real = world.write("~/dotfiles/claude.json", "{}");
    world.bash("chmod 640 ~/dotfiles/claude.json; ln -s dotfiles/claude.json ~/.claude.json; ln -s ~/dotfiles/claude.json .mcp.json");
    world.cli(&["install", "claude-code", "--project"]).holds("leads out of the project");
    world.cli(&["install", "claude-code"]);
    assert!(world.path("~/.claude.json").is_symlink() && world.read("~/dotfiles/claude.json").contains("ctxbox"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn the_clients_own_variables_and_rules_files_are_followed() {
    let mut world = World::new();
    world.set("CLAUDE_CONFIG_DIR", world.path("~/work"));
    world.cli(&["install", "claude-code"]).holds("work/.claude.json").holds("work/settings.json");
    for (client, variable) in [("qwen-code", "QWEN_HOME"), ("kiro", "KIRO_HOME"), ("omp", "PI_CODING_AGENT_DIR")] {
        world.set(variable, world.path("~/moved"));
        world.cli(&["install", client]).holds("home/moved/").lacks("home/.");
    }
    world.cli(&["install", "antigravity", "--dry-run"]).holds(".gemini/config/mcp_config.json");
    world.write("~/.gemini/antigravity/mcp_config.json", "{}");
    world.cli(&["install", "antigravity", "--dry-run"]).holds(".gemini/antigravity/mcp_config.json");
    world.write("CLAUDE.md", "Be brief.\n");
    world.cli(&["install", "--project", "zed"]).holds("CLAUDE.md (rules)").lacks("AGENTS.md");
}

#[test]
fn install_lists_the_clients_found_and_notices_context_mode() {
    let world = World::new();
    world.write(SETTINGS, r#"{"enabledPlugins": {"context-mode@context-mode": true}}"#);
    world.cli(&["install"]).holds("run `ctxbox install claude-code`").lacks("install codex");
    world.cli(&["install", "claude-code"]).holds("context-mode is also set up");
    world.cli(&["install", "codex"]).lacks("context-mode");
    assert!(world.cli(&["install", "emacs"]).holds("claude-code, codex").is_error);
}

#[test]
fn doctor_finds_a_moved_program_and_upgrade_mends_it_but_keeps_the_users_flags() {
    let world = World::new();
    world.cli(&["install", "claude-code"]);
    world.doctor().holds("claude-code: server, hooks installed");
    let server = |command: &str| json!({ "command": command, "args": ["--policy", "strict"], "env": { "TOKEN": "made-up-secret" } });
    world.write("~/.claude.json", json!({ "mcpServers": { "ctxbox": server("/gone/ctxbox") } }).to_string());
    world.doctor().holds("does not exist").lacks("made-up-secret");
    world.cli(&["upgrade"]).holds(".claude.json");
    let real = std::fs::canonicalize(BINARY).unwrap();
    assert_eq!(json_in(&world, "~/.claude.json")["mcpServers"]["ctxbox"], server(real.to_str().unwrap()));
}

#[test]
fn the_plugins_hold_what_install_writes() {
    let world = World::new();
    let file = |name: &str| format!("{}/integrations/{name}", env!("CARGO_MANIFEST_DIR"));
    let shipped = |name: &str| json_in(&world, &file(name));
    world.cli(&["install", "claude-code", "--project"]);
    world.cli(&["install", "codex", "--project"]);
    let mut claude = json_in(&world, ".mcp.json");
    let program = claude["mcpServers"]["ctxbox"]["command"].as_str().unwrap().to_owned();
    let hooks = |name: &str, root: &str| {
        let launcher = format!(r#"/bin/sh \"${{{root}}}/launch.sh\""#);
        serde_json::from_str::<Value>(&world.read(name).replace(&program, &launcher)).unwrap()
    };
    assert_eq!(shipped("claude-code/hooks/hooks.json"), hooks(".claude/settings.json", "CLAUDE_PLUGIN_ROOT"));
    assert_eq!(shipped("codex/hooks/hooks.json"), hooks(".codex/hooks.json", "PLUGIN_ROOT"));

    let launcher = world.read(&file("claude-code/launch.sh"));
    assert_eq!(launcher, world.read(&file("codex/launch.sh")));
    let launched = |server: &mut Value, args: Value| (server["command"], server["args"]) = ("/bin/sh".into(), args);
    launched(&mut claude["mcpServers"]["ctxbox"], json!(["${CLAUDE_PLUGIN_ROOT}/launch.sh", "serve"]));
    assert_eq!(shipped("claude-code/.mcp.json"), claude);
    // Codex does not tell a plugin's server where the plugin is, so the entry holds the launcher's text.
    let mut codex: Value = toml::from_str(&world.read(".codex/config.toml")).unwrap();
    assert_eq!(codex["mcp_servers"]["ctxbox"]["env_vars"], json!(SHARED_VARIABLES));
    launched(&mut codex["mcp_servers"]["ctxbox"], json!(["-c", launcher, "ctxbox", "serve"]));
    assert_eq!(shipped("codex/.mcp.json")["mcpServers"], codex["mcp_servers"]);
    for manifest in ["claude-code/.claude-plugin/plugin.json", "codex/.codex-plugin/plugin.json"] {
        assert_eq!(shipped(manifest)["version"], env!("CARGO_PKG_VERSION"));
    }
}

#[test]
fn an_installed_shim_asks_ctxbox_and_refuses_calls_when_it_cannot() {
    let world = World::new();
    world.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Bash(uname *)"]}}"#);
    world.cli(&["install", "openclaw"]);
    let shim = "~/.openclaw/extensions/ctxbox/index.mjs";
    let client = r#"
        import plugin from "./.openclaw/extensions/ctxbox/index.mjs";
        const on = {}, context = { sessionId: "s" };
        plugin.register({ on: (name, handler) => (on[name] = handler) });
        await on.session_start({}, context);
        console.log(await on.before_prompt_build({ prompt: "go" }, context));
        for (const command of ["ls", "uname"]) {
            const answer = await on.before_tool_call({ toolName: "exec", params: { command } }, context);
            console.log(command, answer?.blockReason ?? "runs");
        }"#;
    world.write("~/client.mjs", client);
    world.bash("node ~/client.mjs").holds("ctx_execute").holds("ls runs").holds("uname ctxbox refused");
    world.write(shim, world.read(shim).replace("/ctxbox\",", "/gone\","));
    world.bash("node ~/client.mjs").holds("ls ctxbox could not run");
}

#[test]
fn a_client_may_be_named_as_its_program_is() {
    let world = World::new();
    world.cli(&["install", "claude", "--dry-run"]).holds(".claude.json");
    world.cli(&["install", "gemini", "--dry-run"]).holds(".gemini");
    assert!(world.cli(&["install", "cla"]).holds("unknown client").is_error);
}

#[test]
fn code_cannot_write_a_file_from_which_a_client_starts_programs() {
    let world = World::new();
    let parts = CLIENTS.iter().flat_map(|client| client.parts).filter(|part| part.content.name() != "rules");
    let unasked = ["mcp.json", ".windsurf/mcp_config.json", "lsp.json", ".lsp.yml", ".github/lsp.json"];
    let plugins = [".github/extensions/a/extension.mjs", "tui.json", ".openclaw/extensions/a.js", ".agent/hooks.json"];
    for file in
        parts.flat_map(|part| part.project).chain(&unasked).chain(&plugins).collect::<std::collections::BTreeSet<_>>()
    {
        world.cli(&["policy", "why", &format!("./{file}")]).holds("write: refused");
    }
    world.cli(&["policy", "why", "./other.json"]).holds("write: allowed");
}

#[test]
fn a_client_is_told_to_wait_for_as_long_as_a_run_may_take() {
    let world = World::new();
    let policy: Value = serde_json::from_str(&world.cli(&["policy", "show", "--json"]).text).unwrap();
    let seconds = policy["limits"]["timeout_s"].as_u64().unwrap();
    for (client, file, key, in_a_second) in [
        ("gemini-cli", "~/.gemini/settings.json", "/mcpServers/ctxbox/timeout", 1000),
        ("qwen-code", "~/.qwen/settings.json", "/mcpServers/ctxbox/timeout", 1000),
        ("copilot-cli", "~/.copilot/mcp-config.json", "/mcpServers/ctxbox/timeout", 1000),
        ("kiro", "~/.kiro/settings/mcp.json", "/mcpServers/ctxbox/timeout", 1000),
        ("omp", "~/.omp/agent/mcp.json", "/mcpServers/ctxbox/timeout", 1000),
        ("kimi", "~/.kimi-code/mcp.json", "/mcpServers/ctxbox/toolTimeoutMs", 1000),
        ("openclaw", "~/.openclaw/openclaw.json", "/mcp/servers/ctxbox/requestTimeoutMs", 1000),
        ("zcode", "~/.zcode/cli/config.json", "/mcp/servers/ctxbox/timeoutMs", 1000),
        ("zed", "~/.config/zed/settings.json", "/context_servers/ctxbox/timeout", 1),
    ] {
        world.cli(&["install", client]);
        let waits = json_in(&world, file).pointer(key).and_then(Value::as_u64).unwrap() / in_a_second;
        assert!((seconds..2 * seconds).contains(&waits), "{client}");
    }
    let plugin = &json_in(&world, "~/.openclaw/openclaw.json")["plugins"]["entries"]["ctxbox"];
    assert_eq!(plugin["hooks"]["allowConversationAccess"], true);
}

#[test]
fn uninstall_asks_for_the_client() {
    assert!(World::new().cli(&["uninstall", "--project"]).holds("name the client").is_error);
}
