//! Remembers what was found at the toolchains' paths, of which there are hundreds, until the kernel reports a change.
//!
//! A file can change without a word to its folder, so its change time is looked at each time.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::listings::settled_identity;
use super::watch::Watcher;
use super::{Fact, Node};
use crate::plan::{Identity, Kind};
use ctxbox_sandbox::paths::real_path;

/// The list that a path is from. One path can be on several.
#[derive(Clone, Copy)]
pub(super) enum List {
    Read,
    Hidden,
    Caches,
    Scrubbed,
    Walked,
}

#[derive(Default)]
pub(super) struct Installed {
    watcher: Option<Watcher>,
    /// Each folder above a path, and whether every change in it is reported.
    folders: HashMap<PathBuf, bool>,
    /// The paths, and the folders above them.
    concerned: HashSet<PathBuf>,
    facts: [HashMap<OsString, Vec<(Node, Fact)>>; 5],
}

impl Installed {
    pub fn watching() -> Self {
        Self { watcher: Watcher::new(), ..Self::default() }
    }

    pub fn forget_what_changed(&mut self) {
        let changes = self.watcher.as_mut().and_then(Watcher::changes);
        if changes.is_none_or(|changed| changed.iter().any(|path| self.concerned.contains(path))) {
            *self = Self { watcher: self.watcher.take(), ..Self::default() };
        }
    }

    pub fn recall(&self, list: List, path: &Path) -> Option<&[(Node, Fact)]> {
        let facts = self.facts[list as usize].get(path.as_os_str())?;
        let is_unchanged = |node: &Node| path.symlink_metadata().is_ok_and(|now| Identity::of(&now) == node.identity);
        facts.first().is_none_or(|(node, _)| node.kind == Kind::Folder || is_unchanged(node)).then_some(facts)
    }

    /// Comes before the look. False if a change could go unseen.
    pub fn watch(&mut self, path: &Path) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        self.concerned.extend(path.ancestors().map(Into::into));
        let mut downwards = Vec::from_iter(path.ancestors().skip(1)).into_iter().rev();
        let mut add = |folder: &Path| watcher.add(folder) && (folder.read_dir().is_ok() || !folder.exists());
        downwards.all(|folder| *self.folders.entry(folder.into()).or_insert_with(|| add(folder)))
            && real_path(path) == path
    }

    pub fn keep(&mut self, list: List, path: &Path, facts: &[(Node, Fact)]) {
        let is_lasting =
            |node: &Node| node.kind == Kind::Folder || (node.kind == Kind::File && settled_identity(path).is_some());
        if facts.iter().all(|(node, _)| node.path == path && is_lasting(node)) {
            self.facts[list as usize].insert(path.into(), facts.into());
        }
    }
}
