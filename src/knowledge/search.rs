//! The passages that answer a question, in a small reply.
//!
//! A [`query`] becomes keys, with typos [`repair`]ed. FTS5 gives the best candidates by BM25, [`rank`] orders them again
//! with titles and proximity, and [`passage`] cuts from each the lines that matter. [`mod@answer`] fits them to the budget.

mod answer;
mod passage;
mod pieces;
mod query;
mod rank;
mod repair;

use anyhow::ensure;

pub use self::answer::{Answer, Hit};
use self::answer::{Room, Searcher};
use super::Library;
use super::catalog::known;
use super::store::{Source, State, StoreError, now};
use crate::output::clip;

/// The `source` that stands for what hooks recorded of the caller's session.
pub const EVENTS_LABEL: &str = "session-events";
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
    pub fn budget(&self) -> usize {
        if self.limit.is_some() { REPLY_BYTES } else { USUAL_REPLY_BYTES }
    }
}

pub struct Results {
    pub answers: Vec<Answer>,
    pub notes: Vec<String>,
}

/// What a search looks in.
pub struct Within<'a> {
    pub sources: Vec<Source>,
    pub are_named: bool,
    /// Gives a line for each of the session's events that matches a query.
    pub events: &'a dyn Fn(&str) -> anyhow::Result<Vec<String>>,
}

pub fn search(library: &Library, request: &Request, within: Within, budget: usize) -> anyhow::Result<Results> {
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
    match library.catch_up(&sources, |_, _| {}) {
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Full | StoreError::Disk(_))) => {
            notes.push(format!("Some text was not searched, though ctx_read can still read it: {error}"));
        }
        caught_up => caught_up?,
    }
    let mut searcher = Searcher::new(library.store, sources, request)?;
    let mut left = budget.saturating_sub(notes.iter().map(|note| note.len() + 2).sum());
    let mut answers = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        library.check_cancelled()?;
        let room = Room { bytes: (left / (queries.len() - index)).saturating_sub(2), names_query: queries.len() > 1 };
        let mut found = events(query)?;
        found.retain(|event| answers.iter().all(|earlier: &Answer| !earlier.events.contains(event)));
        let answer = searcher.answer(query, found, room)?;
        left = left.saturating_sub(answer.to_string().len() + 2);
        answers.push(answer);
    }
    if is_empty && answers.iter().all(|answer| answer.events.is_empty()) {
        notes.push(known(library, &[]));
    }
    Ok(Results { answers, notes })
}

impl Results {
    pub fn render(&self) -> String {
        self.answers.iter().map(Answer::to_string).chain(self.notes.iter().cloned()).collect::<Vec<_>>().join("\n\n")
    }
}
