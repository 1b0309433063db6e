//! The variables and home folder that code starts with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxbox_sandbox::PrivateFolders;

use super::plan::{Access, Link, Plan};
use super::system::SYSTEM;
use super::{Capabilities, Policy};

/// The shell sets these itself, so code that uses one misses nothing.
const SHELL_VARIABLES: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "COLUMNS", "LINES"];

/// Where a project keeps its own programs. They run confined like everything else.
pub const PROJECT_PROGRAMS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

impl Policy {
    /// `folders` are as code sees them.
    pub fn environment(&self, plan: &Plan, can: Capabilities, folders: &PrivateFolders) -> BTreeMap<String, String> {
        let text = |path: &Path| path.display().to_string();
        let in_cache = |value: &str| value.replace("{cache}", &text(&folders.cache));
        let mut variables: BTreeMap<_, _> =
            SYSTEM.set.iter().map(|(name, value)| (name.clone(), in_cache(value))).collect();
        if self.network.is_empty() {
            variables.extend(SYSTEM.set_offline.clone());
        }
        variables.insert("LANG".into(), if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" }.into());
        variables.insert("CARGO_HOME".into(), in_cache("{cache}/cargo"));
        variables.insert("CARGO_INSTALL_ROOT".into(), text(&folders.home.join(".local")));
        variables.extend(self.toolchains().variables.clone());
        for build in &SYSTEM.build_folders {
            let folder = self.root.join(&build.folder);
            let is_writable = plan.governing(&folder).is_some_and(|entry| entry.access == Access::Write);
            if !is_writable || (!can.creates_beside_protected && !folder.exists()) {
                variables.insert(build.variable.clone(), in_cache(&build.value));
            }
        }
        let is_passed = |name: &str| {
            SYSTEM.variables.iter().chain(&self.passed_variables).any(|pattern| names_variable(pattern, name))
                && !self.deny_variables.iter().any(|denied| denied == name)
        };
        variables.extend(self.host.variables().filter(|(name, _)| is_passed(name)).map(|(n, v)| (n.into(), v.into())));
        // The HTTP server's token is never code's to have, whatever pattern is passed.
        variables.retain(|name, _| !name.starts_with("CTXBOX_TOKEN"));
        // The project's own programs come last, so that none takes the place of one of the user's.
        let own = PROJECT_PROGRAMS.iter().map(|folder| self.root.join(folder));
        let own = own.filter(|folder| folder.is_dir() && std::env::join_paths([folder]).is_ok());
        let search_path = std::env::join_paths(self.search_path().iter().cloned().chain(own)).unwrap_or_default();
        variables.insert("PATH".into(), search_path.to_string_lossy().into_owned());
        variables.insert("HOME".into(), text(&folders.home));
        variables.insert("TMPDIR".into(), text(&folders.tmp));
        variables.insert("TMPPREFIX".into(), text(&folders.tmp.join("zsh")));
        variables
    }

    /// The folders of the user's PATH that code can read.
    pub fn search_path(&self) -> &[PathBuf] {
        &self.toolchains().search_path
    }

    /// The user's variables that are missing from `given`.
    pub fn withheld_variables<'a>(&'a self, given: &'a BTreeMap<String, String>) -> impl Iterator<Item = &'a str> {
        let names = self.host.variables().map(|(name, _)| name);
        names.filter(|name| !given.contains_key(*name) && !SHELL_VARIABLES.contains(name))
    }

    /// Links in the private home to what code may read of the user's, so that `~/...` finds it.
    pub fn home_links(&self, plan: &Plan, home: &Path) -> Vec<Link> {
        let real_home = &self.host.home;
        let tops: Vec<_> = if plan.governing(real_home).is_some() {
            real_home.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
        } else {
            let mut tops: Vec<_> = plan.below(real_home).map(|entry| &entry.path).collect();
            tops.dedup_by(|later, earlier| later.starts_with(earlier));
            tops.into_iter().cloned().collect()
        };
        let link = |target: PathBuf| Some(Link { path: home.join(target.strip_prefix(real_home).ok()?), target });
        tops.into_iter().filter_map(link).collect()
    }
}

/// A `*` at the end of `pattern` matches any ending.
pub(super) fn names_variable(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
