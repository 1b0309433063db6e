//! Decides one path at a time, and says which rule decided.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::hosts::HostList;
use super::pattern::PathPattern;
use super::system::{SYSTEM, is_private_setting};
use super::{GitAccess, Policy, ProjectAccess, Refusal};

const ENV_EXAMPLES: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "schema"];

pub(super) const GIT_RUNS_IT: &str = "can make git run a program, so no filesystem.git setting opens it; work in a clone in $TMPDIR, or leave this to the user";
pub(super) const GIT_IS_READ_ONLY: &str = "is read-only; to allow commits, set filesystem.git = \"write\"";
pub(super) const GIT_IS_HIDDEN: &str = "is hidden; to allow git queries, set filesystem.git = \"read\"";

impl Policy {
    pub fn has_deny_rules(&self) -> bool {
        !(self.deny_read.is_empty()
            && self.deny_write.is_empty()
            && self.deny_commands.is_empty()
            && self.deny_fetch.is_empty())
    }

    /// The user's `WebFetch(domain:...)` deny rule for a host.
    pub fn rule_against_fetching(&self, host: &str) -> Option<&str> {
        let names =
            |entry: &str| HostList::parse_denials([entry]).is_ok_and(|list| list.rule_for(host, None).is_some());
        self.deny_fetch.iter().find(|(entry, _)| names(entry)).map(|(_, rule)| rule.as_str())
    }

    /// The user's deny rule that hides `path`, which is absolute or relative to the project.
    pub fn rule_against_reading(&self, path: &Path) -> Option<&str> {
        rule_covering(&self.deny_read, &self.root.join(path))
    }

    pub fn rule_against_editing(&self, path: &Path) -> Option<&str> {
        rule_covering(&self.deny_write, &self.root.join(path)).or_else(|| self.rule_against_reading(path))
    }

    /// `path` is a real path.
    pub fn check_read(&self, path: &Path) -> Result<(), Refusal> {
        self.why_readable(path).map(drop)
    }

    /// The rule that lets code read a real path.
    pub fn why_readable(&self, path: &Path) -> Result<&str, Refusal> {
        self.check_not_hidden(path)?;
        if path.starts_with(&self.root) {
            return Ok("it is in the project");
        }
        if let Some(rule) = rule_covering(&self.read, path).or_else(|| rule_covering(&self.write, path)) {
            return Ok(rule);
        }
        let toolchains = self.toolchains();
        if path.ancestors().any(|above| toolchains.hidden.contains(above) || is_private_setting(above)) {
            return Err(self.refusal(path, "may hold the machine's secrets; to allow it, add it to filesystem.read"));
        }
        if toolchains.covers(path) {
            return Ok("it is in a system folder or a toolchain");
        }
        Err(self
            .refusal(path, "is outside the sandbox; add it to filesystem.read, or to filesystem.write to change it"))
    }

    /// The rule that lets code write a real path.
    pub fn why_writable(&self, path: &Path) -> Result<&str, Refusal> {
        self.why_readable(path)?;
        if let Some(rule) = rule_covering(&self.deny_write, path) {
            return Err(self.refusal(path, format!("is read-only by {rule}, which filesystem.write does not override")));
        }
        if let Some(git) = self.git_folder_above(path) {
            if SYSTEM.protected_in_git.iter().any(|name| path.starts_with(git.join(name))) {
                return Err(self.refusal(path, GIT_RUNS_IT));
            }
            if self.git != GitAccess::Write {
                return Err(self.refusal(path, GIT_IS_READ_ONLY));
            }
            return Ok("filesystem.git = \"write\"");
        }
        if self.own_files().any(|own| path.starts_with(own)) {
            return Err(self.refusal(path, "sets or enforces the policy, so filesystem.write cannot open it"));
        }
        let worktrees = self.root.join(&SYSTEM.worktrees);
        let checkout = path.ancestors().find(|above| above.parent() == Some(&worktrees)).unwrap_or(&self.root);
        if self.protected_names(checkout).any(|name| path.starts_with(name)) {
            return Err(
                self.refusal(path, "is protected, as the host runs it; to allow it, name it in filesystem.write")
            );
        }
        match rule_covering(&self.write, path) {
            Some(rule) => Ok(rule),
            None if self.project == ProjectAccess::Write && path.starts_with(&self.root) => {
                Ok("filesystem.project = \"write\"")
            }
            None => Err(self.refusal(path, "is read-only; to allow changes, add it to filesystem.write")),
        }
    }

    /// The denials, which win over every grant.
    pub fn check_not_hidden(&self, path: &Path) -> Result<(), Refusal> {
        if let Some(rule) = rule_covering(&self.deny_read, path) {
            return Err(self.refusal(path, format!("is hidden by {rule}, which filesystem.read does not override")));
        }
        if [&self.host.data_dir, &self.host.scratch_dir()].iter().any(|own| path.starts_with(own)) {
            return Err(self.refusal(path, "is ctxbox's own data, which filesystem.read cannot open"));
        }
        if self.git == GitAccess::None && self.git_folder_above(path).is_some() {
            return Err(self.refusal(path, GIT_IS_HIDDEN));
        }
        if self.below_root(path).any(|above| self.is_hidden_env_file(above)) {
            return Err(self.refusal(path, "is hidden as it may hold secrets; to allow it, name it in filesystem.read"));
        }
        Ok(())
    }

    pub(super) fn is_hidden_env_file(&self, path: &Path) -> bool {
        let is_named = |grant: &PathPattern| is_env_name(grant.last_name().trim_end_matches('*')) && grant.names(path);
        path.file_name().and_then(OsStr::to_str).is_some_and(is_env_name)
            && path.starts_with(&self.root)
            && !self.read.iter().chain(&self.write).any(is_named)
            // `.env` is also a common name for a virtual environment.
            && !path.join("pyvenv.cfg").exists()
    }

    /// The protected paths at the top of a checkout, less those that `filesystem.write` names.
    pub(super) fn protected_names(&self, checkout: &Path) -> impl Iterator<Item = PathBuf> {
        let paths = SYSTEM.protected.iter().map(|name| checkout.join(name));
        paths.filter(|path| !self.write.iter().any(|grant| grant.is_literal() && grant.base == *path))
    }

    /// The files that decide or enforce the policy.
    pub(super) fn own_files(&self) -> impl Iterator<Item = PathBuf> {
        // Whoever runs ctxbox from a cargo build folder is working on it, and must be able to build it again.
        let program = std::env::current_exe().ok().filter(|program| !program.starts_with(self.root.join("target")));
        self.policy_paths.iter().cloned().chain([self.host.config_dir.clone()]).chain(program)
    }

    pub(super) fn git_folder_above<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_git = |above: &&Path| above.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
        path.ancestors().take_while(|above| *above != self.root).filter(is_git).last()
    }

    fn below_root<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().take_while(|above| self.is_below_root(above))
    }

    pub fn refusal(&self, path: &Path, reason: impl ToString) -> Refusal {
        Refusal::new(self.shown(path), reason)
    }

    /// A path for a message: from the project's root, if it lies below that.
    pub fn shown(&self, path: &Path) -> String {
        let shown = path.strip_prefix(&self.root).ok().filter(|below| !below.as_os_str().is_empty()).unwrap_or(path);
        shown.display().to_string().replace(char::is_control, "?")
    }
}

fn rule_covering<'a>(rules: &'a [PathPattern], path: &Path) -> Option<&'a str> {
    rules.iter().find(|rule| rule.covers(path)).map(|rule| rule.rule.as_str())
}

pub(super) fn is_env_name(name: &str) -> bool {
    let Some(rest) = name.get(..4).filter(|start| start.eq_ignore_ascii_case(".env")).and(name.get(4..)) else {
        return false;
    };
    let is_example = |part: &str| ENV_EXAMPLES.iter().any(|word| part.eq_ignore_ascii_case(word));
    rest.is_empty() || (rest.starts_with('.') && !rest.split('.').any(is_example))
}
