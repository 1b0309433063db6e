//! Where a settings file is broken, and the characters that do it and that an editor does not show.

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// What to add to a syntax error on `line`, counted from 1. It is empty if the line holds no such character.
pub fn unseen_cause(text: &str, line: usize) -> &'static str {
    let cause = |letter| match letter {
        '\r' => Some("; the line holds a carriage return with no line feed"),
        '\u{a0}' | '\u{202f}' | '\u{3000}' => Some("; the line holds a no-break or wide space"),
        '\u{200b}' | '\u{2060}' => Some("; the line holds a zero-width character"),
        '“' | '”' | '‘' | '’' => Some("; the line holds a curly quote"),
        _ => None,
    };
    text.lines().nth(line.saturating_sub(1)).and_then(|line| line.chars().find_map(cause)).unwrap_or_default()
}
