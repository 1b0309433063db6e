//! Reads one line for signs of failure: the phrases of `phrases.txt`, each judged in its [`Place`], and the line's form.

mod place;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::margin;
use place::Place;

/// From this strength on, a line is a tool's own report of a failure.
pub const STRONG: u8 = 7;
pub const LOCATED: u8 = 5;
const WARNING: u8 = 3;
const DFA_AFTER: usize = 256 * 1024;
/// A longer line holds more than one test's result.
const LONGEST_RESULT_LINE: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Plain,
    Passed,
    /// A step ended with status 0.
    StepSucceeded,
    Warning,
    Failure,
    /// A step failed, for reasons given earlier.
    Verdict,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Signal {
    pub kind: Kind,
    pub strength: u8,
    /// Which phrase decided.
    phrase: u16,
    /// Where in the line it is.
    pub at: u32,
    /// With other numbers in it, the line could read differently.
    pub depends_on_numbers: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Word,
    Phrase,
    Verdict,
    Exit,
    Strict,
    Excuse,
    Warning,
    Pass,
    HttpStatus,
}

struct Markers {
    phrases: Vec<&'static str>,
    meanings: Vec<(Class, u8)>,
    quick_to_build: OnceLock<AhoCorasick>,
    quick_to_run: OnceLock<AhoCorasick>,
    bytes_read: AtomicUsize,
}

static MARKERS: LazyLock<Markers> = LazyLock::new(|| {
    let mut entries = Vec::new();
    for line in include_str!("phrases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (class, rest) = line.split_once(' ').expect("each entry starts with a class");
        let class = match class {
            "word" => Class::Word,
            "phrase" => Class::Phrase,
            "verdict" => Class::Verdict,
            "exit" => Class::Exit,
            "strict" => Class::Strict,
            "excuse" => Class::Excuse,
            "warning" => Class::Warning,
            _ => Class::Pass,
        };
        entries.extend(rest[2..].split(" | ").map(|phrase| (phrase, (class, rest.as_bytes()[0] - b'0'))));
    }
    let statuses = ["HTTP/1.0\"", "HTTP/1.1\"", "HTTP/2.0\"", "HTTP/1.1", "status"];
    entries.extend(statuses.map(|phrase| (phrase, (Class::HttpStatus, 0))));
    let (phrases, meanings) = entries.into_iter().unzip();
    Markers { phrases, meanings, quick_to_build: OnceLock::new(), quick_to_run: OnceLock::new(), bytes_read: 0.into() }
});

impl Markers {
    /// A DFA takes milliseconds to build, which a hook does not have and a short text does not repay.
    fn automaton(&self, line: &str) -> &AhoCorasick {
        let is_worth_a_dfa =
            self.quick_to_run.get().is_some() || self.bytes_read.fetch_add(line.len(), Relaxed) > DFA_AFTER;
        let (automaton, kind) = match is_worth_a_dfa {
            true => (&self.quick_to_run, AhoCorasickKind::DFA),
            false => (&self.quick_to_build, AhoCorasickKind::NoncontiguousNFA),
        };
        automaton.get_or_init(|| {
            let mut builder = AhoCorasick::builder();
            builder
                .ascii_case_insensitive(true)
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(kind))
                .prefilter(false);
            builder.build(&self.phrases).expect("a few hundred short phrases always fit")
        })
    }
}

pub fn read(line: &str) -> Signal {
    let message = margin::message(line);
    let signal = read_message(message);
    Signal { at: signal.at + (line.len() - message.len()) as u32, ..signal }
}

fn read_message(line: &str) -> Signal {
    let mut best = Signal::default();
    let (mut others, mut excuse, mut depends_on_numbers, mut passed) = (0, 0, false, false);
    let mut warning: Option<Signal> = None;
    for found in MARKERS.automaton(line).find_iter(line) {
        let (class, strength) = MARKERS.meanings[found.pattern().as_usize()];
        let place = Place::new(line, found.range());
        depends_on_numbers |=
            matches!(class, Class::Word | Class::Exit | Class::HttpStatus | Class::Verdict) || place.follows_number();
        let Some((kind, strength)) = place.meaning(class, strength) else { continue };
        let (phrase, at) = (found.pattern().as_usize() as u16, found.start() as u32);
        let signal = Signal { kind, strength, phrase, at, depends_on_numbers };
        match kind {
            Kind::Passed => passed |= best.strength < STRONG || place.is_in_capitals() || place.follows_dots(),
            Kind::Plain => excuse = strength,
            Kind::StepSucceeded => return signal,
            Kind::Warning if best.strength < STRONG => _ = warning.get_or_insert(signal),
            Kind::Warning => {}
            _ => {
                others += u8::from(best.strength > 0 && others < 1);
                // The last verdict on a line is the most exact, as in "failed and exited with 1".
                if strength > best.strength || kind == Kind::Verdict && best.phrase_is_a_word() {
                    best = signal;
                }
            }
        }
    }
    let signal = match warning {
        _ if passed && line.len() <= LONGEST_RESULT_LINE => Signal { kind: Kind::Passed, ..Signal::default() },
        Some(warning) if best.strength >= STRONG => Signal { strength: WARNING + 2, ..warning },
        Some(warning) => Signal { strength: warning.strength + u8::from(best.strength >= 6), ..warning },
        None if best.kind == Kind::Verdict => best,
        None if best.strength < STRONG && line.contains("should ") && line.contains("- ") => Signal::default(),
        None => with_structure(line, Signal { strength: best.strength + others, ..best }),
    };
    Signal { depends_on_numbers, strength: signal.strength.saturating_sub(excuse), ..signal }
}

impl Signal {
    /// Lines of one family tend to say the same thing.
    pub fn family(&self) -> (u16, bool) {
        (self.phrase, self.strength >= STRONG)
    }

    pub fn is_exit_status(&self) -> bool {
        self.kind == Kind::Verdict && self.strength >= STRONG && !self.makes_warnings_fatal()
    }

    pub fn makes_warnings_fatal(&self) -> bool {
        self.kind == Kind::Verdict && MARKERS.meanings[usize::from(self.phrase)].0 == Class::Strict
    }

    fn phrase_is_a_word(&self) -> bool {
        MARKERS.meanings[usize::from(self.phrase)].0 == Class::Word && self.strength <= STRONG
    }
}

/// Adds what the form of a line says: `file:line:` starts a diagnostic, and some tools flag failures with one sign.
fn with_structure(line: &str, signal: Signal) -> Signal {
    let text = margin::body(line).trim_start();
    let title = text.split_once(") ").filter(|(number, _)| is_number(number) && number.len() < 4).map(|split| split.1);
    if title.is_some_and(|title| title.starts_with("Skipped") || title.starts_with("Pending")) {
        return Signal { kind: Kind::Passed, ..Signal::default() };
    }
    let (least, phrase) = if ["E   ", "! ", "E: ", "e: "].iter().any(|sign| line.starts_with(sign)) {
        (STRONG, u16::MAX)
    } else if title.is_some() || text.starts_with("× ") || line.starts_with("___") && line.ends_with("___") {
        (6, u16::MAX - 1)
    } else if starts_with_location(text) {
        (LOCATED.max(signal.strength + 1), if signal.strength > 0 { signal.phrase } else { u16::MAX - 2 })
    } else {
        return signal;
    };
    if signal.strength >= least { signal } else { Signal { kind: Kind::Failure, strength: least, phrase, ..signal } }
}

pub fn starts_with_location(text: &str) -> bool {
    let Some(at) = text.find([':', '(', ' ']) else { return false };
    let (path, rest) = (&text[..at], &text[at + 1..]);
    let after_number = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let has_extension = path.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
    let is_stack_frame = after_number.starts_with(":in ");
    has_extension && after_number.len() < rest.len() && after_number.starts_with([':', ',']) && !is_stack_frame
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests;
