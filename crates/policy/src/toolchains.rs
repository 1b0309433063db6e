//! Finds the system folders and toolchains that code may read, from PATH and from the toolchains' own variables.

mod known;
mod stand_in;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ctxbox_sandbox::paths::real_path;

use self::known::Layout;
pub(crate) use self::known::{KNOWN, expand};
pub use self::stand_in::StandIn;
use super::Policy;
use super::links::Links;
use super::settings::Settings;
use super::system::SYSTEM;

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
    /// The environments and folders of programs above the project that code can read.
    pub above_project: BTreeSet<PathBuf>,
    stand_ins: Vec<StandIn>,
}

impl Toolchains {
    pub fn detect(policy: &Policy) -> Self {
        let mut finder = Finder { policy, settings: Settings::read_trusted(policy), found: Self::default() };
        finder.system();
        for layout in &KNOWN.toolchain {
            finder.layout(layout);
        }
        for folder in policy.host.search_path() {
            finder.path_folder(&folder);
        }
        finder.named_by_settings();
        finder.hoisted_packages();
        finder.spellings_of_the_project();
        finder.programs_above_the_project();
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
    settings: Settings<'a>,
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

    fn vet_all(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        paths.into_iter().filter_map(|path| self.vet(&path)).collect()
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

    fn layout(&mut self, layout: &'static Layout) {
        let settings = &self.settings;
        let set = layout.variable.as_deref().and_then(|name| settings.place(&format!("${name}")));
        let usual = || layout.home.iter().filter_map(|place| settings.place(place)).find(|folder| folder.exists());
        let Some(root) = set.or_else(usual) else { return };
        let [root_text, project] = [&root, &self.policy.root].map(|path| path.display().to_string());
        let filled = |value: &str| value.replace("{root}", &root_text).replace("{project}", &project);
        self.found.variables.extend(layout.set.iter().map(|(name, value)| (name.clone(), filled(value))));
        self.found.variables.extend(layout.variable.clone().map(|name| (name, root_text)));
        let Some(root) = self.vet(&root) else { return };
        let [read, caches, scrubbed, prefixes] = [&layout.read, &layout.caches, &layout.scrubbed, &layout.prefixes]
            .map(|parts| self.vet_all(expand(&root, parts)));
        let whole = Some(&root).filter(|root| read.contains(root) && root.is_dir());
        prefixes.iter().chain(whole).for_each(|prefix| self.guard_settings_of(prefix));
        if let Some(private) = &layout.private {
            let variable = layout.variable.as_deref();
            self.found.stand_ins.push(StandIn { root, variable, caches: caches.clone(), private });
        }
        self.found.read.extend(read);
        self.found.caches.extend(caches);
        self.found.scrubbed.extend(scrubbed);
    }

    /// Libraries, certificates and the like. Such a folder can be another project, so its dot files stay hidden.
    fn named_by_settings(&mut self) {
        let named: Vec<_> = self.settings.named_paths().map(|(_, path)| path).collect();
        for path in self.vet_all(named) {
            if !self.found.covers(&path) {
                self.found.hidden.extend(expand(&path, &[".*".into(), "*.env".into()]));
                self.found.read.insert(path);
            }
        }
    }

    /// No link is followed there, as code may have made it while the whole monorepo was the project.
    fn hoisted_packages(&mut self) {
        let packages = self.policy.root.ancestors().skip(1).filter(|above| above.join("package.json").exists());
        let folders = packages.flat_map(|package| KNOWN.hoisted.iter().map(|name| package.join(name)));
        let hoisted = self.vet_all(folders.filter(|folder| real_path(folder) == *folder));
        self.found.read.extend(hoisted);
    }

    fn programs_above_the_project(&mut self) {
        let names = KNOWN.environments.iter().chain(&KNOWN.project_programs);
        let paths = self.policy.root.ancestors().skip(1).flat_map(|above| names.clone().map(|name| above.join(name)));
        self.found.above_project = paths.filter(|path| self.found.covers(path)).collect();
    }

    /// The agent knows the project by the path that the user typed, which variables such as PWD hold.
    fn spellings_of_the_project(&mut self) {
        let policy = self.policy;
        let paths = policy.host.variables().map(|(_, value)| Path::new(value)).filter(|path| path.is_absolute());
        for path in paths {
            let mut links = Links::default();
            let real = links.follow(path, |folder| policy.is_untrusted_ground(folder));
            if real.is_some_and(|real| real.starts_with(&policy.root) || policy.root.starts_with(real)) {
                self.found.links.0.extend(links.0);
            }
        }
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
        let shared_prefix = real_path(&self.policy.host.home.join(".local"));
        let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && *prefix != shared_prefix);
        let Some(prefix) = prefix.and_then(|prefix| self.vet(prefix)) else { return };
        if KNOWN.prefix_markers.iter().any(|marker| prefix.join(marker).exists()) {
            self.guard_settings_of(&prefix);
            // A virtual environment's interpreter is a link to the installation that it was made from.
            self.found.read.insert(prefix);
            self.linked_program(&folder.join("python"));
        } else {
            let parts = self.vet_all(KNOWN.prefix_parts.iter().map(|part| prefix.join(part)));
            self.found.read.extend(parts.into_iter().filter(|part| part.exists()));
        }
    }

    fn guard_settings_of(&mut self, prefix: &Path) {
        self.found.hidden.extend(KNOWN.prefix_hidden.iter().map(|name| prefix.join(name)));
        let scrubbed = KNOWN.prefix_scrubbed.iter().map(|name| prefix.join(name));
        self.found.scrubbed.extend(scrubbed.filter(|file| real_path(file) == *file));
    }
}

/// WSL adds Windows' PATH to its own. Those programs cannot run in the sandbox, and their folders hold private files.
fn is_on_windows_drive(path: &Path) -> bool {
    let drive = path.strip_prefix("/mnt").ok().and_then(|below| below.iter().next());
    drive.is_some_and(|drive| drive.len() == 1) && Path::new("/run/WSL").exists()
}
