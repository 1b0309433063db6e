//! The broker: threads in the supervisor that judge the command's system calls by the plan, and make them on its behalf.
//!
//! The command's Landlock domain cannot write outside its private folders. The supervisor's, which encloses it, can
//! write what the plan grants. So code changes the project only through here, and a fault here is still bounded by the
//! kernel.
//!
//! The command can rewrite its memory and swap its descriptors while a call waits (seccomp_unotify(2)). So each call's
//! arguments are copied once, resolved to handles, judged, and acted on through those handles. [`Answer::Continue`] is
//! given only where the kernel's own layers refuse all that the broker would, whatever the arguments have become.

mod absent;
mod attributes;
mod caller;
mod calls;
mod connect;
mod filter;
mod git;
mod last_folder;
mod lingering;
mod lookups;
mod names;
mod open;
mod processes;
mod resolve;
mod rules;
mod sockets;
mod stand_in;
mod terminals;
mod threads;
mod turns;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustix::io::Errno;

pub(super) use filter::install_filter;

use super::groups::Groups;
use super::listeners::Registry;
use crate::lock::locked;
use crate::witness::{Act, Witness};
use crate::{Refused, Setup, sys};
use caller::{Caller, Callers};
use resolve::{Found, Handles};
use rules::{Change, Rules};

/// Later refusals still fail, and are not listed.
const MAX_REFUSED: usize = 2_000;

type Result<T> = std::result::Result<T, Errno>;

enum Answer {
    /// The call returns 0.
    Done,
    /// The kernel makes the call itself.
    Continue,
    /// The call returns a new descriptor for `file`.
    Descriptor { file: OwnedFd, close_on_exec: bool, must_be_sole: bool },
    /// The answer has been sent.
    Sent,
}

/// What the supervisor hands over, besides the set-up.
pub struct Parts {
    pub listener: OwnedFd,
    pub registry: Registry,
    pub groups: Arc<Groups>,
    /// The command's standard input, which it may open again by name.
    pub input: Option<File>,
}

pub struct Broker {
    itself: Weak<Self>,
    setup: Setup,
    parts: Parts,
    rules: Rules,
    handles: Handles,
    callers: Callers,
    last_folder: last_folder::LastFolder,
    threads: threads::Threads,
    turns: turns::Turns,
    sockets: sockets::Held,
    terminals: terminals::Terminals,
    git: git::State,
    refused: Mutex<(Vec<Refused>, HashSet<Refused>)>,
    pub witness: OnceLock<Arc<dyn Witness>>,
}

impl Broker {
    pub fn start(setup: &Setup, parts: Parts) -> io::Result<Arc<Self>> {
        let (handles, callers) = (Handles::new(setup.capabilities().own_root)?, Callers::new(setup)?);
        threads::prepare_process()?;
        // Since Linux 6.6 the caller can hand its processor straight to the broker. Before that, calls are only slower.
        drop(sys::wake_synchronously(parts.listener.as_fd()));
        let broker = Arc::new_cyclic(|itself| Self {
            itself: itself.clone(),
            setup: setup.clone(),
            parts,
            rules: Rules::new(setup, resolve::folds_case),
            handles,
            callers,
            last_folder: Default::default(),
            threads: Default::default(),
            turns: Default::default(),
            sockets: Default::default(),
            terminals: Default::default(),
            git: Default::default(),
            refused: Mutex::default(),
            witness: OnceLock::new(),
        });
        broker.add_thread()?;
        Ok(broker)
    }

    /// The watchdog calls this many times a second.
    pub fn tick(&self) {
        self.tend_threads();
        self.sockets.release_closed();
    }

    /// For when the run's last process is gone. Returns what was refused.
    pub fn finish(&self) -> Vec<Refused> {
        self.leave_git_in_order();
        self.sockets.release_all();
        self.parts.registry.withdraw_all();
        std::mem::take(&mut locked(&self.refused).0)
    }

    /// Returns whether the caller was given a descriptor.
    fn serve(&self, notification: &libc::seccomp_notif) -> bool {
        let caller = Caller::new(self, notification);
        let answer = self.threads.while_judging(|| self.dispatch(&caller, notification.data.nr));
        self.witness.get().into_iter().for_each(|witness| witness.after());
        caller.turn.end();
        let is_descriptor = matches!(answer, Ok(Answer::Descriptor { .. }));
        if let Err(error) = answer.and_then(|answer| self.send(notification.id, answer)) {
            // This fails only if the caller was killed meanwhile.
            let _ = sys::respond(self.parts.listener.as_fd(), notification.id, Err(error), 0);
        }
        is_descriptor
    }

    fn send(&self, id: u64, answer: Answer) -> Result<()> {
        let listener = self.parts.listener.as_fd();
        match answer {
            Answer::Done => sys::respond(listener, id, Ok(0), 0),
            Answer::Continue => sys::respond(listener, id, Ok(0), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE),
            Answer::Descriptor { file, close_on_exec, must_be_sole: false } => {
                sys::add_descriptor(listener, id, file.as_fd(), sys::Slot::NewAndAnswer, close_on_exec).map(drop)
            }
            Answer::Descriptor { file, close_on_exec, .. } => {
                let number = sys::add_descriptor(listener, id, file.as_fd(), sys::Slot::New, close_on_exec)?;
                drop(file);
                sys::respond(listener, id, Ok(number), 0)
            }
            Answer::Sent => Ok(()),
        }
    }

    /// Every change to a file or a name passes here just before it is made.
    fn permit(&self, found: &Found, change: Change) -> Result<()> {
        if found.is_on_another_mount() {
            return Err(Errno::ACCESS);
        }
        let file = found.file.as_ref().map(|(_, metadata)| metadata);
        match self.rules.judge_change(&found.path, file, change) {
            Err(refused) if change != Change::Append || !self.is_scrubbed_reflog(found) => {
                return Err(self.refuse(refused, Errno::ACCESS));
            }
            _ => self.permit_in_git(found, change)?,
        }
        match change {
            Change::NewFile | Change::NewFolder => self.announce(Act::Create(&found.path)),
            Change::Attributes if file.is_some_and(|file| file.is_dir()) => {
                self.announce(Act::ChangeFolder(&found.path))
            }
            // A move is announced once both of its ends are permitted.
            Change::MoveFrom | Change::MoveTo => {}
            _ => self.announce(Act::Change(&found.path)),
        }
        Ok(())
    }

    fn announce(&self, act: Act) {
        if let Some(witness) = self.witness.get() {
            witness.before(act);
        }
    }

    /// Records a refusal, and gives back the error for the caller.
    fn refuse(&self, refused: Refused, error: Errno) -> Errno {
        let (list, seen) = &mut *locked(&self.refused);
        // Programs try many reads that do not matter, and those must not crowd out the rest.
        let room = if matches!(refused, Refused::Read(_) | Refused::Absent(_)) { MAX_REFUSED / 2 } else { MAX_REFUSED };
        if list.len() < room && seen.insert(refused.clone()) {
            list.push(refused);
        }
        error
    }

    /// Whether the run has namespaces: a root, a network and process ids of its own.
    fn is_isolated(&self) -> bool {
        self.setup.capabilities().own_root
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
