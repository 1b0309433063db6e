//! The record with a broker. It runs in the supervisor, and saves each path just before the run first changes it.
//!
//! What the run left at a path is noted as soon as the run has closed the file, and not when the run ends. That is how a
//! later edit by the user, or by another run, is told from this run's work.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant, SystemTime};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::log::{Budget, Frame, Writer};
use super::scope::{Cover, Scope};
use super::{Version, version};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::witness::{self, Act, Witness};

/// How soon a changed path is first looked at. While it stays open the wait doubles, up to the second value.
const FIRST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// These bound the supervisor's memory, and the log beyond its copies.
const MAX_PATHS: usize = 400_000;
const MAX_LIST_BYTES: u64 = 200_000_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub tops: Vec<OsString>,
    pub budget: Budget,
}

/// Makes the supervisor's witness from what [`super::Recorder`] sent with the command.
pub fn witness(orders: &[u8], log: Option<File>) -> Option<Arc<dyn Witness>> {
    let Orders { tops, budget } = postcard::from_bytes(orders).ok()?;
    let (writer, paths, acting, queue, left_out, shared_files, gap) = Default::default();
    let state =
        State { scope: Scope::new(&tops), log, budget, writer, paths, acting, queue, left_out, shared_files, gap };
    Some(Arc::new_cyclic(|itself| Journal {
        itself: itself.clone(),
        state: Mutex::new(state),
        looker: OnceLock::new(),
    }))
}

struct Journal {
    itself: Weak<Self>,
    state: Mutex<State>,
    /// The thread that notes what the run left. Without it, that is noted at the run's end.
    looker: OnceLock<Option<Thread>>,
}

struct State {
    scope: Scope,
    log: Option<File>,
    budget: Budget,
    writer: Option<Writer>,
    paths: HashMap<Arc<Path>, Touched>,
    /// The paths of the calls that the broker's threads are making now.
    acting: Vec<(ThreadId, Arc<Path>)>,
    /// Paths to look at: when, and the wait that led there.
    queue: Vec<(Arc<Path>, Instant, Duration)>,
    left_out: HashSet<PathBuf>,
    /// Files with several names, by inode number and birth time, as they were before a write through any of them.
    shared_files: HashMap<(u64, Option<SystemTime>), Version>,
    gap: Option<String>,
}

#[derive(Default)]
struct Touched {
    was_absent: bool,
    /// `None` while the run may still be changing it.
    left: Option<Option<Version>>,
    acts: u32,
    is_queued: bool,
    /// Whether the log has an earlier value of `left`, and whether it has this one.
    was_logged: bool,
    is_logged: bool,
}

impl Witness for Journal {
    fn before(&self, act: Act) {
        locked(&self.state).attempt(|state| state.prepare_for(act));
    }

    fn after(&self) {
        let (own, mut state) = (thread::current().id(), locked(&self.state));
        let State { acting, paths, queue, .. } = &mut *state;
        let waiting = queue.len();
        for (_, path) in acting.extract_if(.., |(thread, _)| *thread == own) {
            let Some(touched) = paths.get_mut(&path) else { continue };
            touched.acts -= 1;
            if !std::mem::replace(&mut touched.is_queued, true) {
                queue.push((path, Instant::now(), FIRST_WAIT));
            }
        }
        if queue.len() > waiting {
            drop(state);
            self.looker.get_or_init(|| self.start_looker()).iter().for_each(Thread::unpark);
        }
    }

    fn finish(&self) -> Option<String> {
        let mut state = locked(&self.state);
        state.attempt(State::note_the_rest);
        (state.log, state.writer, state.queue) = Default::default();
        // This also keeps a late call from writing to a log that the server has taken back.
        state.gap.replace(String::new())
    }
}

impl Journal {
    fn start_looker(&self) -> Option<Thread> {
        let journal = self.itself.upgrade()?;
        let look = move || {
            loop {
                thread::sleep(FIRST_WAIT);
                let now = Instant::now();
                let due: Vec<_> = locked(&journal.state).queue.extract_if(.., |(_, due, _)| *due <= now).collect();
                // The lock is taken for one path at a time, as the run's calls wait for it.
                for (path, _, wait) in due {
                    locked(&journal.state).attempt(|state| state.look_if_closed(path, wait));
                }
                let mut state = locked(&journal.state);
                state.attempt(State::flush);
                let next = state.queue.iter().map(|(_, due, _)| due.saturating_duration_since(now)).min();
                drop(state);
                next.map_or_else(thread::park, thread::park_timeout);
            }
        };
        thread::Builder::new().spawn(look).ok().map(|looker| looker.thread().clone())
    }
}

impl State {
    /// The first failure ends the record, and the run goes on.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.gap.is_none() {
            self.gap = step(self).err().map(|error| error.to_string());
        }
    }

    fn writer(&mut self) -> io::Result<&mut Writer> {
        let log = self.log.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let writer = self.writer.take().map_or_else(|| Writer::new(log, self.budget), Ok)?;
        if self.paths.len() > MAX_PATHS || writer.length - writer.spent > MAX_LIST_BYTES {
            return Err(io::Error::other("it changed too many paths"));
        }
        Ok(self.writer.insert(writer))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.iter_mut().try_for_each(Writer::flush)
    }

    fn prepare_for(&mut self, act: Act) -> io::Result<()> {
        match act {
            Act::Create(path) => self.touch(path, || Ok(None)),
            Act::Change(path) => self.touch(path, || Version::at(path)),
            // Once a folder is closed, what the run left in it cannot be seen.
            Act::ChangeFolder(folder) => {
                let inside: Vec<_> = self.queue.extract_if(.., |(path, ..)| path.starts_with(folder)).collect();
                inside.into_iter().try_for_each(|(path, _, wait)| self.look_if_closed(path, wait))?;
                self.touch(folder, || Version::at(folder))
            }
            Act::Move { from, to } => self.prepare_move(from, to),
        }
    }

    /// Each path below a folder that moves is one that goes, and one that comes.
    fn prepare_move(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let [leaves, arrives] = [from, to].map(|path| self.scope.cover(path) == Cover::Recorded);
        // Each with whether its contents are left out.
        let mut moving = vec![(from.to_owned(), false)];
        if (leaves || arrives) && Version::at(from).is_ok_and(|found| found.is_some_and(|found| found.is_folder())) {
            // What comes from a folder that is not recorded is judged by its own names.
            let mut apart = Scope::new(&[from.into()]);
            let scope = if leaves { &mut self.scope } else { &mut apart };
            moving[0].1 = scope.leaves_out(from);
            let unlisted = scope.walk(from, |scope, path, found| {
                if path.ends_with(".git") && !leaves {
                    scope.new_repositories.insert(path.into());
                }
                moving.push((path.into(), found.is_folder() && scope.leaves_out(path)));
                Ok(moving.len() <= MAX_PATHS)
            })?;
            if let Some(folder) = unlisted.first().filter(|_| leaves) {
                return Err(io::Error::other(format!("it moved {}, which cannot be listed", folder.display())));
            }
        }
        // The move will fail, or be a swap. Either way the files that are there must stay on record.
        let is_taken = to.read_dir().is_ok_and(|mut inside| inside.next().is_some());
        let arrival = |path: &Path| to.iter().chain(path.iter().skip(from.iter().count())).collect::<PathBuf>();
        let arriving: Vec<_> =
            moving.iter().map(|(path, is_left_out)| (arrival(path), *is_left_out && !is_taken)).collect();
        for (path, is_left_out) in moving.into_iter().chain(arriving) {
            self.touch(&path, || Version::at(&path))?;
            if is_left_out {
                self.scope.decided.insert(path.clone(), true);
                self.note_left_out(&path)?;
            }
        }
        Ok(())
    }

    fn touch(&mut self, path: &Path, look: impl FnOnce() -> io::Result<Option<Version>>) -> io::Result<()> {
        match self.scope.cover(path) {
            Cover::Recorded => {}
            Cover::LeftOut(folder) => return self.note_left_out(folder),
            Cover::Not => return Ok(()),
        }
        let left = self.paths.get(path).map(|touched| &touched.left);
        if !matches!(left, Some(None)) {
            // What cannot be looked at cannot be changed either.
            let Ok(now) = look() else { return Ok(()) };
            // If somebody else has changed it since this run last did, an undo must go back to their version.
            if !matches!(left, Some(Some(left)) if version::look_alike(left.as_ref(), now.as_ref())) {
                self.save(path, now)?;
            }
        }
        let path: Arc<Path> = path.into();
        let touched = self.paths.entry(path.clone()).or_default();
        (touched.left, touched.is_logged, touched.acts) = (None, false, touched.acts + 1);
        self.acting.push((thread::current().id(), path));
        Ok(())
    }

    /// A build in a folder that stays has nothing to record, so the log is told only if it also has the folder itself.
    fn note_left_out(&mut self, folder: &Path) -> io::Result<()> {
        let is_news = self.left_out.insert(folder.into()) && self.paths.contains_key(folder);
        if is_news { self.writer()?.write(&Frame::LeftOut(folder.into())) } else { Ok(()) }
    }

    fn save(&mut self, path: &Path, mut now: Option<Version>) -> io::Result<()> {
        let was_absent = now.is_none();
        if let Some(file) = now.as_mut().filter(|now| now.is_file()) {
            self.keep(path, file)?;
        }
        if self.left_out.contains(path) {
            self.writer()?.write(&Frame::LeftOut(path.into()))?;
        }
        if was_absent && path.ends_with(".git") {
            self.scope.new_repositories.insert(path.into());
        }
        self.writer()?.write(&Frame::Before(path.into(), now))?;
        let touched = self.paths.entry(path.into()).or_default();
        (touched.was_absent, touched.was_logged) = (was_absent, false);
        // A new name destroys nothing, so its frame can wait for the next.
        if was_absent { Ok(()) } else { self.flush() }
    }

    fn keep(&mut self, path: &Path, file: &mut Version) -> io::Result<()> {
        if !file.has_other_names && self.shared_files.is_empty() {
            return self.writer()?.keep(path, file);
        }
        let key = (file.stamp.inode, path.symlink_metadata().and_then(|found| found.created()).ok());
        match self.shared_files.get(&key) {
            Some(earlier) => file.clone_from(earlier),
            None => self.writer()?.keep(path, file)?,
        }
        self.shared_files.extend(file.has_other_names.then(|| (key, file.clone())));
        Ok(())
    }

    /// A path that cannot be settled stays as it is until the run's end.
    fn look_if_closed(&mut self, path: Arc<Path>, wait: Duration) -> io::Result<()> {
        let Some(touched) = self.paths.get_mut(&path) else { return Ok(()) };
        touched.is_queued = false;
        let Some(now) = Version::at(&path).ok().filter(|_| touched.acts == 0) else { return Ok(()) };
        let now = match now {
            // The run could still write it through another name.
            Some(file) if file.has_other_names => return Ok(()),
            Some(file) if file.is_file() => match witness::while_unwritten(&path, || Version::at(&path)) {
                Ok(Some(Ok(now))) => now,
                Ok(None) => {
                    touched.is_queued = true;
                    self.queue.push((path, Instant::now() + wait, LONGEST_WAIT.min(wait * 2)));
                    return Ok(());
                }
                _ => return Ok(()),
            },
            now => now,
        };
        // A file that is written over and over is logged once now, and once at the end.
        touched.is_logged = !std::mem::replace(&mut touched.was_logged, true);
        let is_temporary = touched.was_absent && now.is_none();
        let frame = (touched.is_logged || is_temporary).then(|| Frame::Left(path.as_os_str().into(), now.clone()));
        touched.left = Some(now);
        if is_temporary {
            self.paths.remove(&path);
        }
        frame.map_or(Ok(()), |frame| self.writer()?.write(&frame))
    }

    fn note_the_rest(&mut self) -> io::Result<()> {
        for (path, touched) in std::mem::take(&mut self.paths).into_iter().filter(|(_, touched)| !touched.is_logged) {
            if let Some(left) = touched.left.or_else(|| Version::at(&path).ok()) {
                self.writer()?.write(&Frame::Left(path.as_os_str().into(), left))?;
            }
        }
        self.flush()
    }
}
