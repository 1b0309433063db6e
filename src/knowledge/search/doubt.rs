//! Telling when the best hits do not answer a query, and what to ask in its place.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::keys::{Key, Role};
use super::query::Query;
use super::rank::Ranked;
use super::view::View;
use crate::knowledge::store::{Pattern, SqlResult};
use crate::output::terms::{fold, is_light_word, is_stop_word, is_unspaced, term, words};
use crate::output::{clip, one_line};

/// The hits by which an answer is judged.
const JUDGED: usize = 3;
/// The share of the query, by rarity, that one of them must hold: always, when each holds only one of its words, and
/// when the text never uses one of its keywords, or the subject of its question.
const ENOUGH: f64 = 0.33;
const ENOUGH_BY_ONE_WORD: f64 = 0.6;
const ENOUGH_WITHOUT_KEYWORD: f64 = 0.66;
const ENOUGH_WITHOUT_SUBJECT: f64 = 0.8;
/// Words of a script without spaces cannot be told apart, so there it is the share of characters.
const ENOUGH_CHARACTERS: f64 = 0.4;

/// The hits from which headings and terms are suggested, and how many of each.
const NEAREST_HITS: usize = 10;
const HEADINGS: usize = 4;
const TERMS: usize = 8;
const TERMS_WEIGHED: usize = 40;
/// A term is near the query if it stands this close to a match.
const NEAR_BYTES: usize = 120;
/// A term in this many chunks is not rare.
const COMMON_CHUNKS: usize = 200;

/// The share of the query that the best hits hold.
pub fn coverage(ranked: &[Ranked]) -> f64 {
    ranked.iter().take(JUDGED).map(|hit| hit.coverage).fold(0.0, f64::max)
}

pub fn is_weak(query: &Query, ranked: &[Ranked]) -> bool {
    let best = &ranked[..ranked.len().min(JUDGED)];
    let words = || query.keys.iter().enumerate().filter(|(_, key)| key.role == Role::Word);
    let holds = |hit: &Ranked, key: usize| hit.held.contains(&key);
    let most_words = best.iter().map(|hit| words().filter(|(key, _)| holds(hit, *key)).count()).max();
    let is_said = |key: usize| ranked.iter().any(|hit| holds(hit, key));
    let is_only_hidden =
        |key: usize| !is_said(key) && ranked.iter().any(|hit| hit.matches.iter().any(|found| found.key == key));
    let enough = if words().any(|(index, key)| key.is_subject && is_only_hidden(index)) {
        1.0
    } else if words().any(|(_, key)| key.is_subject && is_lost(key)) {
        if query.is_sentence { ENOUGH_WITHOUT_SUBJECT } else { ENOUGH_WITHOUT_KEYWORD }
    } else if query.is_unspaced() {
        ENOUGH_CHARACTERS
    } else if most_words <= Some(1) {
        ENOUGH_BY_ONE_WORD
    } else {
        ENOUGH
    };
    !best.is_empty() && (coverage(ranked) < enough || !query.missing_phrases.is_empty())
}

fn is_lost(key: &Key) -> bool {
    !key.occurs() || key.is_guess
}

/// The text's own words for what the query comes closest to.
#[derive(Debug, Default, Serialize)]
pub struct Nearest {
    pub headings: Vec<String>,
    pub terms: Vec<String>,
}

impl Nearest {
    pub fn to(query: &Query, ranked: &[Ranked], view: &View) -> SqlResult<Self> {
        let ranked = &ranked[..ranked.len().min(NEAREST_HITS)];
        let mut seen = HashSet::new();
        let headings = ranked.iter().filter_map(|hit| {
            let heading = hit.chunk.title.rsplit(" > ").next()?;
            (!hit.source.label.ends_with(heading) && seen.insert(heading)).then(|| one_line(heading, 50))
        });
        let headings = headings.take(HEADINGS).collect();
        let mut terms = Vec::new();
        for (stem, word, nearness) in near_matches(query, ranked).into_iter().take(TERMS_WEIGHED) {
            let chunks = view.matches(&Pattern::phrase(&stem), COMMON_CHUNKS)?.len();
            let rarity = (view.chunk_count.min(COMMON_CHUNKS as u64) as f64 / chunks.max(1) as f64).ln();
            terms.extend((rarity > 0.0).then_some((nearness * rarity, word)));
        }
        terms.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(Self { headings, terms: terms.iter().take(TERMS).map(|(_, word)| clip(word, 40).into()).collect() })
    }
}

/// The terms that stand near the query's, each as it is written and with how much it does so, the nearest first.
fn near_matches<'a>(query: &Query, ranked: &'a [Ranked]) -> Vec<(String, &'a str, f64)> {
    let asked: HashSet<_> = query.keys.iter().flat_map(|key| key.spellings.iter().flatten()).collect();
    let mut near: HashMap<String, (&str, f64)> = HashMap::new();
    for hit in ranked {
        let is_near = |offset: usize| hit.matches.iter().any(|found| found.offset.abs_diff(offset) <= NEAR_BYTES);
        for (_, word) in words(&hit.chunk.text).filter(|(offset, word)| word.len() > 3 && is_near(*offset)) {
            let (folded, stem) = (fold(word), term(word));
            let is_word = word.starts_with(|first: char| first.is_alphabetic() && !is_unspaced(first));
            if is_word && !is_stop_word(&folded) && !is_light_word(&folded) && !asked.contains(&stem) {
                near.entry(stem).or_insert((word, 0.0)).1 += hit.score;
            }
        }
    }
    let mut near: Vec<_> = near.into_iter().map(|(stem, (word, nearness))| (stem, word, nearness)).collect();
    near.sort_by(|a, b| b.2.total_cmp(&a.2).then_with(|| a.0.cmp(&b.0)));
    near
}
