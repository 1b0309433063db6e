//! Keeps code from whatever would make the host's git run a program, in each repository of the project.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Access;
use super::builder::Builder;
use super::git::{self, GitSettings};
use super::survey::{Findings, Found};
use crate::access::{GIT_IS_HIDDEN, GIT_IS_READ_ONLY, GIT_RUNS_IT};
use crate::system::SYSTEM;
use crate::{GitAccess, Refusal};
use ctxbox_sandbox::paths::real_path;

impl Builder<'_> {
    pub fn repositories(&mut self, findings: &Findings, settings: &GitSettings) -> Result<(), Refusal> {
        let root = &self.policy.root;
        let own = root.join(".git");
        self.check_readable(&own.join("config"))?;
        self.linked_repository();
        let found = findings.iter().filter(|(_, found)| **found == Found::Git).map(|(path, _)| path);
        for dot_git in found.chain([&own]).collect::<BTreeSet<_>>() {
            self.checkout(dot_git);
        }
        // Under git = "write" the folder is writable, and has guards of its own.
        if self.policy.git != GitAccess::Write || !own.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            self.protect_name(&own, Some(GIT_RUNS_IT));
        }
        for guarded in settings.guarded.iter().filter(|path| !root.starts_with(real_path(path))) {
            self.protect_name(guarded, Some(GIT_RUNS_IT));
            self.protect_linked_entries(guarded, Some(GIT_RUNS_IT));
            if guarded.starts_with(root) && guarded.is_file() {
                self.scrub(&real_path(guarded));
            }
        }
        Ok(())
    }

    /// In the `landlock` tier code can take our access to the settings away, and with it our knowledge of the hooks.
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
    fn linked_repository(&mut self) {
        let policy = self.policy;
        let access = match policy.git {
            GitAccess::None => return,
            GitAccess::Read => Access::Read,
            GitAccess::Write => Access::Write,
        };
        let linked = git::linked_folders(&policy.root);
        for folder in linked.iter().filter(|folder| policy.check_not_hidden(folder).is_ok()) {
            self.set(folder, access.clone(), Some(GIT_IS_READ_ONLY));
            // A bare repository often has its worktrees inside it.
            for other in git::worktrees(folder) {
                if other.starts_with(folder) && !policy.root.starts_with(&other) && !other.starts_with(&policy.root) {
                    self.ask(&other);
                }
            }
        }
    }

    /// `dot_git` is a folder, a link or a pointer file, or is missing.
    fn checkout(&mut self, dot_git: &Path) {
        let policy = self.policy;
        let Some(checkout) = dot_git.parent() else { return };
        let is_own = checkout == policy.root;
        let mut guarded = Vec::new();
        if !dot_git.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            guarded.push(dot_git.to_owned());
        }
        // Any folder can be named in a pointer, so this only ever takes access away.
        for folder in git::folders_behind(dot_git).into_iter().filter(|folder| *folder != policy.root) {
            match policy.git {
                GitAccess::Write => guarded.extend(SYSTEM.protected_in_git.iter().map(|name| folder.join(name))),
                GitAccess::None if policy.is_below_root(&folder) => self.hide_git_folder(&folder),
                _ if !policy.root.starts_with(&folder) => {
                    self.protect(&folder, Some(GIT_IS_READ_ONLY));
                }
                _ => {}
            }
            let settings = git::settings_in(&folder.join("config"), "hookspath");
            let configured = settings.iter().map(|hooks| policy.host.expand(hooks, checkout));
            for hooks in configured.chain([folder.join("hooks")]) {
                self.protect_linked_entries(&hooks, Some(GIT_RUNS_IT));
                guarded.push(hooks);
            }
            self.scrub_settings(&folder);
        }
        // `git status` enters each submodule and obeys its settings, also in one that was never checked out.
        let modules = checkout.join(".gitmodules");
        let submodules: Vec<PathBuf> =
            git::settings_in(&modules, "path").iter().map(|path| checkout.join(path).join(".git")).collect();
        guarded.extend(submodules.into_iter().filter(|submodule| !submodule.is_dir()));
        if !is_own && modules.exists() {
            guarded.push(modules);
        }
        for path in guarded.iter().filter(|path| !policy.root.starts_with(real_path(path))) {
            // Runs make and remove nested repositories as they please, so only the project's own must stay.
            if is_own {
                self.protect_name(path, Some(GIT_RUNS_IT))
            } else {
                drop(self.protect(path, Some(GIT_RUNS_IT)))
            }
        }
    }

    fn hide_git_folder(&mut self, folder: &Path) {
        if self.is_readable(folder) {
            self.set(folder, Access::Hidden, Some(GIT_IS_HIDDEN));
        }
    }

    /// The settings of a git folder, its submodules and its worktrees lose their credentials.
    fn scrub_settings(&mut self, git: &Path) {
        if !self.is_readable(git) {
            return;
        }
        ["config", "config.worktree"].iter().for_each(|name| self.scrub(&git.join(name)));
        let mut folders = vec![git.join("modules"), git.join("worktrees")];
        while let Some(folder) = folders.pop() {
            let entries = match folder.read_dir() {
                Ok(entries) => entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.seal_unlistable(&folder);
                    continue;
                }
                Err(_) => continue,
            };
            for inner in entries.map(|entry| entry.path()) {
                // A submodule's name may have several parts, and only the last is a git folder.
                ["config", "config.worktree"].iter().for_each(|name| self.scrub(&inner.join(name)));
                if inner.join("HEAD").exists() {
                    folders.extend(["modules", "worktrees"].map(|name| inner.join(name)));
                } else {
                    folders.push(inner);
                }
            }
        }
    }
}
