//! Takes one page from the cache, or from the network into the store.

use std::sync::Arc;
use std::time::Duration;

use super::label::{self, Page};
use crate::knowledge::chunk::Format;
use crate::knowledge::convert::{self, Document, Kind};
use crate::knowledge::store::{self, Label, NewSource, Origin, Source, Store};
use crate::output::{Redactor, Sanitizer, clip, single_spaced};
use ctxbox_egress::download::{Download, DownloadError, Downloader};
use ctxbox_egress::rule::{ConnectError, Refusal};

const DOWNLOAD_TIME: Duration = Duration::from_secs(30);
const ERROR_TEXT_BYTES: usize = 300;

pub struct Loader {
    pub downloader: Downloader,
    pub store: Store,
    pub redactor: Redactor,
    pub session: String,
    pub ttl: Duration,
}

pub struct Outcome {
    /// The URL that was asked for.
    pub shown: String,
    pub result: Result<Loaded, Failure>,
}

pub struct Loaded {
    pub source: Source,
    /// `None` if it came from the cache.
    pub fetched: Option<Fetched>,
}

pub struct Fetched {
    pub kind: Kind,
    /// Where the redirects led.
    pub shown: String,
}

pub enum Failure {
    Refused(Refusal),
    Other(String),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        match error.into().downcast() {
            Ok(DownloadError::Connect(ConnectError::Refused(refusal))) => Self::Refused(refusal),
            Ok(other) => Self::Other(other.to_string()),
            Err(other) => Self::Other(format!("{other:#}")),
        }
    }
}

impl Loader {
    pub async fn load(self: Arc<Self>, page: Page) -> Outcome {
        let shown = page.shown.clone();
        let result = self.clone().try_load(page).await.map_err(|failure| match failure {
            Failure::Other(text) => Failure::Other(self.one_line(&text)),
            Failure::Refused(refusal) => {
                Failure::Refused(Refusal::new(self.one_line(&refusal.subject), self.one_line(&refusal.why)))
            }
        });
        Outcome { shown, result }
    }

    async fn try_load(self: Arc<Self>, page: Page) -> Result<Loaded, Failure> {
        let admitted = self.downloader.admit(&page.url).await?;
        let is_fresh = |source: &Source| {
            u64::try_from(store::now() - source.stored_at).is_ok_and(|age| Duration::from_millis(age) < self.ttl)
        };
        if let Some(source) = page.stored.clone().filter(|source| is_fresh(source) && !admitted.is_sessions_own()) {
            return Ok(Loaded { source, fetched: None });
        }
        let Download { url, status, content_type, retry_after, body } =
            self.downloader.get(admitted, DOWNLOAD_TIME).await?;
        let document = convert::convert(&url, content_type.as_deref(), body).await;
        if !status.is_success() {
            let wait = retry_after.map(|wait| format!(" (Retry-After: {wait})")).unwrap_or_default();
            let text = document.map(|document| document.text).unwrap_or_default();
            let separator = if text.trim().is_empty() { "" } else { "; the server says: " };
            return Err(Failure::Other(format!("HTTP {status}{wait}{separator}{text}")));
        }
        let document = document?;
        if document.text.trim().is_empty() {
            let hint = if document.kind == Kind::Html { "; it may need JavaScript, which is not run" } else { "" };
            return Err(Failure::Other(format!("HTTP {status}, but the page has no text{hint}")));
        }
        let fetched = Some(Fetched { kind: document.kind, shown: label::shown(url.as_str(), &self.redactor) });
        let source = tokio::task::spawn_blocking(move || self.keep(page, &document)).await??;
        Ok(Loaded { source, fetched })
    }

    fn keep(&self, page: Page, document: &Document) -> anyhow::Result<Source> {
        let format = match document.kind {
            Kind::Html | Kind::Pdf | Kind::Markdown => Format::Markdown,
            Kind::Json => Format::Json,
            Kind::Plain => Format::of_file(page.url.split(['?', '#']).next().unwrap_or_default().as_ref()),
        };
        let (label, origin) = (Label::Exact(page.label), Origin::Url { url: page.shown });
        let mut writer = self.store.create(NewSource { label, session: self.session.clone(), origin, format })?;
        let sanitizer = Sanitizer::for_files(self.redactor.clone());
        sanitizer.stream(document.text.as_bytes(), |text| anyhow::Ok(writer.append(text)?))?;
        Ok(writer.finish()?)
    }

    /// Much of an error's text is the server's, so it is cleaned and redacted like a page.
    fn one_line(&self, text: &str) -> String {
        let clean = Sanitizer::for_files(self.redactor.clone()).clean(text);
        clip(&single_spaced(&clean), ERROR_TEXT_BYTES).into_owned()
    }
}
