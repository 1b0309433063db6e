//! `ctx_read`: stored text exactly as it is, by line range or by pattern, and the list of sources.

mod grep;
mod range;

use std::fmt::Write;
use std::io::{BufRead, Read};

use anyhow::{Context, bail};
use serde::Serialize;

pub use self::range::LineRange;
use super::catalog::{Catalog, known, outside_mark};
use super::{Call, Reply};
use crate::knowledge::store::{LABEL_BYTES, Origin, Source, State, now};
use crate::output::{byte_size, clip, counted};

/// The most that one reply to the agent holds.
pub const PAGE_BYTES: usize = 16_384;
/// Kept back from a page for its first and last lines.
const FRAME_BYTES: usize = 700;
const SOURCES_LISTED: usize = 60;

#[derive(Debug, Default)]
pub struct Request {
    pub source: Option<String>,
    pub lines: Option<LineRange>,
    pub pattern: Option<String>,
    /// Everything at once, and a range with nothing added, as a terminal or a pipe wants it.
    pub whole: bool,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub label: String,
    pub origin: Origin,
    pub state: State,
    pub session: String,
    pub stored_at: i64,
    pub bytes: u64,
    pub lines: u64,
}

pub fn run(call: &Call, request: Request) -> anyhow::Result<Reply> {
    call.with_store_notice(|| {
        let catalog = Catalog::load(call)?;
        let sources = request.source.as_deref().map_or_else(|| catalog.all(), |filter| catalog.named(filter))?;
        let text = match (&request.pattern, &request.source, request.lines, sources.as_slice()) {
            (Some(pattern), ..) => grep::search(call, &sources, pattern, &request)?,
            (None, None, Some(_), _) => bail!("`lines` needs a `source`. {}", known(call, &sources)),
            (None, Some(_), _, [source]) => page(call, source, &request)?,
            // `execute:shell` means the last such run.
            (None, Some(_), _, [.., newest]) if sources.iter().all(|source| source.origin == Origin::Run) => {
                page(call, newest, &request)?
            }
            (None, Some(filter), Some(_), _) => {
                bail!("{filter:?} matches several sources; name one. {}", known(call, &sources))
            }
            _ => listing(call, &sources, if request.whole { usize::MAX } else { SOURCES_LISTED }),
        };
        Ok(Reply::success(text))
    })
}

/// The sources that may be served, newest first.
pub fn list(call: &Call, filter: Option<&str>) -> anyhow::Result<Vec<Listed>> {
    let catalog = Catalog::load(call)?;
    let sources = filter.map_or_else(|| catalog.all(), |filter| catalog.named(filter))?;
    let listed = |Source { label, origin, state, session, stored_at, bytes, lines, .. }| Listed {
        label,
        origin,
        state,
        session,
        stored_at,
        bytes,
        lines,
    };
    Ok(sources.into_iter().rev().map(listed).collect())
}

fn listing(call: &Call, sources: &[Source], most: usize) -> String {
    if sources.is_empty() {
        return known(call, sources);
    }
    let bytes = sources.iter().map(|source| source.bytes).sum();
    let mut text = format!("{}, {}, newest first", counted(sources.len() as u64, "source"), byte_size(bytes));
    let mut shown = 0;
    for source in sources.iter().rev().take(most) {
        if most != usize::MAX && text.len() > PAGE_BYTES - FRAME_BYTES {
            break;
        }
        let (label, lines, size) =
            (clip(&source.label, LABEL_BYTES), counted(source.lines, "line"), byte_size(source.bytes));
        let open = if source.state == State::Open { ", unfinished" } else { "" };
        _ = write!(text, "\n{label}  {lines}, {size}, {}{open}{}", age(source.updated_at), outside_mark(source));
        shown += 1;
    }
    if shown < sources.len() {
        _ = write!(text, "\n… {} more; give `source` a part of a label to list those", sources.len() - shown);
    }
    text
}

fn age(time: i64) -> String {
    match (now() - time) / 60_000 {
        ..1 => "just now".to_owned(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

fn page(call: &Call, source: &Source, request: &Request) -> anyhow::Result<String> {
    let range = request.lines.unwrap_or_default();
    let (first, last) = range.within(source.lines);
    let label = clip(&source.label, LABEL_BYTES);
    if source.lines == 0 {
        return Ok(if request.whole { String::new() } else { format!("{label} is empty") });
    }
    if first > source.lines {
        bail!("{label} has {}, so there is no line {first}", counted(source.lines, "line"));
    }
    let mut reader = call.workspace.store()?.reader(source, first)?;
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
