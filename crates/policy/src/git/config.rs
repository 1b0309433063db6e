//! Reads the settings of any repository in the project. Code may have written them, so git is not run there.

use std::path::{Path, PathBuf};

use super::folders::read;
use crate::host::Host;
use ctxbox_sandbox::paths::real_path;

/// Git follows includes only ten deep, and real settings have a handful.
const MAX_INCLUDED: usize = 1000;

/// What a git folder's settings make the host's git obey. An include counts whatever its condition, as code can change
/// what the condition tests, such as the branch.
#[derive(Default)]
pub(crate) struct RepositorySettings {
    /// Each `core.hooksPath`, as written.
    pub hooks: Vec<String>,
    /// These need not exist.
    pub included: Vec<PathBuf>,
}

impl RepositorySettings {
    pub fn read(host: &Host, git_folder: &Path) -> Self {
        let mut found = Self::default();
        let mut pending = vec![git_folder.join("config"), git_folder.join("config.worktree")];
        while let Some(file) = pending.pop() {
            let Some(settings) = Settings::read(&file) else { continue };
            found.hooks.extend(settings.values("core", "hooksPath"));
            for path in ["include", "includeIf"].iter().flat_map(|section| settings.values(section, "path")) {
                let path = host.expand(&path, file.parent().unwrap_or(git_folder));
                if found.included.len() < MAX_INCLUDED && !found.included.contains(&path) {
                    found.included.push(path.clone());
                    pending.push(path);
                }
            }
        }
        found
    }
}

pub(crate) fn submodules(checkout: &Path) -> Vec<PathBuf> {
    let paths = Settings::read(&checkout.join(".gitmodules")).map(|modules| modules.values("submodule", "path"));
    paths.into_iter().flatten().map(|path| checkout.join(path)).collect()
}

/// `core.worktree`, as written.
pub(super) fn work_tree(git_folder: &Path) -> Option<String> {
    Settings::read(&git_folder.join("config"))?.values("core", "worktree").pop()
}

struct Settings(String);

impl Settings {
    fn read(file: &Path) -> Option<Self> {
        file.is_file().then(|| read(&real_path(file)))?.map(Self)
    }

    /// The values of a key that are not empty, in any subsection.
    fn values(&self, section: &str, key: &str) -> Vec<String> {
        let mut is_inside = false;
        let value = |line: &str| {
            let mut line = line.trim();
            if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                is_inside = header.split([' ', '.']).next()?.eq_ignore_ascii_case(section);
                line = rest;
            }
            let (name, value) = line.split_once('=')?;
            let value = value.trim();
            let value =
                value.strip_prefix('"').map_or(value.split(['#', ';']).next(), |rest| rest.split('"').next())?;
            (is_inside && name.trim().eq_ignore_ascii_case(key)).then(|| value.trim().to_owned())
        };
        self.0.lines().filter_map(value).filter(|value| !value.is_empty()).collect()
    }
}
