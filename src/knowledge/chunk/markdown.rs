//! Markdown is cut at headings, and a long section between paragraphs. A heading stays with the text below it.
//!
//! This reads lines where a CommonMark parser would need the whole document, so it can stop and resume anywhere.

use serde::{Deserialize, Serialize};

use super::{Chunk, MAX_BYTES, TARGET_BYTES, inside_line, lines, title_of};

/// Outermost first. Markdown has `===` and `---`; reStructuredText adds the others, by custom in this order.
const UNDERLINES: [&str; 7] = ["###", "***", "===", "---", "~~~~", "^^^", "+++"];
/// How many of those stand above Markdown's first level.
const OUTER_LEVELS: usize = 2;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    /// The headings in force, outermost first, with their levels.
    headings: Vec<(usize, String)>,
    /// The marks that opened the fence we are in.
    fence: Option<String>,
}

impl Outline {
    pub fn take(&mut self, text: &str) -> Chunk {
        let mut has_code = self.fence.is_some();
        // Comments are not counted, so that a section's metadata does not push its first words into another chunk.
        let (mut body, mut in_comment) = (0, false);
        // How many lines of the heading are still to come.
        let (mut after_blank, mut underlines) = (true, 0);
        // The start of the last paragraph or fence, and whether there was code before it.
        let mut last_break = None;
        let mut bytes = text.len();
        for (start, line) in lines(text) {
            let trimmed = line.trim();
            let outside = self.fence.is_none() && !trimmed.is_empty();
            let rest = &text[start + line.len()..];
            let overlined = if outside && after_blank && underlines == 0 { overlined(trimmed, rest) } else { None };
            let heading =
                if outside && underlines == 0 { overlined.or(heading(line, rest, after_blank)) } else { None };
            let opens = if outside && underlines == 0 && overlined.is_none() { fence_marks(trimmed) } else { None };
            if body > 0 && outside && (after_blank || opens.is_some() || heading.is_some()) {
                // An example belongs with the words that introduce it.
                let enough = if opens.is_some() { 2 * TARGET_BYTES } else { TARGET_BYTES };
                if if heading.is_some() { !only_headings(&text[start..]) } else { body >= enough } {
                    bytes = start;
                    break;
                }
                last_break = Some((start, has_code));
            }
            let overlong_list = outside && !in_comment && body >= 2 * TARGET_BYTES;
            if start + line.len() > MAX_BYTES || overlong_list {
                bytes = match last_break {
                    Some((at, code_before)) => {
                        (self.fence, has_code) = (None, code_before);
                        at
                    }
                    None if body > 0 || start > MAX_BYTES / 2 => start,
                    None => inside_line(text, start),
                };
                break;
            }
            if underlines > 0 {
                underlines -= 1;
                continue;
            }
            if let Some((level, words)) = heading {
                underlines = if overlined.is_some() { 2 } else { usize::from(!trimmed.starts_with('#')) };
                if body == 0 {
                    self.headings.retain(|(outer, _)| *outer < level);
                    self.headings.push((level, title_of(words)));
                }
            } else if !trimmed.is_empty() {
                in_comment |= outside && trimmed.starts_with("<!--");
                body += if in_comment { 1 } else { line.len() };
                in_comment &= !trimmed.contains("-->");
                self.follow_fence(trimmed, opens);
                has_code |= self.fence.is_some();
            }
            after_blank = trimmed.is_empty();
        }
        let title = self.headings.iter().map(|(_, words)| words.as_str()).collect::<Vec<_>>().join(" > ");
        Chunk { bytes, title, has_code, ..Chunk::default() }
    }

    fn follow_fence(&mut self, line: &str, opens: Option<&str>) {
        self.fence = match self.fence.take() {
            Some(marks) if line.starts_with(&marks) && line.bytes().all(|byte| byte == marks.as_bytes()[0]) => None,
            Some(marks) => Some(marks),
            None => opens.map(str::to_owned),
        };
    }
}

/// The run of backticks or tildes with which a trimmed line opens a fence.
fn fence_marks(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let info = line.trim_start_matches(mark);
    let marks = &line[..line.len() - info.len()];
    (marks.len() >= 3 && !info.contains('`')).then_some(marks)
}

/// The level and words of a heading, marked with `#` or underlined on the first line of `rest`.
fn heading<'a>(line: &'a str, rest: &str, starts_paragraph: bool) -> Option<(usize, &'a str)> {
    if line.starts_with("    ") {
        return None;
    }
    let line = line.trim();
    let words = line.trim_start_matches('#');
    let level = line.len() - words.len();
    if (1..=6).contains(&level) && words.starts_with([' ', '\t']) {
        let unclosed = words.trim_end_matches('#');
        return Some((level + OUTER_LEVELS, if unclosed.ends_with(' ') { unclosed } else { words }));
    }
    let level = UNDERLINES.iter().position(|underline| rest.starts_with(underline))? + 1;
    let underline = rest.lines().next()?.trim_end();
    // In Markdown the other marks are a fence or a rule. An underline reaches the end of a title that introduces nothing.
    let is_doubtful = underline.len() < line.chars().count() || line.ends_with(':');
    let is_underline = is_adornment(underline) && (underline.starts_with(['=', '-']) || !is_doubtful);
    (starts_paragraph && is_underline && line.starts_with(|first: char| first.is_alphanumeric() || first == '`'))
        .then_some((level, line))
}

/// Whether a trimmed line is such as stands below or above a heading.
pub fn is_adornment(line: &str) -> bool {
    UNDERLINES.iter().any(|marks| line.starts_with(marks)) && line.bytes().all(|byte| byte == line.as_bytes()[0])
}

/// The heading on the first line of `rest`, if the same marks stand above it, as `line`, and below it.
fn overlined<'a>(line: &str, rest: &'a str) -> Option<(usize, &'a str)> {
    let (title, below) = rest.split_once('\n').filter(|_| is_adornment(line) && !line.starts_with('~'))?;
    let is_boxed = below.lines().next()?.trim_end() == line && line.len() >= title.trim().chars().count();
    heading(title, below, true).filter(|_| is_boxed)
}

/// Headings that end the document would make a chunk with nothing in it.
fn only_headings(text: &str) -> bool {
    text.len() < TARGET_BYTES && text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'))
}
