//! What the supervisor holds on Linux while a run goes: the broker, and the run's process groups.

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

use super::broker::{Broker, Parts};
use super::groups::Groups;
use super::listeners::Registry;
use super::{View, landlock};
use crate::error::{During, Result, Step};
use crate::witness::Witness;
use crate::{Refused, Setup};

pub struct Enforcer {
    /// Until the broker takes it.
    registry: Option<Registry>,
    groups: Arc<Groups>,
    broker: Option<Arc<Broker>>,
    has_pid_namespace: bool,
}

impl Enforcer {
    /// Comes before the mounts, which hide the registry's folder.
    pub fn new(setup: &Setup) -> Result<Self> {
        let folder = setup.private.sockets();
        let registry = setup.broker.then(|| Registry::open(&folder).during_at(Step::Scratch, &folder)).transpose()?;
        Ok(Self { registry, groups: Arc::default(), broker: None, has_pid_namespace: setup.capabilities().own_root })
    }

    /// Comes before the fork, so that the command's Landlock domain lies inside the supervisor's.
    pub fn confine_supervisor(&self, setup: &Setup, input: Option<BorrowedFd>) -> Result<()> {
        self.registry
            .as_ref()
            .map_or(Ok(()), |registry| landlock::restrict_supervisor(&setup.for_kernel(), registry.folder(), input))
    }

    /// From here on, the command cannot outlive the supervisor.
    pub fn adopt(&self, command: Pid) -> Result<()> {
        if self.has_pid_namespace { Ok(()) } else { self.groups.adopt(command.as_raw()).during(Step::Launch) }
    }

    pub fn start_broker(&mut self, setup: &Setup, listener: OwnedFd, input: Option<&OwnedFd>) -> Result<()> {
        let registry = self.registry.take().ok_or_else(|| Step::Broker.error("the set-up has none"))?;
        let input = input.map(OwnedFd::try_clone).transpose().during(Step::Broker)?.map(File::from);
        let parts = Parts { listener, registry, groups: self.groups.clone(), input };
        self.broker = Some(Broker::start(setup, parts).during(Step::Broker)?);
        Ok(())
    }

    /// Comes before the command starts.
    pub fn admit(&self, witness: Arc<dyn Witness>) {
        drop(self.broker.as_ref().map(|broker| broker.witness.set(witness)));
    }

    pub fn witness(&self) -> Option<&dyn Witness> {
        self.broker.as_ref()?.witness.get().map(Arc::as_ref)
    }

    pub fn tick(&self) {
        self.broker.iter().for_each(|broker| broker.tick());
    }

    pub fn end_tree(&self, _command: Pid) {
        // For pid 1 of our own namespace, -1 is exactly the run.
        if self.has_pid_namespace && getpid().as_raw() == 1 {
            let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        }
        self.groups.kill_all();
    }

    /// For when the run's last process is gone.
    pub fn refused(&self, setup: &Setup, view: &View) -> Vec<Refused> {
        let by_broker = self.broker.iter().flat_map(|broker| broker.finish());
        by_broker.chain(view.opened_masks(&setup.for_kernel().plan).map(Refused::Read)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Access, Entry, Identity, Kind, Plan};
    use crate::{Limits, Scratch, Support, Tier};

    #[test]
    fn a_broker_that_judged_wrongly_could_still_write_only_what_the_plan_grants() {
        let [granted, other, parent] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let scratch = Scratch::new(&parent.path().join("scratch")).unwrap();
        let (path, identity) =
            (granted.path().canonicalize().unwrap(), Identity::of(&granted.path().metadata().unwrap()));
        let entries = vec![Entry { path, kind: Kind::Folder, access: Access::Write, identity, reason: None }];
        let (no_broker_because, weaker_because) = (None, None);
        let support =
            Support { tier: Tier::Landlock, landlock_abi: 3, no_broker_because, weaker_because, has_cgroup: false };
        let setup = support.setup(Plan { entries, ..Plan::default() }, scratch.folders.clone(), Limits::default());
        let writes = || [&granted, &other].map(|folder| std::fs::write(folder.path().join("a"), "").is_ok());
        // Landlock binds only the thread that asks for it.
        let confined = || Enforcer::new(&setup).unwrap().confine_supervisor(&setup, None).map(|()| writes()).unwrap();
        assert_eq!(std::thread::scope(|scope| scope.spawn(confined).join().unwrap()), [true, false]);
        assert_eq!(writes(), [true, true]);
    }
}
