//! Tells a progress display from data that holds a carriage return (CR).
//!
//! A progress bar writes each state over the last one. But a field cut from a CRLF file also ends in CR, and some files
//! end every line with it. So text before a CR is dropped only when what follows is plainly its next state.

/// No progress display is longer, in bytes.
pub const LONGEST_STATE: usize = 1024;

/// What is known of the line that is being written.
#[derive(Clone, Copy, Default)]
pub struct Redraws {
    /// The line opened with a CR, which data seldom does.
    pub opened_with_return: bool,
    /// An escape cleared the line before the newest text.
    pub was_cleared: bool,
    /// The older text had itself replaced a state.
    was_redrawn: bool,
}

impl Redraws {
    /// Whether `new` takes the place of `old`, which came before it on the line. `returns` says that a CR ends `new`.
    pub fn replaces(&mut self, old: &str, new: &str, returns: bool) -> bool {
        let covers = new.chars().count() >= old.trim_end().chars().count();
        let is_wiped = old.trim().is_empty() || returns && covers && new.trim().is_empty();
        let is_next_state = || {
            let (same_label, both_meters) = (label(old) == label(new), is_meter(old) && is_meter(new));
            is_spinner(old, new)
                || same_label && both_meters
                || self.opened_with_return && (same_label || both_meters)
                || self.was_redrawn && covers && is_meter(old)
        };
        let replaces = self.was_cleared || is_wiped || !is_record(old) && is_next_state();
        (self.was_cleared, self.was_redrawn) = (false, replaces);
        replaces
    }
}

/// Whether the same words go with other marks, as in `wait |` and `wait /`.
fn is_spinner(old: &str, new: &str) -> bool {
    let is_word = |letter: &char| letter.is_alphanumeric();
    old != new && !old.contains(char::is_numeric) && old.chars().filter(is_word).eq(new.chars().filter(is_word))
}

/// The first word, such as `Downloading`.
fn label(text: &str) -> Option<&str> {
    let mut words = text.split_whitespace().map(|word| word.trim_matches(|letter: char| !letter.is_alphanumeric()));
    words.find(|word| word.starts_with(char::is_alphabetic))
}

/// Whether the text says how far a job has come: `45%`, `3/80` or `3 of 80`.
fn is_meter(text: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let follows_number = |at: usize| text[..at].trim_end().ends_with(is_digit);
    let is_fraction = |word: &str| {
        let fraction = word.trim_matches(|letter| !is_digit(letter)).split_once('/');
        fraction.is_some_and(|(done, all)| matches!((done.parse::<f64>(), all.parse()), (Ok(a), Ok(b)) if a <= b))
    };
    text.match_indices('%').any(|(at, _)| follows_number(at))
        || text.match_indices(" of ").any(|(at, of)| follows_number(at) && text[at + of.len()..].starts_with(is_digit))
        || text.split_whitespace().any(is_fraction)
}

/// Whether the text is a row of delimited fields. A comma in a sentence or in `1,234` does not make it one.
fn is_record(text: &str) -> bool {
    let parts_fields = |(at, delimiter): (usize, &str)| {
        let rest = &text[at + 1..];
        let groups_digits = delimiter == ","
            && text[..at].ends_with(|last: char| last.is_ascii_digit())
            && rest.bytes().take_while(u8::is_ascii_digit).count() == 3;
        !rest.starts_with(' ') && !groups_digits
    };
    text.match_indices([',', ';', '\t']).any(parts_fields)
}
