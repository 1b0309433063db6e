//! Paths as Seatbelt's filters. Whatever a path holds, it stays inside one string.

use std::path::Path;

use super::ProfileError;

/// `sandbox-exec` rejects a string of more than 1,025 bytes (srt).
const MAX_STRING_BYTES: usize = 1_000;

/// The letters outside ASCII that Unicode's case folding, which APFS applies to names, turns into ASCII ones.
const FOLDED: [(&str, char); 11] = [
    ("k", '\u{212a}'),
    ("s", 'ſ'),
    ("ss", 'ß'),
    ("ss", 'ẞ'),
    ("st", 'ﬅ'),
    ("st", 'ﬆ'),
    ("ff", 'ﬀ'),
    ("fi", 'ﬁ'),
    ("fl", 'ﬂ'),
    ("ffi", 'ﬃ'),
    ("ffl", 'ﬄ'),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extent {
    Itself,
    AndBelow,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spelling {
    Exact,
    /// For a name that does not exist yet. Code could make it in other letter case, and the host would still find it.
    Any,
}

pub(super) fn path(path: &Path, extent: Extent) -> Result<String, ProfileError> {
    let kind = if extent == Extent::Itself { "literal" } else { "subpath" };
    Ok(format!("({kind} {})", string(text(path)?, path)?))
}

/// Few filters for many paths below `folder`. Thousands of filters take seconds to compile, and a few dozen patterns
/// take milliseconds (srt).
pub(super) fn patterns(
    folder: &Path,
    paths: &[&Path],
    spelling: Spelling,
    extent: Extent,
) -> Result<Vec<String>, ProfileError> {
    let start = escaped(text(folder)?.trim_end_matches('/'));
    let end = if extent == Extent::Itself { "$" } else { "(/.*)?$" };
    let pattern = |names: &str| string(&format!("^{start}/({names}){end}"), folder);
    let mut groups: Vec<String> = Vec::new();
    for path in paths {
        let name = text(path.strip_prefix(folder).unwrap_or(path))?;
        let name = if spelling == Spelling::Any { in_any_spelling(name) } else { escaped(name) };
        match groups.last_mut() {
            Some(group) if pattern(&format!("{group}|{name}")).is_ok() => *group += &format!("|{name}"),
            _ if pattern(&name).is_err() => return Err(ProfileError::Path(path.into())),
            _ => groups.push(name),
        }
    }
    groups.iter().map(|names| Ok(format!("(regex {})", pattern(names)?))).collect()
}

fn text(path: &Path) -> Result<&str, ProfileError> {
    path.to_str().ok_or_else(|| ProfileError::Path(path.into()))
}

fn string(text: &str, of: &Path) -> Result<String, ProfileError> {
    let string = format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    if string.len() > MAX_STRING_BYTES { Err(ProfileError::Path(of.into())) } else { Ok(string) }
}

fn escaped(text: &str) -> String {
    let escape = |letter| r".*+?^${}()|[]\".contains(letter).then_some('\\').into_iter().chain([letter]);
    text.chars().flat_map(escape).collect()
}

/// A ligature stands for the letters after its first too, so those become optional.
fn in_any_spelling(name: &str) -> String {
    let (name, mut pattern, mut ligature_end) = (name.to_ascii_lowercase(), String::new(), 0);
    for (at, letter) in name.char_indices() {
        let is_optional = at < ligature_end;
        let mut others = String::new();
        for (plain, folded) in FOLDED.iter().filter(|(plain, _)| name[at..].starts_with(plain)) {
            others.extend(['|', *folded]);
            ligature_end = ligature_end.max(at + plain.len());
        }
        let own = match letter.is_ascii_alphabetic() {
            true => format!("[{letter}{}]", letter.to_ascii_uppercase()),
            false => escaped(&letter.to_string()),
        };
        pattern += &if others.is_empty() { own } else { format!("({own}{others})") };
        pattern.extend(is_optional.then_some('?'));
    }
    pattern
}
