//! The TOML that presets, the user and projects write.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::PolicyError;
use super::credentials::Credential;
use crate::slips::{line_at, unseen_cause};
use ctxbox_sandbox::{Limits, Tier};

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
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FilesystemTable {
    pub project: Option<ProjectAccess>,
    pub git: Option<GitAccess>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NetworkTable {
    pub allow: Option<Vec<String>>,
    pub ask: Option<bool>,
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
        // The error's own display quotes the line, and a linked file could be anything.
        let file: Self = toml::from_str(text).map_err(|error: toml::de::Error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            PolicyError::new(origin, format!("line {line}: {}{}", error.message().trim(), unseen_cause(text, line)))
        })?;
        let zero = file.limits.first_zero_key().map(|key| format!("limits.{key} must be at least 1"));
        zero.map_or(Ok(file), |problem| Err(PolicyError::new(origin, problem)))
    }

    pub(super) fn preset(name: &str, origin: &str) -> Result<Self, PolicyError> {
        match name {
            "default" => Self::parse(include_str!("../../../policy/default.toml"), name),
            "strict" => Self::parse(include_str!("../../../policy/strict.toml"), name),
            _ => Err(PolicyError::new(origin, format!("there is no preset {name:?}; use \"default\" or \"strict\""))),
        }
    }
}
