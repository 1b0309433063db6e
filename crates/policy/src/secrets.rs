//! Which files and folders usually hold secrets: env files, and the lists in `policy/secrets.toml`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::secret_files::holds_a_secret;
use super::{Policy, wildcard};

const ENV_EXAMPLES: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "schema"];
/// What editors and people add to the name of a copy.
const COPY_ENDINGS: [&str; 8] = ["bak", "backup", "old", "orig", "save", "swp", "swo", "local"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    home: Vec<PathBuf>,
    public_folders: Vec<String>,
    files: Vec<SecretKind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretKind {
    names: Vec<String>,
    holds: Option<String>,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policy/secrets.toml")).expect("the embedded file is tested")
});

impl SecretKind {
    fn matches_content(&self, content: &[u8]) -> bool {
        let compile = |holds| RegexBuilder::new(holds).unicode(false).build().expect("the embedded file is tested");
        self.holds.as_ref().is_none_or(|holds| self.compiled.get_or_init(|| compile(holds)).is_match(content))
    }
}

fn kinds_named(name: &OsStr) -> impl Iterator<Item = &'static SecretKind> {
    let name = name.to_string_lossy().trim_matches(['#', '~']).to_ascii_lowercase();
    KNOWN.files.iter().filter(move |kind| kind.names.iter().any(|pattern| wildcard::matches(pattern, &name)))
}

pub(crate) fn is_secret_name(name: &OsStr) -> bool {
    kinds_named(name).next().is_some()
}

/// As [`is_secret_name`], outside installed packages.
pub(crate) fn has_secret_name(path: &Path) -> bool {
    path.file_name().is_some_and(is_secret_name)
        && !path.iter().any(|part| KNOWN.public_folders.iter().any(|public| part == public.as_str()))
}

/// Whether a file with this name and content is a secret.
pub(crate) fn is_secret(name: &OsStr, content: &[u8]) -> bool {
    !content.is_empty() && kinds_named(name).any(|kind| kind.matches_content(content))
}

/// How a name says that it is an env file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EnvName {
    /// `.env` or `.env.*`, which counts for a folder too.
    Usual,
    /// Such as `prod.env`, `.env-prod` or an editor's `#.env#`, which counts only for a file.
    Other,
}

pub(crate) fn env_name(name: &OsStr) -> Option<EnvName> {
    let bytes = name.as_encoded_bytes();
    bytes.windows(4).find(|four| four.eq_ignore_ascii_case(b".env"))?;
    let name = name.to_string_lossy().to_ascii_lowercase();
    if name.split(|letter: char| !letter.is_alphanumeric()).any(|word| ENV_EXAMPLES.contains(&word)) {
        return None;
    }
    if name == ".env" || name.starts_with(".env.") {
        return Some(EnvName::Usual);
    }
    let (before, after) = name.trim_end_matches(['#', '~']).rsplit_once(".env")?;
    let is_variant = before.trim_matches(['#', '.']).is_empty() && !after.starts_with(char::is_alphabetic);
    let is_copy = after.strip_prefix('.').is_some_and(|ending| COPY_ENDINGS.contains(&ending));
    // Go's toolchain, which a project may hold, keeps its public defaults in `go.env`.
    ((after.is_empty() || is_variant || is_copy) && name != "go.env").then_some(EnvName::Other)
}

impl Policy {
    /// Whether a grant of this real path would give code a secret's usual place, or a folder with a secret near its top.
    pub fn exposes_secrets(&self, path: &Path) -> bool {
        let mut places = KNOWN.home.iter().map(|place| self.host.home.join(place));
        places.any(|place| place.starts_with(path) || path.starts_with(&place))
            || has_secret_name(path)
            || path.iter().any(|part| env_name(part).is_some())
            || ["/proc", "/run/secrets", "/var/run/secrets"].iter().any(|top| path.starts_with(top))
            || (!path.starts_with(&self.root) && path.is_dir() && holds_a_secret(path))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn env_files_are_known_by_every_usual_spelling() {
        let is_env = |name: &str| env_name(name.as_ref()).is_some();
        for name in ".env .ENV.prod .env~ #.env# #.env.local# prod.env prod.env~ prod.env.bak .env-prod .env_old .env2 \
                     ..env.swp .prod.env.swp .#.env"
            .split(' ')
        {
            assert!(is_env(name), "{name}");
        }
        for name in ".env.example .env-sample example.env env.js environment.yml .envrc vite.env.d.ts go.env".split(' ')
        {
            assert!(!is_env(name), "{name}");
        }
        assert_eq!(env_name(OsStr::from_bytes(b".env.caf\xe9")), Some(EnvName::Usual));
    }

    #[test]
    fn a_name_that_public_files_share_is_judged_by_its_content() {
        for (name, secret, public) in [
            ("server.PEM", "-----BEGIN EC PRIVATE KEY-----", "-----BEGIN CERTIFICATE-----"),
            (".npmrc", "//r.example.com/:_authToken=abc", "//r.example.com/:_authToken=${NPM_TOKEN}"),
            ("service-account.json", r#"{"private_key": "a"}"#, r#"{"kind": "ServiceAccount"}"#),
            ("credentials", "aws_secret_access_key = a", "see the wiki"),
            ("prod.tfstate~", "{}", ""),
        ] {
            assert!(is_secret(name.as_ref(), secret.as_bytes()), "{name}");
            assert!(!is_secret(name.as_ref(), public.as_bytes()), "{name}");
        }
        assert!(has_secret_name(Path::new("/p/tls.key")) && !has_secret_name(Path::new("/p/node_modules/a/tls.key")));
    }
}
