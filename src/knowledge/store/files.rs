//! The files that make up a store, and setting damaged ones aside.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::error::damage;
use super::{Result, StoreError, now};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::paths::create_private_dir;

const DATABASE: &str = "store.db";
const HEADER: &[u8; 16] = b"SQLite format 3\0";
const SET_ASIDE: &str = "damaged-";
const LOCK: &str = "store.lock";
const NOTICE: &str = "notice.txt";

pub(super) struct Files {
    pub dir: PathBuf,
    pub database: PathBuf,
    log: PathBuf,
}

/// Tells a database from the one that replaced it.
pub(super) type Identity = (u64, u64);

impl Files {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), database: dir.join(DATABASE), log: dir.join(format!("{DATABASE}-wal")) }
    }

    pub fn identity(&self) -> Option<Identity> {
        fs::metadata(&self.database).ok().map(|file| (file.dev(), file.ino()))
    }

    pub fn log_bytes(&self) -> u64 {
        fs::metadata(&self.log).map_or(0, |file| file.len())
    }

    pub fn last_written(&self) -> Option<SystemTime> {
        [&self.database, &self.log].into_iter().filter_map(|file| fs::metadata(file).ok()?.modified().ok()).max()
    }

    pub fn is_locked(&self) -> bool {
        File::open(self.dir.join(LOCK)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Keeps other processes from creating, rewriting or replacing the database until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        let locked = || {
            create_private_dir(&self.dir)?;
            let file = File::create(self.dir.join(LOCK))?;
            file.lock()?;
            Ok(file)
        };
        locked().map_err(failed(&self.dir))
    }

    /// Moves the database and its log to a folder of their own, unless another process has done so already.
    pub fn set_aside(&self, damaged: Option<Identity>, cause: &StoreError) -> Result<()> {
        let _lock = self.lock()?;
        if damaged.is_none() || self.identity() != damaged {
            return Ok(());
        }
        let folder = self.dir.join(format!("{SET_ASIDE}{}", now()));
        create_private_dir(&folder).map_err(failed(&folder))?;
        self.for_each_file(|name| fs::rename(self.dir.join(name), folder.join(name)))?;
        let notice = format!("Note: {cause}. It was set aside in {} and an empty one started.", folder.display());
        fs::write(self.dir.join(NOTICE), notice).map_err(failed(&self.dir))
    }

    /// A copy of the first page in the log would hide an overwritten file from SQLite, so this looks at the file alone.
    pub fn set_aside_if_overwritten(&self) -> Result<()> {
        // Closing a descriptor drops all of the process's locks on that file, so it is done only before any connection.
        static OPENED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let (mut opened, identity, mut start) = (locked(&OPENED), self.identity(), [0; HEADER.len()]);
        let is_read = opened.insert(self.dir.clone())
            && File::open(&self.database).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        if is_read && start != *HEADER {
            self.set_aside(identity, &StoreError::Damaged(damage("file is not a database")))?;
        }
        Ok(())
    }

    pub fn delete(&self) -> Result<()> {
        let _lock = self.lock()?;
        self.for_each_file(|name| fs::remove_file(self.dir.join(name)))
    }

    /// The database goes first: without it, other processes wait for the lock and leave the log alone.
    fn for_each_file(&self, take_away: impl Fn(&str) -> io::Result<()>) -> Result<()> {
        ["", "-wal", "-shm"].into_iter().try_for_each(|suffix| match take_away(&format!("{DATABASE}{suffix}")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            done => done.map_err(failed(&self.database)),
        })
    }

    pub fn list_set_aside(&self) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(&self.dir).map_err(failed(&self.dir))?.flatten();
        let set_aside = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(SET_ASIDE));
        Ok(set_aside.map(|entry| entry.path()).collect())
    }

    pub fn delete_set_aside(&self) -> Result<()> {
        self.take_notice();
        self.list_set_aside()?.iter().try_for_each(|folder| fs::remove_dir_all(folder).map_err(failed(folder)))
    }

    pub fn take_notice(&self) -> Option<String> {
        let path = self.dir.join(NOTICE);
        let notice = fs::read_to_string(&path).ok()?;
        fs::remove_file(path).ok().map(|()| notice)
    }
}

pub(super) fn failed(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |cause| StoreError::File { path: path.to_owned(), cause }
}
