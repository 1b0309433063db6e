//! The policy resolved against the files as they are now: all that a sandbox needs to know.
//!
//! A [`Plan`] is a sorted list of paths. Each entry governs everything below it, until a deeper entry takes over, and a
//! path with no entry above it does not exist for the code.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Opening it fails.
    Sealed,
    /// It reads as empty where the tier can do that, so that tools which walk the project carry on.
    Hidden,
    /// It reads as this text where the tier can do that, and is hidden elsewhere.
    Replaced(Vec<u8>),
    Read,
    /// A socket that may be connected to.
    Connect,
    /// Readable, with changes kept apart from the host's copy where the tier can do that.
    Cache,
    Write,
}

impl Access {
    pub fn can_read(&self) -> bool {
        !matches!(self, Self::Sealed | Self::Hidden | Self::Replaced(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File,
    Link,
    /// A protected name that must not appear.
    Absent,
}

/// Why an entry is restricted, where no rule of the policy says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    GitRunsIt,
    GitReadOnly,
    GitHidden,
    /// A protected name is a link to it.
    BehindProtectedLink,
    /// A hidden name is a link to it.
    BehindHiddenLink,
    /// It is a link on the way to a denied path or to the data folder.
    PinnedLink,
    HoldsCredentials,
    /// It is a virtual environment whose Python code cannot read.
    UnreachablePython,
    HostSocket,
    Unlistable,
}

/// Tells a file from one that has taken its place, even with the same inode number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    inode: (u64, u64),
    born: Option<SystemTime>,
    changed: Option<(i64, i64)>,
}

impl Identity {
    pub fn of(found: &Metadata) -> Self {
        let born = found.created().ok().filter(|time| *time >= UNIX_EPOCH);
        // A file can be linked away and back, which only its change time shows. A folder's changes with its entries.
        let changed = (!found.is_dir() || born.is_none()).then(|| (found.ctime(), found.ctime_nsec()));
        Self { inode: (found.dev(), found.ino()), born, changed }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn inode(&self) -> (u64, u64) {
        self.inode
    }

    /// Where the file system keeps no birth time, an edited file cannot be told from a new one with its inode number.
    #[cfg(target_os = "linux")]
    pub(crate) fn is_surely(&self, found: &Metadata) -> bool {
        if self.born.is_some() { self.is_same_file(found) } else { *self == Self::of(found) }
    }

    /// Whether `found` is this file, edited or not.
    pub fn is_same_file(&self, found: &Metadata) -> bool {
        let other = Self::of(found);
        (self.inode, self.born) == (other.inode, other.born)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// A real path, though its last part may be a link.
    #[serde(with = "os_path")]
    pub path: PathBuf,
    pub kind: Kind,
    pub access: Access,
    pub identity: Identity,
    /// Why, where the files decided it and not a rule of the policy.
    #[serde(skip)]
    pub reason: Option<Reason>,
}

impl Entry {
    /// Whether the path still names the same file, or `None` if it names nothing.
    fn is_in_place(&self) -> Option<bool> {
        self.path.symlink_metadata().ok().map(|now| self.identity.is_same_file(&now))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    #[serde(with = "os_path")]
    pub path: PathBuf,
    #[serde(with = "os_path")]
    pub target: PathBuf,
}

/// A git folder that code may write, within the broker's rules for git.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    #[serde(with = "os_path")]
    pub folder: PathBuf,
    /// Where the paths of its index start.
    #[serde(with = "os_path")]
    pub checkout: PathBuf,
    /// The length of an object's id.
    pub id_bytes: usize,
    /// Whether the settings of branches may change, although the file has a read-only entry.
    pub may_change_settings: bool,
}

/// A writable entry in a read-only folder, which code may still remove and make again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    #[serde(with = "os_path")]
    pub path: PathBuf,
    /// The folder comes back, empty, as soon as it is removed.
    pub is_remade: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// Sorted, so that a folder comes right before what is below it.
    pub entries: Vec<Entry>,
    /// The host's links on the way to the entries, such as `/bin`.
    pub links: Vec<Link>,
    /// Sorted. Only a sandbox with a broker gets these two lists.
    pub repositories: Vec<Repository>,
    pub outputs: Vec<Output>,
    /// The entries that stand between code and a protected name. If one goes, its mount goes with it.
    #[serde(skip)]
    pub guards: BTreeSet<PathBuf>,
}

impl Plan {
    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path)).ok().map(|at| &self.entries[at])
    }

    /// The deepest entry at or above `path`.
    pub fn governing(&self, path: &Path) -> Option<&Entry> {
        path.ancestors().find_map(|above| self.entry(above))
    }

    /// The entries strictly below `folder`.
    pub fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Entry> {
        let first = self.entries.partition_point(|entry| entry.path.as_path() <= folder);
        self.entries[first..].iter().take_while(move |entry| entry.path.starts_with(folder))
    }

    /// The entry that `entry` is an exception to.
    pub fn above(&self, entry: &Entry) -> Option<&Entry> {
        self.governing(entry.path.parent()?)
    }

    /// Whether only a mount of its own keeps code from writing there.
    pub fn is_exception_to_writing(&self, entry: &Entry) -> bool {
        entry.access != Access::Write && self.above(entry).is_some_and(|above| above.access == Access::Write)
    }

    /// Whether something unreadable lies in the project, or in another folder that code can write.
    pub fn hides_within(&self, project: &Path) -> bool {
        let writable = self.entries.iter().filter(|entry| entry.access == Access::Write);
        let tops: Vec<_> = writable.map(|entry| entry.path.as_path()).chain([project]).collect();
        let mut hidden = self.entries.iter().filter(|entry| !entry.access.can_read());
        hidden.any(|entry| tops.iter().any(|top| entry.path.starts_with(top)))
    }

    /// A guard that is gone or replaced. A mount goes when its target is removed from outside the sandbox.
    pub fn lost_guard(&self) -> Option<&Path> {
        let mut guards = self.guards.iter().filter_map(|path| self.entry(path));
        guards.find(|entry| entry.is_in_place() != Some(true)).map(|entry| entry.path.as_path())
    }

    /// A path that a run's mounts no longer cover: a lost guard, or a hidden or read-only one that was replaced.
    pub fn uncovered(&self, root: &Path) -> Option<&Path> {
        let in_reach = |entry: &&Entry| entry.path.starts_with(root) || self.is_exception_to_writing(entry);
        let covered = self.entries.iter().filter(|entry| entry.access != Access::Write && entry.kind != Kind::Absent);
        // Other runs make and remove sockets and nested repositories all the time.
        let is_lasting = |entry: &&Entry| match entry.access {
            Access::Sealed => false,
            _ => entry.kind == Kind::File || !entry.access.can_read(),
        };
        let replaced = || covered.filter(is_lasting).filter(in_reach).find(|entry| entry.is_in_place() == Some(false));
        self.lost_guard().or_else(|| replaced().map(|entry| entry.path.as_path()))
    }

    /// Whether `folder` is writable with something below it that is not, so that a tier which can only grant whole
    /// folders has to grant it entry by entry.
    pub fn is_mixed(&self, folder: &Path) -> bool {
        self.governing(folder).is_some_and(|entry| entry.access == Access::Write)
            && self.below(folder).any(|entry| entry.access != Access::Write)
    }
}

/// Serde's own encoding of a path fails on a name that is not UTF-8.
pub mod os_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
