//! What git finds in the private home: the user's settings as `policy/git.toml` lists them, and `policy/git.sh`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ctxbox_sandbox::paths::real_path;
use serde::Deserialize;

use super::{Scope, Setting, folders_behind};
use crate::plan::{Access, Plan};
use crate::settings::{Difference, Names};
use crate::{Capabilities, GitAccess, Policy, Remedy, scrub};

/// Below the private home.
const FOLDER: &str = ".ctxbox/git";
const WRAPPER: &str = include_str!("../../../../policy/git.sh");
const IGNORE_KEY: &str = "core.excludesfile";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    shared: Names,
    unneeded: Names,
    start: String,
    recording_programs: Vec<String>,
    files: BTreeMap<String, String>,
}

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| toml::from_str(include_str!("../../../../policy/git.toml")).expect("the embedded file is tested"));

#[derive(Default)]
pub struct GitHome {
    /// By their paths below the home folder.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The folder that goes first on PATH, as code sees it.
    pub programs: Option<PathBuf>,
    pub differences: Vec<Difference>,
}

/// All that a [`GitHome`] is made from.
pub(crate) struct Sources<'a> {
    pub policy: &'a Policy,
    pub plan: &'a Plan,
    pub can: Capabilities,
    pub settings: &'a [Setting],
    /// The hidden files that git tracks, relative to the project.
    pub tracked: &'a [PathBuf],
    /// As code sees it.
    pub home: &'a Path,
}

impl GitHome {
    pub(crate) fn new(from: &Sources) -> Self {
        let (mut made, can_write) = (Self::default(), from.policy.git == GitAccess::Write);
        let users = from.users_settings();
        let mut text = KNOWN.start.clone() + &made.shared_settings(&users);
        for (key, usual) in &KNOWN.files {
            let content = made.named_file(from.policy, &users, key, usual);
            if key == IGNORE_KEY && can_write {
                text += &made.ignore_hidden_files(from, &content);
            }
            if !content.is_empty() {
                // First, so that the project's own ignore file comes after it.
                text.insert_str(0, &line(key, &made.add(from, key, content)));
            }
        }
        made.files.push((".gitconfig".into(), text.into()));
        made.say_what_is_out_of_reach(from);
        if can_write || !from.tracked.is_empty() {
            made.add_wrapper(from);
        }
        made
    }

    /// Gives the path as code sees it.
    fn add(&mut self, from: &Sources, name: &str, content: impl Into<Vec<u8>>) -> String {
        let path = Path::new(FOLDER).join(name);
        self.files.push((path.clone(), content.into()));
        from.home.join(path).display().to_string()
    }

    fn say(&mut self, text: String, matters_on_failure: bool) {
        self.differences.push(Difference { text, programs: vec!["git".into()], matters_on_failure });
    }

    fn shared_settings(&mut self, users: &[&Setting]) -> String {
        let (mut text, mut left_out) = (String::new(), BTreeSet::new());
        let is_wanted =
            |setting: &&Setting| !KNOWN.files.contains_key(&setting.key) && !KNOWN.unneeded.has(&setting.key);
        for Setting { key, value, .. } in users.iter().copied().filter(is_wanted) {
            let (section, name) = (key.split('.').next().unwrap_or(key), key.rsplit('.').next().unwrap_or(key));
            let is_safe = if section == "alias" { !value.starts_with('!') } else { !scrub::is_secret_name(name) };
            if is_safe && KNOWN.shared.has(key) {
                text += &line(&scrub::without_credentials("", key), &scrub::without_credentials(name, value));
            } else {
                left_out.insert(format!("{section}.{name}"));
            }
        }
        if !left_out.is_empty() {
            let keys = Vec::from_iter(left_out).join(", ");
            self.say(format!("these git settings do not apply, as they can hold or need a secret: {keys}"), true);
        }
        text
    }

    /// The text of the file that `key` names.
    fn named_file(&mut self, policy: &Policy, users: &[&Setting], key: &str, usual: &str) -> String {
        let named = users.iter().rfind(|setting| setting.key == key);
        let usual = policy.host.config_dir.with_file_name("git").join(usual);
        let path = named.map_or(usual, |setting| policy.host.expand(&setting.value, &policy.root));
        let read = if path.is_file() { policy.read_setting(&path) } else { Ok(String::new()) };
        read.unwrap_or_else(|cause| {
            self.say(format!("{} does not apply: {cause}", policy.shown(&path)), false);
            String::new()
        })
    }

    /// `git add -A` would record a hidden file as an empty one, and the user's next commit its real content.
    fn ignore_hidden_files(&mut self, from: &Sources, users: &str) -> String {
        let root = &from.policy.root;
        let hidden = from.plan.below(root).filter(|entry| matches!(entry.access, Access::Hidden | Access::Sealed));
        let names = hidden.filter_map(|entry| entry.path.strip_prefix(root).ok());
        let patterns: Vec<u8> = names.flat_map(|name| [b"\n/", &pattern(name)[..]].concat()).collect();
        let git = if patterns.is_empty() { None } else { folders_behind(&root.join(".git")).pop() };
        let Some(git) = git else { return String::new() };
        let ignore = self.add(from, "project-ignore", [users.as_bytes(), &patterns].concat());
        let settings = self.add(from, "project-settings", line(IGNORE_KEY, &ignore));
        line(&format!("includeIf.gitdir:{}.path", String::from_utf8_lossy(&pattern(&git))), &settings)
    }

    fn say_what_is_out_of_reach(&mut self, from: &Sources) {
        let policy = from.policy;
        // Git reads the repository's settings itself, and must be able to follow them.
        let of_project =
            from.settings.iter().filter(|it| it.scope == Scope::Repository && policy.git != GitAccess::None);
        let files = of_project.clone().filter(|setting| KNOWN.files.contains_key(&setting.key));
        let hooks = from.last("core.hookspath");
        let named = files.chain(hooks).map(|setting| policy.host.expand(&setting.value, &policy.root));
        let included = of_project.map(|it| it.file.clone()).filter(|file| !file.ends_with("config"));
        for path in named.chain(included).map(|path| real_path(&path)).collect::<BTreeSet<_>>() {
            let is_open = |access: &Access| !matches!(access, Access::Hidden | Access::Sealed);
            if path.exists() && !from.plan.governing(&path).is_some_and(|entry| is_open(&entry.access)) {
                let fix = Remedy::Read(path.clone()).command().map(|it| format!(". The user can run: {it}"));
                let (path, fix) = (policy.shown(&path), fix.unwrap_or_default());
                self.say(
                    format!("git's settings name {path}, which does not apply, as code may not read it{fix}"),
                    false,
                );
            }
        }
        if policy.git != GitAccess::Write {
            return;
        }
        let is_off = |value: &str| ["false", "no", "off", "0", ""].iter().any(|no| value.eq_ignore_ascii_case(no));
        if from.last("commit.gpgsign").is_some_and(|setting| !is_off(&setting.value)) {
            let text = "the user's commits are signed, and code has no key. Leave the commit to them, or ask whether \
                        `git commit --no-gpg-sign` will do";
            self.say(text.into(), true);
        }
        if !from.can.broker {
            self.say("this sandbox has no broker, so nothing keeps code from destroying git's history".into(), false);
        }
    }

    fn add_wrapper(&mut self, from: &Sources) {
        let (policy, plan) = (from.policy, from.plan);
        let is_installed = |name: &&str| policy.search_path().iter().any(|folder| folder.join(name).is_file());
        if !is_installed(&"git") {
            return;
        }
        for name in KNOWN.recording_programs.iter().map(String::as_str).filter(is_installed).chain(["git"]) {
            self.add(from, &format!("bin/{name}"), WRAPPER);
        }
        let is_gits = |path: &Path| path.iter().any(|name| name == ".git");
        let fixed = plan.below(&policy.root).filter(|it| plan.is_exception_to_writing(it));
        self.add(from, "fixed", list(fixed.map(|entry| entry.path.clone()).filter(|path| !is_gits(path))));
        self.add(from, "hidden", list(from.tracked.iter().map(|name| policy.root.join(name))));
        self.programs = Some(from.home.join(FOLDER).join("bin"));
    }
}

impl Sources<'_> {
    /// A repository could name any file as an include, so only the user's own settings are copied.
    fn users_settings(&self) -> Vec<&Setting> {
        let is_allowed = |file: &Path| self.policy.trusted_path(file).is_some() || self.policy.check_read(file).is_ok();
        let users = self.settings.iter().filter(|setting| setting.scope != Scope::Repository);
        let files: BTreeSet<_> = users.clone().map(|setting| setting.file.as_path()).collect();
        let allowed: Vec<_> = files.into_iter().filter(|file| is_allowed(file)).collect();
        users.filter(|setting| allowed.contains(&setting.file.as_path())).collect()
    }

    fn last(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key == key)
    }
}

/// One setting, as git-config(1) quotes it.
fn line(key: &str, value: &str) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (front, name) = key.rsplit_once('.').unwrap_or_default();
    let header = front.split_once('.').map_or(front.to_owned(), |(section, sub)| format!("{section} {}", quoted(sub)));
    format!("[{header}]\n{name} = {}\n", quoted(value))
}

/// A gitignore(5) pattern for a path. A line end cannot be written, so it becomes "any character".
fn pattern(path: &Path) -> Vec<u8> {
    let escaped = |byte: &u8| match byte {
        b'\n' | b'\r' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', *byte],
        _ => vec![*byte],
    };
    path.as_os_str().as_bytes().iter().flat_map(escaped).collect()
}

fn list(paths: impl Iterator<Item = PathBuf>) -> Vec<u8> {
    let lines = paths.map(|path| [path.as_os_str().as_bytes(), b"\n"].concat());
    lines.filter(|line| !line[..line.len() - 1].contains(&b'\n')).flatten().collect()
}
