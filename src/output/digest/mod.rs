//! A short account of text of any size, made in one pass and in bounded memory.
//!
//! While text streams in, [`sample`] counts each line under its [`template`], reads it for failure [`markers`] and the
//! [`intent`], and keeps the lines that might be shown. At the end a [`survey`] finds each kept line's [`form`] and kin,
//! [`score`] and [`offers`] value them by the [`weights`], [`select`] takes the best with their [`context`], and a
//! [`page`] lays them out within the budget. Text that is not a log also gets one of the [`views`].

mod chatter;
mod context;
mod excerpt;
mod form;
mod intent;
mod margin;
mod markers;
mod odd;
mod offers;
mod page;
mod sample;
mod score;
mod select;
mod steps;
mod survey;
mod template;
mod views;
mod weights;

use std::fmt::Write;

use super::size::{byte_size, clip, counted};
use intent::Intent;
use page::Page;
use sample::Sample;
use score::Reading;
use views::Opening;
use weights::{CARRIED_ON, RECORDS_PERCENT, VIEW_PERCENT};

/// A stderr of up to this many bytes is shown whole, whatever the status.
pub const SHORT_STDERR: usize = 500;
/// A longer line is condensed as it arrives.
const LONGEST_PARTIAL_LINE: usize = 64 * 1024;

#[derive(Clone)]
pub struct Digester {
    sample: Sample,
    opening: Opening,
    partial_line: String,
    partial_is_stderr: bool,
    bytes: u64,
    skipped: u64,
}

impl Digester {
    /// `intent` says in words what the reader is after. `file_name` helps to choose a view.
    pub fn new(intent: Option<&str>, file_name: Option<&str>) -> Self {
        Self {
            sample: Sample::new(intent.and_then(Intent::parse)),
            opening: Opening::new(file_name),
            partial_line: String::new(),
            partial_is_stderr: false,
            bytes: 0,
            skipped: 0,
        }
    }

    /// For text that starts after this many lines of its source, whose numbers the digest then uses.
    pub fn after_lines(self, skipped: u64) -> Self {
        Self { skipped, ..self }
    }

    pub fn push(&mut self, text: &str) {
        self.opening.push(text, self.skipped + self.sample.line_count() + 1);
        self.split(text, false);
    }

    /// Adds text from stderr, which shares the numbering. The caller changes streams only between lines.
    pub fn push_stderr(&mut self, text: &str) {
        self.split(text, true);
    }

    fn split(&mut self, text: &str, is_stderr: bool) {
        self.bytes += text.len() as u64;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            if self.partial_line.is_empty() {
                self.sample.add(&text[start..end], is_stderr);
            } else {
                self.partial_line.push_str(&text[start..end]);
                self.sample.add(&self.partial_line, is_stderr);
                self.partial_line.clear();
            }
            start = end + 1;
        }
        if start < text.len() {
            self.partial_line.push_str(&text[start..]);
            self.partial_is_stderr = is_stderr;
        }
        if self.partial_line.len() > LONGEST_PARTIAL_LINE {
            self.partial_line = excerpt::condense(&self.partial_line, self.sample.intent());
        }
    }

    /// At most `budget` bytes. `heading` comes first, with the text's size added to its first line.
    pub fn render(&self, heading: &str, failed: bool, budget: usize) -> String {
        let mut sample = std::borrow::Cow::Borrowed(&self.sample);
        if !self.partial_line.is_empty() {
            sample.to_mut().add(&self.partial_line, self.partial_is_stderr);
        }
        let mut out = self.introduce(heading, &sample, budget);
        let lines = sample.lines();
        let entries = survey::survey(&lines, &sample);
        // Printing the log of a failed CI job succeeds, but the reader is after its failure.
        let failed = failed || !steps::failed_runner_steps(&entries).is_empty();
        let view = self.opening.view();
        let reading = view.as_ref().filter(|_| !failed).map_or(Reading::Log { failed }, views::View::reading);
        if let Some(view) = view {
            let [after_failure, beside_matches, alone] = VIEW_PERCENT;
            let percent = match (failed, sample.intent().is_some_and(Intent::has_matches)) {
                (true, _) => after_failure,
                (false, true) => beside_matches,
                (false, false) => alone,
            };
            let records = view.records(sample.intent(), budget.saturating_sub(out.len()) * RECORDS_PERCENT / 100);
            out += &view.describe(budget.saturating_sub(out.len() + records.len()) * percent / 100);
            out += &records;
        }
        let mut page = Page::new(&lines, sample.line_count(), self.skipped, budget.saturating_sub(out.len()));
        select::fill(&mut page, &entries, &sample, reading);
        out += &page.finish();
        clip(out.trim_end(), budget).into_owned()
    }

    fn introduce(&self, heading: &str, sample: &Sample, budget: usize) -> String {
        let (first, rest) = heading.split_once('\n').unwrap_or((heading, ""));
        let mut out = format!("{first} ({}, {}", counted(sample.line_count(), "line"), byte_size(self.bytes));
        if sample.stderr_line_count() > 0 {
            let _ = write!(out, "; {} from stderr, marked !", sample.stderr_line_count());
        }
        if sample.has_runner_stamps() {
            out += "; timestamps left out";
        }
        out += ")\n";
        out.extend(rest.lines().flat_map(|line| [line, "\n"]));
        if let Some(intent) = sample.intent() {
            out.extend([&clip(&intent.summary(), budget / 6), "\n"]);
        }
        out
    }
}

/// The one line of a failed command's output that best names the failure, if any line has a marker.
pub fn decisive_line(output: &str) -> Option<&str> {
    let mut sample = Sample::new(None);
    output.lines().for_each(|line| sample.add(line, false));
    let lines = sample.lines();
    let entries = survey::survey(&lines, &sample);
    let worths = score::trouble(&entries, &sample, Reading::Log { failed: true });
    let says_why = |entry: &survey::Entry<'_>| entry.kind == markers::Kind::Failure && !entry.body.ends_with(':');
    let marked = entries.iter().zip(worths).filter(|(entry, _)| entry.strength > 0);
    let worths =
        marked.map(|(entry, worth)| (entry.line.number, worth * if says_why(entry) { 1.0 } else { CARRIED_ON }));
    let (number, _) = worths.max_by(|a, b| a.1.total_cmp(&b.1))?;
    output.lines().nth(number as usize - 1).map(str::trim)
}

#[cfg(test)]
mod tests;
