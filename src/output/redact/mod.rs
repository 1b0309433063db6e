//! Replaces secrets with a marker such as `[redacted:github-token]`.
//!
//! Only well-known formats and the exact values that the caller names are replaced: a guess from entropy or from a
//! variable's name would mangle code, hashes and documentation. No line break is added or removed, so line numbers
//! hold.

mod formats;
mod private_key;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use memchr::memmem;

use private_key::KeyScanner;

/// Shorter values occur in ordinary text by chance.
const SHORTEST_EXACT_SECRET: usize = 6;

#[derive(Clone, Default)]
pub struct Redactor {
    exact_secrets: Vec<String>,
}

struct Secret {
    /// Where the text that gives the secret away begins, such as the `://` before a password.
    clue: usize,
    span: Range<usize>,
    kind: &'static str,
}

/// What carries over from one piece of a stream to the next.
#[derive(Clone, Default)]
pub(super) struct Progress {
    key: KeyScanner,
}

impl Redactor {
    /// Knows the values that the policy's credentials hold, besides the usual formats.
    pub fn of(policy: &ctxbox_policy::Policy) -> Self {
        Self::new(policy.credential_secrets())
    }

    /// Each line of a value is matched by itself, as streams are redacted in whole lines.
    pub fn new(exact_secrets: Vec<String>) -> Self {
        let lines = exact_secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
        Self { exact_secrets: lines.filter(|line| line.len() >= SHORTEST_EXACT_SECRET).map(String::from).collect() }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let secrets = self.find(text, &mut Progress::default());
        if secrets.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut out = String::with_capacity(text.len());
        replace(text, &secrets, &mut out);
        Cow::Owned(out)
    }

    /// Redacts a piece of a stream that ends where no secret is cut in two.
    pub(super) fn redact_piece(&self, text: &str, progress: &mut Progress, out: &mut String) {
        replace(text, &self.find(text, progress), out);
    }

    /// A place at or near `wanted` where `text` can be cut without parting a secret from its clue or from itself.
    pub(super) fn safe_cut(&self, text: &str, wanted: usize, progress: &Progress) -> usize {
        let wanted = text.floor_char_boundary(wanted);
        let secrets = self.find(text, &mut progress.clone());
        match secrets.iter().find(|secret| secret.clue < wanted && wanted < secret.span.end) {
            Some(secret) if secret.clue > 0 => secret.clue,
            Some(secret) => secret.span.end,
            None => wanted,
        }
    }

    fn find(&self, text: &str, progress: &mut Progress) -> Vec<Secret> {
        let mut secrets = Vec::new();
        progress.key.scan(text, &mut secrets);
        formats::scan(text, &mut secrets);
        for exact in &self.exact_secrets {
            let starts = memmem::find_iter(text.as_bytes(), exact);
            secrets.extend(starts.map(|at| Secret { clue: at, span: at..at + exact.len(), kind: "secret" }));
        }
        secrets.sort_by_key(|secret| secret.span.start);
        secrets
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redactor").finish_non_exhaustive()
    }
}

fn replace(text: &str, secrets: &[Secret], out: &mut String) {
    let mut done = 0;
    for secret in secrets {
        if secret.span.start >= done {
            out.extend([&text[done..secret.span.start], "[redacted:", secret.kind, "]"]);
        }
        done = done.max(secret.span.end);
    }
    out.push_str(&text[done..]);
}

#[cfg(test)]
mod tests;
