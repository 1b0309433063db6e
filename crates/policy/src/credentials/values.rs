//! Finds the values in a credential file without knowing its format.
//!
//! JSON, YAML, TOML, INI and dotenv files all write `key: value` or `key = value`, as does the JSON inside gcloud's
//! database. Any other line is taken as bare words, as in a token file or a `.netrc`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::{Credential, SecretValue};

/// A shorter part of a value is more likely a user name or a port than a secret.
const SHORTEST_PART: usize = 8;
const PART_SEPARATORS: [char; 6] = [' ', '\t', ':', '@', ',', '"'];
const NOT_SECRET: [&str; 3] = ["password", "localhost", "username"];

const KEY_PATTERN: &str = r#"([A-Za-z0-9_.-]+)["']?[ \t]*[:=]"#;
const QUOTED: &str = r#""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"#;
const BARE: &str = r"[^ \t\r\n{\[][^\r\n]*";

static PAIR: LazyLock<Regex> = LazyLock::new(|| fixed(&format!(r"{KEY_PATTERN}[ \t]*({QUOTED}|{BARE})")));
static KEY: LazyLock<Regex> = LazyLock::new(|| fixed(KEY_PATTERN));
/// What follows a key. JSON and YAML may have it on the next line.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    fixed(&format!(r"\A(?:[ \t]*({QUOTED}|{BARE})|\s*\n[ \t]+({QUOTED}|[^\s:={{\[]+)[ \t,]*(?mR:$))"))
});

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

pub fn secrets(text: &str, credential: &Credential) -> Vec<String> {
    if !credential.secret_keys.is_empty() {
        return values_of(text, &credential.secret_keys).map(|(_, value)| value).collect();
    }
    let mut secrets = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let mut values: Vec<_> = PAIR.captures_iter(line).flat_map(|pair| spellings(&pair[2])).collect();
        // The padding of a bare Base64 value looks like an assignment.
        let is_structure = line.ends_with([':', '{', '[']) || line.starts_with('[');
        if !is_structure && values.iter().all(|value| value == "=") {
            values = spellings(line.trim_start_matches("- ").trim_end_matches(','));
        }
        let parts = values.iter().flat_map(|value| value.split(PART_SEPARATORS));
        let parts: Vec<_> = parts.filter(|part| part.len() >= SHORTEST_PART).map(str::to_owned).collect();
        secrets.extend(values.into_iter().chain(parts));
    }
    let is_host = |value: &str| credential.hosts.iter().any(|host| host.split(':').next() == Some(value));
    secrets.retain(|value| !NOT_SECRET.contains(&value.as_str()) && !is_host(value));
    secrets
}

/// The secrets to put stand-ins for. Of a line such as `login me password X`, that is `X`: the rest must stay readable.
pub fn to_replace(text: &str, credential: &Credential) -> Vec<SecretValue> {
    // A setting that is commented out may hold a secret that is still good.
    let settings =
        text.lines().map(|line| if PAIR.is_match(line) { line.trim_start_matches(['#', ' ']) } else { line });
    let text =
        &if credential.secret_keys.is_empty() { settings.collect::<Vec<_>>().join("\n") } else { text.to_owned() };
    let all: HashSet<_> = secrets(text, credential).into_iter().collect();
    let names: HashMap<_, _> = values_of(text, &credential.secret_keys).map(|(name, value)| (value, name)).collect();
    let has_secret_part = |value: &str| value.split(PART_SEPARATORS).any(|part| part != value && all.contains(part));
    let value = |written: &String| {
        let unescaped = serde_json::from_str(&format!("\"{written}\"")).ok().filter(|read| all.contains(read));
        let name = names.get(written).copied().unwrap_or_default().to_owned();
        SecretValue { name, written: written.clone(), sent: unescaped.unwrap_or_else(|| written.clone()) }
    };
    all.iter().filter(|value| !has_secret_part(value)).map(value).collect()
}

/// The hosts of the URLs under `keys`.
pub fn hosts(text: &str, keys: &[String]) -> Vec<String> {
    let text: String = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect();
    values_of(&text, keys).filter_map(|(_, value)| host_of(&value)).collect()
}

pub fn host_of(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

/// Each spelling of each value under one of `keys`, with that key.
fn values_of<'a>(text: &'a str, keys: &'a [String]) -> impl Iterator<Item = (&'a str, String)> {
    let found = KEY.captures_iter(text).filter_map(|key| {
        let name = keys.iter().find(|name| name.eq_ignore_ascii_case(&key[1]))?;
        let value = VALUE.captures(&text[key.get_match().end()..])?;
        Some((name.as_str(), spellings(value.get(1).or(value.get(2))?.as_str())))
    });
    found.flat_map(|(name, values)| values.into_iter().map(move |value| (name, value)))
}

/// A value as the file has it, and as a program that read the file would print it.
fn spellings(written: &str) -> Vec<String> {
    let unquoted = ['"', '\''].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
    let (raw, read) = match unquoted {
        Some(inner) => (inner, serde_json::from_str(written).unwrap_or_else(|_| inner.to_owned())),
        None => (written.trim_end(), written.split(" #").next().unwrap_or(written).trim_end().to_owned()),
    };
    let mut both = vec![raw.to_owned(), read];
    both.dedup();
    both
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::credentials::built_in;

    #[test]
    fn a_built_in_grant_takes_only_its_secret_keys() {
        let gh = "github.com:\r\n    user: octocat\r\n    oauth_token: plain-value-1 # mine\r\n";
        assert_eq!(secrets(gh, &built_in()["gh"]), ["plain-value-1 # mine", "plain-value-1"]);
        let aws = "[default]\nregion = eu-west-1\nAWS_SECRET_ACCESS_KEY=a/b+c=\n";
        assert_eq!(secrets(aws, &built_in()["aws"]), ["a/b+c="]);
        let database = "\0\u{1}me{\"account\":\"me\",\"refresh_token\":\"1\\/\\/abcdef\",\"type\":\"user\"}\0";
        assert_eq!(secrets(database, &built_in()["gcloud"]), ["1\\/\\/abcdef", "1//abcdef"]);
    }

    #[test]
    fn with_no_keys_named_a_value_is_found_in_any_format() {
        let credential = Credential { hosts: vec!["api.example.com".into()], ..Credential::default() };
        for text in [
            "c2VjcmV0dmFsdWU=\n",
            "{\n  \"account\": {\n    \"key\": \"c2VjcmV0dmFsdWU=\"\n  }\n}",
            "[account]\nkey = 'c2VjcmV0dmFsdWU='",
            "export KEY=c2VjcmV0dmFsdWU=",
            "keys:\n  - c2VjcmV0dmFsdWU=",
            "machine api.example.com login me password c2VjcmV0dmFsdWU=",
            "api.example.com:5432:db:me:c2VjcmV0dmFsdWU=",
            "https://me:c2VjcmV0dmFsdWU=@api.example.com",
        ] {
            let found = secrets(text, &credential);
            assert!(found.iter().any(|secret| secret == "c2VjcmV0dmFsdWU="), "{text}: {found:?}");
            assert!(!found.iter().any(|secret| ["account", "password", "api.example.com"].contains(&&**secret)));
        }
    }

    #[test]
    fn a_secret_is_found_after_a_bare_value_and_on_the_next_line() {
        let cache = r#"{"expiresIn": 3600, "refreshToken": "first-value"}"#;
        assert_eq!(secrets(cache, &built_in()["aws"]), ["first-value"]);
        assert_eq!(secrets("a:\r\n  oauth_token:\r\n    next-line\r\n", &built_in()["gh"]), ["next-line"]);
        assert!(secrets("a:\n  oauth_token:\n  user: octocat\n", &built_in()["gh"]).is_empty());
    }

    #[test]
    fn a_stand_in_takes_the_place_of_the_secret_and_not_of_its_line() {
        let replaced = |text| {
            let mut values: Vec<_> =
                to_replace(text, &Credential::default()).into_iter().map(|one| [one.written, one.sent]).collect();
            values.sort();
            values
        };
        assert_eq!(replaced("machine a.test login me password s3cr3t-value"), [["s3cr3t-value"; 2]]);
        assert_eq!(replaced("# the production key\n# old = earlier-value\n"), [["earlier-value"; 2]]);
        assert_eq!(replaced(r#"{"key": "abc\/defgh"}"#), [["abc/defgh"; 2], ["abc\\/defgh", "abc/defgh"]]);
    }

    #[test]
    fn a_kubeconfig_gives_its_clusters_as_hosts() {
        let config = "clusters:\n- cluster:\n    server: https://k8s.example.com\n- cluster:\n    \
                      server: \"https://127.0.0.1:6443\"\n#   server: https://old.example.com\n";
        assert_eq!(hosts(config, &built_in()["kubectl"].host_keys), ["k8s.example.com:443", "127.0.0.1:6443"]);
    }
}
