//! The sources that may be served now, and choosing among them by label.
//!
//! Everything that shows stored text starts here, so a file that the policy has hidden since it was indexed appears in
//! no hit, list or total.

use anyhow::bail;

use super::Call;
use super::index::refresh;
use super::upkeep::retention;
use crate::knowledge::store::{LABEL_BYTES, Origin, Source, State};
use crate::output::clip;
use ctxbox_policy::Policy;
use ctxbox_sandbox::paths::real_path;

const LABELS_SUGGESTED: usize = 12;

pub struct Catalog<'a> {
    call: &'a Call,
    /// Oldest first, with those whose text is gone.
    sources: Vec<Source>,
}

impl<'a> Catalog<'a> {
    pub fn load(call: &'a Call) -> anyhow::Result<Self> {
        let policy = call.workspace.policy()?;
        let deadline = retention(&policy).deadline();
        let mut sources = call.workspace.store()?.sources()?;
        sources.retain(|source| match &source.origin {
            Origin::File { path, .. } => policy.check_read(path).is_ok(),
            Origin::Run => !is_from_denied_file(call, &policy, &source.label),
            _ => true,
        });
        for source in sources.iter_mut().filter(|source| source.has_text() && source.updated_at < deadline) {
            source.state = State::Expired;
        }
        Ok(Self { call, sources })
    }

    /// Every source with text, with files as they are now.
    pub fn all(&self) -> anyhow::Result<Vec<Source>> {
        refresh(self.call, self.sources.iter().filter(|source| source.has_text()))
    }

    pub fn labelled(&self, labels: &[String]) -> anyhow::Result<Vec<Source>> {
        refresh(self.call, self.sources.iter().filter(|source| source.has_text() && labels.contains(&source.label)))
    }

    pub fn has(&self, filter: &str) -> bool {
        !matching(self.call, &self.sources, filter).is_empty()
    }

    /// As [`Self::named`], and also the further pages that were fetched under that label, as `LABEL::URL`. A filter
    /// that names nothing is tried as one of context-mode's labels.
    pub fn to_search(&self, filter: &str) -> anyhow::Result<Vec<Source>> {
        if !self.has(filter) {
            let meant = self.sources.iter().filter(|source| source.has_text() && is_context_mode_label(filter, source));
            let meant = refresh(self.call, meant)?;
            if !meant.is_empty() {
                return Ok(meant);
            }
        }
        let mut found = self.named(filter)?;
        let is_further = |source: &&Source| {
            source.has_text()
                && source.label.strip_prefix(filter).is_some_and(|rest| rest.starts_with("::"))
                && found.iter().all(|found| found.id != source.id)
        };
        let further: Vec<_> = self.sources.iter().filter(is_further).cloned().collect();
        found.extend(further);
        Ok(found)
    }

    /// The sources that `filter` names, with files as they are now. Finding none is an error that says why.
    pub fn named(&self, filter: &str) -> anyhow::Result<Vec<Source>> {
        let matches = matching(self.call, &self.sources, filter);
        let found = refresh(self.call, matches.iter().copied().filter(|source| source.has_text()))?;
        if !found.is_empty() {
            return Ok(found);
        }
        let limits = &self.call.workspace.policy()?.store;
        match matches.last().map(|source| (&source.label, source.state)) {
            Some((label, State::Expired)) => bail!(
                "source {label} expired after {} days (store.retention_days); run, fetch or index it again",
                limits.retention_days
            ),
            Some((label, State::Evicted)) => bail!(
                "source {label} expired early, to keep the store within {} MB (store.max_mb); run, fetch or index it again",
                limits.max_mb
            ),
            Some((label, _)) => bail!("source {label} was a file that is gone or can no longer be read"),
            None => bail!("no source matches {:?}. {}", clip(filter, 200), known(self.call, &self.all()?)),
        }
    }
}

/// Whether this labels the output of `ctx_execute_file` on a path that a deny rule now covers.
fn is_from_denied_file(call: &Call, policy: &Policy, label: &str) -> bool {
    let Some((typed, _)) = label.strip_prefix("file:").and_then(|rest| rest.rsplit_once(':')) else { return false };
    // A label has underscores for spaces.
    policy.has_deny_rules()
        && [typed, &typed.replace('_', " ")].into_iter().any(|typed| {
            let path = call.workspace.host.expand(typed, &call.workspace.project.root);
            policy.rule_against_reading(&path).or_else(|| policy.rule_against_reading(&real_path(&path))).is_some()
        })
}

/// Whether context-mode would have stored this source under `filter`. A label here does not say how its run ended, so
/// one that ends in `:error` stands for every run of its kind.
fn is_context_mode_label(filter: &str, source: &Source) -> bool {
    let stem = source.label.rsplit_once(':').map_or("", |(stem, _)| stem);
    match &source.origin {
        Origin::Run => {
            let wanted = filter.strip_suffix(":error").unwrap_or(filter).replace(' ', "_");
            let mut in_batch = wanted.strip_prefix("batch:").unwrap_or(&wanted).split(',');
            stem == wanted || in_batch.any(|name| stem.strip_prefix("batch:") == Some(name))
        }
        Origin::Text => filter == "untitled" && stem == "text",
        Origin::File { path, .. } => {
            filter.strip_prefix("project:").is_some_and(|folder| path.iter().any(|part| part == folder))
        }
        Origin::Url { url } => filter == format!("{}::{url}", source.label),
    }
}

/// The sources with exactly this label or path, or else all whose label or path contains it.
pub fn matching<'a>(call: &Call, sources: &'a [Source], filter: &str) -> Vec<&'a Source> {
    // Labels hold a project's files by their relative paths.
    let filter = filter.trim().replacen(&format!("{}/", call.workspace.project.root.display()), "", 1);
    let filter = filter.strip_prefix("./").unwrap_or(&filter);
    let path = |source: &'a Source| match &source.origin {
        Origin::File { path, .. } => path.strip_prefix(&call.workspace.project.root).unwrap_or(path).to_str(),
        Origin::Url { url } => Some(url.as_str()),
        _ => None,
    };
    let lower = filter.to_lowercase();
    // `execute:shell:1` must never stand for `execute:shell:12`.
    let is_numbered = filter.rsplit_once(':').is_some_and(|(_, end)| end.parse::<u64>().is_ok());
    let contains = |name: &str| {
        let name = name.to_lowercase();
        let whole_number = |at: usize| !name[at + lower.len()..].starts_with(|next: char| next.is_ascii_digit());
        name.match_indices(&lower).any(|(at, _)| !is_numbered || whole_number(at))
    };
    let by_label = |source: &'a Source| source.label == filter;
    let by_path = |source: &'a Source| path(source) == Some(filter);
    let by_part = |source: &'a Source| contains(&source.label) || path(source).is_some_and(contains);
    let tests: [&dyn Fn(&'a Source) -> bool; 3] = [&by_label, &by_path, &by_part];
    let mut found = tests.iter().map(|test| sources.iter().filter(|source| test(source)).collect::<Vec<_>>());
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

/// A sentence that lists the newest labels.
pub fn known(call: &Call, sources: &[Source]) -> String {
    if sources.is_empty() {
        return format!("Nothing is stored yet for the project {}.", call.workspace.project.root.display());
    }
    let labels: Vec<_> = sources.iter().rev().take(LABELS_SUGGESTED).map(|source| clip(&source.label, 120)).collect();
    match sources.len() - labels.len() {
        0 => format!("Sources: {}", labels.join(", ")),
        more => format!("Sources: {} and {more} more", labels.join(", ")),
    }
}

/// The words that go with fetched text wherever it is shown.
pub fn outside_mark(source: &Source) -> String {
    match &source.origin {
        Origin::Url { url } if source.label.ends_with(url) && source.label.len() <= LABEL_BYTES => {
            " (outside content)".to_owned()
        }
        Origin::Url { url } => format!(" (outside content from {})", clip(url, 200)),
        _ => String::new(),
    }
}
