//! Landlock: the second wall behind the mounts, and the only one in the `landlock` tier.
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

use super::fixtures::DEVICES;
use super::{View, mounts};
use crate::error::{During, Result, Step};
use crate::plan::{Access, Kind, Plan};
use crate::{Setup, Tier};

/// Truncation is governed from here on. Below it, only a read-only mount keeps a file whole.
const FIRST_ABI_WITHOUT_MOUNTS: u8 = 3;
/// The parts of `/proc` that describe the machine and no process.
const PROC_FACTS: [&str; 10] = [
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
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// Names only, which a folder must give to all below it for `ls` to work in it.
    List,
    Read,
    Write,
    /// Writing, and connecting to the sockets there.
    Own,
}

pub(super) fn restrict(setup: &Setup, view: &View, input: Option<BorrowedFd>) -> Result<()> {
    let has_mounts = setup.tier == Tier::Namespaces;
    let needed = if has_mounts { 1 } else { FIRST_ABI_WITHOUT_MOUNTS };
    if setup.landlock_abi < needed {
        return Err(Step::Landlock.error(format!("this kernel has ABI {}, and {needed} is needed", setup.landlock_abi)));
    }
    let mut rules = Rules::new(setup.landlock_abi, has_mounts)?;
    for entry in setup.plan.entries.iter().filter(|entry| entry.kind != Kind::Absent) {
        match (&entry.access, has_mounts) {
            (Access::Connect, _) => rules.grant(&entry.path, Level::Own)?,
            (Access::Cache, true) => rules.grant(&entry.path, Level::Write)?,
            (Access::Replaced(_), true) => rules.grant(&entry.path, Level::Read)?,
            (access, _) if !access.can_read() => {}
            (access, true) => rules.grant(&entry.path, level_of(access))?,
            (access, false) => rules.grant_around_exceptions(&setup.plan, &entry.path, level_of(access))?,
        }
    }
    let private = setup.seen_inside();
    // A grant of `/tmp` puts the host's in place of the private one, and with it the host's sockets.
    let is_private = |folder: &&Path| !has_mounts || setup.plan.entry(folder).is_none();
    for own in private.all().into_iter().filter(is_private).chain(DEVICES.map(Path::new)) {
        rules.grant(own, Level::Own)?;
    }
    if has_mounts {
        rules.grant(Path::new("/"), Level::List)?;
        ["/dev/pts", "/dev/shm"].into_iter().try_for_each(|own| rules.grant(Path::new(own), Level::Own))?;
    }
    rules.proc(view)?;
    rules.standard_streams(input)?;
    rules.enforce()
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
        Ok(Self { abi, ruleset: ruleset.create().during(Step::Landlock)? })
    }

    /// What has gone, or cannot be reached, is not granted.
    fn grant(&mut self, path: &Path, level: Level) -> Result<()> {
        let all = AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let rights = match level {
            Level::List => AccessFs::ReadDir.into(),
            Level::Read => AccessFs::from_read(self.abi),
            Level::Write => all & !AccessFs::ResolveUnix,
            Level::Own => all,
        };
        mounts::locate(CWD, path).map_or(Ok(()), |file| self.add(file.as_fd(), rights).during_at(Step::Landlock, path))
    }

    fn add(&mut self, file: BorrowedFd, rights: BitFlags<AccessFs>) -> io::Result<()> {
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
