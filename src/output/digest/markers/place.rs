//! Tells a tool's complaint from the same word in a test's name, a path, a compiler flag or a count of zero.

use std::ops::Range;

use super::{Class, Kind, STRONG, is_number, starts_with_location};

/// A phrase and what stands around it.
pub struct Place<'a> {
    before: &'a str,
    phrase: &'a str,
    after: &'a str,
}

impl<'a> Place<'a> {
    pub fn new(line: &'a str, range: Range<usize>) -> Self {
        // Without a bound, a long line full of phrases would take quadratic time.
        const SIGHT: usize = 160;
        let before = &line[line.floor_char_boundary(range.start.saturating_sub(SIGHT))..range.start];
        let after = &line[range.end..line.floor_char_boundary(range.end + SIGHT)];
        Self { before, after, phrase: &line[range] }
    }

    pub fn meaning(&self, class: Class, strength: u8) -> Option<(Kind, u8)> {
        if self.continues_after() {
            return None;
        }
        if self.continues_before() {
            return self.as_type_name().filter(|_| class == Class::Word).map(|strength| (Kind::Failure, strength));
        }
        match class {
            Class::Word | Class::Verdict if self.is_counted_as_none() => None,
            Class::Phrase if strength < STRONG && self.before.ends_with(" 0 ") => None,
            Class::Word => Some(self.as_word(strength)),
            Class::Phrase => Some((Kind::Failure, strength)),
            Class::Verdict | Class::Strict => Some((Kind::Verdict, strength)),
            Class::Excuse => Some((Kind::Plain, strength)),
            Class::Exit => match self.number_after()? {
                "0" => Some((Kind::StepSucceeded, 0)),
                _ => Some((Kind::Verdict, strength)),
            },
            Class::Warning => (self.is_label() && !self.is_counted_as_none()).then_some((Kind::Warning, strength)),
            Class::Pass => self.is_result().then_some((Kind::Passed, 0)),
            Class::HttpStatus => match self.number_after()?.as_bytes() {
                [b'5', b'0', _] => Some((Kind::Failure, 6)),
                [b'4', b'0', _] => Some((Kind::Failure, 4)),
                _ => None,
            },
        }
    }

    /// Whether the phrase is the end of a longer name, a flag or a path.
    fn continues_before(&self) -> bool {
        self.phrase.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && match self.before.as_bytes() {
                [.., b'\\', b'n'] | [.., b'.' | b'-', b'.'] => false,
                [.., b':', b':'] => true,
                [.., last] => last.is_ascii_alphanumeric() || b"_-/.$@".contains(last),
                [] => false,
            }
    }

    fn continues_after(&self) -> bool {
        self.phrase.ends_with(|letter: char| letter.is_ascii_alphanumeric())
            && match self.after.as_bytes() {
                [b'.' | b'-' | b'/', next, ..] => next.is_ascii_alphanumeric(),
                [b':', b':', ..] => true,
                [next, ..] => next.is_ascii_alphanumeric() || *next == b'_',
                [] => false,
            }
    }

    /// `TypeError: ...` and `java.io.IOException`, but not a test named `handlesError`.
    fn as_type_name(&self) -> Option<u8> {
        let name = self.before.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next()?;
        let is_type = matches!(self.phrase, "Error" | "Exception" | "Failure" | "Failed" | "Errors" | "Panic")
            && !name.starts_with(char::is_lowercase)
            && !name.starts_with("Test")
            && !self.before.ends_with(['/', '-', '_']);
        let is_first_word = !self.before.trim_start().contains(' ');
        match self.after.as_bytes() {
            _ if !is_type => None,
            [b':', ..] | [b' ', b'[', ..] => Some(8),
            [] if is_first_word => Some(STRONG),
            _ => Some(4),
        }
    }

    fn as_word(&self, strength: u8) -> (Kind, u8) {
        let count = self.before.trim_end().rsplit([' ', '(', ',']).next().filter(|_| self.before.ends_with(' '));
        let is_total = count.is_some_and(is_number) && !self.is_in_capitals() && !self.after.starts_with(':');
        let is_field = self.after.starts_with([':', '=']) && self.number_after().is_some();
        if is_total && self.ends_clause() {
            (Kind::Verdict, 6)
        } else if is_field && !self.before.trim().is_empty() && !self.before.ends_with(": ") {
            (Kind::Failure, strength + 1)
        } else if self.is_label() {
            let is_grave = ["fatal", "panic", "critical"].iter().any(|word| self.phrase.eq_ignore_ascii_case(word));
            let is_diagnostic = self.after.starts_with([':', '[']) || self.phrase.starts_with("FAIL");
            (Kind::Failure, strength + 3 + u8::from(is_diagnostic || is_grave) + u8::from(is_grave))
        } else {
            let is_at_an_end = self.before.trim().is_empty() || self.after.trim_matches(['.', '!', ' ']).is_empty();
            (Kind::Failure, strength + 2 * u8::from(is_at_an_end))
        }
    }

    fn ends_clause(&self) -> bool {
        let rest = self.after.trim_start();
        !rest.starts_with(char::is_alphabetic)
            || ["in ", "generated", "found", "and "].iter().any(|w| rest.starts_with(w))
    }

    pub fn is_in_capitals(&self) -> bool {
        self.phrase.contains(char::is_uppercase) && !self.phrase.contains(char::is_lowercase)
    }

    /// Whether the word is set apart as a level or a tag.
    fn is_label(&self) -> bool {
        let is_key = self.after.starts_with("\":");
        let is_level =
            ["level=", "level\":\"", "level\": \"", "severity\":\""].iter().any(|key| self.before.ends_with(key));
        let is_column = self.before.ends_with("  ") && self.after.starts_with("  ");
        let is_bracketed = self.before.ends_with(['[', '<']) && self.after.starts_with([']', '>'])
            || self.before.ends_with('(') && self.after.starts_with("):");
        let follows_place = self.before.strip_suffix(' ').is_some_and(|first| {
            !first.contains(' ') && first.ends_with(|last: char| last.is_ascii_digit()) && starts_with_location(first)
        });
        let has_code = self.after.strip_prefix(' ').and_then(|rest| rest.split_once(':')).is_some_and(|(code, _)| {
            code.len() < 9 && code.starts_with(char::is_uppercase) && code.ends_with(|last: char| last.is_ascii_digit())
        });
        let opens_sentence = (self.before.is_empty()
            || self.phrase == "Error" && self.before.split_whitespace().count() == 1)
            && [" in ", " at ", " on "].iter().any(|w| self.after.starts_with(w));
        let is_punctuated = self.after.starts_with([':', '[', '!']) || self.after.starts_with(" :");
        let is_result = self.before.trim_end_matches('*').trim_end().ends_with("...") && self.ends_clause();
        let is_set_apart = is_result
            || follows_place
            || is_level
            || is_column
            || is_bracketed
            || has_code
            || opens_sentence
            || is_punctuated;
        !is_key && (self.is_in_capitals() || is_set_apart)
    }

    /// `0 failed`, `errors: 0`, `"error": null`, `no errors`.
    fn is_counted_as_none(&self) -> bool {
        let mut words = self.before.rsplit([' ', '(', ',', '[']).filter(|word| !word.is_empty());
        let value = self.after.trim_start_matches([':', '=', ' ', '"']);
        let is_empty_value = ["null", "nil", "<nil>", "None", "false", "[]"].iter().any(|none| value.starts_with(none));
        let is_assigned = self.after.starts_with([':', '=', '"']);
        // In "Passed: 0, Failed: 2" the zero belongs to the word before.
        let is_after_zero = !is_assigned && !self.before.ends_with(", ");
        is_after_zero && words.next().is_some_and(|word| matches!(word, "0" | "no" | "No" | "without"))
            || self.number_after() == Some("0")
            || is_assigned && is_empty_value && value.split([',', ' ', '}']).next().is_some_and(|word| word.len() <= 5)
    }

    fn number_after(&self) -> Option<&'a str> {
        let rest = self.after.trim_start_matches([':', '=', ' ', '"', '(', '\'', '\t']);
        let length = rest.bytes().take_while(u8::is_ascii_digit).count();
        let is_whole = !matches!(rest.as_bytes()[length..], [b'x', ..] | [b'.' | b':' | b'-', b'0'..=b'9', ..]);
        (length > 0 && is_whole).then(|| &rest[..length])
    }

    pub fn follows_number(&self) -> bool {
        matches!(self.before.as_bytes(), [.., b'0'..=b'9', b' '])
    }

    pub fn follows_dots(&self) -> bool {
        self.before.trim_end().ends_with("..")
    }

    /// Whether a word such as `ok` is the result that the line reports.
    fn is_result(&self) -> bool {
        let has_words = |text: &str| text.contains(char::is_alphabetic);
        let is_first = !has_words(self.before) && !self.before.ends_with(|last: char| last.is_ascii_digit());
        let is_counted = self.before.trim_end().ends_with(|last: char| last.is_ascii_digit());
        let is_last = !has_words(self.after.trim_end_matches(['s', 'm', ')', ']']));
        match self.phrase {
            "yes" | "no" => self.follows_dots(),
            "Subtest" => self.before.trim() == "#",
            "RUN" => is_first,
            "ok" | "OK" | "PASS" | "PASSED" | "SKIP" | "SKIPPED" | "XFAIL" => is_first && !is_counted || is_last,
            "passed" | "Passed" => self.follows_dots(),
            "skipped" | "ignored" => self.follows_dots() && is_last,
            symbol => !symbol.starts_with(char::is_alphabetic) && self.before.split_whitespace().count() <= 1,
        }
    }
}
