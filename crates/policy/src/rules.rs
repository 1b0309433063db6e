//! Judges one path by the policy's rules. Nothing here looks at the disk: what it needs to know comes in [`Traits`].

use std::path::{Path, PathBuf};

use super::pattern::PathPattern;
use super::plan::Reason;
use super::secrets::{EnvName, env_name};
use super::system::SYSTEM;
use super::{GitAccess, Policy, ProjectAccess};

/// What the rules need to know of a path besides its name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Traits {
    pub is_file: bool,
    /// It, or a folder above it, is in `/etc` and not readable by everyone.
    pub is_private_setting: bool,
    /// It has a secret's name and content, and is neither tracked nor made by code.
    pub is_secret_file: bool,
    /// The Python environments at or above it that are named like an env file.
    pub virtual_envs: Vec<PathBuf>,
}

/// Why a path is refused. A string is the user's rule, as written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial<'a> {
    HiddenBy(&'a str),
    OwnData,
    EnvFile,
    SecretFile,
    MachineSecret,
    NeedsApproval(&'a str),
    Outside,
    ReadOnlyBy(&'a str),
    SetsPolicy,
    Protected,
    ReadOnly,
    /// The policy allows writing, but this run is not to write at all.
    ReadOnlyRun,
    /// The sandbox in use cannot make a name in a folder that also holds protected ones.
    BesideProtected,
    Because(Reason),
}

impl Policy {
    /// The denials, which win over every grant.
    pub(crate) fn judge_hidden(&self, path: &Path, traits: &Traits) -> Result<(), Denial<'_>> {
        if let Some(rule) = covering(&self.deny_read, path, traits) {
            return Err(Denial::HiddenBy(rule));
        }
        if [&self.host.data_dir, &self.host.scratch_dir()].iter().any(|own| path.starts_with(own)) {
            return Err(Denial::OwnData);
        }
        if self.git == GitAccess::None && self.git_folder_above(path).is_some() {
            return Err(Denial::Because(Reason::GitHidden));
        }
        let mut below_root = path.ancestors().take_while(|above| self.is_below_root(above));
        if below_root.any(|above| self.is_hidden_env_file(above, traits.is_file && above == path, traits)) {
            return Err(Denial::EnvFile);
        }
        if traits.is_secret_file && self.hides_secret_files() && !self.own_grants().any(|grant| grant.singles_out(path))
        {
            return Err(Denial::SecretFile);
        }
        Ok(())
    }

    /// The rule that lets code read a real path.
    pub(crate) fn judge_read(&self, path: &Path, traits: &Traits) -> Result<&str, Denial<'_>> {
        self.judge_hidden(path, traits)?;
        if path.starts_with(&self.root) {
            return Ok("it is in the project");
        }
        let granted = match granting(self.read.iter().chain(&self.write), &[&self.ask_read], path, traits) {
            Ok(Some(rule)) => return Ok(rule),
            other => other,
        };
        let toolchains = self.toolchains();
        if traits.is_private_setting || path.ancestors().any(|above| toolchains.hidden.contains(above)) {
            return Err(Denial::MachineSecret);
        }
        if toolchains.covers(path) {
            return Ok("it is in a system folder or a toolchain");
        }
        granted.and(Err(Denial::Outside))
    }

    /// The rule that lets code write a real path.
    pub(crate) fn judge_write(&self, path: &Path, traits: &Traits) -> Result<&str, Denial<'_>> {
        let readable = self.judge_read(path, traits);
        if readable != Err(Denial::Outside) {
            readable?;
        }
        if let Some(rule) = covering(&self.deny_write, path, traits) {
            return Err(Denial::ReadOnlyBy(rule));
        }
        if let Some(git) = self.git_folder_above(path) {
            if SYSTEM.protected_in_git.iter().any(|name| path.starts_with(git.join(name))) {
                return Err(Denial::Because(Reason::GitRunsIt));
            }
            readable?;
            return match (self.is_untrusted_ground(path), self.git) {
                (false, _) => Err(Denial::ReadOnly),
                (true, GitAccess::Write) => Ok("filesystem.git = \"write\""),
                (true, _) => Err(Denial::Because(Reason::GitReadOnly)),
            };
        }
        if self.own_files().any(|own| path.starts_with(own)) {
            return Err(Denial::SetsPolicy);
        }
        readable?;
        let worktrees = self.root.join(&SYSTEM.worktrees);
        let checkout = path.ancestors().find(|above| above.parent() == Some(&worktrees)).unwrap_or(&self.root);
        if self.protected_names(checkout).any(|name| path.starts_with(name)) {
            return Err(Denial::Protected);
        }
        match granting(self.write.iter(), &[&self.ask_read, &self.ask_write], path, traits)? {
            Some(rule) => Ok(rule),
            None if self.project == ProjectAccess::Write && path.starts_with(&self.root) => {
                Ok("filesystem.project = \"write\"")
            }
            None => Err(Denial::ReadOnly),
        }
    }

    fn is_hidden_env_file(&self, path: &Path, is_file: bool, traits: &Traits) -> bool {
        let is_env = path.file_name().and_then(env_name).is_some_and(|name| name == EnvName::Usual || is_file);
        let names_env_files =
            |grant: &&PathPattern| env_name(grant.last_name().trim_end_matches('*').as_ref()).is_some();
        is_env
            && !traits.virtual_envs.iter().any(|folder| folder == path)
            && !self.own_grants().filter(names_env_files).any(|grant| grant.names(path, is_file))
    }

    /// The grants that the user wrote for ctxbox. Only these open a secret.
    fn own_grants(&self) -> impl Iterator<Item = &PathPattern> {
        self.read.iter().chain(&self.write).filter(|grant| !grant.is_imported)
    }

    /// The protected paths at the top of a checkout, less those that `filesystem.write` names.
    pub(crate) fn protected_names(&self, checkout: &Path) -> impl Iterator<Item = PathBuf> {
        let paths = SYSTEM.protected.iter().map(|name| checkout.join(name));
        paths.filter(|path| !self.write.iter().any(|grant| grant.is_literal() && grant.base == *path))
    }

    /// The files that decide or enforce the policy.
    pub(crate) fn own_files(&self) -> impl Iterator<Item = &PathBuf> {
        // Whoever runs ctxbox from a cargo build folder is working on it, and must be able to build it again.
        let program = self.program.as_ref().filter(|program| !program.starts_with(self.root.join("target")));
        self.policy_paths.iter().chain([&self.host.config_dir]).chain(program)
    }

    pub(crate) fn git_folder_above<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_git = |above: &&Path| above.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
        path.ancestors().take_while(|above| *above != self.root).filter(is_git).last()
    }
}

/// The first grant that covers a path. One imported from the client does not reach where the client would ask first.
fn granting<'a>(
    grants: impl Iterator<Item = &'a PathPattern>,
    asks: &[&'a [PathPattern]],
    path: &Path,
    traits: &Traits,
) -> Result<Option<&'a str>, Denial<'a>> {
    let mut verdict = Ok(None);
    for grant in grants.filter(|grant| grant.covers(path, traits.is_file)) {
        match asks.iter().find_map(|rules| covering(rules, path, traits)).filter(|_| grant.is_imported) {
            Some(ask) => verdict = Err(Denial::NeedsApproval(ask)),
            None => return Ok(Some(&grant.rule)),
        }
    }
    verdict
}

pub(crate) fn covering<'a>(rules: &'a [PathPattern], path: &Path, traits: &Traits) -> Option<&'a str> {
    rules.iter().find(|rule| rule.covers(path, traits.is_file)).map(|rule| rule.rule.as_str())
}
