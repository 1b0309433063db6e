//! Gathers every path that may differ from the folder above it: grants, what the survey found, and protected names.

use std::path::Path;

use super::Access;
use super::builder::Builder;
use super::survey::{Findings, Found};
use crate::Capabilities;
use crate::access::GIT_RUNS_IT;
use crate::system::SYSTEM;
use ctxbox_sandbox::paths::real_path;

/// The sandbox has its own of these, so a grant of `/` leaves them out.
const PRIVATE_TOPS: [&str; 5] = ["/proc", "/sys", "/dev", "/run", "/tmp"];
/// These say where ctxbox keeps its data, which includes what the user has trusted.
const DATA_VARIABLES: [&str; 4] = ["CTXBOX_DIR", "CONTEXT_MODE_DIR", "XDG_DATA_HOME", "TMPDIR"];

impl Builder<'_> {
    pub fn grants(&mut self) {
        let (policy, toolchains) = (self.policy, self.policy.toolchains());
        let rules = [&policy.read, &policy.write, &policy.deny_read].into_iter().flatten();
        let named = rules.filter(|rule| rule.is_literal()).map(|rule| &rule.base);
        let own = [policy.root.clone(), policy.host.data_dir.clone(), policy.host.scratch_dir()];
        for path in named.chain(&own).chain(&toolchains.system).chain(&toolchains.read).chain(&toolchains.hidden) {
            self.ask(path);
        }
        for cache in toolchains.caches.iter().filter(|cache| policy.check_read(cache).is_ok()) {
            self.set(cache, if self.run.online { Access::Cache } else { Access::Read }, None);
        }
        for settings in &toolchains.scrubbed {
            self.ask(settings);
            self.scrub(settings);
        }
        if let Some(everything) = self.entries.remove(Path::new("/")).filter(|entry| entry.access.can_read()) {
            let tops = everything.path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            tops.filter(|top| !top.is_symlink() && !PRIVATE_TOPS.iter().any(|own| top == Path::new(own)))
                .for_each(|top| self.ask(&top));
        }
    }

    pub fn surveyed(&mut self, findings: &Findings, can: Capabilities) {
        for (path, found) in findings {
            match found {
                Found::Notable | Found::Git => self.ask(path),
                // A sandbox without mounts refuses the connection itself.
                Found::Socket if !can.own_root => {}
                Found::Socket => {
                    self.set(path, Access::Sealed, Some("is a socket of the host, which code may not use"))
                }
                Found::Unlistable => self.seal_unlistable(path),
            }
        }
    }

    pub fn protections(&mut self) {
        let policy = self.policy;
        let denied = policy.deny_write.iter().filter(|rule| rule.is_literal()).map(|rule| rule.base.clone());
        for path in policy.protected_names(&policy.root).chain(policy.own_files()) {
            self.protect_name(&path, None);
            self.protect_linked_entries(&path, None);
        }
        denied.for_each(|path| self.protect_name(&path, None));
        // With a link on the way gone or redirected, a later policy would take the same words for another place.
        let data = DATA_VARIABLES.iter().filter_map(|name| policy.host.variable(name)).map(Path::new);
        let denials = policy.deny_read.iter().chain(&policy.deny_write).map(|rule| rule.base.as_path());
        for path in denials.chain(data).filter(|path| path.is_absolute()) {
            self.pin_links(path);
        }
        let worktrees = policy.root.join(&SYSTEM.worktrees).read_dir().into_iter().flatten().flatten();
        for worktree in worktrees.map(|entry| entry.path()).filter(|path| real_path(path) == *path) {
            self.ask(&worktree);
            policy.protected_names(&worktree).for_each(|path| self.protect_name(&path, None));
            self.protect_name(&worktree.join(".git"), Some(GIT_RUNS_IT));
        }
    }

    pub fn additions(&mut self) {
        let (policy, run) = (self.policy, self.run);
        for path in run.readable.iter().map(|path| real_path(path)).filter(|path| policy.check_not_hidden(path).is_ok())
        {
            if !self.is_readable(&path) {
                self.set(&path, Access::Read, None);
            }
        }
        for socket in &run.sockets {
            self.set(&real_path(socket), Access::Connect, None);
        }
        for (path, content) in &run.replaced {
            // The real file may be a link, or lie where the sandbox has nothing.
            let path = path.parent().map(real_path).unwrap_or_default().join(path.file_name().unwrap_or_default());
            self.set(&path, Access::Replaced(content.clone()), None);
        }
    }
}
