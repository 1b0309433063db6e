//! Index, search, read and the store.

mod answers;
mod commands;
pub mod durability;
mod encodings;
mod formats;
mod inbox;
mod index;
mod insight;
mod limits;
mod properties;
mod read;
mod retention;
mod runs;
mod search;
mod sharing;

use std::path::PathBuf;

use serde_json::json;

use crate::harness::{Reply, Server, World};

impl Server {
    #[track_caller]
    fn index_text(&mut self, label: &str, text: &str) {
        self.call("ctx_index", json!({"content": text, "source": label})).holds("Indexed");
    }

    #[track_caller]
    fn index_path(&mut self, path: &str) -> Reply {
        self.call("ctx_index", json!({"path": path}))
    }

    #[track_caller]
    fn ask(&mut self, query: &str) -> Reply {
        self.call("ctx_search", json!({"queries": [query]}))
    }
}

/// The database of the world's one project.
fn database(world: &World) -> PathBuf {
    world.data.join("projects").read_dir().unwrap().next().unwrap().unwrap().path().join("store.db")
}

fn sql(world: &World, statements: &str) {
    rusqlite::Connection::open(database(world)).unwrap().execute_batch(statements).unwrap();
}

fn hits(reply: &Reply) -> usize {
    reply.text.matches("\n--- ").count()
}

/// Lines of made-up words, which compress poorly and differ with `seed`.
fn noise(seed: u64, lines: usize) -> String {
    let mut state = seed;
    let mut word = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        format!("{:06x}", state >> 40)
    };
    (0..lines).map(|_| (0..8).map(|_| word()).collect::<Vec<_>>().join(" ") + "\n").collect()
}
