//! Sizes and counts in words, and fitting text to a size or a line.

use std::borrow::Cow;

pub fn byte_size(bytes: u64) -> String {
    match bytes {
        0..10_000 => format!("{bytes} B"),
        10_000..999_950 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// A count with a noun whose plural ends in `s`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `limit` bytes of `text`, ending in `…` if any was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    match limit.checked_sub('…'.len_utf8()) {
        Some(room) => Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(room)])),
        None => Cow::Borrowed(""),
    }
}

/// As [`clip`], with a space for each line break or other control character.
pub fn one_line(text: &str, limit: usize) -> String {
    clip(&text.replace(char::is_control, " "), limit).into_owned()
}

/// The words of `text`, with one space between each two.
pub fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
