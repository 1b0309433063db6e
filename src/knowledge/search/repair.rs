//! Finding what was meant by a word that occurs nowhere: a longer word that it begins, or one a slip of the finger away.
//!
//! Such a word is more often right than wrong: the text just does not use it. Swapped, doubled and dropped letters seldom
//! make another word, so those are repaired. A changed or added letter often does, as in "thread" and "threat", so that is
//! only a guess, unless the word is long or the rest of the query bears it out.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::view::{Found, View};
use crate::knowledge::store::{ChunkId, Pattern, SqlResult};
use crate::output::terms::{fold, is_unspaced, parts, term, words};

const SHORTEST: usize = 4;
const LONGEST: usize = 40;
/// Below this length, even a dropped letter often leaves a word.
const SHORT: usize = 6;
/// From this length, a word may hold two slips, and one slip of any kind seldom makes another word.
const LONG: usize = 9;
/// The vocabulary is read only where terms begin with this many letters of some edit.
const START_LETTERS: usize = 3;
const VOCABULARY_READ: u32 = 3000;
const CANDIDATES_TRIED: usize = 6;
const CHUNKS_READ: usize = 12;

/// The rest of the query.
pub struct Context<'a> {
    pub is_sentence: bool,
    /// The terms on each side of the word.
    pub before: Option<String>,
    pub after: Option<String>,
    /// Its other words that occur.
    pub others: &'a [Pattern],
}

pub struct Repair {
    pub term: String,
    /// As it is written in the stored text.
    pub word: String,
    pub is_guess: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slip {
    Telltale,
    /// It may as well make another word.
    Doubtful,
    /// Two slips, or one in a script whose letters are not tried one by one.
    Distant,
    CutShort,
}

pub fn repair(typed: &str, context: &Context, view: &View) -> SqlResult<Option<Repair>> {
    let folded = fold(typed);
    let letters: Vec<char> = folded.chars().collect();
    if !(SHORTEST..=LONGEST).contains(&letters.len())
        || typed.starts_with(is_unspaced)
        || folded.parse::<u128>().is_ok()
    {
        return Ok(None);
    }
    let mut completions = view.terms_starting(&folded, 200)?;
    completions.sort_by_key(|(_, chunks)| Reverse(*chunks));
    let completions: Vec<_> = completions.into_iter().map(|(term, _)| (Slip::CutShort, term)).collect();
    // A hash that differs by one character is another one, though it may well be cut short.
    let has_digits = folded.contains(|c: char| c.is_ascii_digit());
    let slips = if has_digits { Vec::new() } else { slips(&letters, view)? };
    let is_name = has_digits || !parts(typed).is_empty();
    let lists = if is_name { [completions, slips] } else { [slips, completions] };
    let mut guess = None;
    for (slip, term) in lists.into_iter().flat_map(|list| list.into_iter().take(CANDIDATES_TRIED)) {
        let mut holders = context.evidence(&term, letters.len(), view)?;
        let is_borne_out = !holders.is_empty();
        if !is_borne_out {
            holders = view.matches(&Pattern::phrase(&term), CHUNKS_READ)?;
        }
        let Some(word) = written(&term, slip, &folded, &view.chunks(&holders)?) else { continue };
        let is_sure = match slip {
            // "excel" with a swap has the stem of "excl".
            Slip::Telltale => letters.len() >= SHORT || word.chars().count() >= letters.len(),
            Slip::Doubtful => is_name || (letters.len() >= LONG && !context.is_sentence),
            Slip::Distant => is_name,
            Slip::CutShort => is_name || (letters.len() >= SHORT && !context.is_sentence),
        };
        if is_sure || is_borne_out {
            return Ok(Some(Repair { term, word, is_guess: false }));
        }
        guess = guess.or(Some(Repair { term, word, is_guess: true }));
    }
    // A sentence has enough other words to go on, and a guess at a short word is worth less than any other word.
    Ok(guess.filter(|_| !context.is_sentence && (context.others.is_empty() || letters.len() >= SHORT)))
}

impl Context<'_> {
    /// Some chunks that have `term` beside the word's neighbour or, for a longer word, with all the other words.
    fn evidence(&self, term: &str, letters: usize, view: &View) -> SqlResult<Vec<ChunkId>> {
        let before = self.before.iter().map(|before| format!("{before} {term}"));
        let beside = before.chain(self.after.iter().map(|after| format!("{term} {after}")));
        let with_all = Pattern::all(self.others.iter().cloned().chain([Pattern::phrase(term)]));
        let with_all = with_all.filter(|_| letters > SHORT && self.others.len() > 1);
        match Pattern::any(beside.map(|terms| Pattern::phrase(&terms)).chain(with_all)) {
            Some(evidence) if letters >= if self.is_sentence { SHORT } else { SHORTEST + 1 } => {
                view.matches(&evidence, CHUNKS_READ)
            }
            _ => Ok(Vec::new()),
        }
    }
}

/// How the text spells `candidate`. The vocabulary is the whole store's, so a term counts only once it is seen in text
/// that may be served.
fn written(candidate: &str, slip: Slip, typed: &str, chunks: &[Found]) -> Option<String> {
    let all = chunks.iter().flat_map(|found| words(&found.chunk.text));
    let mut written = all.flat_map(|(_, word)| std::iter::once(word).chain(parts(word)));
    let is_plausible =
        |word: &str| slip == Slip::CutShort || typed.chars().count() >= LONG || begins_nearly_with(word, typed);
    written.find(|word| term(word) == candidate && is_plausible(word)).map(str::to_owned)
}

/// Unrelated words may have stems that are close, so the written word is compared too, less any ending.
fn begins_nearly_with(written: &str, typed: &str) -> bool {
    let (written, typed) = (fold(written), typed.trim_end_matches('s'));
    let mut beginnings = written.char_indices().map(|(at, letter)| &written[..at + letter.len_utf8()]);
    beginnings.any(|beginning| strsim::osa_distance(beginning, typed) <= 1)
}

/// Terms that the word may be a misspelling of, the likeliest first.
fn slips(letters: &[char], view: &View) -> SqlResult<Vec<(Slip, String)>> {
    let word: String = letters.iter().collect();
    let stem = term(&word);
    // The index holds stems, and a slip changes how a word is stemmed, so the edits are made first.
    let mut near = HashMap::new();
    for (slip, edit) in edits(letters) {
        near.entry(term(&edit)).and_modify(|known| *known = slip.min(*known)).or_insert(slip);
    }
    let starts: BTreeSet<String> = near.keys().map(|term| term.chars().take(START_LETTERS).collect()).collect();
    let mut found = BTreeSet::new();
    for start in starts.iter().filter(|start| start.chars().count() == START_LETTERS) {
        for (known, chunks) in view.terms_starting(start, VOCABULARY_READ)? {
            let is_close = || {
                known.len().abs_diff(stem.len()) <= 2
                    && strsim::osa_distance(&known, &stem) <= if stem.chars().count() >= LONG { 2 } else { 1 }
            };
            let is_distant = || (letters.len() >= LONG || !word.is_ascii()) && is_close();
            if let Some(slip) = near.get(&known).copied().or_else(|| is_distant().then_some(Slip::Distant)) {
                found.insert((slip, Reverse(chunks), known));
            }
        }
    }
    Ok(found.into_iter().map(|(slip, _, known)| (slip, known)).collect())
}

/// Every word that is one deletion, swap, insertion or change away.
fn edits(letters: &[char]) -> Vec<(Slip, String)> {
    let alphabet = if matches!(letters[0], 'а'..='я') { 'а'..='я' } else { 'a'..='z' };
    let telltale_if = |is_so: bool| if is_so { Slip::Telltale } else { Slip::Doubtful };
    let mut edits = Vec::new();
    for at in 0..=letters.len() {
        let (before, after) = letters.split_at(at);
        let mut add = |slip: Slip, middle: &[char], rest: &[char]| {
            edits.push((slip, before.iter().chain(middle).chain(rest).collect()));
        };
        if let [first, second, rest @ ..] = after {
            add(telltale_if(letters.len() > SHORTEST), &[*second, *first], rest);
        }
        // People seldom get the first letter wrong, other than by swapping it with the second.
        if at == 0 {
            continue;
        }
        let dropped = telltale_if(letters.len() >= SHORT && !after.is_empty());
        alphabet.clone().for_each(|letter| add(dropped, &[letter], after));
        // Among the shortest words, changing or dropping a letter mostly gives an unrelated one.
        if let [extra, rest @ ..] = after
            && letters.len() > SHORTEST
        {
            add(telltale_if(letters.len() >= SHORT && before.last() == Some(extra)), &[], rest);
            alphabet.clone().for_each(|letter| add(Slip::Doubtful, &[letter], rest));
        }
    }
    edits
}
