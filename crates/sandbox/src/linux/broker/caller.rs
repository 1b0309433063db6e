//! The thread whose call is being answered: its arguments, its memory and its folder in `/proc`.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Process, Status};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Statx, StatxFlags, openat, statat, statx};
use rustix::io::Errno;

use super::turns::Turn;
use super::{Broker, Result};
use crate::lock::locked;
use crate::{Setup, sys};

const PATH_MAX: usize = 4096;
/// Most paths end within this, and it divides every page size, so a read of it never runs into an unmapped page.
const PIECE: usize = 256;
const MAX_REMEMBERED: usize = 256;
/// The kernel makes a call of umask(2) only after the broker's answer, and another thread may read the old value first.
const UMASK_DELAY: Duration = Duration::from_secs(1);

/// The threads that called lately.
pub(super) struct Callers {
    known: Mutex<HashMap<Pid, Arc<Thread>>>,
    /// The supervisor's id in `/proc`.
    pub supervisor: i32,
    /// In a container that masks parts of `/proc`, the run sees that one, which numbers its processes another way.
    pub has_foreign_ids: bool,
    /// The last call of umask(2). Reading a umask from `/proc` takes longer than creating a file, so it is remembered.
    umask_changed: Mutex<Option<Instant>>,
    /// The supervisor's own, which is set to the caller's for each new name.
    umask: Mutex<Option<u32>>,
}

pub(super) struct Thread {
    /// It stops working when the thread ends, even if another gets the same id.
    pub folder: OwnedFd,
    /// With a time by which it had been set.
    umask: Mutex<Option<(Instant, u32)>>,
    ids: OnceLock<Ids>,
}

/// As `/proc` numbers them.
#[derive(Clone, Copy)]
pub(super) struct Ids {
    pub process: i32,
    pub thread: i32,
}

impl Callers {
    pub fn new(setup: &Setup) -> io::Result<Self> {
        let supervisor = Process::myself().map_err(io::Error::other)?.pid;
        let has_foreign_ids = supervisor != std::process::id().cast_signed();
        if has_foreign_ids && !setup.capabilities().own_root {
            return Err(io::Error::other("/proc belongs to another pid namespace"));
        }
        let (known, umask_changed, umask) = Default::default();
        Ok(Self { known, supervisor, has_foreign_ids, umask_changed, umask })
    }

    pub fn forget_umasks(&self) {
        *locked(&self.umask_changed) = Some(Instant::now());
    }

    pub fn id_in_proc(&self, thread: Pid) -> Option<i32> {
        if !self.has_foreign_ids {
            return Some(thread.as_raw());
        }
        let namespace = |process: &i32| std::fs::read_link(format!("/proc/{process}/ns/pid")).ok();
        let numbers = |folder: String| {
            let names = std::fs::read_dir(folder).into_iter().flatten().flatten();
            names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect::<Vec<i32>>().into_iter().rev()
        };
        let own = namespace(&self.supervisor)?;
        let inner_id = |id: &i32| Status::from_file(format!("/proc/{id}/status")).ok()?.nspid?.pop();
        let processes = numbers("/proc".into()).filter(|process| namespace(process).as_ref() == Some(&own));
        processes
            .flat_map(|process| numbers(format!("/proc/{process}/task")))
            .find(|id| inner_id(id) == Some(thread.as_raw()))
    }
}

fn name_in_proc(descriptor: RawFd) -> String {
    if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") }
}

pub(super) struct Caller<'a> {
    broker: &'a Broker,
    /// Of the notification.
    pub id: u64,
    pub thread_id: Pid,
    pub arguments: [u64; 6],
    pub turn: Turn<'a>,
    thread: OnceCell<Arc<Thread>>,
    spent: RefCell<Vec<File>>,
}

impl<'a> Caller<'a> {
    pub fn new(broker: &'a Broker, notification: &libc::seccomp_notif) -> Self {
        let thread_id = Pid::from_raw(notification.pid.cast_signed());
        let (thread, spent) = Default::default();
        let turn = Turn::new(&broker.turns);
        Self { broker, id: notification.id, thread_id, arguments: notification.data.args, turn, thread, spent }
    }

    /// Keeps handles until the call is answered, so that the caller does not wait for their closing.
    pub fn close_later(&self, handles: impl IntoIterator<Item = File>) {
        self.spent.borrow_mut().extend(handles);
    }

    /// Fails unless the call still waits, which shows that what was read by its thread's id was that thread's.
    pub fn confirm(&self) -> Result<()> {
        sys::confirm_notification(self.broker.parts.listener.as_fd(), self.id)
    }

    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        match process_vm_readv(self.thread_id, &mut [IoSliceMut::new(buffer)], &[remote]) {
            Ok(count) if count == remote.len => Ok(()),
            Ok(_) => Err(Errno::FAULT),
            // The default profile of Docker 20.10, which Debian 12 has, refuses that call.
            Err(nix::Error::EPERM) => {
                let memory =
                    openat(&self.thread()?.folder, "mem", OFlags::CLOEXEC, Mode::empty()).or(Err(Errno::PERM))?;
                File::from(memory).read_exact_at(buffer, address).or(Err(Errno::FAULT))
            }
            Err(error) => Err(Errno::from_raw_os_error(error as i32)),
        }
    }

    pub fn bytes(&self, address: u64, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.read_into(address, &mut bytes)?;
        self.confirm().map(|()| bytes)
    }

    /// A C string, without its terminator.
    pub fn text(&self, address: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < PATH_MAX {
            let (done, next) = (text.len(), address.wrapping_add(text.len() as u64));
            text.resize(PATH_MAX.min(done + PIECE - next as usize % PIECE), 0);
            self.read_into(next, &mut text[done..])?;
            if let Some(end) = text[done..].iter().position(|byte| *byte == 0) {
                text.truncate(done + end);
                return self.confirm().map(|()| text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Tries something with the folder remembered for this thread's id. If it works, the folder is still that thread's.
    fn try_remembered<T>(&self, attempt: impl FnOnce(&Thread) -> Result<T>) -> Option<T> {
        let thread = locked(&self.broker.callers.known).get(&self.thread_id).cloned()?;
        attempt(&thread).ok().inspect(|_| drop(self.thread.set(thread)))
    }

    pub fn thread(&self) -> Result<Arc<Thread>> {
        if self.thread.get().is_none() {
            self.try_remembered(|thread| statat(&thread.folder, "fd", AtFlags::empty()));
        }
        if let Some(thread) = self.thread.get() {
            return Ok(thread.clone());
        }
        let callers = &self.broker.callers;
        let id = callers.id_in_proc(self.thread_id).ok_or(Errno::SRCH)?;
        let folder = openat(CWD, format!("/proc/{id}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        self.confirm()?;
        let thread = Arc::new(Thread { folder, umask: Mutex::default(), ids: OnceLock::new() });
        let mut known = locked(&callers.known);
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(self.thread_id, thread.clone());
        Ok(self.thread.get_or_init(|| thread).clone())
    }

    /// A handle on what one of the caller's descriptors refers to, or on its working folder.
    pub fn descriptor(&self, number: RawFd) -> Result<File> {
        let name = name_in_proc(number);
        let open = |thread: &Thread| openat(&thread.folder, &name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        match self.try_remembered(open).map_or_else(|| open(&*self.thread()?), Ok) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            opened => opened.map(File::from),
        }
    }

    /// What is at a path, with links followed as they would be for the supervisor.
    pub fn look_at(&self, from: RawFd, path: &[u8], wanted: StatxFlags) -> Option<Statx> {
        if path.starts_with(b"/") {
            return statx(CWD, path, AtFlags::empty(), wanted).ok();
        }
        let path = [name_in_proc(from).as_bytes(), b"/", path].concat();
        self.try_remembered(|thread| statx(&thread.folder, path.as_slice(), AtFlags::empty(), wanted))
    }

    /// One of the thread's files in `/proc`.
    pub fn facts<T: FromRead>(&self, name: &str) -> Result<T> {
        let mut file = File::from(openat(&self.thread()?.folder, name, OFlags::CLOEXEC, Mode::empty())?);
        let mut bytes = Vec::with_capacity(PATH_MAX);
        io::Read::read_to_end(&mut file, &mut bytes).map_err(super::errno)?;
        // A thread's name may be any bytes.
        T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).map_err(|_| Errno::SRCH)
    }

    pub fn status(&self) -> Result<Status> {
        self.facts("status")
    }

    pub fn ids(&self) -> Result<Ids> {
        let thread = self.thread()?;
        if let Some(ids) = thread.ids.get() {
            return Ok(*ids);
        }
        let status = self.status()?;
        // If another thread has run a program meanwhile, these ids were a dying thread's.
        self.confirm()?;
        Ok(*thread.ids.get_or_init(|| Ids { process: status.tgid, thread: status.pid }))
    }

    /// A signal for the whole process counts only if no other thread can take it.
    pub fn has_signal_pending(&self) -> Result<bool> {
        let status = self.status()?;
        Ok((status.sigpnd | if status.threads == 1 { status.shdpnd } else { 0 }) & !status.sigblk != 0)
    }

    /// Makes a name under the caller's umask. The kernel applies it, since a folder's default ACL can override it.
    pub fn with_umask<T>(&self, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let (callers, thread) = (&self.broker.callers, self.thread()?);
        let (changed, remembered) = (*locked(&callers.umask_changed), *locked(&thread.umask));
        let umask = match remembered.filter(|(set_by, _)| changed < Some(*set_by)) {
            Some((_, umask)) => umask,
            None => {
                let (now, status) = (Instant::now(), self.status()?);
                let set_by = if status.threads == 1 { Some(now) } else { now.checked_sub(UMASK_DELAY) };
                *locked(&thread.umask) = set_by.zip(status.umask);
                status.umask.ok_or(Errno::SRCH)?
            }
        };
        let mut own = locked(&callers.umask);
        if own.replace(umask) != Some(umask) {
            rustix::process::umask(Mode::from(umask));
        }
        create()
    }
}
