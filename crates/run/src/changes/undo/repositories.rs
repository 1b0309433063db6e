//! What an undo must know of git, so that it neither breaks a repository nor has the user's git obey one of code's.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ctxbox_sandbox::{git_index, nofollow};

use super::{Asker, Obstacle};
use crate::changes::{Change, Record, Version, scope, version};

/// The paths that must be left alone.
pub fn obstacles<'a>(record: &'a Record, root: &Path, asker: Asker) -> BTreeMap<&'a Path, Obstacle> {
    let obstacle = |change: &Change| match (&change.before, scope::inside_git(&change.path)) {
        (None, Some((git, inner))) if is_packed_since(record, git, inner) => Some(Obstacle::Packed),
        _ if asker == Asker::UserWithForce => None,
        (None, None) if change.path.ends_with(".git") && is_in_use(record, change) => Some(Obstacle::ChangedSince),
        // Code could not have made it there itself, if a tracked file has that place.
        (Some(_), None) if change.path.ends_with(".git") && asker == Asker::Agent => Some(Obstacle::Protected),
        (Some(index), Some((git, inner))) if inner.ends_with("index") => {
            let checkout = git.parent().filter(|_| inner == Path::new("index")).unwrap_or(root);
            stages_a_newer_repository(record, index, checkout).then_some(Obstacle::StagesRepository)
        }
        _ => None,
    };
    record.changes.iter().filter_map(|change| Some((&*change.path, obstacle(change)?))).collect()
}

/// What stands in the way of a path, or of the whole git folder that it is in.
pub fn is_left_alone(obstacles: &BTreeMap<&Path, Obstacle>, path: &Path) -> bool {
    obstacles.contains_key(path) || scope::inside_git(path).is_some_and(|(git, _)| obstacles.contains_key(git))
}

/// Whether a ref that the run made lives on in `packed-refs`, where `git gc` puts it.
fn is_packed_since(record: &Record, git: &Path, name: &Path) -> bool {
    let is_listed = |line: &[u8]| line.strip_suffix(name.as_os_str().as_bytes()).is_some_and(|id| id.ends_with(b" "));
    let list = git.join("packed-refs");
    name.starts_with("refs")
        && !git.join(name).exists()
        && record.change_at(&list).is_none()
        && nofollow::open_file(&list)
            .is_ok_and(|list| BufReader::new(list).split(b'\n').map_while(Result::ok).any(|line| is_listed(&line)))
}

/// Whether a git folder that the run made has changed since. Removing only the rest of it would break it.
fn is_in_use(record: &Record, git: &Change) -> bool {
    let is_as_left = |path: &Path| {
        let is = |change: &Change, now: Option<Version>| {
            version::matches(&record.log, path, change.after.as_ref(), now.as_ref())
        };
        record.change_at(path).is_some_and(|change| Version::at(path).is_ok_and(|now| is(change, now)))
    };
    let files = ignore::WalkBuilder::new(&git.path).standard_filters(false).build().flatten();
    !git.path.is_symlink()
        && files
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .any(|entry| !is_as_left(entry.path()))
}

/// A repository that the same run made does not count, as the undo removes it.
fn stages_a_newer_repository(record: &Record, index: &Version, checkout: &Path) -> bool {
    let content = record.content(index).unwrap_or_default();
    git_index::entries(&content).into_iter().flatten().any(|entry| {
        let git = checkout.join(OsStr::from_bytes(&entry.path)).join(".git");
        let is_newer = |found: std::fs::Metadata| found.created().map_or(true, |born| born > record.summary.ended);
        let stays = record.change_at(&git).is_some_and(|change| is_in_use(record, change));
        git.symlink_metadata().is_ok_and(|found| stays || is_newer(found))
    })
}
