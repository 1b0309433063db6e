//! Stored text exactly as it is, a page at a time.

mod grep;
mod range;

use std::fmt::Write;
use std::io::{BufRead, Read};

use anyhow::{Context, bail};

pub use self::grep::{compile, matching_lines};
pub use self::range::LineRange;
use super::Library;
use super::catalog::outside_mark;
use super::store::{LABEL_BYTES, Source, State};
use crate::output::{clip, counted};

/// The most that one reply to the agent holds.
pub const PAGE_BYTES: usize = 16_384;
/// Kept back from a page for its first and last lines.
pub const FRAME_BYTES: usize = 700;

#[derive(Debug, Default)]
pub struct Request {
    pub source: Option<String>,
    pub lines: Option<LineRange>,
    pub pattern: Option<String>,
    /// Everything at once, and a range with nothing added, as a terminal or a pipe wants it.
    pub whole: bool,
}

pub fn page(library: &Library, source: &Source, request: &Request) -> anyhow::Result<String> {
    let range = request.lines.unwrap_or_default();
    let (first, last) = range.within(source.lines);
    let label = clip(&source.label, LABEL_BYTES);
    if source.lines == 0 {
        return Ok(if request.whole { String::new() } else { format!("{label} is empty") });
    }
    if first > source.lines {
        bail!("{label} has {}, so there is no line {first}", counted(source.lines, "line"));
    }
    let mut reader = library.store.reader(source, first)?;
    if reader.by_ref().take(range.byte).skip_until(b'\n')? as u64 != range.byte {
        bail!("line {first} of {label} is shorter than {} bytes", range.byte);
    }
    let room = if request.whole { usize::MAX } else { PAGE_BYTES - FRAME_BYTES };
    let mut bytes = Vec::new();
    let (mut line, mut next) = (first, None);
    while line <= last && next.is_none() {
        let start = bytes.len();
        reader.by_ref().take(((room - start) as u64).saturating_add(1)).read_until(b'\n', &mut bytes)?;
        if bytes.len() <= room {
            line += 1;
        } else if line > first {
            bytes.truncate(start);
            next = Some(format!("{line}-{last}"));
        } else {
            // One line fills the page. The byte past its end says whether a character would be split.
            let end = bytes.iter().rposition(|byte| byte & 0xC0 != 0x80).unwrap_or(room);
            bytes.truncate(end);
            next = Some(format!("{line}:{}-{last}", range.byte + end as u64));
            line += 1;
        }
    }
    let text =
        String::from_utf8(bytes).ok().context("`lines` starts inside a character; use the offset a reply gave")?;
    if request.whole {
        return Ok(text);
    }
    let open = if source.state == State::Open { " so far" } else { "" };
    let mut reply =
        format!("{label} lines {first}-{} of {}{open}{}\n{text}", line - 1, source.lines, outside_mark(source));
    if let Some(next) = next {
        _ = write!(reply, "{}… next page: lines \"{next}\"", if text.ends_with('\n') { "" } else { "\n" });
    }
    Ok(reply)
}
