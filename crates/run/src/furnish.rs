//! Puts the user's settings in the private home, and links to their downloads in the private cache.
//!
//! Code can be changing both folders meanwhile, so no link in them is followed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ctxbox_policy::{Difference, Policy, StandIn};
use ctxbox_sandbox::nofollow;
use ctxbox_sandbox::paths::real_path;
use rustix::fs::{AtFlags, Mode, OFlags};

const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

/// What one session has been given so far.
#[derive(Default)]
pub(crate) struct Furnished {
    files: HashMap<PathBuf, Vec<u8>>,
    stand_ins: HashSet<PathBuf>,
    told: HashSet<String>,
}

impl Furnished {
    /// A file is written again only when the user's has changed, so that `npm config set` lasts for the session.
    /// Gives a word on each that could not be written.
    pub fn home(&mut self, home: &Path, files: Vec<(PathBuf, Vec<u8>)>) -> Vec<Difference> {
        let files: HashMap<_, _> = files.into_iter().map(|(name, content)| (home.join(name), content)).collect();
        let given = std::mem::take(&mut self.files);
        given.keys().filter(|path| !files.contains_key(*path)).for_each(|path| drop(remove(path)));
        let mut failures = Vec::new();
        for (path, content) in files {
            let is_current = given.get(&path) == Some(&content) && path.symlink_metadata().is_ok();
            let mode = if content.starts_with(b"#!") { Mode::RWXU } else { PRIVATE };
            if !is_current && let Err(cause) = replace(&path, &content[..], mode) {
                let name = path.strip_prefix(home).unwrap_or(&path).display();
                let text = format!("~/{name} does not apply, as it cannot be put in the private home: {cause}");
                failures.push(Difference { text, programs: Vec::new(), matters_on_failure: false });
            } else {
                self.files.insert(path, content);
            }
        }
        failures
    }

    /// Once a session. What cannot be linked, the tool downloads again.
    pub fn stand_in(&mut self, cache: &Path, stand_in: &StandIn, policy: &Policy) {
        let own = cache.join(stand_in.folder());
        if !self.stand_ins.insert(own.clone()) {
            return;
        }
        let present: HashSet<_> = stand_in.linked(&own).collect();
        let is_readable = |name: &PathBuf| policy.check_read(&real_path(&stand_in.root.join(name))).is_ok();
        let wanted: HashSet<_> = stand_in.linked(&stand_in.root).filter(is_readable).collect();
        for name in present.difference(&wanted) {
            if own.join(name).read_link().is_ok_and(|target| target.starts_with(&stand_in.root)) {
                drop(remove(&own.join(name)));
            }
        }
        for name in wanted.difference(&present) {
            let link = |(folder, last)| Ok(rustix::fs::symlinkat(stand_in.root.join(name), folder, last)?);
            drop(nofollow::make_place(&own.join(name)).and_then(link));
        }
        let changed = |path: &Path| path.symlink_metadata().and_then(|found| found.modified()).ok();
        for (source, copy) in stand_in.copied().iter().map(|name| (stand_in.root.join(name), own.join(name))) {
            if changed(&source) > changed(&copy)
                && let Ok(opened) = policy.open(&source)
            {
                drop(replace(&copy, opened.file, PRIVATE));
            }
        }
    }

    /// The lines for a reply: each difference once a session, with the first run that it can have affected.
    pub fn tell(&mut self, differences: &[Difference], code: &str, failed: bool) -> Vec<String> {
        let words = || code.split(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter));
        let due = differences.iter().filter(|difference| {
            (failed || !difference.matters_on_failure)
                && (difference.programs.is_empty()
                    || words().any(|word| difference.programs.iter().any(|it| it == word)))
        });
        due.filter(|it| self.told.insert(it.text.clone())).map(|it| format!("note: {}", it.text)).collect()
    }
}

fn remove(path: &Path) -> io::Result<()> {
    let (folder, name) = nofollow::make_place(path)?;
    Ok(rustix::fs::unlinkat(folder, name, AtFlags::empty())?)
}

fn replace(path: &Path, mut content: impl Read, mode: Mode) -> io::Result<()> {
    let (folder, name) = nofollow::make_place(path)?;
    // A file that is there can be a hard link.
    let _ = rustix::fs::unlinkat(&folder, name, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, mode)?);
    io::copy(&mut content, &mut file).map(drop)
}
