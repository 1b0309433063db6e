//! What is known of each kept line once the whole text has been seen: its form, its kin and its message.

use std::collections::HashMap;

use super::form::{self, Form};
use super::margin;
use super::markers::{Kind, LOCATED, STRONG, starts_with_location};
use super::sample::{Line, Sample};
use super::steps;
use super::template::{fingerprint, hash_word, mix};
use super::weights::{RAISED, ROUTINE_KIN};

/// Kinship is told from this many words of a line.
const COMPARED_WORDS: usize = 24;

pub struct Entry<'a> {
    pub line: &'a Line,
    /// The text without its margin.
    pub body: &'a str,
    pub indent: usize,
    pub form: Form,
    /// The marker's kind and strength, corrected by the lines around.
    pub kind: Kind,
    pub strength: u8,
    /// How many lines have its template.
    pub repeats: u64,
    /// How many lines have its template, or its layout and half of its words: `Compiling a` is kin to `Compiling b`.
    pub kin: u64,
    /// Its indent, its number of words and the marks around them.
    pub layout: u64,
}

pub fn survey<'a>(lines: &[&'a Line], sample: &Sample) -> Vec<Entry<'a>> {
    let mut entries: Vec<_> = lines.iter().map(|line| Entry::new(line, sample)).collect();
    find_kin(&mut entries);
    find_quoted_source(&mut entries);
    find_raised(&mut entries);
    find_unmarked_reports(&mut entries);
    find_diffs(&mut entries);
    steps::find_scripts(&mut entries);
    entries
}

impl<'a> Entry<'a> {
    fn new(line: &'a Line, sample: &Sample) -> Self {
        let body = margin::body(margin::message(&line.text));
        let (indent, repeats) = (form::indent(body), sample.repeats(line));
        let mark = |byte: Option<u8>| u64::from(byte.filter(u8::is_ascii_punctuation).unwrap_or(0));
        let marks = |word: &str| mark(word.bytes().next()) << 8 | mark(word.bytes().next_back());
        let layout = body.split_ascii_whitespace().map(marks).fold(indent as u64 + 1, |all, marks| mix(all, marks + 1));
        let (kind, strength) = (line.signal.kind, line.signal.strength);
        // Some tools write the whole complaint under the source.
        let form = Some(form::of(body)).filter(|form| *form != Form::Label || strength < STRONG).unwrap_or(Form::Text);
        Self { line, body, indent, form, kind, strength, repeats, kin: repeats, layout }
    }

    pub fn is_routine(&self) -> bool {
        self.kin > ROUTINE_KIN || self.has_passed()
    }

    pub fn has_passed(&self) -> bool {
        matches!(self.kind, Kind::Passed | Kind::StepSucceeded)
    }

    pub fn is_strong_failure(&self) -> bool {
        self.kind == Kind::Failure && self.strength >= STRONG
    }

    /// Whether it is one item in a compiler's or a linter's list, which says where and what in one line.
    pub fn is_finding(&self) -> bool {
        self.kind == Kind::Failure && self.indent == 0 && self.form == Form::Text && starts_with_location(self.body)
    }

    /// Whether an alarming word in it is likely to be chance.
    pub fn is_incidental(&self) -> bool {
        matches!(
            self.form,
            Form::Frame { .. } | Form::Source | Form::FailingSource | Form::Label | Form::Advice | Form::Blank
        )
    }

    /// The same for lines that say the same thing of different files or tests. What they quote tells them apart.
    pub fn message(&self) -> u64 {
        let is_subject = |word: &str| {
            let inner = word.trim_matches(|letter: char| !letter.is_alphanumeric());
            let is_name = inner.contains(['/', '_', '\\']) || inner.contains("::") || form::names_place(word);
            !word.starts_with(['\'', '"', '`', '‘']) && is_name || inner.is_empty()
        };
        let words = self.body.split_whitespace().filter(|word| !is_subject(word));
        words.fold(0, |hash, word| mix(hash, fingerprint(word).template))
    }

    /// For each word with letters, a hash of the layout, the word's position and its first run of letters.
    fn placed_words(&self) -> impl Iterator<Item = u64> {
        self.body.split_ascii_whitespace().take(COMPARED_WORDS).zip(0..).filter_map(|(word, position)| {
            let letters = word.split(|letter: char| !letter.is_alphabetic()).find(|run| !run.is_empty())?;
            Some(mix(mix(self.layout, position), hash_word(letters)))
        })
    }
}

fn find_kin(entries: &mut [Entry<'_>]) {
    let mut counts = HashMap::<u64, u64>::new();
    // A tag is no part of the body, so without this one `[ERROR]` line would be kin to many `[INFO]` lines.
    let key = |entry: &Entry<'_>, word: u64| word ^ u64::from(entry.strength >= STRONG);
    for entry in entries.iter() {
        entry.placed_words().for_each(|word| *counts.entry(key(entry, word)).or_default() += 1);
    }
    let mut shared = Vec::new();
    for entry in entries {
        shared.clear();
        shared.extend(entry.placed_words().map(|word| counts[&key(entry, word)]));
        shared.sort_unstable();
        entry.kin = entry.repeats.max(shared.get(shared.len() / 2).copied().unwrap_or(0));
    }
}

/// Finds the lines that only their neighbours show to be source or a frame.
fn find_quoted_source(entries: &mut [Entry<'_>]) {
    let mut is_in_pytest_report = false;
    for index in 0..entries.len() {
        let Entry { body, indent, form, .. } = entries[index];
        if ["___", "===", "---"].iter().any(|rule| body.starts_with(rule)) || form::is_banner(body) {
            is_in_pytest_report = form::is_banner(body);
        }
        let Some((entry, [.., above])) = entries[..=index].split_last_mut() else { continue };
        let is_python_frame = above.body.trim_start().starts_with("File \"") || above.body.contains(": in ");
        if form::is_go_frame(body) && above.indent == 0 && above.strength < STRONG {
            above.form = Form::Source;
        } else if form::is_pointer(body) && !above.is_strong_failure() && !matches!(above.form, Form::Frame { .. }) {
            above.form = Form::FailingSource;
        } else if is_python_frame && matches!(above.form, Form::Frame { .. }) && indent > above.indent {
            entry.form = Form::FailingSource;
        } else if is_in_pytest_report && form != Form::Blank {
            match body.as_bytes() {
                [b'>', b' ', ..] => entry.form = Form::FailingSource,
                [b' ', b' ', ..] => entry.form = Form::Source,
                // The arguments of the quoted function.
                _ if body.split(' ').nth(1) == Some("=") => entry.form = Form::Source,
                _ if form::names_place(body) && body.split(' ').count() <= 2 => {
                    entry.form = Form::Frame { is_own: !form::is_in_library(body) };
                }
                _ => {}
            }
        }
    }
}

/// Finds the messages that only their neighbours show to be reports.
fn find_unmarked_reports(entries: &mut [Entry<'_>]) {
    for index in 1..entries.len() {
        let (is_place, has_words) =
            (entries[index].body.trim_start().starts_with("--> "), entries[index].form != Form::Blank);
        let above = &mut entries[index - 1];
        if is_place && above.kind == Kind::Plain && above.form == Form::Text {
            (above.kind, above.strength) = (Kind::Failure, LOCATED + 1);
        } else if above.kind == Kind::Verdict && above.body.ends_with(':') && has_words {
            // A verdict that goes on to give its reason is a report like any other.
            (above.kind, above.strength) = (Kind::Failure, STRONG);
        }
    }
}

/// A check of format or of generated files fails with nothing but a diff. So the line that names a file is its report,
/// and the words in its hunks are only quoted.
fn find_diffs(entries: &mut [Entry<'_>]) {
    let mut is_in_hunk = false;
    for index in 1..entries.len() {
        let names_file = entries[index].body.starts_with("+++ ") && entries[index - 1].body.starts_with("--- ");
        let entry = &mut entries[index];
        is_in_hunk = entry.body.starts_with("@@ -")
            || is_in_hunk && entry.body.chars().next().is_none_or(|sign| " +-".contains(sign));
        if names_file {
            (entry.kind, entry.strength, entry.form) = (Kind::Failure, LOCATED + 1, Form::Text);
        } else if is_in_hunk && entry.strength < STRONG && entry.kind == Kind::Failure {
            (entry.kind, entry.strength) = (Kind::Plain, 0);
        }
    }
}

/// Python names the exception at the end of a traceback, so that line is the report and the first is only a heading.
fn find_raised(entries: &mut [Entry<'_>]) {
    let mut open: Option<usize> = None;
    for index in 0..entries.len() {
        let entry = &entries[index];
        if entry.body.ends_with("Traceback (most recent call last):") {
            open = Some(index);
        } else if let Some(start) = open
            && entry.form != Form::Blank
            && entry.indent <= entries[start].indent
        {
            open = None;
            let is_whole = entry.line.number - entries[start].line.number == (index - start) as u64;
            if is_whole && index > start + 1 {
                (entries[index].kind, entries[index].strength, entries[index].form) =
                    (Kind::Failure, RAISED, Form::Text);
                entries[start].form = Form::Source;
            }
        }
    }
}
