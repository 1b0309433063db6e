use std::os::unix::fs::{FileExt, PermissionsExt};

use serde_json::json;

use super::{database, noise, sql};
use crate::harness::World;

#[test]
fn five_servers_share_one_database_with_no_error_or_lost_write() {
    let world = World::new();
    std::thread::scope(|scope| {
        for writer in 0..5 {
            let (mut server, world) = (world.server(), &world);
            scope.spawn(move || {
                for note in 0..12 {
                    let marker = format!("marker {}", 1000 + writer * 100 + note);
                    server.index_text(&format!("note-{writer}-{note}"), &format!("{marker}\n{}", noise(note, 60)));
                    server.index_text("contested", &format!("written by {writer}"));
                    server.ask(&marker).holds(&format!("\n{marker}\n"));
                    assert!(database(world).with_extension("db-wal").metadata().unwrap().len() < 16 << 20);
                }
            });
        }
    });
    world.cli(&["read", "--pattern", "^marker"]).holds("60 matching lines in 61 sources");
}

#[test]
fn what_a_reply_called_stored_survives_a_kill() {
    let world = World::new();
    let mut server = world.server();
    server.index_text("big", &format!("{}\nquokka crossing\n", noise(1, 30_000)));
    server.process.kill().unwrap();
    world.server().ask("quokka").holds("1 of 1").holds("quokka crossing");
}

#[test]
fn an_idle_servers_store_is_left_alone_by_another_project() {
    let world = World::new();
    let mut idle = world.server();
    idle.index_text("notes", "An aardvark.");
    world.bash("find ~/data -type f -exec touch -t 200001010000 {} +; mkdir ../other; echo bison > ../other/b.md");
    world.cli(&["index", "../other", "--project", "../other"]).holds("Indexed 1 file");
    idle.ask("aardvark").holds("An aardvark.");
    idle.ask("bison").holds("no results");
}

#[test]
fn the_data_folder_is_private() {
    let world = World::new();
    world.cli(&["index", "README.md"]).holds("Indexed");
    for folder in database(&world).ancestors().skip(1).take(3) {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

fn set_aside(world: &World) -> Vec<u8> {
    let mut folders = database(world).parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    std::fs::read(folders.find(|path| path.to_str().unwrap().contains("damaged-")).unwrap().join("store.db")).unwrap()
}

#[test]
fn an_overwritten_database_is_set_aside_and_the_user_is_told_once() {
    let world = World::new();
    world.server().index_text("notes", "An aardvark.");
    std::fs::write(database(&world), "junk".repeat(3000)).unwrap();
    let mut server = world.server();
    server.ask("aardvark").holds("no results").holds("set aside");
    assert_eq!(set_aside(&world), "junk".repeat(3000).as_bytes());
    server.index_text("notes", "A bison.");
    server.ask("bison").holds("A bison.").lacks("set aside");
}

#[test]
fn damage_in_the_middle_is_found_and_other_servers_move_to_the_new_database() {
    let world = World::new();
    world.write("big.log", noise(1, 5000));
    world.cli(&["index", "big.log"]);
    sql(&world, "PRAGMA wal_checkpoint(TRUNCATE)");
    let mut other = world.server();
    other.call("ctx_read", json!({})).holds("big.log");
    let file = std::fs::File::options().write(true).open(database(&world)).unwrap();
    let size = file.metadata().unwrap().len();
    file.write_all_at(&vec![0x55; size as usize / 2], size / 8).unwrap();
    world.cli(&["read", "big.log"]).holds("set aside");
    assert_eq!(set_aside(&world).len() as u64, size);
    other.index_text("notes", "A bison.");
    world.cli(&["search", "bison"]).holds("A bison.");
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    let world = World::new();
    world.server().index_text("notes", "An aardvark.");
    sql(&world, "PRAGMA user_version = 99");
    let before = std::fs::read(database(&world)).unwrap();
    assert!(world.server().ask("aardvark").holds("format 99").holds("newer ctxbox").is_error);
    assert!(world.cli(&["purge", "--yes"]).is_error);
    assert!(std::fs::read(database(&world)).unwrap() == before);
}

/// A world whose data folder is a file system of one megabyte.
#[cfg(target_os = "linux")]
pub fn with_small_disk() -> World {
    let mut world = World::new();
    let script = "mkdir -p \"$CTXBOX_DIR\" && mount -t tmpfs -o size=1m tmpfs \"$CTXBOX_DIR\" && exec \"$@\"";
    world.launcher = ["unshare", "-rm", "sh", "-c", script, "sh", crate::harness::BINARY].map(String::from).into();
    world
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named_and_loses_nothing_that_was_stored() {
    let world = with_small_disk();
    world.write("big.log", noise(1, 60_000));
    let mut server = world.server();
    server.index_text("notes", "An aardvark.");
    server.ask("aardvark").holds("An aardvark.");
    assert!(server.call("ctx_index", json!({"path": "big.log", "source": "notes"})).holds("is full").is_error);
    server.ask("aardvark").holds("An aardvark.");
    server.call("ctx_purge", json!({"confirm": true})).holds("Purged");
    server.index_text("notes", "A bison.");
    server.ask("bison").holds("A bison.");
}

#[cfg(target_os = "linux")]
#[test]
fn the_log_leaves_room_on_a_small_disk() {
    let world = with_small_disk();
    let mut server = world.server();
    for note in 0..60 {
        server.index_text(&format!("note-{note}"), &format!("Entry {note}."));
    }
    server.ask("entry 59").holds("Entry 59.");
}

#[test]
fn a_second_server_spares_an_idle_ones_store_and_doctor_examines_that_store() {
    let world = World::new();
    let mut idle = world.server();
    idle.index_text("notes", "An aardvark.");
    world.bash("find ~/data -exec touch -t 200001010000 {} +");
    world.server().index_text("more", "A bison.");
    idle.ask("aardvark").holds("An aardvark.");
    idle.call("ctx_doctor", json!({})).holds(&format!("[OK] store: {}", database(&world).display())).holds("2 sources");
    drop(idle);
    std::fs::write(database(&world), "junk".repeat(3000)).unwrap();
    assert!(world.doctor().holds("[FAIL] store").is_error);
}
