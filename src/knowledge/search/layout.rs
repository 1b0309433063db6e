//! Spending an answer's bytes. The best passage is shown whole, its rivals in part, and lower hits at one line each.
//!
//! After the best passage, the pieces of all hits compete by their chance of holding the answer for each byte.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::answer::{Answer, Hit};
use super::passage::Passage;
use super::query::Query;
use super::rank::Ranked;
use super::{Request, Sort};
use crate::knowledge::catalog::outside_mark;
use crate::knowledge::store::{ChunkId, Format};

/// Without a `limit`, this many hits are shown as passages. The rest get one line.
pub const LEADING_HITS: usize = 3;
/// Among this many, a line grows into a passage if more of its text wins room.
const GROWING_HITS: usize = 8;
const MOST_HITS: usize = 20;
/// A longer sentence or line is split.
const PIECE_BYTES: usize = 400;
/// A best passage that is larger is shown in part. Code and examples are less worth the room of its rivals than prose.
const WHOLE_BYTES: usize = 1600;
const WHOLE_PROSE_BYTES: usize = 2400;
/// Without a `limit`, a hit must score this share of the best, or less if the best hold only part of the query.
const WORTH_SHOWING: f64 = 0.4;
/// A hit's chance of holding the answer is its share of the best score, to this power.
const STEEPNESS: f64 = 3.5;
/// A hit's best piece counts as having at least this chance, as it also leads the reader to the rest of its passage.
const POINTER_CHANCE: f64 = 0.25;

/// In any hit but the best, a piece must have this share of the best piece's chance.
const WORTH_ADDING: f64 = 0.1;
/// What a piece is charged besides its size, so that scraps do not win.
const PIECE_CHARGE: usize = 60;

/// Lays out the answers of one reply, so that no passage is in it twice.
pub struct Layout<'a> {
    request: &'a Request,
    /// The leading hits of the answers still to come, which an earlier one need not list.
    leading: VecDeque<Vec<ChunkId>>,
    shown: HashMap<ChunkId, Vec<Range<usize>>>,
    listed: HashSet<ChunkId>,
    /// The same text may stand in several places.
    texts: HashMap<String, ChunkId>,
}

struct Entry<'a> {
    passage: Passage<'a>,
    /// As a passage, with no text yet.
    hit: Hit,
    /// As a line, while only its best piece is chosen.
    line: Option<Hit>,
    is_taken: bool,
}

impl<'a> Layout<'a> {
    pub fn new(request: &'a Request, leading: VecDeque<Vec<ChunkId>>) -> Self {
        Self { request, leading, shown: HashMap::new(), listed: HashSet::new(), texts: HashMap::new() }
    }

    /// Adds hits of at most `bytes` to the next `answer`.
    pub fn fill(&mut self, answer: &mut Answer, query: &Query, ranked: &[Ranked], bytes: usize) {
        self.leading.pop_front();
        let mut entries = self.entries(answer, query, ranked, bytes);
        let mut left = bytes;
        let promised = if self.request.limit.is_some() { entries.len() } else { entries.len().min(1) };
        for index in 0..promised {
            let best = entries[index].passage.best;
            take(&mut entries, index, best, &mut left);
        }
        if let Some(first) = entries.first_mut().filter(|first| first.is_taken && first.line.is_none()) {
            let rest = first.passage.whole_bytes() - first.passage.range(first.passage.best).len();
            let is_new = !self.shown.contains_key(&first.passage.hit.chunk.id);
            let most = if first.passage.is_prose() { WHOLE_PROSE_BYTES } else { WHOLE_BYTES };
            let fits = first.passage.whole_bytes() <= most && rest <= left;
            if is_new && fits && !first.passage.is_log() {
                first.passage.choose_all();
                left -= rest;
            }
        }
        for (index, piece) in self.bids(&entries) {
            // A hit never comes without its best piece.
            let best = entries[index].passage.best;
            if entries[index].is_taken || take(&mut entries, index, best, &mut left) {
                take(&mut entries, index, piece, &mut left);
            }
        }
        entries.into_iter().filter(|entry| entry.is_taken).for_each(|entry| self.show(entry, answer));
    }

    /// The hits that may be shown, best first.
    fn entries<'r>(&self, answer: &mut Answer, query: &Query, ranked: &'r [Ranked], bytes: usize) -> Vec<Entry<'r>> {
        let limit = self.request.limit;
        let best = ranked.iter().map(|hit| hit.score).fold(0.0, f64::max);
        let least = if limit.is_some() { 0.0 } else { WORTH_SHOWING * answer.coverage * best };
        let (mut entries, mut texts) = (Vec::new(), HashSet::new());
        let good = ranked.iter().filter(|hit| hit.score >= least);
        for passage in good.filter_map(|hit| Passage::new(query, hit, (bytes / 3).clamp(16, PIECE_BYTES))) {
            let (id, place) = (passage.hit.chunk.id, entries.len() + answer.shown_above);
            if place >= limit.unwrap_or(MOST_HITS) {
                break;
            }
            let (is_listed, text) = (limit.is_none() && place >= LEADING_HITS, identity(&passage));
            let is_copy = self.texts.get(&text).is_some_and(|original| *original != id);
            let is_elsewhere = self.leading.iter().any(|later| later.contains(&id))
                || self.listed.contains(&id)
                || self.shown.contains_key(&id);
            if is_copy || !texts.insert(text) || (is_listed && is_elsewhere) {
                continue;
            }
            if self.is_shown(&passage, passage.best) {
                answer.shown_above += 1;
                continue;
            }
            let hit = self.empty_hit(passage.hit);
            let title = hit.title.rsplit(" > ").next().unwrap_or_default().to_owned();
            let line = is_listed.then(|| Hit { title, text: passage.best_line(), ..hit.clone() });
            entries.push(Entry { passage, hit, line, is_taken: false });
        }
        entries
    }

    /// Entries and their pieces, those with the most chance for their size first.
    fn bids(&self, entries: &[Entry]) -> Vec<(usize, usize)> {
        let top = entries.iter().map(|entry| entry.passage.hit.score).fold(0.0, f64::max);
        let mut bids = Vec::new();
        for (index, Entry { passage, line, .. }) in entries.iter().enumerate() {
            let share = if passage.hit.is_agreed { 1.0 } else { (passage.hit.score / top).powf(STEEPNESS) };
            let least = if index == 0 { 0.0 } else { WORTH_ADDING * passage.chances[passage.best] };
            for (piece, &chance) in passage.chances.iter().enumerate() {
                if (piece == passage.best || ((index < GROWING_HITS || line.is_none()) && chance > least))
                    && !self.is_shown(passage, piece)
                {
                    let chance = if piece == passage.best { chance.max(POINTER_CHANCE) } else { chance };
                    bids.push((share * chance / (passage.range(piece).len() + PIECE_CHARGE) as f64, index, piece));
                }
            }
        }
        bids.sort_by(|a, b| b.0.total_cmp(&a.0));
        bids.into_iter().map(|(_, index, piece)| (index, piece)).collect()
    }

    fn is_shown(&self, passage: &Passage, piece: usize) -> bool {
        let start = passage.range(piece).start;
        self.shown.get(&passage.hit.chunk.id).is_some_and(|shown| shown.iter().any(|range| range.contains(&start)))
    }

    fn show(&mut self, Entry { passage, hit, line, .. }: Entry, answer: &mut Answer) {
        let (id, is_listed, mut hit) = (passage.hit.chunk.id, line.is_some(), line.unwrap_or(hit));
        self.texts.insert(identity(&passage), id);
        if is_listed {
            self.listed.insert(id);
        } else if let Some(text) = passage.text() {
            self.shown.entry(id).or_default().extend(passage.chosen());
            (hit.text, hit.first_line, hit.last_line) = text;
        }
        if passage.hit.source.format != Format::Markdown && hit.text.contains(&hit.title) {
            hit.title.clear();
        }
        if is_listed { &mut answer.more } else { &mut answer.hits }.push(hit);
    }

    /// It spans the whole chunk.
    fn empty_hit(&self, Ranked { chunk, source, .. }: &Ranked) -> Hit {
        let time =
            jiff::Timestamp::from_millisecond(source.stored_at).ok().filter(|_| self.request.sort == Sort::Timeline);
        let time = time.map(|time| time.strftime(" at %Y-%m-%d %H:%M UTC").to_string()).unwrap_or_default();
        // The two innermost headings say where a passage is.
        let title = &chunk.title;
        let title = title.rmatch_indices(" > ").nth(1).map_or(title.as_str(), |(at, mark)| &title[at + mark.len()..]);
        Hit {
            source: source.label.clone(),
            first_line: chunk.line,
            last_line: chunk.line + chunk.text.trim_end().matches('\n').count() as u64,
            title: if source.label.ends_with(title) { String::new() } else { title.to_owned() },
            text: String::new(),
            stored_at: source.stored_at,
            marks: time + &outside_mark(source),
        }
    }
}

/// Chooses a piece of an entry, if that fits in what is `left`.
fn take(entries: &mut [Entry], index: usize, piece: usize, left: &mut usize) -> bool {
    let Entry { passage, hit, line, is_taken } = &entries[index];
    // The first line's number may gain a digit.
    let heading = || hit.to_string().len() + 2;
    let cost = passage.cost(piece).map(|cost| match (line, is_taken) {
        (None, false) => heading() + cost,
        (None, true) => cost,
        (Some(line), false) => {
            let is_beside = |other: &Entry| other.line.is_some() && other.is_taken && other.hit.source == hit.source;
            line.list_line().len() + if entries.iter().any(is_beside) { 0 } else { line.list_heading().len() }
        }
        (Some(line), true) => {
            (heading() + passage.range(passage.best).len() + cost).saturating_sub(line.list_line().len())
        }
    });
    let Some(rest) = cost.and_then(|cost| left.checked_sub(cost)) else { return false };
    let entry = &mut entries[index];
    entry.passage.choose(piece);
    entry.line.take_if(|_| entry.is_taken);
    (entry.is_taken, *left) = (true, rest);
    true
}

/// A few words may mean different things under different titles. A longer passage is the same wherever it stands.
fn identity(passage: &Passage) -> String {
    let (title, core) = (&passage.hit.chunk.title, passage.core());
    if core.len() < 80 { format!("{title}\n{core}") } else { core.to_owned() }
}
