//! `ctx_search`: the passages that answer a question, in a small reply.

mod events;
mod throttle;

use anyhow::ensure;

use self::events::Events;
use super::{Call, Reply};
use crate::knowledge::catalog::Catalog;
use crate::knowledge::search::{EVENTS_LABEL, Within, search};
pub use crate::knowledge::search::{MOST_HITS, Request, Results, Sort};
use crate::output::clip;
use ctxbox_sandbox::paths::real_path;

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
    request.check()?;
    let library = &call.library()?;
    let (within, events) = match request.source.as_deref().map(str::trim) {
        None if request.has_code == Some(true) => (Within::Everything, Events::No),
        None if request.sort == Sort::Timeline => (Within::Everything, Events::AskedFor),
        None => (Within::Everything, Events::Too),
        // In a timeline, context-mode takes `source` for a kind of event.
        Some(filter)
            if (EVENTS_LABEL.contains(filter) || request.sort == Sort::Timeline)
                && !Catalog::for_filter(library, filter)?.knows(filter) =>
        {
            (Within::Labels(&[]), Events::AskedFor)
        }
        Some(filter) => (Within::Filter(filter), Events::No),
    };
    let events = request.queries.iter().map(|query| events.matching(call, request, query));
    search(library, request, within, &events.collect::<anyhow::Result<Vec<_>>>()?, request.budget())
}

/// Answers for a batch or a fetch, in at most `budget` bytes: from the sources with exactly these labels, or from all.
pub fn answer(call: &Call, queries: &[String], sources: Option<&[String]>, budget: usize) -> anyhow::Result<String> {
    let within = sources.map_or(Within::Everything, Within::Labels);
    let request = Request { queries: queries.to_vec(), ..Request::default() };
    Ok(clip(&search(&call.library()?, &request, within, &[], budget)?.render(), budget).into_owned())
}
