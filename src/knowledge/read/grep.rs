//! Counting and listing the lines that match a pattern, as `grep -n` would.

use std::fmt::Write;
use std::io::BufRead;

use anyhow::{anyhow, ensure};
use regex::Regex;

use super::{FRAME_BYTES, Request};
use crate::knowledge::Library;
use crate::knowledge::catalog::outside_mark;
use crate::knowledge::store::{LABEL_BYTES, Source};
use crate::output::clip;

/// The count is often all that is wanted, so a page of matches is shorter than a page of text.
const LIST_BYTES: usize = 4096;
const LINE_BYTES: usize = 400;
/// The regex crate bounds the compiled size, but not the memory that parsing takes before that.
const PATTERN_BYTES: usize = 4000;

/// An error names `argument`.
pub fn compile(argument: &str, pattern: &str) -> anyhow::Result<Regex> {
    ensure!(pattern.len() <= PATTERN_BYTES, "`{argument}` may have at most {PATTERN_BYTES} bytes");
    Regex::new(pattern).map_err(|error| {
        if let regex::Error::CompiledTooBig(_) = error {
            return anyhow!("`{argument}` is too large once compiled; repeat less, or write `[a-z]` in place of `\\w`");
        }
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        anyhow!("`{argument}` must be a regular expression ({cause}); put `\\` before a character to match it as it is")
    })
}

pub fn matching_lines(
    library: &Library,
    sources: &[Source],
    pattern: &str,
    request: &Request,
) -> anyhow::Result<String> {
    let pattern = compile("pattern", pattern)?;
    let room = if request.whole { usize::MAX } else { LIST_BYTES - FRAME_BYTES };
    let (mut list, mut total, mut shown, mut next) = (String::new(), 0u64, 0u64, None);
    let mut line = String::new();
    for source in sources.iter().rev() {
        let (first, last) = request.lines.unwrap_or_default().within(source.lines);
        let mut reader = library.store.reader(source, first)?;
        let mut heading = (sources.len() > 1).then(|| format!("\n--- {}", name(source)));
        for number in first..=last {
            library.check_cancelled()?;
            line.clear();
            reader.read_line(&mut line)?;
            let line = line.strip_suffix('\n').unwrap_or(&line);
            if !pattern.is_match(line) {
                continue;
            }
            total += 1;
            if next.is_some() {
                continue;
            }
            let text = if request.whole { line.to_owned() } else { around_match(line, &pattern) };
            let entry = format!("{}\n{number}: {text}", heading.take().unwrap_or_default());
            if list.len() + entry.len() > room {
                next = Some((source, number, last));
            } else {
                list.push_str(&entry);
                shown += 1;
            }
        }
    }
    let place = match sources {
        [source] => name(source),
        _ => format!("{} sources", sources.len()),
    };
    let mut reply = format!("{total} matching lines in {place}{list}");
    if let Some((source, number, last)) = next {
        let source =
            if sources.len() > 1 { format!("source {}, ", clip(&source.label, LABEL_BYTES)) } else { String::new() };
        _ = write!(reply, "\n… {} more; next page: {source}lines \"{number}-{last}\"", total - shown);
    }
    Ok(reply)
}

fn name(source: &Source) -> String {
    format!("{}{}", clip(&source.label, LABEL_BYTES), outside_mark(source))
}

fn around_match(line: &str, pattern: &Regex) -> String {
    if line.len() <= LINE_BYTES {
        return line.to_owned();
    }
    let found = pattern.find(line).map_or(0, |found| found.start());
    match line.floor_char_boundary(found.saturating_sub(LINE_BYTES / 4)) {
        0 => clip(line, LINE_BYTES).into_owned(),
        start => format!("[from byte {start}] …{}", clip(&line[start..], LINE_BYTES)),
    }
}
