//! The private folders of a session. They are removed with it, or by a later session if it crashed.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{During, Result, Step};
use crate::closed_folders;
use crate::nofollow;
use crate::paths::create_private_dir;
use serde::{Deserialize, Serialize};

/// A new folder is not locked yet, so only older ones are taken for abandoned.
const GRACE: Duration = Duration::from_secs(30);

/// The folders that are code's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateFolders {
    pub tmp: PathBuf,
    pub home: PathBuf,
    /// Build caches.
    pub cache: PathBuf,
    /// Scripts, and copies of granted credentials.
    pub run: PathBuf,
}

impl PrivateFolders {
    pub fn all(&self) -> [&Path; 4] {
        [&self.tmp, &self.home, &self.cache, &self.run]
    }

    /// Lists the sockets that the session has made. It is beside code's own folders, and out of its reach.
    pub(crate) fn sockets(&self) -> PathBuf {
        self.run.with_file_name("sockets")
    }

    /// Stands in for `/dev/shm` where that is the host's.
    pub(crate) fn shared_memory(&self) -> PathBuf {
        self.run.join("shm")
    }
}

pub struct Scratch {
    top: PathBuf,
    pub folders: PrivateFolders,
    /// Tells other sessions, and systemd-tmpfiles, that the folder is in use.
    lock: File,
}

impl Scratch {
    /// `parent` holds the private folders of all the user's sessions.
    pub fn new(parent: &Path) -> Result<Self> {
        Self::below(parent).during_at(Step::Scratch, parent)
    }

    fn below(parent: &Path) -> io::Result<Self> {
        create_private_dir(parent)?;
        // The name is predictable and its parent is everyone's.
        let found = parent.symlink_metadata()?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
            return Err(io::Error::other("it is not a folder that only you can enter"));
        }
        let top = tempfile::Builder::new().prefix("").tempdir_in(parent)?.keep();
        let lock = File::open(&top)?;
        lock.lock()?;
        let [tmp, home, cache, run] = ["tmp", "home", "cache", "run"].map(|name| top.join(name));
        let scratch = Self { top, folders: PrivateFolders { tmp, home, cache, run }, lock };
        scratch.folders.all().into_iter().try_for_each(create_private_dir)?;
        [scratch.folders.sockets(), scratch.folders.shared_memory()]
            .iter()
            .try_for_each(|own| create_private_dir(own))?;
        Ok(scratch)
    }

    /// False once the user or a cleaner has emptied the temporary folder. Anyone may have taken the name since.
    pub fn is_intact(&self) -> bool {
        let identity = |found: std::fs::Metadata| (found.dev(), found.ino());
        let (Ok(named), Ok(held)) = (self.top.symlink_metadata(), self.lock.metadata()) else { return false };
        identity(named) == identity(held) && self.folders.all().into_iter().all(|folder| folder.is_dir())
    }

    pub fn remove_abandoned(parent: &Path) {
        let is_old = |folder: &File| Some(folder.metadata().ok()?.modified().ok()?.elapsed().ok()? > GRACE);
        for path in parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            if nofollow::open_file(&path).is_ok_and(|folder| is_old(&folder) == Some(true) && folder.try_lock().is_ok())
            {
                drop(closed_folders::remove_tree(&path));
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(closed_folders::remove_tree(&self.top));
    }
}
