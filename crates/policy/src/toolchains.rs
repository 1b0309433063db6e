//! Finds the system folders and toolchains that code may read, from PATH and from the toolchains' own variables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::Policy;
use super::links::Links;
use super::system::SYSTEM;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    prefix_markers: Vec<PathBuf>,
    prefix_parts: Vec<PathBuf>,
    prefix_hidden: Vec<PathBuf>,
    commands: Vec<String>,
    toolchain: Vec<Layout>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Layout {
    variable: Option<String>,
    home: Vec<PathBuf>,
    read: Vec<PathBuf>,
    caches: Vec<PathBuf>,
    scrubbed: Vec<PathBuf>,
    set: BTreeMap<String, String>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policy/toolchains.toml")).expect("the embedded file is tested")
});

/// Real paths. Those below a toolchain's root need not exist yet.
#[derive(Debug, Default)]
pub(super) struct Toolchains {
    pub system: BTreeSet<PathBuf>,
    pub read: BTreeSet<PathBuf>,
    pub caches: BTreeSet<PathBuf>,
    pub scrubbed: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
    pub links: Links,
    pub variables: BTreeMap<String, String>,
    /// The folders of PATH that code can read.
    pub search_path: Vec<PathBuf>,
}

impl Toolchains {
    pub fn detect(policy: &Policy) -> Self {
        let mut finder = Finder { policy, found: Self::default() };
        finder.system();
        for layout in &KNOWN.toolchain {
            finder.layout(layout);
        }
        for folder in policy.host.search_path() {
            finder.path_folder(&folder);
        }
        // Those in the system folders come with them.
        let Self { links, system, .. } = &mut finder.found;
        links.0.retain(|link, _| !link.ancestors().skip(1).any(|folder| system.contains(folder)));
        finder.found
    }

    pub fn covers(&self, path: &Path) -> bool {
        let sets = [&self.system, &self.read, &self.caches, &self.scrubbed];
        path.ancestors().any(|folder| sets.iter().any(|set| set.contains(folder)))
    }
}

struct Finder<'a> {
    policy: &'a Policy,
    found: Toolchains,
}

impl Finder<'_> {
    /// The real path, unless code could have chosen it or it holds the user's home or project.
    fn vet(&mut self, path: &Path) -> Option<PathBuf> {
        let policy = self.policy;
        let real = self.found.links.follow(path, |folder| policy.is_untrusted_ground(folder))?;
        let too_wide =
            [&policy.host.home, &policy.root, &policy.host.data_dir].iter().any(|own| own.starts_with(&real));
        (!too_wide && !policy.is_untrusted_ground(&real)).then_some(real)
    }

    fn vet_all(&mut self, root: &Path, parts: &[PathBuf]) -> Vec<PathBuf> {
        parts.iter().filter_map(|part| self.vet(&root.join(part))).collect()
    }

    fn system(&mut self) {
        let found = &mut self.found;
        let mut real = |paths: &[PathBuf]| -> BTreeSet<_> {
            paths.iter().filter_map(|path| found.links.follow(path, |_| false)).collect()
        };
        (found.system, found.hidden, found.scrubbed) =
            (real(&SYSTEM.read), real(&SYSTEM.hidden), real(&SYSTEM.scrubbed));
        found.system.retain(|folder| folder.exists());
    }

    fn layout(&mut self, layout: &Layout) {
        let host = &self.policy.host;
        let set = layout.variable.as_deref().and_then(|name| host.variable(name)).map(PathBuf::from);
        let usual = || layout.home.iter().map(|folder| host.home.join(folder)).find(|folder| folder.exists());
        let Some(root) = set.filter(|root| root.is_absolute()).or_else(usual) else { return };
        if let Some(name) = &layout.variable {
            self.found.variables.insert(name.clone(), root.display().to_string());
        }
        self.found.variables.extend(layout.set.clone());
        let Some(root) = self.vet(&root) else { return };
        let [read, caches, scrubbed] = [&layout.read, &layout.caches, &layout.scrubbed].map(|p| self.vet_all(&root, p));
        if read.contains(&root) && root.is_dir() {
            self.hide_settings_of(&root);
        }
        self.found.read.extend(read);
        self.found.caches.extend(caches);
        self.found.scrubbed.extend(scrubbed);
    }

    fn path_folder(&mut self, folder: &Path) {
        if self.policy.is_untrusted_ground(folder) {
            return self.found.search_path.push(folder.to_owned());
        }
        let Some(real) = self.vet(folder).filter(|real| !is_on_windows_drive(real) && real.is_dir()) else { return };
        if self.found.search_path.iter().any(|listed| listed == folder) {
            return;
        }
        self.found.search_path.push(folder.to_owned());
        self.program_folder(&real);
        // A distribution's thousands of links stay within the system folders, apart from those of its alternatives.
        let programs: Vec<PathBuf> = if matches!(real.to_str(), Some("/usr/bin" | "/usr/sbin" | "/bin" | "/sbin")) {
            KNOWN.commands.iter().map(|name| real.join(name)).filter(|program| program.is_symlink()).collect()
        } else {
            let entries = real.read_dir().into_iter().flatten().flatten();
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|e| e.path()).collect()
        };
        for program in programs {
            self.linked_program(&program);
        }
    }

    fn linked_program(&mut self, link: &Path) {
        let Some(program) = self.vet(link).filter(|program| !self.found.covers(program) && program.is_file()) else {
            return;
        };
        let is_marked = |folder: &&Path| KNOWN.prefix_markers.iter().any(|marker| folder.join(marker).exists());
        let modules = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        if let Some(whole) = modules.or(program.parent().filter(is_marked)).and_then(|folder| self.vet(folder)) {
            self.found.read.insert(whole);
        } else if let Some(bin) = program.parent().filter(|folder| folder.ends_with("bin")) {
            self.program_folder(bin);
        } else {
            self.found.read.insert(program);
        }
    }

    /// Grants a folder of programs and, if it is a prefix's `bin`, what those programs load.
    fn program_folder(&mut self, folder: &Path) {
        if folder.ancestors().any(|above| self.found.system.contains(above)) {
            return;
        }
        self.found.read.insert(folder.to_owned());
        let shared_prefix = ctxbox_sandbox::paths::real_path(&self.policy.host.home.join(".local"));
        let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && *prefix != shared_prefix);
        let Some(prefix) = prefix.and_then(|prefix| self.vet(prefix)) else { return };
        if KNOWN.prefix_markers.iter().any(|marker| prefix.join(marker).exists()) {
            self.hide_settings_of(&prefix);
            // A virtual environment's interpreter is a link to the installation that it was made from.
            self.found.read.insert(prefix);
            self.linked_program(&folder.join("python"));
        } else {
            let parts = self.vet_all(&prefix, &KNOWN.prefix_parts);
            self.found.read.extend(parts.into_iter().filter(|part| part.exists()));
        }
    }

    fn hide_settings_of(&mut self, prefix: &Path) {
        self.found.hidden.extend(KNOWN.prefix_hidden.iter().map(|name| prefix.join(name)));
    }
}

/// WSL adds Windows' PATH to its own. Those programs cannot run in the sandbox, and their folders hold private files.
fn is_on_windows_drive(path: &Path) -> bool {
    let drive = path.strip_prefix("/mnt").ok().and_then(|below| below.iter().next());
    drive.is_some_and(|drive| drive.len() == 1) && Path::new("/run/WSL").exists()
}
