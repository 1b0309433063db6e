//! The variables that code starts with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxbox_sandbox::PrivateFolders;

use super::links::Links;
use super::plan::{Access, Plan, Reason};
use super::settings::Difference;
use super::system::{BuildFolder, SYSTEM};
use super::toolchains::KNOWN;
use super::{Capabilities, Policy};

/// The shell sets these itself, so code that uses one misses nothing.
const SHELL_VARIABLES: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "COLUMNS", "LINES"];

impl Policy {
    /// `folders` are as code sees them. [`Self::activate`] adds what depends on the working folder.
    pub fn environment(&self, plan: &Plan, can: Capabilities, folders: &PrivateFolders) -> BTreeMap<String, String> {
        let text = |path: &Path| path.display().to_string();
        let set = SYSTEM.set.iter().chain(SYSTEM.set_without_own_root.iter().filter(|_| !can.own_root));
        let mut variables: BTreeMap<_, _> =
            set.map(|(name, value)| (name.clone(), in_private_folders(value, folders))).collect();
        if !self.has_network() {
            variables.extend(SYSTEM.set_offline.clone());
        }
        variables.insert("LANG".into(), if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" }.into());
        variables.extend(self.toolchains().variables.clone());
        variables.extend(self.stand_ins(plan, can).flat_map(|stand_in| stand_in.variables(&folders.cache)));
        for build in self.redirected_builds(plan, can) {
            variables.insert(build.variable.clone(), in_private_folders(&build.value, folders));
        }
        variables.extend(self.tool_variables());
        let passed = self.host.variables().filter(|(name, _)| self.passes_whole(name));
        variables.extend(passed.map(|(name, value)| (name.into(), value.into())));
        // The HTTP server's token is never code's to have, whatever pattern is passed.
        variables.retain(|name, _| !name.starts_with("CTXBOX_TOKEN"));
        variables.insert("PATH".into(), joined(self.search_path().iter().cloned()));
        variables.insert("HOME".into(), text(&folders.home));
        variables.insert("TMPDIR".into(), text(&folders.tmp));
        variables.insert("TMPPREFIX".into(), text(&folders.tmp.join("zsh")));
        variables
    }

    pub(super) fn passes_whole(&self, name: &str) -> bool {
        SYSTEM.variables.iter().chain(&self.passed_variables).any(|pattern| names_variable(pattern, name))
            && !self.deny_variables.iter().any(|denied| denied == name)
    }

    /// Makes the nearest virtual environment active, and puts the project's other programs after the user's.
    /// `first` is a folder of programs that comes before all.
    pub fn activate(&self, variables: &mut BTreeMap<String, String>, working_folder: &Path, first: Option<PathBuf>) {
        let environment =
            self.nearest_first(working_folder, &KNOWN.environments).into_iter().find(|it| is_environment(it));
        let others = self.nearest_first(working_folder, &KNOWN.project_programs).into_iter().filter(|it| it.is_dir());
        let folders = environment.iter().map(|it| it.join("bin")).chain(self.search_path().iter().cloned());
        variables.insert("PATH".into(), joined(first.into_iter().chain(folders).chain(others)));
        variables.extend(environment.map(|it| ("VIRTUAL_ENV".into(), it.display().to_string())));
    }

    /// Where the project keeps its own programs. They run confined like everything else.
    pub fn project_programs(&self, working_folder: &Path) -> Vec<PathBuf> {
        let environments = self.nearest_first(working_folder, &KNOWN.environments).into_iter().map(|it| it.join("bin"));
        environments.chain(self.nearest_first(working_folder, &KNOWN.project_programs)).collect()
    }

    /// Each of `names` in the working folder and in those above it, as far as code can read them.
    fn nearest_first(&self, working_folder: &Path, names: &[PathBuf]) -> Vec<PathBuf> {
        let start = if working_folder.starts_with(&self.root) { working_folder } else { &self.root };
        let paths = start.ancestors().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        paths.filter(|path| path.starts_with(&self.root) || self.toolchains().above_project.contains(path)).collect()
    }

    fn redirected_builds(&self, plan: &Plan, can: Capabilities) -> impl Iterator<Item = &'static BuildFolder> {
        SYSTEM.build_folders.iter().filter(move |build| {
            let folder = self.root.join(&build.folder);
            let is_writable = || plan.governing(&folder).is_some_and(|entry| entry.access == Access::Write);
            !(can.creates_beside_protected || (folder.exists() && is_writable()))
        })
    }

    /// A word on each build folder that goes to the private cache.
    pub fn redirections(&self, plan: &Plan, can: Capabilities) -> impl Iterator<Item = Difference> {
        self.redirected_builds(plan, can).filter(|build| self.host.variable(&build.variable).is_none()).map(|build| {
            let (folder, variable) = (build.folder.display(), &build.variable);
            let text = format!(
                "{folder} cannot be made here, so ${variable} keeps it out of the project; to have it there, add it to \
                 filesystem.write"
            );
            Difference { text, programs: build.programs.clone(), matters_on_failure: false }
        })
    }

    /// What code cannot reach on the way to a virtual environment's Python. Code can have made the link, so it grants
    /// nothing.
    pub(crate) fn unreachable_python(&self, environment: &Path) -> Option<PathBuf> {
        let mut links = Links::default();
        let python = links.follow(&environment.join("bin/python"), |_| false).filter(|python| python.is_file())?;
        let ways = links.0.into_keys().filter(|link| !self.toolchains().links.0.contains_key(link));
        // What is hidden is no Python of the user's: it lies in the private folders, for one.
        [python].into_iter().chain(ways).find(|it| self.check_read(it).is_err() && self.check_not_hidden(it).is_ok())
    }

    /// A word on each virtual environment that cannot be used.
    pub fn unusable_environments(&self, plan: &Plan) -> impl Iterator<Item = Difference> {
        let guarded = plan.entries.iter().filter(|entry| entry.reason == Some(Reason::UnreachablePython));
        guarded.filter_map(|entry| {
            let python = self.unreachable_python(&entry.path)?;
            let prefix = python.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
            let refusal = self.why(plan, prefix.unwrap_or(&python), false).err()?;
            let text = format!(
                "{} cannot be used, for want of its Python: {}",
                self.shown(&entry.path),
                refusal.explanation()
            );
            Some(Difference { text, programs: Vec::new(), matters_on_failure: true })
        })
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
}

pub(crate) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

/// A folder with a colon in its name cannot be on a search path.
fn joined(folders: impl Iterator<Item = PathBuf>) -> String {
    let names: Vec<_> = folders.map(|folder| folder.display().to_string()).filter(|name| !name.contains(':')).collect();
    names.join(":")
}

pub(super) fn in_private_folders(text: &str, folders: &PrivateFolders) -> String {
    let places = [("{cache}", &folders.cache), ("{home}", &folders.home), ("{tmp}", &folders.tmp)];
    places.iter().fold(text.to_owned(), |text, (name, folder)| text.replace(name, &folder.to_string_lossy()))
}

/// A `*` at the end of `pattern` matches any ending.
pub(super) fn names_variable(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
