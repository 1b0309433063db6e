//! The streaming half of a digest: counts every line and keeps those that might be shown.
//!
//! A text of ordinary size is kept whole. Beyond that, each reason to keep a line has a quota of its own, so that a
//! flood of one kind cannot push out a line of another. A line whose template is known costs one hash and one copy.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::excerpt::{LONGEST_KEPT_LINE, condense};
use super::intent::{Intent, Terms};
use super::margin;
use super::markers::{self, Kind, STRONG, Signal};
use super::template::{Fingerprint, fingerprint};

const TAIL_LINES: usize = 256;
const LINES_BEFORE: usize = 12;
const LINES_AFTER: usize = 32;
/// Past this many, only templates with a marker are counted, up to twice as many.
const TEMPLATES: usize = 28_000;
const COPIES_OF_A_MARKED_LINE: u64 = 14;
const COPIES_OF_A_MATCH: u32 = 100;
const STDERR_TAIL_LINES: usize = 256;
const QUOTA_BYTES: usize = 768 * 1024;

#[derive(Clone, Default)]
pub struct Line {
    pub number: u64,
    pub text: String,
    pub is_stderr: bool,
    pub template: u64,
    pub signal: Signal,
    pub terms: Terms,
}

#[derive(Clone, Copy)]
struct Tally {
    count: u64,
    signal: Signal,
}

#[derive(Clone, Copy)]
enum Reason {
    Early,
    New,
    Matches,
    Marked,
    Strong,
    Grave,
    Verdict,
}

#[derive(Clone)]
pub struct Sample {
    intent: Option<Intent>,
    line_count: u64,
    stderr_line_count: u64,
    stderr_bytes: usize,
    /// Some lines had a CI runner's timestamp, which is not kept.
    has_runner_stamps: bool,
    templates: HashMap<u64, Tally>,
    /// How lines read whose template alone does not tell.
    variants: HashMap<u64, Signal>,
    match_counts: HashMap<Terms, u32>,
    kept: Vec<Line>,
    bytes_kept: [usize; Reason::Verdict as usize + 1],
    /// Why, and up to which line, the lines after a kept one are kept too.
    following: (Reason, u64),
    tail: Ring,
    stderr_tail: Ring,
}

impl Sample {
    pub fn new(intent: Option<Intent>) -> Self {
        Self {
            intent,
            line_count: 0,
            stderr_line_count: 0,
            stderr_bytes: 0,
            has_runner_stamps: false,
            templates: HashMap::new(),
            variants: HashMap::new(),
            match_counts: HashMap::new(),
            kept: Vec::new(),
            bytes_kept: Default::default(),
            following: (Reason::Early, 0),
            tail: Ring::new(TAIL_LINES),
            stderr_tail: Ring::new(STDERR_TAIL_LINES),
        }
    }

    pub fn add(&mut self, text: &str, is_stderr: bool) {
        self.stderr_bytes = self.stderr_bytes.saturating_add(if is_stderr { text.len() + 1 } else { 0 });
        let condensed = (text.len() > LONGEST_KEPT_LINE).then(|| condense(text, self.intent.as_ref()));
        let text = condensed.as_deref().unwrap_or(text).trim_end();
        self.line_count += 1;
        let terms = self.intent.as_mut().map_or(0, |intent| intent.count(text));
        let printed = margin::without_runner_stamp(text, self.has_runner_stamps || self.line_count == 1);
        self.has_runner_stamps |= printed.is_some();
        let text = printed.as_deref().unwrap_or(text);
        let (template, tally) = self.count(text);
        let signal = tally.signal;
        let line = Line { number: self.line_count, text: String::new(), is_stderr, template, signal, terms };
        if is_stderr {
            self.stderr_line_count += 1;
            self.stderr_tail.push(&line, text);
        }
        self.tail.push(&line, text);
        if let Some(reason) = self.reason_to_keep(tally, terms) {
            self.keep(reason);
        }
    }

    fn count(&mut self, text: &str) -> (u64, Tally) {
        let Fingerprint { mut template, variant } = fingerprint(text);
        let signal = match self.templates.get_mut(&template) {
            None => markers::read(text),
            Some(first) => {
                let mut signal = first.signal;
                if signal.depends_on_numbers {
                    signal = self.variants.get(&variant).copied().unwrap_or_else(|| {
                        let signal = markers::read(text);
                        if self.variants.len() < TEMPLATES {
                            self.variants.insert(variant, signal);
                        }
                        signal
                    });
                }
                if signal.strength == first.signal.strength {
                    first.count += 1;
                    return (template, *first);
                }
                // One line with status 500 is no repeat of a million with status 200.
                template = template.wrapping_add(u64::from(signal.strength) + 1);
                signal
            }
        };
        let has_room = self.templates.len() < if signal.strength > 0 { 2 * TEMPLATES } else { TEMPLATES };
        let tally = match self.templates.entry(template) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) if has_room => new.insert(Tally { count: 0, signal }),
            Entry::Vacant(_) => &mut Tally { count: 0, signal },
        };
        tally.count += 1;
        (template, *tally)
    }

    fn reason_to_keep(&mut self, tally: Tally, terms: Terms) -> Option<Reason> {
        let is_wanted_match = terms != 0 && {
            let count = self.match_counts.entry(terms).or_default();
            *count = count.saturating_add(1);
            *count <= COPIES_OF_A_MATCH
        };
        let marked = match tally.signal.strength {
            _ if tally.count > COPIES_OF_A_MARKED_LINE => None,
            0 => None,
            _ if tally.signal.kind == Kind::Verdict => Some(Reason::Verdict),
            1..STRONG => Some(Reason::Marked),
            STRONG..9 => Some(Reason::Strong),
            _ => Some(Reason::Grave),
        };
        let has_room = |reason: &Reason| self.bytes_kept[*reason as usize] < QUOTA_BYTES;
        if let Some(reason) = marked.filter(has_room).or(is_wanted_match.then_some(Reason::Matches).filter(has_room)) {
            self.following = (reason, self.line_count + LINES_AFTER as u64);
            return Some(reason);
        }
        let follows = (self.line_count <= self.following.1).then_some(self.following.0);
        [Some(Reason::Early), (tally.count == 1).then_some(Reason::New), follows].into_iter().flatten().find(has_room)
    }

    /// Keeps the newest line and the few before it.
    fn keep(&mut self, reason: Reason) {
        let unkept = self.line_count - self.kept.last().map_or(0, |line| line.number);
        for line in self.tail.newest((unkept as usize).min(LINES_BEFORE + 1)) {
            self.bytes_kept[reason as usize] += line.text.len() + size_of::<Line>();
            self.kept.push(line.clone());
        }
    }

    /// Every line that is still at hand, in order.
    pub fn lines(&self) -> Vec<&Line> {
        let mut lines: Vec<_> = self.kept.iter().chain(&self.tail.lines).chain(&self.stderr_tail.lines).collect();
        lines.sort_by_key(|line| line.number);
        lines.dedup_by_key(|line| line.number);
        lines
    }

    /// How many lines of the whole text differ from this one in numbers at most, and read the same.
    pub fn repeats(&self, line: &Line) -> u64 {
        self.templates.get(&line.template).map_or(1, |tally| tally.count)
    }

    pub fn intent(&self) -> Option<&Intent> {
        self.intent.as_ref()
    }

    pub fn line_count(&self) -> u64 {
        self.line_count
    }

    pub fn has_runner_stamps(&self) -> bool {
        self.has_runner_stamps
    }

    pub fn stderr_bytes(&self) -> usize {
        self.stderr_bytes
    }

    pub fn stderr_line_count(&self) -> u64 {
        self.stderr_line_count
    }
}

/// The newest lines, in buffers that are used again.
#[derive(Clone)]
struct Ring {
    lines: Vec<Line>,
    capacity: usize,
    pushed: usize,
}

impl Ring {
    fn new(capacity: usize) -> Self {
        Self { lines: Vec::new(), capacity, pushed: 0 }
    }

    fn push(&mut self, line: &Line, text: &str) {
        if self.lines.len() < self.capacity {
            self.lines.push(Line::default());
        }
        let slot = &mut self.lines[self.pushed % self.capacity];
        *slot = Line { text: std::mem::take(&mut slot.text), ..*line };
        slot.text.clear();
        slot.text.push_str(text);
        self.pushed += 1;
    }

    fn newest(&self, count: usize) -> impl Iterator<Item = &Line> {
        (self.pushed - count..self.pushed).map(|index| &self.lines[index % self.capacity])
    }
}
