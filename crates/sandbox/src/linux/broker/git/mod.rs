//! Makes a writable git folder safe. History cannot be destroyed, and the user's git cannot be made to run a program.
//!
//! Git runs what its settings name, and obeys the settings of each repository that is staged in the index. So the
//! settings and the index change only by the rename that git itself uses, and only after their content is checked.

mod parts;
mod reflogs;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, Metadata};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{self, AtFlags, OFlags};
use rustix::io::Errno;

use super::resolve::{Found, Handles};
use super::rules::{Change, Sight};
use super::{Broker, Result, errno};
use crate::lock::locked;
use crate::plan::{Identity, Repository};
use crate::witness::Act;
use crate::{GitRule, Refused, git_index, nofollow};
use parts::{OWN_PREFIX, Part};

/// No file that is read here is larger than the index.
const MAX_FILE_BYTES: u64 = git_index::MAX_BYTES;

type Staged = Arc<BTreeMap<Vec<u8>, bool>>;

#[derive(Default)]
pub(super) struct State {
    reflogs: reflogs::Saved,
    /// The lock files that the run has made.
    locks: Mutex<HashMap<PathBuf, Identity>>,
    /// Each index as it was last read.
    staged: Mutex<HashMap<PathBuf, (Identity, Staged)>>,
}

impl Broker {
    /// The repository that a path is part of, and its name there.
    fn git_part(&self, path: &Path) -> Option<(&Repository, PathBuf, Part)> {
        let below = |repository: &Repository| self.rules.below(&repository.folder, path);
        // A linked worktree's folder lies inside the shared one, and comes after it.
        let (repository, name) = self.setup.plan.repositories.iter().rev().find_map(|it| Some((it, below(it)?)))?;
        let part = Part::of(&name);
        Some((repository, name, part))
    }

    fn refuse_in_git(&self, path: PathBuf, rule: GitRule) -> Errno {
        self.refuse(Refused::Git(path, rule), Errno::ACCESS)
    }

    /// A reflog that has a token in it reads as a copy without, and still takes new lines.
    pub(super) fn is_scrubbed_reflog(&self, found: &Found) -> bool {
        matches!(self.rules.sight(&found.path, None), Sight::Text(_))
            && self.git_part(&found.path).is_some_and(|(.., part)| part.is_log())
    }

    /// For a change that the plan allows.
    pub(super) fn permit_in_git(&self, found: &Found, change: Change) -> Result<()> {
        let Some((repository, name, part)) = self.git_part(&found.path) else {
            let is_new_repository = found.file.is_none() && found.path.ends_with(".git");
            let checkout = found.path.parent().filter(|_| is_new_repository);
            return checkout.map_or(Ok(()), |checkout| self.keep_files_from_becoming_repositories(checkout, None));
        };
        let is_locked = || {
            let mut lock = repository.folder.join(name.strip_prefix("logs").unwrap_or(&name)).into_os_string();
            lock.push(".lock");
            Path::new(&lock).exists()
        };
        if !part.allows(change, found.file.as_ref().map(|(_, metadata)| metadata), is_locked) {
            // `rm -r` would otherwise be refused thousands of names.
            let top = repository.folder.join(name.iter().next().unwrap_or_default());
            let rule = if part == Part::Index && change != Change::Remove { GitRule::Index } else { GitRule::History };
            return Err(self.refuse_in_git(top, rule));
        }
        let is_own = |lock: &Metadata| locked(&self.git.locks).get(&found.path).is_some_and(|it| it.is_same_file(lock));
        match &found.file {
            Some((_, lock)) if part == Part::Lock && lock.is_file() && !is_own(lock) => {
                Err(self.refuse_in_git(found.path.clone(), GitRule::Lock))
            }
            Some((log, metadata)) if part.is_log() && metadata.is_file() && change != Change::Attributes => {
                self.git.reflogs.before(change, &found.path, &repository.folder, self.read(log)?).map_err(errno)
            }
            _ => Ok(()),
        }
    }

    /// Whether a second name for the file would let it be changed.
    pub(super) fn is_kept_by_git(&self, found: &Found) -> bool {
        let file = found.file.as_ref().map(|(_, metadata)| metadata);
        self.git_part(&found.path).is_some_and(|(.., part)| !part.allows(Change::LinkFrom, file, || false))
    }

    /// The user's git would write through a link in its folder, and wait for ever at a FIFO.
    pub(super) fn keep_special_files_out_of_git(&self, found: &Found) -> Result<()> {
        self.git_part(&found.path).map_or(Ok(()), |_| Err(self.refuse_in_git(found.path.clone(), GitRule::Special)))
    }

    /// Only a plain file with one name moves into or out of a git folder. Programs copy the rest, name by name.
    pub(super) fn keep_git_apart(&self, from: &Found, to: &Found, change: Change) -> Result<()> {
        let (_, file) = from.existing()?;
        let is_plain_move = change == Change::MoveFrom && file.is_file() && file.nlink() == 1;
        let crosses = self.git_part(&from.path).is_some() != self.git_part(&to.path).is_some();
        if crosses && !is_plain_move { Err(Errno::XDEV) } else { Ok(()) }
    }

    pub(super) fn note_created(&self, found: &Found, file: &OwnedFd) {
        if let Some((.., Part::Lock)) = self.git_part(&found.path)
            && let Ok(metadata) = file.try_clone().and_then(|file| File::from(file).metadata())
        {
            locked(&self.git.locks).insert(found.path.clone(), Identity::of(&metadata));
        }
    }

    /// For when the run's last process is gone. A git that was killed would leave its lock to block the user's.
    pub(super) fn leave_git_in_order(&self) {
        self.git.reflogs.restore();
        for (lock, made) in locked(&self.git.locks).drain() {
            if lock.symlink_metadata().is_ok_and(|now| made.is_same_file(&now))
                && let Ok((folder, name)) = nofollow::place(&lock)
            {
                let _ = fs::unlinkat(folder, name, AtFlags::empty());
            }
        }
    }

    /// Git never swaps two names, and the rules above judge a move in one direction.
    pub(super) fn permit_exchange_in_git(&self, one: &Found, other: &Found) -> Result<()> {
        for (from, to) in [(one, other), (other, one)] {
            if self.git_part(&from.path).is_some() {
                return Err(Errno::INVAL);
            }
            self.keep_files_from_becoming_repositories(&to.path, Some(&from.path))?;
        }
        Ok(())
    }

    /// Carries out a rename onto the index or the settings. False if it is some other rename, which may go on.
    pub(super) fn replace_in_git(&self, from: &Found, to: &Found) -> Result<bool> {
        let (source, metadata) = from.existing()?;
        if metadata.is_dir() {
            self.keep_files_from_becoming_repositories(&to.path, Some(&from.path))?;
        }
        let Some((repository, _, part @ (Part::Index | Part::Settings))) = self.git_part(&to.path) else {
            return Ok(false);
        };
        // The source has been judged as a name. Its content becomes readable, so that must be allowed too.
        if !metadata.is_file() || self.rules.sight(&from.path, Some(metadata)) != Sight::Whole {
            return Err(Errno::ACCESS);
        }
        let content = self.read(source)?;
        let is_current = if part == Part::Index {
            self.rules.judge_change(&to.path, None, Change::MoveTo).map_err(|it| self.refuse(it, Errno::ACCESS))?;
            self.check_index(repository, &content).map(|()| false)?
        } else {
            self.check_settings(repository, to, &content)?
        };
        self.announce(Act::Change(&from.path));
        if !is_current {
            self.announce(Act::Change(&to.path));
            install(to, &content, metadata).map_err(errno)?;
        }
        let (folder, name) = from.name_in_folder()?;
        fs::unlinkat(folder, name, AtFlags::empty()).map(|()| true)
    }

    fn check_index(&self, repository: &Repository, content: &[u8]) -> Result<()> {
        let unreadable = || self.refuse_in_git(repository.folder.join("index"), GitRule::Index);
        let new = git_index::read(content, repository.id_bytes);
        let (old, has_offsets) = (self.staged(repository), git_index::has_offsets(content, repository.id_bytes));
        for entry in new.filter(|_| !has_offsets).ok_or_else(unreadable)? {
            let full =
                || PathBuf::from_iter(repository.checkout.join(std::ffi::OsStr::from_bytes(&entry.path)).components());
            let rule = match old.get(&entry.path) {
                Some(false) | None if entry.is_repository() => GitRule::Nested,
                Some(_) => continue,
                None if holds_repository(&full()) || (entry.is_folder() && full().exists()) => GitRule::Nested,
                None if matches!(self.rules.sight(&full(), None), Sight::Whole | Sight::Unplanned) => continue,
                None => GitRule::Hidden,
            };
            return Err(self.refuse_in_git(full(), rule));
        }
        Ok(())
    }

    /// True if the settings stay as they are.
    fn check_settings(&self, repository: &Repository, file: &Found, content: &[u8]) -> Result<bool> {
        let (handle, metadata) = file.existing()?;
        match self.rules.sight(&file.path, Some(metadata)) {
            _ if !repository.may_change_settings => {}
            // A change to the copy without credentials would remove them from the real file.
            Sight::Text(seen) if seen.trim_ascii_end() == content.trim_ascii_end() => return Ok(true),
            Sight::Text(_) => return Err(self.refuse_in_git(file.path.clone(), GitRule::Credentials)),
            Sight::Whole if metadata.is_file() && settings::is_harmless_change(&self.read(handle)?, content) => {
                return Ok(false);
            }
            _ => {}
        }
        Err(self.refuse_in_git(file.path.clone(), GitRule::Settings))
    }

    /// `git commit -a` would stage a repository that has taken the place of a tracked file. With `moved`, that folder
    /// is about to become `path`. Without, `path` is about to get a `.git`.
    fn keep_files_from_becoming_repositories(&self, path: &Path, moved: Option<&Path>) -> Result<()> {
        for repository in &self.setup.plan.repositories {
            let Ok(name) = path.strip_prefix(&repository.checkout) else { continue };
            let (staged, start) = (self.staged(repository), name.as_os_str().as_bytes());
            let near = staged.range(start.to_vec()..).map(|(it, _)| it).take_while(|it| it.starts_with(start));
            let mut below = near.filter_map(|it| Path::new(std::ffi::OsStr::from_bytes(it)).strip_prefix(name).ok());
            let becomes_one =
                |rest: &&Path| moved.map_or(rest.as_os_str().is_empty(), |moved| holds_repository(&moved.join(rest)));
            // What a sparse folder holds is not known here.
            let is_sparse = |above: &Path| staged.contains_key(&[above.as_os_str().as_bytes(), b"/"].concat());
            if let Some(rest) = below.find(becomes_one).or(name.ancestors().any(is_sparse).then_some(Path::new(""))) {
                return Err(self.refuse_in_git(path.join(rest).components().collect(), GitRule::Nested));
            }
        }
        Ok(())
    }

    /// Each path of the index, and whether it is staged as a repository. Empty if there is none that can be read.
    fn staged(&self, repository: &Repository) -> Staged {
        let Ok(file) = nofollow::open_file(&repository.folder.join("index")) else { return Staged::default() };
        let now = file.metadata().map(|found| Identity::of(&found)).unwrap_or_default();
        if let Some((_, staged)) = locked(&self.git.staged).get(&repository.folder).filter(|(then, _)| *then == now) {
            return staged.clone();
        }
        // With `core.splitIndex` most entries are in these. One that the index has removed since still counts.
        let others = repository.folder.read_dir().into_iter().flatten().flatten();
        let shared =
            others.filter(|other| Part::of(other.file_name().as_ref()) == Part::Index && other.file_name() != "index");
        let files = shared.flat_map(|other| nofollow::open_file(&other.path())).chain([file]);
        let mut staged = BTreeMap::new();
        for index in files.flat_map(|file| self.read(&file)) {
            let entries = git_index::read(&index, repository.id_bytes).into_iter().flatten();
            staged.extend(entries.map(|entry| (entry.is_repository(), entry.path)).map(|(is, path)| (path, is)));
        }
        let staged = Arc::new(staged);
        locked(&self.git.staged).insert(repository.folder.clone(), (now, staged.clone()));
        staged
    }

    /// `handle` is on a regular file.
    fn read(&self, handle: &File) -> Result<Vec<u8>> {
        let (file, mut content) = (File::from(self.handles.open(handle, OFlags::RDONLY)?), Vec::new());
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).map_err(errno)?;
        if content.len() as u64 > MAX_FILE_BYTES { Err(Errno::FBIG) } else { Ok(content) }
    }
}

fn holds_repository(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// Code may still have its own file open, so the checked content goes into a new one.
fn install(target: &Found, content: &[u8], like: &Metadata) -> std::io::Result<()> {
    let (folder, name) = target.name_in_folder()?;
    let folder = Handles::alias(folder);
    let mut file = tempfile::Builder::new().prefix(OWN_PREFIX).tempfile_in(&folder)?;
    file.write_all(content)?;
    file.as_file().set_permissions(like.permissions())?;
    // Git trusts an entry only if its file is older than the index.
    file.as_file().set_modified(like.modified()?)?;
    Ok(file.persist(folder.join(name)).map(drop)?)
}
