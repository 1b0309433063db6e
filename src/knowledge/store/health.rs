//! Checking the real store, for `doctor`.

use std::path::PathBuf;

use super::error::damage;
use super::{Result, Store, schema};

#[derive(Debug, Clone)]
pub struct Health {
    pub path: PathBuf,
    pub format: i64,
    pub sqlite: &'static str,
    pub sources: usize,
    /// Folders that hold databases found damaged, by this check or earlier.
    pub set_aside: Vec<PathBuf>,
    /// What the user has not been told yet: the store was damaged, and what it held is no longer served.
    pub damage: Option<String>,
}

impl Store {
    /// Verifies every page and the index, then writes a row to the index, finds it and takes it back.
    /// A database that fails is set aside, as it would be on any other use.
    pub fn check(&self) -> Result<Health> {
        self.read(|db| match db.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(damage(verdict.replace('\n', " "))),
        })?;
        self.database.with_connection(|db| {
            let never_committed = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            never_committed.execute("INSERT INTO terms (rowid, title, body) VALUES (0, '', 'probe')", [])?;
            never_committed.query_row("SELECT 1 FROM terms WHERE terms MATCH 'probe' AND rowid = 0", [], |_| Ok(()))
        })?;
        Ok(Health {
            path: self.database.files.database.clone(),
            format: schema::VERSION,
            sqlite: rusqlite::version(),
            sources: self.sources()?.iter().filter(|source| source.has_text()).count(),
            set_aside: self.set_aside()?,
            damage: self.take_notice(),
        })
    }

    /// Folders that hold databases found damaged.
    pub fn set_aside(&self) -> Result<Vec<PathBuf>> {
        self.database.files.list_set_aside()
    }
}
