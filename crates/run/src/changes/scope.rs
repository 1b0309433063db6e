//! Which paths are recorded: all of the project but build output, dependencies, and what git itself never loses.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use memchr::memmem::Finder;
use rustix::fs::{CWD, Dir, OFlags};

use super::Version;
use ctxbox_sandbox::plan::{Access, Kind, Plan};
use ctxbox_sandbox::{git_index, nofollow};

/// Only tools make folders of these names.
#[rustfmt::skip]
const GENERATED: &[&str] = &[
    "node_modules", "bower_components", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox",
    ".venv", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".dart_tool", ".stack-work", ".zig-cache",
];
/// People use these names too, so such a folder must also be ignored by git, or have one of the [`MARKERS`].
#[rustfmt::skip]
const OFTEN_GENERATED: &[&str] = &[
    "target", "build", "_build", ".build", "dist", "dist-newstyle", "out", "obj", "bin", "vendor", "deps", "Pods",
    "venv", "env", "coverage", ".cache", ".gradle", "zig-out",
];
const MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];
/// A build file, and the folder beside it that its tool owns.
const BUILD_FILES: [(&str, &str); 2] = [("Cargo.toml", "target"), ("pom.xml", "target")];
const LARGEST_TEXT: u64 = 256 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Cover<'a> {
    Recorded,
    /// It lies in this folder of build output or dependencies.
    LeftOut(&'a Path),
    /// It is outside the project, or among git's objects and reflogs, which an undo must not take away.
    Not,
}

pub(super) struct Scope {
    tops: Vec<PathBuf>,
    /// Whether a folder is left out. The first answer stands for the whole run.
    pub decided: HashMap<PathBuf, bool>,
    /// Git folders that the run made, which an undo removes whole.
    pub new_repositories: HashSet<PathBuf>,
    /// By checkout, the folders with a generated name that hold tracked files.
    tracked: HashMap<PathBuf, HashSet<PathBuf>>,
    ignore_files: HashMap<PathBuf, Gitignore>,
}

/// The project, and the git folder of a linked worktree. None if code can write nothing there.
pub(super) fn tops(root: &Path, plan: &Plan) -> Vec<OsString> {
    let writable = || plan.entries.iter().filter(|entry| entry.access == Access::Write);
    let mut tops = vec![root];
    for entry in writable().filter(|entry| entry.kind == Kind::Folder && in_git_folder(&entry.path).is_some()) {
        if !tops.iter().any(|top| entry.path.starts_with(top)) {
            tops.push(&entry.path);
        }
    }
    tops.retain(|top| writable().any(|entry| entry.path.starts_with(top) || top.starts_with(&entry.path)));
    tops.into_iter().map(Into::into).collect()
}

fn in_git_folder(path: &Path) -> Option<&Path> {
    static GIT: LazyLock<Finder> = LazyLock::new(|| Finder::new("/.git"));
    GIT.find(path.as_os_str().as_bytes())?;
    path.ancestors().find(|above| above.ends_with(".git"))
}

/// The git folder that a path lies strictly below, and the rest of the path.
pub(super) fn inside_git(path: &Path) -> Option<(&Path, &Path)> {
    let git = in_git_folder(path.parent()?)?;
    Some((git, path.strip_prefix(git).ok()?))
}

fn has_generated_name(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| GENERATED.contains(&name) || OFTEN_GENERATED.contains(&name))
}

impl Scope {
    pub fn new(tops: &[OsString]) -> Self {
        let (decided, new_repositories, tracked, ignore_files) = Default::default();
        Self { tops: tops.iter().map(Into::into).collect(), decided, new_repositories, tracked, ignore_files }
    }

    pub fn cover<'a>(&mut self, path: &'a Path) -> Cover<'a> {
        let bytes = path.as_os_str().as_bytes();
        let is_above = |top: &&[u8]| bytes.strip_prefix(*top).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
        let Some(top) = self.tops.iter().map(|top| top.as_os_str().as_bytes()).find(is_above) else {
            return Cover::Not;
        };
        let (top_length, git) = (top.len(), inside_git(path));
        let end = git.map_or(bytes.len(), |(git, _)| git.as_os_str().len());
        for slash in memchr::memchr_iter(b'/', &bytes[..end]).filter(|slash| *slash > top_length) {
            let folder = Path::new(OsStr::from_bytes(&bytes[..slash]));
            if self.leaves_out(folder) {
                return Cover::LeftOut(folder);
            }
        }
        match git {
            Some((git, inner)) if is_history(inner) && !self.new_repositories.contains(git) => Cover::Not,
            _ => Cover::Recorded,
        }
    }

    pub fn leaves_out(&mut self, folder: &Path) -> bool {
        if let Some(decided) = self.decided.get(folder) {
            return *decided;
        }
        let Some(name) = folder.file_name().filter(|name| has_generated_name(name)) else { return false };
        let is_project = self.tops.iter().any(|top| top == folder);
        let is_generated = GENERATED.iter().any(|generated| name == *generated)
            || MARKERS.iter().any(|marker| folder.join(marker).exists())
            || BUILD_FILES.iter().any(|(file, owned)| name == *owned && folder.with_file_name(file).exists())
            || self.is_ignored(folder);
        let leaves_out = is_generated && !is_project && inside_git(folder).is_none() && !self.holds_tracked(folder);
        *self.decided.entry(folder.into()).or_insert(leaves_out)
    }

    /// The nearest `.gitignore` with a word on the folder decides, as in gitignore(5).
    fn is_ignored(&mut self, folder: &Path) -> bool {
        let above = folder.ancestors().skip(1).take_while(|above| self.tops.iter().any(|top| above.starts_with(top)));
        let rules = above.map(|above| {
            self.ignore_files.entry(above.into()).or_insert_with(|| ignore_rules(above)).matched(folder, true).map(drop)
        });
        { rules }.find(|matched| !matched.is_none()).is_some_and(|matched| matched.is_ignore())
    }

    fn holds_tracked(&mut self, folder: &Path) -> bool {
        let Some(checkout) = folder.ancestors().skip(1).find(|above| above.join(".git").exists()) else { return false };
        self.tracked.entry(checkout.into()).or_insert_with(|| tracked_in(checkout)).contains(folder)
    }

    /// Calls `visit` on all that is recorded below `top`, and enters a folder if it says so. Returns the folders that
    /// could not be listed.
    pub fn walk(
        &mut self,
        top: &Path,
        mut visit: impl FnMut(&mut Self, &Path, Version) -> io::Result<bool>,
    ) -> io::Result<Vec<PathBuf>> {
        let (mut folders, mut unlisted) = (Vec::from_iter((!self.leaves_out(top)).then(|| top.to_owned())), Vec::new());
        while let Some(folder) = folders.pop() {
            let Ok(entries) = list(&folder) else {
                unlisted.push(folder);
                continue;
            };
            for (name, version) in entries {
                let (path, is_folder) = (folder.join(name), version.is_folder());
                let is_recorded = self.cover(&path) == Cover::Recorded;
                if is_recorded && visit(self, &path, version)? && is_folder && !self.leaves_out(&path) {
                    folders.push(path);
                }
            }
        }
        Ok(unlisted)
    }
}

fn list(folder: &Path) -> io::Result<Vec<(OsString, Version)>> {
    let (folder, mut found) = (nofollow::open(CWD, folder, OFlags::RDONLY | OFlags::DIRECTORY)?, Vec::new());
    for entry in Dir::read_from(&folder)? {
        let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
        match Version::in_folder(&folder, &name) {
            _ if name == "." || name == ".." => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            version => found.push((name, version?)),
        }
    }
    Ok(found)
}

/// Whether a path in a git folder is an object or a reflog. The stash's reflog is the list of stashes, so it is not.
fn is_history(inner: &Path) -> bool {
    match inner.iter().find(|part| ["objects", "logs", "refs"].iter().any(|name| part == name)) {
        Some(part) if part == "logs" => !Path::new("logs/refs/stash").starts_with(inner),
        part => part.is_some_and(|part| part == "objects"),
    }
}

fn read(path: &Path, limit: u64) -> Vec<u8> {
    let mut content = Vec::new();
    drop(nofollow::open_file(path).and_then(|file| file.take(limit).read_to_end(&mut content)));
    content
}

fn ignore_rules(folder: &Path) -> Gitignore {
    let mut rules = GitignoreBuilder::new(folder);
    for file in [".git/info/exclude", ".gitignore"] {
        let text = read(&folder.join(file), LARGEST_TEXT);
        let text = String::from_utf8_lossy(&text);
        text.trim_start_matches('\u{feff}').lines().for_each(|line| drop(rules.add_line(None, line)));
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

fn tracked_in(checkout: &Path) -> HashSet<PathBuf> {
    let pointer = read(&checkout.join(".git"), LARGEST_TEXT);
    let git = pointer.strip_prefix(b"gitdir:").map_or(&b".git"[..], <[u8]>::trim_ascii);
    let index = read(&checkout.join(OsStr::from_bytes(git)).join("index"), git_index::MAX_BYTES);
    let entries = git_index::entries(&index).unwrap_or_default();
    let mut parents: Vec<_> =
        entries.iter().map(|entry| &entry.path[..memchr::memrchr(b'/', &entry.path).unwrap_or(0)]).collect();
    parents.dedup();
    let folders = parents.into_iter().flat_map(|parent| Path::new(OsStr::from_bytes(parent)).ancestors());
    folders
        .filter(|folder| folder.file_name().is_some_and(has_generated_name))
        .map(|folder| checkout.join(folder))
        .collect()
}
