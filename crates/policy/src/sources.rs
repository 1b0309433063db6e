//! Reads every file that makes up the policy. Two equal readings give the same policy.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::file::{PRESET_NAMES, PRESETS};
use super::git::main_checkout;
use super::{PolicyError, trust};
use crate::host::Host;
use crate::project::Project;
use ctxbox_sandbox::paths::real_path;

const MAX_FILE_BYTES: u64 = 4 << 20;
const PROJECT_POLICY: &str = ".ctxbox.toml";
const SHARED_SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const MANAGED_SETTINGS: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

/// What the command line says about the policy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Choice {
    /// A preset's name, or a file in place of the user's.
    pub policy: Option<String>,
    pub write: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub publish: Vec<std::num::NonZeroU16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Role {
    User,
    Project,
    /// Claude Code's settings, where a rule's leading `/` means `anchor`.
    Claude {
        anchor: PathBuf,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Source {
    pub path: PathBuf,
    pub role: Role,
    /// Where its relative paths start: the project, or the folder above it that the file belongs to.
    pub folder: PathBuf,
    pub text: Option<String>,
    pub in_project: bool,
    pub trusted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sources {
    pub(super) choice: Choice,
    pub(super) preset: Option<String>,
    pub(super) files: Vec<Source>,
    /// Installing a tool changes one of these, so that toolchains are looked for again.
    search_path_changes: Vec<Option<SystemTime>>,
}

impl Sources {
    pub fn read(host: &Host, project: &Project, choice: &Choice) -> Result<Self, PolicyError> {
        let root = &project.root;
        let chosen = choice.policy.as_deref().or(host.variable("CTXBOX_POLICY"));
        let preset = chosen.filter(|name| PRESETS.iter().any(|(known, _)| known == name));
        let own_file = chosen.filter(|_| preset.is_none()).map(|file| host.expand(file, &real_path(Path::new("."))));

        let claude_home = host.variable("CLAUDE_CONFIG_DIR").map_or(host.home.join(".claude"), PathBuf::from);
        let in_root = Role::Claude { anchor: root.clone() };
        let mut wanted = vec![
            (own_file.clone().unwrap_or(host.policy_file()), Role::User),
            (root.join(PROJECT_POLICY), Role::Project),
            (claude_home.join("settings.json"), Role::Claude { anchor: claude_home.clone() }),
            (root.join(SHARED_SETTINGS), in_root.clone()),
            (root.join(LOCAL_SETTINGS), in_root.clone()),
        ];
        let of_repository = repository_settings(host, root);
        wanted.extend(of_repository.clone().map(|path| (path, in_root.clone())));
        // Claude Code's copy of the settings that an organisation serves to it.
        wanted.push((claude_home.join("remote-settings.json"), in_root.clone()));
        wanted.extend(managed_settings()?.into_iter().map(|path| (path, in_root.clone())));

        let mut wanted: Vec<_> = wanted.into_iter().map(|(path, role)| (path, role, root.clone())).collect();
        for folder in folders_above(host, root) {
            let of_claude = Role::Claude { anchor: folder.to_owned() };
            let files =
                [(PROJECT_POLICY, Role::Project), (SHARED_SETTINGS, of_claude.clone()), (LOCAL_SETTINGS, of_claude)];
            // After the user's file, with the outermost first.
            wanted.splice(1..1, files.map(|(name, role)| (folder.join(name), role, folder.to_owned())));
        }

        let mut files = Vec::new();
        for (path, role, folder) in wanted {
            let text = read_text(&path).map_err(|error| PolicyError::new(path.display(), error))?;
            if text.is_none() && own_file.as_ref() == Some(&path) {
                return Err(PolicyError::new(path.display(), format!("no such file; {PRESET_NAMES}")));
            }
            let in_project = path.starts_with(&folder)
                || of_repository.as_ref() == Some(&path)
                || (text.is_some() && real_path(&path).starts_with(root));
            let trusted = !in_project || text.as_ref().is_some_and(|text| trust::holds(project, &path, text));
            files.push(Source { path, role, folder, text, in_project, trusted });
        }
        let changed = |folder: PathBuf| fs::metadata(folder).and_then(|found| found.modified()).ok();
        let search_path_changes = host.search_path().filter(|folder| !folder.starts_with(root)).map(changed).collect();
        Ok(Self { choice: choice.clone(), preset: preset.map(String::from), files, search_path_changes })
    }

    /// The user's own file, or the one chosen in its place, and whether it lies in the project.
    pub fn user_file(&self) -> (&Path, bool) {
        (&self.files[0].path, self.files[0].in_project)
    }

    /// As they would be after an edit of the user's file.
    pub fn with_user_text(mut self, text: &str) -> Self {
        self.files[0].text = Some(text.trim_start_matches('\u{feff}').to_owned());
        self
    }

    /// As they would be if the user had trusted nothing.
    pub fn without_trust(mut self) -> Self {
        self.files.iter_mut().for_each(|source| source.trusted = !source.in_project);
        self
    }

    /// The files that exist, each once.
    pub(super) fn found(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let found = self.files.iter().filter(|source| source.text.is_some() && seen.insert(&source.path));
        found.map(|source| source.path.clone()).collect()
    }
}

#[cfg(test)]
impl Sources {
    /// The user's file and an untrusted file of the project.
    pub(crate) fn of_texts(root: &Path, user: &str, project: &str) -> Self {
        let source = |path: PathBuf, role, text: &str| {
            let in_project = role == Role::Project;
            Source { path, role, folder: root.to_owned(), text: Some(text.into()), in_project, trusted: !in_project }
        };
        let files = vec![
            source("/policy.toml".into(), Role::User, user),
            source(root.join(PROJECT_POLICY), Role::Project, project),
        ];
        Self { choice: Choice::default(), preset: None, files, search_path_changes: Vec::new() }
    }
}

/// The folders above the project in its repository, innermost first. Their rules hold in a subfolder too.
///
/// A nested `.git` does not end the search, as code can make one. A linked worktree does: it has its own copy of the
/// repository's files.
fn folders_above<'a>(host: &Host, root: &'a Path) -> Vec<&'a Path> {
    let owner = |folder: &Path| folder.metadata().ok().map(|found| found.uid());
    let (mut folders, mut count) = (Vec::new(), 0);
    for folder in root.ancestors().take_while(|folder| !host.home.starts_with(folder)) {
        folders.push(folder);
        if let Ok(dot_git) = folder.join(".git").symlink_metadata() {
            // In a shared folder such as /tmp, anyone can make a repository above the project.
            if folder != root
                && ![owner(root), Some(rustix::process::geteuid().as_raw())].contains(&Some(dot_git.uid()))
            {
                break;
            }
            count = folders.len();
            if !dot_git.is_dir() && main_checkout(folder) != folder {
                break;
            }
        }
    }
    folders.into_iter().take(count).skip(1).collect()
}

/// In a subfolder or a worktree, Claude Code also reads the local settings at the top of the user's main checkout.
fn repository_settings(host: &Host, root: &Path) -> Option<PathBuf> {
    let top = main_checkout(root.ancestors().find(|folder| folder.join(".git").exists())?);
    let is_foreign = |part: &str| {
        top.join(part).symlink_metadata().is_ok_and(|found| found.uid() != rustix::process::geteuid().as_raw())
    };
    (top != root && top != host.home && ![".", ".git", ".claude"].into_iter().any(is_foreign))
        .then(|| top.join(LOCAL_SETTINGS))
}

fn managed_settings() -> Result<Vec<PathBuf>, PolicyError> {
    let folder = Path::new(MANAGED_SETTINGS);
    let drop_ins = match fs::read_dir(folder.join("managed-settings.d")) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(PolicyError::new(folder.display(), error));
        }
        listed => listed.into_iter().flatten().flatten(),
    };
    let mut files: Vec<_> =
        drop_ins.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|kind| kind == "json")).collect();
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    Ok(files)
}

/// A small settings file as text, or `None` if there is no such file.
fn read_text(path: &Path) -> io::Result<Option<String>> {
    let open = |found: fs::Metadata| match found.is_file() {
        // Without O_NONBLOCK, a FIFO that has just taken the name would hold the open for ever.
        true => File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path),
        // Code may have linked the name to a device, where opening can already have an effect.
        false => Err(io::Error::other("it is not a regular file")),
    };
    let file = match path.metadata().and_then(open) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        opened => opened?,
    };
    // A deny rule with a character lost would hide nothing.
    match encoding_rs::UTF_8.decode(&bytes_of(file)?) {
        (text, _, false) => Ok(Some(text.into_owned())),
        (_, _, true) => Err(io::Error::other("it is not UTF-8; save it as UTF-8")),
    }
}

pub(super) fn text_of(file: File) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&bytes_of(file)?).0.into_owned())
}

fn bytes_of(file: File) -> io::Result<Vec<u8>> {
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if found.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
