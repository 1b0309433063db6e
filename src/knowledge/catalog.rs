//! The sources that may be served now, and choosing among them by label.
//!
//! Everything that shows stored text starts here, so a file that the policy has hidden since it was indexed appears in
//! no hit, list or total.

use anyhow::bail;

use super::Library;
use super::index::refresh;
use crate::knowledge::store::{LABEL_BYTES, Origin, Retention, Source, State};
use crate::output::clip;

const LABELS_SUGGESTED: usize = 12;

pub struct Catalog<'a> {
    library: &'a Library<'a>,
    /// Oldest first, with those whose text is gone.
    sources: Vec<Source>,
}

impl<'a> Catalog<'a> {
    pub fn load(library: &'a Library) -> anyhow::Result<Self> {
        Ok(Self::of(library, library.store.sources()?))
    }

    /// Only the sources with exactly these labels.
    pub fn labelled(library: &'a Library, labels: &[String]) -> anyhow::Result<Self> {
        let sources = labels.iter().filter_map(|label| library.store.source(label).transpose());
        Ok(Self::of(library, sources.collect::<Result<_, _>>()?))
    }

    /// Enough to choose by `filter`. An exact label spares reading the rest.
    pub fn for_filter(library: &'a Library, filter: &str) -> anyhow::Result<Self> {
        let Some(exact) = library.store.source(filter)?.filter(|source| library.may_serve(source)) else {
            return Self::load(library);
        };
        Ok(Self::of(library, [vec![exact], library.store.sources_starting(&format!("{filter}::"))?].concat()))
    }

    fn of(library: &'a Library, mut sources: Vec<Source>) -> Self {
        let deadline = Retention::of(&library.policy).deadline();
        sources.retain(|source| library.may_serve(source));
        for source in sources.iter_mut().filter(|source| source.has_text() && source.updated_at < deadline) {
            source.state = State::Expired;
        }
        Self { library, sources }
    }

    /// Every source with text, with files as they are now.
    pub fn all(&self) -> anyhow::Result<Vec<Source>> {
        refresh(self.library, self.sources.iter().filter(|source| source.has_text()))
    }

    /// Whether [`Self::to_search`] has anything to go on.
    pub fn knows(&self, filter: &str) -> bool {
        self.has(filter) || self.sources.iter().any(|source| source.has_text() && is_context_mode_label(filter, source))
    }

    fn has(&self, filter: &str) -> bool {
        !matching(self.library, &self.sources, filter).is_empty()
    }

    /// As [`Self::named`], and also the further pages that were fetched under that label, as `LABEL::URL`. A filter
    /// that names nothing is tried as one of context-mode's labels.
    pub fn to_search(&self, filter: &str) -> anyhow::Result<Vec<Source>> {
        if !self.has(filter) {
            let meant = self.sources.iter().filter(|source| source.has_text() && is_context_mode_label(filter, source));
            let meant = refresh(self.library, meant)?;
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
        let matches = matching(self.library, &self.sources, filter);
        let found = refresh(self.library, matches.iter().copied().filter(|source| source.has_text()))?;
        if !found.is_empty() {
            return Ok(found);
        }
        let limits = &self.library.policy.store;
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
            None => bail!("no source matches {:?}. {}", clip(filter, 200), known(self.library, &self.all()?)),
        }
    }
}

/// Whether context-mode would have stored this source under `filter`. A label here does not say how its run ended, so
/// one that ends in `:error` stands for every run of its kind.
fn is_context_mode_label(filter: &str, source: &Source) -> bool {
    let has_stem = |stem: &str| source.label == format!("{stem}:{}", source.id);
    match &source.origin {
        Origin::Run(_) => {
            let wanted = filter.strip_suffix(":error").unwrap_or(filter).replace(' ', "_");
            let mut in_batch = wanted.strip_prefix("batch:").unwrap_or(&wanted).split(',');
            has_stem(&wanted) || in_batch.any(|name| has_stem(&format!("batch:{name}")))
        }
        Origin::Text => filter == "untitled" && has_stem("text"),
        Origin::File { path, .. } => {
            filter.strip_prefix("project:").is_some_and(|folder| path.iter().any(|part| part == folder))
        }
        Origin::Url { url } => filter == format!("{}::{url}", source.label),
    }
}

/// The sources with exactly this label or path, or else all whose label or path contains it.
pub fn matching<'a>(library: &Library, sources: &'a [Source], filter: &str) -> Vec<&'a Source> {
    // Labels hold a project's files by their relative paths.
    let filter = filter.trim().replacen(&format!("{}/", library.root.display()), "", 1);
    let filter = filter.strip_prefix("./").unwrap_or(&filter);
    let path = |source: &'a Source| match &source.origin {
        Origin::File { path, .. } => path.strip_prefix(library.root).unwrap_or(path).to_str(),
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
pub fn known(library: &Library, sources: &[Source]) -> String {
    if sources.is_empty() {
        return format!("Nothing is stored yet for the project {}.", library.root.display());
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
