//! A saved database of each format version must still open and answer.

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::json;

use super::{database, sql};
use crate::harness::World;

const NOTES: &str = "# Runbook\n\n## Restarting\n\nSet maxRetries, then restart the 队列服务.\n";

fn saved(version: i64) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/e2e/knowledge/formats/{version}.db"))
}

fn version(world: &World) -> i64 {
    Connection::open(database(world)).unwrap().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
}

/// Every table's columns.
fn tables(world: &World) -> String {
    let columns = "SELECT group_concat(t.name || '.' || c.name || ' ' || c.type, ', ' ORDER BY t.name, c.name)
                   FROM sqlite_schema t, pragma_table_info(t.name) c";
    Connection::open(database(world)).unwrap().query_row(columns, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_database_of_every_format_opens_and_answers() {
    let fresh = World::new();
    fresh.cli(&["stats"]);
    for old in 1..=version(&fresh) {
        let world = World::new();
        world.policy("[store]\nretention_days = 100000");
        world.cli(&["stats"]);
        sql(&world, "PRAGMA wal_checkpoint(TRUNCATE)");
        std::fs::copy(saved(old), database(&world)).unwrap();
        assert_eq!(world.cli(&["read", "runbook"]).text, NOTES);
        for query in ["restarted", "retry", "队列"] {
            world.cli(&["search", query]).holds("--- runbook lines 5-5");
        }
        world.cli(&["search", "unindexed"]).holds("Left unindexed.");
        world.cli(&["stats"]).holds("ctx_index");
        assert_eq!(tables(&world), tables(&fresh), "the schema changed with no step from format {old}");
        world.cli(&["purge", "--session", "saved", "--yes"]).lacks("0 session events").holds("Purged");
    }
}

#[test]
#[ignore = "writes into the source tree; run it once for each new format"]
fn save_a_database_of_the_current_format() {
    let world = World::new();
    let mut server = world.server();
    server.index_text("runbook", NOTES);
    server.ask("restart").holds("maxRetries");
    drop(server);
    let prompt =
        json!({"session_id": "saved", "hook_event_name": "UserPromptSubmit", "prompt": "Move the queue to Redis"});
    assert!(world.cli_with_input(&["hook", "claude-code", "UserPromptSubmit"], &prompt.to_string()).status.success());
    let store = ctxbox::knowledge::store::Store::open(database(&world).parent().unwrap()).unwrap();
    let label = ctxbox::knowledge::store::RunLabel::from("execute:shell");
    let mut writer = store.create(label.for_session("other")).unwrap();
    writer.append("Left unindexed.\n").unwrap();
    writer.finish().unwrap();
    sql(&world, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
    std::fs::copy(database(&world), saved(version(&world))).unwrap();
}
