//! `ctx_search`: the passages that answer a question, in a small reply.
//!
//! A [`query`] becomes keys, with typos [`repair`]ed. FTS5 gives the best candidates by BM25, [`rank`] orders them again
//! with titles and proximity, and [`passage`] cuts from each the lines that matter. [`mod@answer`] fits them to the budget.

mod answer;
mod events;
mod passage;
mod pieces;
mod query;
mod rank;
mod repair;
mod throttle;

use anyhow::ensure;

pub use self::answer::{Answer, Hit};
use self::answer::{Room, Searcher};
use self::events::Events;
use super::catalog::{Catalog, known};
use super::{Call, Reply, upkeep};
use crate::knowledge::store::{Source, State, StoreError, now};
use crate::output::clip;
use ctxbox_sandbox::paths::real_path;

pub const MOST_HITS: u64 = 100;
const MOST_QUERIES: usize = 50;
const QUERY_BYTES: usize = 2000;
/// The largest reply, and the largest when no `limit` asks for more.
const REPLY_BYTES: usize = 40_000;
const USUAL_REPLY_BYTES: usize = 16_384;
/// A run that wrote this recently is still going. A search waits for only this much of its output to be indexed.
const RUNNING_MS: i64 = 60_000;
const RUNNING_BACKLOG_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Relevance,
    /// The same hits, oldest first, with their times.
    Timeline,
}

#[derive(Debug, Default)]
pub struct Request {
    pub queries: Vec<String>,
    /// Hits for each query. Without it, as many as are good and fit.
    pub limit: Option<usize>,
    pub source: Option<String>,
    /// Only code, or only prose.
    pub has_code: Option<bool>,
    pub sort: Sort,
    /// This project's root, or `global`. No other project can be reached from here.
    pub project: Option<String>,
}

impl Request {
    fn budget(&self) -> usize {
        if self.limit.is_some() { REPLY_BYTES } else { USUAL_REPLY_BYTES }
    }
}

pub struct Results {
    pub answers: Vec<Answer>,
    pub notes: Vec<String>,
}

/// What a search looks in.
struct Within {
    sources: Vec<Source>,
    are_named: bool,
    events: Events,
}

pub fn run(call: &Call, request: Request) -> anyhow::Result<Reply> {
    let advice = throttle::admit(call)?;
    call.with_store_notice(|| {
        let mut results = find(call, &request)?;
        results.notes.extend(advice);
        Ok(Reply::success(clip(&results.render(), request.budget())))
    })
}

pub fn find(call: &Call, request: &Request) -> anyhow::Result<Results> {
    let root = &call.workspace.project.root;
    let is_here = |project: &str| project == "global" || real_path(&root.join(project)).starts_with(root);
    ensure!(
        request.project.as_deref().is_none_or(is_here),
        "`project` must be this project ({}) or \"global\"; each project's store is kept apart",
        root.display()
    );
    let catalog = Catalog::load(call)?;
    let (sources, events) = match request.source.as_deref().map(str::trim) {
        None if request.has_code == Some(true) => (catalog.all()?, Events::No),
        None if request.sort == Sort::Timeline => (catalog.all()?, Events::AskedFor),
        None => (catalog.all()?, Events::Too),
        Some(filter) => match catalog.to_search(filter) {
            Err(_) if events::LABEL.contains(filter) => (Vec::new(), Events::AskedFor),
            // In a timeline, context-mode takes `source` for a kind of event.
            Err(_) if request.sort == Sort::Timeline && !catalog.has(filter) => (Vec::new(), Events::AskedFor),
            named => (named?, Events::No),
        },
    };
    search(call, request, Within { sources, are_named: request.source.is_some(), events }, request.budget())
}

/// Answers for a batch or a fetch, in at most `budget` bytes: from the sources with exactly these labels, or from all.
pub fn answer(call: &Call, queries: &[String], sources: Option<&[String]>, budget: usize) -> anyhow::Result<String> {
    let catalog = Catalog::load(call)?;
    let chosen = sources.map_or_else(|| catalog.all(), |labels| catalog.labelled(labels))?;
    let within = Within { sources: chosen, are_named: sources.is_some(), events: Events::No };
    let request = Request { queries: queries.to_vec(), ..Request::default() };
    Ok(clip(&search(call, &request, within, budget)?.render(), budget).into_owned())
}

fn search(call: &Call, request: &Request, within: Within, budget: usize) -> anyhow::Result<Results> {
    let Within { sources, are_named, events } = within;
    let queries = &request.queries;
    ensure!((1..=MOST_QUERIES).contains(&queries.len()), "`queries` must hold from 1 to {MOST_QUERIES} searches");
    ensure!(queries.iter().all(|query| query.len() <= QUERY_BYTES), "a query may have at most {QUERY_BYTES} bytes");
    let mut notes = Vec::new();
    let is_empty = sources.is_empty() && !are_named;
    let is_flooding = |source: &Source| {
        let is_running = source.state == State::Open && now() - source.updated_at < RUNNING_MS;
        !are_named && is_running && source.bytes - source.indexed > RUNNING_BACKLOG_BYTES
    };
    let (flooding, sources): (Vec<_>, Vec<_>) = sources.into_iter().partition(is_flooding);
    if !flooding.is_empty() {
        let labels = flooding.iter().map(|source| source.label.as_str()).collect::<Vec<_>>().join(", ");
        notes.push(format!(
            "Not searched, as still running: {}. Give one as `source` to search it.",
            clip(&labels, 200)
        ));
    }
    match upkeep::catch_up(call, &sources, |_, _| {}) {
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Full | StoreError::Disk(_))) => {
            notes.push(format!("Some text was not searched, though ctx_read can still read it: {error}"));
        }
        caught_up => caught_up?,
    }
    let mut searcher = Searcher::new(call.workspace.store()?, sources, request)?;
    let mut left = budget.saturating_sub(notes.iter().map(|note| note.len() + 2).sum());
    let mut answers = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        ensure!(!call.cancel.is_cancelled(), "cancelled");
        let room = Room { bytes: (left / (queries.len() - index)).saturating_sub(2), names_query: queries.len() > 1 };
        let mut found = events.matching(call, request, query)?;
        found.retain(|event| answers.iter().all(|earlier: &Answer| !earlier.events.contains(event)));
        let answer = searcher.answer(query, found, room)?;
        left = left.saturating_sub(answer.to_string().len() + 2);
        answers.push(answer);
    }
    if is_empty && answers.iter().all(|answer| answer.events.is_empty()) {
        notes.push(known(call, &[]));
    }
    Ok(Results { answers, notes })
}

impl Results {
    fn render(&self) -> String {
        self.answers.iter().map(Answer::to_string).chain(self.notes.iter().cloned()).collect::<Vec<_>>().join("\n\n")
    }
}
