//! `policy/system.toml`: the system folders, the protected names and the base environment.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct System {
    pub read: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub scrubbed: Vec<PathBuf>,
    pub owner_checked: Vec<String>,
    pub protected: Vec<PathBuf>,
    pub worktrees: PathBuf,
    pub made_by_rename: Vec<String>,
    pub protected_in_git: Vec<PathBuf>,
    pub git_folders: Vec<PathBuf>,
    pub stores: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub set_without_own_root: BTreeMap<String, String>,
    pub set_offline: BTreeMap<String, String>,
    pub build_folders: Vec<BuildFolder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BuildFolder {
    pub folder: PathBuf,
    pub variable: String,
    pub value: String,
    pub programs: Vec<String>,
}

pub(super) static SYSTEM: LazyLock<System> =
    LazyLock::new(|| toml::from_str(include_str!("../../../policy/system.toml")).expect("the embedded file is tested"));

pub(super) const SETTINGS_FOLDER: &str = if cfg!(target_os = "macos") { "/private/etc" } else { "/etc" };

/// Whether it is a folder that its tool makes under a temporary name, and then renames.
pub(super) fn is_made_by_rename(path: &Path) -> bool {
    SYSTEM.made_by_rename.iter().any(|name| path.ends_with(name))
}

/// Root owns the machine's keys and password hashes, and keeps an owner's rights without any capability.
pub(super) fn is_private_setting(path: &Path) -> bool {
    path.starts_with(SETTINGS_FOLDER) && path.symlink_metadata().is_ok_and(|found| found.mode() & 0o004 == 0)
}
