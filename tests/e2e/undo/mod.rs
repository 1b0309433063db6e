//! What code did to the project can be seen and taken back.

mod bounds;
mod commands;
mod coverage;
mod others;
mod property;
mod safety;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Reply, World};

/// Every path outside the top `.git`, with its mode and its content or target.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn tree(world: &World) -> Tree {
    fn gather(folder: &Path, skipped: &Path, tree: &mut Tree) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path != skipped) {
            let found = path.symlink_metadata().unwrap();
            let content = match path.read_link() {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) if found.is_file() => std::fs::read(&path).unwrap(),
                Err(_) => Vec::new(),
            };
            if found.is_dir() {
                gather(&path, skipped, tree);
            }
            tree.insert(path, (found.mode(), content));
        }
    }
    let mut tree = Tree::new();
    gather(&world.project, &world.path(".git"), &mut tree);
    tree
}

#[track_caller]
fn assert_tree(world: &World, wanted: &Tree, context: &str) {
    let found = tree(world);
    let differing: Vec<_> =
        found.keys().chain(wanted.keys()).filter(|path| found.get(*path) != wanted.get(*path)).collect();
    assert!(differing.is_empty(), "{differing:?} differ after {context}");
}

/// A project with committed, edited, untracked and ignored files.
fn working_world() -> World {
    let world = World::new();
    world.arrange(
        "mkdir src notes src/empty; echo committed | tee src/clean.py >src/edited.py; echo '*.local' >.gitignore
         ln -s clean.py src/link; git add .; git commit -qm second
         echo afternoon >>src/edited.py; echo plan >'notes/plan é.md'; echo only >src/my.local",
    );
    world
}

fn with(variable: &str, value: &str) -> World {
    let mut world = working_world();
    world.set(variable, value);
    world
}

fn without_broker() -> World {
    with("CTXBOX_BROKER", "off")
}

/// With the broker in each tier that has one.
fn broker_worlds() -> Vec<World> {
    if cfg!(target_os = "linux") { vec![working_world(), with("CTXBOX_TIER", "landlock")] } else { Vec::new() }
}

/// For each way of recording.
fn both_ways() -> [World; 2] {
    [working_world(), without_broker()]
}

#[track_caller]
fn succeeds(reply: Reply) -> Reply {
    assert!(!reply.is_error, "{}", reply.text);
    reply
}

#[track_caller]
fn run(world: &World, code: &str) -> Reply {
    succeeds(world.cli(&["run", "--", "bash", "-ec", code]))
}

#[track_caller]
fn undo(world: &World, arguments: &[&str]) -> Reply {
    succeeds(world.cli(&[&["undo"], arguments].concat()))
}

#[track_caller]
fn undo_in_part(world: &World, arguments: &[&str]) -> Reply {
    let output = world.ctxbox(&[&["undo"], arguments].concat()).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    output.into()
}

#[track_caller]
fn changes(world: &World, arguments: &[&str]) -> Value {
    serde_json::from_str(&succeeds(world.cli(&[&["changes", "--json"], arguments].concat())).text).unwrap()
}

/// Newest first.
fn numbers(world: &World) -> Vec<u64> {
    changes(world, &[]).as_array().unwrap().iter().map(|run| run["run"].as_u64().unwrap()).collect()
}
