//! Takes a run's two streams as they arrive and makes its reply.
//!
//! Each stream is cleaned and redacted in a [`Lane`] of its own. Whole lines of both then go, in order of arrival, to
//! one [`Transcript`], which stores and digests the same text, so a digest's line numbers are the store's. A small
//! run stays in memory and touches neither.

mod lane;
mod transcript;

use lane::Lane;
use transcript::Transcript;

use super::{Call, Reply, Usage};
use crate::knowledge::store::RunLabel;
use crate::output::{Redactor, SHORT_STDERR, byte_size, clip, counted, decisive_line};
pub use ctxbox_run::Stream;

/// The most output that a reply holds whole.
pub const INLINE_LIMIT: usize = 16_384;
pub const INLINE_LIMIT_WITH_INTENT: usize = 5_000;
pub const DIGEST_LIMIT: usize = 4_096;

/// How much of one stream may wait for the other to end a line, before that line is broken.
const LONGEST_WAIT: usize = 1 << 20;
const COMPLAINT_BYTES: usize = 200;
const HOW_TO_READ: &str = "Read any gap with ctx_read (lines or pattern).";
/// Takes its place when the store fails.
pub const NOT_STORED: &str = "The output was not stored, so gaps cannot be read";

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub label: RunLabel,
    pub intent: Option<String>,
    pub redactor: Redactor,
    /// Store the output even if it is small, and from the first flush.
    pub keep: bool,
}

#[derive(Debug, Clone)]
pub struct Ending {
    /// Such as `exit 1` or `killed by SIGSEGV`. A reply with a status shows it first, and shows stderr.
    pub status: Option<String>,
    /// Whether the digest looks for the cause of a failure.
    pub failed: bool,
    pub is_error: bool,
    /// Lines to end the reply with, such as the `sandbox:` line.
    pub notes: Vec<String>,
    pub inline_limit: usize,
    pub digest_limit: usize,
}

/// A success, under the usual limits.
impl Default for Ending {
    fn default() -> Self {
        let (inline_limit, digest_limit) = (INLINE_LIMIT, DIGEST_LIMIT);
        Self { status: None, failed: false, is_error: false, notes: Vec::new(), inline_limit, digest_limit }
    }
}

pub struct Capture {
    stdout: Lane,
    stderr: Lane,
    transcript: Transcript,
    redactor: Redactor,
    keep: bool,
    has_intent: bool,
    /// Since the last reply.
    raw_bytes: u64,
}

impl Capture {
    pub fn new(call: &Call, options: Options) -> Self {
        let intent = options.intent.filter(|intent| !intent.trim().is_empty());
        Self {
            stdout: Lane::new(options.redactor.clone()),
            stderr: Lane::new(options.redactor.clone()),
            has_intent: intent.is_some(),
            transcript: Transcript::new(call, options.label, intent),
            redactor: options.redactor,
            keep: options.keep,
            raw_bytes: 0,
        }
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        self.raw_bytes += bytes.len() as u64;
        self.lane(stream).push(bytes);
        self.forward(LONGEST_WAIT);
    }

    /// Stores every whole line so far, so that it can be read and survives a kill.
    pub fn flush(&mut self) {
        self.transcript.flush();
    }

    /// The label, once the output is being stored.
    pub fn source(&self) -> Option<&str> {
        self.transcript.label().ok()
    }

    /// How many stored lines have ended.
    pub fn whole_lines(&self) -> u64 {
        self.transcript.whole_lines()
    }

    /// Of stdout and of stderr, where no reply has shown them.
    pub fn unfinished_lines(&self) -> [String; 2] {
        [&self.stdout, &self.stderr].map(Lane::unfinished_line)
    }

    /// A reply for the output since the last one.
    pub fn reply(&mut self, ending: &Ending) -> Reply {
        let reply = self.answer(ending, Transcript::flush);
        self.stdout.start_afresh();
        self.stderr.start_afresh();
        self.transcript.start_afresh();
        reply
    }

    pub fn finish(mut self, ending: &Ending) -> Reply {
        self.stdout.finish();
        self.stderr.finish();
        self.forward(0);
        if !self.keep && ending.status.is_none() && self.fitting_stdout(ending).is_some() {
            self.transcript.leave_out_stdout();
        }
        self.answer(ending, Transcript::finish)
    }

    fn lane(&mut self, stream: Stream) -> &mut Lane {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }

    /// Passes on what the lanes have ready. While one stream is in mid-line, up to `patience` bytes of the other wait.
    fn forward(&mut self, patience: usize) {
        let mut order = [(Stream::Stdout, &mut self.stdout), (Stream::Stderr, &mut self.stderr)];
        if self.transcript.mid_line() == Some(Stream::Stderr) {
            order.reverse();
        }
        for (stream, lane) in order {
            if self.transcript.mid_line().is_none_or(|open| open == stream) || lane.ready.len() > patience {
                self.transcript.append(stream, &lane.ready);
                lane.ready.clear();
            }
        }
    }

    fn answer(&mut self, ending: &Ending, save: fn(&mut Transcript)) -> Reply {
        let whole = self.whole(ending);
        let names_stderr = ending.status.is_none() && self.stderr.size() > SHORT_STDERR as u64;
        if self.keep || whole.is_none() || names_stderr || self.transcript.has_begun() {
            save(&mut self.transcript);
        }
        let notes = self.redactor.redact(&ending.notes.join("\n")).into_owned();
        let text = match (whole, self.transcript.label()) {
            (Some(stdout), Ok(label)) if names_stderr => {
                let size = format!("{}, {}", counted(self.stderr.line_count(), "line"), byte_size(self.stderr.size()));
                let complaint = if stdout.is_empty() { self.complaint() } else { None }.unwrap_or_default();
                join(&[&stdout, &format!("stderr: {size}, source: {label}{complaint}"), &notes])
            }
            (Some(stdout), Err(problem)) if names_stderr => match self.stderr.whole(ending.digest_limit) {
                Some(stderr) => join(&[&stdout, &format!("stderr (not stored: {problem}):"), &stderr, &notes]),
                None => join(&[&stdout, &self.digest(ending, &notes)]),
            },
            (Some(whole), _) => join(&[&whole, &notes]),
            (None, _) => self.digest(ending, &notes),
        };
        let usage = Usage {
            bytes_produced: std::mem::take(&mut self.raw_bytes),
            outcome: ending.status.clone(),
            sources: self.source().map(String::from).into_iter().collect(),
            ..Usage::default()
        };
        Reply { text, image: None, is_error: ending.is_error, usage }
    }

    /// A pipe can hide a crash behind status 0, and then stderr holds the only sign of it.
    fn complaint(&self) -> Option<String> {
        let stderr = self.stderr.whole(INLINE_LIMIT)?;
        decisive_line(&stderr).map(|line| format!(" ({})", clip(line, COMPLAINT_BYTES)))
    }

    fn inline_limit(&self, ending: &Ending) -> usize {
        ending.inline_limit.min(if self.has_intent { INLINE_LIMIT_WITH_INTENT } else { INLINE_LIMIT })
    }

    fn fitting_stdout(&self, ending: &Ending) -> Option<String> {
        self.stdout.whole(self.inline_limit(ending))
    }

    /// All that the reply owes of the output, if that is small enough.
    fn whole(&self, ending: &Ending) -> Option<String> {
        let stdout = self.fitting_stdout(ending)?;
        let Some(status) = &ending.status else {
            let stderr = self.stderr.whole(SHORT_STDERR).unwrap_or_default();
            return Some(join(&[&stdout, if stderr.is_empty() { "" } else { "stderr:" }, &stderr]));
        };
        let stderr = self.stderr.whole(self.inline_limit(ending) - stdout.len())?;
        let text = join(&[status, &stdout, if stderr.is_empty() { "" } else { "stderr:" }, &stderr]);
        // A long log stays a long log once its colours and progress bars are gone, unless it is no larger than a digest.
        (self.raw_bytes <= self.inline_limit(ending) as u64 || text.len() <= ending.digest_limit).then_some(text)
    }

    fn digest(&self, ending: &Ending, notes: &str) -> String {
        let status = ending.status.as_deref().unwrap_or("exit 0");
        let (heading, advice) = match self.transcript.label() {
            Ok(label) => (format!("{status}, source: {label}"), HOW_TO_READ.to_string()),
            Err(problem) => (status.to_string(), format!("{NOT_STORED}: {problem}")),
        };
        // Under a tight limit, as in a large batch, the output's own lines matter more than advice.
        let has_room = ending.digest_limit >= 20 * HOW_TO_READ.len() || self.source().is_none();
        let advice = clip(if has_room { &advice } else { "" }, ending.digest_limit / 4);
        let footer = join(&[&advice, &clip(notes, ending.digest_limit / 4)]);
        let budget = ending.digest_limit.saturating_sub(footer.len() + 1);
        join(&[&self.transcript.digest(&heading, ending.failed, budget), &footer])
    }
}

/// The parts that are not empty, each starting on a new line.
fn join(parts: &[&str]) -> String {
    let mut text = String::new();
    for part in parts.iter().filter(|part| !part.is_empty()) {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(part);
    }
    text
}

#[cfg(test)]
mod tests;
