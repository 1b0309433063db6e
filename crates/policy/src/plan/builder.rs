//! A plan in the making. `gather.rs` and `repositories.rs` say which paths to look at, and this records each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Access, Additions, Entry, Identity, Kind, Link, Plan, PlanError};
use crate::links::{HIDDEN_BY_A_LINK, Links};
use crate::{Policy, scrub};
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::real_path;

/// Each entry is a mount, and the kernel allows 100,000 of them in a namespace.
pub(super) const MAX_ENTRIES: usize = 20_000;

const BEHIND_A_LINK: &str = "is reached by a protected link, so it is read-only";

pub(super) struct Builder<'a> {
    pub policy: &'a Policy,
    pub run: &'a Additions,
    pub entries: HashMap<PathBuf, Entry>,
    /// Names at the top of the project that are known not to exist.
    absent: &'a mut HashSet<PathBuf>,
    /// The protected names, and the links on the way to them.
    names: Vec<PathBuf>,
    hidden_links: Vec<PathBuf>,
}

impl<'a> Builder<'a> {
    pub fn new(policy: &'a Policy, run: &'a Additions, absent: &'a mut HashSet<PathBuf>) -> Self {
        Self { policy, run, entries: HashMap::new(), absent, names: Vec::new(), hidden_links: Vec::new() }
    }

    fn governing(&self, path: &Path) -> Option<&Entry> {
        path.ancestors().find_map(|above| self.entries.get(above))
    }

    /// Records what the policy says of a path.
    pub fn ask(&mut self, path: &Path) {
        let (policy, Some(found)) = (self.policy, self.look_up(path)) else { return };
        let access = match policy.check_read(path) {
            Ok(()) if policy.is_untrusted_ground(path) && policy.why_writable(path).is_ok() => Access::Write,
            Ok(()) => Access::Read,
            Err(_) if policy.check_not_hidden(path).is_err() => Access::Hidden,
            Err(_) => Access::Sealed,
        };
        if found.is_symlink() {
            if access != Access::Hidden {
                // A link grants nothing.
                return drop(self.entries.remove(path));
            }
            self.hidden_links.push(path.to_owned());
        }
        self.record(path, &found, access, None);
    }

    /// A hidden link takes its target with it, if that is in the project. It comes last, so no grant undoes it.
    fn hide_link_targets(&mut self) {
        for link in std::mem::take(&mut self.hidden_links) {
            if let Some(target) = self.pin_links(&link).filter(|target| self.policy.is_below_root(target)) {
                self.set(&target, Access::Hidden, Some(HIDDEN_BY_A_LINK));
            }
        }
    }

    /// Keeps code from changing the links on the way to `path`, and gives the real path.
    pub fn pin_links(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Links::default();
        let target = links.follow(path, |_| false);
        links.0.keys().for_each(|link| self.make_read_only(link, Some("is a link that the policy relies on")));
        target
    }

    /// Keeps code from changing what `path` leads to, or from making it appear. Gives the links and their target.
    pub fn protect(&mut self, path: &Path, reason: Option<&'static str>) -> Vec<PathBuf> {
        if self.is_absent(path) {
            let path: PathBuf = path.components().collect();
            if self.is_writable(&path) {
                self.forbid(&path, reason);
            }
            return vec![path];
        }
        let mut links = Links::default();
        let target = links.follow(path, |_| false);
        let reason = reason.or((!links.0.is_empty()).then_some(BEHIND_A_LINK));
        let parts: Vec<_> = links.0.into_keys().chain(target).collect();
        parts.iter().for_each(|part| self.make_read_only(part, reason));
        parts
    }

    /// Most protected names do not exist, and looking for each of them again would slow every call.
    fn is_absent(&mut self, path: &Path) -> bool {
        if self.absent.contains(path) {
            return true;
        }
        let is_absent = nofollow::exists_directly(path) == Some(false);
        if is_absent && path.parent() == Some(&self.policy.root) {
            self.absent.insert(path.to_owned());
        }
        is_absent
    }

    /// The same as [`Self::protect`], for a name that the host obeys whoever made it, so that it must stay guarded
    /// throughout the run.
    pub fn protect_name(&mut self, path: &Path, reason: Option<&'static str>) {
        let parts = self.protect(path, reason);
        self.names.extend(parts);
    }

    /// A hook or a settings file is often a link to a file that is kept with the sources.
    pub fn protect_linked_entries(&mut self, folder: &Path, reason: Option<&'static str>) {
        if self.entries.get(folder).is_some_and(|entry| entry.kind == Kind::Absent) {
            return;
        }
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            if !self.policy.root.starts_with(real_path(&link.path())) {
                self.protect(&link.path(), reason);
            }
        }
    }

    fn make_read_only(&mut self, path: &Path, reason: Option<&'static str>) {
        if self.is_writable(path) {
            self.set(path, Access::Read, reason);
            self.forbid(path, reason);
        }
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        self.governing(path).is_some_and(|entry| entry.access.can_read())
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.governing(path).is_some_and(|entry| entry.access == Access::Write)
    }

    /// Records that a path must not appear, unless it has an entry.
    fn forbid(&mut self, path: &Path, reason: Option<&'static str>) {
        let (kind, identity) = (Kind::Absent, Identity::default());
        let absent = Entry { path: path.to_owned(), kind, access: Access::Read, identity, reason };
        self.entries.entry(path.to_owned()).or_insert(absent);
    }

    pub fn scrub(&mut self, path: &Path) {
        if self.is_readable(path)
            && let Some(clean) = scrub::clean_copy(path)
        {
            let reason = "holds credentials, so code gets a copy without them, or none in the landlock tier";
            self.set(path, Access::Replaced(clean.into_bytes()), Some(reason));
        }
    }

    pub fn seal_unlistable(&mut self, folder: &Path) {
        self.set(folder, Access::Sealed, Some("cannot be listed, so it is hidden; give yourself access with chmod"));
    }

    /// Records an entry if the path exists.
    pub fn set(&mut self, path: &Path, access: Access, reason: Option<&'static str>) {
        if let Some(found) = self.look_up(path) {
            self.record(path, &found, access, reason);
        }
    }

    /// Where it cannot be told what is there, the folder above is sealed.
    fn look_up(&mut self, path: &Path) -> Option<Metadata> {
        match path.symlink_metadata() {
            Ok(found) => return Some(found),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => self.seal_unlistable(path.parent()?),
        }
        None
    }

    fn record(&mut self, path: &Path, found: &Metadata, access: Access, reason: Option<&'static str>) {
        let kind = match found.file_type() {
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link,
            _ => Kind::File,
        };
        let access = if access == Access::Write && self.run.read_only { Access::Read } else { access };
        let entry = Entry { path: path.to_owned(), kind, access, identity: Identity::of(found), reason };
        self.entries.insert(path.to_owned(), entry);
    }

    /// Keeps the entries that differ from the one above them.
    pub fn finish(mut self) -> Result<Plan, PlanError> {
        self.hide_link_targets();
        let mut plan = Plan::default();
        // The entries come in order, so those above the present one form a stack.
        let mut enclosing: Vec<usize> = Vec::new();
        let mut entries: Vec<_> = self.entries.into_values().collect();
        entries.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        for entry in entries {
            while enclosing.pop_if(|at| !entry.path.starts_with(&plan.entries[*at].path)).is_some() {}
            let matters = match enclosing.last().map(|at| &plan.entries[*at]) {
                Some(above) if above.kind != Kind::Folder || !above.access.can_read() => false,
                Some(above) => {
                    above.access != entry.access && (entry.kind != Kind::Absent || above.access == Access::Write)
                }
                None => {
                    !matches!(entry.access, Access::Hidden | Access::Sealed)
                        && matches!(entry.kind, Kind::Folder | Kind::File)
                }
            };
            // Other spellings of a denied path, through a link, are dropped here. Its real path has its own entry.
            if matters
                && entry.path.parent().is_some_and(|folder| entry.access.can_read() || real_path(folder) == folder)
            {
                enclosing.push(plan.entries.len());
                plan.entries.push(entry);
            }
        }
        if plan.entries.len() > MAX_ENTRIES {
            return Err(PlanError::TooManyPaths);
        }
        let guards = self.names.iter().filter_map(|name| plan.governing(name));
        let guards = guards.filter(|entry| entry.kind != Kind::Absent && plan.is_exception_to_writing(entry));
        plan.guards = guards.map(|entry| entry.path.clone()).collect();
        let mut to_sockets = Links::default();
        self.run.sockets.iter().for_each(|socket| drop(to_sockets.follow(socket, |_| false)));
        let links = self.policy.links.0.iter().chain(&self.policy.toolchains().links.0).chain(&to_sockets.0);
        let unseen: BTreeMap<_, _> = links.filter(|(path, _)| plan.governing(path).is_none()).collect();
        plan.links = unseen.into_iter().map(|(path, to)| Link { path: path.clone(), target: to.clone() }).collect();
        Ok(plan)
    }
}
