//! Pi and OMP accept more than a plain path where their tools take one.

use std::path::{Path, PathBuf};

use url::Url;

use super::action::is_url;
use crate::agents::session::Action;

/// The action with each path as the tool will take it.
pub fn resolved(action: Action) -> Action {
    match action {
        Action::Read { path, is_whole } => match path.to_str().filter(|path| is_url(path)) {
            Some(url) => Action::Fetch { url: url.to_owned(), question: None },
            None => match readings(&path).as_slice() {
                [path] => Action::Read { path: path.clone(), is_whole },
                several => Action::Other(several.to_vec()),
            },
        },
        Action::Edit(paths) => Action::Edit(paths.iter().map(|path| plain(path)).collect()),
        Action::Other(paths) => Action::Other(paths.iter().flat_map(|path| readings(path)).collect()),
        other => other,
    }
}

/// OMP takes what follows a colon for a part of the file, as in `a.rs:50-100`, unless a file has that whole name.
fn readings(path: &Path) -> Vec<PathBuf> {
    let whole = plain(path);
    let file = whole.to_str().and_then(|whole| whole.split_once(':')).map(|(file, _)| file.into());
    [whole].into_iter().chain(file).collect()
}

/// Without a leading `@`, and not as a `file:` address.
fn plain(path: &Path) -> PathBuf {
    let text = path.to_string_lossy();
    let text = text.strip_prefix('@').unwrap_or(&text);
    let from_url = || Url::parse(text).ok()?.to_file_path().ok();
    text.starts_with("file://").then(from_url).flatten().unwrap_or_else(|| text.into())
}
