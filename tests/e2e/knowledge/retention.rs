use serde_json::{Value, json};

use super::{database, noise, sql};
use crate::harness::{World, eventually};

fn has_trace(world: &World, word: &str) -> bool {
    memchr::memmem::find(&world.stored_bytes(), word.as_bytes()).is_some()
}

#[test]
fn the_size_cap_evicts_the_oldest_source_which_then_says_so() {
    let world = World::new();
    world.policy("[store]\nmax_mb = 1");
    for number in 0..8 {
        world.write(&format!("{number}.log"), noise(number, 3000));
        world.cli(&["index", &format!("{number}.log")]).holds("Indexed");
    }
    assert!(world.stored_bytes().len() < 1_300_000, "{}", world.stored_bytes().len());
    assert_eq!(world.cli(&["read", "7.log"]).text, noise(7, 3000));
    world.cli(&["read", "0.log"]).holds("expired").holds("store.max_mb");
}

#[test]
fn a_source_past_the_deadline_is_not_served_and_is_then_deleted() {
    let world = World::new();
    world.write("old.md", "# Zorblax\n\nwords\n");
    world.cli(&["index", "old.md"]);
    sql(&world, "UPDATE sources SET updated_at = updated_at - 15 * 86400000");
    world.policy("[store]\nretention_days = 16");
    world.cli(&["read", "old.md"]).holds("Zorblax");
    world.policy("");
    world.cli(&["read", "old.md"]).holds("expired after 14 days");
    world.cli(&["search", "zorblax"]).holds("no results");
    world.cli(&["index", "README.md"]);
    sql(&world, "PRAGMA wal_checkpoint(TRUNCATE)");
    assert!(!has_trace(&world, "orblax"));
    world.cli(&["read", "old.md"]).holds("expired");
}

#[test]
fn a_purge_of_each_scope_leaves_no_trace_and_spares_the_rest() {
    for scope in ["source", "session", "project"] {
        let world = World::new();
        let (mut mine, mut other) = (world.server(), world.server());
        other.index_text("kept", "An aardvark.");
        mine.index_text("zorblax-notes", "# Old quuxfirst\n\nwords");
        mine.ask("quuxfirst").holds("words");
        mine.index_text("zorblax-notes", &format!("# Xyzzyplugh\n\n{}", noise(1, 12_000)));
        mine.ask("xyzzyplugh").holds("Xyzzyplugh");
        mine.call("ctx_insight", json!({}));
        let session = mine.call("ctx_stats", json!({})).text.split_whitespace().nth(1).unwrap().to_owned();
        let mut arguments: Value = match scope {
            "source" => json!({"source": "zorblax-notes"}),
            "session" => json!({"sessionId": session}),
            _ => json!({}),
        };
        arguments["confirm"] = json!("false");
        assert!(!mine.call("ctx_purge", arguments.clone()).holds("Nothing was deleted").is_error);
        assert!(has_trace(&world, "zzyplugh") && has_trace(&world, "zorblax"));
        arguments["confirm"] = json!(true);
        mine.call("ctx_purge", arguments).holds("Purged");
        for word in ["zzyplugh", "zorblax", "uuxfirst"] {
            assert!(!has_trace(&world, word), "{word} after a purge by {scope}");
        }
        assert!(database(&world).metadata().unwrap().len() < 200_000);
        assert_eq!(other.ask("aardvark").text.contains("An aardvark."), scope != "project");
    }
}

#[test]
fn a_purge_with_unclear_arguments_deletes_nothing() {
    let world = World::new();
    let mut server = world.server();
    server.index_text("notes", "An aardvark.");
    let unclear = [
        json!({}),
        json!({"confirm": true, "scope": "session"}),
        json!({"confirm": true, "scope": "project", "sessionId": "a"}),
        json!({"confirm": true, "source": "nosuch"}),
    ];
    for arguments in unclear {
        assert!(server.call("ctx_purge", arguments).is_error);
    }
    assert!(world.cli(&["purge"]).holds("--yes").is_error);
    server.ask("aardvark").holds("An aardvark.");
}

#[test]
fn a_server_indexes_what_it_stored_without_being_asked() {
    let world = World::new();
    let mut server = world.server();
    server.index_text("notes", "# Xyzzyplugh\n\nwords");
    let chunks =
        || rusqlite::Connection::open(database(&world))?.query_row("SELECT count(*) FROM chunks", [], |row| row.get(0));
    assert!(eventually(|| chunks() == Ok(1)));
}

#[test]
fn a_purge_makes_no_temporary_file_outside_the_data_folder() {
    let mut world = World::new();
    let shared = world.root.join("shared");
    std::fs::create_dir(&shared).unwrap();
    world.set("SQLITE_TMPDIR", &shared);
    // More than SQLite's cache holds.
    world.write("kept.log", noise(1, 60_000));
    world.cli(&["index", "kept.log"]).holds("Indexed");
    world.cli(&["index", "README.md"]);
    // Such a file is unlinked at once, and only the folder's time shows it.
    let is_touched_by = |work: &dyn Fn()| {
        std::fs::File::open(&shared).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        work();
        shared.metadata().unwrap().modified().unwrap() != std::time::UNIX_EPOCH
    };
    assert!(!is_touched_by(&|| assert!(!world.cli(&["purge", "--source", "README.md", "--yes"]).is_error)));
    let vacuum = format!("python3 -c 'import sqlite3; sqlite3.connect({:?}).execute(\"VACUUM\")'", database(&world));
    assert!(is_touched_by(&|| drop(world.bash(&vacuum))));
}

/// Tells ctxbox that the client's own shell has printed `output`, and returns the label under which it was stored.
fn through_hook(world: &World, output: &str) -> String {
    let payload = json!({
        "session_id": "s", "hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": "make"},
        "tool_response": {"stdout": output, "stderr": ""},
    });
    let answer = world.cli_with_input(&["hook", "claude-code", "PostToolUse"], &payload.to_string());
    let answer = String::from_utf8(answer.stdout).unwrap();
    answer.split_once("source: ").unwrap().1.split([' ', '\\']).next().unwrap().to_owned()
}

#[test]
fn every_way_of_storing_applies_the_deadline_and_the_cap() {
    let by_hook = |world: &World, text: &str| drop(through_hook(world, text));
    let by_run = |world: &World, text: &str| {
        world.write("output", text);
        world.cli(&["run", "--digest", "--", "cat", "output"]).holds("source: ");
    };
    let by_changed_file = |world: &World, text: &str| {
        world.write("app.log", text);
        world.cli(&["read", "app.log", "--lines", "1"]).holds(&text[..20]);
    };
    for store in [&by_hook as &dyn Fn(&World, &str), &by_run, &by_changed_file] {
        let world = World::new();
        world.policy("[store]\nmax_mb = 1");
        world.write("docs/old.md", "# Zorblax\n");
        world.write("app.log", "start\n");
        world.cli(&["index", "docs"]);
        world.cli(&["index", "app.log"]);
        sql(&world, "UPDATE sources SET updated_at = updated_at - 15 * 86400000 WHERE label = 'docs/old.md'");
        assert!(has_trace(&world, "orblax"));
        (0..8).for_each(|seed| store(&world, &noise(seed, 8000)));
        sql(&world, "PRAGMA wal_checkpoint(TRUNCATE)");
        assert!(!has_trace(&world, "orblax"));
        assert!(database(&world).metadata().unwrap().len() < 1_400_000);
    }
}

#[test]
fn a_purged_source_takes_its_digest_and_the_events_that_quote_it() {
    let world = World::new();
    let output = |name: &str| format!("{}error: customer  {name} is overdue\n", noise(1, 400));
    let label = through_hook(&world, &output("zorblax"));
    for (command, name) in [("make a", "zorblax"), ("make b", "aardvark")] {
        let payload = json!({
            "session_id": "other", "hook_event_name": "PostToolUseFailure", "tool_name": "Bash",
            "tool_input": {"command": command}, "error": format!("Exit code 2\n{}", output(name)),
        });
        world.cli_with_input(&["hook", "claude-code", "PostToolUseFailure"], &payload.to_string());
    }
    world.cli(&["purge", "--source", &label, "--yes"]).holds("1 source").holds("1 session event");
    assert!(!has_trace(&world, "zorblax") && has_trace(&world, "aardvark"));
}
