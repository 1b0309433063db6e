//! The record of which project files the user accepted, by content.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Sources;
use crate::project::Project;
use ctxbox_sandbox::paths::create_private_dir;

fn record(project: &Project) -> PathBuf {
    project.data_dir.join("trusted")
}

fn fingerprint(path: &Path, text: &str) -> String {
    hex::encode(Sha256::new().chain_update(path.as_os_str().as_bytes()).chain_update([0]).chain_update(text).finalize())
}

pub(super) fn holds(project: &Project, path: &Path, text: &str) -> bool {
    std::fs::read_to_string(record(project)).is_ok_and(|accepted| accepted.contains(&fingerprint(path, text)))
}

/// Accepts the project's files as `sources` read them, in place of anything accepted before, and returns their paths.
pub fn accept(project: &Project, sources: &Sources) -> io::Result<Vec<PathBuf>> {
    let in_project = sources.files.iter().filter(|source| source.in_project);
    let (mut paths, lines): (Vec<_>, String) = in_project
        .filter_map(|source| Some((source.path.clone(), fingerprint(&source.path, source.text.as_ref()?) + "\n")))
        .unzip();
    create_private_dir(&project.data_dir)?;
    std::fs::write(record(project), lines)?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

pub fn revoke(project: &Project) -> io::Result<()> {
    std::fs::remove_file(record(project)).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    })
}
