//! The user's settings for their tools, as `policy/settings.toml` lists them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ctxbox_sandbox::{PrivateFolders, nofollow};
use serde::Deserialize;

use crate::environment::in_private_folders;
use crate::scrub::{self, Scrubbed};
use crate::sources::text_of;
use crate::{Policy, wildcard};

const PNPM_FILE: (&str, &str) = (".pnpm-store.cjs", include_str!("../../../policy/pnpm-store.cjs"));
const USUAL_PNPM_STORE: &str = if cfg!(target_os = "macos") { "Library/pnpm/store" } else { ".local/share/pnpm/store" };

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    pub secret_words: Vec<String>,
    pub harmless_words: Vec<String>,
    place_keys: Names,
    proxy_keys: Names,
    path_keys: Names,
    search_paths: Names,
    variables: Names,
    pnpm_store: Vec<String>,
    file: Vec<File>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    paths: Vec<PathBuf>,
    moved_by: Option<String>,
    programs: Vec<String>,
    added: String,
    withheld: bool,
}

/// Patterns that match in any letter case.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub(super) struct Names(Vec<String>);

impl From<Vec<String>> for Names {
    fn from(names: Vec<String>) -> Self {
        Self(names.iter().map(|name| name.to_ascii_lowercase()).collect())
    }
}

impl Names {
    pub fn has(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        self.0.iter().any(|pattern| wildcard::matches(pattern, &name))
    }
}

pub(super) static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policy/settings.toml")).expect("the embedded file is tested")
});

/// A way in which a tool will not behave as it does outside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub text: String,
    /// The programs that it concerns. With none, it concerns any.
    pub programs: Vec<String>,
    /// It does no harm to a run that succeeds.
    pub matters_on_failure: bool,
}

/// The settings as they are now.
pub(super) struct Settings<'a> {
    policy: &'a Policy,
    /// False while what code may read is still being worked out, partly from these settings.
    knows_access: bool,
    /// Each with its place below the home folder.
    copies: Vec<(&'static File, &'static Path, Scrubbed)>,
    differences: Vec<Difference>,
}

impl<'a> Settings<'a> {
    pub fn read(policy: &'a Policy) -> Self {
        Self::new(policy, true)
    }

    /// Only from the files that code cannot have had a hand in.
    pub fn read_trusted(policy: &'a Policy) -> Self {
        Self::new(policy, false)
    }

    fn new(policy: &'a Policy, knows_access: bool) -> Self {
        let mut settings = Self { policy, knows_access, copies: Vec::new(), differences: Vec::new() };
        for file in &KNOWN.file {
            for (index, place) in file.paths.iter().enumerate() {
                let moved = file.moved_by.as_deref().filter(|_| index == 0).and_then(|name| settings.variable(name));
                let usual = || {
                    let below = place.strip_prefix(".config").ok();
                    let moved = below.and_then(|below| Some(policy.host.config_dir.parent()?.join(below)));
                    moved.unwrap_or_else(|| policy.host.home.join(place))
                };
                let source = moved.map_or_else(usual, |path| policy.host.expand(path, &policy.root));
                settings.read_file(file, place, &source);
            }
        }
        settings
    }

    fn read_file(&mut self, file: &'static File, place: &'static Path, source: &Path) {
        let policy = self.policy;
        if !source.exists() {
            // Of the two systems' places, only this one's is made up.
            if !file.added.is_empty() && place.starts_with("Library") == cfg!(target_os = "macos") {
                self.copies.push((file, place, Scrubbed::default()));
            }
            return;
        }
        // Code finds such a file itself, through a link in its home.
        let is_open =
            || source == policy.host.home.join(place) && policy.open(source).is_ok_and(|it| it.path == source);
        let is_skipped = if self.knows_access { is_open() } else { policy.trusted_path(source).is_none() };
        if is_skipped {
            return;
        }
        let mut say = |matters_on_failure, what: &str| {
            let text = format!("{} {what}", policy.shown(source));
            self.differences.push(Difference { text, programs: file.programs.clone(), matters_on_failure });
        };
        if file.withheld {
            return say(false, "does not apply, as it can hold secrets; to use it, add it to filesystem.read");
        }
        let is_unwanted = |key: &str| KNOWN.place_keys.has(key) || KNOWN.proxy_keys.has(key);
        let clean = match policy.read_setting(source) {
            Ok(text) => Scrubbed::of(place, &text, is_unwanted),
            Err(cause) => {
                say(false, &format!("does not apply: {cause}"));
                Scrubbed::default()
            }
        };
        if clean.had_credentials {
            say(true, "applies without its credentials; credentials.inject lets code use one without holding it");
        }
        if clean.values.iter().any(|(key, _)| KNOWN.proxy_keys.has(key)) {
            say(true, "applies without its proxy; set HTTPS_PROXY for ctxbox, whose own proxy then uses it");
        }
        self.copies.push((file, place, clean));
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.policy.host.variables().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.copies.iter().flat_map(|(.., clean)| &clean.values).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// A path below the home folder, or below `$NAME` if that variable or key holds an absolute path.
    pub fn place(&self, written: &str) -> Option<PathBuf> {
        let host = &self.policy.host;
        let Some(written) = written.strip_prefix('$') else { return Some(host.home.join(written)) };
        let (name, below) = written.split_once('/').unwrap_or((written, ""));
        let value = host.variable(name).or_else(|| Some(self.values().find(|(key, _)| *key == name)?.1))?;
        // GOPATH is a list, and Go writes to its first folder.
        let value = value.split(':').next().filter(|_| name.ends_with("PATH")).unwrap_or(value);
        let top = host.expand(value, Path::new(""));
        top.is_absolute().then(|| top.join(below).components().collect())
    }

    /// The existing files and folders that tools are told to read, each with the key or variable that names it.
    pub fn named_paths(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        let host = &self.policy.host;
        let variables = host.variables().filter(|(name, _)| !self.policy.deny_variables.iter().any(|it| it == name));
        let lists = variables.chain(self.values()).flat_map(|(name, value)| {
            let paths: Vec<_> = match name {
                _ if KNOWN.search_paths.has(name) => value.split(':').collect(),
                _ if KNOWN.path_keys.has(name) => value.split_whitespace().chain([value]).collect(),
                _ => Vec::new(),
            };
            paths.into_iter().map(move |path| (name, path.trim_start_matches("file://").trim_end_matches('*')))
        });
        let paths = lists.map(|(name, path)| (name, host.expand(path, Path::new(""))));
        paths.filter(|(_, path)| path.is_absolute() && path.exists())
    }

    /// Each file for the private home, and what will differ from outside. `folders` are as code sees them.
    pub fn into_home(self, folders: &PrivateFolders) -> (Vec<(PathBuf, Vec<u8>)>, Vec<Difference>) {
        let store = KNOWN.pnpm_store.iter().find_map(|place| self.place(place));
        let store = store.unwrap_or_else(|| self.policy.host.home.join(USUAL_PNPM_STORE));
        let hook = PNPM_FILE.1.replace("\"{store}\"", &serde_json::Value::from(store.to_string_lossy()).to_string());
        let copies = self.copies.iter().map(|(file, place, clean)| {
            (place.to_path_buf(), format!("{}\n{}", clean.text, in_private_folders(&file.added, folders)).into_bytes())
        });
        let files = copies.chain([(PNPM_FILE.0.into(), hook.into_bytes())]).collect();
        (files, self.into_differences())
    }

    pub fn into_differences(self) -> Vec<Difference> {
        let policy = self.policy;
        let real = self.named_paths().map(|(name, path)| (name, ctxbox_sandbox::paths::real_path(&path)));
        let closed = real.filter_map(|(name, path)| Some((name, policy.check_read(&path).err()?)));
        let closed =
            closed.map(|(name, refusal)| format!("{name} names {}, which {}", refusal.subject, refusal.reason));
        let cut = policy
            .tool_variables()
            .filter(|(name, value)| policy.host.variable(name) != Some(value) && !policy.passes_whole(name));
        let cut = cut.map(|(name, _)| format!("${name} is passed without its credentials"));
        let general = closed.chain(cut).map(|text| Difference { text, programs: Vec::new(), matters_on_failure: true });
        let general: Vec<_> = general.collect();
        [self.differences, general].concat()
    }
}

impl Policy {
    /// The user's variables that configure tools, less the credentials in them.
    pub(super) fn tool_variables(&self) -> impl Iterator<Item = (String, String)> {
        let is_setting = |name: &str| {
            (KNOWN.variables.has(name) || KNOWN.search_paths.has(name))
                && !self.deny_variables.iter().any(|denied| denied == name)
        };
        let passed = self.host.variables().filter(move |(name, _)| is_setting(name));
        passed.map(|(name, value)| (name.to_owned(), scrub::without_credentials(name, value)))
    }

    /// Where code can have had a hand in the path, it is read only if code could read it too.
    pub(super) fn read_setting(&self, path: &Path) -> Result<String, String> {
        let file = match self.trusted_path(path) {
            Some(real) => nofollow::open_file(&real).map_err(|cause| cause.to_string())?,
            None => self.open(path).map_err(|_| "code may not read it")?.file,
        };
        text_of(file).map_err(|cause| cause.to_string())
    }

    /// The ways in which the user's tools will not behave as they do outside.
    pub fn differences(&self) -> Vec<Difference> {
        Settings::read(self).into_differences()
    }
}
