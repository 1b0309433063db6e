//! The TOML that presets, the user and projects write.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::PolicyError;
use super::credentials::Credential;
use crate::slips::{line_at, unseen_cause};
use ctxbox_sandbox::{Limits, Tier};

/// Each is laid over `default`.
pub(super) const PRESETS: [(&str, &str); 3] = [
    ("default", include_str!("../../../policy/default.toml")),
    ("recommended", include_str!("../../../policy/recommended.toml")),
    ("strict", include_str!("../../../policy/strict.toml")),
];
pub(super) const PRESET_NAMES: &str = "the presets are default, recommended and strict";

/// Ordered from the tightest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProjectAccess {
    #[default]
    Read,
    Write,
}

/// Ordered from the tightest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GitAccess {
    #[default]
    None,
    Read,
    Write,
}

/// Whether code can read the project's secret files. Ordered from the tightest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretFiles {
    #[default]
    Hidden,
    Readable,
}

/// Which loopback and private addresses the fetch tool reaches. Ordered from the tightest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PrivateAddresses {
    /// Those that `fetch.allow` gives as addresses.
    #[default]
    Listed,
    /// Any that an allowed host leads to.
    Any,
}

/// Declares a table of plain values twice: as resolved, and as a file writes it, with every key optional.
macro_rules! value_table {
    ($resolved:ident, $written:ident { $($key:ident: $type:ty),* $(,)? }) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $resolved {
            $(pub $key: $type,)*
        }

        value_table!($written for $resolved { $($key: $type),* });
    };
    ($written:ident for $resolved:ident { $($key:ident: $type:ty),* $(,)? }) => {
        #[derive(Debug, Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $written {
            $($key: Option<$type>,)*
        }

        impl $written {
            /// The first key that is set to zero or false.
            #[allow(dead_code, reason = "not every table forbids it")]
            fn first_zero_key(&self) -> Option<&'static str> {
                None$(.or((self.$key == Some(Default::default())).then_some(stringify!($key))))*
            }

            /// Sets each key that `accept` agrees to, given its name and how the new value compares with the old.
            pub(super) fn apply(&self, to: &mut $resolved, mut accept: impl FnMut(&str, std::cmp::Ordering) -> bool) {
                $(if let Some(value) = self.$key
                    && value != to.$key
                    && accept(stringify!($key), value.cmp(&to.$key))
                {
                    to.$key = value;
                })*
            }
        }
    };
}

value_table!(
    LimitsTable for Limits {
        timeout_s: u32,
        memory_mb: u32,
        processes: u32,
        output_mb: u32,
        scratch_mb: u32,
        concurrent_runs: u32,
        job_timeout_s: u32
    }
);
value_table!(StoreSettings, StoreTable { retention_days: u64, max_mb: u64 });
value_table!(UndoSettings, UndoTable { enabled: bool, file_mb: u64, run_mb: u64 });
value_table!(
    HookSettings,
    HooksTable {
        deny_rules: bool,
        shorten_output: bool,
        redirect_fetch: bool,
        redirect_reads: bool,
        guidance: bool,
        record_events: bool,
        resume: bool,
        keep_sessions_days: u64,
    }
);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PolicyFile {
    pub extends: Option<String>,
    pub filesystem: FilesystemTable,
    pub network: NetworkTable,
    pub fetch: FetchTable,
    pub env: EnvTable,
    pub credentials: CredentialsTable,
    pub limits: LimitsTable,
    pub sandbox: SandboxTable,
    pub store: StoreTable,
    pub undo: UndoTable,
    pub hooks: HooksTable,
    /// In the user's file: what holds for one project only, by its root.
    pub projects: BTreeMap<String, PolicyFile>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FilesystemTable {
    pub project: Option<ProjectAccess>,
    pub git: Option<GitAccess>,
    pub secrets: Option<SecretFiles>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NetworkTable {
    pub allow: Option<Vec<String>>,
    pub ask: Option<bool>,
    pub host_loopback: Option<bool>,
    /// Wider than a port, so that the message for a wrong number can name the key.
    pub publish: Vec<i64>,
}

impl NetworkTable {
    pub(super) fn published_ports(&self) -> Result<Vec<u16>, String> {
        let port = |&number: &i64| {
            let port = u16::try_from(number).ok().filter(|port| *port != 0);
            port.ok_or_else(|| format!("network.publish has {number}; a port is a number from 1 to 65535"))
        };
        self.publish.iter().map(port).collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FetchTable {
    pub allow: Option<Vec<String>>,
    pub private: Option<PrivateAddresses>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EnvTable {
    pub pass: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CredentialsTable {
    pub grant: Vec<String>,
    pub inject: Vec<String>,
    pub define: BTreeMap<String, Credential>,
}

impl CredentialsTable {
    pub(super) fn is_empty(&self) -> bool {
        self.grant.is_empty() && self.inject.is_empty() && self.define.is_empty()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SandboxTable {
    pub require: Option<Tier>,
}

impl PolicyFile {
    pub(super) fn parse(text: &str, origin: &str) -> Result<Self, PolicyError> {
        let file: Self = toml::from_str(text).map_err(|mut error: toml::de::Error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            // With the input the error quotes the line, and a linked file could be anything. Without, it names the key.
            error.set_input(None);
            let problem = error.to_string().trim().replace('\n', ", ");
            PolicyError::new(origin, format!("line {line}: {problem}{}", unseen_cause(text, line)))
        })?;
        file.check().map_err(|problem| PolicyError::new(origin, problem))?;
        Ok(file)
    }

    fn check(&self) -> Result<(), String> {
        if let Some(key) = self.limits.first_zero_key() {
            return Err(format!("limits.{key} must be at least 1"));
        }
        self.projects.iter().try_for_each(|(root, entries)| {
            if !root.starts_with('/') && !root.starts_with("~/") {
                return Err(format!("projects.{root:?} must be a project's full path, or start with ~/"));
            }
            if !entries.projects.is_empty() {
                return Err(format!("projects.{root:?} cannot have projects of its own"));
            }
            entries.check().map_err(|problem| format!("projects.{root:?}.{problem}"))
        })
    }

    pub(super) fn preset(name: &str, origin: &str) -> Result<Self, PolicyError> {
        let unknown = || PolicyError::new(origin, format!("extends: there is no preset {name:?}; {PRESET_NAMES}"));
        Self::parse(PRESETS.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?.1, name)
    }
}
