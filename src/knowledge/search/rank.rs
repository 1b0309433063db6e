//! Ordering candidates by what FTS5's BM25 cannot see: how close together the keys are, and whether a title names them.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::query::{Query, Role};
use super::view::Found;
use crate::knowledge::store::{Source, StoredChunk};
use crate::output::terms::Analyzer;

/// BM25's usual constants, with less weight on length, as chunks are bounded in size already.
const SATURATION: f64 = 1.2;
const LENGTH_EFFECT: f64 = 0.5;
/// Holding every key counts for more than holding a few of them often.
const COVERAGE_EFFECT: f64 = 0.3;
const USUAL_BYTES: f64 = 900.0;
/// About a sentence.
const WINDOW_BYTES: usize = 200;

/// Each is a share of the weight of the keys concerned.
const OWN_TITLE: f64 = 0.6;
const OUTER_TITLE: f64 = 0.3;
const PARAMETERS: f64 = 0.1;
const CLOSE_TOGETHER: f64 = 0.7;
const SIDE_BY_SIDE: f64 = 0.25;
const AS_TYPED: f64 = 0.3;
const SAME_CAPITALS: f64 = 1.5;
/// A search that follows a run is most often about that run.
const LATEST_RUN: f64 = 1.2;

/// What an occurrence counts for when it is a synonym, and when a question finds it outside the prose.
const SYNONYM: f64 = 0.6;
const OUTSIDE_PROSE: f64 = 0.25;

#[derive(Debug, Clone, Copy)]
pub struct Match {
    pub key: usize,
    pub offset: usize,
    /// Counted in words.
    position: usize,
    /// 1 for the key itself in prose; less for a synonym, or in an example.
    pub strength: f64,
}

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
}

/// Best first. Equals keep their order.
pub fn rank(query: &Query, chunks: Vec<Found>, latest_run: Option<i64>, analyzer: &mut Analyzer) -> Vec<Ranked> {
    let mut finder = Finder::new(query, analyzer);
    let mut ranked: Vec<_> = chunks.into_iter().map(|chunk| score(query, chunk, &mut finder)).collect();
    ranked.iter_mut().filter(|hit| Some(hit.chunk.id.source()) == latest_run).for_each(|hit| hit.score *= LATEST_RUN);
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked
}

fn score(query: &Query, Found { chunk, source }: Found, finder: &mut Finder) -> Ranked {
    let mut matches = finder.find(&chunk.text);
    if query.is_sentence {
        let outside = outside_prose(&chunk.text);
        let found_outside =
            matches.iter_mut().filter(|found| outside.iter().any(|range| range.contains(&found.offset)));
        found_outside.for_each(|found| found.strength *= OUTSIDE_PROSE);
    }
    let (outer, own) = chunk.title.rsplit_once(" > ").unwrap_or(("", &chunk.title));
    // In a signature, the name says what it is about and the parameters do not.
    let (own, parameters) = own.split_once('(').filter(|(name, _)| !name.ends_with(' ')).unwrap_or((own, ""));
    let mut titled = vec![0.0; query.keys.len()];
    let in_own = finder.find(own);
    for (found, share) in
        [(&in_own, OWN_TITLE), (&finder.find(outer), OUTER_TITLE), (&finder.find(parameters), PARAMETERS)]
    {
        found.iter().for_each(|found| titled[found.key] = f64::max(titled[found.key], share * found.strength));
    }
    let in_title: Vec<_> = in_own.iter().map(|found| found.key).collect();
    let mut counts = vec![0.0; query.keys.len()];
    matches.iter().for_each(|found| counts[found.key] += found.strength);
    let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * chunk.text.len() as f64 / USUAL_BYTES);
    let mut score = 0.0;
    for (index, key) in query.keys.iter().enumerate() {
        let title = titled[index];
        // The later chunks of a section are about its title as much as the first, which holds the heading.
        let count = f64::max(counts[index], (2.0 * title).min(1.0));
        score += key.weight() * (count * (SATURATION + 1.0) / (count + damping) + title);
    }
    let strong: Vec<_> = matches.iter().copied().filter(|found| found.strength > OUTSIDE_PROSE).collect();
    score += CLOSE_TOGETHER * closest(query, &strong) + SIDE_BY_SIDE * side_by_side(query, &strong);
    // This is what tells `C++` from `C`, and `a::b` from "a b".
    let held: f64 = query.keys.iter().filter(|key| key.occurs()).map(|key| key.weight()).sum();
    let lower = query.text.to_lowercase();
    let has_capitals = query.text.chars().skip(1).any(char::is_uppercase);
    let as_typed = [own.to_lowercase().contains(&lower), chunk.text.to_lowercase().contains(&lower)];
    score += AS_TYPED * held * as_typed.into_iter().filter(|holds| *holds).count() as f64;
    // `FAILED` in a log is not `failed` in a sentence.
    score += if has_capitals && chunk.text.contains(&query.text) { SAME_CAPITALS * held } else { 0.0 };
    let coverage = query.coverage(|key| counts[key] > 0.0 || titled[key] > 0.0);
    score *= coverage.max(0.01).powf(COVERAGE_EFFECT);
    Ranked { chunk, source, score, coverage, matches, in_title }
}

/// The fenced examples, comments, link targets and anchors of a Markdown text.
fn outside_prose(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for (opens, closes) in [("\n```", "\n```"), ("<!--", "-->"), ("](", ")"), ("<a ", ">")] {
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

/// Finds a query's keys in a text.
struct Finder<'a> {
    analyzer: &'a mut Analyzer,
    /// A number for each term that some key is spelt with.
    numbers: HashMap<&'a str, usize>,
    /// Whether one of those terms starts with this byte.
    initials: [bool; 256],
    /// Each with its key and its strength.
    spellings: Vec<(usize, f64, Vec<Option<usize>>)>,
}

impl<'a> Finder<'a> {
    fn new(query: &'a Query, analyzer: &'a mut Analyzer) -> Self {
        let (mut numbers, mut spellings) = (HashMap::new(), Vec::new());
        for (index, key) in query.keys.iter().enumerate() {
            let synonyms = key.synonyms.iter().map(|term| (std::slice::from_ref(term), SYNONYM));
            for (terms, strength) in key.spellings.iter().map(|terms| (terms.as_slice(), 1.0)).chain(synonyms) {
                let mut number = |term: &'a String| {
                    let next = numbers.len();
                    Some(*numbers.entry(term.as_str()).or_insert(next))
                };
                spellings.push((index, strength, terms.iter().map(&mut number).collect()));
            }
        }
        let mut initials = [false; 256];
        numbers.keys().filter_map(|term| term.bytes().next()).for_each(|byte| initials[usize::from(byte)] = true);
        Self { analyzer, numbers, initials, spellings }
    }

    fn find(&mut self, text: &str) -> Vec<Match> {
        let (mut seen, mut matches, mut position) = (Vec::new(), Vec::<Match>::new(), 0);
        let is_sought = |initial: u8| self.initials[usize::from(initial)];
        self.analyzer.each_sought(text, is_sought, |term| {
            position += usize::from(!term.is_part);
            let number = term
                .text
                .bytes()
                .next()
                .filter(|byte| is_sought(*byte))
                .and_then(|_| self.numbers.get(term.text).copied());
            seen.push(number);
            for &(key, strength, _) in
                self.spellings.iter().filter(|(.., terms)| number.is_some() && seen.ends_with(terms))
            {
                // An identifier matches both whole and by its parts.
                if !matches.last().is_some_and(|last| last.key == key && last.offset == term.offset) {
                    matches.push(Match { key, offset: term.offset, position, strength });
                }
            }
        });
        matches
    }
}
