//! Walking a folder by git's ignore rules, nearest files first, with a reason for everything left out.
//!
//! Folders and ignore files are opened through the policy like any other path, which a ready-made walker would not do.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::knowledge::Library;
use ctxbox_policy::{OpenError, Opened, Policy};

const NEVER_USEFUL: [&str; 6] = [".git", "node_modules", ".venv", "__pycache__", ".next", ".DS_Store"];
const GLOBS_BYTES: usize = 8000;
const IGNORE_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Filters {
    /// Globs, each tried on the path below the folder and on the file's name.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub extensions: Vec<String>,
    /// 0 is the folder's own files.
    pub max_depth: u64,
    pub max_files: u64,
    pub respect_gitignore: bool,
    pub follow_symlinks: bool,
}

impl Default for Filters {
    fn default() -> Self {
        Self {
            include: Vec::new(),
            exclude: Vec::new(),
            extensions: Vec::new(),
            max_depth: 5,
            max_files: 200,
            respect_gitignore: true,
            follow_symlinks: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Refused,
    Unreadable,
    TooMany,
    TooDeep,
    TooLarge,
    Binary,
    Link,
    Ignored,
    Generated,
    Filtered,
}

impl From<OpenError> for Skip {
    fn from(error: OpenError) -> Self {
        if matches!(error, OpenError::Refused(_)) { Self::Refused } else { Self::Unreadable }
    }
}

#[derive(Default)]
pub struct Walk {
    pub files: Vec<PathBuf>,
    pub skipped: BTreeMap<Skip, Vec<PathBuf>>,
}

impl Walk {
    pub fn skip(&mut self, reason: Skip, path: PathBuf) {
        self.skipped.entry(reason).or_default().push(path);
    }
}

/// Outermost first; the innermost rule that matches decides.
type Rules = Vec<Rc<Gitignore>>;

pub fn walk(library: &Library, root: &Path, filters: &Filters) -> anyhow::Result<Walk> {
    let policy = &*library.policy;
    let (include, exclude) = (globs("include", &filters.include)?, globs("exclude", &filters.exclude)?);
    let outer = if filters.respect_gitignore { outer_rules(policy, root) } else { Rules::new() };
    let mut walk = Walk::default();
    let mut visited = HashSet::new();
    let mut folders = VecDeque::from([(root.to_owned(), 0, outer)]);
    while let Some((folder, depth, mut rules)) = folders.pop_front() {
        library.check_cancelled()?;
        let names = policy.open(&folder).map_err(Skip::from).and_then(|opened| {
            if visited.insert(opened.path.clone()) {
                names_in(&opened).ok_or(Skip::Unreadable)
            } else {
                Err(Skip::Link)
            }
        });
        let Ok(names) = names.map_err(|reason| walk.skip(reason, folder.clone())) else { continue };
        if filters.respect_gitignore {
            rules.extend(read_rules(policy, &folder, ".gitignore"));
        }
        for name in names {
            let path = folder.join(&name);
            let matches =
                |globs: &GlobSet| globs.is_match(&name) || globs.is_match(path.strip_prefix(root).unwrap_or(&path));
            let is_dir = path.is_dir();
            let decisive = rules.iter().rev().map(|rules| rules.matched(&path, is_dir)).find(|rule| !rule.is_none());
            let is_wanted = || (include.is_empty() || matches(&include)) && has_extension(&name, &filters.extensions);
            if NEVER_USEFUL.iter().any(|never| name == Path::new(never)) {
                walk.skip(Skip::Generated, path);
            } else if decisive.is_some_and(|rule| rule.is_ignore()) {
                walk.skip(Skip::Ignored, path);
            } else if matches(&exclude) || !(is_dir || is_wanted()) {
                walk.skip(Skip::Filtered, path);
            } else if !filters.follow_symlinks && path.is_symlink() {
                walk.skip(Skip::Link, path);
            } else if !is_dir {
                walk.files.push(path);
            } else if depth < filters.max_depth {
                folders.push_back((path, depth + 1, rules.clone()));
            } else {
                walk.skip(Skip::TooDeep, path);
            }
        }
    }
    Ok(walk)
}

fn names_in(folder: &Opened) -> Option<Vec<PathBuf>> {
    let entries = rustix::fs::Dir::read_from(&folder.file).ok()?;
    let names = entries.map(|entry| Some(PathBuf::from(OsStr::from_bytes(entry.ok()?.file_name().to_bytes()))));
    let mut names = names.collect::<Option<Vec<_>>>()?;
    names.retain(|name| name.file_name().is_some());
    names.sort();
    Some(names)
}

fn globs(argument: &str, patterns: &[String]) -> anyhow::Result<GlobSet> {
    let bytes: usize = patterns.iter().map(String::len).sum();
    ensure!(bytes <= GLOBS_BYTES, "`{argument}` may hold at most {GLOBS_BYTES} bytes of globs");
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim().trim_start_matches("./").trim_end_matches('/');
        // A folder's name stands for what is in it too.
        for pattern in [pattern, &format!("{pattern}/**")] {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            set.add(glob.with_context(|| format!("`{argument}` must hold globs such as \"docs/**/*.md\""))?);
        }
    }
    set.build().with_context(|| format!("`{argument}` nests its braces too deeply"))
}

fn has_extension(name: &Path, extensions: &[String]) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    let mut wanted = extensions.iter().flat_map(|list| list.split(','));
    extensions.is_empty()
        || wanted
            .any(|wanted| name.ends_with(&format!(".{}", wanted.trim().trim_start_matches(['*', '.']).to_lowercase())))
}

/// The user's own rules, the repository's, and those of the folders between its top and `root`.
fn outer_rules(policy: &Policy, root: &Path) -> Rules {
    let Some(top) = root.ancestors().find(|above| above.join(".git").exists()) else { return Rules::new() };
    let mut rules = vec![Rc::new(GitignoreBuilder::new(top).build_global().0)];
    rules.extend(read_rules(policy, top, ".git/info/exclude"));
    let between: Vec<_> = root.ancestors().skip(1).take_while(|above| above.starts_with(top)).collect();
    rules.extend(between.into_iter().rev().filter_map(|folder| read_rules(policy, folder, ".gitignore")));
    rules
}

fn read_rules(policy: &Policy, folder: &Path, name: &str) -> Option<Rc<Gitignore>> {
    let mut bytes = Vec::new();
    policy.open(&folder.join(name)).ok()?.file.take(IGNORE_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let mut rules = GitignoreBuilder::new(folder);
    for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
        // Like git, pass over a line that is not a valid pattern.
        _ = rules.add_line(None, line);
    }
    rules.build().ok().map(Rc::new)
}
