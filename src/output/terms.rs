//! The terms by which text is indexed and queries are matched. Both pass through here, so they always agree.
//!
//! A word gives one main term: lower-cased, without accents or underscores, and stemmed. An identifier also gives its
//! parts, so `maxBuffer` is found by `max_buffer`, `maxbuffer` and `buffer`. Scripts that are written without spaces
//! give each pair of characters as a main term and each character as a part. The cross with which a test runner starts a
//! line gives the parts of "failed test", as people search for it by those words.

mod escapes;
mod questions;

use compact_str::CompactString;
use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub use escapes::Unescaped;
pub use questions::{UNSPACED as UNSPACED_STOP_WORDS, is_light_word, is_stop_word, synonyms};

/// Longer words, which are hashes and encoded data, are known by this much of their start.
const WORD_BYTES: usize = 80;
const CACHED_WORDS: usize = 50_000;
const CROSSES: [char; 5] = ['✗', '✘', '✕', '✖', '×'];
const CROSS_TERMS: [&str; 2] = ["fail", "test"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term<'a> {
    pub text: &'a str,
    /// The offset of the word or character that it came from.
    pub offset: usize,
    pub is_part: bool,
}

/// Remembers the words it has seen, since stemming is most of the work.
#[derive(Default)]
pub struct Analyzer {
    /// The main term, then any parts, with spaces between.
    /// Short strings lie in the table itself, which spares two cache misses a word.
    seen: HashMap<CompactString, CompactString>,
}

impl Analyzer {
    pub fn each(&mut self, text: &str, visit: impl FnMut(Term)) {
        self.each_sought(text, |_| true, visit);
    }

    /// For finding a few terms. A plain word keeps its first letter as a term, so unless that letter `is_sought`, the
    /// word is passed on as it is.
    pub fn each_sought(&mut self, text: &str, is_sought: impl Fn(u8) -> bool, mut visit: impl FnMut(Term)) {
        match Unescaped::of(text) {
            Some(plain) => self.each_plain(&plain.text, is_sought, |term| {
                visit(Term { offset: plain.original_offset(term.offset), ..term });
            }),
            None => self.each_plain(text, is_sought, visit),
        }
    }

    fn each_plain(&mut self, text: &str, is_sought: impl Fn(u8) -> bool, mut visit: impl FnMut(Term)) {
        let mut gap_start = 0;
        for (offset, word) in words(text) {
            let gap = &text[gap_start..offset];
            if !gap.is_ascii() && starts_line_with_cross(gap, gap_start == 0) {
                CROSS_TERMS.into_iter().for_each(|text| visit(Term { text, offset, is_part: true }));
            }
            gap_start = offset + word.len();
            if word.starts_with(is_unspaced) {
                each_pair(word, offset, &mut visit);
                continue;
            }
            let word = &word[..word.floor_char_boundary(WORD_BYTES)];
            if let Some(word) = escapes::after_escape(gap, word) {
                let terms = std::iter::once(word).chain(parts(word)).map(term).filter(|text| !text.is_empty());
                terms.for_each(|text| visit(Term { text: &text, offset, is_part: true }));
            }
            let is_unsought = !is_sought(word.as_bytes()[0]) && word.bytes().all(|byte| byte.is_ascii_lowercase());
            if is_unsought || word.bytes().all(|byte| byte.is_ascii_digit()) {
                visit(Term { text: word, offset, is_part: false });
                continue;
            }
            let mut visit_all = |terms: &str| {
                let terms = terms.split_ascii_whitespace().enumerate();
                terms.for_each(|(index, text)| visit(Term { text, offset, is_part: index > 0 }));
            };
            if let Some(terms) = self.seen.get(word) {
                visit_all(terms);
                continue;
            }
            let terms = std::iter::once(word).chain(parts(word)).map(term).collect::<Vec<_>>().join(" ");
            visit_all(&terms);
            if self.seen.len() >= CACHED_WORDS {
                self.seen.clear();
            }
            self.seen.insert(word.into(), terms.into());
        }
    }

    /// The main terms in order, so that a phrase can be matched, and then the parts.
    pub fn for_index(&mut self, text: &str) -> String {
        let (mut main, mut parts) = (String::with_capacity(text.len()), String::new());
        self.each(text, |term| {
            let list = if term.is_part { &mut parts } else { &mut main };
            list.push_str(term.text);
            list.push(' ');
        });
        main + &parts
    }
}

/// `gap` is what stands between a word and the one before it, or the start of the text if it `is_first`.
fn starts_line_with_cross(gap: &str, is_first: bool) -> bool {
    let line = gap.rsplit_once('\n').map(|(_, line)| line).or(is_first.then_some(gap));
    line.is_some_and(|line| line.trim_start().starts_with(CROSSES))
}

/// Each word, or run of an unspaced script, with its offset.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || (!c.is_ascii() && is_combining_mark(c));
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next + text[next..].find(char::is_alphanumeric)?;
        let rest = &text[start..];
        let unspaced = rest.starts_with(is_unspaced);
        // Most words are plain, and bytes are quicker to test than characters.
        let plain = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let ends = |c| !in_word(c) || is_unspaced(c) != unspaced;
        let length = rest[plain..].find(ends).map_or(rest.len(), |more| plain + more);
        next = start + length;
        Some((start, &rest[..length]))
    })
}

/// Thai, Lao, Myanmar, Khmer, Chinese, Japanese, and Korean, whose particles join the word before them.
pub fn is_unspaced(c: char) -> bool {
    !c.is_ascii()
        && matches!(c, '\u{E00}'..='\u{EFF}' | '\u{1000}'..='\u{109F}' | '\u{1100}'..='\u{11FF}'
            | '\u{1780}'..='\u{17FF}' | '\u{3005}'..='\u{3007}' | '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}'
            | '\u{AC00}'..='\u{D7AF}' | '\u{F900}'..='\u{FAFF}' | '\u{FF66}'..='\u{FF9F}' | '\u{20000}'..='\u{3FFFF}')
}

fn each_pair(run: &str, offset: usize, visit: &mut impl FnMut(Term)) {
    let normal: String = run.nfkc().collect();
    let mut previous = None;
    for (at, character) in normal.char_indices() {
        let end = at + character.len_utf8();
        // Normalising may have changed the run's length.
        let place = |at: usize| offset + at.min(run.len() - 1);
        if let Some(start) = previous.replace(at) {
            visit(Term { text: &normal[start..end], offset: place(start), is_part: false });
        }
        visit(Term { text: &normal[at..end], offset: place(at), is_part: end - at < normal.len() });
    }
}

/// A word in lower case, without accents or underscores.
pub fn fold(word: &str) -> String {
    let word = &word[..word.floor_char_boundary(WORD_BYTES)];
    if word.is_ascii() {
        return word.replace('_', "").to_ascii_lowercase();
    }
    let kept = |c: &char| !('\u{300}'..='\u{36F}').contains(c) && (!c.is_ascii() || c.is_ascii_alphanumeric());
    word.nfkd().filter(kept).nfc().collect::<String>().to_lowercase().replace('ß', "ss")
}

/// A word's main term.
pub fn term(word: &str) -> String {
    let folded = fold(word);
    let stemmer = match folded.chars().next() {
        Some('а'..='я') => Stemmer::create(Algorithm::Russian),
        _ if folded.bytes().all(|byte| byte.is_ascii_lowercase()) => Stemmer::create(Algorithm::English),
        _ => return folded,
    };
    stemmer.stem(&folded).into_owned()
}

/// The parts of an identifier such as `parseHTTPHeader`, `O_RDONLY` or `sha256`. A plain word has none.
pub fn parts(word: &str) -> Vec<&str> {
    // Digits split a name such as `utf8`, but would turn a hash into noise.
    let digit_runs = word.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    let mut parts = Vec::new();
    for piece in word.split('_').filter(|piece| !piece.is_empty()) {
        let mut start = 0;
        for ((at, current), before) in piece.char_indices().skip(1).zip(piece.chars()) {
            let mut after = piece[at..].chars().skip(1);
            // Two small letters must follow, or `URLs` would be `UR` and `Ls`.
            let begins_word =
                after.next().is_some_and(char::is_lowercase) && after.next().is_some_and(char::is_lowercase);
            let by_case = current.is_uppercase() && (before.is_lowercase() || begins_word);
            if digit_runs <= 1 && (by_case || current.is_ascii_digit() != before.is_ascii_digit()) {
                parts.push(&piece[std::mem::replace(&mut start, at)..at]);
            }
        }
        parts.push(&piece[start..]);
    }
    if parts.len() > 1 { parts } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> String {
        Analyzer::default().for_index(text).trim_end().to_owned()
    }

    #[test]
    fn spellings_of_one_word_give_one_term() {
        assert_eq!(terms("Café CAFE\u{301} ｃａｆｅ"), "cafe cafe cafe");
        assert_eq!(terms("connected Connections"), "connect connect");
        assert_eq!(term("max_buffer"), term("maxBuffer"));
        assert_eq!(term("Ошибки"), term("ошибка"));
    }

    proptest::proptest! {
        #![proptest_config(crate::output::seeded(2000))]

        #[test]
        fn a_plain_word_keeps_its_first_letter_and_has_no_parts(word in "[a-z]{1,4}(s|ies|ed|eed|ing|ly|ation)?") {
            assert_eq!(term(&word).bytes().next(), word.bytes().next());
            assert!(parts(&word).is_empty());
        }
    }

    #[test]
    fn identifiers_give_their_parts_after_the_main_terms() {
        assert_eq!(terms("a::b(useEffect)"), "a b useeffect use effect");
        assert_eq!(parts("parseHTTPHeader_v2"), ["parse", "HTTP", "Header", "v", "2"]);
        assert!(parts("URLs").is_empty() && parts("3fa9c81b").is_empty());
    }

    #[test]
    fn only_a_cross_that_starts_a_line_means_a_failed_test() {
        assert_eq!(terms("✓ a\n  ✗ `b`"), format!("a b {}", terms("failing tests")));
        assert_eq!(terms("✕ a"), "a fail test");
        assert_eq!(terms("2 × 3\n| a | ✗ | b"), "2 3 a b");
    }

    #[test]
    fn escaped_text_gives_the_terms_of_the_text_at_its_own_offsets() {
        assert_eq!(terms(r"Gr\u00f6\u00dfe \u8d85\u65f6 \u001b[43mred\u001b[0m"), terms("Größe 超时 red"));
        assert_eq!(terms(r"a\nquota C:\new \\u00e9"), "a nquota c new u00e9 quota ew");
        let mut offsets = Vec::new();
        Analyzer::default().each(r"a \u00e9\u00e9 b", |term| offsets.push(term.offset));
        assert_eq!(offsets, [0, 2, 15]);
    }

    #[test]
    fn unspaced_scripts_give_pairs_and_single_characters() {
        assert_eq!(terms("连接超时30s"), "连接 接超 超时 30s 连 接 超 时 30 s");
        assert_eq!(terms(&"실패".nfd().collect::<String>()), terms("실패"));
    }
}
