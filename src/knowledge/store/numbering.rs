//! The numbers that end labels. They outlive the database, so that a label in an old reply never names new text.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

pub(super) struct Numbering {
    file: PathBuf,
    /// For when the whole data folder is deleted under a running server.
    last: AtomicU32,
}

impl Numbering {
    pub fn new(dir: &Path) -> Self {
        Self { file: dir.join("last-label"), last: AtomicU32::new(0) }
    }

    /// A number above `in_database` and above all that were given before. The caller holds the write lock.
    pub fn next(&self, in_database: u32) -> u32 {
        let saved = std::fs::read_to_string(&self.file).ok().and_then(|text| text.trim().parse().ok());
        // A chunk's id has 31 bits for its source.
        let saved = saved.filter(|number| *number < 1 << 30).unwrap_or(0);
        let next = in_database.max(saved).max(self.last.load(Ordering::Relaxed)) + 1;
        self.last.store(next, Ordering::Relaxed);
        // Written in place at a fixed width, so that neither a kill nor a full disk leaves it empty.
        let file = File::options().write(true).create(true).truncate(false).open(&self.file);
        if let Err(error) = file.and_then(|file| file.write_all_at(format!("{next:10}\n").as_bytes(), 0)) {
            tracing::debug!("the last label's number was not saved: {error}");
        }
        next
    }
}
