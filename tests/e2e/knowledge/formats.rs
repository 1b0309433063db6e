//! A saved database of each format version must still open and answer.

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::Value;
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

const KEEP_ALL: &str = "[store]\nretention_days = 100000\n";

fn with_saved(version: i64) -> World {
    let world = World::new();
    world.policy(KEEP_ALL);
    world.cli(&["stats"]);
    sql(&world, "PRAGMA wal_checkpoint(TRUNCATE)");
    std::fs::copy(saved(version), database(&world)).unwrap();
    world
}

/// Every row that cannot be made again from the others.
fn contents(world: &World) -> Vec<Vec<Value>> {
    let db = Connection::open(database(world)).unwrap();
    let sources = "id, label, session, origin, format, state, stored_at, updated_at, bytes, lines FROM sources";
    let others =
        ["blocks", "usage", "runs", "agent_sessions", "events", "marks"].map(|table| format!("* FROM {table}"));
    let mut rows = Vec::new();
    for what in others.iter().map(String::as_str).chain([sources]) {
        let mut select = db.prepare(&format!("SELECT {what}")).unwrap();
        let columns = select.column_count();
        rows.extend(
            select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap),
        );
    }
    rows
}

#[test]
fn what_format_1_kept_only_in_a_label_still_counts() {
    let relabelled = |stem: &str| {
        let world = with_saved(1);
        sql(&world, &format!("UPDATE sources SET label = '{stem}:' || id WHERE label GLOB 'execute:*'"));
        world
    };
    relabelled("batch:nightly_lint").cli(&["search", "nightly"]).holds("Left unindexed.");
    let world = relabelled("file:pay_roll.csv");
    world.cli(&["search", "unindexed"]).holds("Left unindexed.");
    world.policy(&format!("{KEEP_ALL}[filesystem]\ndeny = ['pay roll.csv']"));
    world.cli(&["search", "unindexed"]).holds("no results");
    world.cli(&["read"]).holds("runbook").lacks("pay_roll");
}

#[test]
fn a_database_of_every_format_opens_and_answers() {
    let fresh = World::new();
    fresh.cli(&["stats"]);
    for old in 1..=version(&fresh) {
        let world = with_saved(old);
        let before = contents(&world);
        world.cli(&["stats"]);
        assert_eq!((version(&world), contents(&world)), (version(&fresh), before));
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

/// A table that a later format adds is covered too.
#[test]
fn a_purge_of_the_project_empties_every_table() {
    let world = with_saved(1);
    world.cli(&["search", "restart"]).holds("maxRetries");
    sql(&world, "INSERT INTO marks VALUES ('saved', 'digest', 1 << 50, 'text')");
    let with_rows = || {
        let db = Connection::open(database(&world)).unwrap();
        let own =
            "SELECT name FROM pragma_table_list WHERE type <> 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name";
        let mut own = db.prepare(own).unwrap();
        let names = own.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
        let has_rows = |name: &String| db.prepare(&format!("SELECT 1 FROM {name}")).unwrap().exists([]).unwrap();
        names.filter(has_rows).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(with_rows(), "agent_sessions blocks chunks events marks runs sources terms totals usage vocabulary");
    world.cli(&["purge", "--yes"]).holds("Purged");
    assert_eq!(with_rows(), "totals");
}
