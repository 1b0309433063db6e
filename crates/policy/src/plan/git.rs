//! What the plan needs to know of git: where a repository really is, and what its settings make the host run.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use super::{Identity, PlanError};
use crate::Policy;
use crate::sources::text_of;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::real_path;

/// Git waits for ever on a settings file that is a FIFO, or that lies on a mount which does not answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Enough to commit as the user and to see the files as they do.
const SHARED_KEYS: [&str; 5] = ["user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol"];

/// The host's git settings for the project, as git itself reads them.
#[derive(Default)]
pub(super) struct GitSettings {
    /// The text of a `.gitconfig` for the sandbox's home.
    pub identity: String,
    /// The hooks folder and every settings file, included ones too.
    pub guarded: Vec<PathBuf>,
    stamps: Vec<(PathBuf, Option<Identity>)>,
}

impl GitSettings {
    pub fn read(policy: &Policy) -> Result<Self, PlanError> {
        let root = &policy.root;
        let listing = host_git(policy, &["config", "--list", "-z", "--show-origin"], &[])?;
        // Root in a container often works on another user's checkout, and inside the sandbox that is harmless.
        let mut settings = Self { identity: "[safe]\ndirectory = *\n".into(), ..Self::default() };
        let mut fields = listing.split(|byte| *byte == 0).map(String::from_utf8_lossy);
        while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
            let file = root.join(origin.strip_prefix("file:").unwrap_or(&origin));
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            if let Some((section, name)) = key.split_once('.').filter(|_| SHARED_KEYS.contains(&key)) {
                let quoted = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                settings.identity += &format!("[{section}]\n{name} = \"{quoted}\"\n");
            } else if key == "core.hookspath" && !value.is_empty() {
                settings.guarded.push(policy.host.expand(value, root));
            } else if key.starts_with("include") && key.ends_with(".path") {
                settings.guarded.push(policy.host.expand(value, file.parent().unwrap_or(root)));
            }
            settings.guarded.extend(origin.starts_with("file:").then_some(file));
        }
        settings.guarded.sort();
        settings.guarded.dedup();
        let usual = [root.join(".git"), root.join(".git/config"), policy.host.home.join(".gitconfig")];
        settings.stamps =
            settings.guarded.iter().cloned().chain(usual).map(|path| (path.clone(), stamp(&path))).collect();
        Ok(settings)
    }

    pub fn is_current(&self) -> bool {
        !self.stamps.is_empty() && self.stamps.iter().all(|(path, then)| stamp(path) == *then)
    }
}

fn stamp(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|found| Identity::of(&found))
}

/// Those of `paths` that git tracks, or tracks something below.
pub(super) fn tracked(policy: &Policy, paths: &[&Path]) -> Result<Vec<PathBuf>, PlanError> {
    // A partial clone may otherwise fetch, through a program that its settings name.
    let arguments =
        ["-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--literal-pathspecs", "ls-files", "-z", "--"];
    let listings: Vec<_> =
        paths.chunks(200).map(|paths| host_git(policy, &arguments, paths)).collect::<Result<_, _>>()?;
    let names = listings.iter().flat_map(|listing| listing.split(|byte| *byte == 0));
    Ok(names.filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).into()).collect())
}

/// Runs a git that code cannot have planted, for commands that start no other program. With no git, or one that
/// refuses the folder, the output is empty.
fn host_git(policy: &Policy, arguments: &[&str], paths: &[&Path]) -> Result<Vec<u8>, PlanError> {
    let is_safe =
        |git: &PathBuf| git.is_file() && ![git, &real_path(git)].iter().any(|p| policy.is_untrusted_ground(p));
    let Some(git) = policy.host.search_path().map(|folder| folder.join("git")).find(is_safe) else {
        return Ok(Vec::new());
    };
    let kept = |(name, _): &(&str, &str)| matches!(*name, "HOME" | "XDG_CONFIG_HOME" | "GIT_CONFIG_GLOBAL");
    let mut command = Command::new(git);
    command.args(["-c", "safe.directory=*"]).args(arguments).args(paths).current_dir(&policy.root);
    command.env_clear().envs(policy.host.variables().filter(kept));
    let Ok(mut git) = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn() else {
        return Ok(Vec::new());
    };
    let (mut stdout, (send, receive)) = (git.stdout.take().expect("it was piped"), mpsc::channel());
    std::thread::spawn(move || {
        let mut output = Vec::new();
        stdout.read_to_end(&mut output).map(|_| send.send(output))
    });
    match receive.recv_timeout(PATIENCE) {
        Ok(output) => Ok(if git.wait().is_ok_and(|status| status.success()) { output } else { Vec::new() }),
        Err(_) => {
            // On a dead mount even a killed process lingers, so it is not waited for here.
            git.kill().ok();
            std::thread::spawn(move || git.wait());
            Err(PlanError::GitIsStuck)
        }
    }
}

/// The checkout that a linked worktree belongs to. Any other is its own.
pub(crate) fn main_checkout(checkout: &Path) -> PathBuf {
    let shared = linked_folders(checkout).into_iter().next().filter(|shared| shared.ends_with(".git"));
    shared.as_deref().and_then(Path::parent).unwrap_or(checkout).to_owned()
}

/// The folders behind a `.git` file at `root`, the shared one first. The pointer is project content, so each must
/// point back at `root`, which takes a write outside the project.
pub(super) fn linked_folders(root: &Path) -> Vec<PathBuf> {
    let is_repository = |folder: &Path| ["HEAD", "objects", "refs"].iter().all(|part| folder.join(part).exists());
    let pointer = root.join(".git");
    let own = read(&pointer).and_then(|text| resolve(root, text.strip_prefix("gitdir:")?));
    let Some(own) = own.filter(|own| !own.starts_with(root)) else { return Vec::new() };

    let shared = own.parent().filter(|folder| folder.ends_with("worktrees")).and_then(Path::parent);
    if let Some(shared) = shared.filter(|shared| is_repository(shared)) {
        let points_back = read(&own.join("gitdir")).and_then(|text| resolve(&own, &text)) == Some(pointer);
        return if points_back { vec![shared.to_owned(), own] } else { Vec::new() };
    }
    // A submodule's folder names its work tree in its settings.
    let work_tree = settings_in(&own.join("config"), "worktree").first().and_then(|path| resolve(&own, path));
    if is_repository(&own) && work_tree.as_deref() == Some(root) { vec![own] } else { Vec::new() }
}

/// The git folders that `.git` stands for, wherever they are and with no proof that they are its own.
pub(super) fn folders_behind(dot_git: &Path) -> Vec<PathBuf> {
    let real = real_path(dot_git);
    let pointed = || resolve(dot_git.parent()?, read(&real)?.strip_prefix("gitdir:")?);
    let own = if real.is_dir() { Some(real.clone()) } else { pointed() };
    let shared = own.as_ref().and_then(|own| resolve(own, &read(&own.join("commondir"))?));
    shared.into_iter().chain(own).collect()
}

/// The checkouts that are linked to a git folder.
pub(super) fn worktrees(git: &Path) -> Vec<PathBuf> {
    let records = git.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    records.filter_map(|own| Some(resolve(&own, &read(&own.join("gitdir"))?)?.parent()?.to_owned())).collect()
}

/// The values of a key, in any section of a settings file as git writes it.
pub(super) fn settings_in(file: &Path, key: &str) -> Vec<String> {
    let value = |line: &str| {
        let (name, value) = line.split_once('=')?;
        name.trim().eq_ignore_ascii_case(key).then(|| value.trim().trim_matches('"').to_owned())
    };
    read(file).unwrap_or_default().lines().filter_map(value).filter(|value| !value.is_empty()).collect()
}

/// Code may have chosen the path, and opening a device can already have an effect.
fn read(path: &Path) -> Option<String> {
    path.is_file().then(|| nofollow::open_file(path).and_then(text_of).ok())?
}

fn resolve(base: &Path, text: &str) -> Option<PathBuf> {
    base.join(text.trim()).canonicalize().ok()
}
