//! Finding what was meant by a word that occurs nowhere: a longer word that it begins, or one a slip of the finger away.

use std::collections::{BTreeSet, HashSet};

use super::view::View;
use crate::knowledge::store::{Pattern, SqlResult};
use crate::output::terms::{fold, is_unspaced, parts, term, words};

const SHORTEST: usize = 4;
const LONGEST: usize = 40;
/// From this length, a word may hold two slips.
const LONG: usize = 9;
const VOCABULARY_READ: u32 = 30_000;
const CANDIDATES_TRIED: usize = 6;
const CHUNKS_READ: usize = 12;

pub struct Repair {
    pub spellings: Vec<Vec<String>>,
    /// As it is written in the stored text.
    pub word: String,
}

pub fn repair(typed: &str, view: &View) -> SqlResult<Option<Repair>> {
    let folded = fold(typed);
    let letters: Vec<char> = folded.chars().collect();
    if !(SHORTEST..=LONGEST).contains(&letters.len()) || typed.starts_with(is_unspaced) {
        return Ok(None);
    }
    let mut completions = view.terms_starting(&folded, 200)?;
    completions.sort_by_key(|(_, chunks)| std::cmp::Reverse(*chunks));
    let completions: Vec<_> = completions.into_iter().map(|(term, _)| term).collect();
    // A number or a hash that differs by one character is another one, though a hash may well be cut short.
    let has_digits = folded.contains(|c: char| c.is_ascii_digit());
    if has_digits && folded.parse::<u128>().is_ok() {
        return Ok(None);
    }
    let slips = if has_digits { Vec::new() } else { slips(&letters, view)? };
    let (slips, completions) = ((slips, true), (completions, false));
    for (candidates, are_slips) in if parts(typed).is_empty() { [slips, completions] } else { [completions, slips] } {
        let is_plausible = |written: &str| !are_slips || letters.len() >= LONG || begins_nearly_with(written, &folded);
        // The vocabulary is the whole store's, so a candidate counts only once it is seen in text that may be served.
        for candidate in candidates.into_iter().take(CANDIDATES_TRIED) {
            let holders = view.matches(&Pattern::phrase(&candidate), CHUNKS_READ)?;
            let chunks = view.chunks(&holders)?;
            let all = chunks.iter().flat_map(|found| words(&found.chunk.text));
            let mut written = all.flat_map(|(_, word)| std::iter::once(word).chain(parts(word)));
            if let Some(word) = written.find(|word| is_plausible(word) && term(word) == candidate) {
                return Ok(Some(Repair { word: word.to_owned(), spellings: vec![vec![candidate]] }));
            }
        }
    }
    Ok(None)
}

/// Unrelated words may have stems that are close, so the written word is compared too, less any ending.
fn begins_nearly_with(written: &str, typed: &str) -> bool {
    let (written, typed) = (fold(written), typed.trim_end_matches('s'));
    let mut beginnings = written.char_indices().map(|(at, letter)| &written[..at + letter.len_utf8()]);
    beginnings.any(|beginning| strsim::osa_distance(beginning, typed) <= 1)
}

/// Terms that the word may be a misspelling of, the likeliest first.
fn slips(letters: &[char], view: &View) -> SqlResult<Vec<String>> {
    let word: String = letters.iter().collect();
    let stem = term(&word);
    // The index holds stems, and a slip changes how a word is stemmed, so the edits are made first.
    let near: HashSet<_> = edits(letters).iter().map(|edit| term(edit)).collect();
    // People seldom get the first letter wrong, other than by swapping it with the second.
    let mut found = Vec::new();
    for start in BTreeSet::from([letters[..1].iter().collect::<String>(), [letters[1], letters[0]].iter().collect()]) {
        for (known, chunks) in view.terms_starting(&start, VOCABULARY_READ)? {
            let is_close = || {
                known.len().abs_diff(stem.len()) <= 2
                    && strsim::osa_distance(&known, &stem) <= if stem.chars().count() >= LONG { 2 } else { 1 }
            };
            if near.contains(&known) {
                found.push((0, std::cmp::Reverse(chunks), known));
            } else if (letters.len() >= LONG || !word.is_ascii()) && is_close() {
                found.push((1, std::cmp::Reverse(chunks), known));
            }
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(.., known)| known).collect())
}

/// Every word that is one deletion, swap, insertion or change away.
fn edits(letters: &[char]) -> Vec<String> {
    let mut edits = Vec::new();
    for at in 0..=letters.len() {
        let (before, after) = letters.split_at(at);
        let mut add = |middle: &[char], rest: &[char]| edits.push(before.iter().chain(middle).chain(rest).collect());
        ('a'..='z').for_each(|letter| add(&[letter], after));
        if let [first, second, rest @ ..] = after {
            add(&[*second, *first], rest);
        }
        // Among the shortest words, changing or dropping a letter mostly gives an unrelated one.
        if let [_, rest @ ..] = after
            && letters.len() > SHORTEST
        {
            add(&[], rest);
            ('a'..='z').for_each(|letter| add(&[letter], rest));
        }
    }
    edits
}
