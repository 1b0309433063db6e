//! How much each line is worth showing for its own sake, from 0 to about 10.
//!
//! A marker's strength is discounted where the line is routine (its template or all its words recur) and where it is
//! far from the place at which the run gave up. A line with no marker counts if it is one of the few odd ones.

use std::collections::{HashMap, HashSet};

use super::context::{indent, is_command, is_frame, is_quoted_source, pytest_source};
use super::markers::{Kind, STRONG, Signal, starts_with_location};
use super::sample::{Line, Sample};
use super::template::hash_word;

/// A word in no more lines than this is rare.
const RARE_WORD: u64 = 4;
/// An odd line counts even in a varied log, if this many lines on each side are not odd.
const UNIFORM_STRETCH: usize = 30;
/// Over this many lines, the pull of a verdict or of the end falls to a third.
const REACH: f32 = 60.0;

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
pub fn trouble(lines: &[&Line], sample: &Sample, reading: Reading) -> Vec<f32> {
    if let Reading::Document { is_guess } = reading {
        let is_report = |line: &Line| {
            let first_words = line.text.starts_with(char::is_alphabetic) && line.signal.at < 30;
            is_guess && first_words && line.signal.strength >= STRONG && !line.text.ends_with([';', '{', ',', '.'])
        };
        return lines.iter().map(|line| if is_report(line) { 4.0 } else { 0.0 }).collect();
    }
    let novelty = novelty(lines, sample);
    let is_odd = |index: usize| novelty[index] >= 0.5 && lines[index].signal.kind != Kind::Passed;
    let odd_lines = (0..lines.len()).filter(|index| is_odd(*index)).count();
    let oddness = if reading == Reading::Records { 0.0 } else { 7.5 / (1.0 + odd_lines as f32 / 15.0) };
    let is_sought = reading.failed() || sample.intent().is_some_and(|intent| intent.asks_about_failure());
    let nearness = nearness(lines, sample.line_count());
    let standing = standing(lines);
    let strict_verdicts: Vec<_> =
        lines.iter().filter(|line| line.signal.makes_warnings_fatal()).map(|line| line.number).collect();
    let is_fatal = |line: &Line| {
        let next = strict_verdicts.get(strict_verdicts.partition_point(|number| *number < line.number));
        reading.failed()
            && !line.text.contains("note:")
            && next.is_some_and(|number| number - line.number < REACH as u64)
    };
    let worth = |(index, line): (usize, &&Line)| {
        let strength = match (line.signal.kind, line.signal.strength) {
            (Kind::Warning, _) if is_fatal(line) => f32::from(STRONG + 1),
            (Kind::Warning, strength) if !reading.failed() => f32::from(strength) + 2.0,
            (_, strength @ ..STRONG) if !is_sought => f32::from(strength) * 0.7,
            (_, strength) => f32::from(strength),
        };
        let marked = strength * rarity(sample.repeats(line)) * (0.8 + 0.2 * (novelty[index] * 4.0).min(1.0));
        let stands_alone = || {
            let around = index.saturating_sub(UNIFORM_STRETCH)..lines.len().min(index + UNIFORM_STRETCH);
            reading.failed() && around.filter(|index| is_odd(*index)).count() <= 2
        };
        let odd = if is_odd(index) { oddness.max(if stands_alone() { 3.8 } else { 0.0 }) } else { 0.0 };
        let place = if reading.failed() { nearness[index] } else { 0.9 };
        (marked.max(odd) + marked.min(odd) / 4.0) * place * standing[index]
    };
    lines.iter().enumerate().map(worth).collect()
}

/// How each line's place among its neighbours bears on it. The first of a burst of errors is the likely cause, while
/// stack frames and the source that a warning quotes hold alarming words by chance.
fn standing(lines: &[&Line]) -> Vec<f32> {
    const BURST: u64 = 30;
    let (mut last_failure, mut rank_in_burst, mut warning_indent) = (None, 0, None);
    let mut previous = Signal::default();
    let standing = |(line, is_pytest_source): (&&Line, bool)| {
        let is_in_warning = warning_indent.is_some_and(|depth| indent(&line.text) > depth);
        if !is_in_warning {
            warning_indent = (line.signal.kind == Kind::Warning).then(|| indent(&line.text));
        }
        let is_strong = line.signal.kind == Kind::Failure && line.signal.strength >= STRONG;
        let goes_on = line.signal.kind == Kind::Verdict && line.signal.family() == previous.family();
        previous = line.signal;
        if is_pytest_source {
            0.1
        } else if is_frame(&line.text) || is_quoted_source(&line.text) || is_in_warning && !is_strong {
            0.35
        } else if is_strong || line.signal.kind == Kind::Failure && starts_with_location(&line.text) {
            let is_first = last_failure.replace(line.number).is_none_or(|last| line.number - last > BURST);
            rank_in_burst = if is_first { 0 } else { rank_in_burst + 1 };
            0.9 + 0.25 * 0.7f32.powi(rank_in_burst)
        } else if goes_on {
            0.6
        } else {
            1.0
        }
    };
    lines.iter().zip(pytest_source(lines)).map(standing).collect()
}

fn rarity(repeats: u64) -> f32 {
    match repeats {
        ..=1 => 1.0,
        2..=4 => 0.95,
        5..=12 => 0.85,
        13..=50 => 0.7,
        _ => 0.6,
    }
}

/// The share of each line's words that few other lines have.
fn novelty(lines: &[&Line], sample: &Sample) -> Vec<f32> {
    fn words(line: &Line) -> impl Iterator<Item = u64> {
        line.text.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() > 2).map(hash_word)
    }
    let (mut counted, mut counts) = (HashSet::new(), HashMap::<u64, u64>::new());
    for line in lines.iter().filter(|line| counted.insert(line.template)) {
        let repeats = sample.repeats(line);
        words(line).for_each(|word| *counts.entry(word).or_default() += repeats);
    }
    let share = |line: &&Line| {
        if sample.repeats(line) > RARE_WORD {
            return 0.0;
        }
        let is_rare = |word| counts.get(&word).is_none_or(|count| *count <= RARE_WORD);
        let (rare, all) =
            words(line).fold((0u16, 0u16), |(rare, all), word| (rare + u16::from(is_rare(word)), all + 1));
        f32::from(rare) / f32::from(all.max(3))
    };
    lines.iter().map(share).collect()
}

/// From 0.4 to 1: how close each line is to the next verdict of failure, or to the end.
fn nearness(lines: &[&Line], line_count: u64) -> Vec<f32> {
    let mut factors = vec![0.0; lines.len()];
    let first_exit = lines.iter().find(|line| line.signal.is_exit_status()).map_or(line_count, |line| line.number);
    let (mut next_verdict, mut step_succeeded, mut step_has_status) = (line_count, false, false);
    for (line, factor) in lines.iter().zip(&mut factors).rev() {
        match line.signal.kind {
            Kind::Verdict => (next_verdict, step_succeeded) = (line.number, false),
            Kind::StepSucceeded => step_succeeded = true,
            _ => {}
        }
        step_has_status |= line.signal.is_exit_status();
        let pull = (-((next_verdict - line.number) as f32) / REACH).exp();
        let lateness = line.number as f32 / line_count as f32;
        *factor = (0.62 + 0.23 * pull + 0.15 * lateness) * if step_succeeded { 0.75 } else { 1.0 };
        if line.number > first_exit {
            *factor *= 0.85;
        }
        // The run went on after the steps before this one.
        step_succeeded |= step_has_status && is_command(line);
    }
    factors
}
