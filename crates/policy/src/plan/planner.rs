//! Makes a plan for each run, and keeps what is costly to learn between them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::builder::{Builder, MAX_ENTRIES};
use super::git::{self, GitSettings};
use super::survey::Survey;
use super::{Access, Plan};
use crate::{Capabilities, GitAccess, Policy, ProjectAccess, Refusal};
use ctxbox_sandbox::nofollow;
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
    #[error("cannot create {}, which filesystem.write covers: {cause}", path.display())]
    Create { path: PathBuf, cause: io::Error },
    #[error(
        "git did not answer within {} s, so its hooks cannot be protected; see what `git config --list` or \
         `git ls-files` waits for, such as an included file that is a FIFO", git::PATIENCE.as_secs()
    )]
    GitIsStuck,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What one run changes in the policy's view.
#[derive(Debug, Clone, Default)]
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
    survey: Option<Survey>,
    git: GitSettings,
}

impl Planner {
    /// `again` says that more calls will follow, so that watching the project pays.
    pub fn plan(
        &mut self,
        policy: &Arc<Policy>,
        can: Capabilities,
        run: &Additions,
        again: bool,
    ) -> Result<Plan, PlanError> {
        if policy.host.home.starts_with(&policy.root) {
            return Err(PlanError::RootTooWide(policy.root.clone()));
        }
        if !run.read_only {
            create_write_paths(policy, can)?;
            create_config_folder(policy)?;
        }
        let kept = self.survey.take().filter(|survey| Arc::ptr_eq(&survey.policy, policy));
        let survey = self.survey.insert(kept.unwrap_or_else(|| Survey::new(policy.clone(), again)));
        survey.refresh();
        if !self.git.is_current() {
            self.git = GitSettings::read(policy)?;
        }

        let mut builder = Builder::new(policy, run, &mut survey.absent);
        builder.grants();
        builder.surveyed(&survey.found, can);
        builder.repositories(&survey.found, &self.git)?;
        builder.protections();
        builder.additions();
        let plan = builder.finish()?;
        if policy.git == GitAccess::Write
            && !run.read_only
            && let Some(file) = policy.hidden_but_tracked(&plan)?.first()
        {
            let reason = "is hidden but tracked, so a commit would record it as emptied; untrack it, name it in \
                          filesystem.read, or set filesystem.git = \"read\"";
            return Err(policy.refusal(file, reason).into());
        }
        Ok(plan)
    }

    /// A `.gitconfig` with the user's name and nothing that could hold a secret, as of the last plan.
    pub fn git_identity(&self) -> &str {
        &self.git.identity
    }
}

impl Policy {
    /// Hidden files that code can still read from git's history.
    pub fn hidden_but_tracked(&self, plan: &Plan) -> Result<Vec<PathBuf>, PlanError> {
        let hidden = plan.below(&self.root).filter(|entry| entry.access == Access::Hidden);
        git::tracked(self, &hidden.map(|entry| entry.path.as_path()).collect::<Vec<_>>())
    }
}

/// Only what exists can be mounted or granted. A name with an extension is taken for a file.
fn create_write_paths(policy: &Policy, can: Capabilities) -> Result<(), PlanError> {
    let code_can_create = |path: &Path| {
        can.creates_beside_protected && policy.project == ProjectAccess::Write && path.starts_with(&policy.root)
    };
    for path in policy.write.iter().filter(|grant| grant.is_literal()).map(|grant| &grant.base) {
        if path.symlink_metadata().is_err() && !code_can_create(path) && policy.why_writable(path).is_ok() {
            create(path, path.extension().is_none())?;
        }
    }
    Ok(())
}

/// The user's policy is trusted, so it may not appear even for the moment before a quarantine.
fn create_config_folder(policy: &Policy) -> Result<(), PlanError> {
    let path = real_path(&policy.host.config_dir);
    if path.starts_with(&policy.root) || !policy.write.iter().any(|grant| grant.covers(&path)) || path.exists() {
        return Ok(());
    }
    create(&path, true)
}

fn create(path: &Path, is_folder: bool) -> Result<(), PlanError> {
    nofollow::open_folder(rustix::fs::CWD, Path::new("/"))
        .and_then(|top| nofollow::create(top, path, is_folder))
        .map_err(|cause| PlanError::Create { path: path.to_owned(), cause })
}

impl Policy {
    /// The system folders alone, which is enough to start a shell.
    pub fn system_plan(&self) -> Plan {
        let (run, mut absent) = Default::default();
        let mut builder = Builder::new(self, &run, &mut absent);
        self.toolchains().system.iter().for_each(|folder| builder.set(folder, Access::Read, None));
        builder.finish().unwrap_or_default()
    }
}
