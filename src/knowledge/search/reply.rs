//! Answering all the queries of one call: each is ranked, the lists are fused, and each answer gets its room.

use tokio_util::sync::CancellationToken;

use super::answer::Answer;
use super::doubt::{self, Nearest};
use super::layout::{LEADING_HITS, Layout};
use super::query::Query;
use super::rank::{Ranked, rank};
use super::view::View;
use super::{Request, Sort, fusion};
use crate::knowledge::store::SqlResult;
use crate::output::terms::Analyzer;

/// An answer's size when one hit stands out, when it has rivals, and when it has many and the query is a question, whose
/// words may well not be those of its answer.
const SURE_BYTES: usize = 1950;
const UNSURE_BYTES: usize = 2950;
const QUESTION_BYTES: usize = 3980;
/// What each hit adds when `limit` asks for a number of them.
const HIT_BYTES: usize = 600;
/// An answer with less room than this spends none of it on the nearest words.
const NEAREST_FROM_BYTES: usize = 1000;
/// How many of FTS5's best are ranked again, besides twice the `limit`.
const CANDIDATES: usize = 60;
const LATEST_RUN_CANDIDATES: usize = 10;
/// The share of the best score that a rival needs, for keywords and for a question.
const CLOSE_RIVAL: f64 = 0.72;
const FAR_RIVAL: f64 = 0.55;
/// A query with more keys is a question, in whatever language.
const KEYWORDS: usize = 8;

/// One answer for each query, in `budget` bytes together. It stops early if cancelled.
pub fn answer_all(
    view: &View,
    request: &Request,
    events: &[Vec<String>],
    budget: usize,
    cancel: &CancellationToken,
) -> SqlResult<Vec<Answer>> {
    let mut analyzer = Analyzer::default();
    let queries = request.queries.iter().take_while(|_| !cancel.is_cancelled());
    let mut searches: Vec<_> =
        queries.map(|text| Search::run(text, view, request, &mut analyzer)).collect::<SqlResult<_>>()?;
    let lists: Vec<_> = searches.iter().map(|search| fusion::found(&search.ranked)).collect();
    searches.iter_mut().for_each(|search| fusion::fuse(&mut search.ranked, &lists));
    let leading =
        searches.iter().map(|search| search.ranked.iter().take(LEADING_HITS).map(|hit| hit.chunk.id).collect());
    let mut layout = Layout::new(request, leading.collect());
    let (count, mut left, mut answers) = (searches.len(), budget, Vec::new());
    for (index, Search { query, ranked, mut answer, bytes }) in searches.into_iter().enumerate() {
        let room = (left / (count - index)).saturating_sub(2);
        let mut found = events.get(index).cloned().unwrap_or_default();
        found.retain(|event| answers.iter().all(|earlier: &Answer| !earlier.events.contains(event)));
        add_events(&mut answer, found, if ranked.is_empty() { room.saturating_sub(200) } else { room / 2 });
        if answer.weak && room >= NEAREST_FROM_BYTES {
            answer.nearest = Nearest::to(&query, &ranked, view)?;
        }
        let bytes = room.min(bytes + answer.events.iter().map(String::len).sum::<usize>());
        // The first line grows a little as hits are counted into it.
        let for_hits = bytes.saturating_sub(answer.to_string().len() + 20);
        layout.fill(&mut answer, &query, &ranked, for_hits);
        if request.sort == Sort::Timeline {
            for hits in [&mut answer.hits, &mut answer.more] {
                hits.sort_by(|a, b| {
                    (a.stored_at, &a.source, a.first_line).cmp(&(b.stored_at, &b.source, b.first_line))
                });
            }
        }
        left = left.saturating_sub(answer.to_string().len() + 2);
        answers.push(answer);
    }
    Ok(answers)
}

struct Search {
    query: Query,
    ranked: Vec<Ranked>,
    /// With no hits yet.
    answer: Answer,
    /// The size that the answer deserves.
    bytes: usize,
}

impl Search {
    fn run(text: &str, view: &View, request: &Request, analyzer: &mut Analyzer) -> SqlResult<Self> {
        let mut query = Query::plan(text, view)?;
        let latest_run = view.newest.as_ref().filter(|source| source.is_run()).map(|source| source.id);
        let wanted = CANDIDATES + 2 * request.limit.unwrap_or(0);
        let mut ids = query.candidates(view, None, wanted)?;
        if latest_run.is_some() && query.total() > wanted as u64 {
            let mut more = query.candidates(view, latest_run, LATEST_RUN_CANDIDATES)?;
            more.retain(|id| !ids.contains(id));
            ids.extend(more);
        }
        let ranked = rank(&mut query, view.chunks(&ids)?, latest_run, analyzer);
        let answer = Answer {
            query: text.trim().to_owned(),
            total: query.total(),
            capped: query.is_capped(),
            weak: doubt::is_weak(&query, &ranked),
            coverage: doubt::coverage(&ranked),
            missing: query.missing(),
            repaired: query.keys.iter().filter_map(|key| Some((key.typed.clone(), key.repaired_to.clone()?))).collect(),
            names_query: request.queries.len() > 1,
            has_words: !query.keys.is_empty(),
            ..Answer::default()
        };
        let scores_over =
            |place: usize, share: f64| ranked.get(place).is_some_and(|hit| hit.score > share * ranked[0].score);
        let is_question = query.is_sentence || query.keys.len() > KEYWORDS;
        let bytes = match request.limit {
            Some(limit) => SURE_BYTES.max(limit * HIT_BYTES),
            None if is_question && !answer.weak && scores_over(4, FAR_RIVAL) => QUESTION_BYTES,
            // These scripts take three bytes for each character.
            None if query.is_unspaced() && !answer.weak && scores_over(2, FAR_RIVAL) => QUESTION_BYTES,
            None if answer.weak || scores_over(2, CLOSE_RIVAL) => UNSURE_BYTES,
            None if is_question && scores_over(2, FAR_RIVAL) => UNSURE_BYTES,
            None => SURE_BYTES,
        };
        Ok(Self { query, ranked, answer, bytes })
    }
}

fn add_events(answer: &mut Answer, events: Vec<String>, mut room: usize) {
    for event in events {
        let Some(left) = room.checked_sub(event.len() + 1) else { continue };
        room = left;
        answer.events.push(event);
    }
    if !answer.events.is_empty() {
        // Those words may well be in the events.
        answer.missing.clear();
    }
}
