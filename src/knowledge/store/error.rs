//! What can go wrong with the store, in words that say what to do.

use std::io;
use std::path::PathBuf;

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "{} has format {found}, written by a newer ctxbox, and this one reads up to {known}; it was left untouched. \
         Upgrade ctxbox, or set CTXBOX_DIR to another folder",
        path.display()
    )]
    Newer { path: PathBuf, found: i64, known: i64 },
    #[error("the disk that holds the store is full; free some space, or purge the project (`ctxbox purge --yes`)")]
    Full,
    #[error("cannot write or read the store ({0}); check the disk's free space and quota")]
    Disk(rusqlite::Error),
    #[error(
        "cannot write the store ({0}); check who owns the data folder's files, or set CTXBOX_DIR to another folder"
    )]
    Closed(rusqlite::Error),
    #[error("another process has kept the store locked for too long; try again")]
    Busy,
    #[error("the store is damaged ({0})")]
    Damaged(rusqlite::Error),
    #[error("source {0} was removed while it was in use")]
    Removed(String),
    #[error("cannot compress text: {0}")]
    Compress(io::Error),
    #[error("the store failed: {0}")]
    Sql(rusqlite::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::SystemIoFailure) => Self::Disk(error),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => Self::Closed(error),
            // The second is a race for the log's locks that was lost many times over.
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => Self::Busy,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error),
            _ => Self::Sql(error),
        }
    }
}

/// Damage that SQLite cannot see, reported as it would report its own.
pub(super) fn damage(what: impl ToString) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), Some(what.to_string()))
}
