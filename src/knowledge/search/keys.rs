//! The things that a query looks for, from its text alone.

use std::collections::HashSet;

use crate::knowledge::store::{ChunkId, Pattern};
use crate::output::terms::{
    Analyzer, UNSPACED_STOP_WORDS, fold, is_light_word, is_stop_word, is_unspaced, parts, synonyms, term, words,
};

/// What joins the words of a name or a version, as in `res.send`, `--dry-run`, `net::dial` and `1.2.0`.
const JOINERS: [&str; 4] = [".", "-", "::", "/"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Word,
    /// A word such as "get" or "way" in a sentence.
    Light,
    /// A part of an identifier that occurs nowhere whole.
    Part,
    /// Joined words, which are keys of their own too.
    Compound,
    /// Two neighbouring characters of an unspaced script, which may or may not be a word.
    Pair,
    Character,
}

#[derive(Debug)]
pub struct Key {
    pub typed: String,
    pub role: Role,
    /// Each way in which it may be written: one term, or several in a row.
    pub spellings: Vec<Vec<String>>,
    /// Terms that count for less: those that mean much the same, and the word as one with its neighbour.
    pub variants: Vec<String>,
    /// It names what is asked about, so a text that never uses it is about something else.
    pub is_subject: bool,
    /// The chunks in scope that hold it, in order.
    pub holders: Vec<ChunkId>,
    /// So many hold it that `holders` has only some of them.
    pub is_common: bool,
    /// BM25's inverse document frequency.
    pub rarity: f64,
    /// The word that was searched for in its place.
    pub repaired_to: Option<String>,
    /// What was typed may as well be another word, spelt correctly.
    pub is_guess: bool,
}

impl Key {
    pub fn new(typed: &str, role: Role, spellings: Vec<Vec<String>>) -> Self {
        Self {
            typed: typed.to_owned(),
            role,
            spellings,
            variants: Vec::new(),
            is_subject: false,
            holders: Vec::new(),
            is_common: false,
            rarity: 0.0,
            repaired_to: None,
            is_guess: false,
        }
    }

    pub fn pattern(&self) -> Option<Pattern> {
        let spellings = self.spellings.iter().map(|terms| terms.join(" "));
        Pattern::any(spellings.chain(self.variants.iter().cloned()).map(|terms| Pattern::phrase(&terms)))
    }

    pub fn occurs(&self) -> bool {
        !self.holders.is_empty()
    }

    pub fn is_in(&self, chunk: ChunkId) -> bool {
        self.holders.binary_search(&chunk).is_ok()
    }

    pub fn weight(&self) -> f64 {
        self.rarity
            * match self.role {
                Role::Word | Role::Pair | Role::Compound => 1.0,
                Role::Part | Role::Character => 0.5,
                Role::Light => 0.25,
            }
    }
}

/// In the order typed, and then the compounds.
pub fn parse(text: &str, is_sentence: bool) -> Vec<Key> {
    let without_questions = UNSPACED_STOP_WORDS.iter().fold(text.to_owned(), |text, stop| text.replace(stop, " "));
    let mut keys = keys_of(&without_questions, is_sentence, is_stop_word);
    if keys.is_empty() {
        keys = keys_of(text, is_sentence, |_| false);
    }
    keys.extend(compounds(text));
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert(key.spellings.clone()));
    for key in keys.iter_mut().filter(|key| is_sentence && key.role == Role::Word) {
        if is_light_word(&fold(&key.typed)) {
            key.role = Role::Light;
        } else {
            key.variants.extend(synonyms(&term(&key.typed)));
        }
    }
    keys.iter_mut().for_each(|key| key.variants.retain(|variant| !seen.contains(&vec![vec![variant.clone()]])));
    keys
}

fn keys_of(text: &str, is_sentence: bool, is_stop: impl Fn(&str) -> bool) -> Vec<Key> {
    let (all, mut keys): (Vec<_>, _) = (words(text).map(|(_, word)| word).collect(), Vec::new());
    for (index, &word) in all.iter().enumerate() {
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
            let mut key = Key::new(word, Role::Word, spellings.into_iter().filter(|terms| !terms.is_empty()).collect());
            let before = index.checked_sub(1).map(|before| all[before]);
            // Verbs and adverbs change in a paraphrase. Names, and the things that "a" brings up, seldom do.
            let is_name = word.contains('_') || word.chars().skip(usize::from(index == 0)).any(char::is_uppercase);
            key.is_subject = !is_sentence || is_name || matches!(before, Some("a" | "an"));
            let pairs = [before.zip(Some(word)), Some(word).zip(all.get(index + 1).copied())];
            key.variants.extend(pairs.into_iter().flatten().filter_map(as_one_word));
            keys.push(key);
        }
    }
    keys
}

/// "Time zone" is also written `timezone`, and "backing up" is a `backup`.
fn as_one_word((first, second): (&str, &str)) -> Option<String> {
    let is_plain = |word: &str| word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let first = if first.ends_with("ing") { term(first) } else { first.to_owned() };
    (is_plain(&first) && is_plain(second) && !is_stop_word(&fold(&first)) && !is_stop_word(&fold(second)))
        .then(|| term(&(first + second)))
}

fn compounds(text: &str) -> Vec<Key> {
    let all: Vec<_> = words(text).collect();
    let runs = all.chunk_by(|(start, word), (next, _)| JOINERS.contains(&&text[start + word.len()..*next]));
    let key = |run: &[(usize, &str)]| {
        let [(start, _), .., (last, word)] = run else { return None };
        let terms = run.iter().map(|(_, word)| term(word)).collect();
        Some(Key::new(&text[*start..last + word.len()], Role::Compound, vec![terms]))
    };
    runs.filter_map(key).collect()
}

/// Each text between double quotes, and the pattern for it.
pub fn phrases(text: &str) -> Vec<(&str, Pattern)> {
    let pieces: Vec<_> = text.split(['"', '“', '”']).collect();
    let closed = pieces[..pieces.len() - 1].iter().skip(1).step_by(2);
    let phrase = |typed: &str| {
        let mut terms = Vec::new();
        Analyzer::default().each(typed, |term| terms.extend((!term.is_part).then(|| term.text.to_owned())));
        (!terms.is_empty()).then(|| Pattern::phrase(&terms.join(" ")))
    };
    closed.filter_map(|typed| Some((*typed, phrase(typed)?))).collect()
}
