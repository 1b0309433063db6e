//! Random edits of random trees are taken back byte for byte, and the undos can be undone.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::*;

/// Few names, so that edits meet. Most edits of a random path fail, and that is part of the test.
fn path() -> impl Strategy<Value = String> {
    let name = prop::sample::select(vec!["a", "b", "c d", "\\xff"]);
    prop::collection::vec(name, 1..4).prop_map(|names| format!("$'t/{}'", names.join("/")))
}

fn script() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let edits = vec![
        "mkdir -p P", "mkdir -p P; echo N >P/a", "echo N >P", "echo N >>P", "printf N 1<>P", ": >P", "rm -rf P",
        "rm -rf P; echo N >P", "mv -T P Q", "mv P Q", "cp -a P Q", "ln P Q", "ln -sfn ../b P", "ln -s a P",
        "chmod 700 P", "chmod 751 P", "sed -i s/1/2/ P", "truncate -s 70000 P",
    ];
    let edit = (prop::sample::select(edits), path(), path(), 10..99_u8).prop_map(|(edit, one, other, text)| {
        edit.replace('N', &text.to_string()).replace('P', &one).replace('Q', &other)
    });
    prop::collection::vec(edit, 8..25).prop_map(|edits| format!("{{ {}; }} 2>/dev/null; true", edits.join("; ")))
}

#[test]
fn random_edits_are_taken_back_byte_for_byte() {
    let cases: usize = std::env::var("UNDO_CASES").map_or(4, |cases| cases.parse().unwrap());
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(16), ..Config::default() });
    let mut next_script = || script().new_tree(&mut runner).unwrap().current();
    for world in broker_worlds().into_iter().chain([without_broker()]) {
        let (mut server, mut latest) = (world.server(), 0);
        for _ in 0..cases {
            let layout = format!("rm -rf t b; mkdir t; {}; {}", next_script(), next_script());
            world.bash(&layout);
            let (mut trees, mut context) = (vec![tree(&world)], layout);
            for script in [next_script(), next_script()] {
                succeeds(server.shell(&format!("{script}; echo $RANDOM >>README.md")));
                trees.push(tree(&world));
                context += &format!("\nthen {script}");
            }
            let mut undo = |run: Option<u64>, wanted: &Tree| {
                let reply = server.call("ctx_changes", json!({"action": "undo", "run": run}));
                assert!(!reply.is_error, "{}after {context}", reply.text);
                assert_tree(&world, wanted, &context);
            };
            undo(None, &trees[1]);
            undo(None, &trees[0]);
            latest += 5;
            undo(Some(latest - 1), &trees[1]);
        }
    }
}
