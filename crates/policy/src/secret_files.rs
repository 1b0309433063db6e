//! Tells the user's secret files from those that only look the part: tracked fixtures, and files that code made.
//!
//! Both exceptions need the content as well as the name. Code can put any name in git's index, but the hash of a file
//! only if it already knows what is in it.

use std::collections::{HashMap, VecDeque};
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use memchr::memmem;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::plan::Identity;
use super::project::Project;
use super::{Policy, git, secrets};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::paths::{create_private_dir, real_path};
use ctxbox_sandbox::{git_index, nofollow};

/// A larger file with a secret's name is hidden unread.
const MAX_SECRET_BYTES: u64 = 16 << 20;
const MAX_LIST_BYTES: u64 = 256 << 20;

const NAMES_LOOKED_AT: usize = 2000;

/// The identities of the files that a verdict was drawn from.
type Grounds = Vec<Option<Identity>>;

#[derive(Debug, Default)]
pub(crate) struct Verdicts(Mutex<HashMap<PathBuf, (Grounds, bool)>>);

impl Policy {
    /// Whether a path is one of the project's secret files, whether or not this policy hides them. A link with a
    /// secret's name is judged by its target.
    pub(crate) fn is_secret_file(&self, path: &Path) -> bool {
        if !secrets::has_secret_name(path) || !self.is_below_root(path) {
            return false;
        }
        let target = real_path(path);
        if !self.is_below_root(&target) || !target.is_file() {
            return false;
        }
        let (index, written) = (Index::above(&target), self.written_list());
        let files = index.iter().flat_map(|index| &index.files).chain([&written, &target]);
        let grounds: Grounds = files.map(|file| file.metadata().ok().as_ref().map(Identity::of)).collect();
        if let Some((_, verdict)) = locked(&self.secret_verdicts.0).get(path).filter(|(then, _)| *then == grounds) {
            return *verdict;
        }
        let is_codes = |content: &[u8]| {
            let list = content_of(&written, MAX_LIST_BYTES).unwrap_or_default();
            memmem::find(&list, &fingerprint(&target, content)).is_some()
        };
        let verdict = content_of(&target, MAX_SECRET_BYTES).is_none_or(|content| {
            secrets::is_secret(path.file_name().unwrap_or_default(), &content)
                && !is_codes(&content)
                && !index.is_some_and(|index| index.tracks(self, &target, &content))
        });
        locked(&self.secret_verdicts.0).insert(path.to_owned(), (grounds, verdict));
        verdict
    }

    /// Whether the file is hidden for being a secret.
    pub fn hides_as_secret(&self, path: &Path) -> bool {
        self.hides_secret_files() && self.is_secret_file(path) && self.check_not_hidden(path).is_err()
    }

    /// Keeps readable the secret-looking `paths`, which a run has just written, until another changes them.
    pub fn note_written_by_code<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        let known = paths.into_iter().filter_map(|path| Some(fingerprint(path, &content_of(path, MAX_SECRET_BYTES)?)));
        let fingerprints: Vec<u8> = known.flatten().collect();
        if fingerprints.is_empty() {
            return Ok(());
        }
        let list = self.written_list();
        create_private_dir(list.parent().unwrap_or(&list))?;
        File::options().create(true).append(true).open(list)?.write_all(&fingerprints)
    }

    fn written_list(&self) -> PathBuf {
        Project::data_dir_of(&self.host, &self.root).join("written-by-code")
    }
}

/// Looks only at the first names, breadth first, since it serves advice and not a guard.
pub(crate) fn holds_a_secret(folder: &Path) -> bool {
    let (mut folders, mut room) = (VecDeque::from([folder.to_owned()]), NAMES_LOOKED_AT);
    while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            let (path, name) = (entry.path(), entry.file_name());
            let is_secret = || content_of(&path, MAX_SECRET_BYTES).is_some_and(|text| secrets::is_secret(&name, &text));
            room -= 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(path);
            } else if secrets::env_name(&name).is_some() || (secrets::has_secret_name(&path) && is_secret()) {
                return true;
            }
        }
    }
    false
}

/// It leaves out the folder, which code may rename later.
fn fingerprint(path: &Path, content: &[u8]) -> [u8; 32] {
    let name = path.file_name().unwrap_or_default().as_bytes();
    Sha256::new().chain_update(name).chain_update("/").chain_update(content).finalize().into()
}

/// The index of the checkout that a file lies in.
struct Index {
    checkout: PathBuf,
    files: Vec<PathBuf>,
}

impl Index {
    fn above(file: &Path) -> Option<Self> {
        let checkout = file.ancestors().skip(1).find(|folder| folder.join(".git").exists())?;
        let entries = git::folders_behind(&checkout.join(".git")).pop()?.read_dir().ok()?.flatten();
        // With `core.splitIndex` most entries are in `sharedindex.*`.
        let is_index = |path: &PathBuf| path.ends_with("index") || path.file_stem() == Some("sharedindex".as_ref());
        Some(Self {
            checkout: checkout.to_owned(),
            files: entries.map(|entry| entry.path()).filter(is_index).collect(),
        })
    }

    /// Every version of the index holds object ids as plain bytes. In a plain entry the path's length and the path come
    /// next (gitformat-index(5)), and for any other git is asked.
    fn tracks(&self, policy: &Policy, file: &Path, content: &[u8]) -> bool {
        // With `core.autocrlf` the file has CRLF where its object has LF.
        let is_kept = |(at, byte): &(usize, &u8)| **byte != b'\r' || content.get(at + 1) != Some(&b'\n');
        let with_lf: Vec<u8> = content.iter().enumerate().filter(is_kept).map(|(_, byte)| *byte).collect();
        let mut forms = vec![content, &with_lf];
        forms.dedup();
        let ids: Vec<_> = forms.into_iter().flat_map(|form| [blob_id::<Sha1>(form), blob_id::<Sha256>(form)]).collect();
        let name = file.strip_prefix(&self.checkout).unwrap_or(file).as_os_str().as_bytes();
        let after_id = [&(name.len() as u16).to_be_bytes(), name, b"\0"].concat();
        let mut has_content = false;
        for index in self.files.iter().filter_map(|file| content_of(file, git_index::MAX_BYTES)) {
            for end in ids.iter().flat_map(|id| memmem::find_iter(&index, id).map(|at| at + id.len())) {
                if index[end..].starts_with(&after_id) {
                    return true;
                }
                has_content = true;
            }
        }
        has_content && git::tracked(policy, &[file]).is_ok_and(|tracked| !tracked.is_empty())
    }
}

fn blob_id<Hash: Digest>(content: &[u8]) -> Vec<u8> {
    Hash::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize().to_vec()
}

fn content_of(path: &Path, limit: u64) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(Metadata::is_file).filter(|found| found.len() <= limit)?;
    let mut content = Vec::new();
    nofollow::open_file(path).ok()?.take(limit).read_to_end(&mut content).ok()?;
    Some(content)
}
