//! A query with the chunks that hold its keys. Any text is a query: only a pair of double quotes has a meaning.

use super::keys::{Key, Role, parse, phrases};
use super::repair::{Context, Repair, repair};
use super::view::View;
use crate::knowledge::store::{ChunkId, Pattern, SqlResult};
use crate::output::terms::{Unescaped, fold, is_stop_word, parts, term, words};

const MOST_REPAIRS: usize = 6;
/// BM25 is the slow part of a search, so it scores only this many chunks and those that hold as much of the query.
const SHORTLIST: usize = 500;
/// A key in more chunks than this is looked up in the newest of them, and in those that hold the rest of the query.
const MOST_HOLDERS: usize = 10_000;
/// Counted as if they were stored too, so that rarity means something in a store of a few chunks.
const IMAGINED_CHUNKS: u64 = 30;
/// Rarity is taken to this power in a sentence, whose rarest words are often only the asker's way of putting it.
const SENTENCE_RARITY: f64 = 0.7;

#[derive(Debug)]
pub struct Query {
    /// As typed, without outer quotes.
    pub text: String,
    pub keys: Vec<Key>,
    /// Any of the keys. None if nothing matches.
    pattern: Option<Pattern>,
    /// The chunks that hold a key and every phrase, each with the weight of the keys it holds.
    matches: Vec<(ChunkId, f64)>,
    pub missing_phrases: Vec<String>,
    /// It is put in ordinary words, so it is answered by prose rather than by examples.
    pub is_sentence: bool,
}

impl Query {
    pub fn plan(text: &str, view: &View) -> SqlResult<Self> {
        let unescaped = Unescaped::of(text);
        let text = unescaped.as_ref().map_or(text, |plain| &plain.text);
        let is_small_word = |word: &str| word == "a" || (word.len() > 1 && is_stop_word(&word.to_lowercase()));
        let is_sentence = words(text).count() > 3 && text.split_whitespace().any(is_small_word);
        let (mut keys, phrases) = (parse(text, is_sentence), phrases(text));
        keys.iter_mut().try_for_each(|key| look_up(key, view))?;
        keys.retain(|key| key.role != Role::Compound || key.occurs());
        let mut keys = mend(keys, is_sentence, view)?;
        for key in &mut keys {
            key.rarity = rarity(key, view)?.powf(if is_sentence { SENTENCE_RARITY } else { 1.0 });
        }
        complete_common(&mut keys, Pattern::all(phrases.iter().map(|(_, phrase)| phrase.clone())), view)?;
        // Single characters widen the search only when the pairs may have missed a word.
        let has_lost_pair = keys.iter().any(|key| key.role == Role::Pair && !key.occurs());
        let has_subject = keys.iter().any(|key| key.role == Role::Word && key.occurs());
        let sought = keys.iter().filter(|key| match key.role {
            _ if !key.occurs() => false,
            Role::Character => has_lost_pair,
            Role::Light => !has_subject,
            _ => true,
        });
        let pattern = Pattern::any(sought.clone().filter_map(Key::pattern));
        let mut held: Vec<_> = sought.flat_map(|key| key.holders.iter().map(|&id| (id, key.weight()))).collect();
        held.sort_by_key(|(id, _)| *id);
        let sum = |same: &[(ChunkId, f64)]| (same[0].0, same.iter().map(|(_, weight)| weight).sum());
        let mut matches: Vec<_> = held.chunk_by(|a, b| a.0 == b.0).map(sum).collect();
        let mut missing_phrases = Vec::new();
        for (typed, phrase) in phrases {
            let holders = view.matches(&phrase, usize::MAX)?;
            let narrowed: Vec<_> =
                matches.iter().copied().filter(|(id, _)| holders.binary_search(id).is_ok()).collect();
            if narrowed.is_empty() {
                missing_phrases.push(typed.to_owned());
            } else {
                matches = narrowed;
            }
        }
        let text = text.trim().trim_matches('"').to_owned();
        Ok(Self { text, keys, pattern, matches, missing_phrases, is_sentence })
    }

    pub fn total(&self) -> u64 {
        self.matches.len() as u64
    }

    /// Whether some of it is in a script without spaces.
    pub fn is_unspaced(&self) -> bool {
        self.keys.iter().any(|key| key.role == Role::Character)
    }

    /// Whether older chunks that hold only common keys were left out.
    pub fn is_capped(&self) -> bool {
        self.matches.len() >= MOST_HOLDERS && self.keys.iter().any(|key| key.is_common)
    }

    /// The best `limit` matches by BM25, best first, of one source or of all.
    pub fn candidates(&self, view: &View, source: Option<i64>, limit: usize) -> SqlResult<Vec<ChunkId>> {
        let Some(pattern) = &self.pattern else { return Ok(Vec::new()) };
        let matches = self.matches.iter().filter(|(id, _)| source.is_none_or(|source| id.source() == source));
        let mut weights: Vec<_> = matches.clone().map(|(_, weight)| *weight).collect();
        let is_long = weights.len() > SHORTLIST;
        let least = if is_long { *weights.select_nth_unstable_by(SHORTLIST, |a, b| b.total_cmp(a)).1 } else { 0.0 };
        let shortlist: Vec<_> = matches.filter(|(_, weight)| *weight >= least).map(|(id, _)| *id).collect();
        view.best_matches(pattern, &shortlist, limit)
    }

    /// The words that occur nowhere. In an unspaced script those are the characters, since a pair need not be a word.
    pub fn missing(&self) -> Vec<String> {
        let missing = self.keys.iter().filter(|key| !key.occurs() && matches!(key.role, Role::Word | Role::Character));
        missing
            .map(|key| key.typed.clone())
            .chain(self.missing_phrases.iter().map(|text| format!("\"{text}\"")))
            .collect()
    }

    /// The share of the query that a text answers, by rarity, if it holds the keys for which `holds` is true.
    pub fn coverage(&self, holds: impl Fn(usize) -> bool) -> f64 {
        let (mut covered, mut all) = (0.0, 0.0);
        for (index, key) in self.keys.iter().enumerate() {
            let in_held_pair = || {
                let mut pairs = self.keys.iter().enumerate().filter(|(_, pair)| pair.role == Role::Pair);
                pairs.any(|(at, pair)| pair.typed.contains(&key.typed) && holds(at))
            };
            let credit = match key.role {
                Role::Pair | Role::Part | Role::Compound => continue,
                _ if !holds(index) => 0.0,
                Role::Character if !in_held_pair() => 0.3,
                _ if key.is_guess => 0.5,
                _ => 1.0,
            };
            covered += credit * key.weight();
            all += key.weight();
        }
        if all > 0.0 { covered / all } else { 0.0 }
    }
}

fn look_up(key: &mut Key, view: &View) -> SqlResult<()> {
    key.holders = key.pattern().map_or(Ok(Vec::new()), |pattern| view.matches(&pattern, MOST_HOLDERS + 1))?;
    key.is_common = key.holders.len() > MOST_HOLDERS;
    Ok(())
}

/// Repairs the words that occur nowhere, or else adds their parts.
fn mend(mut keys: Vec<Key>, is_sentence: bool, view: &View) -> SqlResult<Vec<Key>> {
    let is_lost = |key: &Key| key.role == Role::Word && !key.occurs();
    let found = keys.iter().filter(|key| key.role == Role::Word && key.occurs());
    let others: Vec<_> = found.filter_map(Key::pattern).collect();
    let lost: Vec<_> = (0..keys.len()).filter(|&index| is_lost(&keys[index])).take(MOST_REPAIRS).collect();
    for index in lost {
        let term_at = |at: usize| keys.get(at).map(|key| key.spellings[0].join(" "));
        let (before, after) = (term_at(index.wrapping_sub(1)), term_at(index + 1));
        let (context, key) = (Context { is_sentence, before, after, others: &others }, &mut keys[index]);
        if let Some(Repair { term, word, is_guess }) = repair(&key.typed, &context, view)? {
            (key.spellings, key.repaired_to, key.is_guess) = (vec![vec![term]], Some(word), is_guess);
            look_up(key, view)?;
        }
    }
    let mut mended = Vec::new();
    for key in keys {
        let lost = if is_lost(&key) { key.typed.clone() } else { String::new() };
        mended.push(key);
        for part in parts(&lost).into_iter().filter(|part| !is_stop_word(&fold(part))) {
            let mut key = Key::new(part, Role::Part, vec![vec![term(part)]]);
            look_up(&mut key, view)?;
            mended.push(key);
        }
    }
    Ok(mended)
}

/// For a common key it is judged by the newest part of the store, where its holders are known.
fn rarity(key: &Key, view: &View) -> SqlResult<f64> {
    let chunks = match key.holders.first() {
        Some(&oldest) if key.is_common => view.count_chunks_from(oldest)?,
        _ => view.chunk_count,
    };
    let holding = key.holders.len() as f64;
    let all = (chunks + IMAGINED_CHUNKS) as f64;
    Ok((1.0 + ((all - holding).max(0.0) + 0.5) / (holding + 0.5)).ln())
}

/// Adds to each common key's holders the older ones that also hold a rarer key, the phrases, or all the common keys.
fn complete_common(keys: &mut [Key], phrases: Option<Pattern>, view: &View) -> SqlResult<()> {
    let patterns = |is_common| keys.iter().filter(move |key| key.is_common == is_common).filter_map(Key::pattern);
    let rarer = Pattern::any(patterns(false).chain(phrases));
    let together = match Pattern::all(patterns(true)) {
        Some(all) if patterns(true).count() > 1 => view.matches(&all, MOST_HOLDERS)?,
        _ => Vec::new(),
    };
    for key in keys.iter_mut().filter(|key| key.is_common) {
        if let Some(both) = key.pattern().zip(rarer.clone()).and_then(|(own, rarer)| Pattern::all([own, rarer])) {
            key.holders.extend(view.matches(&both, usize::MAX)?);
        }
        key.holders.extend(&together);
        key.holders.sort();
        key.holders.dedup();
    }
    Ok(())
}
