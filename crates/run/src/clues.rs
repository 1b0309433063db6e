//! Picks the lines of output that sound like a refusal, as they stream past.

use std::collections::VecDeque;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::Stream;

/// What may come before a phrase on its line and the lines above, where some tools put the path.
const CONTEXT_BYTES: usize = 600;
/// The first half of these and the last are kept.
const MAX_CLUES: usize = 64;
/// `git stash` gives neither a path nor a cause.
pub(super) const GIT_INDEX: &str = "could not write index";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Symptom {
    Missing,
    /// A package or an interpreter, which the message does not give as a path.
    NoModule,
    Denied,
    Unwritable,
    Unreachable,
    ConnectionRefused,
    NoSockets,
    /// Something that only the `namespaces` tier provides, as the reply calls it.
    Lacks(&'static str),
    /// An offline install wants a package that only the user's own cache holds.
    NotCached,
    /// A debugger or a tracer could not attach.
    Tracing,
    LeakCheck,
    /// A program could not build a sandbox or a container of its own.
    Nesting,
}

const PHRASES: &[(Symptom, &[&str])] = &[
    (
        Symptom::Missing,
        &["o such file", "ENOENT", "NoSuchFile", "Directory nonexistent", "can't cd to", "not a git repository"],
    ),
    (
        Symptom::Denied,
        &[
            "ermission denied",
            "EACCES",
            "not permitted",
            "EPERM",
            "AccessDenied",
            "nsufficient permission",
            "unable to open database",
            "readonly database",
        ],
    ),
    (Symptom::Unwritable, &["ead-only file system", "EROFS", "resource busy", "EBUSY", "cross-device link", GIT_INDEX]),
    (
        Symptom::Unreachable,
        &[
            "etwork is unreachable",
            "ENETUNREACH",
            "resolve host",
            "name resolution",
            "EAI_AGAIN",
            "ENOTFOUND",
            "service not known",
            "UnknownHostException",
            "failed to lookup address",
            "dial tcp: lookup",
            "(from versions: none)",
        ],
    ),
    (Symptom::ConnectionRefused, &["onnection refused", "ECONNREFUSED", "Failed to connect to"]),
    (
        Symptom::NoModule,
        &["No module named", "required file not found", "bad interpreter", "Cannot find module", "Cannot find package"],
    ),
    (Symptom::NoSockets, &["etwork is down", "ENETDOWN"]),
    (Symptom::Lacks("terminals"), &["out of pty devices", "failed to create pseudo-terminal", "openpty failed"]),
    (Symptom::Lacks("process list"), &["mount -t proc"]),
    (Symptom::Lacks("/proc/self for a child process, which .NET needs"), &["Failed to create CoreCLR"]),
    (Symptom::NotCached, &["ENOTCACHED", "wasn't found in the cache", "was not found in the cache"]),
    (Symptom::Tracing, &["ptrace: Operation not permitted", "PTRACE_TRACEME", "PTRACE_SEIZE", "ptrace failed"]),
    (Symptom::LeakCheck, &["LeakSanitizer has encountered a fatal error"]),
    (
        Symptom::Nesting,
        &[
            "unshare failed",
            "to create new namespace",
            "move to new namespace",
            "No usable sandbox",
            "cannot change root",
        ],
    ),
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let phrases = PHRASES.iter().flat_map(|(_, phrases)| phrases.iter());
    AhoCorasick::builder()
        .match_kind(aho_corasick::MatchKind::LeftmostFirst)
        .build(phrases)
        .expect("the phrases are few and short")
});

#[derive(Debug)]
pub(super) struct Clue {
    pub symptom: Symptom,
    pub stream: Stream,
    pub phrase: &'static str,
    pub line: String,
    /// Where the phrase starts in `line`.
    pub at: usize,
    pub above: String,
}

#[derive(Default)]
pub(super) struct Clues {
    /// Of each stream: the end of what was searched, and how much of that is a line not yet searched.
    tails: [(Vec<u8>, usize); 2],
    found: VecDeque<Clue>,
}

impl Clues {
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

    pub fn finish(mut self) -> Vec<Clue> {
        for ((text, unsearched), stream) in
            std::mem::take(&mut self.tails).into_iter().zip([Stream::Stdout, Stream::Stderr])
        {
            self.search(stream, &text, text.len() - unsearched, text.len());
        }
        self.found.into()
    }

    fn search(&mut self, stream: Stream, text: &[u8], from: usize, to: usize) {
        let symptoms =
            || PHRASES.iter().flat_map(|(symptom, phrases)| phrases.iter().map(|phrase| (*symptom, *phrase)));
        for hit in FINDER.find_iter(&text[from..to]).take(MAX_CLUES) {
            let at = from + hit.start();
            let (earliest, latest) = (at.saturating_sub(CONTEXT_BYTES), text.len().min(at + CONTEXT_BYTES));
            let start = memchr::memrchr(b'\n', &text[earliest..at]).map_or(earliest, |end| earliest + end + 1);
            let end = memchr::memchr(b'\n', &text[at..latest]).map_or(latest, |length| at + length);
            let [above, before, after] =
                [earliest..start, start..at, at..end].map(|part| String::from_utf8_lossy(&text[part]));
            if self.found.len() == MAX_CLUES {
                self.found.remove(MAX_CLUES / 2);
            }
            let clue = |(symptom, phrase)| Clue {
                symptom,
                stream,
                phrase,
                at: before.len(),
                line: format!("{before}{after}"),
                above: above.into(),
            };
            self.found.extend(symptoms().nth(hit.pattern().as_usize()).map(clue));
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
            let mut clues = Clues::default();
            output.chunks(size).for_each(|piece| clues.scan(Stream::Stderr, piece));
            let lines: Vec<_> = clues.finish().into_iter().map(|clue| clue.line).collect();
            assert_eq!(lines, ["cat: /a/b: No such file or directory", "last: Permission denied"]);
        }
    }
}
