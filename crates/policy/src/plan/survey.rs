//! Finds the paths that no rule names outright: `.env` files, repositories, sockets and the matches of globs.

use std::collections::{BTreeMap, HashSet};
use std::fs::FileType;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Identity;
use super::watch::Watcher;
use crate::Policy;
use crate::access::is_env_name;
use crate::pattern::PathPattern;
use crate::system::{SETTINGS_FOLDER, is_private_setting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    /// The policy has something to say about it.
    Notable,
    Git,
    Socket,
    /// It may hold anything, and code could open it again with `chmod`.
    Unlistable,
}

pub(super) type Findings = BTreeMap<PathBuf, Found>;

pub(super) struct Survey {
    pub policy: Arc<Policy>,
    pub found: Findings,
    /// For a plan's notes of names at the top of the project that do not exist. A refresh keeps those that still hold.
    pub absent: HashSet<PathBuf>,
    /// The folders that are walked, each as it was when its walk began.
    roots: Vec<(PathBuf, Option<Identity>)>,
    wants_watcher: bool,
    watcher: Option<Watcher>,
}

impl Survey {
    /// Watching pays only if there will be another call.
    pub fn new(policy: Arc<Policy>, wants_watcher: bool) -> Self {
        Self { policy, found: BTreeMap::new(), absent: HashSet::new(), roots: Vec::new(), wants_watcher, watcher: None }
    }

    pub fn refresh(&mut self) {
        let identify = |root: PathBuf| {
            let identity = root.symlink_metadata().ok().map(|found| Identity::of(&found));
            (root, identity)
        };
        let roots: Vec<_> = roots(&self.policy).into_iter().map(identify).collect();
        let changed = self.watcher.as_mut().filter(|_| roots == self.roots).and_then(Watcher::changes);
        // A folder that could not be listed has no watch of its own.
        let unlistable = self.found.iter().filter(|(_, found)| **found == Found::Unlistable).map(|(path, _)| path);
        let changed = changed.map(|changed| changed.into_iter().chain(unlistable.cloned()).collect::<Vec<_>>());
        let to_visit = changed.unwrap_or_else(|| {
            self.found.clear();
            self.watcher = self.wants_watcher.then(Watcher::new).flatten();
            roots.iter().map(|(root, _)| root.clone()).collect()
        });
        let project = &self.policy.root;
        let is_top = |path: &PathBuf| path == project || path.parent() == Some(project);
        // Any change there counts, as a file system may take another spelling for the same name.
        if to_visit.iter().any(is_top) || !roots.iter().any(|(root, _)| root == project) {
            self.absent.clear();
        }
        self.roots = roots;
        for path in outermost(to_visit) {
            let stale = self.found.range(path.clone()..).map(|(below, _)| below).take_while(|p| p.starts_with(&path));
            for below in stale.cloned().collect::<Vec<_>>() {
                self.found.remove(&below);
            }
            self.walk(path);
        }
    }

    fn walk(&mut self, top: PathBuf) {
        let policy = self.policy.clone();
        let globs: Vec<_> = globs(&policy).collect();
        let mut folders = Vec::new();
        match top.symlink_metadata() {
            Ok(found) => self.visit(top, found.file_type(), &globs, &mut folders),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            Err(_) => drop(self.found.insert(top, Found::Unlistable)),
        }
        while let Some(folder) = folders.pop() {
            // Watching first leaves no moment in which a new name is neither listed nor reported.
            if self.watcher.as_mut().is_some_and(|watcher| !watcher.add(&folder)) {
                (self.watcher, self.wants_watcher) = (None, false);
            }
            let listed = folder.read_dir().and_then(|mut entries| {
                entries.try_for_each(|entry| {
                    let entry = entry?;
                    match entry.file_type() {
                        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
                        kind => kind.map(|kind| self.visit(entry.path(), kind, &globs, &mut folders)),
                    }
                })
            });
            if listed.is_err() {
                self.found.insert(folder, Found::Unlistable);
            }
        }
    }

    fn visit(&mut self, path: PathBuf, kind: FileType, globs: &[&PathPattern], folders: &mut Vec<PathBuf>) {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let found = if name.eq_ignore_ascii_case(".git") {
            Some(Found::Git)
        } else if kind.is_socket() {
            Some(Found::Socket)
        } else {
            let is_private = !kind.is_symlink() && is_private_setting(&path);
            (is_env_name(name) || is_private || globs.iter().any(|glob| glob.names(&path))).then_some(Found::Notable)
        };
        let is_closed = match found {
            Some(Found::Notable) => self.policy.check_not_hidden(&path).is_err() || is_private_setting(&path),
            found => found.is_some() || path == self.policy.host.data_dir,
        };
        if kind.is_dir() && !is_closed {
            folders.push(path.clone());
        }
        self.found.extend(found.map(|found| (path, found)));
    }
}

fn globs(policy: &Policy) -> impl Iterator<Item = &PathPattern> {
    [&policy.deny_read, &policy.deny_write, &policy.read, &policy.write]
        .into_iter()
        .flatten()
        .filter(|p| !p.is_literal())
}

/// What code can write, the machine's settings, and the readable folders that a glob reaches into.
fn roots(policy: &Policy) -> Vec<PathBuf> {
    let mut roots = vec![policy.root.clone(), SETTINGS_FOLDER.into()];
    roots.extend(policy.write.iter().map(|grant| grant.base.clone()));
    roots.extend(policy.read.iter().filter(|grant| !grant.is_literal()).map(|grant| grant.base.clone()));
    for denial in policy.deny_read.iter().filter(|denial| !denial.is_literal()) {
        if policy.check_read(&denial.base).is_ok() {
            roots.push(denial.base.clone());
        }
        // The system folders are left out, as `//**/.env` would otherwise have all of them walked.
        let toolchains = policy.toolchains();
        let readable = policy.read.iter().map(|grant| &grant.base).chain(&toolchains.read).chain(&toolchains.caches);
        roots.extend(readable.filter(|base| base.starts_with(&denial.base)).cloned());
    }
    outermost(roots)
}

impl Policy {
    /// The system folders that a deny glob reaches into but that are not walked, so that it hides nothing there.
    pub(crate) fn unsearched_by(&self, denial: &PathPattern) -> Vec<&Path> {
        if denial.is_literal() {
            return Vec::new();
        }
        let (walked, system) = (roots(self), self.toolchains().system.iter());
        let reached = system.filter(|folder| folder.starts_with(&denial.base) && folder.is_dir());
        reached.filter(|folder| !walked.iter().any(|root| folder.starts_with(root))).map(PathBuf::as_path).collect()
    }

    /// Whether a deny glob covers a real path in one of those folders.
    pub fn is_beyond_its_denial(&self, path: &Path) -> bool {
        let covering = self.deny_read.iter().filter(|denial| denial.covers(path));
        covering.flat_map(|denial| self.unsearched_by(denial)).any(|folder| path.starts_with(folder))
    }
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
