//! Gathers the credentials that the proxy injects. What this returns holds real values, and is not for code to see.

use std::path::PathBuf;

use super::{Credential, Gathered, SHORTEST_SECRET, values};
use crate::environment::names_variable;
use crate::{Policy, Refusal};

/// An entry of `credentials.inject`.
#[derive(Debug, Clone)]
pub struct Injected {
    pub name: String,
    /// The file that lists it.
    pub origin: String,
    pub credential: Credential,
}

/// A secret as a file or variable has it, and as a program that read it would send it.
pub struct SecretValue {
    /// The variable, or the key among `secret_keys`.
    pub name: String,
    pub written: String,
    pub sent: String,
}

/// An injected credential, with what the user's environment and files hold of it now.
pub struct Injection {
    pub name: String,
    pub credential: Credential,
    /// Entries of a host list.
    pub hosts: Vec<String>,
    pub values: Vec<SecretValue>,
    /// For code, as are the files, once `values` are replaced in them.
    pub variables: Vec<(String, String)>,
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
}

impl Policy {
    /// Adds the whole credential to `gathered`, or nothing of it but the reason.
    pub(super) fn gather_injected(&self, injected: &Injected, gathered: &mut Gathered) {
        let Injected { name, origin, credential } = injected;
        let mut own = Gathered::default();
        self.gather_credential(credential, &mut own);
        gathered.secrets.append(&mut own.secrets);
        gathered.withheld.append(&mut own.withheld);
        match self.values_to_replace(credential, &own) {
            Ok(values) => {
                own.hosts.extend(endpoints(credential, &own));
                let hosts = credential.hosts.iter().chain(&own.hosts).cloned().collect();
                gathered.hosts.append(&mut own.hosts);
                let (name, credential, Gathered { variables, home_files, .. }) =
                    (name.clone(), credential.clone(), own);
                gathered.injections.push(Injection { name, credential, hosts, values, variables, home_files });
            }
            Err(reason) => {
                let reason = format!("of credentials.inject in {origin} was left out: {reason}");
                gathered.withheld.push(Refusal::new(format!("{name:?}"), reason));
            }
        }
    }

    fn values_to_replace(&self, credential: &Credential, own: &Gathered) -> Result<Vec<SecretValue>, String> {
        let is_exposed = |real: &Option<PathBuf>| real.as_ref().is_none_or(|real| self.check_read(real).is_ok());
        if let Some((path, _)) = own.sources.iter().find(|(_, real)| is_exposed(real)) {
            return Err(format!("code can read {} itself; move it, or narrow filesystem.read", self.shown(path)));
        }
        if let Some(path) = own.readable.first() {
            return Err(format!("{} is not below ~, so no copy can take its place", path.display()));
        }
        let too_short = |what: String| format!("{what} has under {SHORTEST_SECRET} bytes, too few to replace safely");
        let mut found = Vec::new();
        for (name, value) in &own.variables {
            if credential.variables.iter().any(|pattern| names_variable(pattern, name)) {
                check_sendable(&format!("${name}"), value)?;
                // A value that was pasted or read from a file may end in a line break.
                let value = value.trim().to_owned();
                if value.len() < SHORTEST_SECRET {
                    return Err(too_short(format!("${name}")) + "; if it is no secret, move it to `settings`");
                }
                found.push(SecretValue { name: name.clone(), written: value.clone(), sent: value });
            }
        }
        for (place, content) in &own.home_files {
            let file = format!("~/{}", place.display());
            let text = str::from_utf8(content).ok().filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| format!("{file} is not UTF-8 text, so its secrets cannot be replaced"))?;
            check_sendable(&file, text)?;
            for value in values::to_replace(text.trim_start_matches('\u{feff}'), credential) {
                if value.sent.len() >= SHORTEST_SECRET {
                    found.push(value);
                } else if !credential.secret_keys.is_empty() && !value.sent.is_empty() {
                    return Err(too_short(format!("a secret in {file}")));
                }
            }
        }
        if found.is_empty() {
            let variables = credential.variables.iter().map(|name| format!("${name}"));
            let places: Vec<_> = variables.chain(credential.files.iter().cloned()).collect();
            return Err(format!("its variables and files give no value ({})", places.join(", ")));
        }
        Ok(found)
    }
}

fn check_sendable(place: &str, text: &str) -> Result<(), String> {
    // The second is `-----BEGIN` in Base64, as a kubeconfig has its keys.
    if text.contains("PRIVATE KEY-----") || text.contains("LS0tLS1CRUdJTi") {
        return Err(format!("{place} holds a private key or client certificate, which no header carries"));
    }
    Ok(())
}

/// The hosts to which the user's own settings point the tool.
fn endpoints(credential: &Credential, own: &Gathered) -> Vec<String> {
    let is_endpoint = |name: &str| credential.endpoints.iter().any(|pattern| names_variable(pattern, name));
    let of_variables = own.variables.iter().filter(|(name, _)| is_endpoint(name)).filter_map(|(_, value)| {
        values::host_of(&if value.contains("://") { value.clone() } else { format!("https://{value}") })
    });
    let texts = own.home_files.iter().map(|(_, content)| String::from_utf8_lossy(content));
    of_variables.chain(texts.flat_map(|text| values::hosts(&text, &credential.endpoints))).collect()
}
