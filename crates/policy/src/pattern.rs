//! A path rule: a literal base folder and, below it, an optional gitignore-style glob.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobMatcher};

use crate::host::Host;

/// Linux's `PATH_MAX`.
pub(super) const LONGEST_PATH: usize = 4096;
/// globset panics on a pattern that its regex engine finds too large or too deep.
const MAX_ALTERNATIONS: usize = 32;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Whether a name with no folder before it, such as `*.pem` or `secrets/**`, matches at any depth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BareName {
    AnyDepth,
    AtRoot,
}

#[derive(Debug, Clone)]
pub(super) struct PathPattern {
    /// The rule as the user wrote it, and where.
    pub rule: String,
    pub base: PathBuf,
    /// A grant from a client's settings, which gives way to that client's `ask` rules and opens no secret.
    pub is_imported: bool,
    glob: Option<Glob>,
    /// Compiled on first use, as a hook rarely needs it.
    matcher: OnceLock<GlobMatcher>,
    /// The glob ended in `/` or `/**`, so a file of that name is not meant.
    pub is_of_folders: bool,
    /// What the rule does not name after all. As in gitignore, nothing is let out of a folder that it does name.
    pub except: Arc<Vec<PathPattern>>,
    /// Paths that the rule does not cover merely because it names a folder above them.
    pub reopened: Arc<BTreeSet<PathBuf>>,
}

impl PathPattern {
    /// `path` is absolute, starts with `~`, or is relative to `root`. A rule on a folder covers all below it.
    pub fn parse(path: &str, bare: BareName, host: &Host, root: &Path, rule: String) -> Result<Self, String> {
        let path = path.trim();
        if path.is_empty() || path.contains('\0') {
            return Err(format!("{rule} names no path"));
        }
        if path.len() > LONGEST_PATH || path.matches('{').count() > MAX_ALTERNATIONS {
            return Err(format!("a path rule may have {LONGEST_PATH} bytes and {MAX_ALTERNATIONS} pairs of braces"));
        }
        let whole = path.strip_suffix("/**").map_or(path, |folder| if folder.is_empty() { "/" } else { folder });
        let is_bare =
            !whole.trim_end_matches('/').contains('/') && !matches!(whole, "/" | "~" | "~/" | "." | "./" | "..");
        let floating = if is_bare && bare == BareName::AnyDepth { format!("**/{whole}") } else { whole.to_owned() };

        let wild = first_wildcard(&floating).map(|at| floating[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (literal, glob) = floating.split_at(wild.unwrap_or(floating.len()));
        let glob = Some(glob.trim_end_matches('/')).filter(|glob| !glob.is_empty() && *glob != "**");
        let glob = glob.map(|glob| compile(glob, cfg!(target_os = "macos")));
        Ok(Self {
            glob: glob.transpose().map_err(|error| format!("{rule}: {}", error.kind()))?,
            rule,
            is_imported: false,
            base: host.expand(&unescape(literal), root).components().collect(),
            matcher: OnceLock::new(),
            is_of_folders: (whole != path || path.ends_with('/')) && !whole.trim_end_matches('/').ends_with("**"),
            except: Arc::default(),
            reopened: Arc::default(),
        })
    }

    /// The same rule, with a glob that matches in any letter case.
    pub fn in_any_case(self) -> Self {
        let glob = self.glob.map(|glob| compile(glob.glob(), true).unwrap_or(glob));
        Self { glob, matcher: OnceLock::new(), ..self }
    }

    pub fn imported(self) -> Self {
        Self { is_imported: true, ..self }
    }

    pub fn is_literal(&self) -> bool {
        self.glob.is_none()
    }

    /// The rule's last part, as written.
    pub fn last_name(&self) -> &str {
        match &self.glob {
            Some(glob) => glob.glob().rsplit('/').next().unwrap_or_default(),
            None => self.base.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
        }
    }

    /// Whether the path matches as text, before exceptions and whatever is there.
    pub fn has_shape_of(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|below| match &self.glob {
            None => below.as_os_str().is_empty(),
            Some(glob) => {
                !below.as_os_str().is_empty() && self.matcher.get_or_init(|| glob.compile_matcher()).is_match(below)
            }
        })
    }

    /// All that [`Self::has_shape_of`] depends on.
    pub fn shape(&self) -> (&Path, Option<&str>) {
        (&self.base, self.glob.as_ref().map(Glob::regex))
    }

    /// Whether the rule names exactly this path.
    pub fn names(&self, path: &Path, is_file: bool) -> bool {
        self.has_shape_of(path)
            && !(is_file && self.is_of_folders && !self.is_literal())
            && !self.except.iter().any(|exception| exception.names(path, is_file))
    }

    /// Whether the rule names this file by more than a wildcard, as `*.pem` does and `keys/*` does not.
    pub fn singles_out(&self, file: &Path) -> bool {
        self.names(file, true) && self.last_name().contains(|letter| letter != '*')
    }

    /// Whether the rule names this path or a folder above it.
    pub fn covers(&self, path: &Path, is_file: bool) -> bool {
        let names = |above: &Path| self.names(above, is_file && above == path);
        path.ancestors().find(|above| names(above) || self.reopened.contains(*above)).is_some_and(names)
    }
}

fn compile(glob: &str, ignores_case: bool) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignores_case).build()
}

/// A pattern that names just this path, whatever characters it holds.
pub fn escape(path: &str) -> String {
    let is_special = |letter: &char| WILDCARDS.contains(letter) || matches!(letter, '}' | '\\');
    path.chars().flat_map(|letter| is_special(&letter).then_some('\\').into_iter().chain([letter])).collect()
}

/// Each character that a pattern stands for, with its offset and whether a backslash came before it.
pub(super) fn characters(pattern: &str) -> impl Iterator<Item = (usize, char, bool)> {
    let mut rest = pattern.char_indices();
    std::iter::from_fn(move || {
        let (at, letter) = rest.next()?;
        let escaped = (letter == '\\').then(|| rest.next()).flatten();
        Some(escaped.map_or((at, letter, false), |(_, letter)| (at, letter, true)))
    })
}

fn first_wildcard(pattern: &str) -> Option<usize> {
    characters(pattern).find(|(_, letter, is_escaped)| !is_escaped && WILDCARDS.contains(letter)).map(|(at, ..)| at)
}

fn unescape(pattern: &str) -> String {
    characters(pattern).map(|(_, letter, _)| letter).collect()
}

impl fmt::Display for PathPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.glob {
            Some(glob) => self.base.join(glob.glob()).display().fmt(formatter),
            None => self.base.display().fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denies(pattern: &str, path: &str) -> bool {
        let host = Host::from_variables([("HOME".into(), "/h".into())]).unwrap();
        let root = Path::new("/p[1]");
        PathPattern::parse(pattern, BareName::AnyDepth, &host, root, "rule".into())
            .unwrap()
            .covers(&root.join(path), false)
    }

    #[test]
    fn a_pattern_too_large_to_compile_is_refused() {
        let host = Host::from_variables([("HOME".into(), "/h".into())]).unwrap();
        let nested = |depth| format!("{}b{}", "{a,".repeat(depth), "}".repeat(depth));
        for pattern in [nested(300), "*a".repeat(100_000)] {
            assert!(PathPattern::parse(&pattern, BareName::AnyDepth, &host, Path::new("/p"), "rule".into()).is_err());
        }
        assert!(denies(&nested(MAX_ALTERNATIONS), "b") && !denies(&"*a".repeat(LONGEST_PATH / 2), "a"));
    }

    #[test]
    fn patterns_follow_gitignore() {
        for (pattern, covered, other) in [
            ("key.txt", "a/b/key.txt", "a/key.txt2"),
            ("*.pem", "a/b.pem", "a/pem"),
            ("./key.txt", "key.txt", "a/key.txt"),
            ("secrets/**", "a/secrets/b/c", "a/secrets2"),
            ("secrets/", "a/secrets/b", "a/b"),
            ("./private/**", "private/a/b", "a/private/b"),
            ("src/*.key", "src/a.key", "src/deep/a.key"),
            ("src/**/*.key", "src/deep/a.key", "lib/src/a.key"),
            ("~/.aws", "/h/.aws/credentials", ".aws"),
            ("/var/log/*", "/var/log/a/b", "/var/log"),
            ("**/.env*", ".env.example", "env"),
            (r"./a\[1\]/*.key", "a[1]/b.key", "a1/b.key"),
        ] {
            assert!(denies(pattern, covered), "{pattern} should cover {covered}");
            assert!(!denies(pattern, other), "{pattern} should not cover {other}");
        }
    }
}
