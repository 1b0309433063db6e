//! Finds what would make the host's git run a program, and git's files that hold credentials, in each repository.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Fact;
use super::gather::Gatherer;
use super::listings::settled_identity;
use super::walk::{Findings, Found};
use crate::git::{self, HostSettings, RepositorySettings};
use crate::plan::{Kind, Reason, Repository};
use crate::system::SYSTEM;
use crate::{GitAccess, ProjectAccess, Refusal};
use ctxbox_sandbox::paths::real_path;

const RUN_BY_GIT: Option<Reason> = Some(Reason::GitRunsIt);

impl Gatherer<'_> {
    pub fn repositories(&mut self, findings: &Findings, settings: &HostSettings) -> Result<(), Refusal> {
        let root = &self.policy.root;
        let own = root.join(".git");
        self.check_readable(&own.join("config"))?;
        let linked = self.linked_repository();
        let found = findings.iter().filter(|(_, found)| **found == Found::Git).map(|(path, _)| path);
        for dot_git in found.chain([&own]).collect::<BTreeSet<_>>() {
            self.checkout(dot_git, &linked);
        }
        // Under git = "write" the folder is writable, and has guards of its own.
        if self.policy.git != GitAccess::Write {
            self.guard(&own, RUN_BY_GIT, true);
        }
        for path in settings.guarded.iter().filter(|path| !root.starts_with(real_path(path))) {
            self.guard(path, RUN_BY_GIT, true);
            self.guard_linked_entries(path, RUN_BY_GIT);
        }
        let included = settings.guarded.iter().filter(|path| path.starts_with(root) && **path != own.join("config"));
        included.for_each(|file| self.clean_included(file));
        Ok(())
    }

    /// Without mounts code can take our access to the settings away, and with it our knowledge of the hooks.
    fn check_readable(&self, config: &Path) -> Result<(), Refusal> {
        let is_closed = rustix::fs::access(config, rustix::fs::Access::READ_OK) == Err(rustix::io::Errno::ACCESS);
        let owner = || config.ancestors().find_map(|part| part.metadata().ok()).map(|found| found.uid());
        if is_closed && owner() == Some(rustix::process::geteuid().as_raw()) {
            let reason = "cannot be read, so git's hooks cannot be protected; give yourself access with chmod";
            return Err(self.policy.refusal(config, reason));
        }
        Ok(())
    }

    /// The git folders outside the project, when it is a linked worktree or a submodule.
    fn linked_repository(&mut self) -> Vec<PathBuf> {
        let policy = self.policy;
        let linked = git::linked_folders(&policy.root);
        for folder in &linked {
            self.note(folder, Fact::LinkedGitFolder(policy.traits_of(folder, false)));
            // A bare repository often has its worktrees inside it.
            for other in git::worktrees(folder) {
                if other.starts_with(folder) && !policy.root.starts_with(&other) && !other.starts_with(&policy.root) {
                    self.named(&other);
                }
            }
        }
        linked
    }

    /// `dot_git` is a folder, a link or a pointer file. If it is missing, code may not make it.
    fn checkout(&mut self, dot_git: &Path, linked: &[PathBuf]) {
        let policy = self.policy;
        let Some(checkout) = dot_git.parent() else { return };
        let is_own = checkout == policy.root;
        let mut guarded = Vec::new();
        if dot_git.is_dir() {
            self.pin_links(dot_git);
        } else {
            guarded.push(dot_git.to_owned());
        }
        // Any folder can be named in a pointer, so these facts only ever take access away.
        let (folders, mut uses_sha256) = (git::folders_behind(dot_git), false);
        for folder in folders.iter().filter(|folder| **folder != policy.root).cloned() {
            if !policy.root.starts_with(&folder) {
                self.note(&folder, Fact::GitFolder);
            }
            let settings = self.settings_of(&folder);
            uses_sha256 |= settings.uses_sha256;
            if policy.git == GitAccess::Write {
                guarded.extend(SYSTEM.protected_in_git.iter().map(|name| folder.join(name)));
                // It cuts history off, and the user's next `git gc` would remove what lies behind.
                guarded.extend(Some(folder.join("shallow")).filter(|shallow| !shallow.exists()));
            }
            let is_denied =
                |path: &Path| policy.deny_write.iter().chain(&policy.ask_write).any(|rule| rule.covers(path, true));
            let is_part_of_own = (policy.git, policy.project) == (GitAccess::Write, ProjectAccess::Write)
                && git::is_kept_for(&policy.root.join(".git"), &folder, checkout)
                && !is_denied(&folder);
            if is_part_of_own {
                self.note(&folder, Fact::LinkedGitFolder(policy.traits_of(&folder, false)));
            }
            // Code can have written any other pointer.
            if policy.git == GitAccess::Write && (is_own || is_part_of_own || folder == dot_git) {
                let checkout = if folders.last() == Some(&folder) { Some(checkout) } else { folder.parent() };
                self.survey.repositories.push(Repository {
                    folder: folder.clone(),
                    checkout: checkout.unwrap_or(&folder).to_owned(),
                    id_bytes: if uses_sha256 { 32 } else { 20 },
                    may_change_settings: !is_denied(&folder.join("config")),
                });
            }
            let configured = settings.hooks.iter().map(|hooks| policy.host.expand(hooks, checkout));
            for hooks in configured.chain([folder.join("hooks")]) {
                self.guard_linked_entries(&hooks, RUN_BY_GIT);
                guarded.push(hooks);
            }
            settings.included.iter().for_each(|file| self.clean_included(file));
            guarded.extend(settings.included);
            if linked.contains(&folder) || policy.check_read(&folder).is_ok() {
                self.clean_git_folder(folder);
            }
        }
        // `git status` enters each submodule and obeys its settings, also in one that was never checked out.
        let submodules = git::submodules(checkout).into_iter().map(|submodule| submodule.join(".git"));
        guarded.extend(submodules.filter(|dot_git| !dot_git.is_dir()));
        if !is_own {
            guarded.extend(Some(checkout.join(".gitmodules")).filter(|modules| modules.exists()));
        }
        for path in guarded.iter().filter(|path| !policy.root.starts_with(real_path(path))) {
            // Runs make and remove nested repositories as they please, so only the project's own must stay.
            self.guard(path, RUN_BY_GIT, is_own);
        }
    }

    fn settings_of(&mut self, git: &Path) -> RepositorySettings {
        let config = git.join("config");
        let identity = settled_identity(&config).filter(|_| !git.join("config.worktree").exists());
        if let Some((_, settings)) = self.memory.plain_settings.get(git).filter(|(then, _)| Some(*then) == identity) {
            return settings.clone();
        }
        let settings = RepositorySettings::read(&self.policy.host, git);
        let is_plain = settings.included.is_empty() && !config.is_symlink();
        self.memory.plain_settings.extend(identity.filter(|_| is_plain).map(|it| (git.into(), (it, settings.clone()))));
        settings
    }

    fn clean_included(&mut self, file: &Path) {
        let real = real_path(file);
        if real.is_file() && self.policy.check_read(&real).is_ok() {
            self.clean(&real);
        }
    }

    /// The settings and reflogs of a git folder, of its submodules and of its worktrees.
    fn clean_git_folder(&mut self, top: PathBuf) {
        let mut pending = vec![top.clone()];
        while let Some(folder) = pending.pop() {
            ["config", "config.worktree"].iter().for_each(|name| self.clean(&folder.join(name)));
            // A submodule's name may have several parts, and only the last is a git folder.
            if folder == top || folder.join("HEAD").exists() {
                self.clean_reflogs(folder.join("logs"));
                pending.extend(["modules", "worktrees"].iter().flat_map(|name| self.list(&folder.join(name)).0));
            } else {
                pending.extend(self.list(&folder).0);
            }
        }
    }

    /// `git pull URL` writes the URL in the reflog, token included.
    fn clean_reflogs(&mut self, top: PathBuf) {
        let mut pending = vec![top];
        while let Some(folder) = pending.pop() {
            let (folders, files) = self.list(&folder);
            pending.extend(folders);
            for file in files {
                let Some(clean) = self.memory.clean_logs.copy_of(&file, git::clean_reflog) else { continue };
                let log = self.look_up(&file).filter(|log| log.kind == Kind::File);
                self.survey.facts.extend(log.map(|log| (log, Fact::HasCleanCopy(clean))));
            }
        }
    }

    /// The folders and the files in a folder. No link is followed.
    fn list(&mut self, folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let (mut folders, mut files) = (Vec::new(), Vec::new());
        if !self.look_up(folder).is_some_and(|node| node.kind == Kind::Folder) {
            return (folders, files);
        }
        match folder.read_dir() {
            Ok(entries) => entries.flatten().for_each(|entry| match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                Ok(kind) if kind.is_file() => files.push(entry.path()),
                _ => {}
            }),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => self.note(folder, Fact::Unlistable),
            Err(_) => {}
        }
        (folders, files)
    }
}
