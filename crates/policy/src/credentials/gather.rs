//! Reads what the granted credentials name from the user's environment and files.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::{Credential, Injection, values};
use crate::environment::names_variable;
use crate::links::Links;
use crate::{Policy, Refusal};

const MAX_FILE_MIB: u64 = 4;
/// For one entry of `files`.
const MAX_FILES: usize = 256;

#[derive(Default)]
pub struct Gathered {
    pub variables: Vec<(String, String)>,
    /// Paths below the home folder, with their content.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    /// Files that have no place in the home folder, and are read where they are.
    pub readable: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// Entries for `network.allow`.
    pub hosts: Vec<String>,
    pub secrets: Vec<String>,
    /// What exists but was left out.
    pub withheld: Vec<Refusal>,
    pub injections: Vec<Injection>,
    /// Each file that was read, with its real path unless code can have had a hand in it.
    pub(super) sources: Vec<(PathBuf, Option<PathBuf>)>,
}

impl Policy {
    pub fn gather_credentials(&self) -> Gathered {
        let mut gathered = Gathered::default();
        self.credentials.iter().for_each(|(_, credential)| self.gather_credential(credential, &mut gathered));
        self.injected.iter().for_each(|injected| self.gather_injected(injected, &mut gathered));
        gathered
    }

    /// The values of all granted and injected credentials, for redaction.
    pub fn credential_secrets(&self) -> Vec<String> {
        let mut gathered = Gathered::default();
        self.all_credentials().for_each(|credential| self.gather_credential(credential, &mut gathered));
        gathered.secrets
    }

    /// The hosts that the definitions of granted and injected credentials list.
    pub(crate) fn credential_hosts(&self) -> impl Iterator<Item = &String> {
        self.all_credentials().flat_map(|credential| &credential.hosts)
    }

    fn all_credentials(&self) -> impl Iterator<Item = &Credential> {
        let granted = self.credentials.iter().map(|(_, credential)| credential);
        granted.chain(self.injected.iter().map(|injected| &injected.credential))
    }

    pub(super) fn gather_credential(&self, credential: &Credential, gathered: &mut Gathered) {
        self.gather_variables(credential, gathered);
        credential.files.iter().for_each(|file| self.gather_files(credential, file, gathered));
        gathered.sockets.extend(credential.sockets.iter().filter_map(|socket| self.socket(socket)));
    }

    /// The real path, if it exists, no rule hides it and confined code can have had no hand in where it leads.
    pub fn trusted_path(&self, path: &Path) -> Option<PathBuf> {
        let real = Links::default().follow(&self.root.join(path), |folder| self.is_untrusted_ground(folder))?;
        let is_denied = self.rule_against_reading(path).or(self.rule_against_reading(&real)).is_some();
        (real.exists() && !self.is_untrusted_ground(&real) && !is_denied).then_some(real)
    }

    fn gather_variables(&self, credential: &Credential, gathered: &mut Gathered) {
        for (name, value) in self.host.variables() {
            let is_among = |patterns: &[String]| patterns.iter().any(|pattern| names_variable(pattern, name));
            if is_among(&credential.variables) {
                gathered.secrets.push(value.to_owned());
            } else if !is_among(&credential.settings) {
                continue;
            }
            if self.deny_variables.iter().any(|denied| denied == name) {
                gathered.withheld.push(Refusal::new(name, "is granted, but Claude Code's sandbox settings deny it"));
            } else {
                gathered.variables.push((name.to_owned(), value.to_owned()));
            }
        }
    }

    fn gather_files(&self, credential: &Credential, entry: &str, gathered: &mut Gathered) {
        let is_plain = |place: &&Path| place.components().all(|part| matches!(part, Component::Normal(_)));
        let mut place = entry.strip_prefix("~/").map(Path::new).filter(is_plain);
        let moves = credential.moved_by.iter().filter_map(|(name, usual)| {
            Some((name, self.host.variable(name)?, Path::new(entry).strip_prefix(usual).ok()?))
        });
        let sources: Vec<_> = match moves.min_by_key(|(.., rest)| rest.as_os_str().len()) {
            None => vec![self.host.expand(entry, &self.root)],
            Some((name, value, rest)) => {
                // Several files cannot share one place.
                if value.contains(':') {
                    place = None;
                    gathered.variables.push((name.clone(), value.to_owned()));
                }
                let moved = |path| self.host.expand(path, &self.root).components().chain(rest.components()).collect();
                value.split(':').filter(|path| !path.is_empty()).map(moved).collect()
            }
        };
        for source in &sources {
            let walk = ignore::WalkBuilder::new(source).standard_filters(false).build();
            for (count, file) in walk.flatten().filter(|found| found.path().is_file()).enumerate() {
                if count == MAX_FILES {
                    let reason = format!("holds more than {MAX_FILES} files; name fewer in credentials.define");
                    gathered.withheld.push(self.refusal(source, reason));
                    break;
                }
                let below = file.path().strip_prefix(source).unwrap_or(Path::new(""));
                let place = place.map(|place| place.components().chain(below.components()).collect());
                if let Err(reason) = self.gather_file(credential, file.path(), place, gathered) {
                    gathered.withheld.push(self.refusal(file.path(), format!("is granted, but {reason}")));
                }
            }
        }
    }

    fn gather_file(
        &self,
        credential: &Credential,
        path: &Path,
        place: Option<PathBuf>,
        gathered: &mut Gathered,
    ) -> Result<(), String> {
        if let Some(rule) = self.rule_against_reading(path) {
            return Err(format!("{rule} denies it"));
        }
        let trusted = self.trusted_path(path);
        let file = match &trusted {
            Some(real) => std::fs::File::open(real).map_err(|cause| format!("it cannot be read: {cause}"))?,
            // Code may have made this file, so it is worth no more than what code can read by itself.
            None => self.open(path).map_err(|_| "it leads to a place that code may not read")?.file,
        };
        let mut content = Vec::new();
        let limit = MAX_FILE_MIB << 20;
        file.take(limit + 1).read_to_end(&mut content).map_err(|cause| format!("it cannot be read: {cause}"))?;
        if content.len() as u64 > limit {
            return Err(format!("it is larger than {MAX_FILE_MIB} MiB"));
        }
        let text = encoding_rs::UTF_8.decode(&content).0;
        gathered.secrets.extend(values::secrets(&text, credential));
        if trusted.is_some() {
            gathered.hosts.extend(values::hosts(&text, &credential.host_keys));
        }
        gathered.sources.push((path.to_owned(), trusted.clone()));
        match place {
            Some(place) => gathered.home_files.push((place, content)),
            None => gathered.readable.extend(trusted),
        }
        Ok(())
    }

    /// An entry is a path, which may start with `$NAME` for a variable that holds a path or a `unix://` URL.
    fn socket(&self, entry: &str) -> Option<PathBuf> {
        let (first, rest) = entry.split_at(entry.find('/').unwrap_or(entry.len()));
        let first = first.strip_prefix('$').map_or(Some(first), |name| self.host.variable(name))?;
        let path = format!("{first}{rest}");
        let path = self.host.expand(path.strip_prefix("unix://").unwrap_or(&path), &self.root);
        self.trusted_path(&path).map(|_| path)
    }
}
