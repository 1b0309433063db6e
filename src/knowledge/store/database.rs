//! Connections: opening, sharing, waiting for the lock, and starting afresh after damage.

use std::fs::File;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};
use rustix::fs::fstatvfs;

use super::files::{Files, Identity, failed};
use super::patience::Patience;
use super::{Result, StoreError, schema};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::paths::create_private_dir;

const IDLE_CONNECTIONS: usize = 4;
const LOCK_POLL: Duration = Duration::from_millis(1);
const LOCK_POLLS: i32 = 30_000;
/// A process that finds no other using the database reads the whole log first, so a long one slows every hook.
/// While several use it, a hook should not pay for a checkpoint.
const LONG_LOG_BYTES: u64 = 256 << 10;
/// A server empties a log of this size once its indexing is done, when no call waits for the syncs.
const UNTIDY_LOG_BYTES: u64 = 4 << 20;
/// The writer that takes the log past this empties it. SQLite's own checkpoints start it afresh only in a moment when
/// nobody reads, which may never come.
const FULL_LOG_BYTES: u64 = 24 << 20;
const BRIEF_POLLS: i32 = 50;

/// `synchronous = NORMAL` syncs only at checkpoints: a commit survives a kill, and a power cut cannot corrupt.
const SETTINGS: &str = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 0; \
                        PRAGMA journal_size_limit = 4194304";

pub(super) struct Database {
    pub files: Files,
    idle: Mutex<Vec<(Connection, Option<Identity>)>>,
    /// This process's writers queue here, so that only one of them polls SQLite's lock.
    writing: Mutex<()>,
    /// SQLite gives up a checkpoint at once if another is under way, and a writer would then outrun them.
    checkpointing: Mutex<()>,
    patience: Patience,
    /// The folder, on which every user of the database holds a shared lock.
    presence: File,
}

impl Database {
    pub fn open(dir: &Path) -> Result<Self> {
        let presence = create_private_dir(dir).and_then(|()| File::open(dir)).map_err(failed(dir))?;
        let is_alone = presence.try_lock().is_ok();
        presence.lock_shared().map_err(failed(dir))?;
        let database = Self {
            files: Files::new(dir),
            idle: Mutex::default(),
            writing: Mutex::default(),
            checkpointing: Mutex::default(),
            patience: Patience::default(),
            presence,
        };
        database.files.set_aside_if_overwritten()?;
        database.with_connection(|_| Ok(()))?;
        // The last user may have been killed.
        if is_alone {
            database.trim_log();
        }
        Ok(database)
    }

    pub fn read<T>(&self, mut work: impl FnMut(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with_connection(|connection| work(&*connection.transaction()?))
    }

    pub fn write<T>(&self, mut work: impl FnMut(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        let began = Instant::now();
        let value = loop {
            match self.try_write(&mut work)? {
                Some(value) => break value,
                // The pause gives this process's other writers their turn.
                None if self.patience.lasts(began, &self.files) => std::thread::sleep(LOCK_POLL),
                None => return Err(StoreError::Busy),
            }
        };
        self.patience.renew();
        if self.is_log_full() {
            self.trim_log();
        }
        Ok(value)
    }

    /// A disk that is short of room lowers the limit, as the database must be able to grow by the log's size.
    fn is_log_full(&self) -> bool {
        let room = || fstatvfs(&self.presence).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let bytes = self.files.log_bytes();
        bytes >= LONG_LOG_BYTES && bytes > FULL_LOG_BYTES.min(room() / 2)
    }

    /// None if another process kept the lock.
    fn try_write<T>(&self, work: &mut impl FnMut(&Transaction) -> rusqlite::Result<T>) -> Result<Option<T>> {
        let _turn = locked(&self.writing);
        self.with_connection(|connection| {
            connection.busy_handler(Some(wait_briefly))?;
            let written = match connection.transaction_with_behavior(TransactionBehavior::Immediate) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => None,
                transaction => {
                    let transaction = transaction?;
                    let value = work(&transaction)?;
                    transaction.commit()?;
                    Some(value)
                }
            };
            connection.busy_handler(Some(wait_for_lock))?;
            Ok(written)
        })
    }

    /// Rewrites the database and empties its log. Returns whether readers let that finish.
    pub fn rewrite(&self) -> Result<bool> {
        self.with_connection(|db| {
            // Only a sign to waiting writers that work is going on, so a failure to take it changes nothing.
            let _working = self.files.lock();
            db.execute_batch("VACUUM").and_then(|()| empty_log(db))
        })
    }

    /// Lends a connection with no transaction open.
    pub fn with_connection<T>(&self, mut work: impl FnMut(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let identity = self.files.identity();
        match self.attempt(identity, &mut work) {
            Err(damage @ StoreError::Damaged(_)) => {
                locked(&self.idle).clear();
                self.files.set_aside(identity, &damage)?;
                self.attempt(self.files.identity(), &mut work)
            }
            result => result,
        }
    }

    fn attempt<T>(
        &self,
        identity: Option<Identity>,
        work: &mut impl FnMut(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let reusable = {
            let mut idle = locked(&self.idle);
            // Another process may have set the database aside, or the user deleted it.
            idle.retain(|(_, opened)| *opened == identity);
            idle.pop()
        };
        let (mut connection, opened) = match reusable {
            Some(reusable) => reusable,
            None => self.connect(identity)?,
        };
        let value = work(&mut connection)?;
        let mut idle = locked(&self.idle);
        if idle.len() < IDLE_CONNECTIONS {
            idle.push((connection, opened));
        }
        Ok(value)
    }

    fn connect(&self, identity: Option<Identity>) -> Result<(Connection, Option<Identity>)> {
        let path = &self.files.database;
        if identity.is_some() {
            let connection = open_connection(path, OpenFlags::empty())?;
            if schema::is_current(&connection, path)? {
                return Ok((connection, identity));
            }
        }
        let _lock = self.files.lock()?;
        let mut connection = open_connection(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        schema::migrate(&mut connection, path)?;
        Ok((connection, self.files.identity()))
    }

    /// Deletes the database's files. Every process starts a new one at its next use.
    pub fn discard(&self) -> Result<()> {
        locked(&self.idle).clear();
        self.files.delete()
    }

    /// For a thread beside a writer of much text, whose own checkpoint then has little left to sync.
    pub fn relieve_log(&self) {
        if self.files.log_bytes() > FULL_LOG_BYTES * 2 / 3 {
            self.checkpoint(|db| copy_log(db));
        }
    }

    pub fn tidy_log(&self) {
        if self.files.log_bytes() > UNTIDY_LOG_BYTES {
            self.trim_log();
        }
    }

    /// Moves a long log into the database, unless that means a long wait.
    pub fn trim_log(&self) {
        if self.files.log_bytes() < LONG_LOG_BYTES {
            return;
        }
        self.checkpoint(|connection| {
            // Emptying alone would keep other writers waiting for the whole copy.
            copy_log(connection)?;
            connection.busy_handler(Some(wait_briefly))?;
            empty_log(connection)?;
            connection.busy_handler(Some(wait_for_lock))
        });
    }

    fn checkpoint(&self, work: impl FnMut(&mut Connection) -> rusqlite::Result<()>) {
        let _turn = locked(&self.checkpointing);
        if let Err(error) = self.with_connection(work) {
            tracing::debug!("the store's log was not moved into the database: {error}");
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.presence.try_lock().is_ok() && self.presence.unlock().is_ok() {
            self.trim_log();
        }
    }
}

fn open_connection(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    // A checkpoint on close would cost each hook two syncs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(48);
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

/// SQLite's own handler backs off to 100 ms, and would sleep through the gaps between another writer's transactions.
fn wait_for_lock(polls: i32) -> bool {
    std::thread::sleep(LOCK_POLL);
    polls < LOCK_POLLS
}

fn wait_briefly(polls: i32) -> bool {
    polls < BRIEF_POLLS && wait_for_lock(polls)
}

/// Others can write meanwhile.
fn copy_log(connection: &Connection) -> rusqlite::Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
}

/// Returns whether the log is now empty.
fn empty_log(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).map(|blocked: bool| !blocked)
}
