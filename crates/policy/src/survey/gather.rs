//! Looks at every path that may differ from the folder above it: grants, what the walk found, and protected names.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::installed::List;
use super::walk::{Findings, Found};
use super::{Fact, Memory, Node, Survey};
use crate::links::Links;
use crate::plan::{Additions, Identity, Kind, Reason};
use crate::rules::Denial;
use crate::system::SYSTEM;
use crate::{Policy, scrub};
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::real_path;

/// The sandbox has its own of these, so a grant of `/` leaves them out.
const PRIVATE_TOPS: [&str; 5] = ["/proc", "/sys", "/dev", "/run", "/tmp"];
/// These say where ctxbox keeps its data, which includes what the user has trusted.
const DATA_VARIABLES: [&str; 4] = ["CTXBOX_DIR", "CONTEXT_MODE_DIR", "XDG_DATA_HOME", "TMPDIR"];

pub(super) struct Gatherer<'a> {
    pub policy: &'a Policy,
    pub memory: &'a mut Memory,
    pub survey: Survey,
}

impl<'a> Gatherer<'a> {
    pub fn new(policy: &'a Policy, memory: &'a mut Memory) -> Self {
        let links = policy.links.0.iter().chain(&policy.toolchains().links.0);
        let links = Links(links.map(|(path, target)| (path.clone(), target.clone())).collect());
        Self { policy, memory, survey: Survey { links, ..Survey::default() } }
    }

    pub fn grants(&mut self) {
        let (policy, toolchains) = (self.policy, self.policy.toolchains());
        let literal = |rules: &'a Vec<crate::PathPattern>| rules.iter().filter(|rule| rule.is_literal());
        let granted = [&policy.read, &policy.write].into_iter().flat_map(literal).map(|rule| &rule.base);
        let own = [policy.root.clone(), policy.host.data_dir.clone(), policy.host.scratch_dir()];
        let granted_path =
            |this: &mut Self, path: &Path| if path.parent().is_some() { this.named(path) } else { this.everything() };
        granted.chain(&own).for_each(|path| granted_path(self, path));
        self.installed(List::Read, toolchains.system.iter().chain(&toolchains.read), granted_path);
        let denied = [&policy.deny_read, &policy.ask_read].into_iter().flat_map(literal);
        denied.for_each(|rule| self.denied(&rule.base));
        self.installed(List::Hidden, &toolchains.hidden, Self::denied);
        self.installed(List::Caches, &toolchains.caches, |this, cache| {
            this.note(cache, Fact::Cache(policy.traits_of(cache, false)))
        });
        self.installed(List::Scrubbed, &toolchains.scrubbed, |this, settings| {
            if let Some(node) = this.look_up(settings) {
                this.add_named(node);
                this.clean(settings);
            }
        });
    }

    /// Looks at each path, unless what the last look found still holds.
    fn installed<'p>(
        &mut self,
        list: List,
        paths: impl IntoIterator<Item = &'p PathBuf>,
        look: impl Fn(&mut Self, &Path),
    ) {
        for path in paths {
            if let Some(facts) = self.memory.installed.recall(list, path) {
                self.survey.facts.extend_from_slice(facts);
                continue;
            }
            let (start, may_keep) = (self.survey.facts.len(), !self.policy.is_untrusted_ground(path));
            let may_keep = may_keep && self.memory.installed.watch(path);
            look(self, path);
            if may_keep {
                self.memory.installed.keep(list, path, &self.survey.facts[start..]);
            }
        }
    }

    /// A spelling through a link is left out. The real path has a rule of its own.
    fn denied(&mut self, path: &Path) {
        if let Some(node) = self.look_up(path).filter(|_| is_in_a_real_folder(path)) {
            self.add_named(node);
        }
    }

    fn everything(&mut self) {
        let tops = Path::new("/").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for top in tops.filter(|top| !top.is_symlink() && !PRIVATE_TOPS.iter().any(|own| top == Path::new(own))) {
            self.named(&top);
        }
    }

    pub fn walked(&mut self, findings: &Findings) {
        for (path, found) in findings {
            match found {
                Found::SecretName if !self.policy.hides_secret_files() => {}
                Found::SecretName | Found::Notable | Found::Git => self.installed(List::Walked, [path], Self::named),
                Found::Environment => self.environment(path),
                Found::Socket => self.note(path, Fact::Socket),
                Found::Unlistable => self.note(path, Fact::Unlistable),
            }
        }
    }

    /// uv and its like replace a virtual environment whose Python seems to be gone, and the user's packages with it.
    fn environment(&mut self, marker: &Path) {
        let folder = marker.parent().filter(|folder| self.policy.is_below_root(folder));
        if let Some(folder) = folder.filter(|folder| self.policy.unreachable_python(folder).is_some()) {
            self.guard(folder, Some(Reason::UnreachablePython), false);
        }
    }

    pub fn protections(&mut self) {
        let policy = self.policy;
        for path in policy.protected_names(&policy.root).chain(policy.own_files().cloned()) {
            if self.guard(&path, None, true) {
                self.guard_linked_entries(&path, None);
            }
        }
        let needs_approval =
            |path: &Path| matches!(policy.judge_write(path, &policy.traits(path)), Err(Denial::NeedsApproval(_)));
        let asked = policy.ask_write.iter().chain(&policy.ask_read).filter(|rule| needs_approval(&rule.base));
        for rule in policy.deny_write.iter().chain(asked).filter(|rule| rule.is_literal()) {
            self.guard(&rule.base, None, true);
        }
        // With a link on the way gone or redirected, a later policy would take the same words for another place.
        let data = DATA_VARIABLES.iter().filter_map(|name| policy.host.variable(name)).map(Path::new);
        let denials = policy.deny_read.iter().chain(&policy.deny_write).map(|rule| rule.base.as_path());
        for path in denials.chain(data).filter(|path| path.is_absolute()) {
            self.pin_links(path);
        }
        let worktrees = policy.root.join(&SYSTEM.worktrees).read_dir().into_iter().flatten().flatten();
        for worktree in worktrees.map(|entry| entry.path()).filter(|path| real_path(path) == *path) {
            self.named(&worktree);
            for path in policy.protected_names(&worktree) {
                self.guard(&path, None, true);
            }
            self.guard(&worktree.join(".git"), Some(Reason::GitRunsIt), true);
        }
    }

    pub fn additions(&mut self, run: &Additions) {
        for path in run.readable.iter().map(|path| real_path(path)) {
            self.note(&path, Fact::Offered(self.policy.traits(&path)));
        }
        for socket in &run.sockets {
            self.survey.links.follow(socket, |_| false);
            self.note(&real_path(socket), Fact::GrantedSocket);
        }
        for (path, content) in &run.replaced {
            // The real file may be a link, or lie where the sandbox has nothing.
            let path = path.parent().map(real_path).unwrap_or_default().join(path.file_name().unwrap_or_default());
            self.note(&path, Fact::HasStandIn(content.clone()));
        }
    }

    pub fn named(&mut self, path: &Path) {
        if let Some(node) = self.look_up(path) {
            self.add_named(node);
        }
    }

    fn add_named(&mut self, node: Node) {
        let policy = self.policy;
        let traits = match node.kind {
            Kind::Link => policy.traits(&node.path),
            kind => policy.traits_of(&node.path, kind == Kind::File),
        };
        // A hidden link takes its target with it, if that is in the project.
        if node.kind == Kind::Link
            && policy.judge_hidden(&node.path, &traits).is_err()
            && let Some(target) = self.pin_links(&node.path).filter(|target| policy.is_below_root(target))
        {
            self.note(&target, Fact::BehindHiddenLink);
        }
        self.survey.facts.push((node, Fact::Named(traits)));
    }

    /// Guards the links on the way to `path`, and gives the real path.
    pub fn pin_links(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Links::default();
        let target = links.follow(path, |_| false);
        for link in links.0.keys() {
            self.note(link, Fact::Guarded { reason: Some(Reason::PinnedLink), must_stay: false });
        }
        target
    }

    /// Guards what `path` leads to and the links on the way. False if there is nothing at `path`.
    pub fn guard(&mut self, path: &Path, reason: Option<Reason>, must_stay: bool) -> bool {
        let absent = |path: &Path| Node { path: path.to_owned(), kind: Kind::Absent, identity: Identity::default() };
        if self.is_absent(path) {
            self.survey
                .facts
                .push((absent(&path.components().collect::<PathBuf>()), Fact::Guarded { reason, must_stay }));
            return false;
        }
        let mut links = Links::default();
        let target = links.follow(path, |_| false);
        let reason = reason.or((!links.0.is_empty()).then_some(Reason::BehindProtectedLink));
        for part in links.0.into_keys().chain(target) {
            let node = self.look_up(&part).unwrap_or_else(|| absent(&part));
            self.survey.facts.push((node, Fact::Guarded { reason, must_stay }));
        }
        true
    }

    fn is_absent(&mut self, path: &Path) -> bool {
        if self.memory.absent.contains(path) {
            return true;
        }
        let is_absent = nofollow::exists_directly(path) == Some(false);
        if is_absent && path.parent() == Some(&self.policy.root) {
            self.memory.absent.insert(path.to_owned());
        }
        is_absent
    }

    /// A hook or a settings file is often a link to a file that is kept with the sources.
    pub fn guard_linked_entries(&mut self, folder: &Path, reason: Option<Reason>) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            if !self.policy.root.starts_with(real_path(&link.path())) {
                self.guard(&link.path(), reason, false);
            }
        }
    }

    /// Notes a settings file that holds credentials.
    pub fn clean(&mut self, path: &Path) {
        let clean = self.memory.clean_settings.copy_of(path, scrub::clean_copy);
        if let Some(clean) = clean.filter(|_| is_in_a_real_folder(path)) {
            self.note(path, Fact::HasCleanCopy(clean.into_bytes()));
        }
    }

    /// Records a fact if the path exists.
    pub fn note(&mut self, path: &Path, fact: Fact) {
        let node = self.look_up(path);
        self.survey.facts.extend(node.map(|node| (node, fact)));
    }

    /// Where it cannot be told what is there, the folder above is noted as unlistable.
    pub fn look_up(&mut self, path: &Path) -> Option<Node> {
        match path.symlink_metadata() {
            Ok(found) => {
                let kind = match found.file_type() {
                    kind if kind.is_dir() => Kind::Folder,
                    kind if kind.is_symlink() => Kind::Link,
                    _ => Kind::File,
                };
                return Some(Node { path: path.to_owned(), kind, identity: Identity::of(&found) });
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => {
                let folder = self.look_up(path.parent()?).filter(|folder| is_in_a_real_folder(&folder.path));
                self.survey.facts.extend(folder.map(|folder| (folder, Fact::Unlistable)));
            }
        }
        None
    }
}

fn is_in_a_real_folder(path: &Path) -> bool {
    path.parent().is_some_and(|folder| real_path(folder) == folder)
}
