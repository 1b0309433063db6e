//! Puts a record's paths back, each only if it is still as the run left it.
//!
//! Whatever is replaced is first saved to the undo's own log. So an undo can be undone, and a crash loses nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::{Asker, Obstacle, files, repositories};
use crate::changes::log::{Frame, Writer};
use crate::changes::{Change, Record, Version, version};
use ctxbox_policy::Policy;
use ctxbox_sandbox::nofollow;

const OWNER_ACCESS: u32 = 0o700;

enum Stop {
    /// The other paths go on.
    Path(Obstacle),
    /// The undo's own log cannot be written.
    All(io::Error),
}

type Step<T = ()> = Result<T, Stop>;

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Path(Obstacle::Failed(error.to_string()))
    }
}

pub struct Restore<'a> {
    record: &'a Record,
    policy: &'a Policy,
    asker: Asker,
    log: Writer,
    /// The paths in that log, and whether each can be had back from it.
    saved: HashMap<&'a Path, bool>,
    /// Paths that this undo, or one that was cut off, may have left half done.
    begun: HashSet<&'a Path>,
    /// The modes that folders get at the end. Until then they are open to their owner.
    modes: BTreeMap<&'a Path, u32>,
    /// What has no copy but was only moved, and so can be moved back: the change at its new name, by its old one.
    moves: HashMap<&'a PathBuf, &'a Change>,
    /// Whether all that the run added is its own making, and not what remains of something lost.
    additions_are_expendable: bool,
    restored: BTreeSet<&'a Path>,
    obstacles: BTreeMap<&'a Path, Obstacle>,
}

impl<'a> Restore<'a> {
    pub fn new(record: &'a Record, cut_off: &'a [Record], policy: &'a Policy, asker: Asker, log: Writer) -> Self {
        let uncopied: HashSet<_> =
            record.changes.iter().filter(|change| change.lacks_copy()).map(|it| &it.path).collect();
        let mut moves = record.moves();
        moves.retain(|from, _| uncopied.contains(from));
        let is_complete = !record.summary.was_compared && record.summary.gap.is_none();
        let half_done = cut_off.iter().flat_map(|undo| &undo.changes);
        let opened = half_done.clone().filter(|change| change.is_folder()).filter_map(|change| {
            let (before, after) = change.before.as_ref().zip(change.after.as_ref())?;
            (before.is_folder() && after.mode == before.mode | OWNER_ACCESS).then_some((&*change.path, before.mode))
        });
        Self {
            record,
            policy,
            asker,
            log,
            saved: HashMap::new(),
            begun: half_done.map(|change| &*change.path).collect(),
            modes: opened.collect(),
            additions_are_expendable: is_complete && moves.len() == uncopied.len(),
            moves,
            restored: BTreeSet::new(),
            obstacles: BTreeMap::new(),
        }
    }

    /// Returns how many paths were put back, and those that were not.
    pub fn run(mut self, root: &Path) -> io::Result<(u64, Vec<(Obstacle, PathBuf)>)> {
        self.obstacles.extend(repositories::obstacles(self.record, root, self.asker));
        let restored = self.open_folders(root).and_then(|()| self.restore_all());
        for (folder, mode) in std::mem::take(&mut self.modes).into_iter().rev() {
            let is_folder = Version::at(folder).is_ok_and(|now| now.is_some_and(|now| now.is_folder()));
            if is_folder && let Err(error) = nofollow::set_mode(folder, mode) {
                self.obstacles.insert(folder, Obstacle::Failed(error.to_string()));
            }
            self.note_result(folder)?;
        }
        restored.and_then(|()| self.log.flush())?;
        let listed = self.record.changes.iter().filter(|change| change.is_worth_listing());
        let restored = listed.filter(|change| self.restored.contains(&*change.path)).count() as u64;
        Ok((restored, self.obstacles.into_iter().map(|(path, obstacle)| (obstacle, path.into())).collect()))
    }

    fn restore_all(&mut self) -> io::Result<()> {
        let changes = &self.record.changes;
        let arrivals: HashSet<_> = self.moves.values().map(|to| &to.path).collect();
        let was_folder = |change: &Change| change.before.as_ref().is_some_and(Version::is_folder);
        let recorded = || changes.iter().filter(|change| !change.is_left_out && !arrivals.contains(&change.path));
        let not_folders = || recorded().filter(|change| !was_folder(change));

        // What the run added goes first. It may be in the way, even under another spelling where case is ignored.
        self.each(recorded().filter(|change| change.before.is_none() || was_folder(change)), Self::remove_file)?;
        self.each(not_folders().rev(), |restore, change| restore.remove_folder(change, false))?;
        self.each(recorded().filter(|change| was_folder(change)), Self::restore_folder)?;
        self.each(changes.iter(), Self::move_back)?;
        self.additions_are_expendable &= self.moves.keys().all(|from| !self.obstacles.contains_key(from.as_path()));
        self.each(changes.iter().filter(|it| was_folder(it) && arrivals.contains(&it.path)), Self::restore_folder)?;
        self.each(not_folders().rev(), |restore, change| restore.remove_folder(change, true))?;
        self.each(changes.iter().filter(|change| !change.is_left_out && !was_folder(change)), Self::restore_file)?;
        for change in changes.iter().filter(|change| change.is_left_out && !self.restored.contains(&*change.path)) {
            if Version::at(&change.path).is_ok_and(|now| now.is_some() != change.before.is_some()) {
                self.obstacles.entry(&change.path).or_insert(Obstacle::LeftOut);
            }
        }
        let touched: Vec<_> = self.saved.keys().copied().collect();
        touched.into_iter().try_for_each(|path| self.note_result(path))
    }

    fn each(
        &mut self,
        changes: impl Iterator<Item = &'a Change>,
        step: impl Fn(&mut Self, &'a Change) -> Step,
    ) -> io::Result<()> {
        for change in changes {
            match if repositories::is_left_alone(&self.obstacles, &change.path) { Ok(()) } else { step(self, change) } {
                Ok(()) => {}
                Err(Stop::Path(obstacle)) => drop(self.obstacles.insert(&change.path, obstacle)),
                Err(Stop::All(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// Nothing can be put back in a folder that is read-only.
    fn open_folders(&mut self, root: &Path) -> io::Result<()> {
        let above = self.record.changes.iter().flat_map(|change| change.path.ancestors().skip(1));
        let folders: HashSet<_> = above.filter(|folder| folder.starts_with(root)).collect();
        for folder in BTreeSet::from_iter(folders) {
            let is_closed = |now: &Version| now.is_folder() && now.mode & OWNER_ACCESS != OWNER_ACCESS;
            if let Some(now) = Version::at(folder).ok().flatten().filter(is_closed) {
                self.save(folder, Some(&now))?;
                self.modes.extend(nofollow::set_mode(folder, now.mode | OWNER_ACCESS).map(|()| (folder, now.mode)));
            }
        }
        Ok(())
    }

    /// What is at a path, with the mode that a folder had before it was opened.
    fn look(&self, path: &Path) -> io::Result<Option<Version>> {
        let mode = |now: &Version| self.modes.get(path).copied().filter(|_| now.is_folder()).unwrap_or(now.mode);
        Ok(Version::at(path)?.map(|now| Version { mode: mode(&now), ..now }))
    }

    fn is(&self, change: &Change, then: &Option<Version>, now: Option<&Version>) -> bool {
        version::matches(&self.record.log, &change.path, then.as_ref(), now)
    }

    /// Checks that what is at a path may be replaced, and saves it.
    fn make_way(&mut self, change: &'a Change, now: Option<&Version>) -> Step {
        let holds_data = now.is_some_and(|now| !now.is_folder());
        let is_half_done = self.begun.contains(&*change.path) && !holds_data;
        let refuse_if = |is_so: bool, obstacle| if is_so { Err(Stop::Path(obstacle)) } else { Ok(()) };
        if self.asker != Asker::UserWithForce && !is_half_done {
            refuse_if(!self.is(change, &change.after, now), Obstacle::ChangedSince)?;
            refuse_if(!change.is_sure && now.is_some(), Obstacle::Unsure)?;
        }
        refuse_if(!self.asker.may_restore(change, self.record, self.policy), Obstacle::Protected)?;
        if change.path.parent().is_some_and(|folder| folder.symlink_metadata().is_err()) {
            refuse_if(self.asker != Asker::UserWithForce, Obstacle::FolderGone)?;
            nofollow::make_place(&change.path)?;
        }
        self.begun.insert(&change.path);
        self.save(&change.path, now).map_err(Stop::All)
    }

    /// The same, for something that is about to be deleted.
    fn discard(&mut self, change: &'a Change, now: Option<&Version>) -> Step {
        self.make_way(change, now)?;
        let is_as_before = now.zip(change.before.as_ref()).is_some_and(|(now, before)| now.stamp == before.stamp);
        let is_kept = self.saved[&*change.path] || is_as_before;
        let is_safe = is_kept || self.additions_are_expendable || self.asker == Asker::UserWithForce;
        if is_safe { Ok(()) } else { Err(Stop::Path(Obstacle::OnlyCopy)) }
    }

    fn save(&mut self, path: &'a Path, now: Option<&Version>) -> io::Result<()> {
        if self.saved.contains_key(path) {
            return Ok(());
        }
        let mut now = now.cloned();
        now.iter_mut()
            .filter(|_| self.policy.check_not_hidden(path).is_ok())
            .try_for_each(|now| self.log.keep(path, now))?;
        self.saved.insert(path, now.as_ref().is_none_or(|now| !now.is_file() || now.copy.is_some()));
        self.log.write(&Frame::Before(path.into(), now)).and_then(|()| self.log.flush())
    }

    fn note_result(&mut self, path: &Path) -> io::Result<()> {
        Version::at(path).map_or(Ok(()), |now| self.log.write(&Frame::Left(path.into(), now)))
    }

    fn remove_file(&mut self, change: &'a Change) -> Step {
        let Some(now) = self.look(&change.path)?.filter(|now| !now.is_folder()) else { return Ok(()) };
        self.discard(change, Some(&now))?;
        files::remove(&change.path, false)?;
        self.restored.extend(change.before.is_none().then_some(&*change.path));
        Ok(())
    }

    fn remove_folder(&mut self, change: &'a Change, is_last_try: bool) -> Step {
        let Some(now) = self.look(&change.path)?.filter(Version::is_folder) else { return Ok(()) };
        self.make_way(change, Some(&now))?;
        match files::remove(&change.path, true) {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error.into()),
            Err(_) if !is_last_try => Ok(()),
            Err(_) => Err(Stop::Path(self.why_not_empty(&change.path))),
            Ok(()) => {
                self.restored.extend(change.before.is_none().then_some(&*change.path));
                Ok(())
            }
        }
    }

    fn why_not_empty(&self, folder: &Path) -> Obstacle {
        let is_left_out = |path: PathBuf| {
            self.record.change_at(&path).is_some_and(|change| change.is_left_out)
                || self.obstacles.get(&*path) == Some(&Obstacle::LeftOut)
        };
        let mut inside = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        if inside.all(is_left_out) { Obstacle::LeftOut } else { Obstacle::ChangedSince }
    }

    fn restore_folder(&mut self, change: &'a Change) -> Step {
        let now = self.look(&change.path)?;
        let Some(before) = change.before.as_ref().filter(|_| !self.is(change, &change.before, now.as_ref())) else {
            return Ok(());
        };
        self.make_way(change, now.as_ref())?;
        if now.is_none() {
            files::make_folder(&change.path, before)?;
        }
        self.modes.insert(&change.path, before.mode);
        self.restored.insert(&change.path);
        Ok(())
    }

    fn move_back(&mut self, change: &'a Change) -> Step {
        let Some((to, before)) = self.moves.get(&change.path).copied().zip(change.before.as_ref()) else {
            return Ok(());
        };
        let (now, moved) = (self.look(&change.path)?, self.look(&to.path)?);
        let has_stamp = |found: &Option<Version>| found.as_ref().is_some_and(|found| found.stamp == before.stamp);
        if has_stamp(&now) {
            return Ok(());
        }
        // What is at the old name may be waiting to be moved back itself.
        let is_waiting = now.is_some() && self.moves.values().any(|other| other.path == change.path);
        if !has_stamp(&moved) || is_waiting {
            return Err(Stop::Path(if change.is_left_out { Obstacle::LeftOut } else { Obstacle::NoCopy }));
        }
        self.discard(change, now.as_ref())?;
        self.make_way(to, moved.as_ref())?;
        for folder in [change, to].into_iter().filter(|side| side.is_left_out) {
            self.log.write(&Frame::LeftOut(folder.path.clone().into())).map_err(Stop::All)?;
        }
        files::rename(&to.path, &change.path)?;
        self.restored.extend([&*change.path].into_iter().chain(to.before.is_none().then_some(&*to.path)));
        Ok(nofollow::set_mode(&change.path, before.mode)?)
    }

    fn restore_file(&mut self, change: &'a Change) -> Step {
        let (path, now) = (&*change.path, self.look(&change.path)?);
        let Some(before) = &change.before else {
            // Only something that could not be moved back is still here.
            let is_stranded = now.is_some() && self.moves.values().any(|to| to.path == path);
            return if is_stranded { Err(Stop::Path(Obstacle::OnlyCopy)) } else { Ok(()) };
        };
        if self.is(change, &change.before, now.as_ref()) {
            return Ok(());
        }
        let is_same_file = now.as_ref().is_some_and(|now| now.is_file() && now.stamp.inode == before.stamp.inode);
        match if before.is_file() { self.record.content(before) } else { Some(Vec::new()) } {
            Some(content) => {
                self.discard(change, now.as_ref())?;
                if is_same_file && before.has_other_names {
                    files::rewrite(path, before, &content)?;
                } else {
                    let ended = self.record.summary.ended.duration_since(UNIX_EPOCH).unwrap_or_default();
                    files::replace(path, before, &content, &format!(".ctxbox-undo-{:x}", ended.as_nanos()))?;
                }
            }
            None if now.as_ref().is_some_and(|now| now.stamp == before.stamp) => {
                self.make_way(change, now.as_ref())?;
                nofollow::set_mode(path, before.mode)?;
            }
            None => return Err(Stop::Path(Obstacle::NoCopy)),
        }
        self.restored.insert(path);
        Ok(())
    }
}
