//! Budgets, retention, purging and a full disk.

use serde_json::json;

use super::*;

fn is_stored(world: &World, text: &str) -> bool {
    String::from_utf8_lossy(&world.stored_bytes()).contains(text)
}

#[test]
fn what_is_over_a_budget_is_named_and_what_remains_of_it_stays() {
    for world in both_ways() {
        world.policy("[undo]\nfile_mb = 2\nrun_mb = 4");
        world.arrange("mkdir data; for n in 1 2 3; do truncate -s 1400000 data/$n; done; truncate -s 2100000 big");
        run(&world, "cp big packed; rm big data/{1,2,3} src/*.py").holds("except for big, data/3 (no copy)");
        assert_eq!(changes(&world, &["1"])["no_copy"], json!(["big", "data/3"]));
        undo_in_part(&world, &[]).holds("undo.run_mb = 4): big, data/3\n").holds("what was lost: packed\n");
        assert!(world.path("packed").exists() && world.path("data/2").exists() && world.path("src/clean.py").exists());
    }
}

#[test]
fn the_cap_and_the_deadline_take_the_oldest_records() {
    let world = working_world();
    world.policy("[store]\nmax_mb = 2");
    (0..4).for_each(|number| drop(run(&world, &format!("head -c 400000 /dev/urandom >file{number}"))));
    assert_eq!(numbers(&world)[0], 4);
    assert!(numbers(&world).len() < 3 && world.stored_bytes().len() < 2_000_000);
    run(&world, "rm src/edited.py");
    assert!(is_stored(&world, "afternoon"));
    world.arrange("find $CTXBOX_DIR -type f -exec touch -d 2020-01-01 {} +");
    assert!(numbers(&world).is_empty() && !is_stored(&world, "afternoon"));
    run(&world, "rm README.md");
    assert_eq!(numbers(&world), [6]);
}

#[test]
fn a_purge_deletes_the_copies() {
    for world in both_ways() {
        let mut server = world.server();
        server.shell("rm src/edited.py");
        server.shell("true");
        assert!(is_stored(&world, "afternoon"));
        world.cli(&["purge", "--session", "another", "--yes"]);
        assert_eq!(numbers(&world), [1]);
        world.cli(&["purge", "--yes"]).holds("undoing 1 run");
        assert!(numbers(&world).is_empty() && !is_stored(&world, "afternoon"));
        server.shell("rm README.md").holds("undo 2");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_the_run_goes_on_and_says_that_it_cannot_be_undone() {
    for broker in ["", "off"] {
        let mut world = crate::knowledge::durability::with_small_disk();
        world.set("CTXBOX_BROKER", broker).write("large", vec![1; 2_000_000]);
        let reply = world.server().shell("rm large; echo done");
        reply.holds("done\nchanged: this run cannot be undone").holds("No space left");
    }
}
