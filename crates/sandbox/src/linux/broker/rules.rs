//! What the plan says of a real path. Nothing here touches a file.
//!
//! A verdict cannot go stale between the judging and the act, because code may move only what has no entry of the plan
//! at or below it, and only to such a place.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::linux::fixtures::{DEVICES, SHARED_MEMORY};
use crate::plan::{Access, Entry, Identity, Kind, Output};
use crate::{Refused, Setup};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Opening to write, or truncating.
    Content,
    /// Opening only to write at the end.
    Append,
    /// Mode, owner or times.
    Attributes,
    NewFolder,
    /// Any other new name: a file, a link, a FIFO or a socket.
    NewFile,
    Remove,
    MoveFrom,
    /// Whatever has the name is replaced.
    MoveTo,
    /// Getting a second name, through which it could be written.
    LinkFrom,
}

/// What code gets when it reads a path.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Sight<'a> {
    Whole,
    /// This text in place of the file's.
    Text(&'a [u8]),
    /// An empty file, so that tools which walk the project carry on.
    Empty,
    Refused,
    /// The plan has no entry above it.
    Unplanned,
}

pub(super) struct Rules {
    /// The plan's entries by path, and one for each private folder and device. Every trapped call looks here, and
    /// bytes compare faster than paths.
    entries: HashMap<OsString, Access>,
    /// The folders above each entry that is not writable.
    holders: HashSet<OsString>,
    /// Folders whose file system ignores letter case. Below them, paths are compared in lower case.
    caseless: Vec<PathBuf>,
    /// The hidden files, which stay hidden under any other name.
    hidden: HashMap<(u64, u64), Identity>,
    /// Folders whose entries the command's Landlock domain names one by one, so that it misses any new one.
    split: HashSet<OsString>,
    private: Vec<PathBuf>,
    /// Those of them in which the plan has put nothing.
    wholly_private: Vec<PathBuf>,
    outputs: Vec<Output>,
    /// Stands in for `/dev/shm` where that is the host's.
    shared_memory: Option<PathBuf>,
}

impl Rules {
    pub fn new(setup: &Setup, folds_case: impl Fn(&Path) -> bool) -> Self {
        let (plan, own_root, seen) = (&setup.plan, setup.capabilities().own_root, setup.seen_inside());
        let holds_exceptions = |entry: &&Entry| plan.above(entry).is_none() && plan.below(&entry.path).next().is_some();
        let tops = plan.entries.iter().filter(holds_exceptions).map(|entry| entry.path.clone());
        let unreadable = || plan.entries.iter().filter(|entry| !entry.access.can_read());
        let files = unreadable().filter(|entry| entry.kind == Kind::File && entry.access == Access::Hidden);
        let private = seen.all().into_iter().chain(own_root.then_some(Path::new(SHARED_MEMORY)));
        let private: Vec<PathBuf> = private.filter(|folder| plan.entry(folder).is_none()).map(Into::into).collect();
        let mut rules = Self {
            entries: HashMap::default(),
            holders: HashSet::default(),
            caseless: tops.filter(|top| folds_case(top)).collect(),
            hidden: files.map(|entry| (entry.identity.inode(), entry.identity)).collect(),
            split: unreadable()
                .filter(|_| !own_root)
                .flat_map(|entry| entry.path.ancestors())
                .map(|folder| plain(folder).into())
                .collect(),
            wholly_private: private.iter().filter(|folder| plan.below(folder).next().is_none()).cloned().collect(),
            private,
            outputs: plan.outputs.clone(),
            shared_memory: (!own_root).then(|| seen.shared_memory()),
        };
        let own = rules.private.iter().map(|folder| (folder.as_path(), &Access::Write));
        let devices = DEVICES.iter().map(|device| (Path::new(device), &Access::Read));
        let planned = plan.entries.iter().map(|entry| (entry.path.as_path(), &entry.access));
        let cache = if own_root { &Access::Write } else { &Access::Read };
        for (path, access) in own.chain(devices).chain(planned) {
            let path = plain(path);
            let (key, access) = (rules.key(&path), if *access == Access::Cache { cache } else { access });
            rules.holders.extend(key.ancestors().skip(1).filter(|_| *access != Access::Write).map(Into::into));
            rules.entries.insert(key.as_os_str().into(), access.clone());
        }
        rules
    }

    /// The deepest entry at or above a key.
    fn governing(&self, key: &Path) -> Option<(&Path, &Access)> {
        let bytes = key.as_os_str().as_bytes();
        let slashes = (0..bytes.len()).rev().filter(|at| bytes[*at] == b'/').map(|at| at.max(1));
        let mut above = [bytes.len()].into_iter().chain(slashes).map(|end| OsStr::from_bytes(&bytes[..end]));
        above.find_map(|path| self.entries.get_key_value(path)).map(|(path, access)| (path.as_ref(), access))
    }

    fn key<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        let below = self.caseless.iter().find_map(|top| Some((top, path.strip_prefix(top).ok()?)));
        // By way of upper case, so that letters such as the long s fold too.
        below.map_or(path.into(), |(top, rest)| {
            plain(&top.join(rest.to_string_lossy().to_uppercase().to_lowercase())).into()
        })
    }

    /// The rest of a path that lies below `folder`.
    pub fn below(&self, folder: &Path, path: &Path) -> Option<PathBuf> {
        self.key(path).starts_with(self.key(folder)).then(|| path.iter().skip(folder.iter().count()).collect())
    }

    pub fn output(&self, path: &Path) -> Option<&Output> {
        self.outputs.iter().find(|output| output.path == path)
    }

    fn is_hidden_elsewhere(&self, file: Option<&Metadata>) -> bool {
        file.is_some_and(|file| self.hidden.get(&(file.dev(), file.ino())).is_some_and(|hidden| hidden.is_surely(file)))
    }

    pub fn sight(&self, path: &Path, file: Option<&Metadata>) -> Sight<'_> {
        let key = self.key(path);
        let Some((entry, access)) = self.governing(&key) else { return Sight::Unplanned };
        match access {
            Access::Replaced(text) if *entry == *key => Sight::Text(text),
            Access::Hidden if *entry == *key => Sight::Empty,
            access if !access.can_read() => Sight::Refused,
            _ if self.is_hidden_elsewhere(file) => Sight::Empty,
            _ => Sight::Whole,
        }
    }

    /// `file` is what the path names now.
    pub fn judge_change(&self, path: &Path, file: Option<&Metadata>, change: Change) -> Result<(), Refused> {
        let key = self.key(path);
        let is_writable = |path: &Path| self.governing(path).is_some_and(|(_, access)| *access == Access::Write);
        if !is_writable(&key) || self.is_hidden_elsewhere(file) {
            return Err(if change == Change::NewFolder { Refused::NewFolder } else { Refused::Write }(path.into()));
        }
        if matches!(change, Change::Remove | Change::MoveFrom | Change::MoveTo)
            && !key.parent().is_some_and(is_writable)
            && self.output(path).is_none()
        {
            return Err(Refused::Move(path.into()));
        }
        // A folder that moves takes its names with it, and a link brings the names of its target.
        let carries_names = matches!(change, Change::MoveFrom | Change::MoveTo | Change::NewFile);
        if carries_names && self.holders.contains(key.as_os_str()) {
            return Err(Refused::Move(path.into()));
        }
        Ok(())
    }

    /// Whether the command's own Landlock domain is sure to let it read a readable path.
    pub fn kernel_grants_reading(&self, path: &Path) -> bool {
        !path.parent().is_some_and(|folder| self.split.contains(folder.as_os_str()))
    }

    /// The private folder that a path is in, unless the plan has put something else there.
    pub fn private_folder(&self, path: &Path) -> Option<&Path> {
        let (entry, _) = self.governing(&self.key(path))?;
        self.private.iter().find(|folder| *folder == entry).map(PathBuf::as_path)
    }

    /// Whether the command's own Landlock domain lets it write there.
    pub fn kernel_grants_writing(&self, path: &Path) -> bool {
        self.private_folder(path).is_some_and(|folder| self.wholly_private.iter().any(|own| own == folder))
    }

    pub fn is_granted_socket(&self, path: &Path) -> bool {
        self.entries.get(self.key(path).as_os_str()) == Some(&Access::Connect)
    }

    pub fn shared_memory_path(&self, typed: &[u8]) -> Option<PathBuf> {
        let folder = self.shared_memory.as_ref().filter(|_| typed.starts_with(SHARED_MEMORY.as_bytes()))?;
        Some(folder.join(Path::new(OsStr::from_bytes(typed)).strip_prefix(SHARED_MEMORY).ok()?))
    }
}

/// With no doubled or final slash, as the kernel spells a real path.
fn plain(path: &Path) -> PathBuf {
    path.components().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::{Limits, PrivateFolders, Support, Tier};

    fn rules(folds_case: bool) -> Rules {
        let entry = |(path, kind, access): (&str, _, _)| Entry {
            path: path.into(),
            kind,
            access,
            identity: Identity::default(),
            reason: None,
        };
        let entries = [
            ("/p", Kind::Folder, Access::Write),
            ("/p/.git", Kind::Folder, Access::Read),
            ("/p/.github/workflows", Kind::Absent, Access::Read),
            ("/p/api/.env", Kind::File, Access::Hidden),
            ("/p//vault/", Kind::Folder, Access::Hidden),
            ("/usr", Kind::Folder, Access::Read),
        ];
        let plan = Plan { entries: entries.map(entry).into(), ..Plan::default() };
        let [tmp, home, cache, run] = ["/s/tmp", "/s/home", "/s/cache", "/s/run"].map(PathBuf::from);
        let support = Support {
            tier: Tier::Landlock,
            landlock_abi: 6,
            no_broker_because: None,
            weaker_because: None,
            has_cgroup: false,
        };
        Rules::new(&support.setup(plan, PrivateFolders { tmp, home, cache, run }, Limits::default()), |_| folds_case)
    }

    #[test]
    fn a_change_is_allowed_only_where_it_leaves_every_exception_in_place() {
        use Change::*;
        for (path, change, is_allowed) in [
            ("/p/new", NewFile, true),
            ("/p/src", MoveFrom, true),
            ("/s/tmp/a", Content, true),
            ("/s/tmp", Remove, false),
            ("/s/sockets/a", NewFile, false),
            ("/usr/a", Attributes, false),
            ("/dev/null", Attributes, false),
            ("/p", MoveFrom, false),
            ("/p/.git/config", Content, false),
            ("/p/.github", NewFolder, true),
            ("/p/.github", NewFile, false),
            ("/p/.github", MoveTo, false),
            ("/p/.github/workflows", NewFolder, false),
            ("/p/.github/README.md", NewFile, true),
            ("/p/api", MoveFrom, false),
            ("/p/api/.env", LinkFrom, false),
            ("/p/.GitHub/Workflows", NewFolder, true),
        ] {
            assert_eq!(rules(false).judge_change(path.as_ref(), None, change).is_ok(), is_allowed, "{path} {change:?}");
        }
    }

    #[test]
    fn another_spelling_is_the_same_name_where_the_file_system_says_so() {
        for path in ["/p/.GitHub/Workflows", "/p/.github/workflowſ"] {
            assert!(rules(true).judge_change(path.as_ref(), None, Change::NewFolder).is_err(), "{path}");
        }
        assert!(rules(true).judge_change("/p".as_ref(), None, Change::Attributes).is_ok());
        assert_eq!(rules(true).sight("/p/API/.ENV".as_ref(), None), Sight::Empty);
    }

    #[test]
    fn a_hidden_file_reads_as_empty_and_a_hidden_folder_not_at_all() {
        let rules = rules(false);
        let seen = ["/p/a", "/p/api/.env", "/p/vault/key", "/home/a"].map(|path| rules.sight(path.as_ref(), None));
        assert_eq!(seen, [Sight::Whole, Sight::Empty, Sight::Refused, Sight::Unplanned]);
    }
}
