//! A file for each session, in which hooks leave events without opening the database. That would be a third of their time.
//!
//! Whatever uses the sessions' tables first takes the inboxes in and deletes them. So while a session has one, none of its
//! marks has changed since a hook opened it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::events::Change;
use super::files::failed;
use super::{Result, now};

const PREFIX: &str = "inbox-";
/// A hook that finds more goes to the database, which takes the inbox in.
const FULL_BYTES: u64 = 32 << 10;

/// What one hook recorded. It is a line of JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Letter<Name> {
    pub session: String,
    pub client: String,
    pub at: i64,
    pub changes: Vec<Change<Name>>,
}

impl Letter<&'static str> {
    pub fn new(session: &str, client: &str, changes: &[Change]) -> Self {
        Self { session: session.to_owned(), client: client.to_owned(), at: now(), changes: changes.to_vec() }
    }
}

fn path(dir: &Path, session: &str) -> PathBuf {
    dir.join(format!("{PREFIX}{}", hex::encode(&Sha256::digest(session)[..8])))
}

/// Leaves `changes` for the store in `dir`. False if the session has no inbox with room, so that they must be recorded.
pub fn leave_events(dir: &Path, session: &str, client: &str, changes: &[Change]) -> bool {
    let leave = || -> io::Result<bool> {
        let mut file = File::options().append(true).open(path(dir, session))?;
        file.try_lock()?;
        let found = file.metadata()?;
        let is_open = found.nlink() > 0 && found.len() < FULL_BYTES;
        if is_open && !changes.is_empty() {
            // The line break comes first, so that a line that a full disk cut short spoils no other.
            let letter = serde_json::to_string(&Letter::new(session, client, changes))?;
            file.write_all(format!("\n{letter}").as_bytes())?;
        }
        Ok(is_open)
    };
    leave().unwrap_or(false)
}

/// The caller holds the write lock, so that no mark changes meanwhile.
pub(super) fn open(dir: &Path, session: &str) {
    if let Err(error) = File::options().append(true).create(true).open(path(dir, session)) {
        tracing::debug!("the session has no inbox: {error}");
    }
}

/// Every inbox, locked against hooks until this is dropped.
pub(super) struct Inboxes {
    files: Vec<(PathBuf, File)>,
    pub letters: Vec<Letter<String>>,
}

impl Inboxes {
    pub fn have_letters(dir: &Path) -> bool {
        list(dir).iter().any(|path| path.metadata().is_ok_and(|file| file.len() > 0))
    }

    /// They are locked in the order of their names, so two callers never wait for each other.
    pub fn take(dir: &Path) -> Result<Self> {
        let mut taken = Self { files: Vec::new(), letters: Vec::new() };
        for path in list(dir) {
            taken.add(&path).map_err(failed(&path))?;
        }
        Ok(taken)
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        file.lock()?;
        // The last writer deletes its inboxes just after it gives up the write lock.
        if file.metadata()?.nlink() > 0 {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            self.letters.extend(bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice));
            self.files.push((path.to_owned(), file));
        }
        Ok(())
    }

    /// Once the letters are in the database. After a kill before this they are applied again, to the same effect.
    pub fn delete(self) -> Result<()> {
        self.files.iter().try_for_each(|(path, _)| fs::remove_file(path).map_err(failed(path)))
    }
}

fn list(dir: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path()).collect()
}
