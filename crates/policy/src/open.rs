//! How the server reads a path for the agent: by the same policy as code, and with no race against a link.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::pattern::LONGEST_PATH;
use super::plan::Reason;
use super::rules::Denial;
use super::{Policy, Refusal, git, scrub};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::real_path;

#[derive(Debug)]
pub struct Opened {
    pub file: File,
    /// The real path.
    pub path: PathBuf,
    pub is_dir: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{} is a pipe, socket or device; only files and folders are read", .0.display())]
    Special(PathBuf),
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

/// The hidden links in each folder, as of its last change.
#[derive(Debug, Default)]
pub(super) struct HiddenLinks(Mutex<HashMap<PathBuf, (SystemTime, Vec<PathBuf>)>>);

impl Policy {
    /// `path` is absolute, starts with `~`, or is relative to the project.
    pub fn open(&self, path: &Path) -> Result<Opened, OpenError> {
        let failed = |cause| OpenError::Io { path: path.to_owned(), cause };
        if path.as_os_str().len() > LONGEST_PATH {
            return Err(OpenError::Io { path: "that path".into(), cause: rustix::io::Errno::NAMETOOLONG.into() });
        }
        let typed = path.strip_prefix("~").map_or(self.root.join(path), |rest| self.host.home.join(rest));
        let real = real_path(&typed);
        self.check_not_hidden(&typed)?;
        self.check_read(&real)?;
        if self.is_behind_hidden_link(&real) {
            return Err(self.explain(&real, Denial::Because(Reason::BehindHiddenLink), false).into());
        }
        if self.holds_credentials(&real) {
            return Err(self.refusal(&real, "holds credentials; code sees a copy without them").into());
        }
        // Opening a device can already have an effect, so its kind is checked before as well as after.
        let is_plain = |found: &std::fs::Metadata| found.is_file() || found.is_dir();
        if !is_plain(&real.metadata().map_err(failed)?) {
            return Err(OpenError::Special(path.to_owned()));
        }
        // The path was checked with its links resolved, so a link found now was swapped in since.
        let file = nofollow::open_file(&real).map_err(failed)?;
        let found = file.metadata().map_err(failed)?;
        if !is_plain(&found) {
            return Err(OpenError::Special(path.to_owned()));
        }
        Ok(Opened { file, path: real, is_dir: found.is_dir() })
    }

    /// Only the folders above the path are looked at, since a hook cannot wait for a walk of the project.
    fn is_behind_hidden_link(&self, path: &Path) -> bool {
        let mut known = locked(&self.hidden_links.0);
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root)).any(|folder| {
            let Ok(changed) = folder.metadata().and_then(|found| found.modified()) else { return false };
            if known.get(folder).is_none_or(|(then, _)| *then != changed) {
                let entries = folder.read_dir().into_iter().flatten().flatten();
                let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
                let hidden = links.map(|link| link.path()).filter(|link| self.check_not_hidden(link).is_err());
                known.insert(folder.to_owned(), (changed, hidden.collect()));
            }
            let mut targets = known[folder].1.iter().map(|link| real_path(link));
            targets.any(|target| self.is_below_root(&target) && path.starts_with(target))
        })
    }

    fn holds_credentials(&self, path: &Path) -> bool {
        let in_git_folder = || self.git_folder_above(path).is_some() || path.with_file_name("HEAD").exists();
        let is_git_config = path.file_stem().is_some_and(|name| name == "config") && in_git_folder();
        let is_settings = is_git_config || (!path.starts_with(&self.root) && self.toolchains().scrubbed.contains(path));
        let is_reflog = path.ancestors().any(|above| above.ends_with("logs") && above.with_file_name("HEAD").exists());
        (is_settings && scrub::clean_copy(path).is_some())
            || (is_reflog && path.is_file() && git::clean_reflog(path).is_some())
    }
}
