//! Collects the `[credentials]` tables of all layers, and turns their names into definitions.

use std::collections::BTreeMap;

use super::{Credential, Injected, RequestRule, built_in};
use crate::PolicyError;
use crate::file::CredentialsTable;
use crate::hosts::HostList;

/// Each name comes with the file that gives it.
#[derive(Default)]
pub(crate) struct Chosen {
    granted: BTreeMap<String, String>,
    injected: BTreeMap<String, String>,
    defined: BTreeMap<String, (Credential, String)>,
}

impl Chosen {
    pub(crate) fn add(&mut self, table: CredentialsTable, origin: &str) -> Result<(), PolicyError> {
        self.granted.extend(table.grant.into_iter().map(|name| (name, origin.to_owned())));
        self.injected.extend(table.inject.into_iter().map(|name| (name, origin.to_owned())));
        for (name, mut credential) in table.define {
            check_values(&credential)
                .map_err(|problem| PolicyError::new(origin, format!("credentials.define.{name}.{problem}")))?;
            let only_requests = Credential { requests: credential.requests.clone(), ..Credential::default() };
            if let Some(base) = built_in().get(&name).filter(|_| credential.requests.is_some())
                && credential == only_requests
            {
                credential = Credential { requests: credential.requests, ..base.clone() };
            }
            self.defined.insert(name, (credential, origin.to_owned()));
        }
        Ok(())
    }

    pub(crate) fn defined(&self) -> BTreeMap<String, Credential> {
        self.defined.iter().map(|(name, (credential, _))| (name.clone(), credential.clone())).collect()
    }

    pub(crate) fn granted(&self) -> Result<Vec<(String, Credential)>, PolicyError> {
        let resolve = |(name, origin): (&String, &String)| {
            let credential = self.find("grant", name, origin)?;
            let problem = match self.injected.get(name) {
                Some(other) => format!("so code would hold it, and credentials.inject in {other} has it too; keep one"),
                None if credential.requests.is_some() => {
                    format!("but credentials.define.{name}.requests binds only a credential in credentials.inject")
                }
                None => return Ok((name.clone(), credential.clone())),
            };
            Err(PolicyError::new(origin, format!("credentials.grant has {name:?}, {problem}")))
        };
        self.granted.iter().map(resolve).collect()
    }

    pub(crate) fn injected(&self) -> Result<Vec<Injected>, PolicyError> {
        let resolve = |(name, origin): (&String, &String)| {
            let credential = self.find("inject", name, origin)?;
            if let Some(reason) = obstacle_to_injection(name, credential) {
                let file = self.defined.get(name).map_or(origin, |(_, file)| file);
                return Err(PolicyError::new(file, format!("credentials.inject cannot take {name:?}: {reason}")));
            }
            Ok(Injected { name: name.clone(), origin: origin.clone(), credential: credential.clone() })
        };
        self.injected.iter().map(resolve).collect()
    }

    fn find(&self, key: &str, name: &str, origin: &str) -> Result<&Credential, PolicyError> {
        self.defined.get(name).map(|(credential, _)| credential).or_else(|| built_in().get(name)).ok_or_else(|| {
            let known: Vec<_> = built_in().keys().chain(self.defined.keys()).cloned().collect();
            PolicyError::new(origin, format!("credentials.{key} has no {name:?}; use one of {}", known.join(", ")))
        })
    }
}

/// The error starts with the key.
fn check_values(credential: &Credential) -> Result<(), String> {
    HostList::parse(credential.hosts.iter().map(String::as_str)).map_err(|error| format!("hosts: {error}"))?;
    if credential.requests.as_ref().is_some_and(Vec::is_empty) {
        return Err("requests is empty, which would refuse every request; leave it out to allow all".into());
    }
    for rule in credential.requests.iter().flatten() {
        RequestRule::parse(rule).map_err(|advice| format!("requests: {rule:?} is not a rule: {advice}"))?;
    }
    let header = credential.header();
    if header.is_empty() || !header.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return Err(format!("header: {header:?} is not a header's name, such as \"X-Api-Key\""));
    }
    Ok(())
}

fn obstacle_to_injection(name: &str, credential: &Credential) -> Option<String> {
    let key = format!("credentials.define.{name}");
    if let Some(reason) = &credential.grant_only {
        Some(format!("{reason}. With credentials.grant, code holds the real value"))
    } else if !credential.sockets.is_empty() {
        Some(format!("{key}.sockets gives code a socket, which the proxy does not see"))
    } else if credential.variables.is_empty() && credential.files.is_empty() {
        Some(format!("{key}.variables and {key}.files are both missing, so it has no value"))
    } else if credential.hosts.is_empty() && credential.host_keys.is_empty() && credential.endpoints.is_empty() {
        Some(format!("{key}.hosts is missing, so no host could get the value"))
    } else if credential.hosts.iter().any(|host| host.trim().split(':').next() == Some("*")) {
        Some(format!("{key}.hosts has \"*\", so code could send the value to a host of its own"))
    } else {
        None
    }
}
