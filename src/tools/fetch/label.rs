//! Chooses the label for each page, so that no page replaces another.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use url::Url;

use super::Wanted;
use crate::knowledge::store::{Origin, Source, Store, StoreError};
use crate::output::{Redactor, clip};

const SHOWN_URL_BYTES: usize = 200;

pub struct Page {
    pub url: String,
    /// The URL as it may be stored and shown.
    pub shown: String,
    pub label: String,
    /// An earlier fetch of this URL under this label.
    pub stored: Option<Source>,
}

/// Leaves out a page that is asked for twice.
pub fn assign(wanted: &[Wanted], store: &Store, redactor: &Redactor) -> Result<Vec<Page>, StoreError> {
    let mut pages = Vec::new();
    let mut claimed: HashMap<String, Origin> = HashMap::new();
    for Wanted { url, source } in wanted {
        let shown = shown(url, redactor);
        let origin = Origin::Url { url: shown.clone() };
        let mut label =
            source.as_ref().map_or(shown.clone(), |name| redactor.redact(name.trim()).replace(char::is_control, " "));
        let holder = claimed.get(&label).cloned().or(store.source(&label)?.map(|source| source.origin));
        if holder.is_some_and(|holder| holder != origin) {
            label = format!("{label}::{shown}");
        }
        if claimed.insert(label.clone(), origin.clone()).is_none() {
            let stored = store.source(&label)?.filter(|source| source.origin == origin);
            pages.push(Page { url: url.clone(), shown, label, stored });
        }
    }
    Ok(pages)
}

/// A URL without its fragment or secrets, and not too long. If that took something away, a hash keeps it distinct.
pub fn shown(text: &str, redactor: &Redactor) -> String {
    let (whole, public) = match Url::parse(text) {
        Ok(mut url) => {
            url.set_fragment(None);
            let whole = url.to_string();
            // These fail only for a URL that can have no user.
            url.set_password(None).and(url.set_username("")).ok();
            (whole, url.into())
        }
        Err(_) => (text.to_owned(), text.replace(char::is_control, " ")),
    };
    let public = clip(&redactor.redact(&public), SHOWN_URL_BYTES).into_owned();
    if public == whole { public } else { format!("{public}#{}", hex::encode(&Sha256::digest(&whole)[..4])) }
}
