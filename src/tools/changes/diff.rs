//! A run's changes as a unified diff. Hidden files are only named, and secrets are redacted.

use std::path::Path;
use std::time::{Duration, Instant};

use similar::TextDiff;

use super::{listed, words};
use crate::output::{Redactor, Sanitizer, byte_size, counted, is_binary};
use ctxbox_policy::{OpenError, Policy};
use ctxbox_run::changes::{Change, Kind, Record, Version};

const LARGEST_FILE: u64 = 4_000_000;
/// After this long a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Stops at the first path past `limit` bytes.
pub fn of_run(record: &Record, policy: &Policy, limit: usize) -> String {
    let (mut text, redactor, deadline) = (String::new(), Redactor::of(policy), Instant::now() + PATIENCE);
    let mut changes = listed(record);
    while text.len() < limit
        && let Some(change) = changes.next()
    {
        text += &of_path(record, change, policy, &redactor, deadline);
    }
    match changes.count() {
        0 => text,
        more => format!("{text}and {}\n", counted(more as u64, "more path")),
    }
}

/// The files whose content the diff may show.
pub fn shown_files<'a>(record: &'a Record, policy: &'a Policy) -> impl Iterator<Item = &'a Path> {
    listed(record).filter(|change| !change.is_folder() && !is_hidden(change, policy)).map(|change| &*change.path)
}

fn is_hidden(change: &Change, policy: &Policy) -> bool {
    matches!(policy.open(&change.path), Err(OpenError::Refused(_))) && !change.path.is_symlink()
        || policy.check_not_hidden(&change.path).is_err()
}

fn of_path(record: &Record, change: &Change, policy: &Policy, redactor: &Redactor, deadline: Instant) -> String {
    let line = words::change_line(change, policy);
    let only_named = |why: &str| format!("{} ({why})\n", line.trim_end());
    if is_hidden(change, policy) {
        return only_named("hidden");
    }
    let [before, after] = [&change.before, &change.after].map(|side| text_of(record, side.as_ref(), redactor));
    let (before, after) = match (before, after) {
        (Ok(before), Ok(after)) if before == after => return line,
        (Ok(before), Ok(after)) => (before, after),
        (Err(why), _) | (_, Err(why)) => return only_named(&why),
    };
    let name = |side: &Option<Version>, top| match side {
        Some(_) => format!("{top}/{}", policy.shown(&change.path)),
        None => "/dev/null".into(),
    };
    let diff = TextDiff::configure().deadline(deadline).diff_lines(&before, &after);
    format!("{line}{}", diff.unified_diff().header(&name(&change.before, "a"), &name(&change.after, "b")))
}

/// Each side is redacted whole, since a diff would show only a part of a secret that spans lines.
fn text_of(record: &Record, version: Option<&Version>, redactor: &Redactor) -> Result<String, String> {
    let Some(version) = version else { return Ok(String::new()) };
    let size = byte_size(version.size());
    let content = match &version.kind {
        Kind::Folder | Kind::Special => Vec::new(),
        Kind::Link(target) => [b"link to ", target.as_encoded_bytes(), b"\n"].concat(),
        Kind::File if version.size() > LARGEST_FILE => return Err(format!("{size}, too large to show")),
        Kind::File => record.content(version).ok_or_else(|| format!("{size}, no copy"))?,
    };
    if is_binary(&content) {
        return Err(format!("{size}, binary"));
    }
    let (mut sanitizer, mut text) = (Sanitizer::keeping_line_numbers(redactor.clone()), String::new());
    sanitizer.push(&content, &mut text);
    sanitizer.finish(&mut text);
    Ok(text)
}
