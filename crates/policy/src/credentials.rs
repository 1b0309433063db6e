//! Named credential grants: what one command-line tool needs in order to act as the user.

mod choose;
mod gather;
mod inject;
mod requests;
mod values;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub(crate) use choose::Chosen;
pub use gather::Gathered;
pub use inject::{Injected, Injection, SecretValue};
pub use requests::RequestRule;

/// A shorter value occurs in ordinary text by chance, so it cannot be looked for there.
pub const SHORTEST_SECRET: usize = 6;

/// An entry of `policy/credentials.toml`, or a user's `[credentials.define.NAME]`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credential {
    /// Variables that are passed on, and whose values are redacted.
    pub variables: Vec<String>,
    /// Variables that are passed on and are no secret, such as a region.
    pub settings: Vec<String>,
    /// Files and folders below `~`, copied to the same place in the private home.
    pub files: Vec<String>,
    /// Variables by which the user moves one of `files`, or a folder above it, and the usual place that each replaces.
    pub moved_by: BTreeMap<String, String>,
    /// The keys in `files` whose values are secret. With none, every value in them is.
    pub secret_keys: Vec<String>,
    /// Added to `network.allow`.
    pub hosts: Vec<String>,
    /// The keys in `files` whose values are URLs of further hosts to allow.
    pub host_keys: Vec<String>,
    /// Unix sockets that code may connect to. A path may start with `$NAME`, or be only that.
    pub sockets: Vec<String>,
    /// Shown by `policy show` and `doctor`.
    pub warning: Option<String>,

    /// Why it cannot be injected. The keys from here on matter only to `credentials.inject`.
    pub grant_only: Option<String>,
    /// The header that carries the value, if not `Authorization`.
    pub header: Option<String>,
    /// The only requests that its hosts may be sent.
    pub requests: Option<Vec<String>>,
    /// For a secret that signs requests and is never sent.
    pub signature: Option<Signature>,
    /// Those of `settings`, and the keys in `files`, that point the tool at a further host.
    pub endpoints: Vec<String>,
    /// Settings for git, so that it sends the value too.
    pub git: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Signature {
    /// AWS Signature Version 4.
    Aws,
}

impl Credential {
    pub fn header(&self) -> &str {
        self.header.as_deref().unwrap_or("Authorization")
    }
}

pub fn built_in() -> &'static BTreeMap<String, Credential> {
    static BUILT_IN: LazyLock<BTreeMap<String, Credential>> = LazyLock::new(|| {
        toml::from_str(include_str!("../../../policy/credentials.toml")).expect("a test parses the embedded file")
    });
    &BUILT_IN
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::HostList;

    #[test]
    fn every_built_in_grant_has_valid_hosts_and_files_below_the_home() {
        assert_eq!(built_in().keys().collect::<Vec<_>>(), ["aws", "docker", "gcloud", "gh", "kubectl"]);
        for (name, credential) in built_in() {
            HostList::parse(credential.hosts.iter().map(String::as_str)).unwrap();
            let mut paths = credential.files.iter().chain(credential.moved_by.values());
            assert!(paths.all(|path| path.starts_with("~/")), "{name}");
        }
    }

    #[test]
    fn docker_warns_that_it_is_root_on_the_host() {
        assert!(built_in()["docker"].warning.as_ref().unwrap().contains("root"));
    }
}
