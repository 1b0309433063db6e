//! Finds the paths that no rule names outright: env files, secret files, repositories, sockets and matches of globs.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::listings::{Listings, Names, Sort};
use super::watch::Watcher;
use crate::Policy;
use crate::pattern::PathPattern;
use crate::plan::Identity;
use crate::project::Project;
use crate::secrets::{env_name, is_secret_name};
use crate::system::{SETTINGS_FOLDER, is_private_setting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    /// A rule may apply to it.
    Notable,
    /// A file with a secret's usual name, to which no other rule applies.
    SecretName,
    Git,
    /// The file that marks a virtual environment.
    Environment,
    Socket,
    Unlistable,
}

pub(super) type Findings = BTreeMap<PathBuf, Found>;

pub(super) struct Walk {
    policy: Arc<Policy>,
    pub found: Findings,
    pub listings: Listings,
    /// The folders that are walked, each as it was when its walk began.
    roots: Vec<(PathBuf, Option<Identity>)>,
    wants_watcher: bool,
    watcher: Option<Watcher>,
}

pub(super) struct Refreshed {
    /// Whether the names at the top of the project may differ from last time.
    pub top_changed: bool,
}

impl Walk {
    pub fn new(policy: Arc<Policy>, wants_watcher: bool) -> Self {
        // Another build of ctxbox may look for other names.
        let program = policy.program.as_ref().and_then(|path| path.metadata().ok()).map(|found| Identity::of(&found));
        let choice = format!("{program:?} {:?}", globs(&policy).map(PathPattern::shape).collect::<Vec<_>>());
        let listings = Listings::load(Project::data_dir_of(&policy.host, &policy.root).join("folders"), choice);
        Self { policy, found: BTreeMap::new(), listings, roots: Vec::new(), wants_watcher, watcher: None }
    }

    pub fn refresh(&mut self) -> Refreshed {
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
        // Any change there counts, as a file system may take another spelling for the same name.
        let is_top = |path: &PathBuf| path == project || path.parent() == Some(project);
        let top_changed = to_visit.iter().any(is_top) || !roots.iter().any(|(root, _)| root == project);
        self.roots = roots;
        for path in outermost(to_visit) {
            let stale = self.found.range(path.clone()..).map(|(below, _)| below).take_while(|p| p.starts_with(&path));
            for below in stale.cloned().collect::<Vec<_>>() {
                self.found.remove(&below);
            }
            self.walk(path);
        }
        Refreshed { top_changed }
    }

    fn walk(&mut self, top: PathBuf) {
        let policy = self.policy.clone();
        let globs: Vec<_> = globs(&policy).collect();
        // The machine's settings are judged by their modes, which a folder's change time says nothing of.
        let may_hold_settings = top.starts_with(SETTINGS_FOLDER) || Path::new(SETTINGS_FOLDER).starts_with(&top);
        let mut folders = Vec::new();
        match top.symlink_metadata() {
            Ok(found) => {
                let (name, sort) = (top.file_name().unwrap_or_default(), found.file_type().into());
                self.visit(top.clone(), name, sort, may_hold_settings, &globs, &mut folders);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(_) => drop(self.found.insert(top, Found::Unlistable)),
        }
        while let Some(folder) = folders.pop() {
            // Watching first leaves no moment in which a new name is neither listed nor reported.
            if self.watcher.as_mut().is_some_and(|watcher| !watcher.add(&folder)) {
                (self.watcher, self.wants_watcher) = (None, false);
            }
            let is_wanted = |name: &OsStr, sort| {
                sort == Sort::Folder
                    || by_name(name, sort).is_some()
                    || (!globs.is_empty() && matches_any(&globs, &folder.join(name)))
            };
            let names = if may_hold_settings && folder.starts_with(SETTINGS_FOLDER) {
                Names::read(&folder, |_, _| true).map(|(names, _)| names)
            } else {
                self.listings.names(&folder, is_wanted)
            };
            match names {
                Ok(names) => names.iter().for_each(|(name, sort)| {
                    self.visit(folder.join(name), name, sort, may_hold_settings, &globs, &mut folders);
                }),
                Err(_) => drop(self.found.insert(folder, Found::Unlistable)),
            }
        }
    }

    fn visit(
        &mut self,
        path: PathBuf,
        name: &OsStr,
        sort: Sort,
        may_be_setting: bool,
        globs: &[&PathPattern],
        folders: &mut Vec<PathBuf>,
    ) {
        let is_private = may_be_setting && sort != Sort::Link && is_private_setting(&path);
        let found = match by_name(name, sort) {
            None | Some(Found::SecretName | Found::Environment) if is_private || matches_any(globs, &path) => {
                Some(Found::Notable)
            }
            found => found,
        };
        let is_closed = || match found {
            Some(Found::Notable) => is_private || self.policy.check_not_hidden(&path).is_err(),
            found => found.is_some() || path.as_os_str() == self.policy.host.data_dir.as_os_str(),
        };
        let is_open_folder = sort == Sort::Folder && !is_closed();
        self.found.extend(found.map(|found| (path.clone(), found)));
        folders.extend(is_open_folder.then_some(path));
    }
}

fn by_name(name: &OsStr, sort: Sort) -> Option<Found> {
    match sort {
        _ if name.eq_ignore_ascii_case(".git") => Some(Found::Git),
        Sort::Socket => Some(Found::Socket),
        Sort::File if name == "pyvenv.cfg" => Some(Found::Environment),
        _ if env_name(name).is_some() => Some(Found::Notable),
        Sort::File | Sort::Link if is_secret_name(name) => Some(Found::SecretName),
        _ => None,
    }
}

fn matches_any(globs: &[&PathPattern], path: &Path) -> bool {
    globs.iter().any(|glob| glob.has_shape_of(path))
}

fn globs(policy: &Policy) -> impl Iterator<Item = &PathPattern> {
    [&policy.deny_read, &policy.deny_write, &policy.ask_read, &policy.ask_write, &policy.read, &policy.write]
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
    for ask in policy.ask_read.iter().filter(|ask| !ask.is_literal()) {
        let imported = policy.read.iter().filter(|grant| grant.is_imported).map(|grant| &grant.base);
        let overlap = |base: &PathBuf| match (base.starts_with(&ask.base), ask.base.starts_with(base)) {
            (true, _) => Some(base.clone()),
            (_, is_within) => is_within.then(|| ask.base.clone()),
        };
        roots.extend(imported.filter_map(overlap));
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
        let covering = self.deny_read.iter().filter(|denial| denial.covers(path, path.is_file()));
        covering.flat_map(|denial| self.unsearched_by(denial)).any(|folder| path.starts_with(folder))
    }
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
