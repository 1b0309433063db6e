//! Chooses the lines of a digest, the most valuable first.
//!
//! A chosen line offers its context at a share of its own worth, and makes lines like it worth less, so that one kind
//! of complaint cannot fill the page. Choosing ends when nothing of worth is left, which is often short of the budget.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::context::{Context, is_frame};
use super::markers::Kind;
use super::page::Page;
use super::sample::{Line, Sample};
use super::score::{self, Reading};

/// Nothing below this is shown.
const LEAST_WORTH: f32 = 2.2;
/// Only lines worth this much may use the last part of the budget.
const HIGH_WORTH: f32 = 2.8;
const ORDINARY_PERCENT: usize = 70;
const WIDTH: usize = 320;
const CONTEXT_WIDTH: usize = 180;
const SHORT_STDERR: u64 = 24;
const COMMONEST_TEMPLATES: usize = 3;
/// A template with more lines than this is shown once, with its count.
const FOLD_ABOVE: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Trouble,
    Match,
    /// It stands for the many lines of its template.
    Example,
    /// The first or last lines.
    Edge,
    Context,
}

#[derive(PartialEq)]
struct Offer {
    worth: f32,
    /// The worth before any discount for what is on the page already.
    full_worth: f32,
    index: usize,
    role: Role,
}

impl Eq for Offer {}

impl Ord for Offer {
    fn cmp(&self, other: &Self) -> Ordering {
        self.worth.total_cmp(&other.worth).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Offer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

struct Selection<'a> {
    lines: &'a [&'a Line],
    sample: &'a Sample,
    offers: BinaryHeap<Offer>,
    shown_texts: HashSet<&'a str>,
    shown_templates: HashMap<u64, i32>,
    shown_phrases: HashMap<(u16, bool), i32>,
}

pub fn fill<'a>(page: &mut Page<'_>, lines: &'a [&'a Line], sample: &'a Sample, reading: Reading) {
    let mut selection = Selection {
        lines,
        sample,
        offers: BinaryHeap::new(),
        shown_texts: HashSet::new(),
        shown_templates: HashMap::new(),
        shown_phrases: HashMap::new(),
    };
    selection.offer_trouble(reading);
    selection.offer_matches(reading);
    selection.offer_edges(reading);
    if matches!(reading, Reading::Log { .. }) {
        selection.offer_examples(reading);
    }
    selection.choose(page);
}

impl Selection<'_> {
    fn offer(&mut self, index: usize, worth: f32, role: Role) {
        if worth >= LEAST_WORTH {
            self.offers.push(Offer { worth, full_worth: worth, index, role });
        }
    }

    fn offer_trouble(&mut self, reading: Reading) {
        let worths = score::trouble(self.lines, self.sample, reading);
        let mut first_of_template = HashMap::new();
        for (index, worth) in worths.into_iter().enumerate().filter(|(_, worth)| *worth >= LEAST_WORTH) {
            let line = self.lines[index];
            let worth = if line.is_stderr { worth * 1.1 } else { worth };
            // Of a run of like errors the first is the likely cause, though the last is nearer to the verdict.
            let (first, number) = *first_of_template.entry(line.template).or_insert((index, line.number));
            if first != index && line.number - number < 100 && line.signal.kind != Kind::Verdict {
                self.offer(first, worth + 0.01, Role::Trouble);
            }
            self.offer(index, worth, Role::Trouble);
        }
    }

    fn offer_matches(&mut self, reading: Reading) {
        let Some(intent) = self.sample.intent() else { return };
        let is_about_failure = reading.failed() || intent.asks_about_failure();
        for (index, line) in self.lines.iter().enumerate().filter(|(_, line)| line.terms != 0) {
            let relevance = intent.relevance(line.terms, self.sample.line_count(), reading.failed());
            let worth = match (is_about_failure, line.signal.kind) {
                (true, Kind::Passed) => 4.0 * relevance,
                (true, _) => (6.0 + f32::from(line.signal.strength) / 3.0) * relevance,
                (false, _) => 3.0 + 6.0 * relevance,
            };
            self.offer(index, worth, Role::Match);
        }
    }

    fn offer_edges(&mut self, reading: Reading) {
        let lines = self.lines;
        let of_stream = |is_stderr: bool| {
            (0..lines.len()).filter(move |index| lines[*index].is_stderr == is_stderr && !lines[*index].text.is_empty())
        };
        // The worth of the outermost line, and the share of it that each next line keeps.
        let (head, tail) = match reading {
            Reading::Log { failed: true } if lines.iter().any(|line| line.signal.is_exit_status()) => {
                ((0.0, 0.0), (7.0, 0.6))
            }
            Reading::Log { failed: true } => ((0.0, 0.0), (7.0, 0.8)),
            Reading::Log { failed: false } => ((6.0, 0.89), (7.0, 0.85)),
            Reading::Records => ((6.0, 0.75), (5.0, 0.4)),
            Reading::Document { .. } => ((0.0, 0.0), (0.0, 0.0)),
        };
        let (stderr_head, stderr_tail) = match (reading.failed(), self.sample.stderr_line_count()) {
            (true, ..=SHORT_STDERR) => ((9.0, 0.88), (11.0, 0.9)),
            // Compilers write their whole log to stderr, and it is then ranked as any log is.
            (true, _) => ((4.0, 0.6), (11.0, 0.72)),
            (false, _) => ((4.0, 0.7), (5.0, 0.8)),
        };
        self.offer_run(of_stream(false), head);
        self.offer_run(of_stream(false).rev(), tail);
        self.offer_run(of_stream(true), stderr_head);
        self.offer_run(of_stream(true).rev(), stderr_tail);
    }

    fn offer_run(&mut self, indices: impl Iterator<Item = usize>, (mut worth, share): (f32, f32)) {
        for (distance, index) in indices.enumerate().take(20) {
            let line = self.lines[index];
            let is_dull = self.sample.repeats(line) > FOLD_ABOVE || line.signal.kind == Kind::Passed;
            let is_dull = is_dull || is_frame(&line.text);
            self.offer(index, if is_dull && distance > 0 { worth * 0.55 } else { worth }, Role::Edge);
            worth *= share;
        }
    }

    fn offer_examples(&mut self, reading: Reading) {
        let least = (self.sample.line_count() / 10).max(FOLD_ABOVE + 1);
        let mut seen = HashSet::new();
        let mut common: Vec<_> = (0..self.lines.len())
            .filter(|index| self.lines[*index].text.contains(char::is_alphanumeric))
            .map(|index| (self.sample.repeats(self.lines[index]), index))
            .filter(|(repeats, index)| *repeats >= least && seen.insert(self.lines[*index].template))
            .collect();
        common.sort_by_key(|(repeats, _)| std::cmp::Reverse(*repeats));
        for (_, index) in common.into_iter().take(COMMONEST_TEMPLATES) {
            self.offer(index, if reading.failed() { 3.0 } else { 6.5 }, Role::Example);
        }
    }

    fn choose(&mut self, page: &mut Page<'_>) {
        let context = Context::new(self.lines, self.sample);
        let mut has_offered_context = HashSet::new();
        while let Some(offer) = self.offers.pop() {
            let is_new = !page.shows(offer.index);
            let worth = if is_new { offer.full_worth * self.discount(&offer) } else { offer.worth };
            if worth < offer.worth {
                self.offers.extend((worth >= LEAST_WORTH).then_some(Offer { worth, ..offer }));
                continue;
            }
            let percent = if worth >= HIGH_WORTH { 100 } else { ORDINARY_PERCENT };
            if !self.show(page, &offer, percent) {
                continue;
            }
            if matches!(offer.role, Role::Trouble | Role::Match) && has_offered_context.insert(offer.index) {
                let share = if offer.role == Role::Match { 0.5 } else { 1.0 };
                for (index, weight) in context.around(offer.index) {
                    self.offer(index, worth * weight * share, Role::Context);
                }
            }
        }
    }

    /// The share of its worth that a line keeps, given what is on the page.
    fn discount(&self, offer: &Offer) -> f32 {
        let line = self.lines[offer.index];
        let like_it = self.shown_templates.get(&line.template).copied().unwrap_or(0);
        let is_copy = self.shown_texts.contains(line.text.trim_start());
        let is_folded = self.sample.repeats(line) > FOLD_ABOVE;
        match offer.role {
            Role::Trouble if is_copy => 0.3,
            Role::Trouble => {
                let same_phrase = self.shown_phrases.get(&line.signal.family()).filter(|_| line.signal.strength > 0);
                0.92f32.powi(same_phrase.copied().unwrap_or(0)) * if is_folded { 0.6f32 } else { 0.9 }.powi(like_it)
            }
            Role::Match if is_copy => 0.0,
            Role::Match => 0.93f32.powi(like_it),
            Role::Context if is_copy => 0.6,
            Role::Context if line.text.len() > 2 * WIDTH => 0.7,
            Role::Context => 0.9f32.powi(like_it),
            Role::Example | Role::Edge => 1.0,
        }
    }

    fn show(&mut self, page: &mut Page<'_>, offer: &Offer, percent: usize) -> bool {
        let line = self.lines[offer.index];
        let repeats = self.sample.repeats(line);
        let is_counted = repeats > 3 && matches!(offer.role, Role::Trouble | Role::Match | Role::Example);
        let marker = (line.signal.strength > 0).then_some(line.signal.at as usize);
        let (focus, width) = match offer.role {
            Role::Match => (self.sample.intent().and_then(|intent| intent.place_in(&line.text)), WIDTH),
            Role::Trouble => (marker, WIDTH),
            _ if offer.worth >= 1.5 * HIGH_WORTH => (marker, WIDTH),
            _ => (marker, CONTEXT_WIDTH),
        };
        if !page.shows(offer.index) {
            if !page.add(offer.index, focus, width, percent) {
                return false;
            }
            self.shown_texts.insert(line.text.trim_start());
            *self.shown_templates.entry(line.template).or_default() += 1;
            if offer.role == Role::Trouble && line.signal.strength > 0 {
                *self.shown_phrases.entry(line.signal.family()).or_default() += 1;
            }
        }
        if is_counted {
            page.note_repeats(offer.index, repeats);
        }
        true
    }
}
