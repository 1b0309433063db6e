use serde_json::json;

use super::agent::{Claude, hook};
use crate::harness::World;

fn source() -> String {
    (0..200)
        .map(|number| format!("fn step_{number}() {{\n{}}}\n", "    work_on_the_next_item();\n".repeat(8)))
        .collect()
}

#[test]
fn a_web_fetch_is_redirected_once_with_the_exact_call() {
    let world = World::new();
    let claude = Claude::new(&world);
    let fetch = || claude.before("WebFetch", json!({ "url": "https://example.com/a", "prompt": "the \"rate\" limit" }));
    fetch().denies().holds(r#"ctx_fetch_and_index {"url":"https://example.com/a","queries":["the \"rate\" limit"]}"#);
    fetch().passes();
    Claude { session: "second", ..claude }.before_bash("curl https://example.com/a").denies();
}

#[test]
fn only_plain_downloads_to_the_model_are_redirected() {
    let world = World::new();
    let claude = Claude::new(&world);
    for command in [
        "curl -sSL example.com/1 2>&1",
        "cd docs && wget -qO- https://example.com/2",
        "wget -q -O - https://example.com/3",
    ] {
        claude.before_bash(command).denies().holds("ctx_fetch_and_index");
    }
    for command in [
        "curl -o page https://example.com",
        "curl https://example.com > page",
        "curl https://example.com | jq .name",
        "curl -X POST https://example.com",
        "curl -H 'Authorization: x' https://example.com",
        "curl \"https://example.com/$PAGE\"",
        "wget https://example.com",
        "echo curl https://example.com",
        "grep -rn \"requests.get(\" src",
        "mvn -v",
    ] {
        claude.before_bash(command).passes();
    }
}

#[test]
fn data_is_redirected_only_where_it_cannot_be_shortened_afterwards() {
    let world = World::new();
    let payload = json!({ "tool_name": "Bash", "tool_input": { "command": "curl https://api.example.com/items" } });
    hook(&world, "claude-code", "PreToolUse", &payload).passes();
    hook(&world, "kimi", "PreToolUse", &payload).denies();
}

#[test]
fn nothing_is_redirected_to_a_fetch_that_the_policy_would_refuse() {
    let world = World::new();
    world.policy("[fetch]\nallow = [\"example.org\"]");
    let claude = Claude::new(&world);
    claude.before("WebFetch", json!({ "url": "https://example.com" })).passes();
    claude.before("WebFetch", json!({ "url": "https://example.org" })).denies();
}

#[test]
fn a_subagent_keeps_its_fetches_and_its_prompt() {
    let world = World::new();
    let claude = Claude::new(&world);
    let fetch = json!({ "agent_id": "a1", "tool_name": "WebFetch", "tool_input": { "url": "https://example.com" } });
    claude.send("PreToolUse", fetch).passes();
    claude.before("Agent", json!({ "description": "look", "prompt": "find the bug" })).passes();
    claude.send("SubagentStart", json!({ "agent_id": "a1" })).passes();
}

#[test]
fn a_large_whole_file_read_gets_its_outline_once() {
    let world = World::new();
    let path = world.write("my lib.rs", source());
    world.write("other.rs", source());
    let claude = Claude::new(&world);
    let read = || claude.before("Read", json!({ "file_path": path }));
    let first = read();
    first.denies().holds(r#""offset":1"#).holds("fn step_1()").holds("ctx_execute_file");
    assert!(first.said.text.len() < 4096);
    read().passes();
    claude.before_bash("cat -n other.rs").denies().holds("sed -n");
    claude.before_bash("cat -n other.rs").passes();
}

#[test]
fn ranges_pipes_images_and_small_files_pass() {
    let world = World::new();
    world.write("lib.rs", source());
    world.write("edge.txt", "x".repeat(16_384));
    world.write("over.txt", "x".repeat(16_385));
    world.write("photo.PNG", source());
    world.write("data.bin", vec![0; 20_000]);
    let claude = Claude::new(&world);
    claude.before("Read", json!({ "file_path": "lib.rs", "offset": 10, "limit": 50 })).passes();
    for name in ["edge.txt", "photo.PNG", "data.bin", "missing.rs", "."] {
        claude.before("Read", json!({ "file_path": name })).passes();
    }
    for command in [
        "cat lib.rs | grep -c step",
        "cat lib.rs > copy.rs",
        "sed -n 1,50p lib.rs",
        "echo $(cat lib.rs)",
        "git diff > a.patch",
    ] {
        claude.before_bash(command).passes();
    }
    claude.before("Read", json!({ "file_path": "over.txt" })).denies();
}

#[test]
fn a_hidden_file_is_never_outlined() {
    let world = World::new();
    let claude = Claude::new(&world);
    for name in [".env", "~/elsewhere.rs"] {
        claude.before("Read", json!({ "file_path": world.write(name, source()) })).passes();
    }
    claude.before("Read", json!({ "file_path": world.write(".env.example", source()) })).denies();
}

#[test]
fn each_redirect_has_a_key_that_turns_it_off() {
    let world = World::new();
    world.write("lib.rs", source());
    let claude = Claude::new(&world);
    world.policy("[hooks]\nredirect_fetch = false\nredirect_reads = false");
    claude.before_bash("curl https://example.com").passes();
    claude.before_bash("cat lib.rs").passes();
    world.policy("");
    claude.before_bash("curl https://example.com").denies();
    claude.before_bash("cat lib.rs").denies();
}

#[test]
fn an_outline_numbers_lines_as_the_clients_own_tools_do() {
    let world = World::new();
    let path = world.write("lib.rs", format!("// a\rb\rc\n{}", source().replace('\n', "\r\n")));
    world.bash("grep -n 'fn step_1()' lib.rs").holds("12:");
    Claude::new(&world).before("Read", json!({ "file_path": path })).denies().holds("\n12: fn step_1()");
}

#[test]
fn a_file_with_only_carriage_returns_is_not_outlined_as_its_last_line() {
    let world = World::new();
    let path = world.write("lib.rs", source().replace('\n', "\r"));
    Claude::new(&world).before("Read", json!({ "file_path": path })).denies().holds("CR alone").lacks("Outline");
}
