//! Reads the disk for the planner: which paths need a decision, and what is at each. Nothing here decides access.
//!
//! `walk` finds the paths that no rule names outright. `gather` and `repositories` add those that rules and git name.

mod clean_files;
mod gather;
mod installed;
mod listings;
mod repositories;
mod walk;
mod watch;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use self::clean_files::CleanFiles;
use self::gather::Gatherer;
use self::installed::Installed;
use self::walk::{Found, Walk};
use crate::git::{HostSettings, RepositorySettings};
use crate::links::Links;
use crate::plan::{Additions, Identity, Kind, Reason, Repository};
use crate::rules::Traits;
use crate::{Policy, Refusal};

/// All that the planner knows of the disk.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Survey {
    pub facts: Vec<(Node, Fact)>,
    /// The host's links on the way to what is granted.
    pub links: Links,
    /// The project's own git folders, and those of the repositories inside it.
    pub repositories: Vec<Repository>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Node {
    /// A real path, though its last part may be a link.
    pub path: PathBuf,
    /// `Absent` only with [`Fact::Guarded`].
    pub kind: Kind,
    pub identity: Identity,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Fact {
    /// A rule, a toolchain or its own name singles it out.
    Named(Traits),
    /// A package manager's downloads.
    Cache(Traits),
    /// The git folder of a worktree or a submodule, which is the project or lies in it.
    LinkedGitFolder(Traits),
    /// This run asks to read it.
    Offered(Traits),
    /// Some `.git` leads to it.
    GitFolder,
    /// Code must not change it or make it appear. With `must_stay`, a run also ends if it is replaced from outside.
    Guarded {
        reason: Option<Reason>,
        must_stay: bool,
    },
    /// It holds credentials, and this is its content without them.
    HasCleanCopy(Vec<u8>),
    Socket,
    /// It may hold anything, and code could open it again with `chmod`.
    Unlistable,
    GrantedSocket,
    /// This run has content of its own for it.
    HasStandIn(Vec<u8>),
    BehindHiddenLink,
}

impl Survey {
    pub fn of_system(policy: &Policy) -> Self {
        let mut memory = Memory::default();
        let mut gatherer = Gatherer::new(policy, &mut memory);
        policy.toolchains().system.iter().for_each(|folder| gatherer.note(folder, Fact::Offered(Traits::default())));
        gatherer.survey
    }
}

/// What one survey spares the next.
#[derive(Default)]
struct Memory {
    /// Names at the top of the project that do not exist. Most protected names are such.
    absent: HashSet<PathBuf>,
    clean_logs: CleanFiles,
    clean_settings: CleanFiles,
    installed: Installed,
    /// The settings of each git folder that has them all in one file, and that file as it was then.
    plain_settings: HashMap<PathBuf, (Identity, RepositorySettings)>,
}

/// Surveys for one policy, again and again.
pub(crate) struct Surveyor {
    policy: Arc<Policy>,
    walk: Walk,
    memory: Memory,
}

impl Surveyor {
    /// Watching pays only if there will be another survey.
    pub fn new(policy: Arc<Policy>, watches: bool) -> Self {
        let installed = if watches { Installed::watching() } else { Installed::default() };
        Self { walk: Walk::new(policy.clone(), watches), policy, memory: Memory { installed, ..Memory::default() } }
    }

    pub fn is_for(&self, policy: &Arc<Policy>) -> bool {
        Arc::ptr_eq(&self.policy, policy)
    }

    pub fn survey(&mut self, git: &HostSettings, run: &Additions) -> Result<Survey, Refusal> {
        if self.walk.refresh().top_changed {
            self.memory.absent.clear();
        }
        self.memory.installed.forget_what_changed();
        let mut gatherer = Gatherer::new(&self.policy, &mut self.memory);
        gatherer.grants();
        gatherer.walked(&self.walk.found);
        gatherer.repositories(&self.walk.found, git)?;
        gatherer.protections();
        gatherer.additions(run);
        Ok(gatherer.survey)
    }

    pub fn save_listings(&mut self) -> io::Result<()> {
        self.walk.listings.save()
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        let named = self.walk.found.iter().filter(|(_, found)| matches!(found, Found::SecretName | Found::Notable));
        named.map(|(path, _)| path).filter(|path| self.policy.is_secret_file(path)).cloned().collect()
    }
}
