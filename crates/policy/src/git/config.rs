//! Reads the settings of any repository in the project. Code may have written them, so git is not run there.

use std::path::{Path, PathBuf};

use gix_config::file::Metadata;

use super::folders::read;
use crate::host::Host;
use ctxbox_sandbox::paths::real_path;

/// Git follows includes only ten deep, and real settings have a handful.
const MAX_INCLUDED: usize = 1000;

/// What a git folder's settings make the host's git obey. An include counts whatever its condition, as code can change
/// what the condition tests, such as the branch.
#[derive(Clone, Default)]
pub(crate) struct RepositorySettings {
    /// Each `core.hooksPath`, as written.
    pub hooks: Vec<String>,
    /// These need not exist.
    pub included: Vec<PathBuf>,
    pub uses_sha256: bool,
}

impl RepositorySettings {
    pub fn read(host: &Host, git_folder: &Path) -> Self {
        let mut found = Self::default();
        let mut pending = vec![git_folder.join("config"), git_folder.join("config.worktree")];
        while let Some(file) = pending.pop() {
            let Some(settings) = Settings::read(&file) else { continue };
            found.uses_sha256 |= settings.values("extensions", "objectFormat").iter().any(|format| format == "sha256");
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

struct Settings(gix_config::File);

impl Settings {
    /// `None` also for a file with a syntax error, at which git itself stops.
    fn read(file: &Path) -> Option<Self> {
        let text = file.is_file().then(|| read(&real_path(file)))??;
        gix_config::File::from_bytes_no_includes(text.as_bytes(), Metadata::api(), Default::default()).ok().map(Self)
    }

    /// The values of a key that are not empty, in any subsection.
    fn values(&self, section: &str, key: &str) -> Vec<String> {
        let values = self.0.sections_by_name(section).into_iter().flatten().flat_map(|section| section.values(key));
        values.filter(|value| !value.is_empty()).map(|value| value.to_string()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_value_is_read_as_git_reads_it() {
        for text in [
            "[core]\n\thooksPath = hk # x\n",
            "[CORE] HOOKSPATH=\"h # k\" ; x\r\n",
            "\u{feff}[core]\nhooksPath = h\\\nk\n",
            "[core]\nhooksPath = a\"b c\"\\\\d\n[other]\nhooksPath = no\n",
            "[core]\nbare\n#hooksPath = no\nhooksPath = hk",
        ] {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            let mut git = std::process::Command::new("git");
            let said = git.args(["config", "-f"]).arg(file.path()).arg("core.hooksPath").output().unwrap().stdout;
            let ours = Settings::read(file.path()).unwrap().values("core", "hooksPath");
            assert_eq!(ours, [String::from_utf8(said).unwrap().trim_end()], "{text}");
        }
    }
}
