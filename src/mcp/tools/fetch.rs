//! The fetch tool.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Effect, Tool, strings};
use crate::mcp::arguments::Arguments;
use crate::tools::fetch::{self, DEFAULT_CONCURRENCY, DEFAULT_TTL, MAX_CONCURRENCY, Request, Wanted};
use crate::tools::{Call, Reply};

pub const TOOLS: &[Tool] = &[Tool {
    name: "ctx_fetch_and_index",
    description: "Download a URL (HTML, JSON, text, PDF), store its text as `source` and answer `queries` from it. \
                  `requests` takes several. Cached for `ttl` ms (24 h) unless `force`.",
    effect: Effect::Stores,
    properties: || {
        let page = json!({"url": {"type": "string"}, "source": {"type": "string"}});
        json!({
            "url": {"type": "string"},
            "source": {"type": "string"},
            "queries": strings(),
            "requests": {"type": "array", "items": {"type": "object", "properties": page}},
            "force": {"type": "boolean"},
            "ttl": {"type": "integer"},
        })
    },
    required: &[],
    call,
}];

fn call(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    let mut pages = arguments.list("requests", "a list of {url, source}", wanted)?.unwrap_or_default();
    if pages.is_empty() {
        let url =
            arguments.string("url")?.ok_or_else(|| arguments.wrong("url", "a URL, unless `requests` is given"))?;
        pages.push(Wanted { url, source: arguments.string("source")? });
    }
    let ttl = arguments.integer("ttl", 0..=u64::MAX)?.map_or(DEFAULT_TTL, Duration::from_millis);
    let concurrency = arguments.integer("concurrency", 1..=MAX_CONCURRENCY as u64)?;
    let request = Request {
        pages,
        queries: [arguments.strings("queries")?, arguments.strings("query")?].concat(),
        ttl: if arguments.boolean("force")? == Some(true) { Duration::ZERO } else { ttl },
        concurrency: concurrency.map_or(DEFAULT_CONCURRENCY, |count| count as usize),
    };
    fetch::run(call, request)
}

fn wanted(item: &Value) -> Option<Wanted> {
    let source = item["source"].as_str().filter(|source| !source.trim().is_empty());
    Some(Wanted { url: item.as_str().or(item["url"].as_str())?.to_owned(), source: source.map(str::to_owned) })
}
