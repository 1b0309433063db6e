//! Landlock: the second wall behind the mounts, and the kernel's only one in the `landlock` tier.
//!
//! With a broker there are two domains. The supervisor's holds all that the plan grants. The command's lies inside it,
//! and can write only the private folders.
//!
//! Landlock can only grant, and a right on a folder reaches everything below it. Without mounts, a folder that holds an
//! exception therefore gets only what the exception may have, and its other entries are granted one by one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType};

use super::fixtures::{DEVICES, SHARED_MEMORY};
use super::{View, mounts};
use crate::Setup;
use crate::error::{During, Result, Step};
use crate::plan::{Access, Entry, Kind, Plan};

/// Truncation is governed from here on. Below it, only a read-only mount keeps a file whole.
const FIRST_ABI_WITHOUT_MOUNTS: u8 = 3;
/// The parts of `/proc` that describe the machine and no process.
pub(super) const PROC_FACTS: [&str; 14] = [
    "cpuinfo",
    "meminfo",
    "stat",
    "loadavg",
    "uptime",
    "version",
    "filesystems",
    "cgroups",
    "sys/vm",
    "sys/kernel/osrelease",
    "sys/kernel/pid_max",
    "sys/kernel/random",
    "sys/net/core/somaxconn",
    "tty/drivers",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// Names only, which a folder must give to all below it for `ls` to work in it.
    List,
    Read,
    /// Reading, and connecting to sockets.
    Sockets,
    Write,
    /// Writing, and connecting to the sockets there.
    Own,
}

/// Bounds what the broker can do for the command. `registry` is the folder of the session's sockets.
pub(super) fn restrict_supervisor(setup: &Setup, registry: BorrowedFd, input: Option<BorrowedFd>) -> Result<()> {
    let (mut rules, has_mounts) = (Rules::for_files_alone(setup.landlock_abi)?, setup.capabilities().own_root);
    for entry in present(&setup.plan).filter(|entry| entry.access.can_read()) {
        rules.grant(&entry.path, level_in(entry, has_mounts))?;
    }
    let (private, terminals) = (setup.seen_inside(), ["/dev/ptmx", "/dev/pts"]);
    for own in private.all().into_iter().chain(DEVICES.into_iter().chain(terminals).map(Path::new)) {
        rules.grant(own, Level::Own)?;
    }
    if has_mounts {
        // All of this root was built for the run.
        rules.grant(Path::new("/"), Level::Read)?;
        rules.grant(Path::new(SHARED_MEMORY), Level::Own)?;
    }
    rules.grant(Path::new("/proc"), Level::Read)?;
    rules.add(registry, AccessFs::MakeReg | AccessFs::RemoveFile).during(Step::Landlock)?;
    rules.standard_streams(input)?;
    rules.enforce()
}

pub(super) fn restrict_command(setup: &Setup, view: &View, input: Option<BorrowedFd>) -> Result<()> {
    let (plan, has_mounts) = (&setup.plan, setup.capabilities().own_root);
    let needed = if has_mounts { 1 } else { FIRST_ABI_WITHOUT_MOUNTS };
    if setup.landlock_abi < needed {
        return Err(Step::Landlock.error(format!("this kernel has ABI {}, and {needed} is needed", setup.landlock_abi)));
    }
    let mut rules = Rules::new(setup.landlock_abi, has_mounts)?;
    for entry in present(plan) {
        let is_device = entry.kind == Kind::File && entry.path.starts_with("/dev");
        let most = if setup.broker && !is_device { Level::Read } else { Level::Write };
        let level = level_in(entry, has_mounts).min(most);
        match &entry.access {
            Access::Connect => rules.grant(&entry.path, Level::Own)?,
            Access::Replaced(_) if has_mounts => rules.grant(&entry.path, Level::Read)?,
            access if !access.can_read() => {}
            // A program that is built there can be run only if Landlock lets it be read. The broker hides the rest.
            Access::Write if setup.judges_reads => rules.grant(&entry.path, level)?,
            _ if has_mounts => rules.grant(&entry.path, level)?,
            _ => rules.grant_around_exceptions(plan, &entry.path, level)?,
        }
    }
    let private = setup.seen_inside();
    let own = private.all().into_iter().chain(has_mounts.then_some(Path::new(SHARED_MEMORY)));
    // A grant of `/tmp` puts the host's in place of the private one, and with it the host's sockets.
    for folder in own.filter(|folder| !has_mounts || plan.entry(folder).is_none()) {
        // A right on `/tmp` would reach a project that is mounted below it.
        let holds_grants = setup.broker && plan.below(folder).next().is_some();
        rules.grant(folder, if holds_grants { Level::Sockets } else { Level::Own })?;
    }
    DEVICES.iter().try_for_each(|device| rules.grant(Path::new(device), Level::Own))?;
    if has_mounts {
        rules.grant(Path::new("/"), Level::List)?;
        rules.grant(Path::new("/dev/pts"), Level::Own)?;
    }
    rules.proc(view)?;
    rules.standard_streams(input)?;
    rules.enforce()
}

/// Binds only the calling thread.
pub(super) fn make_sockets_only_below(folder: BorrowedFd) -> Result<()> {
    let (abi, handled) = (ABI::V1, AccessFs::MakeSock.into());
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled);
    let mut rules = Rules { abi, handled, ruleset: ruleset.and_then(Ruleset::create).during(Step::Landlock)? };
    rules.add(folder, handled).during(Step::Landlock)?;
    rules.enforce()
}

fn present(plan: &Plan) -> impl Iterator<Item = &Entry> {
    plan.entries.iter().filter(|entry| entry.kind != Kind::Absent)
}

/// With mounts, a cache has a private layer that takes the changes.
fn level_in(entry: &Entry, has_mounts: bool) -> Level {
    if has_mounts && entry.access == Access::Cache { Level::Write } else { level_of(&entry.access) }
}

pub(super) fn refuse_everything(abi: u8) -> Result<()> {
    Rules::new(abi, false)?.enforce()
}

fn level_of(access: &Access) -> Level {
    match access {
        Access::Write => Level::Write,
        access if access.can_read() => Level::Read,
        _ => Level::List,
    }
}

struct Rules {
    abi: ABI,
    handled: BitFlags<AccessFs>,
    ruleset: RulesetCreated,
}

impl Rules {
    fn new(abi: u8, has_own_network: bool) -> Result<Self> {
        let abi = ABI::from(i32::from(abi));
        let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset = ruleset.handle_access(AccessFs::from_all(abi)).during(Step::Landlock)?;
        if !has_own_network && abi >= ABI::V4 {
            ruleset = ruleset.handle_access(AccessNet::from_all(abi)).during(Step::Landlock)?;
        }
        if abi >= ABI::V6 {
            // In a network namespace, abstract sockets belong to the session's other runs and may be reached.
            let scopes = if has_own_network { Scope::Signal.into() } else { Scope::from_all(abi) };
            ruleset = ruleset.scope(scopes).during(Step::Landlock)?;
        }
        Ok(Self { abi, handled: AccessFs::from_all(abi), ruleset: ruleset.create().during(Step::Landlock)? })
    }

    /// The broker judges sockets itself, and the supervisor must be able to signal the run.
    fn for_files_alone(abi: u8) -> Result<Self> {
        let abi = ABI::from(i32::from(abi));
        let handled = AccessFs::from_all(abi) & !AccessFs::ResolveUnix;
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled);
        Ok(Self { abi, handled, ruleset: ruleset.and_then(Ruleset::create).during(Step::Landlock)? })
    }

    /// What has gone, or cannot be reached, is not granted.
    fn grant(&mut self, path: &Path, level: Level) -> Result<()> {
        let all = AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let rights = match level {
            Level::List => AccessFs::ReadDir.into(),
            Level::Read => AccessFs::from_read(self.abi),
            Level::Sockets => all & (AccessFs::from_read(self.abi) | AccessFs::ResolveUnix),
            Level::Write => all & !AccessFs::ResolveUnix,
            Level::Own => all,
        };
        mounts::locate(CWD, path).map_or(Ok(()), |file| self.add(file.as_fd(), rights).during_at(Step::Landlock, path))
    }

    fn add(&mut self, file: BorrowedFd, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let rights = rights & self.handled;
        let rights = match FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode) {
            FileType::Directory => rights,
            FileType::Symlink => BitFlags::empty(),
            _ => rights & AccessFs::from_file(self.abi),
        };
        if !rights.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(file, rights)).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn grant_around_exceptions(&mut self, plan: &Plan, path: &Path, level: Level) -> Result<()> {
        let least = plan.below(path).map(|entry| level_of(&entry.access)).fold(level, Level::min);
        self.grant(path, least)?;
        if least == level {
            return Ok(());
        }
        let children = path.read_dir().into_iter().flatten().flatten().map(|child| child.path());
        let mut unlisted = children.filter(|child| plan.entry(child).is_none());
        unlisted.try_for_each(|child| self.grant_around_exceptions(plan, &child, level))
    }

    /// The host's `/proc` shows other processes' command lines, so only the command's own folder there is granted.
    /// The broker opens those of the run's other processes.
    fn proc(&mut self, view: &View) -> Result<()> {
        let proc = Path::new("/proc");
        if view.has_own_proc {
            return self.grant(proc, Level::Read);
        }
        let own = proc.join("self").read_link().unwrap_or("self".into());
        PROC_FACTS.iter().map(Path::new).chain([&*own]).try_for_each(|part| self.grant(&proc.join(part), Level::Read))
    }

    /// Lets `/dev/stdout` and its siblings be opened when they are a file or a terminal. Pipes need no rule.
    fn standard_streams(&mut self, input: Option<BorrowedFd>) -> Result<()> {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let writing = (AccessFs::WriteFile | AccessFs::Truncate) & AccessFs::from_all(self.abi);
        let streams = [(stdout.as_fd(), writing), (stderr.as_fd(), writing)];
        for (stream, rights) in streams.into_iter().chain(input.map(|input| (input, AccessFs::ReadFile.into()))) {
            let kind = FileType::from_raw_mode(rustix::fs::fstat(stream).during(Step::Landlock)?.st_mode);
            if matches!(kind, FileType::RegularFile | FileType::CharacterDevice) {
                // The kernel takes no rule on a file that has no path, such as a memfd, and needs none.
                drop(self.add(stream, rights));
            }
        }
        Ok(())
    }

    fn enforce(self) -> Result<()> {
        match self.ruleset.restrict_self().during(Step::Landlock)?.ruleset {
            RulesetStatus::FullyEnforced => Ok(()),
            status => Err(Step::Landlock.error(format!("the rules are {status:?}"))),
        }
    }
}
