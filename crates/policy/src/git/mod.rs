//! What the policy needs to know of git: where a repository really is, and what its settings make the host run.

mod config;
mod folders;
mod home;
mod program;

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use config::{RepositorySettings, submodules};
pub(crate) use folders::{folders_behind, is_kept_for, linked_folders, main_checkout, worktrees};
pub use home::GitHome;
pub(crate) use home::Sources;
pub(crate) use program::PATIENCE;

use crate::plan::{Identity, PlanError};
use crate::{Policy, scrub};
use ctxbox_sandbox::nofollow;

/// About 400,000 entries. A longer reflog is not checked, and code sees it empty.
const MAX_REFLOG_BYTES: u64 = 64 << 20;

/// One line of `git config --list`.
#[derive(Debug, Clone)]
pub struct Setting {
    pub scope: Scope,
    /// The file that sets it, which may be an included one.
    pub file: PathBuf,
    /// With the section and the name in lower case.
    pub key: String,
    pub value: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    System,
    User,
    /// The repository's files and what they include. Code may have written these while another folder was the project.
    Repository,
}

/// The host's git settings for the project, as git itself reads them.
#[derive(Default)]
pub(crate) struct HostSettings {
    pub listing: Vec<Setting>,
    /// The hooks folder and every settings file, included ones too.
    pub guarded: Vec<PathBuf>,
    stamps: Vec<(PathBuf, Option<Identity>)>,
}

impl HostSettings {
    pub fn read(policy: &Policy) -> Result<Self, PlanError> {
        let (root, host) = (&policy.root, &policy.host);
        let output = program::run(policy, &["config", "--list", "-z", "--show-scope", "--show-origin"], &[])?;
        let fields: Vec<_> = output.split(|byte| *byte == 0).collect();
        let listing: Vec<_> = fields.as_chunks().0.iter().filter_map(|fields| Setting::parse(fields, root)).collect();
        let mut guarded = Vec::new();
        for Setting { file, key, value, .. } in &listing {
            if key == "core.hookspath" && !value.is_empty() {
                guarded.push(host.expand(value, root));
            } else if key.starts_with("include") && key.ends_with(".path") {
                guarded.push(host.expand(value, file.parent().unwrap_or(root)));
            }
            guarded.push(file.clone());
        }
        guarded.sort();
        guarded.dedup();
        let usual = [root.join(".git"), root.join(".git/config"), host.home.join(".gitconfig")];
        let stamps = guarded.iter().cloned().chain(usual).map(|path| (path.clone(), stamp(&path))).collect();
        Ok(Self { listing, guarded, stamps })
    }

    pub fn is_current(&self) -> bool {
        !self.stamps.is_empty() && self.stamps.iter().all(|(path, then)| stamp(path) == *then)
    }
}

impl Setting {
    fn parse([scope, origin, setting]: &[&[u8]; 3], root: &Path) -> Option<Self> {
        let scope = match *scope {
            b"system" => Scope::System,
            b"global" => Scope::User,
            _ => Scope::Repository,
        };
        let file = root.join(OsStr::from_bytes(origin.strip_prefix(b"file:")?));
        let setting = String::from_utf8_lossy(setting);
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
        Some(Self { scope, file, key: key.into(), value: value.into() })
    }
}

pub(crate) fn stamp(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|found| Identity::of(&found))
}

/// Those of `paths` that git tracks, or tracks something below.
pub(crate) fn tracked(policy: &Policy, paths: &[&Path]) -> Result<Vec<PathBuf>, PlanError> {
    // A partial clone may otherwise fetch, through a program that its settings name.
    let arguments =
        ["-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--literal-pathspecs", "ls-files", "-z", "--"];
    let listings: Vec<_> =
        paths.chunks(200).map(|paths| program::run(policy, &arguments, paths)).collect::<Result<_, _>>()?;
    let names = listings.iter().flat_map(|listing| listing.split(|byte| *byte == 0));
    Ok(names.filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).into()).collect())
}

/// A reflog without the credentials in its URLs, or `None` if it has none. One that cannot be checked comes back empty.
pub(crate) fn clean_reflog(path: &Path) -> Option<Vec<u8>> {
    let mut log = Vec::new();
    match nofollow::open_file(path).and_then(|file| file.take(MAX_REFLOG_BYTES).read_to_end(&mut log)) {
        Ok(length) if (length as u64) < MAX_REFLOG_BYTES => memchr::memmem::find(&log, b"://")?,
        _ => return Some(Vec::new()),
    };
    let log = String::from_utf8_lossy(&log);
    Some(scrub::without_url_credentials(&log)).filter(|clean| *clean != log).map(String::into_bytes)
}
