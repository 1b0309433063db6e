use serde_json::json;

use super::agent::{Claude, hook};
use crate::harness::World;

fn world_with_rules() -> World {
    let world = World::new();
    let deny = ["Bash(uname *)", "Read(./private/**)", "Edit(./generated/**)"];
    world.write(
        ".claude/settings.json",
        json!({ "permissions": { "deny": deny, "ask": ["Bash(git push:*)"] } }).to_string(),
    );
    world.write("private/note.txt", "hidden");
    world
}

#[test]
fn a_denied_command_is_refused_and_no_other_is_approved_or_rewritten() {
    let world = world_with_rules();
    let claude = Claude::new(&world);
    claude.before_bash("if true; then LC_ALL=C uname -s; fi").denies().holds("Bash(uname *)");
    claude.before_bash("git push origin main").passes();
    claude.before_bash("echo uname").passes();
}

#[test]
fn file_rules_hold_for_tools_links_and_plain_shell_commands() {
    let world = world_with_rules();
    world.bash("ln -s private/note.txt link");
    let claude = Claude::new(&world);
    for path in ["private/note.txt", "./private/../private/note.txt", "link"] {
        claude.before("Read", json!({ "file_path": path })).denies().holds("Read(./private/**)");
    }
    claude.before("Grep", json!({ "pattern": "x", "path": "private/note.txt" })).denies();
    claude.before("Write", json!({ "file_path": world.path("generated/a.rs") })).denies();
    claude.before_bash("cd private && head -n 1 note.txt | wc").denies();
    claude.before_bash("echo x > generated/a.rs").denies();
    claude.before("Read", json!({ "file_path": "generated/a.rs" })).passes();
    claude.before_bash("grep private/note.txt README.md").passes();
    let commit = "git commit -m \"$(cat <<'EOF'\n1) Fix the 5\" screen\nEOF\n)\"";
    claude.before_bash(commit).passes();
    claude.before_bash(&format!("{commit} && cat private/note.txt")).denies().holds("Read(");
}

#[test]
fn a_call_is_refused_only_when_a_failure_leaves_deny_rules_unchecked() {
    let world = world_with_rules();
    let claude = Claude::new(&world);
    claude.before_bash("echo 'unclosed").denies().holds("cannot be checked").holds("simpler").lacks("Only the user");
    hook(&world, "claude-code", "PreToolUse", "{ cut off").denies().holds("not JSON");

    world.write(".claude/settings.json", "{ broken");
    claude.before_bash("ls").denies().holds("settings.json");
    let after = claude.ran("ls", "README.md");
    after.text_at("/systemMessage").holds("settings.json");
    assert_eq!((after.status, after.json.as_object().unwrap().len()), (Some(0), 1));

    world.write(".claude/settings.json", "{}");
    claude.before_bash("echo 'unclosed").passes();
    hook(&world, "claude-code", "PreToolUse", "{ cut off").text_at("/systemMessage").holds("not JSON");
}

#[test]
fn a_store_that_cannot_be_opened_gives_a_notice_and_deny_rules_still_hold() {
    let world = world_with_rules();
    world.write("~/data/projects", "a file in place of the folder");
    let claude = Claude::new(&world);
    claude.before("WebFetch", json!({ "url": "https://example.com" })).text_at("/systemMessage").holds("skipped");
    claude.before_bash("uname").denies();
}

#[test]
fn the_deny_rules_key_turns_the_check_off() {
    let world = world_with_rules();
    world.policy("[hooks]\ndeny_rules = false");
    Claude::new(&world).before_bash("uname").passes();
}

#[test]
fn unknown_clients_events_and_tools_never_block() {
    let world = world_with_rules();
    let unknown = hook(&world, "emacs", "PreToolUse", "{}");
    assert!(unknown.status == Some(0) && unknown.stderr.contains("claude-code"));
    hook(&world, "claude-code", "Stop", "{}").passes();
    hook(&world, "claude-code", "pretooluse", "\u{feff}{\"tool_name\": 7, \"tool_input\": []}\r\n").passes();
}

#[test]
fn a_denied_domain_is_refused_every_time_and_never_offered_to_our_fetch_tool() {
    let world = World::new();
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["WebFetch(domain:example.com)"]}}"#);
    let claude = Claude::new(&world);
    for _ in 0..2 {
        claude
            .before("WebFetch", json!({ "url": "https://EXAMPLE.com/a" }))
            .denies()
            .holds("is denied")
            .lacks("ctx_fetch");
    }
    claude.before_bash("curl https://example.com/b").passes();
    claude.before_bash("curl https://example.org/b").denies().holds("ctx_fetch");
}

#[test]
fn half_an_emoji_does_not_make_a_call_unreadable() {
    let world = world_with_rules();
    let before = |command: &str| {
        let input = format!(r#"{{"session_id": "s", "tool_name": "Bash", "tool_input": {{"command": "{command}"}}}}"#);
        hook(&world, "claude-code", "PreToolUse", input)
    };
    before(r"echo \ud83d \uDE00 \ud83d\ude00 \\ud83d").passes();
    before(r"uname \ud83d").denies().holds("Bash(uname *)");
}

#[test]
fn a_rule_holds_for_every_path_and_address_of_a_call_however_the_tool_spells_it() {
    let world = World::new();
    let deny = ["Read(./read.txt)", "Edit(./edit.txt)", "Bash(uname *)", "WebFetch(domain:example.com)"];
    world.write(".claude/settings.json", json!({ "permissions": { "deny": deny } }).to_string());
    world.policy("[hooks]\nredirect_fetch = false");
    let calls = |read: &str, edit: &str, command: &str, url: &str| {
        let as_url = format!("file://{}", world.path(read).display());
        [
            ("gemini-cli", "BeforeTool", "read_many_files", json!({ "include": ["README.md", read] })),
            (
                "gemini-cli",
                "BeforeTool",
                "web_fetch",
                json!({ "prompt": format!("compare https://example.net and {url}.") }),
            ),
            ("qwen-code", "PreToolUse", "monitor", json!({ "command": command })),
            ("codex", "PreToolUse", "Bash", json!({ "command": format!("echo x | tee -a {edit}") })),
            (
                "vscode-copilot",
                "PreToolUse",
                "multi_replace_string_in_file",
                json!({ "replacements": [{ "filePath": "a" }, { "filePath": edit }] }),
            ),
            ("vscode-copilot", "PreToolUse", "edit_notebook_file", json!({ "filePath": edit })),
            ("vscode-copilot", "PreToolUse", "fetch_webpage", json!({ "urls": ["https://example.net", url] })),
            ("kiro", "PreToolUse", "fs_read", json!({ "operations": [{ "path": "README.md" }, { "path": read }] })),
            ("kiro", "PreToolUse", "fs_append", json!({ "path": edit })),
            ("pi", "tool_call", "read", json!({ "path": format!("@{read}") })),
            ("pi", "tool_call", "read", json!({ "path": as_url })),
            ("pi", "tool_call", "write", json!({ "path": format!("@{edit}") })),
            ("omp", "tool_call", "read", json!({ "path": format!("{read}:1-20") })),
            ("omp", "tool_call", "read", json!({ "path": url })),
            ("omp", "tool_call", "edit", json!({ "paths": ["a", edit] })),
        ]
        .map(|(client, event, tool, input)| {
            (
                format!("{client} {tool} {input}"),
                hook(&world, client, event, json!({ "tool_name": tool, "tool_input": input })),
            )
        })
    };
    for (call, heard) in calls("read.txt", "edit.txt", "uname", "https://example.com") {
        assert!(format!("{}{}", heard.said.text, heard.stderr).contains("is denied by"), "{call}");
    }
    calls("edit.txt", "other.txt", "ls", "https://example.org").iter().for_each(|(_, heard)| heard.passes());
}

#[test]
fn jetbrains_is_refused_at_the_top_level_and_offered_no_replacement() {
    let world = world_with_rules();
    let call = |client, event, command: &str| {
        let output = format!("{}<shellId: 1 completed with exit code 0>", super::agent::long_log());
        let result = json!({ "resultType": "success", "textResultForLlm": output });
        let arguments = json!({ "command": command }).to_string();
        hook(
            &world,
            client,
            event,
            json!({ "toolName": "run_in_terminal", "toolArgs": arguments, "toolResult": result }),
        )
    };
    assert_eq!(call("jetbrains-copilot", "preToolUse", "uname").json["permissionDecision"], "deny");
    call("jetbrains-copilot", "postToolUse", "make").passes();
    call("copilot-cli", "postToolUse", "make").said.holds("source: ");
}

#[test]
fn any_tool_of_a_client_that_takes_a_command_obeys_the_rules() {
    let world = World::new();
    world.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Bash(git push:*)"]}}"#);
    let before = |tool: &str, args| {
        let event = json!({ "input": { "tool": tool, "sessionID": "s" }, "output": { "args": args } });
        hook(&world, "kilo", "tool.execute.before", event)
    };
    for (tool, args) in [
        ("background_process", json!({ "action": "start", "command": "git push" })),
        ("background_process", json!({ "action": "monitor", "command": "git push", "path": "." })),
        ("create_and_run_task", json!({ "task": { "command": "git push" } })),
    ] {
        before(tool, args).text_at("/deny").holds("Bash(git push:*)");
    }
    before("background_process", json!({ "action": "start", "command": "npm run dev" })).passes();
    before("background_process", json!({ "action": "list" })).passes();
}
