//! The database's format version, and the steps from each to the next.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use super::{Result, StoreError};

/// Entry N takes a database from format N to N + 1. A released entry never changes.
const MIGRATIONS: &[&str] =
    &[concat!(include_str!("schema.sql"), include_str!("events.sql")), include_str!("format2.sql")];

pub(super) const VERSION: i64 = MIGRATIONS.len() as i64;

fn version(connection: &Connection, path: &Path) -> Result<i64> {
    match connection.query_row("PRAGMA user_version", [], |row| row.get(0))? {
        found if found > VERSION => Err(StoreError::Newer { path: path.to_owned(), found, known: VERSION }),
        found => Ok(found),
    }
}

pub(super) fn is_current(connection: &Connection, path: &Path) -> Result<bool> {
    Ok(version(connection, path)? == VERSION)
}

/// The caller holds the store's file lock.
pub(super) fn migrate(connection: &mut Connection, path: &Path) -> Result<()> {
    let found = version(connection, path)?;
    if found == VERSION {
        return Ok(());
    }
    if found == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in MIGRATIONS.iter().skip(found as usize) {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", VERSION)?;
    Ok(transaction.commit()?)
}
