//! Searching what hooks recorded of the caller's own session.

use super::{Request, Sort};
use crate::agents::session::kind;
use crate::knowledge::store::events::{self, Event};
use crate::output::clip;
use crate::output::terms::{Analyzer, is_stop_word, words};
use crate::tools::Call;
use crate::tools::link::own_events;

const HIT_BYTES: usize = 500;
const HITS_BESIDE_PASSAGES: usize = 2;
const HITS_ASKED_FOR: usize = 5;
/// A timeline of two or three events shows no order.
const SHORTEST_TIMELINE: usize = 10;

/// Whether a search looks at events.
#[derive(Clone, Copy)]
pub enum Events {
    No,
    Too,
    AskedFor,
}

impl Events {
    /// One line for each event that matches `query`.
    pub fn matching(self, call: &Call, request: &Request, query: &str) -> anyhow::Result<Vec<String>> {
        let (limit, asked_for) = match self {
            Self::No => return Ok(Vec::new()),
            Self::Too => (request.limit.unwrap_or(usize::MAX).min(HITS_BESIDE_PASSAGES), false),
            Self::AskedFor => (request.limit.unwrap_or(HITS_ASKED_FOR), true),
        };
        search(call, query, limit, request.sort, asked_for)
    }
}

fn search(call: &Call, query: &str, limit: usize, sort: Sort, asked_for: bool) -> anyhow::Result<Vec<String>> {
    let mut events = own_events(call, asked_for)?;
    // Both repeat a prompt. Routine steps would only be noise among the hits of an ordinary search.
    let routine: &[_] = if asked_for { &[] } else { &[kind::COMMAND, kind::READ] };
    events.retain(|event| [kind::GOAL, kind::LAST_REQUEST].iter().chain(routine).all(|kind| event.kind != kind.name));
    if events.is_empty() {
        return Ok(Vec::new());
    }
    let mut analyzer = Analyzer::default();
    let documents: Vec<_> =
        events.iter().map(|event| analyzer.for_index(&format!("{} {}", event.kind, event.text))).collect();
    let wanted: Vec<_> =
        words(query).map(|(_, word)| word).filter(|word| !is_stop_word(&word.to_lowercase())).collect();
    let terms: Vec<_> = analyzer.for_index(&wanted.join(" ")).split_whitespace().map(String::from).collect();
    let mut hits = events::rank(&documents, &terms)?;
    if sort == Sort::Timeline {
        hits.truncate(limit.max(SHORTEST_TIMELINE));
        hits.sort_unstable();
    } else {
        hits.truncate(limit);
    }
    Ok(hits.into_iter().map(|position| hit(&events[position], &wanted)).collect())
}

/// A long event is shown from just before its first matching word.
fn hit(event: &Event, wanted: &[&str]) -> String {
    let found = words(&event.text).find(|(_, word)| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(word)));
    let start =
        found.map(|(offset, _)| offset).filter(|&offset| offset > HIT_BYTES / 2 && event.text.len() > HIT_BYTES);
    let (gap, start) = start.map_or(("", 0), |offset| ("…", event.text.floor_char_boundary(offset - HIT_BYTES / 4)));
    let time = jiff::Timestamp::from_millisecond(event.at).unwrap_or_default();
    format!("{} {}: {gap}{}", time.strftime("%m-%d %H:%M UTC"), event.kind, clip(&event.text[start..], HIT_BYTES))
}
