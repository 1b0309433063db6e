//! Turns the log of a run that is over into the list of what it changed.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::log::{Budget, Contents, Entry, Writer};
use super::{Change, Kind, Version, version};
use ctxbox_policy::Policy;

/// Also copies what the run left, as far as the budget goes. That shows in diffs, and tells a later undo whether a path
/// has really changed since.
pub(super) fn changes(log: &File, contents: Contents, policy: &Policy, is_sure: bool) -> io::Result<Vec<Change>> {
    let (mut changes, left_out) = (Vec::new(), HashSet::<_>::from_iter(contents.left_out));
    let mut to_copy = Vec::new();
    for (path, Entry { before, left }) in contents.paths {
        let (is_left_out, path) = (left_out.contains(&path), PathBuf::from(path));
        let (now, is_sure) = (Version::at(&path), is_sure && left.is_some());
        let Some(after) = left.or_else(|| now.as_ref().ok().cloned()) else { continue };
        // A pipe or a socket holds no data, and is not made again.
        let before = before.filter(|before| before.kind != Kind::Special);
        let is_as_left = now.is_ok_and(|now| version::look_alike(after.as_ref(), now.as_ref()));
        let is_unchanged = match is_as_left {
            true => version::matches(log, &path, before.as_ref(), after.as_ref()),
            false => version::look_alike(before.as_ref(), after.as_ref()),
        };
        if !is_unchanged {
            let is_left_out = is_left_out && [&before, &after].into_iter().flatten().all(Version::is_folder);
            let is_left_out = is_left_out && (before.is_none() || after.is_none());
            to_copy.extend((is_as_left && policy.check_not_hidden(&path).is_ok()).then_some(changes.len()));
            changes.push(Change { path, before, after, is_sure, is_left_out });
        }
    }
    // An undo can do without these copies, so a full disk costs only them.
    if copy_results(log, policy, &mut changes, &to_copy).is_err() {
        log.set_len(contents.length)?;
        changes.iter_mut().filter_map(|change| change.after.as_mut()).for_each(|after| after.copy = None);
    }
    Ok(changes)
}

fn copy_results(log: &File, policy: &Policy, changes: &mut [Change], chosen: &[usize]) -> io::Result<()> {
    let mut writer = Writer::new(log, Budget::of(policy))?;
    for place in chosen {
        let Change { path, after, .. } = &mut changes[*place];
        after.iter_mut().try_for_each(|after| writer.keep(path, after))?;
    }
    writer.flush()
}
