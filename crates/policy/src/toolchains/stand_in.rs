//! A private folder in place of a tool's own, which starts with links to what the user has downloaded.

use std::path::{Path, PathBuf};

use super::known::{Private, expand};
use crate::plan::{Access, Plan};
use crate::{Capabilities, Policy, wildcard};

#[derive(Debug)]
pub struct StandIn {
    /// The user's folder, as a real path.
    pub root: PathBuf,
    pub(super) variable: Option<&'static str>,
    pub(super) caches: Vec<PathBuf>,
    pub(super) private: &'static Private,
}

impl StandIn {
    /// Below the private cache.
    pub fn folder(&self) -> &Path {
        &self.private.folder
    }

    /// What sends the tool there. `cache` is the private cache, as code sees it.
    pub(crate) fn variables(&self, cache: &Path) -> Vec<(String, String)> {
        let folder = cache.join(self.folder()).display().to_string();
        let others = self.private.set.iter().map(|(name, value)| (name.clone(), value.replace("{folder}", &folder)));
        others.chain(self.variable.map(|name| (name.into(), folder.clone()))).collect()
    }

    /// What there is of the linked parts below `top`, which is the root or the stand-in, as relative paths.
    pub fn linked(&self, top: &Path) -> impl Iterator<Item = PathBuf> {
        let is_skipped = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            self.private.skipped.iter().any(|pattern| wildcard::matches(pattern, &name))
        };
        let found = expand(top, &self.private.linked).into_iter();
        let found = found.filter(move |path| !is_skipped(path) && path.symlink_metadata().is_ok());
        found.filter_map(move |path| Some(path.strip_prefix(top).ok()?.to_owned()))
    }

    /// Relative paths, which need not exist.
    pub fn copied(&self) -> &[PathBuf] {
        &self.private.copied
    }
}

impl Policy {
    /// Those that a run with this plan uses.
    pub fn stand_ins<'a>(&'a self, plan: &'a Plan, can: Capabilities) -> impl Iterator<Item = &'a StandIn> {
        self.toolchains().stand_ins.iter().filter(move |stand_in| match stand_in.caches.first() {
            None => true,
            // An overlay needs a folder to lie on.
            Some(cache) if !cache.exists() => self.has_network(),
            Some(cache) => !can.own_root && plan.governing(cache).is_some_and(|entry| entry.access == Access::Cache),
        })
    }
}
