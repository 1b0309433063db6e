//! Picks the lines of output that complain of an error from the system, as they stream past.

use std::collections::VecDeque;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::Stream;

/// How much of a line is kept on each side of a phrase.
const CONTEXT_BYTES: usize = 600;
/// The first half of these and the last are kept.
const MAX_COMPLAINTS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    Missing,
    Denied,
    /// Only a mount gives this, never the broker.
    ReadOnly,
    NoNetwork,
    /// Bun could not list a folder above the working one.
    UnlistedParent,
    /// A Go program did not accept a certificate.
    Untrusted,
}

/// The C library's words for each error, less the first letter, and its name.
const PHRASES: &[(Symptom, &[&str])] = &[
    (Symptom::Missing, &["o such file", "ENOENT", "NoSuchFile", "Directory nonexistent", "can't cd to"]),
    (Symptom::Denied, &["ermission denied", "EACCES", "AccessDenied", "not permitted", "EPERM"]),
    (Symptom::ReadOnly, &["ead-only file system", "EROFS"]),
    (
        Symptom::NoNetwork,
        &[
            "etwork is unreachable",
            "ENETUNREACH",
            "etwork is down",
            "ENETDOWN",
            "name resolution",
            "EAI_AGAIN",
            "resolve host",
        ],
    ),
    (Symptom::UnlistedParent, &["CouldntReadCurrentDirectory"]),
    (Symptom::Untrusted, &["x509: "]),
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let phrases = PHRASES.iter().flat_map(|(_, phrases)| phrases.iter());
    AhoCorasick::builder()
        .match_kind(aho_corasick::MatchKind::LeftmostFirst)
        .build(phrases)
        .expect("the phrases are few and short")
});

#[derive(Debug)]
pub struct Complaint {
    pub symptom: Symptom,
    pub stream: Stream,
    pub line: String,
}

#[derive(Default)]
pub struct Complaints {
    /// Of each stream: the end of what was searched, and how much of that is a line not yet searched.
    tails: [(Vec<u8>, usize); 2],
    found: VecDeque<Complaint>,
}

impl Complaints {
    pub fn scan(&mut self, stream: Stream, data: &[u8]) {
        let (mut text, unsearched) = std::mem::take(&mut self.tails[usize::from(stream == Stream::Stderr)]);
        let from = text.len() - unsearched;
        text.extend_from_slice(data);
        let whole_lines = memchr::memrchr(b'\n', &text[from..]).map_or(from, |end| from + end + 1);
        let to = whole_lines.max(text.len().saturating_sub(CONTEXT_BYTES));
        self.search(stream, &text, from, to);
        let unsearched = text.len() - to;
        text.drain(..to.saturating_sub(CONTEXT_BYTES));
        self.tails[usize::from(stream == Stream::Stderr)] = (text, unsearched);
    }

    pub fn last_words(&self) -> [String; 2] {
        self.tails.each_ref().map(|(text, _)| String::from_utf8_lossy(text).into_owned())
    }

    pub fn finish(mut self) -> Vec<Complaint> {
        for ((text, unsearched), stream) in
            std::mem::take(&mut self.tails).into_iter().zip([Stream::Stdout, Stream::Stderr])
        {
            self.search(stream, &text, text.len() - unsearched, text.len());
        }
        self.found.into()
    }

    fn search(&mut self, stream: Stream, text: &[u8], from: usize, to: usize) {
        let symptoms = || PHRASES.iter().flat_map(|(symptom, phrases)| phrases.iter().map(|_| *symptom));
        for hit in FINDER.find_iter(&text[from..to]).take(MAX_COMPLAINTS) {
            let at = from + hit.start();
            let (earliest, latest) = (at.saturating_sub(CONTEXT_BYTES), text.len().min(at + CONTEXT_BYTES));
            let start = memchr::memrchr(b'\n', &text[earliest..at]).map_or(earliest, |end| earliest + end + 1);
            let end = memchr::memchr(b'\n', &text[at..latest]).map_or(latest, |length| at + length);
            if self.found.len() == MAX_COMPLAINTS {
                self.found.remove(MAX_COMPLAINTS / 2);
            }
            let line = String::from_utf8_lossy(&text[start..end]).into_owned();
            self.found.extend(symptoms().nth(hit.pattern().as_usize()).map(|symptom| Complaint {
                symptom,
                stream,
                line,
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_found_once_however_the_reads_fall() {
        let output = b"building\ncat: /a/b: No such file or directory\nlast: Permission denied";
        for size in 1..output.len() {
            let mut complaints = Complaints::default();
            output.chunks(size).for_each(|piece| complaints.scan(Stream::Stderr, piece));
            let lines: Vec<_> = complaints.finish().into_iter().map(|complaint| complaint.line).collect();
            assert_eq!(lines, ["cat: /a/b: No such file or directory", "last: Permission denied"]);
        }
    }
}
