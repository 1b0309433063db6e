//! Takes credentials out of the settings files that tools need: git's, cargo's, pip's and the like.

#[cfg(test)]
mod tests;

use std::path::Path;

use ctxbox_sandbox::nofollow;

use super::settings::KNOWN;
use super::sources::text_of;

/// The file without its credentials, or `None` if it has none. One that cannot be checked comes back empty.
pub(super) fn clean_copy(path: &Path) -> Option<String> {
    match nofollow::open_file(path).and_then(text_of) {
        Ok(text) => Some(Scrubbed::of(path, &text, |_| false)).filter(|clean| clean.had_credentials).map(|it| it.text),
        Err(_) => {
            let is_closed = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
            path.symlink_metadata().map_or_else(is_closed, |found| found.is_file()).then(String::new)
        }
    }
}

#[derive(Default)]
pub(super) struct Scrubbed {
    pub text: String,
    pub had_credentials: bool,
    /// Each key that is no credential, with its value. The unwanted ones are here too.
    pub values: Vec<(String, String)>,
}

impl Scrubbed {
    /// Also leaves out the keys that are `unwanted`.
    pub fn of(path: &Path, text: &str, unwanted: impl Fn(&str) -> bool) -> Self {
        let by_line = Self::by_line(text, &unwanted);
        let is_toml = path.extension().is_some_and(|extension| extension == "toml");
        let Some(mut table) = is_toml.then(|| text.parse::<toml::Table>().ok()).flatten() else { return by_line };
        // A TOML value can span lines, or share one with a token. Only the lines show a token in a comment.
        let mut clean = Self { had_credentials: by_line.had_credentials, ..Self::default() };
        table.retain(|key, value| clean.keeps(key, value, &unwanted));
        Self { text: table.to_string(), ..clean }
    }

    fn keeps(&mut self, key: &str, value: &mut toml::Value, unwanted: &impl Fn(&str) -> bool) -> bool {
        match value {
            toml::Value::Table(table) => table.retain(|key, value| self.keeps(key, value, unwanted)),
            toml::Value::Array(items) => items.retain_mut(|item| self.keeps(key, item, unwanted)),
            toml::Value::Boolean(_) => {}
            _ if is_secret_name(key) => {
                self.had_credentials = true;
                return false;
            }
            toml::Value::String(text) => {
                let clean = without_credentials(key, text);
                self.had_credentials |= clean != *text;
                self.values.push((key.to_owned(), clean.clone()));
                *text = clean;
            }
            _ => {}
        }
        value.is_table() || !unwanted(key)
    }

    /// For INI, YAML and the like.
    fn by_line(text: &str, unwanted: &impl Fn(&str) -> bool) -> Self {
        let without = without_url_credentials(text);
        let mut clean = Self { had_credentials: without != text, ..Self::default() };
        let mut lines = without.split_inclusive('\n').peekable();
        while let Some(first) = lines.next() {
            let mut setting = first.to_owned();
            // In YAML an equals sign is no key's, and may end a value in Base64.
            let is_yaml = |line: &str| line.contains(": ") || line.trim_end().ends_with(':');
            let has_key = |line: &str| keys(line).next().is_some() && (is_yaml(line) || !is_yaml(first));
            let is_continued = |so_far: &str, next: &str| {
                so_far.trim_end().ends_with('\\') || (indent(next) > indent(first) && has_key(first) && !has_key(next))
            };
            while let Some(next) = lines.next_if(|next| is_continued(&setting, next)) {
                setting += next;
            }
            clean.add(&setting, unwanted);
        }
        clean
    }

    fn add(&mut self, setting: &str, unwanted: &impl Fn(&str) -> bool) {
        let (key, value) = keys(setting).next().unwrap_or_default();
        let (start, value) = setting.split_at(setting.len() - value.len());
        let value = without_credentials(key, value);
        let clean = start.to_owned() + &value;
        // With no value, the key heads a YAML table, such as that of a scope called `auth0`.
        let is_secret = keys(&clean).any(|(key, value)| is_secret_name(key) && !value.trim().is_empty());
        self.had_credentials |= is_secret || clean != setting;
        if is_secret || setting.trim_start().starts_with(['#', ';']) {
            return;
        }
        self.values.push((key.to_owned(), value.trim().trim_matches(['"', '\'']).to_owned()));
        if !unwanted(key) {
            self.text += &clean;
        }
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Each key in `key = value`, `key: value` or `key "value"`, with all that follows it. A line can have several, as in
/// an inline table. Of npm's `@scope:registry` and `//host/:_authToken`, the key is the last word.
fn keys(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    text.match_indices(['=', ':', ' ']).filter_map(move |(at, sign)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let before = before.trim_end().trim_end_matches(['"', '\'']);
        let key = &before[before.trim_end_matches(is_in_name).len()..];
        // Yarn needs no quotes around a value.
        let starts_with_secret = || !before.trim_start().contains([' ', '=']) && is_secret_name(key);
        let separates = match sign {
            ":" => after.is_empty() || after.starts_with(char::is_whitespace),
            " " => (after.starts_with('"') || starts_with_secret()) && !text.trim_start().starts_with('['),
            _ => true,
        };
        (separates && !key.is_empty()).then_some((key, after))
    })
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = KNOWN.harmless_words.iter().fold(name.to_ascii_lowercase(), |name, word| name.replace(word, " "));
    KNOWN.secret_words.iter().any(|word| name.contains(word))
}

/// The value of a key or a variable, less the credentials in its URLs.
pub(super) fn without_credentials(key: &str, value: &str) -> String {
    let value = without_url_credentials(value);
    // A proxy needs no scheme: `user:password@host:8080`.
    let Some((before, host)) = value.rsplit_once('@').filter(|_| key.to_ascii_lowercase().ends_with("proxy")) else {
        return value;
    };
    let lead = before.len() - before.trim_start_matches([' ', '\t', '"', '\'']).len();
    format!("{}{host}", &before[..before.find("://").map_or(lead, |at| at + 3)])
}

pub(super) fn without_url_credentials(text: &str) -> String {
    let (mut clean, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find("://") {
        let (before, after) = rest.split_at(at + 3);
        clean += before;
        let authority = after.split(['/', ' ', '"', '\n']).next().unwrap_or_default();
        // An SSH user name is no secret, where an HTTP one is often the token itself.
        let is_secret = |userinfo: &&str| userinfo.contains(':') || !before.ends_with("ssh://");
        let userinfo = authority.rsplit_once('@').map(|(userinfo, _)| userinfo).filter(is_secret);
        rest = &after[userinfo.map_or(0, |userinfo| userinfo.len() + 1)..];
        let url = rest.split([' ', '"', '\'', ',', '|', '\r', '\n']).next().unwrap_or_default();
        if let Some((address, query)) = url.split_once('?')
            && keys(query).any(|(key, _)| is_secret_name(key))
        {
            clean += address;
            rest = &rest[url.len()..];
        }
    }
    clean + rest
}
