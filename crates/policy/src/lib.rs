//! What code and the server may touch.
//!
//! [`Sources`] reads the policy files. [`Policy::merge`] lays them over a preset. The result answers single questions
//! ([`Policy::check_read`], [`Policy::check_command`]) and is resolved to a plan for the sandbox. Nothing here
//! confines anything, so all of it is tested on any OS.

pub mod credentials;
pub mod edit;
pub mod git;
pub mod host;
pub mod hosts;
pub mod plan;
pub mod project;
pub mod slips;
pub mod trust;

mod access;
mod claude;
mod commands;
mod describe;
mod environment;
mod file;
mod home;
mod links;
mod merge;
mod open;
mod pattern;
mod refusal;
mod rules;
mod scrub;
mod secret_files;
mod secrets;
mod settings;
mod sources;
mod spelling;
mod survey;
mod system;
mod toolchains;
mod wildcard;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use commands::{CommandError, ShellCommand, shell_commands};
pub use ctxbox_sandbox::{Capabilities, Limits, PrivateFolders, Tier};
pub use file::{GitAccess, HookSettings, PrivateAddresses, ProjectAccess, SecretFiles, StoreSettings, UndoSettings};
pub use git::GitHome;
pub use open::{OpenError, Opened};
pub use pattern::escape as escape_path;
pub use refusal::{Refusal, Remedy};
pub use settings::Difference;
pub use sources::{Choice, Sources};
pub use toolchains::StandIn;

use crate::host::Host;
use commands::CommandRule;
use credentials::Credential;
use hosts::HostList;
use pattern::PathPattern;
use toolchains::Toolchains;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the policy in {file}: {problem}. Nothing runs until this is fixed")]
pub struct PolicyError {
    file: String,
    problem: String,
}

impl PolicyError {
    /// The problem and its place, for a text that is not in use.
    pub fn cause(&self) -> String {
        format!("{} (in {})", self.problem, self.file)
    }

    fn new(file: impl ToString, problem: impl ToString) -> Self {
        Self { file: file.to_string(), problem: problem.to_string() }
    }
}

#[derive(Debug)]
pub struct Policy {
    pub preset: String,
    pub project: ProjectAccess,
    pub git: GitAccess,
    pub secret_files: SecretFiles,
    pub network: HostList,
    /// Whether an unlisted host is put to the user.
    pub ask_for_hosts: bool,
    /// Opens every port of the host's loopback, where that is the only way for code to have servers.
    host_loopback: bool,
    /// Ports of code's servers that the host's loopback leads to.
    pub published_ports: std::collections::BTreeSet<u16>,
    pub fetch: HostList,
    pub fetch_private: PrivateAddresses,
    /// `CTX_FETCH_STRICT`: no loopback or private address, whatever the lists say.
    pub public_only: bool,
    pub passed_variables: Vec<String>,
    pub credentials: Vec<(String, Credential)>,
    pub injected: Vec<credentials::Injected>,
    /// The credentials that policy files define, whether or not they are in use.
    defined_credentials: std::collections::BTreeMap<String, Credential>,
    pub limits: Limits,
    pub required_tier: Tier,
    pub store: StoreSettings,
    pub undo: UndoSettings,
    pub hooks: HookSettings,
    /// The files that were found, in the order they apply.
    pub files: Vec<PathBuf>,
    /// What the user's file sets for this project alone, as written.
    pub project_entries: Vec<String>,
    /// Settings that were left out, each with the reason.
    pub ignored: Vec<String>,

    host: Arc<Host>,
    pub root: PathBuf,
    read: Vec<PathPattern>,
    write: Vec<PathPattern>,
    deny_read: Vec<PathPattern>,
    deny_write: Vec<PathPattern>,
    /// Where the client would ask the user first.
    ask_read: Vec<PathPattern>,
    ask_write: Vec<PathPattern>,
    deny_commands: Vec<CommandRule>,
    deny_variables: Vec<String>,
    /// Each host with its `WebFetch(domain:...)` rule.
    deny_fetch: Vec<(String, String)>,
    /// Every file that would change the policy, whether or not it exists.
    policy_paths: Vec<PathBuf>,
    /// ctxbox itself.
    program: Option<PathBuf>,
    secret_verdicts: secret_files::Verdicts,
    links: links::Links,
    hidden_links: open::HiddenLinks,
    toolchains: OnceLock<Toolchains>,
}

impl Policy {
    /// Whether code may reach any host, or be let to.
    pub fn has_network(&self) -> bool {
        !self.network.is_empty() || self.ask_for_hosts
    }

    pub fn serving(&self) -> ctxbox_sandbox::Serving {
        match self.host_loopback && !self.public_only {
            true => ctxbox_sandbox::Serving::AnyPort,
            false => ctxbox_sandbox::Serving::Ports(self.published_ports.iter().copied().collect()),
        }
    }

    /// Whether code can write at `path` under this or an earlier policy, so that a link there proves nothing.
    fn is_untrusted_ground(&self, path: &std::path::Path) -> bool {
        path.starts_with(&self.root) || self.write.iter().any(|grant| path.starts_with(&grant.base))
    }

    fn is_below_root(&self, path: &std::path::Path) -> bool {
        path.starts_with(&self.root) && path != self.root
    }

    fn toolchains(&self) -> &Toolchains {
        self.toolchains.get_or_init(|| Toolchains::detect(self))
    }
}
