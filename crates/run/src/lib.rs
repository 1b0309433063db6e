//! One confined run, from the policy to the last byte of output. Every tool and command that runs code comes through here.
//!
//! [`Run::prepare`] resolves the policy and readies a sandbox. [`Run::start`] gives it a command. [`Run::follow`] streams
//! the output and keeps watch, and says at the end what happened and what the sandbox refused.

mod clues;
mod explain;
mod outcome;
mod project_state;
pub mod quarantine;
mod queue;
mod runner;
mod spares;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use outcome::{End, Outcome};
pub use queue::Turn;
pub use runner::{Runner, support};

use clues::Clues;
use ctxbox_egress::Grant;
use ctxbox_policy::plan::{Link, Plan};
use ctxbox_policy::{Policy, PrivateFolders};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::{Event, Meter, Output, Sandbox, Start, Tier};
pub use project_state::ProjectState;
use quarantine::Guard;
use runner::Lease;
use std::ffi::OsString;
use tokio_util::sync::CancellationToken;

/// How often a quiet run is checked for cancellation, limits and protected names.
const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// All that the policy grants, with the session's folders and network.
    Policy,
    /// Nothing writable but throwaway folders, no network and no credentials.
    ReadOnly,
}

pub struct Options {
    pub reach: Reach,
    pub output: Output,
    /// Whether more runs are likely, so that it pays to watch the project and ready the next sandbox.
    pub more_to_come: bool,
    /// Readable besides what the policy grants.
    pub readable: Vec<PathBuf>,
}

impl Options {
    pub fn for_tool(reach: Reach) -> Self {
        Self { reach, output: Output::Captured, more_to_come: true, readable: Vec::new() }
    }
}

/// Who asks for a run, and where.
#[derive(Clone)]
pub struct Caller {
    pub state: Arc<ProjectState>,
    pub runner: Arc<Runner>,
    pub cancel: CancellationToken,
}

/// A command, with the files and variables that it needs.
#[derive(Default)]
pub struct Script {
    pub arguments: Vec<OsString>,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Each link with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub environment: Vec<(String, String)>,
}

impl Script {
    pub fn with_file(mut self, path: PathBuf, text: impl Into<Vec<u8>>) -> Self {
        self.files.push((path, text.into()));
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What [`Run::follow`] tells its caller.
pub enum Progress<'a> {
    Output(Stream, &'a [u8]),
    Tick,
}

/// What the caller wants next.
pub enum Steer {
    Continue,
    Signal(i32),
    Stop,
}

pub struct Run {
    caller: Caller,
    pub policy: Arc<Policy>,
    sandbox: Sandbox,
    grant: Grant,
    environment: BTreeMap<String, String>,
    working_folder: PathBuf,
    /// The code or command, from which a refusal may be explained.
    code: String,
    guard: Option<Guard>,
    /// Last, as the folders that it holds must outlive the sandbox.
    lease: Lease,
}

impl Run {
    pub fn prepare(caller: &Caller, options: Options) -> anyhow::Result<Self> {
        quarantine::sweep_after_crash(&caller.state);
        let policy = caller.state.policy()?;
        let (lease, sandbox, grant) = caller.runner.sandbox(caller, &policy, options)?;
        let mut environment = policy.environment(&sandbox.setup.plan, sandbox.setup.tier, &sandbox.setup.seen_inside());
        environment.extend(grant.env.iter().cloned());
        let (working_folder, code) = (caller.state.project.root.clone(), String::new());
        Ok(Self {
            caller: caller.clone(),
            policy,
            sandbox,
            grant,
            environment,
            working_folder,
            code,
            guard: None,
            lease,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.sandbox.setup.plan
    }

    /// The private folders, as the host sees them and as code does.
    pub fn private_folders(&self) -> (&PrivateFolders, PrivateFolders) {
        (&self.sandbox.setup.private, self.sandbox.setup.seen_inside())
    }

    /// This run's own folder for its script, as code sees it.
    pub fn script_folder(&self) -> PathBuf {
        self.lease.own_folder(&self.sandbox.setup).join("code")
    }

    pub fn working_folder(&self) -> &Path {
        &self.working_folder
    }

    /// `folder` is relative to the project. In the private `/tmp` only the code can tell whether it exists.
    pub fn enter(&mut self, folder: &Path) -> anyhow::Result<()> {
        let typed = self.caller.state.project.root.join(folder);
        let real = ctxbox_sandbox::paths::real_path(&typed);
        let is_private = self.private_folders().1.all().iter().any(|own| typed.starts_with(own));
        match self.policy.why(self.plan(), &real, false) {
            Ok(_) if real.is_dir() => self.working_folder = real,
            Ok(_) => anyhow::bail!("`cwd` must be a folder; {} is not one", folder.display()),
            Err(_) if is_private => self.working_folder = typed,
            Err(refusal) => return Err(refusal.into()),
        }
        Ok(())
    }

    /// The values that must not appear in the output.
    pub fn secrets(&self) -> Vec<String> {
        self.grant.secrets.clone()
    }

    pub fn start(&mut self, script: Script, code: &str) -> anyhow::Result<()> {
        let (state, home) = (&self.caller.state, self.private_folders().1.home);
        let mut start = Start { arguments: script.arguments, files: script.files, ..Start::default() };
        start.links = script.links.into_iter().map(|(path, target)| Link { path, target }).collect();
        // The copies last as long as the run. The home folder, which outlasts it, gets only links to them.
        let identity = (PathBuf::from(".gitconfig"), locked(&state.planner).git_identity().into());
        for (name, content) in self.grant.home_files.iter().chain([&identity]) {
            let copy = self.lease.own_folder(&self.sandbox.setup).join("home").join(name);
            start.links.push(Link { path: home.join(name), target: copy.clone() });
            start.files.push((copy, content.clone()));
        }
        let taken = |link: &Link| start.links.iter().any(|own| own.path.starts_with(&link.path));
        let granted: Vec<_> =
            self.policy.home_links(self.plan(), &home).into_iter().filter(|link| !taken(link)).collect();
        start.links.extend(granted);
        for (name, value) in script.environment {
            // A search path that the user passes on comes after ours.
            let passed = self.environment.get(&name).filter(|_| name.ends_with("PATH") || name.ends_with("LIB"));
            let joined = passed.map_or(value.clone(), |passed| format!("{value}:{passed}"));
            self.environment.insert(name, joined);
        }
        start.environment = self.environment.clone();
        start.folder = self.working_folder.clone().into();

        // Only mounts leave a protected name creatable. The other tiers refuse it outright.
        let has_mounts = self.sandbox.setup.tier == Tier::Namespaces;
        self.guard = has_mounts.then(|| Guard::new(state, self.plan())).transpose()?;
        self.code = code.to_owned();
        self.sandbox.start(start)?;
        Ok(())
    }

    /// Runs to the end. `output_limit` is in bytes.
    pub fn follow(
        mut self,
        timeout: Duration,
        output_limit: u64,
        mut listener: impl FnMut(Progress) -> Steer,
    ) -> anyhow::Result<Outcome> {
        let (began, mut meter, mut clues) = (Instant::now(), Meter::new(&self.sandbox), Clues::default());
        let (mut next_tick, mut stopped) = (began + TICK.min(timeout), None);
        let mut bytes = [0_u64; 2];
        let ended = loop {
            let (stream, data) = match self.sandbox.next(next_tick.saturating_duration_since(Instant::now()))? {
                Event::Ended(ended) => break ended,
                Event::Stdout(data) => (Stream::Stdout, data),
                Event::Stderr(data) => (Stream::Stderr, data),
                Event::Quiet => (Stream::Stdout, &[][..]),
            };
            let room = output_limit.saturating_sub(bytes.iter().sum());
            let kept = &data[..data.len().min(usize::try_from(room).unwrap_or(usize::MAX))];
            bytes[usize::from(stream == Stream::Stderr)] += kept.len() as u64;
            let mut reason = (kept.len() < data.len()).then_some(End::OutputLimit);
            let mut steer = Steer::Continue;
            if !kept.is_empty() {
                clues.scan(stream, kept);
                steer = listener(Progress::Output(stream, kept));
            }
            if Instant::now() >= next_tick && matches!(steer, Steer::Continue) {
                steer = listener(Progress::Tick);
                reason = reason
                    .or_else(|| self.check(&mut meter))
                    .or((began.elapsed() >= timeout).then_some(End::TimedOut(timeout)));
                next_tick = Instant::now() + TICK;
            }
            match steer {
                Steer::Continue => {}
                Steer::Signal(number) => self.sandbox.signal(number),
                Steer::Stop => reason = Some(End::Stopped),
            }
            if stopped.is_none() && reason.is_some() {
                stopped = reason;
                self.sandbox.stop();
            }
        };
        let end = stopped.or(self.sandbox.limit_enforced().map(End::Limit)).unwrap_or(End::Exit(ended.exit));
        let mut notes = std::mem::take(&mut *locked(&self.caller.state.notices));
        let mut refusals = self.guard.take().map(Guard::finish).unwrap_or_default();
        refusals.extend(explain::refusals(&self, &clues.finish(), &ended.opened, !end.is_success()));
        notes.extend(explain::line(&refusals, &self.policy));
        let outcome = Outcome {
            end,
            limits: self.policy.limits,
            notes,
            refusals,
            bytes,
            duration: began.elapsed(),
            secrets: self.secrets(),
        };
        self.lease.end(self.sandbox);
        Ok(outcome)
    }

    /// What, if anything, must end the run now.
    fn check(&mut self, meter: &mut Meter) -> Option<End> {
        if self.caller.runner.is_closed() {
            return Some(End::Stopped);
        }
        if self.guard.as_mut().is_some_and(|guard| !guard.sweep()) {
            return Some(End::Unguarded("a protected name could not be moved away".into()));
        }
        self.unmasked_file()
            .or_else(|| self.sandbox.limit_enforced().or_else(|| meter.exceeded(&self.sandbox)).map(End::Limit))
    }

    /// A mount on a file goes when the host replaces that file, as editors do on saving.
    fn unmasked_file(&self) -> Option<End> {
        let plan = Some(self.plan()).filter(|_| self.sandbox.setup.tier == Tier::Namespaces)?;
        let subject = self.policy.shown(plan.uncovered(&self.caller.state.project.root)?);
        Some(End::Unguarded(format!("{subject} was replaced or removed from outside; run it again")))
    }
}
