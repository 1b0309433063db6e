//! Remembers what was found at the toolchains' paths, of which there are hundreds, until the kernel reports a change.
//!
//! Only folders and absences are remembered. A file can change without a word to its folder.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::watch::Watcher;
use super::{Fact, Node};
use crate::plan::Kind;
use ctxbox_sandbox::paths::real_path;

/// The list that a path is from. One path can be on several.
#[derive(Clone, Copy)]
pub(super) enum List {
    Read,
    Hidden,
    Caches,
    Scrubbed,
}

#[derive(Default)]
pub(super) struct Installed {
    watcher: Option<Watcher>,
    /// Each folder above a path, and whether every change in it is reported.
    folders: HashMap<PathBuf, bool>,
    /// The paths, and the folders above them.
    concerned: HashSet<PathBuf>,
    facts: [HashMap<OsString, Vec<(Node, Fact)>>; 4],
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
        self.facts[list as usize].get(path.as_os_str()).map(Vec::as_slice)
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
        if facts.iter().all(|(node, _)| node.kind == Kind::Folder && node.path == path) {
            self.facts[list as usize].insert(path.into(), facts.into());
        }
    }
}
