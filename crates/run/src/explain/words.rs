//! Picks likely paths out of code and messages.

/// How much of the code is searched.
const MAX_WORDS: usize = 2_000;

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "'\"`()<>,;|&=".contains(letter))
        .filter(|word| !word.is_empty())
        .take(MAX_WORDS)
}

/// An apostrophe inside a word, as in "can't", opens nothing.
pub(super) fn quoted(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    let next = move || loop {
        let (at, open) = rest.char_indices().find(|(_, letter)| "'\"`‘".contains(*letter))?;
        let is_in_word = rest[..at].ends_with(char::is_alphanumeric);
        rest = &rest[at + open.len_utf8()..];
        if let Some((inner, after)) = rest.split_once(if open == '‘' { '’' } else { open }).filter(|_| !is_in_word)
        {
            rest = after;
            return Some(inner);
        }
    };
    std::iter::from_fn(next).filter(|inner| !inner.is_empty() && !inner.contains('\n')).take(MAX_WORDS)
}
