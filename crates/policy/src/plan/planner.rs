//! Makes a plan for each run, and keeps what is costly to learn between them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::resolve::{MAX_ENTRIES, resolve};
use super::{Access, Identity, Kind, Plan};
use crate::git::{self, GitHome, HostSettings};
use crate::survey::{Fact, Node, Survey, Surveyor};
use crate::system::{SYSTEM, is_made_by_rename};
use crate::{Capabilities, GitAccess, Policy, ProjectAccess, Refusal};
use ctxbox_sandbox::paths::real_path;

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(
        "the project is {}, which would open all your files to code; start ctxbox in a project's folder, or set \
         CTXBOX_PROJECT_DIR", .0.display()
    )]
    RootTooWide(PathBuf),
    #[error("the policy singles out more than {MAX_ENTRIES} paths; name their folders in place of the files")]
    TooManyPaths,
    #[error(
        "git did not answer within {} s, so its hooks cannot be protected; see what `git config --list` or \
         `git ls-files` waits for, such as an included file that is a FIFO", git::PATIENCE.as_secs()
    )]
    GitIsStuck,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What one run changes in the policy's view.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Additions {
    pub read_only: bool,
    /// Package caches take downloads, in a private layer.
    pub online: bool,
    pub readable: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub replaced: Vec<(PathBuf, Vec<u8>)>,
}

#[derive(Default)]
pub struct Planner {
    surveyor: Option<Surveyor>,
    /// The last plan, after all that it was made from but the policy. Most calls find the same again.
    last: Option<((Survey, Capabilities, Additions), Arc<Plan>)>,
    git: HostSettings,
    /// The hidden files that git tracks.
    tracked: Vec<PathBuf>,
    /// The hidden paths and git's index, when git was last asked that.
    tracked_as_of: (Vec<PathBuf>, Option<Identity>),
}

impl Planner {
    /// `again` says that more calls will follow, so that watching the project pays.
    pub fn plan(
        &mut self,
        policy: &Arc<Policy>,
        can: Capabilities,
        run: &Additions,
        again: bool,
    ) -> Result<Arc<Plan>, PlanError> {
        let grounds = (self.survey(policy, run, again)?, can, run.clone());
        if let Some((_, plan)) = self.last.as_ref().filter(|(then, _)| *then == grounds) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(resolve(policy, &grounds.0, can, run)?);
        self.last = again.then(|| (grounds, plan.clone()));
        Ok(plan)
    }

    /// The plan that a run would get, once its missing write paths are made.
    pub fn preview(&mut self, policy: &Arc<Policy>, can: Capabilities) -> Result<Plan, PlanError> {
        let run = Additions::default();
        let mut survey = self.survey(policy, &run, false)?;
        for (path, kind) in policy.missing_write_paths(can) {
            let traits = policy.traits_of(&path, kind == Kind::File);
            survey.facts.push((Node { path, kind, identity: Identity::default() }, Fact::Named(traits)));
        }
        resolve(policy, &survey, can, &run)
    }

    fn survey(&mut self, policy: &Arc<Policy>, run: &Additions, again: bool) -> Result<Survey, PlanError> {
        policy.check_root()?;
        if !self.git.is_current() {
            self.git = HostSettings::read(policy)?;
        }
        let kept = self.surveyor.take().filter(|surveyor| surveyor.is_for(policy));
        self.last.take_if(|_| kept.is_none());
        let surveyor = self.surveyor.insert(kept.unwrap_or_else(|| Surveyor::new(policy.clone(), again)));
        Ok(surveyor.survey(&self.git, run)?)
    }

    /// Saves the lists of a large project's folders in the data folder, so that the next process need not read them.
    pub fn save_listings(&mut self) -> io::Result<()> {
        self.surveyor.as_mut().map_or(Ok(()), Surveyor::save_listings)
    }

    /// The project's secret files as of the last plan, hidden or not.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        self.surveyor.iter().flat_map(Surveyor::secret_files).collect()
    }

    /// What git needs in the private home, for a run with the last plan. `home` is as code sees it.
    pub fn git_home(
        &mut self,
        policy: &Policy,
        plan: &Plan,
        can: Capabilities,
        home: &Path,
    ) -> Result<GitHome, PlanError> {
        let hidden = plan.below(&policy.root).filter(|entry| entry.access == Access::Hidden);
        let hidden: Vec<_> = hidden.map(|entry| entry.path.clone()).filter(|_| policy.git != GitAccess::None).collect();
        let index = hidden.first().and_then(|_| git::folders_behind(&policy.root.join(".git")).pop());
        let state = (hidden, index.and_then(|folder| git::stamp(&folder.join("index"))));
        if state != self.tracked_as_of {
            self.tracked = if state.1.is_some() { policy.hidden_but_tracked(plan)? } else { Vec::new() };
            self.tracked_as_of = state;
        }
        Ok(GitHome::new(&git::Sources { policy, plan, can, settings: &self.git.listing, tracked: &self.tracked, home }))
    }
}

impl Policy {
    fn check_root(&self) -> Result<(), PlanError> {
        if self.host.home.starts_with(&self.root) { Err(PlanError::RootTooWide(self.root.clone())) } else { Ok(()) }
    }

    /// Hidden files that code can still read from git's history.
    pub fn hidden_but_tracked(&self, plan: &Plan) -> Result<Vec<PathBuf>, PlanError> {
        let hidden = plan.below(&self.root).filter(|entry| entry.access == Access::Hidden);
        git::tracked(self, &hidden.map(|entry| entry.path.as_path()).collect::<Vec<_>>())
    }

    /// What has to be made before a run, as only what exists can be mounted or granted. A name with an extension is
    /// taken for a file, unless it was written with a slash at its end.
    pub fn missing_write_paths(&self, can: Capabilities) -> Vec<(PathBuf, Kind)> {
        if self.check_root().is_err() {
            return Vec::new();
        }
        let is_missing = |path: &Path| path.symlink_metadata().is_err();
        let code_can_create = |path: &Path| {
            can.creates_beside_protected && self.project == ProjectAccess::Write && path.starts_with(&self.root)
        };
        let granted = self.write.iter().filter(|grant| grant.is_literal()).map(|grant| &grant.base);
        let wanted =
            granted.filter(|path| is_missing(path) && !code_can_create(path) && self.why_writable(path).is_ok());
        let kind = |path: &Path| {
            if path.extension().is_some() && !self.is_named_as_folder(path) { Kind::File } else { Kind::Folder }
        };
        let mut missing: Vec<_> = wanted.map(|path| (path.clone(), kind(path))).collect();
        // The user's policy is trusted, so code must not be the one to make its folder, even for a moment.
        let config = real_path(&self.host.config_dir);
        let is_granted = self.write.iter().any(|grant| grant.covers(&config, false));
        if is_granted && !config.starts_with(&self.root) && is_missing(&config) {
            missing.push((config, Kind::Folder));
        }
        missing
    }

    /// Whether a grant for writing says that `path` is a folder, or the name is a well-known one.
    pub fn is_named_as_folder(&self, path: &Path) -> bool {
        self.write.iter().any(|grant| grant.base == path && grant.is_of_folders)
            || is_made_by_rename(path)
            || path == real_path(&self.host.config_dir)
    }

    /// The folder that a tool meant to make, if `path` is the temporary name that it first gives it.
    pub fn final_name(path: &Path) -> Option<PathBuf> {
        let name = path.file_name()?.to_str()?;
        let is_random = |ending: &str| ending.len() == 6 && ending.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let meant = SYSTEM.made_by_rename.iter().find(|meant| name.strip_prefix(*meant).is_some_and(is_random))?;
        Some(path.with_file_name(meant))
    }

    /// The system folders alone, which is enough to start a shell.
    pub fn system_plan(&self) -> Plan {
        resolve(self, &Survey::of_system(self), Capabilities::ALL, &Additions::default()).unwrap_or_default()
    }
}
