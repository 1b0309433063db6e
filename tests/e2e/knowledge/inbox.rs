//! Events that hooks leave beside the database are as good as recorded.

use serde_json::json;

use super::database;
use crate::harness::World;

fn hook(world: &World, event: &str, mut payload: serde_json::Value) -> String {
    (payload["session_id"], payload["hook_event_name"]) = (json!("one"), json!(event));
    let done = world.cli_with_input(&["hook", "claude-code", event], &payload.to_string());
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

fn edit(world: &World, name: &str) -> String {
    let input = json!({"file_path": world.project.join(name), "content": "x"});
    hook(world, "PostToolUse", json!({"tool_name": "Write", "tool_input": input, "tool_response": {}}))
}

fn waiting(world: &World) -> String {
    let files = database(world).parent().unwrap().read_dir().unwrap().map(Result::unwrap);
    let inboxes = files.filter(|file| file.file_name().to_string_lossy().starts_with("inbox-"));
    inboxes.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect()
}

#[test]
fn events_of_hooks_that_run_together_all_reach_the_resume_block() {
    let world = World::new();
    edit(&world, "first.rs");
    edit(&world, "second.rs");
    assert!(waiting(&world).contains("second.rs"));
    std::thread::scope(|scope| {
        let world = &world;
        for name in ["a.rs", "b.rs", "c.rs", "d.rs"] {
            scope.spawn(move || edit(world, name));
            scope.spawn(|| hook(world, "UserPromptSubmit", json!({"prompt": "Go on"})));
        }
    });
    let block = hook(&world, "SessionStart", json!({"source": "compact"}));
    for name in ["first.rs", "second.rs", "a.rs", "b.rs", "c.rs", "d.rs"] {
        assert!(block.contains(name), "{name}: {block}");
    }
}

#[test]
fn a_hook_leaves_its_event_while_another_program_holds_the_database() {
    let world = World::new();
    edit(&world, "first.rs");
    let holder = rusqlite::Connection::open(database(&world)).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(edit(&world, "second.rs"), "");
    drop(holder);
    assert!(hook(&world, "SessionStart", json!({"source": "compact"})).contains("second.rs"));
}

#[test]
fn a_purge_takes_the_events_that_wait() {
    for scope in [&["purge", "--yes"][..], &["purge", "--yes", "--session", "one"]] {
        let world = World::new();
        edit(&world, "first.rs");
        edit(&world, "second.rs");
        world.cli(scope).holds("2 session events");
        assert_eq!(waiting(&world), "");
    }
}
