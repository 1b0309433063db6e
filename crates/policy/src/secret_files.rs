//! Tells the user's secret files from those that only look the part: tracked fixtures, and files that code made.
//!
//! Both exceptions go by content, not by name. Code can put any name in git's index, but the hash of a file only if
//! it already knows what is in it.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::git::folders_behind;
use super::plan::Identity;
use super::project::Project;
use super::{Policy, secrets};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::{create_private_dir, real_path};

/// A larger file with a secret's name is hidden unread.
const MAX_SECRET_BYTES: u64 = 16 << 20;
/// An index of two million files.
const MAX_LIST_BYTES: u64 = 256 << 20;

/// Each verdict, with the state of the file and of the lists that it was drawn from.
#[derive(Debug, Default)]
pub(crate) struct Verdicts(Mutex<HashMap<PathBuf, (Vec<Option<Identity>>, bool)>>);

impl Policy {
    /// Whether a real path is one of the project's secret files, whether or not this policy hides them.
    pub(crate) fn is_secret_file(&self, path: &Path) -> bool {
        if !secrets::has_secret_name(path) || !self.is_below_root(path) {
            return false;
        }
        // A link with such a name is judged by its target, and hides that if it is in the project.
        let target = real_path(path);
        let Some(found) = target.metadata().ok().filter(Metadata::is_file) else { return false };
        if !self.is_below_root(&target) {
            return false;
        }
        let lists = self.lists_of_known_content(path);
        let state: Vec<_> = lists.iter().map(|list| list.metadata().ok()).chain([Some(found)]).collect();
        let state: Vec<_> = state.iter().map(|found| found.as_ref().map(Identity::of)).collect();
        if let Some((_, verdict)) = locked(&self.secret_verdicts.0).get(path).filter(|(then, _)| *then == state) {
            return *verdict;
        }
        let verdict = content_of(&target, MAX_SECRET_BYTES).is_none_or(|content| {
            secrets::is_secret(path.file_name().unwrap_or_default(), &content) && !is_listed(&content, &lists)
        });
        locked(&self.secret_verdicts.0).insert(path.to_owned(), (state, verdict));
        verdict
    }

    /// Keeps readable the secret-looking files among `paths`, which a run has just written, until they change again.
    pub fn note_written_by_code<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        let secret = paths.into_iter().filter(|path| self.is_secret_file(path));
        let contents = secret.filter_map(|path| content_of(path, MAX_SECRET_BYTES));
        let hashes: Vec<u8> = contents.flat_map(|content| blob_id::<Sha256>(&content)).collect();
        if hashes.is_empty() {
            return Ok(());
        }
        let list = self.written_list();
        create_private_dir(list.parent().unwrap_or(&list))?;
        File::options().create(true).append(true).open(list)?.write_all(&hashes)
    }

    fn written_list(&self) -> PathBuf {
        Project::data_dir_of(&self.host, &self.root).join("written-by-code")
    }

    /// Files that hold raw object ids: our own list, and the index of the checkout that `path` is in.
    fn lists_of_known_content(&self, path: &Path) -> Vec<PathBuf> {
        let dot_git = path.ancestors().skip(1).map(|folder| folder.join(".git")).find(|dot_git| dot_git.exists());
        let git_folder = dot_git.and_then(|dot_git| folders_behind(&dot_git).pop());
        let entries = git_folder.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        // With `core.splitIndex` most entries are in `sharedindex.*`.
        let is_index = |path: &PathBuf| path.ends_with("index") || path.file_stem() == Some("sharedindex".as_ref());
        entries.map(|entry| entry.path()).filter(is_index).chain([self.written_list()]).collect()
    }
}

/// Every version of the index stores object ids as plain bytes (gitformat-index(5)), so it need not be parsed.
fn is_listed(content: &[u8], lists: &[PathBuf]) -> bool {
    // With `core.autocrlf` the file has CRLF where its object has LF.
    let is_kept = |(at, byte): &(usize, &u8)| **byte != b'\r' || content.get(at + 1) != Some(&b'\n');
    let with_lf: Vec<u8> = content.iter().enumerate().filter(is_kept).map(|(_, byte)| *byte).collect();
    let mut ids = Vec::from([content, &with_lf].map(|content| [blob_id::<Sha1>(content), blob_id::<Sha256>(content)]));
    ids.dedup();
    let mut lists = lists.iter().filter_map(|list| content_of(list, MAX_LIST_BYTES));
    lists.any(|list| ids.iter().flatten().any(|id| memchr::memmem::find(&list, id).is_some()))
}

fn blob_id<Hash: Digest>(content: &[u8]) -> Vec<u8> {
    Hash::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize().to_vec()
}

fn content_of(path: &Path, limit: u64) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= limit)?;
    let mut content = Vec::new();
    nofollow::open_file(path).ok()?.take(limit).read_to_end(&mut content).ok()?;
    Some(content)
}
