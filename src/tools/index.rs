//! `ctx_index`: storing a text, a file or a folder so that it can be searched.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};

use super::{Call, Reply, Usage, upkeep};
use crate::knowledge::Library;
pub use crate::knowledge::index::Filters;
use crate::knowledge::index::{Indexed, NOT_UTF8, Stored, copy_text, store_file, store_folder};
use crate::knowledge::store::{Format, LABEL_BYTES, Label, NewSource, Origin, Source};
use crate::output::Digester;
use ctxbox_policy::{OpenError, Opened, Policy};

/// Enough for the size and the first titles.
const VIEW_BYTES: usize = 700;

#[derive(Debug, Default)]
pub struct Request {
    /// Wins over `path`, unless that is a folder.
    pub content: Option<String>,
    pub path: Option<PathBuf>,
    pub source: Option<String>,
    pub filters: Filters,
    /// The process outlives its reply, so the terms can be indexed while the reply is still being written.
    pub is_served: bool,
}

/// The text is safe on disk when this returns. Its terms are indexed afterwards, and a search waits for that.
pub fn run(call: &Call, request: Request) -> anyhow::Result<Reply> {
    let label = request.source.as_deref().map(str::trim).filter(|label| !label.is_empty());
    let is_label = |label: &str| label.len() <= LABEL_BYTES && !label.contains(char::is_control);
    ensure!(label.is_none_or(is_label), "`source` must be one line of at most {LABEL_BYTES} bytes");
    call.with_store_notice(|| {
        let library = &call.library()?;
        match (request.path.as_deref().map(|path| open(&library.policy, path)), &request.content) {
            (Some(Ok(folder)), _) if folder.is_dir => {
                let Indexed { summary, labels, refused } = store_folder(library, folder, label, &request.filters)?;
                let usage = Usage { sources: labels, refusals: refused, ..Usage::default() };
                Ok(Reply { usage, ..Reply::success(summary) })
            }
            (_, Some(content)) => index_content(library, content, label),
            (Some(opened), None) => {
                let opened = opened?;
                let name = library.relative(&opened.path);
                let mut digester = Digester::new(None, Some(&name));
                let stored = store_file(library, opened, label.unwrap_or(&name), library.session, Some(&mut digester))?;
                if request.is_served {
                    upkeep::after_storing(call);
                }
                match stored {
                    Stored::Text(source) => Ok(describe(source, &digester)),
                    Stored::Garbled(source) => {
                        let reply = describe(source, &digester);
                        Ok(Reply { text: format!("{}\n{name} is {NOT_UTF8}.", reply.text.trim_end()), ..reply })
                    }
                    Stored::Binary(kind) => {
                        bail!("{name} is not text ({kind}); use ctx_execute to unpack it or convert it to UTF-8")
                    }
                }
            }
            (None, None) => bail!("give `content` (text that is not blank) or `path` (a file or folder)"),
        }
    })
}

/// A path in `/tmp` usually means the session's own, which no grant would open.
fn open(policy: &Policy, path: &Path) -> Result<Opened, OpenError> {
    policy.open(path).map_err(|error| match error {
        OpenError::Refused(mut refusal) if path.starts_with("/tmp") && policy.rule_against_reading(path).is_none() => {
            refusal.reason += ". If a run wrote it, it is in the session's own /tmp: `cat` it with ctx_execute instead";
            refusal.into()
        }
        other => other,
    })
}

fn index_content(library: &Library, content: &str, label: Option<&str>) -> anyhow::Result<Reply> {
    let is_json = || serde_json::from_str::<serde::de::IgnoredAny>(content).is_ok();
    let (format, name) = match (Format::of_file(Path::new(label.unwrap_or_default())), label) {
        (Format::Lines, _) if is_json() => (Format::Json, Some("text.json")),
        (Format::Lines, label) if !label.is_some_and(|label| label.ends_with(".log")) => {
            (Format::Markdown, Some("text.md"))
        }
        named => named,
    };
    let label = label.map_or(Label::Unique("text".to_owned()), |label| Label::Exact(label.to_owned()));
    let new = NewSource { label, session: library.session.to_owned(), origin: Origin::Text, format };
    let mut digester = Digester::new(None, name);
    let source = copy_text(library, content.as_bytes(), new, Some(&mut digester))?;
    Ok(describe(source, &digester))
}

fn describe(source: Source, digester: &Digester) -> Reply {
    let heading = format!("Indexed source: {}", source.label);
    let mut reply = Reply::success(digester.render(&heading, false, heading.len() + VIEW_BYTES));
    reply.usage.sources.push(source.label);
    reply
}
