//! The units of which a passage is made: sentences in prose and comments, short examples whole, and lines in the rest.

use std::ops::Range;

use crate::knowledge::chunk::{comment_text, is_adornment, lines};
use crate::knowledge::store::Format;
use crate::output::terms::is_stop_word;

/// An example up to this size is one piece.
const SHORT_EXAMPLE_BYTES: usize = 200;
/// A line of a comment or of plain text that is this long may have been wrapped.
const WRAPPED_BYTES: usize = 45;
/// Plain text is prose if one word in this many is a word such as "the".
const PROSE_RATIO: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Prose,
    /// A line of a log, of data or of settings.
    Line,
    /// A line of source code.
    Code,
    /// Code in a document.
    Example,
    /// The hit's title stands for it.
    Heading,
    /// A document's comment, which its readers do not see.
    Hidden,
}

#[derive(Debug)]
pub struct Piece {
    /// With the white space that follows.
    pub range: Range<usize>,
    pub kind: Kind,
}

/// Paragraphs, list items, examples and lines, in order and with no gaps.
pub fn blocks(text: &str, title: &str, format: Format) -> Vec<Piece> {
    match format {
        Format::Markdown => document_blocks(text, title),
        Format::Code => commented_blocks(text, Kind::Code),
        Format::Lines if reads_as_prose(text) => commented_blocks(text, Kind::Prose),
        Format::Lines | Format::Json => {
            lines(text).map(|(start, line)| Piece { range: start..start + line.len(), kind: Kind::Line }).collect()
        }
    }
}

/// In order. None is larger than `most` bytes.
pub fn split(text: &str, title: &str, format: Format, most: usize) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for Piece { mut range, kind } in blocks(text, title, format) {
        let is_long = range.len() > SHORT_EXAMPLE_BYTES;
        while !range.is_empty() {
            let rest = &text[range.clone()];
            let length = match kind {
                Kind::Prose => first_sentence(rest),
                Kind::Example if is_long => first_code_line(rest),
                _ => rest.len(),
            };
            let piece = range.start..range.start + fitting(&rest[..length], most);
            range.start = piece.end;
            if !text[piece.clone()].trim().is_empty() {
                pieces.push(Piece { range: piece, kind });
            } else if let Some(last) = pieces.last_mut().filter(|last| last.range.len() + piece.len() <= most) {
                last.range.end = if last.range.end == piece.start { piece.end } else { last.range.end };
            }
        }
    }
    pieces
}

/// Starts a block of kind `starts` with `line`, or else adds the line to the last block.
fn add_line(blocks: &mut Vec<Piece>, starts: Option<Kind>, line: Range<usize>) {
    match (starts, blocks.last_mut()) {
        (None, Some(last)) => last.range.end = line.end,
        (kind, _) => blocks.push(Piece { range: line, kind: kind.unwrap_or(Kind::Prose) }),
    }
}

fn document_blocks(text: &str, title: &str) -> Vec<Piece> {
    let mut blocks: Vec<Piece> = Vec::new();
    let (mut in_fence, mut in_comment, mut after_blank) = (false, false, true);
    for (start, line) in lines(text) {
        let trimmed = line.trim();
        if !in_fence
            && !after_blank
            && is_adornment(trimmed)
            && let Some(above) = blocks.last_mut()
            && title.split(" > ").any(|heading| heading == text[above.range.clone()].trim())
        {
            (above.kind, above.range.end) = (Kind::Heading, start + line.len());
            continue;
        }
        let is_fence = trimmed.starts_with("```") || trimmed.starts_with("~~~");
        let is_indented = line.starts_with("    ") || line.starts_with('\t');
        let starts = match blocks.last().map(|last| last.kind) {
            _ if in_fence || in_comment || trimmed.is_empty() => None,
            _ if is_fence => Some(Kind::Example),
            _ if trimmed.starts_with("<!--") => Some(Kind::Hidden),
            _ if is_adornment(trimmed) => Some(Kind::Heading),
            Some(Kind::Example) if is_indented => None,
            _ if line.starts_with('#') && line.trim_start_matches('#').starts_with(' ') => Some(Kind::Heading),
            _ if starts_item(trimmed) => Some(Kind::Prose),
            _ if trimmed.starts_with(".. code") || (is_indented && after_blank && !reads_as_prose(line)) => {
                Some(Kind::Example)
            }
            Some(Kind::Prose) if !after_blank => None,
            _ => Some(Kind::Prose),
        };
        add_line(&mut blocks, starts, start..start + line.len());
        in_fence ^= is_fence && !in_comment;
        in_comment = (in_comment || (!in_fence && trimmed.starts_with("<!--"))) && !trimmed.contains("-->");
        after_blank = trimmed.is_empty();
    }
    blocks
}

/// Comments and doc strings are prose, and other lines are of kind `rest`.
fn commented_blocks(text: &str, rest: Kind) -> Vec<Piece> {
    let mut blocks = Vec::new();
    // For a line that may have been wrapped, whether it is a comment.
    let (mut wrapped, mut in_doc_string, mut previous) = (None, false, ":");
    for (start, line) in lines(text) {
        let trimmed = line.trim();
        let opens_doc_string = previous.ends_with(':') && trimmed.trim_start_matches('r').starts_with("\"\"\"");
        let comment = if in_doc_string || opens_doc_string { Some(trimmed) } else { comment_text(trimmed) };
        in_doc_string ^= (in_doc_string || opens_doc_string) && trimmed.matches("\"\"\"").count() == 1;
        let words = comment.unwrap_or(trimmed);
        let kind = if comment.is_some() { Kind::Prose } else { rest };
        let goes_on = wrapped == Some(comment.is_some()) && !starts_item(words);
        add_line(&mut blocks, (!words.is_empty() && !goes_on).then_some(kind), start..start + line.len());
        wrapped = (kind == Kind::Prose && words.len() >= WRAPPED_BYTES).then_some(comment.is_some());
        previous = if trimmed.is_empty() { previous } else { trimmed };
    }
    blocks
}

fn starts_item(line: &str) -> bool {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    ["* ", "- ", "+ ", ". ", ") ", "|"].iter().any(|mark| unnumbered.starts_with(mark))
}

/// Tells a manual, or a file of settings with comments, from a log.
fn reads_as_prose(text: &str) -> bool {
    let commented: usize = text.lines().filter_map(comment_text).map(str::len).sum();
    let has_small_words = || {
        let words = text.split_ascii_whitespace();
        words.clone().filter(|word| is_stop_word(word)).count() * PROSE_RATIO >= words.count()
    };
    commented * 2 > text.len() || (text.contains(['.', ',']) && has_small_words())
}

/// The length of an example's first line, after any that only opens it.
fn first_code_line(text: &str) -> usize {
    let is_code =
        |line: &str| !line.trim().is_empty() && !["```", "~~~", ".. "].iter().any(|mark| line.starts_with(mark));
    lines(text).find(|(_, line)| is_code(line)).map_or(text.len(), |(start, line)| start + line.len())
}

/// The length of the first sentence, with the white space after it.
fn first_sentence(text: &str) -> usize {
    let ends = text.match_indices(['.', '?', '!', '。', '？', '！']).find_map(|(at, mark)| {
        let after = &text[at + mark.len()..];
        let next = after.trim_start();
        let gap = &after[..after.len() - next.len()];
        let next_words = comment_text(next).unwrap_or(next);
        // Neither `a.b`, nor "e.g. this", nor an initial or a list's number ends a sentence.
        let is_word_before = text[..at].rsplit([' ', '.', '\n']).next().is_some_and(|word| word.len() > 2);
        let is_end = !gap.is_empty() && is_word_before && !next_words.starts_with(char::is_lowercase);
        let is_last = !next.contains(char::is_alphanumeric);
        // A line's indent goes with that line.
        let length = at + mark.len() + gap.rfind('\n').map_or(gap.len(), |newline| newline + 1);
        ((is_end || !mark.is_ascii()) && !is_last).then_some(length)
    });
    ends.unwrap_or(text.len())
}

/// How much of `text` to take: all of it, or as much as fits, ending with a clause or a word.
fn fitting(text: &str, most: usize) -> usize {
    if text.len() <= most {
        return text.len();
    }
    let head = &text[..text.floor_char_boundary(most)];
    let after_last = |marks: &[&str]| marks.iter().filter_map(|mark| Some(head.rfind(mark)? + mark.len())).max();
    let marks: [&[&str]; 3] = [&[". ", "。", "; ", "；"], &[", ", "，", ",", "\n"], &[" "]];
    marks.into_iter().filter_map(after_last).find(|&end| end > most / 3).unwrap_or(head.len())
}
