//! A project's store as one call sees it.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use ctxbox_policy::Policy;
use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::real_path;
use tokio_util::sync::CancellationToken;

use super::store::{Origin, Source, Store};

pub struct Library<'a> {
    pub store: &'a Store,
    /// Decides which files may be stored, and which stored ones may still be shown.
    pub policy: Arc<Policy>,
    pub host: &'a Host,
    /// The project's top folder.
    pub root: &'a Path,
    pub session: &'a str,
    pub cancel: &'a CancellationToken,
}

impl Library<'_> {
    pub(super) fn check_cancelled(&self) -> anyhow::Result<()> {
        ensure!(!self.cancel.is_cancelled(), "cancelled");
        Ok(())
    }

    /// False if the policy now hides the file that the source is, or was made from.
    pub(super) fn may_serve(&self, source: &Source) -> bool {
        let is_hidden = |typed: &String| {
            let path = self.host.expand(typed, self.root);
            self.policy.rule_against_reading(&path).is_some()
                || self.policy.check_not_hidden(&real_path(&path)).is_err()
        };
        match &source.origin {
            Origin::File { path, .. } => self.policy.check_read(path).is_ok(),
            Origin::Run(run) => !run.inputs.iter().any(is_hidden),
            Origin::Text | Origin::Url { .. } => true,
        }
    }

    /// A file's default label: its path from the project's root, or its absolute path if it lies outside.
    pub fn relative(&self, path: &Path) -> String {
        let below = path.strip_prefix(self.root).unwrap_or(path);
        let name = if below.as_os_str().is_empty() { ".".into() } else { below.to_string_lossy() };
        name.replace(char::is_control, "?")
    }

    /// Indexes whatever of `sources` is not indexed yet. `progress` gets the bytes done and the bytes to do.
    pub fn catch_up(&self, sources: &[Source], mut progress: impl FnMut(u64, u64)) -> anyhow::Result<()> {
        let total = sources.iter().map(|source| source.bytes - source.indexed).sum();
        let mut before = 0;
        for source in sources.iter().filter(|source| source.indexed < source.bytes) {
            self.store.index(source, |done| {
                progress(before + done - source.indexed, total);
                !self.cancel.is_cancelled()
            })?;
            self.check_cancelled()?;
            before += source.bytes - source.indexed;
        }
        Ok(())
    }
}
