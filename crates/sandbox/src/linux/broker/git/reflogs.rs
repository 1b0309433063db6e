//! Keeps the lines of reflogs through the changes that git needs to be allowed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{CWD, OFlags};

use super::parts::OWN_PREFIX;
use crate::linux::broker::rules::Change;
use crate::lock::locked;
use crate::nofollow;
use crate::plan::Identity;

/// Some 300,000 lines. Beyond that, a log cannot be deleted.
const MAX_SET_ASIDE_BYTES: u64 = 64 << 20;

/// Each log as it was before the run first appended to it. A file that is open for appending can still be truncated.
#[derive(Default)]
pub(super) struct Saved(Mutex<HashMap<PathBuf, (Identity, Vec<u8>)>>);

impl Saved {
    /// `content` is that of `log`, which is in the git folder `git`.
    pub fn before(&self, change: Change, log: &Path, git: &Path, content: Vec<u8>) -> io::Result<()> {
        let mut saved = locked(&self.0);
        if change == Change::Append {
            let identity = Identity::of(&log.symlink_metadata()?);
            saved.entry(log.to_owned()).or_insert((identity, content));
            return Ok(());
        }
        let earlier = saved.remove(log).map(|(_, earlier)| earlier).unwrap_or_default();
        set_aside(git, log.strip_prefix(git).unwrap_or(log), &[earlier, content].concat())
    }

    /// For when the run's last process is gone.
    pub fn restore(&self) {
        for (log, (identity, earlier)) in locked(&self.0).drain() {
            let restore = || -> io::Result<()> {
                let mut file = File::from(nofollow::open(CWD, &log, OFlags::RDWR | OFlags::NONBLOCK)?);
                let mut now = Vec::new();
                // The user's git replaces a log when it rewrites one.
                if identity.is_same_file(&file.metadata()?) {
                    (&mut file).take(super::MAX_FILE_BYTES).read_to_end(&mut now)?;
                    if !now.starts_with(&earlier) {
                        file.write_all_at(&[&earlier[..], &now].concat(), 0)?;
                    }
                }
                Ok(())
            };
            drop(restore());
        }
    }
}

/// Deleting a branch or dropping a stash takes lines out of git's logs. They go to a file that code cannot change.
fn set_aside(git: &Path, name: &Path, content: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    options.read(true).append(true).create(true).custom_flags(libc::O_NOFOLLOW);
    let (mut file, mut kept) = (options.open(git.join(format!("{OWN_PREFIX}reflogs")))?, Vec::new());
    if file.metadata()?.len() + content.len() as u64 > MAX_SET_ASIDE_BYTES {
        return Err(rustix::io::Errno::FBIG.into());
    }
    file.read_to_end(&mut kept)?;
    let mut known: HashSet<_> = kept.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
    let lines = content.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let named = lines.map(|line| [name.as_os_str().as_bytes(), b" ", line, b"\n"].concat());
    file.write_all(&named.filter(|line| known.insert(line.clone())).flatten().collect::<Vec<_>>())
}
