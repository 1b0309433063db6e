//! How much each line is worth showing for its own sake.
//!
//! A marker's strength is discounted where the line is routine, where its words are chance, and where it is far from
//! the place at which the run gave up. A line with no marker counts if it is [`odd`].

use super::form::{self, Form};
use super::markers::{self, Kind, STRONG, starts_with_location};
use super::sample::Sample;
use super::survey::Entry;
use super::weights::*;
use super::{chatter, odd, steps};

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Log {
        failed: bool,
    },
    /// Rows of data, of which a few are shown as samples.
    Records,
    /// Prose, code or a diff, where "error" is only a word. A guess from content may be wrong, so it hides less.
    Document {
        is_guess: bool,
    },
}

impl Reading {
    pub fn failed(self) -> bool {
        self == Self::Log { failed: true }
    }
}

/// The worth of each line as a sign of trouble.
pub fn trouble(entries: &[Entry<'_>], sample: &Sample, reading: Reading) -> Vec<f32> {
    if let Reading::Document { is_guess } = reading {
        return entries.iter().map(|entry| if is_guess && is_complaint(entry) { IN_DOCUMENT } else { 0.0 }).collect();
    }
    let failed = reading.failed();
    let novelty = odd::novelty(entries);
    let odd_lines = if reading == Reading::Records { Vec::new() } else { odd::lines(entries, &novelty, failed) };
    let (odd_rows, standing) = (odd::rows(entries), standing(entries));
    let nearness = if failed { steps::nearness(entries, sample.line_count()) } else { vec![IN_SUCCESS; entries.len()] };
    let is_sought = failed || sample.intent().is_some_and(|intent| intent.asks_about_failure());
    let strict_verdicts: Vec<_> =
        entries.iter().map(|entry| entry.line).filter(|line| line.signal.makes_warnings_fatal()).collect();
    let is_fatal = |entry: &Entry<'_>| {
        let next = strict_verdicts.get(strict_verdicts.partition_point(|line| line.number < entry.line.number));
        // Some tools go on to the end before they give up on their few warnings.
        let is_in_reach = next.is_some_and(|next| next.number - entry.line.number < REACH || !entry.is_routine());
        failed && is_in_reach && !entry.body.contains("note:")
    };
    let worth = |(index, entry): (usize, &Entry<'_>)| {
        let strength = match (entry.kind, entry.strength) {
            (Kind::Warning, _) if is_fatal(entry) => f32::from(STRONG + 1),
            (Kind::Warning, strength) if !failed => f32::from(strength) + WARNING_IN_SUCCESS,
            (Kind::Failure, strength @ ..STRONG) if entry.is_routine() => f32::from(strength) * WEAK_AND_ROUTINE,
            (_, strength @ ..STRONG) if !is_sought => f32::from(strength) * UNSOUGHT,
            (_, strength) => f32::from(strength),
        };
        let marked = strength * rarity(entry.kin) * if novelty[index] > 0.0 { 1.0 } else { FAMILIAR };
        let marked = if failed && entry.is_finding() { marked.max(FINDING) } else { marked };
        let odd_row = if failed && entry.has_passed() { 0.0 } else { odd_rows[index] };
        let odd = odd_lines.get(index).map_or(odd_row, |line| line.max(odd_row));
        (marked.max(odd) + marked.min(odd) * SECOND_SIGN) * nearness[index] * standing[index]
    };
    entries.iter().enumerate().map(worth).collect()
}

/// Whether a tool wrote the line, and not the document's author.
fn is_complaint(entry: &Entry<'_>) -> bool {
    const OPENING_BYTES: u32 = 30;
    let line = entry.line;
    let opens_so = line.text.starts_with(char::is_alphabetic) && line.signal.at < OPENING_BYTES;
    opens_so && entry.strength >= STRONG && !line.text.ends_with([';', '{', ',', '.'])
}

fn rarity(kin: u64) -> f32 {
    RARITY.iter().find(|(most, _)| kin <= *most).map_or(COMMON, |(_, share)| *share)
}

/// How each line's place among its neighbours bears on it.
fn standing(entries: &[Entry<'_>]) -> Vec<f32> {
    let (mut last_failure, mut burst, mut warning_indent) = (None, FIRST_IN_BURST, None);
    let chatter = chatter::find(entries);
    let standing = |(index, entry): (usize, &Entry<'_>)| {
        let is_in_warning = entry.form != Form::Blank && warning_indent.is_some_and(|depth| entry.indent > depth);
        if !is_in_warning {
            warning_indent = (entry.kind == Kind::Warning).then_some(entry.indent);
        }
        if entry.is_incidental() || is_in_warning && !entry.is_strong_failure() {
            INCIDENTAL
        } else if chatter[index] {
            CHATTER
        } else if index > 0 && carries_on(&entries[index - 1], entry) {
            CARRIED_ON
        } else if entry.is_strong_failure() || entry.kind == Kind::Failure && starts_with_location(entry.body) {
            let number = entry.line.number;
            if last_failure.replace(number).is_none_or(|last| number - last > BURST) {
                burst = FIRST_IN_BURST;
            }
            (IN_BURST + burst.take()) * if form::starts_in_library(entry.body) { IN_LIBRARY } else { 1.0 }
        } else {
            1.0
        }
    };
    entries.iter().enumerate().map(standing).collect()
}

/// Whether the line's marker is only the tag that each line of a long report has, such as `[ERROR]` or pytest's `E`.
fn carries_on(above: &Entry<'_>, entry: &Entry<'_>) -> bool {
    if entry.strength == 0 || entry.line.signal.family() != above.line.signal.family() {
        return false;
    }
    let is_tagged = entry.line.signal.at as usize + entry.body.len() < entry.line.text.len();
    entry.kind == Kind::Verdict
        || entry.body.starts_with("E  ") && above.body.starts_with("E  ")
        || is_tagged && above.form != Form::Blank && markers::read(entry.body).kind != Kind::Failure
}
