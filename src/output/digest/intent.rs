//! What the reader is after, as terms to look for in each line.
//!
//! A term is a word's stem, matched anywhere in a line and in any letter case, so its count is that of `grep -ci`.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use rust_stemmers::{Algorithm, Stemmer};

use super::weights::{GENERIC_TERM, SELECTIVE};

/// Bit `n` is set if term `n` is in the line.
pub type Terms = u16;

const LONGEST_WORD: usize = 256;
const FILLER: &str = "about all and any are been but can cause caused check cleanly could did does find for from get \
    give has have here how into its just line lines list log logs look not only out output please reason root run see \
    should show that the their them then there these this through was went were what when where which who why will \
    with would you";
/// These ask about failure, which the markers judge better than a match of the word does.
const ABOUT_FAILURE: [&str; 9] = ["fail", "error", "wrong", "broke", "break", "problem", "crash", "issu", "except"];
const ABOUT_THE_RUN: [&str; 7] = ["build", "test", "compil", "packag", "job", "step", "command"];

#[derive(Clone)]
pub struct Intent {
    terms: Vec<Term>,
    automaton: AhoCorasick,
    /// The term that each of the automaton's spellings belongs to.
    owners: Vec<usize>,
    matching_lines: u64,
}

#[derive(Clone)]
struct Term {
    text: String,
    lines: u64,
}

impl Intent {
    pub fn parse(intent: &str) -> Option<Self> {
        let mut terms: Vec<Term> = Vec::new();
        for text in terms_of(&intent.to_lowercase()) {
            if terms.len() < Terms::BITS as usize && terms.iter().all(|term| term.text != text) {
                terms.push(Term { text, lines: 0 });
            }
        }
        let spellings = terms.iter().enumerate().flat_map(|(n, term)| spellings(&term.text).map(move |text| (n, text)));
        let (owners, spellings): (Vec<_>, Vec<_>) = spellings.unzip();
        let automaton = AhoCorasick::builder().ascii_case_insensitive(true).build(spellings).ok()?;
        (!terms.is_empty()).then_some(Self { terms, automaton, owners, matching_lines: 0 })
    }

    /// Counts a line, and says which terms it holds.
    pub fn count(&mut self, line: &str) -> Terms {
        let found = self.matches(line).fold(0, |found, (term, _)| found | 1 << term);
        if found != 0 {
            self.matching_lines += 1;
            self.terms.iter_mut().enumerate().for_each(|(n, term)| term.lines += u64::from(found >> n & 1));
        }
        found
    }

    /// Each match, as the term's number and its place.
    pub fn matches<'a>(&'a self, line: &'a str) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
        self.automaton.find_overlapping_iter(line).map(|found| (self.owners[found.pattern()], found.range()))
    }

    /// Where the line's rarest term is.
    pub fn place_in(&self, line: &str) -> Option<usize> {
        self.matches(line).min_by_key(|(term, _)| self.terms[*term].lines).map(|(_, place)| place.start)
    }

    pub fn has_matches(&self) -> bool {
        self.matching_lines > 0
    }

    pub fn asks_about_failure(&self) -> bool {
        self.terms.iter().any(|term| term.starts_with_any(&ABOUT_FAILURE))
    }

    /// From 0 to 1: how much of the intent a line with these terms covers. Rare terms count for more.
    pub fn relevance(&self, found: Terms, line_count: u64, failed: bool) -> f32 {
        let is_about_failure = failed || self.asks_about_failure();
        let is_generic = |term: &Term| term.starts_with_any(&ABOUT_FAILURE) || term.starts_with_any(&ABOUT_THE_RUN);
        let (mut covered, mut all) = (0.0, 0.0);
        for (n, term) in self.terms.iter().enumerate().filter(|(_, term)| term.lines > 0) {
            let weight = (1.0 + line_count as f32 / term.lines as f32).ln();
            all += weight;
            if found >> n & 1 == 1 {
                covered += if is_about_failure && is_generic(term) { weight * GENERIC_TERM } else { weight };
            }
        }
        if covered == 0.0 { 0.0 } else { (covered / all).sqrt() * (covered / SELECTIVE).min(1.0) }
    }

    pub fn summary(&self) -> String {
        let counts: Vec<_> = self.terms.iter().map(|term| format!("{} {}", term.text, term.lines)).collect();
        let lines = if self.matching_lines == 1 { "line matches" } else { "lines match" };
        format!("intent: {} {lines} ({})", self.matching_lines, counts.join(", "))
    }
}

impl Term {
    fn starts_with_any(&self, stems: &[&str]) -> bool {
        stems.iter().any(|stem| self.text.starts_with(stem))
    }
}

fn terms_of(intent: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let is_part_of_word = |letter: char| letter.is_alphanumeric() || "_.-".contains(letter);
    let words = intent.split(|letter| !is_part_of_word(letter)).map(|word| word.trim_matches(['.', '-']));
    let words: Vec<_> = words.filter(|word| !word.is_empty() && word.len() <= LONGEST_WORD).collect();
    let mut terms = Vec::new();
    for word in &words {
        let letters: Vec<char> = word.chars().collect();
        if letters.iter().any(is_unspaced) && letters.len() > 2 {
            for run in letters.chunk_by(|a, b| is_unspaced(a) == is_unspaced(b)) {
                let width = if is_unspaced(&run[0]) { run.len().min(2) } else { run.len() };
                terms.extend(run.windows(width).map(String::from_iter));
            }
        } else if words.len() == 1 || word.len() > 2 && !FILLER.split(' ').any(|filler| filler == *word) {
            // A stem can end in a letter that the word lacks ("retri"), so only their common start is used.
            let shared = stemmer.stem(word).bytes().zip(word.bytes()).take_while(|(a, b)| a == b).count();
            let is_plain = word.bytes().all(|byte| byte.is_ascii_lowercase());
            terms.push(if is_plain && shared >= 3 { &word[..shared] } else { word }.to_string());
        }
    }
    terms
}

/// Chinese, Japanese and Korean words are matched two characters at a time.
fn is_unspaced(letter: &char) -> bool {
    matches!(letter, '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// The automaton ignores the case of ASCII only.
fn spellings(term: &str) -> impl Iterator<Item = String> {
    let (first, rest) = term.split_at(term.ceil_char_boundary(1));
    let others = (!term.is_ascii()).then(|| [term.to_uppercase(), first.to_uppercase() + rest]);
    std::iter::once(term.to_string()).chain(others.into_iter().flatten())
}
