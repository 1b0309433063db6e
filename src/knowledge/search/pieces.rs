//! The units of which a passage is made: sentences in prose, short examples whole, and lines in anything else.

use std::ops::Range;

use crate::knowledge::chunk::{UNDERLINES, lines};
use crate::knowledge::store::Format;

/// An example up to this size is one piece.
const SHORT_EXAMPLE_BYTES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Item,
    Example,
    /// A comment, or a heading that the hit's title repeats.
    Aside,
}

#[derive(Debug)]
pub struct Piece {
    /// With the white space that follows.
    pub range: Range<usize>,
    pub kind: Kind,
}

/// In order. None is larger than `most` bytes.
pub fn split(text: &str, title: &str, format: Format, most: usize) -> Vec<Piece> {
    let blocks = match format {
        Format::Markdown => blocks(text, title),
        _ => lines(text).map(|(start, line)| Piece { range: start..start + line.len(), kind: Kind::Text }).collect(),
    };
    let mut pieces: Vec<Piece> = Vec::new();
    for Piece { mut range, kind } in blocks {
        while !range.is_empty() {
            let rest = &text[range.clone()];
            let length = match kind {
                Kind::Text | Kind::Item if format == Format::Markdown => first_sentence(rest),
                Kind::Example if range.len() > SHORT_EXAMPLE_BYTES => rest.find('\n').map_or(rest.len(), |at| at + 1),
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

/// Paragraphs, list items, table rows, fences, comments and headings.
fn blocks(text: &str, title: &str) -> Vec<Piece> {
    let mut blocks: Vec<Piece> = Vec::new();
    let (mut in_fence, mut in_comment, mut after_blank) = (false, false, true);
    for (start, line) in lines(text) {
        let trimmed = line.trim();
        if !in_fence
            && !after_blank
            && is_underline(trimmed)
            && let Some(above) = blocks.last_mut()
            && title.split(" > ").any(|heading| heading == text[above.range.clone()].trim())
        {
            (above.kind, above.range.end) = (Kind::Aside, start + line.len());
            continue;
        }
        let is_fence = trimmed.starts_with("```") || trimmed.starts_with("~~~");
        let unnumbered = trimmed.trim_start_matches(|c: char| c.is_ascii_digit());
        let last = blocks.last().map(|last| last.kind);
        let starts = match last {
            _ if in_fence || in_comment || trimmed.is_empty() => None,
            _ if is_fence => Some(Kind::Example),
            _ if trimmed.starts_with("<!--") => Some(Kind::Aside),
            _ if trimmed.starts_with('#') && title.contains(trimmed.trim_matches('#').trim()) => Some(Kind::Aside),
            _ if ["* ", "- ", "+ ", ". ", "|"].iter().any(|mark| unnumbered.starts_with(mark)) => Some(Kind::Item),
            Some(Kind::Text | Kind::Item) if !after_blank => None,
            _ => Some(Kind::Text),
        };
        match (starts, blocks.last_mut()) {
            (None, Some(last)) => last.range.end = start + line.len(),
            (kind, _) => blocks.push(Piece { range: start..start + line.len(), kind: kind.unwrap_or(Kind::Text) }),
        }
        in_fence ^= is_fence && !in_comment;
        in_comment = (in_comment || (!in_fence && trimmed.starts_with("<!--"))) && !trimmed.contains("-->");
        after_blank = trimmed.is_empty();
    }
    blocks
}

fn is_underline(line: &str) -> bool {
    UNDERLINES.iter().any(|underline| line.starts_with(underline))
}

/// The length of the first sentence, with the white space after it.
fn first_sentence(text: &str) -> usize {
    let ends = text.match_indices(['.', '?', '!', '。', '？', '！']).find_map(|(at, mark)| {
        let after = &text[at + mark.len()..];
        let next = after.trim_start();
        // Neither `a.b`, nor "e.g. this", nor an initial or a list's number ends a sentence.
        let is_word_before = text[..at].rsplit([' ', '.', '\n']).next().is_some_and(|word| word.len() > 2);
        let is_end = next.len() < after.len() && !next.starts_with(char::is_lowercase) && is_word_before;
        (is_end || !mark.is_ascii()).then_some(text.len() - next.len())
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
