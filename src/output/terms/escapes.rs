//! Reading the escapes of JSON strings, so that a word is found however it was written out.

use std::sync::LazyLock;

use regex::Regex;

/// A doubled backslash, which escapes nothing after it; a colour code, as in a notebook's tracebacks; or a character.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\\\\|\\u001[bB]\[[0-9;]*[A-Za-z]|\\u[0-9a-fA-F]{4}").expect("the pattern is fixed")
});

/// A text with each `\uXXXX` replaced by its character, and each escaped colour code by a space.
pub struct Unescaped {
    pub text: String,
    /// The end of each replacement, here and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// None if there is nothing to replace.
    pub fn of(original: &str) -> Option<Self> {
        memchr::memmem::find(original.as_bytes(), br"\u")?;
        let (mut text, mut ends, mut copied) = (String::new(), Vec::new(), 0);
        for escape in ESCAPE.find_iter(original).filter(|escape| escape.as_str() != r"\\") {
            // Colour codes and the halves of an emoji are no characters, and no part of a word.
            let code = u32::from_str_radix(&escape.as_str()[2..], 16).ok();
            text.push_str(&original[copied..escape.start()]);
            text.push(code.and_then(char::from_u32).unwrap_or(' '));
            copied = escape.end();
            ends.push((text.len(), copied));
        }
        text.push_str(&original[copied..]);
        Some(Self { text, ends })
    }

    pub fn original_offset(&self, offset: usize) -> usize {
        let before = self.ends.partition_point(|(end, _)| *end <= offset).checked_sub(1);
        before.map_or(offset, |last| self.ends[last].1 + offset - self.ends[last].0)
    }
}

/// For the `nquota` of `failed\nquota`, the word after the escape. It is only a second reading, as `C:\new` has none.
pub fn after_escape<'a>(gap: &str, word: &'a str) -> Option<&'a str> {
    let rest = gap.ends_with('\\').then(|| word.strip_prefix(['n', 'r', 't']))??;
    Some(rest.trim_start_matches('_')).filter(|rest| !rest.is_empty())
}
