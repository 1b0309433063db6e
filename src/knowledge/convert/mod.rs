//! Turns a downloaded body into text.
//!
//! Text types are only decoded. HTML and PDF need parsers that a hostile file can send into deep recursion or a very
//! long loop, so those run in a [`child`] with no files, no network, and limits on time and memory.

mod child;
mod html;
mod markdown;
mod navigation;
mod pdf;
mod shape;
mod simplify;
mod survey;

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use regex::bytes::Regex;
use url::Url;

pub use child::{CHILD_MODE, child_main};

/// The HTML standard looks at 1,024 bytes, and browsers further.
const DECLARATION_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("{0} is not text; only HTML, Markdown, JSON, other text and PDF are stored")]
    Binary(String),
    #[error("cannot read this {0}: {1}")]
    Unreadable(&'static str, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Html,
    Pdf,
    Markdown,
    Json,
    Plain,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Html => "HTML",
            Self::Pdf => "PDF",
            Self::Markdown => "Markdown",
            Self::Json => "JSON",
            Self::Plain => "text",
        }
    }

    /// Trusts a specific media type. Servers of raw files call everything plain text or bytes, so then the URL decides.
    fn of(media: Option<&Mime>, url: &Url, body: &[u8]) -> Result<Self, ConvertError> {
        let essence = media.map_or("application/octet-stream", Mime::essence_str);
        let extension = url.path().rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        let starts_with = |prefix: &[u8]| {
            body.trim_ascii_start().get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        };
        let is_media = ["image/", "audio/", "video/", "font/"].iter().any(|family| essence.starts_with(family));
        let is_packed = ["zip", "gzip", "x-tar", "wasm"].iter().any(|name| essence.ends_with(&format!("/{name}")));
        let is_wide = declared_encoding(media).is_some_and(|encoding| encoding.output_encoding() != encoding)
            || Encoding::for_bom(body).is_some();
        Ok(match (essence, extension.as_deref()) {
            _ if body.starts_with(b"%PDF-") => Self::Pdf,
            ("application/pdf", _) => Self::Pdf,
            ("text/html" | "application/xhtml+xml", _) => Self::Html,
            _ if is_media && !essence.ends_with("+xml") || is_packed || !is_wide && crate::output::is_binary(body) => {
                return Err(ConvertError::Binary(essence.to_owned()));
            }
            _ if essence.ends_with("/json") || essence.ends_with("+json") => Self::Json,
            ("text/markdown" | "text/x-markdown", _) | (_, Some("md" | "mdx" | "markdown")) => Self::Markdown,
            (_, Some("json")) => Self::Json,
            ("application/octet-stream", _) if starts_with(b"<!doctype html") || starts_with(b"<html") => Self::Html,
            _ => Self::Plain,
        })
    }
}

#[derive(Debug)]
pub struct Document {
    /// What was downloaded. The text of HTML and PDF is Markdown.
    pub kind: Kind,
    pub text: String,
}

/// Must run on the network runtime.
pub async fn convert(url: &Url, content_type: Option<&str>, body: Vec<u8>) -> Result<Document, ConvertError> {
    let media = content_type.and_then(|value| value.parse().or_else(|_| bare_type(value).parse()).ok());
    let kind = Kind::of(media.as_ref(), url, &body)?;
    let converted = match kind {
        Kind::Pdf => child::run(child::Job::Pdf, body).await,
        Kind::Html => child::run(child::Job::Html(url.clone()), decode(kind, media.as_ref(), body).into_bytes()).await,
        Kind::Markdown | Kind::Json | Kind::Plain => Ok(decode(kind, media.as_ref(), body)),
    };
    Ok(Document { kind, text: converted.map_err(|why| ConvertError::Unreadable(kind.name(), why))? })
}

/// A media type without its parameters, which servers often get wrong.
fn bare_type(content_type: &str) -> &str {
    content_type.split([';', ',']).next().unwrap_or_default().trim()
}

fn declared_encoding(media: Option<&Mime>) -> Option<&'static Encoding> {
    Encoding::for_label(media?.get_param(mime::CHARSET)?.as_str().as_bytes())
}

/// In the standard's order: a byte order mark, the header, then the page's own declaration.
fn decode(kind: Kind, media: Option<&Mime>, body: Vec<u8>) -> String {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?is-u)<!--.*?-->|(?:<meta\s[^>]*?charset|<\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w.:-]+)"#;
        Regex::new(pattern).expect("the pattern is fixed")
    });
    let in_page = || {
        let start =
            (kind == Kind::Html || body.starts_with(b"<?xml")).then(|| &body[..body.len().min(DECLARATION_BYTES)])?;
        let encoding = DECLARATION.captures_iter(start).find_map(|found| Encoding::for_label(found.get(1)?.as_bytes()));
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        encoding.map(Encoding::output_encoding)
    };
    declared_encoding(media).or_else(in_page).unwrap_or(UTF_8).decode(&body).0.into_owned()
}
