//! Views of text that is not a log: the shape of JSON, the columns of a table, the files of a diff, an outline.
//!
//! The start of the text is held for them. Once it is plain that no view fits, it is dropped.

mod diff;
mod json;
mod outline;
mod records;
mod table;
mod values;

use std::path::Path;

use super::intent::Intent;
use super::score::Reading;
use crate::output::size::{byte_size, clip};

/// A view describes at most this much, and says so if there is more.
const LONGEST_OPENING: usize = 12_000_000;
/// The format is told from this much.
const PROBE: usize = 32 * 1024;
const LONGEST_ROW: usize = 160;

#[derive(Clone, Copy)]
enum Format {
    Json,
    /// A log with JSON on some long line.
    LogWithJson,
    Table {
        delimiter: u8,
    },
    Diff,
    Markdown,
    Source,
}

#[derive(Clone)]
pub struct Opening {
    extension: Option<String>,
    text: String,
    line_count: u64,
    /// From which of its own lines on the text is how far behind the digest's numbers, which count stderr too.
    shifts: Vec<(u64, u64)>,
    is_cut: bool,
    is_log: bool,
}

pub struct View<'a> {
    opening: &'a Opening,
    format: Format,
}

/// A title, and rows in order. Rows of a lower rank are the last to be left out.
struct Summary {
    title: String,
    rows: Vec<(usize, String)>,
}

impl Opening {
    pub fn new(file_name: Option<&str>) -> Self {
        let extension = file_name.and_then(|name| Path::new(name).extension()?.to_str()).map(str::to_ascii_lowercase);
        Self { extension, text: String::new(), line_count: 0, shifts: Vec::new(), is_cut: false, is_log: false }
    }

    /// `line_number` is the digest's number for the line that `text` starts in.
    pub fn push(&mut self, text: &str, line_number: u64) {
        if self.is_log || self.is_cut {
            return;
        }
        let shift = line_number - self.line_count - 1;
        if shift != self.shifts.last().map_or(0, |last| last.1) {
            self.shifts.push((self.line_count, shift));
        }
        let taken = &text[..text.floor_char_boundary(LONGEST_OPENING - self.text.len())];
        self.is_cut = taken.len() < text.len();
        self.line_count += memchr::memchr_iter(b'\n', taken.as_bytes()).count() as u64;
        let was_probed = self.text.len() >= PROBE;
        self.text.push_str(taken);
        if !was_probed && self.text.len() >= PROBE && self.format().is_none() {
            (self.text, self.is_log) = (String::new(), true);
        }
    }

    pub fn view(&self) -> Option<View<'_>> {
        Some(View { opening: self, format: self.format().filter(|_| !self.is_log)? })
    }

    fn text(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }

    /// The text without a last line that was cut.
    fn whole_lines(&self) -> &str {
        self.text().rsplit_once('\n').filter(|_| self.is_cut).map_or(self.text(), |(whole, _)| whole)
    }

    fn format(&self) -> Option<Format> {
        let probe = &self.text()[..self.text().floor_char_boundary(PROBE - 8)];
        match self.extension.as_deref() {
            Some("md" | "markdown" | "mdx") => Some(Format::Markdown),
            Some(extension) if outline::is_source_extension(extension) => Some(Format::Source),
            _ if json::fits(probe) => Some(Format::Json),
            _ if diff::fits(probe) => Some(Format::Diff),
            _ if probe.lines().any(json::is_long_line) => Some(Format::LogWithJson),
            Some("log") => None,
            _ if outline::is_markdown(probe) => Some(Format::Markdown),
            _ if outline::is_source(probe) => Some(Format::Source),
            extension => {
                let is_named = matches!(extension, Some("csv" | "tsv"));
                table::delimiter(probe, is_named).map(|delimiter| Format::Table { delimiter })
            }
        }
    }

    /// The digest's number for the line at this index of the text.
    fn line_number(&self, index: usize) -> u64 {
        let shifts = &self.shifts[..self.shifts.partition_point(|(from, _)| *from <= index as u64)];
        index as u64 + 1 + shifts.last().map_or(0, |last| last.1)
    }
}

impl View<'_> {
    pub fn reading(&self) -> Reading {
        match self.format {
            Format::Table { .. } => Reading::Records,
            Format::LogWithJson => Reading::Log { failed: false },
            Format::Json if json::is_lines(self.opening.text()) => Reading::Records,
            _ => Reading::Document { is_guess: self.opening.extension.is_none() },
        }
    }

    /// The notable records of JSON whose lines are too long, or too short, to tell a record each.
    pub fn records(&self, intent: Option<&Intent>, budget: usize) -> String {
        let text = self.opening.text();
        // A comma follows nearly every value.
        let text = &text[..memchr::memchr_iter(b',', text.as_bytes()).nth(records::MOST_VALUES).unwrap_or(text.len())];
        let mut records = records::Records::default();
        match self.format {
            Format::Json if !json::is_lines(text) => {
                let documents = serde_json::Deserializer::from_str(text).into_iter().map_while(Result::ok);
                documents.for_each(|document| records.add_document(String::new(), &document));
            }
            Format::Json | Format::LogWithJson => {
                let long_lines = text.lines().enumerate().filter(|(_, line)| json::is_long_line(line));
                for (index, document) in
                    long_lines.filter_map(|(at, line)| Some((at, serde_json::from_str(line).ok()?)))
                {
                    records.add_document(format!("line {} ", self.opening.line_number(index)), &document);
                }
            }
            _ => {}
        }
        records.describe(intent, budget)
    }

    /// Whole lines, of at most `budget` bytes in all.
    pub fn describe(&self, budget: usize) -> String {
        let opening = self.opening;
        let mut summary = match self.format {
            Format::Json => json::summarize(opening),
            Format::LogWithJson => return String::new(),
            Format::Table { delimiter } => table::summarize(opening, delimiter),
            Format::Diff => diff::summarize(opening),
            Format::Markdown => outline::of_markdown(opening),
            Format::Source => outline::of_source(opening),
        };
        if opening.is_cut {
            summary.title = format!("In the first {}: {}", byte_size(opening.text.len() as u64), summary.title);
        }
        summary.fit(budget)
    }
}

impl Summary {
    fn fit(self, budget: usize) -> String {
        let Some(mut room) = budget.checked_sub(self.title.len() + "\n… and 1000000 more\n".len()) else {
            return String::new();
        };
        let mut by_rank: Vec<_> = self.rows.iter().enumerate().collect();
        by_rank.sort_by_key(|(_, (rank, _))| *rank);
        let rows = by_rank.into_iter().map(|(index, (_, row))| (index, clip(row, LONGEST_ROW)));
        let mut shown: Vec<_> = rows
            .map_while(|(index, row)| {
                room = room.checked_sub(row.len() + 1)?;
                Some((index, row.replace(char::is_control, " ")))
            })
            .collect();
        shown.sort();
        let mut out = self.title + "\n";
        out.extend(shown.iter().flat_map(|(_, row)| [row, "\n"]));
        if shown.len() < self.rows.len() {
            out += &format!("… and {} more\n", self.rows.len() - shown.len());
        }
        out
    }
}
