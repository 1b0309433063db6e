//! One query's answer: which hits are shown, how much room each gets, and how sure it is.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::passage;
use super::query::Query;
use super::rank::{Ranked, rank};
use super::view::View;
use super::{EVENTS_LABEL, Request, Sort};
use crate::knowledge::catalog::outside_mark;
use crate::knowledge::store::{ChunkId, Format, LABEL_BYTES, Source, SqlResult};
use crate::output::terms::Analyzer;
use crate::output::{clip, counted, one_line};

/// An answer's size when one hit stands out, and when several are about as good.
const SURE_BYTES: usize = 1950;
const UNSURE_BYTES: usize = 3900;
/// What each hit adds when `limit` asks for a number of them, and the least that one is given.
const HIT_BYTES: usize = 600;
const LEAST_HIT_BYTES: usize = 300;
/// The best hit is usually the answer, and this shows most chunks whole.
const BEST_HIT_BYTES: usize = 1250;
/// How many of FTS5's best are ranked again, besides twice the `limit`.
const CANDIDATES: usize = 60;
const LATEST_RUN_CANDIDATES: usize = 10;
/// Without a `limit`, a hit must score this share of the best, or less if the best hold only part of the query.
const WORTH_SHOWING: f64 = 0.4;
/// The best hit does not stand out if the third scores this share of it.
const CLOSE_RIVAL: f64 = 0.72;
/// A best hit that holds less of the query than this is a weak match.
const WEAK_COVERAGE: f64 = 0.4;
/// The same, when some word occurs nowhere at all.
const WEAK_COVERAGE_WITH_GAPS: f64 = 0.48;

#[derive(Debug, Serialize)]
pub struct Answer {
    pub query: String,
    /// How many passages hold any of the query's words.
    pub total: u64,
    pub weak: bool,
    /// The share of the query, by rarity, that the best hits hold.
    pub coverage: f64,
    /// The words and phrases that occur nowhere.
    pub missing: Vec<String>,
    /// Each word as typed, and what was searched for in its place.
    pub repaired: Vec<(String, String)>,
    pub hits: Vec<Hit>,
    /// What hooks recorded of the caller's session, one line an event.
    pub events: Vec<String>,
    /// How many hits were left out because an earlier answer in this reply shows them.
    pub shown_above: usize,
    #[serde(skip)]
    names_query: bool,
    #[serde(skip)]
    has_words: bool,
}

#[derive(Debug, Serialize)]
pub struct Hit {
    pub source: String,
    pub first_line: u64,
    pub last_line: u64,
    pub title: String,
    pub text: String,
    pub stored_at: i64,
    /// The time, in a timeline, and the mark on fetched text.
    #[serde(rename = "note", skip_serializing_if = "String::is_empty")]
    marks: String,
}

#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: usize,
    pub names_query: bool,
}

/// One answer for each query, in `budget` bytes together. It stops early if cancelled.
pub fn answer_all(
    view: &View,
    request: &Request,
    events: &[Vec<String>],
    budget: usize,
    cancel: &CancellationToken,
) -> SqlResult<Vec<Answer>> {
    let latest_run = view.newest.as_ref().filter(|source| source.is_run()).map(|source| source.id);
    let (analyzer, shown, passages) = Default::default();
    let mut searcher = Searcher { view, request, latest_run, analyzer, shown, passages };
    let (queries, mut left, mut answers) = (&request.queries, budget, Vec::new());
    for (index, query) in queries.iter().enumerate().take_while(|_| !cancel.is_cancelled()) {
        let room = Room { bytes: (left / (queries.len() - index)).saturating_sub(2), names_query: queries.len() > 1 };
        let mut found = events.get(index).cloned().unwrap_or_default();
        found.retain(|event| answers.iter().all(|earlier: &Answer| !earlier.events.contains(event)));
        let answer = searcher.answer(query, found, room)?;
        left = left.saturating_sub(answer.to_string().len() + 2);
        answers.push(answer);
    }
    Ok(answers)
}

struct Searcher<'a> {
    view: &'a View<'a>,
    request: &'a Request,
    /// The newest source, if it is a run's output.
    latest_run: Option<i64>,
    analyzer: Analyzer,
    /// What this reply has shown, so that no passage is in it twice.
    shown: HashMap<ChunkId, HashSet<String>>,
    passages: HashSet<String>,
}

impl Searcher<'_> {
    pub fn answer(&mut self, text: &str, events: Vec<String>, room: Room) -> SqlResult<Answer> {
        let query = Query::plan(text, self.view)?;
        let wanted = CANDIDATES + 2 * self.request.limit.unwrap_or(0);
        let mut ids = query.candidates(self.view, None, wanted)?;
        if self.latest_run.is_some() && query.total() > wanted as u64 {
            let mut more = query.candidates(self.view, self.latest_run, LATEST_RUN_CANDIDATES)?;
            more.retain(|id| !ids.contains(id));
            ids.extend(more);
        }
        let mut ranked = rank(&query, self.view.chunks(&ids)?, self.latest_run, &mut self.analyzer);
        let coverage = ranked.iter().take(3).map(|hit| hit.coverage).fold(0.0, f64::max);
        let missing = query.missing();
        let enough = if missing.is_empty() { WEAK_COVERAGE } else { WEAK_COVERAGE_WITH_GAPS };
        let mut answer = Answer {
            query: text.trim().to_owned(),
            total: query.total(),
            weak: !ranked.is_empty() && (coverage < enough || !query.missing_phrases.is_empty()),
            coverage,
            missing,
            repaired: query.keys.iter().filter_map(|key| Some((key.typed.clone(), key.repaired_to.clone()?))).collect(),
            hits: Vec::new(),
            events: Vec::new(),
            shown_above: 0,
            names_query: room.names_query,
            has_words: !query.keys.is_empty(),
        };
        let mut for_events = if ranked.is_empty() { room.bytes.saturating_sub(200) } else { room.bytes / 2 };
        for event in events {
            let Some(left) = for_events.checked_sub(event.len() + 1) else { continue };
            for_events = left;
            answer.events.push(event);
        }
        if !answer.events.is_empty() {
            // Those words may well be in the events.
            answer.missing.clear();
        }
        let best = ranked.first().map_or(0.0, |hit| hit.score);
        let mut texts = HashSet::new();
        ranked.retain(|hit| {
            (self.request.limit.is_some() || hit.score >= WORTH_SHOWING * coverage * best)
                && texts.insert(hit.chunk.text.trim().to_owned())
        });
        let (bytes, most) = match self.request.limit {
            Some(limit) => (SURE_BYTES.max(limit * HIT_BYTES), limit),
            None if !answer.weak && is_unsure(&ranked) => (UNSURE_BYTES, 12),
            None => (SURE_BYTES, 5),
        };
        // The first line grows a little as hits are counted into it.
        let bytes = bytes + answer.events.iter().map(String::len).sum::<usize>();
        let left = bytes.min(room.bytes).saturating_sub(answer.to_string().len() + 24);
        self.fill(&mut answer, &query, &ranked, left, most);
        if self.request.sort == Sort::Timeline {
            answer
                .hits
                .sort_by(|a, b| (a.stored_at, &a.source, a.first_line).cmp(&(b.stored_at, &b.source, b.first_line)));
        }
        Ok(answer)
    }

    /// Each hit gets twice an even share of what is left, as far as that leaves enough for those after it.
    fn fill(&mut self, answer: &mut Answer, query: &Query, ranked: &[Ranked], mut left: usize, most: usize) {
        for (index, ranked_hit) in ranked.iter().enumerate() {
            let to_show = (most - answer.hits.len() - answer.shown_above).min(ranked.len() - index);
            let Some(source) = Some(&*ranked_hit.source).filter(|_| to_show > 0) else { break };
            if self.request.limit.is_none() && index > 0 && left < LEAST_HIT_BYTES / 2 {
                break;
            }
            let to_show =
                if self.request.limit.is_some() { to_show } else { to_show.min(left / LEAST_HIT_BYTES).max(1) };
            let spare = left.saturating_sub((to_show - 1) * LEAST_HIT_BYTES);
            let wanted = (2 * left / (to_show + 1)).max(if index == 0 { BEST_HIT_BYTES.min(left * 2 / 3) } else { 0 });
            let room = wanted.min(if self.request.limit.is_some() { spare } else { left }).max(left / to_show);
            let mut hit = self.empty_hit(source, ranked_hit);
            let room = room.saturating_sub(hit.to_string().len() + 4);
            let Some(passage) = passage::cut(query, ranked_hit, source.format, room, index == 0) else { continue };
            let lines = self.shown.entry(ranked_hit.chunk.id).or_default();
            let (new, all) = passage.text.lines().fold((0, 0), |(new, all), line| {
                (new + if lines.contains(line) { 0 } else { line.len() }, all + line.len())
            });
            if new * 4 < all {
                answer.shown_above += 1;
            } else if self.passages.insert(identity(&hit.title, &passage.text)) {
                lines.extend(passage.text.lines().map(str::to_owned));
                if source.format == Format::Code && passage.text.contains(&hit.title) {
                    hit.title.clear();
                }
                (hit.text, hit.first_line, hit.last_line) = (passage.text, passage.first_line, passage.last_line);
                left = left.saturating_sub(hit.to_string().len());
                answer.hits.push(hit);
            }
        }
    }

    fn empty_hit(&self, source: &Source, ranked: &Ranked) -> Hit {
        let time =
            jiff::Timestamp::from_millisecond(source.stored_at).ok().filter(|_| self.request.sort == Sort::Timeline);
        let time = time.map(|time| time.strftime(" at %Y-%m-%d %H:%M UTC").to_string()).unwrap_or_default();
        // The two innermost headings say where a passage is.
        let title = &ranked.chunk.title;
        let title = title.rmatch_indices(" > ").nth(1).map_or(title.as_str(), |(at, mark)| &title[at + mark.len()..]);
        let last_line = ranked.chunk.line + ranked.chunk.text.lines().count() as u64;
        Hit {
            source: source.label.clone(),
            first_line: last_line,
            last_line,
            title: if source.label.ends_with(title) { String::new() } else { title.to_owned() },
            text: String::new(),
            stored_at: source.stored_at,
            marks: time + &outside_mark(source),
        }
    }
}

/// A few words may mean different things under different titles. A longer passage is the same wherever it stands.
fn identity(title: &str, passage: &str) -> String {
    if passage.len() < 80 { format!("{title}\n{passage}") } else { passage.to_owned() }
}

/// Whether the answer may well be below the first few hits.
fn is_unsure(ranked: &[Ranked]) -> bool {
    matches!(ranked, [best, _, third, ..] if third.score > CLOSE_RIVAL * best.score)
}

impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.names_query {
            writeln!(out, "## {}", one_line(&self.query, 100))?;
        }
        match self.total {
            0 if !self.events.is_empty() => write!(out, "{}", counted(self.events.len() as u64, "matching event"))?,
            0 if self.has_words => write!(out, "no results")?,
            0 => write!(out, "no results: only words are indexed; ctx_read with `pattern` finds symbols")?,
            total => {
                let weak = if self.weak { "weak match: " } else { "" };
                write!(out, "{weak}{} of {}", self.hits.len(), counted(total, "matching passage"))?;
            }
        }
        if self.shown_above > 0 {
            write!(out, ", {} shown above", self.shown_above)?;
        }
        if !self.repaired.is_empty() {
            let changes: Vec<_> = self.repaired.iter().map(|(typed, meant)| format!("{meant} for {typed}")).collect();
            write!(out, "; searched {}", clip(&changes.join(", "), 200))?;
        }
        if !self.missing.is_empty() {
            write!(out, "; found nowhere: {}", clip(&self.missing.join(", "), 120))?;
        }
        if !self.events.is_empty() {
            write!(out, "\n--- {}\n{}", EVENTS_LABEL, self.events.join("\n"))?;
        }
        self.hits.iter().try_for_each(|hit| hit.fmt(out))
    }
}

impl fmt::Display for Hit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "\n--- {} lines {}-{}{}",
            clip(&self.source, LABEL_BYTES),
            self.first_line,
            self.last_line,
            self.marks
        )?;
        if !self.title.is_empty() {
            write!(out, ": {}", clip(&self.title, 140))?;
        }
        write!(out, "\n{}", self.text)
    }
}
