//! Cutting a text into the passages that a search returns.
//!
//! Chunks follow one another with no gap or overlap, so together they are the text. A [`Chunker`] takes them off the
//! front one at a time, and can be saved between any two.

mod code;
mod json;
mod markdown;
mod settings;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::code::comment_text;
pub use self::markdown::is_adornment;

/// No chunk is larger.
pub const MAX_BYTES: usize = 4096;
/// How much text [`Chunker::take`] must be shown, unless the text ends sooner.
pub const LOOKAHEAD: usize = 2 * MAX_BYTES;
/// A chunk of this size ends at the next good place.
const TARGET_BYTES: usize = 1200;
const TITLE_BYTES: usize = 120;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// By heading, with fences whole.
    Markdown,
    /// By definition.
    Code,
    /// By path.
    Json,
    /// Logs and plain text, by lines. Text that turns out to be one JSON document is cut as JSON.
    Lines,
}

impl Format {
    pub fn of_file(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match extension.as_str() {
            "md" | "mdx" | "markdown" | "mdc" | "rmd" | "qmd" | "rst" => Self::Markdown,
            "json" | "ipynb" | "geojson" | "har" | "sarif" => Self::Json,
            extension if code::EXTENSIONS.split_whitespace().any(|known| known == extension) => Self::Code,
            _ => Self::Lines,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Chunk {
    pub bytes: usize,
    /// The line on which it starts, counted from 1.
    pub line: u64,
    /// The headings, definition or JSON path that it belongs to. May be empty.
    pub title: String,
    pub has_code: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chunker {
    newlines: u64,
    cutter: Cutter,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cutter {
    Markdown(markdown::Outline),
    Code(code::Definition),
    Json(json::Position),
    Lines,
}

impl Chunker {
    pub fn new(format: Format) -> Self {
        let cutter = match format {
            Format::Markdown => Cutter::Markdown(Default::default()),
            Format::Code => Cutter::Code(Default::default()),
            Format::Json => Cutter::Json(Default::default()),
            Format::Lines => Cutter::Lines,
        };
        Self { newlines: 0, cutter }
    }

    /// The chunk at the front of `text`, which must not be empty.
    pub fn take(&mut self, text: &str) -> Chunk {
        let text = &text[..text.floor_char_boundary(LOOKAHEAD)];
        if self.newlines == 0 && matches!(self.cutter, Cutter::Lines) && json::starts_document(text) {
            self.cutter = Cutter::Json(Default::default());
        }
        let chunk = match &mut self.cutter {
            Cutter::Markdown(outline) => outline.take(text),
            Cutter::Code(definition) => definition.take(text),
            Cutter::Json(position) => position.take(text),
            Cutter::Lines => take_lines(text),
        };
        let line = self.newlines + 1;
        self.newlines += memchr::memchr_iter(b'\n', &text.as_bytes()[..chunk.bytes]).count() as u64;
        Chunk { line, ..chunk }
    }
}

/// Whole lines, ending at a blank one if there is one near.
fn take_lines(text: &str) -> Chunk {
    let ends = |&(start, line): &(usize, &str)| {
        let enough = match comment_text(line) {
            _ if line.trim().is_empty() => TARGET_BYTES / 2,
            // A long comment is better cut between its paragraphs.
            Some(words) if !words.is_empty() => 2 * TARGET_BYTES,
            _ => TARGET_BYTES,
        };
        start >= enough || start + line.len() > MAX_BYTES
    };
    let bytes = match lines(text).find(ends) {
        Some((0, _)) => inside_line(text, 0),
        Some((start, _)) => start,
        None => text.len(),
    };
    Chunk { bytes, title: settings::title(&text[..bytes]), ..Chunk::default() }
}

/// Each line with its offset and its line break.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)))
}

/// Where to cut the line at `start`, which is too long for any chunk: between sentences, or else between words.
fn inside_line(text: &str, start: usize) -> usize {
    let end = text.floor_char_boundary((start + 2 * TARGET_BYTES).min(MAX_BYTES));
    let from = text.floor_char_boundary(start.midpoint(end));
    let after = |mark: &str| text[from..end].rfind(mark).map(|at| from + at + mark.len());
    [". ", "。", " ", ","].into_iter().find_map(after).unwrap_or(end)
}

fn title_of(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(TITLE_BYTES)].to_owned()
}

#[cfg(test)]
mod tests;
