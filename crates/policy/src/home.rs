//! What code finds in its private home, and the system's files of which it needs a copy of its own.

use std::path::{Path, PathBuf};

use ctxbox_sandbox::{PrivateFolders, nofollow, paths::real_path};

use crate::Policy;
use crate::plan::{Link, Plan};
use crate::settings::{Difference, Settings};
use crate::sources::text_of;
use crate::system::SYSTEM;
use crate::toolchains::expand;

impl Policy {
    /// The user's settings files without their credentials, by their paths below the home folder, and what will
    /// differ from outside. `folders` are as code sees them.
    pub fn home_files(&self, folders: &PrivateFolders) -> (Vec<(PathBuf, Vec<u8>)>, Vec<Difference>) {
        Settings::read(self).into_home(folders)
    }

    /// Links in the private home to what code may read of the user's, so that `~/...` finds it. They go around the
    /// paths in `taken`, which are below the home folder.
    pub fn home_links(&self, plan: &Plan, home: &Path, taken: &[&Path]) -> Vec<Link> {
        let real_home = &self.host.home;
        let mut tops: Vec<_> = plan.below(real_home).map(|entry| entry.path.clone()).collect();
        tops.dedup_by(|later, earlier| later.starts_with(earlier));
        if plan.governing(real_home).is_some() {
            tops = vec![real_home.clone()];
        }
        let mut links = Vec::new();
        while let Some(target) = tops.pop() {
            let Ok(name) = target.strip_prefix(real_home) else { continue };
            if target == *real_home || taken.iter().any(|own| own.starts_with(name)) {
                tops.extend(target.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            } else {
                links.push(Link { path: home.join(name), target });
            }
        }
        links
    }

    /// Root's files that a tool refuses when they seem to have another owner, each with its content.
    pub fn owner_checked_files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        if rustix::process::geteuid().is_root() {
            return Vec::new();
        }
        let files = expand(Path::new("/"), &SYSTEM.owner_checked).into_iter().map(|path| real_path(&path));
        let with_text = |path: PathBuf| Some((nofollow::open_file(&path).and_then(text_of).ok()?, path));
        let readable = files.filter(|path| self.check_read(path).is_ok()).filter_map(with_text);
        readable.map(|(text, path)| (path, text.into_bytes())).collect()
    }
}
