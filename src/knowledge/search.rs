//! The passages that answer a question, in a small reply.
//!
//! A [`query`] becomes [`keys`], with typos [`repair`]ed. FTS5 gives the best candidates by BM25, [`rank`] orders them
//! again with titles and proximity, and [`fusion`] puts first what several queries find. [`doubt`] judges the best hits,
//! and [`layout`] fits the lines that matter to the budget. [`reply`] takes those steps in order.

mod answer;
mod doubt;
mod finder;
mod fusion;
mod keys;
mod layout;
mod passage;
mod pieces;
mod query;
mod rank;
mod repair;
mod reply;
mod view;

use anyhow::ensure;

pub use self::answer::{Answer, Hit};
pub use self::view::Within;
use self::view::{Selection, View};
use super::Library;
use super::catalog::known;

/// The `source` that stands for what hooks recorded of the caller's session.
pub const EVENTS_LABEL: &str = "session-events";
pub const MOST_HITS: u64 = 100;
const MOST_QUERIES: usize = 50;
const QUERY_BYTES: usize = 2000;
/// The largest reply, and the largest when no `limit` asks for more.
const REPLY_BYTES: usize = 40_000;
const USUAL_REPLY_BYTES: usize = 16_384;
/// How often a search starts again because sources changed under it.
const ATTEMPTS: usize = 8;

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
    pub fn check(&self) -> anyhow::Result<()> {
        let queries = &self.queries;
        ensure!((1..=MOST_QUERIES).contains(&queries.len()), "`queries` must hold from 1 to {MOST_QUERIES} searches");
        ensure!(queries.iter().all(|query| query.len() <= QUERY_BYTES), "a query may have at most {QUERY_BYTES} bytes");
        Ok(())
    }

    pub fn budget(&self) -> usize {
        if self.limit.is_some() { REPLY_BYTES } else { USUAL_REPLY_BYTES }
    }
}

pub struct Results {
    pub answers: Vec<Answer>,
    pub notes: Vec<String>,
}

/// `events` has, for each query, a line for each of the session's events that matches it.
pub fn search(
    library: &Library,
    request: &Request,
    within: Within,
    events: &[Vec<String>],
    budget: usize,
) -> anyhow::Result<Results> {
    request.check()?;
    let (mut suspects, mut attempts) = (Vec::new(), 0);
    loop {
        attempts += 1;
        let is_last = attempts == ATTEMPTS;
        let selection = Selection::prepare(library, within, &suspects)?;
        let results = library.store.snapshot(|snapshot| {
            let view = View::open(library, &selection, snapshot, request.has_code)?;
            if view.is_outdated && !is_last {
                return Ok(None);
            }
            let mut notes = selection.notes.clone();
            let room = budget.saturating_sub(notes.iter().map(|note| note.len() + 2).sum());
            let answers = reply::answer_all(&view, request, events, room, library.cancel)?;
            let is_empty = matches!(within, Within::Everything) && view.newest.is_none();
            if is_empty && answers.iter().all(|answer| answer.events.is_empty()) {
                notes.push(known(library, &[]));
            }
            let (is_outdated, changed) = (view.is_outdated, view.into_suspects());
            let is_whole = !is_outdated && changed.is_empty();
            suspects.extend(changed);
            notes.extend((!is_whole).then(|| "Some text was not searched, as it kept changing; ask again.".to_owned()));
            Ok((is_whole || is_last).then_some(Results { answers, notes }))
        })?;
        library.check_cancelled()?;
        if let Some(results) = results {
            return Ok(results);
        }
    }
}

impl Results {
    pub fn render(&self) -> String {
        self.answers.iter().map(Answer::to_string).chain(self.notes.iter().cloned()).collect::<Vec<_>>().join("\n\n")
    }
}
