//! What a query asks for. Any text is a query: only a pair of double quotes has a meaning.

use std::collections::HashSet;

use super::repair::{Repair, repair};
use super::view::View;
use crate::knowledge::store::{ChunkId, Pattern, SqlResult};
use crate::output::terms::{
    Analyzer, UNSPACED_STOP_WORDS, Unescaped, fold, is_light_word, is_stop_word, is_unspaced, parts, synonyms, term,
    words,
};

const MOST_REPAIRS: usize = 6;
/// BM25 is the slow part of a search, so it scores only this many chunks and those that hold as much of the query.
const SHORTLIST: usize = 500;
/// Counted as if they were stored too, so that rarity means something in a store of a few chunks.
const IMAGINED_CHUNKS: u64 = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Word,
    /// A word such as "get" or "way" in a sentence.
    Light,
    /// A part of an identifier that occurs nowhere whole.
    Part,
    /// Two neighbouring characters of an unspaced script, which may or may not be a word.
    Pair,
    Character,
}

/// One thing that the query looks for.
#[derive(Debug)]
pub struct Key {
    pub typed: String,
    pub role: Role,
    /// Each way in which it may be written: one term, or several in a row.
    pub spellings: Vec<Vec<String>>,
    /// Terms that mean much the same, and count for less.
    pub synonyms: Vec<String>,
    /// The chunks in scope that hold it, in order.
    holders: Vec<ChunkId>,
    /// BM25's inverse document frequency.
    pub rarity: f64,
    /// The word that was searched for in its place.
    pub repaired_to: Option<String>,
}

impl Key {
    fn new(typed: &str, role: Role, spellings: Vec<Vec<String>>) -> Self {
        Self {
            typed: typed.to_owned(),
            role,
            spellings,
            synonyms: Vec::new(),
            holders: Vec::new(),
            rarity: 0.0,
            repaired_to: None,
        }
    }

    fn pattern(&self) -> Option<Pattern> {
        let spellings = self.spellings.iter().map(|terms| terms.join(" "));
        Pattern::any(spellings.chain(self.synonyms.iter().cloned()).map(|terms| Pattern::phrase(&terms)))
    }

    fn look_up(&mut self, view: &View) -> SqlResult<()> {
        self.holders = self.pattern().map_or(Ok(Vec::new()), |pattern| view.matches(&pattern, usize::MAX))?;
        Ok(())
    }

    pub fn occurs(&self) -> bool {
        !self.holders.is_empty()
    }

    pub fn weight(&self) -> f64 {
        self.rarity
            * match self.role {
                Role::Word | Role::Pair => 1.0,
                Role::Part | Role::Character => 0.5,
                Role::Light => 0.3,
            }
    }
}

#[derive(Debug)]
pub struct Query {
    /// As typed, without outer quotes.
    pub text: String,
    /// In the order typed.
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
        let mut keys = Vec::new();
        let mut repairs = 0..MOST_REPAIRS;
        let is_sentence =
            words(text).count() > 3 && words(text).any(|(_, word)| word.len() > 1 && is_stop_word(&fold(word)));
        for mut key in parse(text, is_sentence) {
            key.look_up(view)?;
            if !key.occurs()
                && key.role == Role::Word
                && repairs.next().is_some()
                && let Some(Repair { spellings, word }) = repair(&key.typed, view)?
            {
                (key.spellings, key.repaired_to) = (spellings, Some(word));
                key.look_up(view)?;
            }
            let is_lost_identifier = !key.occurs() && key.role == Role::Word;
            let typed = key.typed.clone();
            keys.push(key);
            for part in parts(&typed).into_iter().filter(|part| is_lost_identifier && !is_stop_word(&fold(part))) {
                let mut key = Key::new(part, Role::Part, vec![vec![term(part)]]);
                key.look_up(view)?;
                keys.push(key);
            }
        }
        for key in &mut keys {
            let (all, holding) =
                ((view.chunk_count.max(key.holders.len() as u64) + IMAGINED_CHUNKS) as f64, key.holders.len() as f64);
            key.rarity = (1.0 + (all - holding + 0.5) / (holding + 0.5)).ln();
        }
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
        for (typed, phrase) in phrases(text) {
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
                Role::Pair | Role::Part => continue,
                _ if !holds(index) => 0.0,
                Role::Character if !in_held_pair() => 0.3,
                // A short word is often one letter from an unrelated one.
                Role::Word if key.repaired_to.is_some() => {
                    if key.typed.len() < 7 {
                        0.5
                    } else {
                        0.9
                    }
                }
                _ => 1.0,
            };
            // A name that occurs nowhere says more than a word that the text happens not to use.
            let is_lost_name = !key.occurs() && key.typed.contains(char::is_uppercase);
            covered += credit * key.weight();
            all += key.weight() * if is_lost_name { 1.5 } else { 1.0 };
        }
        if all > 0.0 { covered / all } else { 0.0 }
    }
}

fn parse(text: &str, is_sentence: bool) -> Vec<Key> {
    let without_questions = UNSPACED_STOP_WORDS.iter().fold(text.to_owned(), |text, stop| text.replace(stop, " "));
    let mut keys = keys_of(&without_questions, is_stop_word);
    if keys.is_empty() {
        keys = keys_of(text, |_| false);
    }
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert(key.spellings.clone()));
    for key in keys.iter_mut().filter(|key| is_sentence && key.role == Role::Word) {
        if is_light_word(&fold(&key.typed)) {
            key.role = Role::Light;
        } else {
            key.synonyms = synonyms(&term(&key.typed));
            key.synonyms.retain(|synonym| !seen.contains(&vec![vec![synonym.clone()]]));
        }
    }
    keys
}

fn keys_of(text: &str, is_stop: impl Fn(&str) -> bool) -> Vec<Key> {
    let mut keys = Vec::new();
    for (_, word) in words(text) {
        if word.starts_with(is_unspaced) {
            Analyzer::default().each(word, |term| {
                let role = match term.text.chars().count() {
                    1 if term.is_part => Role::Character,
                    1 => Role::Word,
                    _ => Role::Pair,
                };
                keys.push(Key::new(term.text, role, vec![vec![term.text.to_owned()]]));
            });
        } else if !is_stop(&fold(word)) || (word.len() > 1 && !word.contains(char::is_lowercase)) {
            // `snake_case` is also found in `my_snake_case` and in "snake case".
            let spellings = [vec![term(word)], parts(word).into_iter().map(term).collect()];
            keys.push(Key::new(word, Role::Word, spellings.into_iter().filter(|terms| !terms.is_empty()).collect()));
        }
    }
    keys
}

fn phrases(text: &str) -> Vec<(&str, Pattern)> {
    let pieces: Vec<_> = text.split(['"', '“', '”']).collect();
    let closed = pieces[..pieces.len() - 1].iter().skip(1).step_by(2);
    let phrase = |typed: &str| {
        let mut terms = Vec::new();
        Analyzer::default().each(typed, |term| terms.extend((!term.is_part).then(|| term.text.to_owned())));
        (!terms.is_empty()).then(|| Pattern::phrase(&terms.join(" ")))
    };
    closed.filter_map(|typed| Some((*typed, phrase(typed)?))).collect()
}
