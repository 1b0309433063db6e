//! A run whose sandbox stands, and waits for a command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ctxbox_egress::Grant;
use ctxbox_policy::{Difference, Policy};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::plan::{Link, Plan};
use ctxbox_sandbox::{Output, PrivateFolders, Sandbox, Start};

use crate::furnish::Furnished;
use crate::runner::Lease;
use crate::waiting_shell::Shell;
use crate::{Caller, Running, Script};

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
    /// Has the broker record every refused read, at some cost in speed.
    pub sees_every_read: bool,
}

impl Options {
    pub fn for_tool(reach: Reach) -> Self {
        Self { reach, output: Output::Captured, more_to_come: true, readable: Vec::new(), sees_every_read: false }
    }
}

pub struct Prepared {
    pub(crate) caller: Caller,
    pub policy: Arc<Policy>,
    pub(crate) sandbox: Sandbox,
    pub(crate) grant: Grant,
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) working_folder: PathBuf,
    /// How the user's tools will not behave as they do outside.
    pub(crate) differences: Vec<Difference>,
    /// Last, as the folders that it holds must outlive the sandbox.
    pub(crate) lease: Lease,
}

impl Prepared {
    pub fn new(caller: &Caller, options: Options) -> anyhow::Result<Self> {
        let policy = caller.state.policy()?;
        let (lease, sandbox, grant) = caller.runner.sandbox(caller, &policy, options)?;
        let mut environment =
            policy.environment(&sandbox.setup.plan, sandbox.setup.capabilities(), &sandbox.setup.seen_inside());
        environment.extend(grant.env.iter().cloned());
        let working_folder = caller.state.project.root.clone();
        Ok(Self {
            caller: caller.clone(),
            policy,
            sandbox,
            grant,
            environment,
            working_folder,
            differences: Vec::new(),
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
        self.lease.folder.for_script(&self.sandbox.setup)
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

    /// `code` is what the caller asked to run, which helps to choose the refusals worth telling. With no `timeout`, the
    /// run has no wall time limit.
    pub fn start(mut self, script: Script, code: &str, timeout: Option<Duration>) -> anyhow::Result<Running> {
        let mut start = Start { arguments: script.arguments, files: script.files, timeout, ..Start::default() };
        start.links = script.links.into_iter().map(|(path, target)| Link { path, target }).collect();
        let (home, can) = (self.private_folders().1.home, self.sandbox.setup.capabilities());
        let git = locked(&self.caller.state.planner).git_home(&self.policy, self.plan(), can, &home)?;
        self.differences = [self.furnish(&mut start, git.files), git.differences].concat();
        self.policy.activate(&mut self.environment, &self.working_folder, git.programs);
        for (name, value) in script.environment {
            // A search path that the user passes on comes after ours.
            let passed = self.environment.get(&name).filter(|_| name.ends_with("PATH") || name.ends_with("LIB"));
            let joined = passed.map_or(value.clone(), |passed| format!("{value}:{passed}"));
            self.environment.insert(name, joined);
        }
        if let Some((certificates, variables)) = self.grant.certificate_file() {
            let file = self.lease.folder.seen_inside(&self.sandbox.setup).join("certificates.pem");
            self.environment.extend(variables.iter().map(|name| ((*name).into(), file.display().to_string())));
            start.files.push((file, certificates.into()));
        }
        start.environment = self.environment.clone();
        start.folder = self.working_folder.clone().into();
        if let Some(awaited) = self.change_to_a_waiting_shell(&start) {
            start = Start { awaited, timeout, ..Start::default() };
        }
        Running::start(self, start, code)
    }

    /// If one has been started just as this command would be. Gives what to send it.
    fn change_to_a_waiting_shell(&mut self, start: &Start) -> Option<Vec<u8>> {
        let (shell, text) = self.lease.wants_spare.then(|| Shell::of(start, self.plan()))??;
        let spares = &self.lease.shared.spares;
        let waiting = spares.take_shell(self.lease.shell.insert(shell), &self.sandbox.setup)?;
        let line = waiting.line_for(text)?;
        spares.give_back(std::mem::replace(&mut self.sandbox, waiting.sandbox));
        self.lease.folder = waiting.folder;
        Some(line)
    }

    /// Fills the private home and cache.
    fn furnish(&self, start: &mut Start, for_git: Vec<(PathBuf, Vec<u8>)>) -> Vec<Difference> {
        let (policy, plan, can) = (&self.policy, self.plan(), self.sandbox.setup.capabilities());
        let (on_host, seen) = self.private_folders();
        let (mut files, mut differences) = policy.home_files(&seen);
        files.extend(for_git);
        differences.extend(policy.unusable_environments(plan));
        let granted = &self.grant.home_files;
        files.retain(|(name, _)| granted.iter().all(|(credential, _)| credential != name));
        // A credential's copy lasts as long as the run. The home folder, which outlasts it, gets only a link.
        for (name, content) in granted {
            let copy = self.lease.folder.seen_inside(&self.sandbox.setup).join("home").join(name);
            start.links.push(Link { path: seen.home.join(name), target: copy.clone() });
            start.files.push((copy, content.clone()));
        }
        let taken: Vec<_> = files.iter().chain(granted).map(|(name, _)| name.as_path()).collect();
        start.links.extend(policy.home_links(plan, &seen.home, &taken));
        if self.lease.throwaway.is_some() {
            return [differences, Furnished::default().home(&on_host.home, files)].concat();
        }
        let mut furnished = locked(&self.lease.shared.furnished);
        differences.extend(furnished.home(&on_host.home, files));
        policy.stand_ins(plan, can).for_each(|stand_in| furnished.stand_in(&on_host.cache, stand_in, policy));
        differences.extend(policy.redirections(plan, can));
        differences
    }
}
