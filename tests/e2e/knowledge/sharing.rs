//! The store while other processes write to it, hold its lock or delete it.

use serde_json::json;

use super::{database, noise};
use crate::harness::World;

#[test]
fn a_word_is_found_while_other_servers_replace_its_source() {
    let world = World::new();
    let notes = format!("the quokka crossing is closed\n{}", noise(1, 200));
    let (mut reader, mut writer) = (world.server(), world.server());
    writer.index_text("notes", &notes);
    world.write("app.log", "the wombat burrow\n");
    writer.index_path("app.log");
    for edition in 0..25 {
        world.write("app.log", format!("the wombat burrow\n{edition}\n"));
        let replacing = writer.start("ctx_index", json!({"content": format!("{notes}{edition}"), "source": "notes"}));
        let refreshing = writer.start("ctx_search", json!({"query": "wombat"}));
        reader.ask("quokka").holds("crossing");
        reader.call("ctx_search", json!({"query": "wombat", "source": "app.log"})).holds("burrow");
        writer.finish(replacing).holds("Indexed");
        writer.finish(refreshing).holds("burrow");
    }
}

#[test]
fn a_lock_that_is_never_released_stops_only_what_must_write() {
    let world = World::new();
    let mut server = world.server();
    server.index_text("notes", "The quokka crossing.");
    world.write("log.txt", "old quokka\n");
    server.index_path("log.txt");
    server.ask("quokka").holds("old quokka");
    let holder = rusqlite::Connection::open(database(&world)).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.write("log.txt", "new quokka\n");
    server.ask("quokka").holds("crossing").lacks("old quokka").holds("not searched").holds("locked");
    // Each of these would wait for the lock anew if the first wait were forgotten.
    for _ in 0..20 {
        assert!(server.call("ctx_index", json!({"content": "more"})).holds("locked").is_error);
    }
    drop(holder);
    server.ask("quokka").holds("new quokka").lacks("not searched");
}

#[test]
fn a_label_is_not_given_again_after_the_database_or_its_folder_is_deleted() {
    let world = World::new();
    let store = |server: &mut crate::harness::Server| server.call("ctx_index", json!({"content": "words"}));
    store(&mut world.server()).holds("text:1");
    world.bash(&format!("rm {}*", database(&world).display()));
    let mut server = world.server();
    store(&mut server).holds("text:2");
    server.ask("words").holds("text:2");
    std::fs::remove_dir_all(database(&world).parent().unwrap()).unwrap();
    store(&mut server).holds("text:3");
}
