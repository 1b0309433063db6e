//! Answers for one path as it is on the disk now, and puts a denial into words.

use std::path::Path;

use super::environment::is_environment;
use super::hosts::HostList;
use super::pattern::{BareName, PathPattern};
use super::plan::Reason;
use super::rules::{Denial, Traits, covering};
use super::secrets::env_name;
use super::system::{SYSTEM, is_private_setting};
use super::{GitAccess, Policy, Refusal, Remedy, SecretFiles, scrub, wildcard};
use ctxbox_sandbox::paths::real_path;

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
        let path = self.root.join(path);
        covering(&self.deny_read, &path, &self.traits(&path))
    }

    pub fn rule_against_editing(&self, path: &Path) -> Option<&str> {
        let whole = self.root.join(path);
        covering(&self.deny_write, &whole, &self.traits(&whole)).or_else(|| self.rule_against_reading(path))
    }

    /// `path` is a real path.
    pub fn check_read(&self, path: &Path) -> Result<(), Refusal> {
        self.why_readable(path).map(drop)
    }

    /// The rule that lets code read a real path.
    pub fn why_readable(&self, path: &Path) -> Result<&str, Refusal> {
        self.judge_read(path, &self.traits(path)).map_err(|denial| self.explain(path, denial, false))
    }

    /// The rule that lets code write a real path.
    pub fn why_writable(&self, path: &Path) -> Result<&str, Refusal> {
        self.judge_write(path, &self.traits(path)).map_err(|denial| self.explain(path, denial, true))
    }

    /// The denials, which win over every grant.
    pub fn check_not_hidden(&self, path: &Path) -> Result<(), Refusal> {
        self.judge_hidden(path, &self.traits(path)).map_err(|denial| self.explain(path, denial, false))
    }

    pub(crate) fn hides_secret_files(&self) -> bool {
        self.secret_files == SecretFiles::Hidden
    }

    pub(crate) fn traits(&self, path: &Path) -> Traits {
        // What does not exist may come to be a file.
        self.traits_of(path, !path.is_dir())
    }

    pub(crate) fn traits_of(&self, path: &Path, is_file: bool) -> Traits {
        let is_virtual_env = |above: &&Path| above.file_name().and_then(env_name).is_some() && is_environment(above);
        Traits {
            is_file,
            is_private_setting: path.ancestors().any(is_private_setting),
            is_secret_file: self.hides_secret_files() && self.is_secret_file(path),
            virtual_envs: path.ancestors().filter(is_virtual_env).map(Path::to_owned).collect(),
        }
    }

    pub(crate) fn explain(&self, path: &Path, denial: Denial, write: bool) -> Refusal {
        let key = if write { "filesystem.write" } else { "filesystem.read" };
        let reason = match denial {
            Denial::HiddenBy(rule) => format!("is hidden by {rule}, which filesystem.read does not override"),
            Denial::OwnData => "is ctxbox's own data, which filesystem.read cannot open".into(),
            Denial::EnvFile | Denial::SecretFile => {
                "is hidden as it may hold secrets, unless filesystem.read names it".into()
            }
            Denial::MachineSecret => "may hold the machine's secrets, and is not in filesystem.read".into(),
            Denial::NeedsApproval(rule) => format!("needs approval by the ask rule {rule}, and is not in {key}"),
            Denial::Outside => format!("is outside the sandbox, and not in {key}"),
            Denial::ReadOnlyBy(rule) => format!("is read-only by {rule}, which filesystem.write does not override"),
            Denial::SetsPolicy => "sets or enforces the policy, so filesystem.write cannot open it".into(),
            Denial::Protected => "is protected, as the host runs it, unless filesystem.write names it".into(),
            Denial::ReadOnly => "is read-only, as it is not in filesystem.write".into(),
            Denial::ReadOnlyRun => {
                "is read-only in ctx_execute_file; use ctx_execute, which has filesystem.write".into()
            }
            Denial::BesideProtected => {
                "cannot be made beside protected names in this sandbox, unless filesystem.write names it".into()
            }
            Denial::Because(reason) => words_for(reason).into(),
        };
        let remedy = match denial {
            Denial::Because(Reason::GitHidden) if !write => Some(Remedy::Git(GitAccess::Read)),
            Denial::Because(Reason::GitHidden | Reason::GitReadOnly) => Some(Remedy::Git(GitAccess::Write)),
            Denial::Outside | Denial::ReadOnly | Denial::BesideProtected if write => self.write_remedy(path),
            Denial::Outside => self.may_propose(path).then(|| Remedy::Read(path.to_owned())),
            _ => None,
        };
        self.refusal(path, reason).with_remedy(remedy)
    }

    /// Fails if a grant of this policy, as written, opens nothing. Gives what is risky about it.
    pub fn check_grant(&self, written: &str, write: bool) -> Result<Vec<String>, Refusal> {
        let parsed = PathPattern::parse(written, BareName::AtRoot, &self.host, &self.root, written.into());
        let grant = parsed.map_err(|problem| Refusal::new(written, problem))?;
        let base = real_path(&grant.base);
        if grant.is_literal() {
            if write { self.why_writable(&base) } else { self.why_readable(&base) }?;
        }
        let is_protected = SYSTEM.protected.iter().any(|name| self.root.join(name) == base);
        let is_wide = !grant.is_literal() && base.starts_with(&self.root);
        let exposes = self.exposes_secrets(Path::new(grant.last_name())) || (!is_wide && self.exposes_secrets(&base));
        let risks = [
            (exposes, "may hold secrets, which code can now read"),
            (write && (is_protected || self.host_may_run(&base)), "holds what the host may run outside the sandbox"),
        ];
        Ok(risks.iter().filter(|(applies, _)| *applies).map(|(_, risk)| format!("{written} {risk}")).collect())
    }

    /// Whether an entry of `env.pass` has a secret's name, or matches a variable that has one.
    pub fn passes_a_secret(&self, entry: &str) -> bool {
        let matching = self.host.variables().map(|(name, _)| name).filter(|name| wildcard::matches(entry, name));
        matching.chain([entry]).any(scrub::is_secret_name)
    }

    /// Making a new name takes its folder. Where that is too much to grant, the name itself is proposed.
    fn write_remedy(&self, path: &Path) -> Option<Remedy> {
        let is_fit = |path: &&Path| self.may_propose(path) && !self.host_may_run(path);
        let is_new = path.symlink_metadata().is_err();
        let folder = path.parent().filter(|folder| is_new && !self.root.starts_with(folder)).filter(is_fit);
        Some(path).filter(is_fit).map(|path| Remedy::Write(folder.unwrap_or(path).to_owned()))
    }

    fn may_propose(&self, path: &Path) -> bool {
        let is_kernels = ["/dev", "/sys"].iter().any(|top| path.starts_with(top));
        !is_kernels && path != Path::new("/tmp") && !self.exposes_secrets(path)
    }

    /// Whether what is written at a real path may be run outside the sandbox: toolchains, dotfiles, and the protected
    /// names of any project.
    pub fn host_may_run(&self, path: &Path) -> bool {
        let in_home = path.strip_prefix(&self.host.home).ok().filter(|_| !path.starts_with(&self.root));
        let is_dotfile = in_home.is_some_and(|below| {
            let is_setting = below.as_os_str().as_encoded_bytes().starts_with(b".") && !below.starts_with(".cache");
            is_setting || below.starts_with("Library/LaunchAgents")
        });
        let is_protected = |above: &Path| SYSTEM.protected.iter().any(|name| above.ends_with(name));
        is_dotfile
            || self.toolchains().covers(path)
            || self.git_folder_above(path).is_some()
            || path.ancestors().take_while(|above| !self.root.starts_with(above)).any(is_protected)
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

fn words_for(reason: Reason) -> &'static str {
    match reason {
        Reason::GitRunsIt => {
            "can make git run a program, so no filesystem.git setting opens it; leave this to the user, or work in a \
             repository in $TMPDIR"
        }
        Reason::GitReadOnly => "is read-only unless filesystem.git = \"write\"",
        Reason::GitHidden => "is hidden by filesystem.git = \"none\"",
        Reason::BehindProtectedLink => "is reached by a protected link, so it is read-only",
        Reason::BehindHiddenLink => "is the target of a hidden link, so filesystem.read cannot open it",
        Reason::PinnedLink => "is a link that the policy relies on",
        Reason::HoldsCredentials => "holds credentials, so code gets at most a copy without them",
        Reason::UnreachablePython => {
            "is read-only, as its virtual environment's Python lies outside the sandbox and tools would replace it"
        }
        Reason::HostSocket => "is a socket of the host, which code may not use",
        Reason::Unlistable => "cannot be listed, so it is hidden; give yourself access with chmod",
    }
}
