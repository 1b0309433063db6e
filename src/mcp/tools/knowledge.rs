//! Tools that store, search and read text.

use serde_json::{Value, json};

use super::{Effect, Tool, strings};
use crate::mcp::arguments::Arguments;
use crate::tools::{Call, Reply, image, index, read, search};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "ctx_index",
        description: "Store text, a file or a folder for ctx_search without reading it. Prefer path. Files stay fresh.",
        effect: Effect::Stores,
        properties: || {
            json!({
                "path": {"type": "string"},
                "content": {"type": "string"},
                "source": {"type": "string", "description": "Label; reusing one replaces it"},
                "include": strings(),
                "exclude": strings(),
                "maxDepth": {"type": "integer", "default": 5},
                "maxFiles": {"type": "integer", "default": 200},
                "respectGitignore": {"type": "boolean"},
                "followSymlinks": {"type": "boolean"},
            })
        },
        required: &[],
        call: call_index,
    },
    Tool {
        name: "ctx_search",
        description: "Find passages in stored output, files, pages and session events. Put all questions in one call. \
                      \"Quotes\" require a phrase.",
        effect: Effect::ReadsOnly,
        properties: || {
            json!({
                "queries": strings(),
                "source": {"type": "string", "description": "Label, or part of one"},
                "limit": {"type": "integer", "description": "Hits per query"},
                "contentType": {"type": "string", "enum": ["code", "prose"]},
                "sort": {"type": "string", "enum": ["relevance", "timeline"]},
            })
        },
        required: &["queries"],
        call: call_search,
    },
    Tool {
        name: "ctx_read",
        description: "Read a stored source exactly, or count and list its matching lines. No arguments: list sources.",
        effect: Effect::ReadsOnly,
        properties: || {
            json!({
                "source": {"type": "string"},
                "lines": {"type": "string", "description": "\"120-180\", or \"-20\" for the last 20"},
                "pattern": {"type": "string", "description": "Regex; (?i) ignores case"},
                "path": {"type": "string", "description": "An image to look at, such as a plot in /tmp"},
            })
        },
        required: &[],
        call: call_read,
    },
];

fn call_index(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    let usual = index::Filters::default();
    let filters = index::Filters {
        include: arguments.strings("include")?,
        exclude: arguments.strings("exclude")?,
        extensions: arguments.strings("extensions")?,
        max_depth: arguments.integer("maxDepth", 0..=u64::MAX)?.unwrap_or(usual.max_depth),
        max_files: arguments.integer("maxFiles", 1..=u64::MAX)?.unwrap_or(usual.max_files),
        respect_gitignore: arguments.boolean("respectGitignore")?.unwrap_or(usual.respect_gitignore),
        follow_symlinks: arguments.boolean("followSymlinks")?.unwrap_or(usual.follow_symlinks),
    };
    let (content, path) = (arguments.string("content")?, arguments.string("path")?.map(Into::into));
    index::run(call, index::Request { content, path, source: arguments.string("source")?, filters, is_served: true })
}

fn call_search(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    let queries = [arguments.strings("queries")?, arguments.strings("query")?].concat();
    if queries.is_empty() {
        return Err(arguments.wrong("queries", "a list of one or more searches").into());
    }
    let sorts = [("relevance", search::Sort::Relevance), ("timeline", search::Sort::Timeline)];
    // Clients send 0 for "not set".
    let limit = arguments.integer("limit", 0..=u64::MAX)?.filter(|limit| *limit > 0);
    let request = search::Request {
        queries,
        limit: limit.map(|limit| limit.min(search::MOST_HITS) as usize),
        source: arguments.string("source")?,
        has_code: arguments.choice("contentType", &[("code", true), ("prose", false)])?,
        sort: arguments.choice("sort", &sorts)?.unwrap_or_default(),
        project: arguments.string("project")?,
    };
    search::run(call, request)
}

fn call_read(call: &Call, arguments: &Arguments) -> anyhow::Result<Reply> {
    if let (Some(path), None) = (arguments.string("path")?, arguments.string("source")?) {
        return image::read(call, path.as_ref());
    }
    let lines = arguments.string("lines")?.map(|lines| lines.parse()).transpose()?;
    // Spaces alone are a pattern too.
    let spaces = arguments.get("pattern").and_then(Value::as_str).filter(|pattern| !pattern.is_empty());
    let pattern = arguments.string("pattern")?.or(spaces.map(str::to_owned));
    read::run(call, read::Request { source: arguments.string("source")?, lines, pattern, whole: false })
}
