//! Private keys in PEM armour (RFC 7468), which span lines.
//!
//! Keys turn up indented in YAML, quoted in code, prefixed by `diff` or `cat -n`, and with `\n` spelled out in JSON.
//! So after a BEGIN line only the Base64 is replaced, and the first line without any ends the key. Code that merely
//! mentions the BEGIN line is left alone.

use std::ops::Range;

use memchr::memmem;

use super::Secret;

/// Encoders wrap at 64 to 76 characters.
const FULL_LINE: usize = 40;
const HEADERS: [&str; 5] = ["Proc-Type:", "DEK-Info:", "Version:", "Comment:", "Charset:"];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum KeyScanner {
    #[default]
    Outside,
    AfterBegin,
    InBody,
}

impl KeyScanner {
    pub(super) fn scan(&mut self, text: &str, secrets: &mut Vec<Secret>) {
        let mut at = 0;
        while at < text.len() {
            if *self == Self::Outside {
                let Some(length) = through_begin_line(&text[at..]) else { return };
                at += length;
                *self = Self::AfterBegin;
            }
            let (line, taken) = next_line(&text[at..]);
            if let Some(span) = self.key_material(line) {
                secrets.push(Secret {
                    clue: at + span.start,
                    span: at + span.start..at + span.end,
                    kind: "private-key",
                });
                *self = Self::InBody;
            } else if line.contains(char::is_alphabetic) && !HEADERS.iter().any(|header| line.contains(header)) {
                *self = Self::Outside;
            }
            at += taken;
            if text[at..].starts_with("-----") {
                *self = Self::Outside;
            }
        }
    }

    fn key_material(self, line: &str) -> Option<Range<usize>> {
        let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/=".contains(letter);
        let runs = || line.split(|letter| !is_base64(letter)).filter(|run| run.len() > 1);
        let offset = |run: &str| run.as_ptr().addr() - line.as_ptr().addr();
        let last = runs().next_back()?;
        let is_alone = runs().count() == 1 && !line.contains(['(', ')', '_', '.']);
        let is_word = last.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        let is_line_number = last.len() < 8 && last.bytes().all(|byte| byte.is_ascii_digit());
        let is_short_line = (is_alone || self == Self::InBody) && (!is_word || last.len() >= 16) && !is_line_number;
        let first = runs().find(|run| run.len() >= FULL_LINE).or(is_short_line.then_some(last))?;
        Some(offset(first)..offset(last) + last.len())
    }
}

/// The length of `text` up to the end of its first line that begins a private key.
fn through_begin_line(text: &str) -> Option<usize> {
    memmem::find_iter(text.as_bytes(), "PRIVATE KEY").find_map(|at| {
        let rest = &text[at + "PRIVATE KEY".len()..];
        let rest = rest.strip_prefix(" BLOCK").unwrap_or(rest).strip_prefix("-----")?;
        let label = text[..at].trim_end_matches(|letter: char| letter.is_ascii_uppercase() || " 2".contains(letter));
        (label.ends_with("-----") && text[label.len()..].starts_with("BEGIN ")).then_some(text.len() - rest.len())
    })
}

/// The text before the next line break, real or spelled out, or before the next armour line; and how much to skip.
fn next_line(text: &str) -> (&str, usize) {
    for at in 0..text.len() {
        match text.as_bytes()[at..] {
            [b'\n' | b'\r', ..] => return (&text[..at], at + 1),
            [b'\\', b'n' | b'r', ..] => return (&text[..at], at + 2),
            [b'-', b'-', b'-', b'-', b'-', ..] => return (&text[..at], at),
            _ => {}
        }
    }
    (text, text.len())
}
