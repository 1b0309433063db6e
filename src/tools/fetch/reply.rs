//! What the fetch tool says: a line for each URL, then the answers to the queries or a look at each page.

use std::io::Read;

use pulldown_cmark::{Event, Parser, Tag};

use super::load::{Failure, Loaded, Outcome};
use crate::knowledge::chunk::Format;
use crate::knowledge::store::{self, Source, Store};
use crate::output::{byte_size, clip, counted};
use crate::tools::{Call, Reply, search};

const REPLY_BYTES: usize = 4096;
/// The start of a long page, and its outline.
const OPENING_BYTES: usize = 1200;
const OUTLINE_BYTES: usize = 1200;
/// In a batch that leaves less for each page, a page gets only its line.
const SMALLEST_PREVIEW_BYTES: usize = 256;
const BYTES_A_QUERY: usize = 1500;
/// How much of a page is read for its outline. Parsing Markdown takes several times its size in memory.
const OUTLINED_BYTES: u64 = 1 << 20;
const TITLE_BYTES: usize = 80;

pub fn compose(call: &Call, outcomes: &[Outcome], queries: &[String]) -> anyhow::Result<Reply> {
    let mut reply = Reply { is_error: outcomes.iter().all(|outcome| outcome.result.is_err()), ..Reply::default() };
    reply.usage.subject = outcomes.first().map(|outcome| outcome.shown.clone());
    let (mut parts, mut pages) = (Vec::new(), Vec::new());
    for Outcome { shown, result } in outcomes {
        match result {
            Ok(loaded) => {
                reply.usage.sources.push(loaded.source.label.clone());
                reply.usage.cache_hits += u64::from(loaded.fetched.is_none());
                reply.usage.bytes_produced += loaded.source.bytes;
                pages.push((heading(shown, loaded), &loaded.source));
            }
            Err(Failure::Refused(refusal)) => {
                reply.usage.refusals.push(refusal.subject.clone());
                parts.push(format!("cannot fetch {shown}\nsandbox: {refusal}"));
            }
            Err(Failure::Other(why)) => parts.push(format!("cannot fetch {shown}: {why}")),
        }
    }
    let used: usize = parts.iter().chain(pages.iter().map(|(heading, _)| heading)).map(|part| part.len() + 2).sum();
    let room = REPLY_BYTES.saturating_sub(used);
    let all_fit = pages.iter().map(|(_, source)| source.bytes).sum::<u64>() <= room as u64;
    if all_fit || queries.is_empty() {
        let share = if all_fit { room } else { room / pages.len() };
        for (heading, source) in pages {
            parts.push(heading);
            if all_fit || share >= SMALLEST_PREVIEW_BYTES {
                parts.push(preview(call.workspace.store()?, source, share)?);
            }
        }
    } else {
        parts.extend(pages.into_iter().map(|(heading, _)| heading));
        parts.push(search::answer(call, queries, Some(&reply.usage.sources), room.max(queries.len() * BYTES_A_QUERY))?);
    }
    reply.text = parts.join("\n");
    Ok(reply)
}

fn heading(asked: &str, Loaded { source, fetched }: &Loaded) -> String {
    let (url, how) = match fetched {
        Some(fetched) => (fetched.shown.as_str(), fetched.kind.name().to_owned()),
        None => (asked, format!("cached {} min ago", (store::now() - source.stored_at) / 60_000)),
    };
    let (size, lines) = (byte_size(source.bytes), counted(source.lines, "line"));
    let from = if url == source.label { String::new() } else { format!(" from {url}") };
    format!("Outside content{from} ({how}, {size}, {lines}); source: {}", source.label)
}

/// All of the text if it fits. Otherwise its start, a mark for the gap, and the headings that follow.
fn preview(store: &Store, source: &Source, budget: usize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    store.reader(source, 1)?.take(OUTLINED_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    if text.len() <= budget {
        return Ok(text.trim_end().to_owned());
    }
    let start = &text[..text.floor_char_boundary(OPENING_BYTES.min(budget / 2))];
    let start = start.rfind('\n').filter(|end| *end > start.len() / 2).map_or(start, |end| &start[..=end]);
    let next_line = start.matches('\n').count() + 1;
    let mut shown = format!("{}\n[… from line {next_line} on: ctx_search or ctx_read]", start.trim_end());
    if source.format == Format::Markdown {
        let budget = OUTLINE_BYTES.min(budget.saturating_sub(shown.len()));
        shown += &outline(&text, start.len(), source.bytes <= OUTLINED_BYTES, budget);
    }
    Ok(shown)
}

/// The headings after byte `from`, each with its line, down to the deepest level that fits.
fn outline(text: &str, from: usize, is_whole: bool, budget: usize) -> String {
    const INTRODUCTION: &str = "\nSections, by line:";
    const MORE: &str = "\n…";

    let (mut headings, mut line, mut counted_to) = (Vec::new(), 1, 0);
    for (event, span) in Parser::new(text).into_offset_iter() {
        if let (Event::Start(Tag::Heading { level, .. }), true) = (event, span.start >= from) {
            line += text[counted_to..span.start].matches('\n').count();
            counted_to = span.start;
            let title = text[span].lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
            headings.push((level, format!("\n{line} {}", clip(title, TITLE_BYTES))));
        }
    }
    let Some(room) = budget.checked_sub(INTRODUCTION.len() + MORE.len()) else { return String::new() };
    while headings.iter().map(|(_, entry)| entry.len()).sum::<usize>() > room {
        let deepest = headings.iter().map(|(level, _)| *level).max();
        if headings.iter().filter(|(level, _)| Some(*level) < deepest).count() < 4 {
            break;
        }
        headings.retain(|(level, _)| Some(*level) < deepest);
    }
    let (mut list, mut all_fit) = (String::new(), true);
    for (_, entry) in &headings {
        all_fit &= list.len() + entry.len() <= room;
        if all_fit {
            list.push_str(entry);
        }
    }
    let more = if all_fit && is_whole { "" } else { MORE };
    if list.is_empty() { list } else { format!("{INTRODUCTION}{list}{more}") }
}
