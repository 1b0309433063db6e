//! Cutting from a chunk the part that answers, word for word.
//!
//! Each of the chunk's [`pieces`](super::pieces) is worth the keys it holds and some of what its neighbours hold. The
//! best pieces that fit are shown in their order, with each gap marked.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use super::pieces::{Kind, Piece, split};
use super::query::Query;
use super::rank::Ranked;
use crate::knowledge::store::Format;

/// A longer sentence or line is split.
const PIECE_BYTES: usize = 400;
/// A neighbour this far away counts for half.
const REACH_BYTES: f64 = 150.0;
/// The lines shown on each side of a match in a log.
const LOG_CONTEXT: usize = 2;
/// A line of a log counts as a match if it holds this share of what the best line does.
const LOG_MATCH: f64 = 0.1;
/// In any hit but the best, a piece must be worth this share of the best piece.
const WORTH_ADDING: f64 = 0.18;
/// The most that the mark for a gap takes.
const GAP_BYTES: usize = 24;

pub struct Passage {
    pub text: String,
    pub first_line: u64,
    pub last_line: u64,
}

/// At most `room` bytes. None if not even one piece fits. Only the best hit fills its room with context.
pub fn cut(query: &Query, hit: &Ranked, format: Format, room: usize, is_best: bool) -> Option<Passage> {
    let mut pieces = split(&hit.chunk.text, &hit.chunk.title, format, room.clamp(16, PIECE_BYTES));
    // Asides are shown only when they are the reason for the hit, or all there is.
    let holds_match = |piece: &Piece| hit.matches.iter().any(|found| piece.range.contains(&found.offset));
    let mut others = pieces.iter().filter(|piece| piece.kind != Kind::Aside);
    if others.any(|piece| holds_match(piece) || !hit.in_title.is_empty() || hit.matches.is_empty()) {
        pieces.retain(|piece| piece.kind != Kind::Aside);
    }
    let worth = worth(hit, &pieces, &weights(query, hit, &pieces, format), format);
    let least = if is_best { 0.0 } else { WORTH_ADDING * worth.iter().copied().fold(0.0, f64::max) };
    let mut order: Vec<_> = (0..pieces.len()).filter(|&index| worth[index] > least).collect();
    order.sort_by(|&a, &b| worth[b].total_cmp(&worth[a]));
    let mut chosen = vec![false; pieces.len()];
    let mut used = 0;
    for index in order {
        let range = &pieces[index].range;
        let touches = |other: &Piece| other.range.end == range.start || other.range.start == range.end;
        let beside = [index.wrapping_sub(1), index + 1].into_iter();
        let joined = beside.filter(|&at| chosen.get(at) == Some(&true) && touches(&pieces[at])).count();
        let size = used + range.len() + if used == 0 { 0 } else { GAP_BYTES } - joined * GAP_BYTES;
        // A scrap from elsewhere in the chunk would only be noise.
        let is_scrap = joined == 0 && used > 0 && range.len() < 2 * GAP_BYTES && !holds_match(&pieces[index]);
        if size <= room && !is_scrap {
            (chosen[index], used) = (true, size);
        }
    }
    join(hit, pieces.iter().zip(chosen).filter(|(_, chosen)| *chosen).map(|(piece, _)| piece.range.clone()))
}

/// What each piece holds of the query.
fn weights(query: &Query, hit: &Ranked, pieces: &[Piece], format: Format) -> Vec<f64> {
    let keys_in = |piece: &Piece| -> BTreeSet<usize> {
        hit.matches.iter().filter(|found| piece.range.contains(&found.offset)).map(|found| found.key).collect()
    };
    let keys: Vec<_> = pieces.iter().map(keys_in).collect();
    // A key that is all over the chunk says little about which part of it answers.
    let mut spread = vec![0.0; query.keys.len()];
    keys.iter().flatten().for_each(|&key| spread[key] += 1.0);
    let weight = |(piece, keys): (&Piece, &BTreeSet<usize>)| {
        let held: f64 = keys.iter().map(|&key| query.keys[key].weight() / f64::sqrt(spread[key])).sum();
        held * match piece.kind {
            Kind::Example if query.is_sentence => 0.2,
            Kind::Example => 0.5,
            _ => 1.0,
        }
    };
    let mut weights: Vec<_> = pieces.iter().zip(&keys).map(weight).collect();
    let most = weights.iter().copied().fold(0.0, f64::max);
    if let Some(opening) =
        pieces.iter().position(|piece| piece.kind == Kind::Text).or((!pieces.is_empty()).then_some(0))
    {
        // What a section says first is what it says about its title.
        let title: f64 = hit.in_title.iter().map(|&key| query.keys[key].weight()).sum();
        weights[opening] += match format {
            _ if most == 0.0 => 1.0,
            Format::Markdown | Format::Code => 0.5 * title + 0.3 * most,
            Format::Lines | Format::Json => 0.0,
        };
    }
    weights
}

fn worth(hit: &Ranked, pieces: &[Piece], weights: &[f64], format: Format) -> Vec<f64> {
    let places: Vec<_> =
        pieces.iter().scan(0, |at, piece| Some(std::mem::replace(at, *at + piece.range.len()))).collect();
    let weighty: Vec<_> = (0..pieces.len()).filter(|&index| weights[index] > 0.0).collect();
    let most = weights.iter().copied().fold(0.0, f64::max);
    let worth = |index: usize| {
        let is_context =
            || weighty.iter().any(|&at| at.abs_diff(index) <= LOG_CONTEXT && weights[at] > LOG_MATCH * most);
        if format == Format::Lines && !hit.matches.is_empty() && !is_context() {
            return 0.0;
        }
        let from = |&at: &usize| {
            let fading = 0.5f64.powf(places[index].abs_diff(places[at]) as f64 / REACH_BYTES);
            let introduces = || hit.chunk.text[pieces[at].range.clone()].trim_end().ends_with([':', '：']);
            weights[at]
                * match index as isize - at as isize {
                    0 => 1.0,
                    1 if introduces() => 0.9,
                    // Text goes on from a match more often than it leads up to one.
                    1.. => 0.6 * fading,
                    _ => 0.4 * fading,
                }
        };
        let (best, all) =
            weighty.iter().map(from).fold((0.0, 0.0), |(best, all), next| (f64::max(best, next), all + next));
        best + 0.1 * all
    };
    (0..pieces.len()).map(worth).collect()
}

fn join(hit: &Ranked, ranges: impl Iterator<Item = Range<usize>>) -> Option<Passage> {
    let source = &hit.chunk.text;
    let line_at = |offset| hit.chunk.line + memchr::memchr_iter(b'\n', &source.as_bytes()[..offset]).count() as u64;
    let mut text = String::new();
    let mut shown: Option<Range<usize>> = None;
    for range in ranges {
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
    Some(Passage { text, first_line: line_at(shown.start), last_line: line_at(source[..shown.end].trim_end().len()) })
}
