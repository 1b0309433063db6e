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
    let library = &call.library()?;
    let catalog = Catalog::load(library)?;
    let (sources, events) = match request.source.as_deref().map(str::trim) {
        None if request.has_code == Some(true) => (catalog.all()?, Events::No),
        None if request.sort == Sort::Timeline => (catalog.all()?, Events::AskedFor),
        None => (catalog.all()?, Events::Too),
        Some(filter) => match catalog.to_search(filter) {
            Err(_) if EVENTS_LABEL.contains(filter) => (Vec::new(), Events::AskedFor),
            // In a timeline, context-mode takes `source` for a kind of event.
            Err(_) if request.sort == Sort::Timeline && !catalog.has(filter) => (Vec::new(), Events::AskedFor),
            named => (named?, Events::No),
        },
    };
    let events = &|query: &str| events.matching(call, request, query);
    search(library, request, Within { sources, are_named: request.source.is_some(), events }, request.budget())
}

/// Answers for a batch or a fetch, in at most `budget` bytes: from the sources with exactly these labels, or from all.
pub fn answer(call: &Call, queries: &[String], sources: Option<&[String]>, budget: usize) -> anyhow::Result<String> {
    let library = &call.library()?;
    let catalog = Catalog::load(library)?;
    let chosen = sources.map_or_else(|| catalog.all(), |labels| catalog.labelled(labels))?;
    let within = Within { sources: chosen, are_named: sources.is_some(), events: &|_| Ok(Vec::new()) };
    let request = Request { queries: queries.to_vec(), ..Request::default() };
    Ok(clip(&search(library, &request, within, budget)?.render(), budget).into_owned())
}
