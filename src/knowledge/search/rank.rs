//! Ordering candidates by what FTS5's BM25 cannot see: how close together the keys are, and whether a title names them.

use std::ops::Range;
use std::rc::Rc;

use super::finder::{Finder, Match};
use super::keys::Role;
use super::pieces::{Kind, Piece, blocks};
use super::query::Query;
use super::view::Found;
use crate::knowledge::chunk::comment_text;
use crate::knowledge::store::{Format, Source, StoredChunk};
use crate::output::terms::Analyzer;

/// BM25's usual constants, with less weight on length, as chunks are bounded in size already.
const SATURATION: f64 = 1.2;
const LENGTH_EFFECT: f64 = 0.3;
/// Holding every key counts for more than holding a few of them often.
const COVERAGE_EFFECT: f64 = 0.3;
/// The share of the chunks with a word that have it more than once, and how much a key's own share matters.
const USUALLY_REPEATED: f64 = 0.35;
const TOPIC_EFFECT: f64 = 0.3;
const USUAL_BYTES: f64 = 900.0;
/// About a sentence.
const WINDOW_BYTES: usize = 200;

/// Each is a share of the weight of the keys concerned.
const OWN_TITLE: f64 = 0.6;
const OUTER_TITLE: f64 = 0.3;
const PARAMETERS: f64 = 0.1;
const NEXT_CHUNK: f64 = 0.3;
const CLOSE_TOGETHER: f64 = 0.6;
const SIDE_BY_SIDE: f64 = 0.25;
const AS_TYPED: f64 = 0.3;
const SAME_CAPITALS: f64 = 1.5;
/// A search that follows a run is most often about that run.
const LATEST_RUN: f64 = 1.2;

/// What an occurrence counts for when a sentence finds it outside the text's main prose.
const IN_INNER_COMMENT: f64 = 0.5;
const IN_CODE: f64 = 0.3;
const OUTSIDE_PROSE: f64 = 0.25;
const HIDDEN: f64 = 0.05;

pub struct Ranked {
    pub chunk: StoredChunk,
    pub source: Rc<Source>,
    pub score: f64,
    /// From 0 to 1: how much of the query it holds.
    pub coverage: f64,
    /// In the order of the text.
    pub matches: Vec<Match>,
    /// The keys that its own title holds.
    pub in_title: Vec<usize>,
    /// The keys that a reader sees in it or in its titles.
    pub held: Vec<usize>,
    /// Another list has found it too.
    pub is_agreed: bool,
}

/// Best first. Equals keep their order. The keys are weighed again by what the candidates show of them.
pub fn rank(query: &mut Query, chunks: Vec<Found>, latest_run: Option<i64>, analyzer: &mut Analyzer) -> Vec<Ranked> {
    let mut finder = Finder::new(query, analyzer);
    let read: Vec<_> = chunks.into_iter().map(|found| Reading::of(found, query, &mut finder)).collect();
    if query.is_sentence {
        query.keys.iter_mut().enumerate().for_each(|(index, key)| key.rarity *= topicality(index, &read));
    }
    let mut ranked: Vec<_> = read.into_iter().map(|reading| score(query, reading)).collect();
    ranked.iter_mut().filter(|hit| Some(hit.chunk.id.source()) == latest_run).for_each(|hit| hit.score *= LATEST_RUN);
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked
}

/// Where a candidate holds the keys.
struct Reading {
    found: Found,
    matches: Vec<Match>,
    in_title: Vec<usize>,
    /// For each key, the share of its weight that a title adds.
    titled: Vec<f64>,
}

impl Reading {
    fn of(found: Found, query: &Query, finder: &mut Finder) -> Self {
        let Found { chunk, source } = &found;
        let mut matches = finder.find(&chunk.text);
        if query.is_sentence {
            prefer_prose(&mut matches, chunk, source.format);
        }
        let (outer, own, parameters) = title_parts(&chunk.title);
        let (in_own, in_outer) = (finder.find(own), finder.find(&format!("{} {outer}", source.name())));
        let in_title = in_own.iter().map(|found| found.key).collect();
        let mut titled = vec![0.0; query.keys.len()];
        for (found, share) in [(in_own, OWN_TITLE), (in_outer, OUTER_TITLE), (finder.find(parameters), PARAMETERS)] {
            found.iter().for_each(|found| titled[found.key] = f64::max(titled[found.key], share * found.strength));
        }
        Self { found, matches, in_title, titled }
    }
}

/// The outer headings, the chunk's own, and a signature's parameters, which unlike its name do not say what it is about.
fn title_parts(title: &str) -> (&str, &str, &str) {
    let (outer, own) = title.rsplit_once(" > ").unwrap_or(("", title));
    let call = own.match_indices('(').map(|(at, _)| at).find(|&at| !own[..at].ends_with(' '));
    let (own, parameters) = own.split_at(call.unwrap_or(own.len()));
    (outer, own, parameters)
}

/// A text repeats a word that it is about, and uses others only in passing, however rare they are. About 1 for most keys.
fn topicality(key: usize, read: &[Reading]) -> f64 {
    let uses = |reading: &Reading| {
        reading.matches.iter().filter(|found| found.key == key).count() + usize::from(reading.titled[key] > 0.0)
    };
    let chunks_with = |least: usize| read.iter().filter(|reading| uses(reading) >= least).count() as f64;
    // Two imagined chunks of the usual kind keep a few real ones from deciding.
    let repeated = (chunks_with(2) + 2.0 * USUALLY_REPEATED) / (chunks_with(1) + 2.0);
    (repeated / USUALLY_REPEATED).powf(TOPIC_EFFECT)
}

fn score(query: &Query, Reading { found: Found { chunk, source }, matches, in_title, titled }: Reading) -> Ranked {
    let (_, own, _) = title_parts(&chunk.title);
    let mut counts = vec![0.0; query.keys.len()];
    matches.iter().for_each(|found| counts[found.key] += found.strength);
    let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * chunk.text.len() as f64 / USUAL_BYTES);
    let mut score = 0.0;
    for (index, key) in query.keys.iter().enumerate() {
        let title = titled[index];
        // The later chunks of a section are about its title as much as the first, which holds the heading.
        let count = f64::max(counts[index], (2.0 * title).min(1.0));
        score += key.weight() * (count * (SATURATION + 1.0) / (count + damping) + title);
        if count == 0.0 && query.is_sentence && chunk.id.neighbours().any(|id| key.is_in(id)) {
            score += NEXT_CHUNK * key.weight();
        }
    }
    let strong: Vec<_> = matches.iter().copied().filter(|found| found.strength > OUTSIDE_PROSE).collect();
    score += CLOSE_TOGETHER * closest(query, &strong) + SIDE_BY_SIDE * side_by_side(query, &strong);
    // This is what tells `C++` from `C`, and `a::b` from "a b".
    let all: f64 = query.keys.iter().filter(|key| key.occurs()).map(|key| key.weight()).sum();
    let lower = query.text.to_lowercase();
    let has_capitals = query.text.chars().skip(1).any(char::is_uppercase);
    let as_typed = [own.to_lowercase().contains(&lower), chunk.text.to_lowercase().contains(&lower)];
    score += AS_TYPED * all * as_typed.into_iter().filter(|holds| *holds).count() as f64;
    // `FAILED` in a log is not `failed` in a sentence.
    score += if has_capitals && chunk.text.contains(&query.text) { SAME_CAPITALS * all } else { 0.0 };
    let is_seen = |key: usize| matches.iter().any(|found| found.key == key && found.strength > HIDDEN);
    let held: Vec<_> = (0..query.keys.len()).filter(|&key| titled[key] > 0.0 || is_seen(key)).collect();
    let coverage = query.coverage(|key| held.contains(&key));
    score *= coverage.max(0.01).powf(COVERAGE_EFFECT);
    Ranked { chunk, source, score, coverage, matches, in_title, held, is_agreed: false }
}

/// A question is answered by what a text says, more than by its code, its link targets or its hidden comments.
fn prefer_prose(matches: &mut [Match], chunk: &StoredChunk, format: Format) {
    let blocks = blocks(&chunk.text, &chunk.title, format);
    let targets = if format == Format::Markdown { link_targets(&chunk.text) } else { Vec::new() };
    // The comment above a function says what it does, and those inside it only how.
    let body = blocks.iter().find(|block| block.kind == Kind::Code && chunk.title.contains('('));
    let is_inner_comment = |block: &Piece| {
        body.is_some_and(|body| body.range.start < block.range.start)
            && comment_text(&chunk.text[block.range.clone()]).is_some()
    };
    for found in matches {
        let block = blocks.get(blocks.partition_point(|block| block.range.end <= found.offset));
        found.strength *= match block.map(|block| block.kind) {
            Some(Kind::Hidden) => HIDDEN,
            Some(Kind::Example) => OUTSIDE_PROSE,
            Some(Kind::Code) => IN_CODE,
            _ if block.is_some_and(is_inner_comment) => IN_INNER_COMMENT,
            _ if targets.iter().any(|range| range.contains(&found.offset)) => OUTSIDE_PROSE,
            _ => 1.0,
        };
    }
}

fn link_targets(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for (opens, closes) in [("](", ")"), ("<a ", ">")] {
        let mut next = 0;
        while let Some(start) = text[next..].find(opens).map(|at| next + at + opens.len()) {
            next = text[start..].find(closes).map_or(text.len(), |at| start + at + closes.len());
            ranges.push(start..next);
        }
    }
    ranges
}

/// The weight of the most keys within one window, less the heaviest, which needs no company to be there.
fn closest(query: &Query, matches: &[Match]) -> f64 {
    let mut counts = vec![0; query.keys.len()];
    let (mut start, mut best) = (0, 0.0);
    for found in matches {
        counts[found.key] += 1;
        while matches[start].offset + WINDOW_BYTES < found.offset {
            counts[matches[start].key] -= 1;
            start += 1;
        }
        let weights = || query.keys.iter().zip(&counts).filter(|(_, count)| **count > 0).map(|(key, _)| key.weight());
        best = f64::max(best, weights().sum::<f64>() - weights().fold(0.0, f64::max));
    }
    best
}

/// The weight of words that follow one another in the text as they do in the query.
fn side_by_side(query: &Query, matches: &[Match]) -> f64 {
    let mut followed = vec![false; query.keys.len()];
    for pair in matches.windows(2) {
        followed[pair[0].key] |= pair[1].key == pair[0].key + 1 && pair[1].position <= pair[0].position + 2;
    }
    let pairs = query.keys.windows(2).zip(followed).filter(|(keys, followed)| *followed && keys[0].role == Role::Word);
    pairs.map(|(keys, _)| keys[0].weight() + keys[1].weight()).sum()
}
