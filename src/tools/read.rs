//! `ctx_read`: stored text exactly as it is, by line range or by pattern, and the list of sources.

use std::fmt::Write;

use anyhow::bail;
use serde::Serialize;

use super::{Call, Reply};
use crate::knowledge::Library;
use crate::knowledge::catalog::{Catalog, known, outside_mark};
use crate::knowledge::read::{FRAME_BYTES, matching_lines, page};
pub use crate::knowledge::read::{LineRange, PAGE_BYTES, Request};
use crate::knowledge::store::{LABEL_BYTES, Origin, Source, State, now};
use crate::output::{byte_size, clip, counted};

const SOURCES_LISTED: usize = 60;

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
        let library = &call.library()?;
        let sources = chosen(library, request.source.as_deref())?;
        let text = match (&request.pattern, &request.source, request.lines, sources.as_slice()) {
            (Some(pattern), ..) => matching_lines(library, &sources, pattern, &request)?,
            (None, None, Some(_), _) => bail!("`lines` needs a `source`. {}", known(library, &sources)),
            (None, Some(_), _, [source]) => page(library, source, &request)?,
            // `execute:shell` means the last such run.
            (None, Some(_), _, [.., newest]) if sources.iter().all(Source::is_run) => page(library, newest, &request)?,
            (None, Some(filter), Some(_), _) => {
                bail!("{filter:?} matches several sources; name one. {}", known(library, &sources))
            }
            _ => listing(library, &sources, if request.whole { usize::MAX } else { SOURCES_LISTED }),
        };
        Ok(Reply::success(text))
    })
}

/// The sources that may be served, newest first.
pub fn list(call: &Call, filter: Option<&str>) -> anyhow::Result<Vec<Listed>> {
    let sources = chosen(&call.library()?, filter)?;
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

fn chosen(library: &Library, filter: Option<&str>) -> anyhow::Result<Vec<Source>> {
    match filter {
        Some(filter) => Catalog::for_filter(library, filter)?.named(filter),
        None => Catalog::load(library)?.all(),
    }
}

fn listing(library: &Library, sources: &[Source], most: usize) -> String {
    if sources.is_empty() {
        return known(library, sources);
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
