//! A hit's text as [`pieces`](super::pieces), each with its chance of holding the answer, and showing some word for word.
//!
//! A piece is worth the keys it holds and some of what its neighbours hold.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use super::pieces::{Kind, Piece, split};
use super::query::Query;
use super::rank::Ranked;
use crate::knowledge::chunk::{Format, comment_text};

/// A neighbour this far away counts for half.
const REACH_BYTES: f64 = 60.0;
/// The share of a piece's worth that goes to its neighbours. Text goes on from a match more often than it leads up to one.
const AFTER_MATCH: f64 = 0.5;
const BEFORE_MATCH: f64 = 0.3;
/// The share of the best piece's worth that a section's first sentence has in any case.
const OPENING: f64 = 0.15;
/// The lines shown on each side of a match in a log.
const LOG_CONTEXT: usize = 2;
/// A line of a log counts as a match if it holds this share of what the best line does.
const LOG_MATCH: f64 = 0.1;
/// A piece shorter than this has that much less room for an answer.
const FULL_PIECE_BYTES: usize = 60;
/// The most that the mark for a gap takes.
const GAP_BYTES: usize = 22;

pub struct Passage<'a> {
    pub hit: &'a Ranked,
    pieces: Vec<Piece>,
    /// For each piece. Together they are 1.
    pub chances: Vec<f64>,
    /// The piece that is worth most.
    pub best: usize,
    chosen: Vec<bool>,
}

impl<'a> Passage<'a> {
    /// No piece is larger than `most` bytes. None if the hit has only white space.
    pub fn new(query: &Query, hit: &'a Ranked, most: usize) -> Option<Self> {
        let mut pieces = split(&hit.chunk.text, &hit.chunk.title, hit.source.format, most);
        // These are shown only when they are the reason for the hit, or all there is.
        let is_aside = |piece: &Piece| matches!(piece.kind, Kind::Heading | Kind::Hidden);
        let holds_match = |piece: &Piece| hit.matches.iter().any(|found| piece.range.contains(&found.offset));
        let mut others = pieces.iter().filter(|piece| !is_aside(piece));
        if others.any(|piece| holds_match(piece) || !hit.in_title.is_empty() || hit.matches.is_empty()) {
            pieces.retain(|piece| !is_aside(piece));
        }
        let worth = worth(hit, &pieces, &weights(query, hit, &pieces));
        let best = (0..pieces.len()).rev().max_by(|&a, &b| worth[a].total_cmp(&worth[b]))?;
        let chance = |(piece, worth): (&Piece, &f64)| {
            let is_code = query.is_sentence && matches!(piece.kind, Kind::Code | Kind::Example);
            worth * piece.range.len().min(FULL_PIECE_BYTES) as f64 * if is_code { 0.3 } else { 1.0 }
        };
        let all: f64 = pieces.iter().zip(&worth).map(chance).sum();
        let chances = pieces.iter().zip(&worth).map(|piece| chance(piece) / all).collect();
        Some(Self { hit, chosen: vec![false; pieces.len()], pieces, chances, best })
    }

    pub fn is_log(&self) -> bool {
        is_log(self.hit, &self.pieces)
    }

    pub fn is_prose(&self) -> bool {
        self.pieces.iter().all(|piece| piece.kind == Kind::Prose)
    }

    pub fn range(&self, piece: usize) -> Range<usize> {
        self.pieces[piece].range.clone()
    }

    /// The size with every piece chosen.
    pub fn whole_bytes(&self) -> usize {
        let gaps = self.pieces.windows(2).filter(|pair| pair[0].range.end != pair[1].range.start).count();
        self.pieces.iter().map(|piece| piece.range.len()).sum::<usize>() + gaps * GAP_BYTES
    }

    /// The best piece with its neighbours, by which the same passage is known in another place.
    pub fn core(&self) -> &'a str {
        let (first, last) =
            (self.best.saturating_sub(LOG_CONTEXT), (self.best + LOG_CONTEXT).min(self.pieces.len() - 1));
        self.hit.chunk.text[self.range(first).start..self.range(last).end].trim()
    }

    pub fn chosen(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.pieces.len()).filter(|&piece| self.chosen[piece]).map(|piece| self.range(piece))
    }

    /// What choosing `piece` adds to the text. None if it is chosen, or would only be a scrap among other pieces.
    pub fn cost(&self, piece: usize) -> Option<usize> {
        let range = self.range(piece);
        let touches = |other: &Range<usize>| other.end == range.start || other.start == range.end;
        let beside = [piece.wrapping_sub(1), piece + 1].into_iter();
        let is_joined = beside.filter(|&at| self.chosen.get(at) == Some(&true)).any(|at| touches(&self.range(at)));
        let holds_match = || self.hit.matches.iter().any(|found| range.contains(&found.offset));
        match range.len() {
            _ if self.chosen[piece] => None,
            bytes if is_joined || !self.chosen.contains(&true) => Some(bytes),
            bytes => (bytes >= 2 * GAP_BYTES || holds_match()).then_some(bytes + GAP_BYTES),
        }
    }

    pub fn choose(&mut self, piece: usize) {
        self.chosen[piece] = true;
    }

    pub fn choose_all(&mut self) {
        self.chosen.fill(true);
    }

    /// The best piece as one line, without the marks that start each line of a comment.
    pub fn best_line(&self) -> String {
        let lines = self.hit.chunk.text[self.range(self.best)].lines().map(str::trim);
        let is_prose = self.pieces[self.best].kind == Kind::Prose;
        let words = lines.map(|line| comment_text(line).filter(|_| is_prose).unwrap_or(line));
        words.filter(|words| !words.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The chosen pieces with each gap marked, and their first and last lines.
    pub fn text(&self) -> Option<(String, u64, u64)> {
        let (source, first_line) = (&self.hit.chunk.text, self.hit.chunk.line);
        let line_at = |offset| first_line + memchr::memchr_iter(b'\n', &source.as_bytes()[..offset]).count() as u64;
        let mut text = String::new();
        let mut shown: Option<Range<usize>> = None;
        for range in self.chosen() {
            match &shown {
                Some(shown) if shown.end != range.start && line_at(shown.end) == line_at(range.start) => {
                    text.push_str("[…] ")
                }
                Some(shown) if shown.end != range.start => {
                    text.truncate(text.trim_end().len());
                    _ = write!(text, "\n[… line {}]\n", line_at(range.start));
                }
                _ => {}
            }
            text.push_str(&source[range.clone()]);
            shown = Some(shown.map_or(range.start, |shown| shown.start)..range.end);
        }
        let shown = shown?;
        text.truncate(text.trim_end().len());
        Some((text, line_at(shown.start), line_at(source[..shown.end].trim_end().len())))
    }
}

fn is_log(hit: &Ranked, pieces: &[Piece]) -> bool {
    hit.source.format == Format::Lines && pieces.iter().all(|piece| piece.kind == Kind::Line)
}

/// What each piece holds of the query.
fn weights(query: &Query, hit: &Ranked, pieces: &[Piece]) -> Vec<f64> {
    let keys_in = |piece: &Piece| {
        let mut keys = BTreeMap::new();
        for found in hit.matches.iter().filter(|found| piece.range.contains(&found.offset)) {
            keys.entry(found.key).and_modify(|most| *most = found.strength.max(*most)).or_insert(found.strength);
        }
        keys
    };
    let keys: Vec<_> = pieces.iter().map(keys_in).collect();
    // A key that is all over the chunk says little about which part of it answers.
    let mut spread = vec![0.0; query.keys.len()];
    keys.iter().flatten().for_each(|(&key, _)| spread[key] += 1.0);
    let weight = |(piece, keys): (&Piece, &BTreeMap<usize, f64>)| {
        let held = keys.iter().map(|(&key, strength)| strength * query.keys[key].weight() / f64::sqrt(spread[key]));
        held.sum::<f64>() * if piece.kind == Kind::Example && !query.is_sentence { 0.5 } else { 1.0 }
    };
    let mut weights: Vec<_> = pieces.iter().zip(&keys).map(weight).collect();
    let most = weights.iter().copied().fold(0.0, f64::max);
    let opening = pieces.iter().position(|piece| piece.kind == Kind::Prose).unwrap_or(0);
    if let Some(piece) = pieces.get(opening) {
        // What a section says first is what it says about its title.
        let title: f64 = hit.in_title.iter().map(|&key| query.keys[key].weight()).sum();
        weights[opening] += match piece.kind {
            _ if most == 0.0 => 1.0,
            Kind::Line => 0.0,
            _ => OPENING * most + title * if query.is_sentence { 0.1 } else { 0.5 },
        };
    }
    weights
}

fn worth(hit: &Ranked, pieces: &[Piece], weights: &[f64]) -> Vec<f64> {
    let places: Vec<_> =
        pieces.iter().scan(0, |at, piece| Some(std::mem::replace(at, *at + piece.range.len()))).collect();
    let weighty: Vec<_> = (0..pieces.len()).filter(|&index| weights[index] > 0.0).collect();
    let most = weights.iter().copied().fold(0.0, f64::max);
    let keeps_to_matches = is_log(hit, pieces) && !hit.matches.is_empty();
    let worth = |index: usize| {
        let is_context =
            || weighty.iter().any(|&at| at.abs_diff(index) <= LOG_CONTEXT && weights[at] > LOG_MATCH * most);
        if keeps_to_matches && !is_context() {
            return 0.0;
        }
        let from = |&at: &usize| {
            let (first, last) = (index.min(at), index.max(at));
            let between = places[last].saturating_sub(places[first] + pieces[first].range.len());
            let fading = 0.5f64.powf(between as f64 / REACH_BYTES);
            let introduces = || hit.chunk.text[pieces[at].range.clone()].trim_end().ends_with([':', '：']);
            weights[at]
                * match index as isize - at as isize {
                    0 => 1.0,
                    1 if introduces() => 0.9,
                    1.. => AFTER_MATCH * fading,
                    _ => BEFORE_MATCH * fading,
                }
        };
        let (best, all) =
            weighty.iter().map(from).fold((0.0, 0.0), |(best, all), next| (f64::max(best, next), all + next));
        best + 0.1 * all
    };
    (0..pieces.len()).map(worth).collect()
}
