//! Finding a query's keys in a text.

use std::collections::HashMap;

use super::keys::Role;
use super::query::Query;
use crate::output::terms::Analyzer;

/// What an occurrence counts for when it is a variant, and when a sentence finds its word inside an identifier.
const VARIANT: f64 = 0.6;
const INSIDE_IDENTIFIER: f64 = 0.6;

#[derive(Debug, Clone, Copy)]
pub struct Match {
    pub key: usize,
    pub offset: usize,
    /// Counted in words.
    pub position: usize,
    /// 1 for the key itself in prose; less for a variant, or in an example.
    pub strength: f64,
}

pub struct Finder<'a> {
    query: &'a Query,
    analyzer: &'a mut Analyzer,
    /// A number for each term that some key is spelt with.
    numbers: HashMap<&'a str, usize>,
    /// Whether one of those terms starts with this byte.
    initials: [bool; 256],
    /// Each with its key and its strength.
    spellings: Vec<(usize, f64, Vec<Option<usize>>)>,
}

impl<'a> Finder<'a> {
    pub fn new(query: &'a Query, analyzer: &'a mut Analyzer) -> Self {
        let (mut numbers, mut spellings) = (HashMap::new(), Vec::new());
        for (index, key) in query.keys.iter().enumerate() {
            let variants = key.variants.iter().map(|term| (std::slice::from_ref(term), VARIANT));
            for (terms, strength) in key.spellings.iter().map(|terms| (terms.as_slice(), 1.0)).chain(variants) {
                let mut number = |term: &'a String| {
                    let next = numbers.len();
                    Some(*numbers.entry(term.as_str()).or_insert(next))
                };
                spellings.push((index, strength, terms.iter().map(&mut number).collect()));
            }
        }
        let mut initials = [false; 256];
        numbers.keys().filter_map(|term| term.bytes().next()).for_each(|byte| initials[usize::from(byte)] = true);
        Self { query, analyzer, numbers, initials, spellings }
    }

    /// In the order of the text.
    pub fn find(&mut self, text: &str) -> Vec<Match> {
        let (mut terms_seen, mut words_seen, mut matches) = (Vec::new(), Vec::new(), Vec::<Match>::new());
        let is_sought = |initial: u8| self.initials[usize::from(initial)];
        self.analyzer.each_sought(text, is_sought, |term| {
            let initial = term.text.bytes().next().filter(|byte| is_sought(*byte));
            let number = initial.and_then(|_| self.numbers.get(term.text).copied());
            terms_seen.push(number);
            words_seen.extend((!term.is_part).then_some(number));
            for &(key, strength, ref terms) in self.spellings.iter().filter(|_| number.is_some()) {
                let role = self.query.keys[key].role;
                let seen = if role == Role::Compound { &words_seen } else { &terms_seen };
                // An identifier matches both whole and by its parts.
                let mut here = matches.iter().rev().take_while(|last| last.offset == term.offset);
                if seen.ends_with(terms) && !here.any(|last| last.key == key) {
                    let is_inside = term.is_part && self.query.is_sentence && role == Role::Word && terms.len() == 1;
                    let strength = if is_inside { strength * INSIDE_IDENTIFIER } else { strength };
                    matches.push(Match { key, offset: term.offset, position: words_seen.len(), strength });
                }
            }
        });
        matches
    }
}
