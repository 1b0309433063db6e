//! Downloads pages, stores them and answers questions about them.
//!
//! The store is the cache: a page is fresh if its label holds the same URL and is younger than the call's `ttl`. The
//! policy is asked first, so a host that is no longer allowed is not served from there either. A page of the
//! session's own server changes with each edit, and is always fetched again.

mod label;
mod load;
mod reply;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, StreamExt, stream};

use super::{Call, Reply};
use crate::knowledge::store::LABEL_BYTES;
use ctxbox_egress::download::Downloader;
use ctxbox_egress::rule::Rule;
use ctxbox_egress::runtime;
use load::Loader;

pub const DEFAULT_TTL: Duration = Duration::from_secs(24 * 60 * 60);
pub const DEFAULT_CONCURRENCY: usize = 4;
pub const MAX_CONCURRENCY: usize = 8;
const MAX_PAGES: usize = 100;

#[derive(Debug, Clone)]
pub struct Wanted {
    pub url: String,
    /// The label to store it under, in place of the URL.
    pub source: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub pages: Vec<Wanted>,
    pub queries: Vec<String>,
    /// Zero skips the cache.
    pub ttl: Duration,
    pub concurrency: usize,
}

pub fn run(call: &Call, request: Request) -> anyhow::Result<Reply> {
    anyhow::ensure!(
        request.pages.len() <= MAX_PAGES,
        "one call fetches at most {MAX_PAGES} URLs, not {}",
        request.pages.len()
    );
    let mut labels = request.pages.iter().filter_map(|page| page.source.as_deref());
    anyhow::ensure!(labels.all(|label| label.len() <= LABEL_BYTES), "`source` may have at most {LABEL_BYTES} bytes");
    let (host, policy) = (&call.workspace.host, call.workspace.policy()?);
    let secrets = call.session.runner.egress.secrets(&policy);
    let loader = Arc::new(Loader {
        downloader: Downloader::new(Rule::for_fetch(&policy), host.clone(), &secrets, call.session.runner.network())?,
        store: call.workspace.store()?.clone(),
        redactor: crate::output::Redactor::new(secrets),
        session: call.session.id.clone(),
        ttl: request.ttl,
    });
    let pages = label::assign(&request.pages, &loader.store, &loader.redactor)?;
    let all = stream::iter(pages.into_iter().enumerate())
        .map(move |(place, page)| loader.clone().load(page).map(move |outcome| (place, outcome)))
        .buffer_unordered(request.concurrency.max(1))
        .collect::<BTreeMap<_, _>>();
    let outcomes = runtime::wait(call.cancel.clone().run_until_cancelled_owned(all))?.context("cancelled")?;
    reply::compose(call, &outcomes.into_values().collect::<Vec<_>>(), &request.queries)
}
