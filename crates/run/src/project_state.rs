//! What the runs in one project share: its policy, and what is known of its files.

use std::sync::{Arc, Mutex};

use crate::changes::OpenLog;
use ctxbox_policy::host::Host;
use ctxbox_policy::plan::Planner;
use ctxbox_policy::project::Project;
use ctxbox_policy::{Choice, Policy, PolicyError, Sources};
use ctxbox_sandbox::lock::locked;

pub struct ProjectState {
    pub host: Arc<Host>,
    pub project: Project,
    pub planner: Mutex<Planner>,
    choice: Choice,
    policy: Mutex<Option<(Sources, Arc<Policy>)>>,
    /// What the next run's reply has to tell.
    pub(crate) notices: Mutex<Vec<String>>,
    /// Logs of changes that earlier runs left empty.
    pub(crate) spare_logs: Mutex<Vec<OpenLog>>,
}

impl ProjectState {
    pub fn new(host: Arc<Host>, project: Project, choice: Choice) -> Arc<Self> {
        Arc::new(Self {
            host,
            project,
            planner: Mutex::default(),
            choice,
            policy: Mutex::default(),
            notices: Mutex::default(),
            spare_logs: Mutex::default(),
        })
    }

    pub fn policy_sources(&self) -> Result<Sources, PolicyError> {
        Sources::read(&self.host, &self.project, &self.choice)
    }

    /// The policy as its files stand now.
    pub fn policy(&self) -> Result<Arc<Policy>, PolicyError> {
        let sources = self.policy_sources()?;
        let mut cached = locked(&self.policy);
        if let Some((_, policy)) = cached.as_ref().filter(|(read, _)| *read == sources) {
            return Ok(policy.clone());
        }
        let policy = Arc::new(Policy::merge(&self.host, &self.project.root, &sources)?);
        *cached = Some((sources, policy.clone()));
        Ok(policy)
    }
}
