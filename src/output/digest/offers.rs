//! Every reason to show a line for its own sake, with what it is worth.

use std::collections::HashSet;

use super::form::Form;
use super::markers::Kind;
use super::sample::Sample;
use super::score::{self, Reading};
use super::survey::Entry;
use super::weights::*;
use super::{SHORT_STDERR, steps};

const LONGEST_EDGE: usize = 20;
const COMMONEST_TEMPLATES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Trouble,
    Match,
    /// It stands for the many lines of its template.
    Example,
    /// The first or last lines.
    Edge,
    Context,
}

#[derive(Clone, Copy)]
pub struct Offer {
    pub index: usize,
    pub worth: f32,
    pub role: Role,
}

pub fn all(entries: &[Entry<'_>], sample: &Sample, reading: Reading) -> Vec<Offer> {
    let mut offers = trouble(entries, sample, reading);
    matches(entries, sample, reading, &mut offers);
    edges(entries, sample, reading, &mut offers);
    if matches!(reading, Reading::Log { .. }) {
        examples(entries, sample, reading, &mut offers);
    }
    offers.retain(|offer| offer.worth >= LEAST_WORTH);
    offers
}

fn trouble(entries: &[Entry<'_>], sample: &Sample, reading: Reading) -> Vec<Offer> {
    let worths = score::trouble(entries, sample, reading);
    let causes = entries.iter().zip(&worths).filter(|(entry, _)| entry.kind != Kind::Verdict);
    let best = causes.map(|(_, worth)| *worth).fold(0.0, f32::max);
    let (scale, least) =
        if reading.failed() { ((BEST_CAUSE / best).min(MOST_SCALING), LEAST_CAUSE) } else { (1.0, 0.0) };
    let offer = |(index, worth): (usize, f32)| {
        let stream = if entries[index].line.is_stderr { ON_STDERR } else { 1.0 };
        Offer { index, worth: worth * scale * stream, role: Role::Trouble }
    };
    worths.into_iter().enumerate().map(offer).filter(|offer| offer.worth >= least).collect()
}

fn matches(entries: &[Entry<'_>], sample: &Sample, reading: Reading, offers: &mut Vec<Offer>) {
    let Some(intent) = sample.intent() else { return };
    let is_about_failure = reading.failed() || intent.asks_about_failure();
    for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.line.terms != 0) {
        let relevance = intent.relevance(entry.line.terms, sample.line_count(), reading.failed());
        let worth = match (is_about_failure, entry.kind) {
            (true, Kind::Passed) => PASSED_MATCH * relevance,
            (true, _) => (FAILURE_MATCH + f32::from(entry.strength) * MATCH_STRENGTH) * relevance,
            (false, _) => MATCH.0 + MATCH.1 * relevance,
        };
        offers.push(Offer { index, worth, role: Role::Match });
    }
}

fn edges(entries: &[Entry<'_>], sample: &Sample, reading: Reading, offers: &mut Vec<Offer>) {
    // What a CI runner prints after its last error is its own cleaning up.
    let last_error = steps::failed_runner_steps(entries).pop().filter(|_| reading.failed());
    let end = last_error.map_or(entries.len(), |step| step.end() + 1);
    let has_status = entries.iter().any(|entry| entry.line.signal.is_exit_status());
    let stdout = match reading {
        Reading::Log { failed: true } => [NO_EDGE, if has_status { TAIL_AFTER_STATUS } else { FAILURE_TAIL }],
        Reading::Log { failed: false } => SUCCESS_EDGES,
        Reading::Records => RECORD_EDGES,
        Reading::Document { .. } => [NO_EDGE; 2],
    };
    let stderr = match (reading.failed(), sample.stderr_line_count()) {
        (true, ..=BRIEF_STDERR) => BRIEF_STDERR_EDGES,
        (true, _) => LONG_STDERR_EDGES,
        (false, _) => SUCCESS_STDERR_EDGES,
    };
    let of_stream = |is_stderr: bool, end: usize| {
        (0..end).filter(move |index| entries[*index].line.is_stderr == is_stderr && entries[*index].form != Form::Blank)
    };
    for (is_stderr, end, [head, tail]) in [(false, end, stdout), (true, entries.len(), stderr)] {
        edge(entries, of_stream(is_stderr, end), head, offers);
        edge(entries, of_stream(is_stderr, end).rev(), tail, offers);
    }
    if sample.stderr_bytes() <= SHORT_STDERR {
        offers.extend(of_stream(true, entries.len()).map(|index| Offer {
            index,
            worth: WHOLE_STDERR,
            role: Role::Edge,
        }));
    }
}

fn edge(entries: &[Entry<'_>], indices: impl Iterator<Item = usize>, mut fade: Fade, offers: &mut Vec<Offer>) {
    for (distance, index) in indices.enumerate().take(LONGEST_EDGE) {
        let is_dull = distance > 0 && (entries[index].is_routine() || entries[index].is_incidental());
        offers.push(Offer { index, worth: fade.take() * if is_dull { DULL_EDGE } else { 1.0 }, role: Role::Edge });
    }
}

fn examples(entries: &[Entry<'_>], sample: &Sample, reading: Reading, offers: &mut Vec<Offer>) {
    let (worth, share) = if reading.failed() { EXAMPLE_IN_FAILURE } else { EXAMPLE_IN_SUCCESS };
    let least = ((sample.line_count() as f32 * share) as u64).max(ROUTINE_KIN);
    let mut seen = HashSet::new();
    let is_example = |entry: &Entry<'_>| entry.repeats >= least && entry.body.contains(char::is_alphanumeric);
    let mut common: Vec<_> =
        (0..entries.len()).filter(|at| is_example(&entries[*at]) && seen.insert(entries[*at].line.template)).collect();
    common.sort_by_key(|index| std::cmp::Reverse(entries[*index].repeats));
    offers.extend(common.into_iter().take(COMMONEST_TEMPLATES).map(|index| Offer {
        index,
        worth,
        role: Role::Example,
    }));
}
