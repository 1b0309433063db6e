//! One SQLite database a project, shared by any number of servers, hooks and commands. All SQL is here.
//!
//! A *source* is a labelled text: a run's output, a file, a page. Its text is kept once, in compressed *blocks*.
//! *Chunks* are byte ranges of that text, and a contentless FTS5 table indexes their terms.
//!
//! Storing and indexing are apart. A writer only appends blocks, and each source records how far it has been indexed,
//! so any process can finish the work and a kill loses nothing. Every transaction is short, because hooks in other
//! processes wait for the one write lock.

pub mod events;

mod blocks;
mod database;
mod error;
mod files;
mod health;
mod inbox;
mod indexing;
mod numbering;
mod patience;
mod quotes;
mod removal;
mod retention;
mod schema;
mod snapshot;
mod sources;
mod turns;
mod usage;
mod writer;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, Transaction};

pub use blocks::TextReader;
use database::Database;
pub use error::StoreError;
pub use health::Health;
pub use removal::{Purge, Purged};
pub use retention::Retention;
pub use snapshot::{ChunkId, Pattern, Scope, Snapshot, SourceSet, SqlResult, StoredChunk};
pub use sources::{Origin, RunOrigin, Source, State};
pub use usage::{CallRecord, Counts, Run};
pub use writer::{LABEL_BYTES, Label, NewSource, RunLabel, SourceWriter};

pub use crate::knowledge::chunk::Format;

pub const HOUR_MS: i64 = 3_600_000;
pub const DAY_MS: i64 = 24 * HOUR_MS;

type Result<T> = std::result::Result<T, StoreError>;

/// A handle to a project's database. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
    turns: Arc<turns::Turns>,
    tidying: Arc<Mutex<()>>,
    numbering: Arc<numbering::Numbering>,
    has_grown: Arc<AtomicBool>,
}

impl Store {
    /// Opens the database in `dir`, creating both if need be. A damaged one is set aside.
    pub fn open(dir: &Path) -> Result<Self> {
        let database = Database::open(dir)?;
        // VACUUM and large statements spill stored text to temporary files, which would go to /var/tmp. The setting
        // is the whole process's, and SQLite guards it with a mutex (pragma.c). Memory could not hold a full store.
        database.with_connection(|db| db.pragma_update(None, "temp_store_directory", dir.to_string_lossy()))?;
        Ok(Self {
            database: Arc::new(database),
            turns: Arc::default(),
            tidying: Arc::default(),
            numbering: Arc::new(numbering::Numbering::new(dir)),
            has_grown: Arc::default(),
        })
    }

    /// Whether `dir` holds a database, for callers that should not create one.
    pub fn exists(dir: &Path) -> bool {
        files::Files::new(dir).identity().is_some()
    }

    /// What the user has yet to be told, such as that a damaged database was set aside. It is returned once.
    pub fn take_notice(&self) -> Option<String> {
        self.database.files.take_notice()
    }

    /// Whether text was stored or indexed through this handle or a clone since it was last asked.
    pub fn take_growth(&self) -> bool {
        self.has_grown.swap(false, Ordering::Relaxed)
    }

    fn note_growth(&self) {
        self.has_grown.store(true, Ordering::Relaxed);
    }

    /// Runs `work` on one snapshot. It runs again, on a new database, if this one proves damaged.
    fn read<T>(&self, work: impl FnMut(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.database.read(work)
    }

    /// Runs `work` in one write transaction. It runs again, on a new database, if this one proves damaged.
    fn write<T>(&self, work: impl FnMut(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        self.database.write(work)
    }
}

/// Milliseconds since 1970, the unit of every time in the store.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// SQLite's integers are signed; sizes and counts are not.
fn unsigned(row: &rusqlite::Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(i64::cast_unsigned)
}

#[cfg(test)]
mod tests;
