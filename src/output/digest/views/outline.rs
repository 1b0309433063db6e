//! Outlines with line numbers: the headings of Markdown and the definitions of source code.

use super::{Opening, Summary};
use crate::output::digest::markers::starts_with_location;
use crate::output::size::{clip, counted};

const SOURCE_EXTENSIONS: &str = "bash c cc cjs cpp cs cxx dart ex exs go h hpp java js jsx kt lua mjs php pl pm proto \
    py r rb rs scala sh swift ts tsx zig";
const MODIFIERS: &str = "abstract async data declare default export extern final inline internal open override partial \
    private protected pub pub(crate) pub(super) public sealed static unsafe virtual";
const KEYWORDS: &str = "class def defmacro defmodule defp enum fn fun func function impl interface macro_rules! message \
    mod module namespace object protocol record service struct sub trait type typedef union";
const STATEMENTS: &str = "await case catch do elif else for foreach if lock match new return switch synchronized throw \
    try until using when while with yield";
const LONGEST_ENTRY: usize = 100;
/// More entries than this are counted only.
const MOST_ENTRIES: usize = 50_000;

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

pub fn is_source_extension(extension: &str) -> bool {
    is_in(SOURCE_EXTENSIONS, extension)
}

/// A log can have `#` lines too, but it does not open with a heading and set its headings off with blank lines.
pub fn is_markdown(probe: &str) -> bool {
    let opens_as_markdown =
        ["# ", "## ", "---\n", "---\r", "<", "[!["].iter().any(|start| probe.trim_start().starts_with(start));
    let lines: Vec<_> = if opens_as_markdown { probe.lines().collect() } else { Vec::new() };
    let is_set_off = |index: usize| index > 0 && lines[index - 1].trim().is_empty();
    opens_as_markdown && headings(probe).filter(|(index, level, _)| *level > 1 && is_set_off(*index)).count() >= 2
}

pub fn is_source(probe: &str) -> bool {
    let lines: Vec<_> = probe.lines().filter(|line| !line.trim().is_empty()).take(300).collect();
    let count = |test: fn(&str) -> bool| lines.iter().filter(|line| test(line)).count();
    let is_code = |line: &str| line.starts_with([' ', '\t']) || line.trim_end().ends_with([';', '{', '}']);
    // A compiler's messages quote source, between lines that say where it is.
    let is_diagnostic = |line: &str| starts_with_location(line) || line.trim_start().starts_with("--> ");
    count(is_code) * 3 >= lines.len() && count(is_diagnostic) == 0 && count(is_keyword_definition) >= 3
}

pub fn of_markdown(opening: &Opening) -> Summary {
    let entry = |(index, level, title): (usize, usize, &str)| {
        (level, format!("{}: {} {}", opening.line_number(index), "#".repeat(level), clip(title, LONGEST_ENTRY)))
    };
    summarize("Markdown", "heading", headings(opening.text()).map(entry), opening)
}

pub fn of_source(opening: &Opening) -> Summary {
    let definitions = opening.text().lines().enumerate().filter(|(_, line)| is_definition(line));
    let entry = |(index, line): (usize, &str)| {
        let indent = line.len() - line.trim_start().len();
        let text = clip(line.trim().trim_end_matches(['{', ' ']), LONGEST_ENTRY);
        (indent, format!("{}: {}{text}", opening.line_number(index), if indent > 0 { " " } else { "" }))
    };
    summarize("Source", "definition", definitions.map(entry), opening)
}

fn summarize(kind: &str, noun: &str, mut entries: impl Iterator<Item = (usize, String)>, opening: &Opening) -> Summary {
    let mut rows: Vec<_> = entries.by_ref().take(MOST_ENTRIES).collect();
    let title = format!("{kind}, {}", counted((rows.len() + entries.count()) as u64, noun));
    if rows.len() < 2 {
        // With nothing to outline, the first lines say what the text is.
        let first_lines = opening.text().lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).take(5);
        rows = first_lines
            .map(|(index, line)| (0, format!("{}: {}", opening.line_number(index), clip(line, 200))))
            .collect();
    }
    Summary { title, rows }
}

/// The line index, level and title of each heading.
fn headings(text: &str) -> impl Iterator<Item = (usize, usize, &str)> {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    // The parser's tree is many times the size of its input, so it is given a few sections at a time.
    let (mut index, mut counted_to) = (0, 0);
    pieces(text)
        .flat_map(|(offset, piece)| {
            let events = Parser::new_ext(piece, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter();
            events.filter_map(move |(event, range)| match event {
                Event::Start(Tag::Heading { level, .. }) => Some((offset + range.start, level as usize, &piece[range])),
                _ => None,
            })
        })
        .map(move |(start, level, heading)| {
            index += memchr::memchr_iter(b'\n', &text.as_bytes()[counted_to..start]).count();
            counted_to = start;
            (index, level, heading.lines().next().unwrap_or_default().trim_start_matches('#').trim())
        })
}

/// Pieces of the text with their offsets, cut at blank lines outside fences.
fn pieces(text: &str) -> impl Iterator<Item = (usize, &str)> {
    const PIECE: usize = 256 * 1024;
    let mut start = 0;
    std::iter::from_fn(move || {
        let (mut length, mut is_fenced) = (0, false);
        for line in text[start..].split_inclusive('\n') {
            length += line.len();
            is_fenced ^= line.starts_with("```") || line.starts_with("~~~");
            if length >= PIECE && !is_fenced && line.trim().is_empty() || length >= 4 * PIECE {
                break;
            }
        }
        start += length;
        (length > 0).then(|| (start - length, &text[start - length..start]))
    })
}

fn is_keyword_definition(line: &str) -> bool {
    let mut words = line.split_whitespace().skip_while(|word| is_in(MODIFIERS, word));
    let keyword = words.next().and_then(|word| word.split(['<', '*']).next());
    keyword.is_some_and(|keyword| is_in(KEYWORDS, keyword))
        && words
            .next()
            .is_some_and(|name| name.starts_with(|first: char| first.is_alphabetic() || "_($".contains(first)))
}

fn is_definition(line: &str) -> bool {
    let text = line.trim();
    let indent = line.len() - line.trim_start().len();
    if indent > 8 || !text.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return false;
    }
    let is_bound_function =
        indent == 0 && (text.contains("=> {") || text.contains("= function") || text.contains("<- function"));
    let is_exported = text.starts_with("export const ");
    // C, Java and their kin have no keyword: a name and its parameters open a block.
    let is_signature = text.split_once('(').is_some_and(|(head, _)| {
        let opens_block = text.ends_with('{') || indent == 0 && head.contains(' ') && text.ends_with([')', ',']);
        let is_call = head.contains(['=', '.', '"']) || text.contains("=>") || text.contains("function");
        opens_block && !is_call && !head.split_whitespace().any(|word| is_in(STATEMENTS, word))
    });
    is_keyword_definition(text) || is_bound_function || is_exported || is_signature
}
