//! Chooses the lines of a digest, the highest rank first.
//!
//! A line's rank is its worth, less a discount for lines like it that are on the page, so each distinct cause comes
//! before any repeat. A chosen line offers its [`context`]. Choosing ends when nothing of worth is left, which is often
//! short of the budget.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::context::{self, Neighbours};
use super::form::Form;
use super::markers::{Kind, STRONG};
use super::offers::{self, Offer, Role};
use super::page::Page;
use super::sample::{Line, Sample};
use super::score::Reading;
use super::survey::Entry;
use super::weights::*;

/// A template's count is noted from this many lines on.
const FEWEST_COUNTED: u64 = 4;
/// In a text of no more lines than this, each may take much of the page.
const FEW_LINES: u64 = 3;

struct Ranked {
    rank: f32,
    offer: Offer,
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.total_cmp(&other.rank).then(other.offer.index.cmp(&self.offer.index))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}

/// A way in which two lines can be alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness<'a> {
    Text(&'a str),
    Template(u64),
    Message(u64),
    Layout(u64),
    /// The indent and the first word.
    Opening(usize, &'a str),
    Marker((u16, bool)),
    Verdict,
}

struct Selection<'a> {
    entries: &'a [Entry<'a>],
    sample: &'a Sample,
    queue: BinaryHeap<Ranked>,
    /// The message of each line that is offered as trouble, by its index.
    messages: HashMap<usize, u64>,
    /// How many lines have each of those messages.
    message_counts: HashMap<u64, u32>,
    shown: HashMap<Likeness<'a>, u32>,
    /// The causes of the highest rank and their shown neighbours, in the order chosen.
    foremost: Vec<usize>,
}

pub fn fill<'a>(page: &mut Page<'_>, entries: &'a [Entry<'a>], sample: &'a Sample, reading: Reading) {
    let mut offers = offers::all(entries, sample, reading);
    let (mut messages, mut message_counts, mut firsts) = (HashMap::new(), HashMap::new(), HashMap::new());
    for at in 0..offers.len() {
        let Offer { index, worth, role: Role::Trouble } = offers[at] else { continue };
        let (entry, message) = (&entries[index], entries[index].message());
        messages.insert(index, message);
        *message_counts.entry(message).or_default() += 1;
        // Of a run of like errors the first is the likely cause, though the last is nearer to the verdict.
        let first = &mut offers[*firsts.entry(message).or_insert(at)];
        if entry.kind != Kind::Verdict && first.worth >= worth * FIRST_OF_ITS_KIND {
            first.worth = first.worth.max(worth);
        }
    }
    let queue = offers.into_iter().map(|offer| Ranked { rank: offer.worth, offer }).collect();
    let (shown, foremost) = Default::default();
    let mut selection = Selection { entries, sample, queue, messages, message_counts, shown, foremost };
    selection.choose(page);
    selection.round_off(page);
}

impl<'a> Selection<'a> {
    fn choose(&mut self, page: &mut Page<'_>) {
        let mut has_offered_context = HashSet::new();
        while let Some(Ranked { rank: queued_rank, offer }) = self.queue.pop() {
            let rank = offer.worth * self.discount(offer, page.shows(offer.index));
            if rank < queued_rank {
                // A repeat loses its turn but not its right to be shown: it names one more file or test.
                let least = if self.is_repeat(offer) { LEAST_WORTH * SAME_MESSAGE.first } else { LEAST_WORTH };
                self.queue.extend((rank >= least).then_some(Ranked { rank, offer }));
                continue;
            }
            if !page.shows(offer.index) && !page.has_room() {
                continue;
            }
            let is_anchor =
                matches!(offer.role, Role::Trouble | Role::Match) && has_offered_context.insert(offer.index);
            let is_repeat = self.is_repeat(offer);
            let neighbours = if is_anchor { self.neighbours(offer, is_repeat) } else { Vec::new() };
            let adds_nothing = is_repeat && self.is_copy(offer.index) && neighbours.is_empty();
            if adds_nothing || !self.show(page, offer, rank) {
                continue;
            }
            let is_foremost = rank >= TOP_RANK && offer.role == Role::Trouble;
            if is_foremost || rank >= TOP_RANK && offer.role == Role::Context {
                self.foremost.push(offer.index);
            }
            let least =
                if is_foremost && self.entries[offer.index].kind != Kind::Verdict { LEAST_DETAIL } else { LEAST_WORTH };
            // A distinct cause that had to wait for others still comes whole.
            let entry = &self.entries[offer.index];
            let is_cause = offer.role == Role::Trouble && entry.is_strong_failure() && !entry.is_routine();
            let whole = if is_cause { offer.worth } else { rank };
            for (index, share) in neighbours {
                // What names a repeat follows it at once, as the repeat alone says nothing new.
                let worth = if is_repeat { rank.max(LEAST_WORTH) } else { rank.min(whole * share) };
                let offer = Offer { index, worth, role: Role::Context };
                self.queue.extend((worth >= least).then_some(Ranked { rank: worth, offer }));
            }
        }
    }

    /// Spends spare room on the foremost lines, as what the reader needs is most often in them or next to them.
    fn round_off(&self, page: &mut Page<'_>) {
        for &index in &self.foremost {
            page.widen(index, focus(self.entries[index].line), WIDEST, SPARE_PERCENT);
        }
        for &index in &self.foremost {
            page.close_gap_after(index, SMALL_GAP, SPARE_PERCENT);
        }
    }

    fn neighbours(&self, offer: Offer, is_repeat: bool) -> Neighbours {
        let mut neighbours = context::around(self.entries, offer.index);
        if offer.role == Role::Match {
            neighbours.iter_mut().for_each(|(_, share)| *share *= AROUND_MATCH);
        } else if is_repeat {
            neighbours.retain(|(index, share)| *share >= ESSENTIAL && !self.is_copy(*index));
        }
        neighbours
    }

    fn count(&self, likeness: Likeness<'a>) -> u32 {
        self.shown.get(&likeness).copied().unwrap_or(0)
    }

    fn is_copy(&self, index: usize) -> bool {
        self.count(Likeness::Text(self.entries[index].body.trim_start())) > 0
    }

    fn repeats_complaint(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        entry.strength >= STRONG && self.count(Likeness::Message(entry.message())) > 0
    }

    fn is_repeat(&self, offer: Offer) -> bool {
        offer.role == Role::Trouble && self.count(Likeness::Message(self.messages[&offer.index])) > 0
    }

    /// The share of its worth that a line keeps, given what is on the page.
    fn discount(&self, offer: Offer, is_shown: bool) -> f32 {
        let entry = &self.entries[offer.index];
        let for_each = |share: f32, likeness| share.powi(self.count(likeness) as i32);
        match offer.role {
            Role::Trouble if self.is_repeat(offer) => {
                let message = self.messages[&offer.index];
                let is_few = self.message_counts[&message].max(entry.repeats as u32) <= 2 * NAMED_REPEATS;
                let most = match entry.kind {
                    Kind::Verdict | Kind::Warning => SAMPLED_REPEATS,
                    _ if is_few => NAMED_REPEATS,
                    _ => SAMPLED_REPEATS,
                };
                let shown = self.count(Likeness::Message(message));
                if shown < most { SAME_MESSAGE.at(shown - 1) } else { 0.0 }
            }
            Role::Trouble if entry.kind == Kind::Verdict => for_each(ANOTHER_VERDICT, Likeness::Verdict),
            Role::Trouble => {
                let marker = for_each(SAME_MARKER, Likeness::Marker(entry.line.signal.family()));
                let opening = if entry.strength < STRONG { for_each(SAME_OPENING, opening(entry)) } else { 1.0 };
                marker
                    * opening
                    * if entry.is_routine() { for_each(SAME_LAYOUT, Likeness::Layout(entry.layout)) } else { 1.0 }
            }
            _ if is_shown => 1.0,
            Role::Match if self.is_copy(offer.index) => 0.0,
            Role::Match => for_each(SAME_TEMPLATE, Likeness::Template(entry.line.template)),
            Role::Context if self.is_copy(offer.index) => COPIED_NEIGHBOUR,
            Role::Context | Role::Edge
                if offer.worth < WHOLE_STDERR && entry.is_routine() && self.repeats_complaint(offer.index) =>
            {
                COPIED_NEIGHBOUR
            }
            Role::Context if entry.body.len() > 2 * MEDIUM => LONG_NEIGHBOUR,
            Role::Context | Role::Example | Role::Edge => 1.0,
        }
    }

    fn show(&mut self, page: &mut Page<'_>, offer: Offer, rank: f32) -> bool {
        let entry = &self.entries[offer.index];
        let line = entry.line;
        let mut likenesses = Vec::new();
        if !page.shows(offer.index) {
            let focus = match offer.role {
                Role::Match => self.sample.intent().and_then(|intent| intent.place_in(&line.text)),
                _ => focus(line),
            };
            let width = match offer.role {
                _ if self.sample.line_count() <= FEW_LINES => 2 * WIDE,
                _ if rank >= TOP_RANK => WIDE,
                Role::Trouble | Role::Match => MEDIUM,
                _ if rank >= HIGH_RANK => MEDIUM,
                _ => NARROW,
            };
            let percent = match offer.role {
                Role::Match => 100,
                Role::Trouble if entry.is_strong_failure() && !entry.is_routine() => 100,
                _ if rank >= HIGH_RANK => 100,
                Role::Context if rank < LEAST_WORTH => SPARE_PERCENT,
                _ => ORDINARY_PERCENT,
            };
            if !page.add(offer.index, focus, width, percent) {
                return false;
            }
            likenesses.extend([Likeness::Text(entry.body.trim_start()), Likeness::Template(line.template)]);
        }
        if offer.role == Role::Trouble {
            likenesses.extend([
                Likeness::Message(self.messages[&offer.index]),
                Likeness::Layout(entry.layout),
                opening(entry),
            ]);
            let is_report = entry.strength > 0 && entry.form != Form::Comparison;
            likenesses.extend(is_report.then_some(Likeness::Marker(line.signal.family())));
            likenesses.extend((entry.kind == Kind::Verdict).then_some(Likeness::Verdict));
        }
        likenesses.into_iter().for_each(|likeness| *self.shown.entry(likeness).or_default() += 1);
        if entry.repeats >= FEWEST_COUNTED && matches!(offer.role, Role::Trouble | Role::Match | Role::Example) {
            page.note_repeats(offer.index, entry.repeats);
        }
        true
    }
}

fn opening<'a>(entry: &Entry<'a>) -> Likeness<'a> {
    Likeness::Opening(entry.indent, entry.body.split_whitespace().next().unwrap_or_default())
}

/// Where a line's marker is.
fn focus(line: &Line) -> Option<usize> {
    (line.signal.strength > 0).then_some(line.signal.at as usize)
}
