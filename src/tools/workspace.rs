//! One project and what is kept open for it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::locked;
use crate::knowledge::store::{Store, StoreError};
use ctxbox_policy::Choice;
use ctxbox_policy::host::Host;
use ctxbox_policy::project::{Project, ProjectError};
use ctxbox_run::ProjectState;

pub struct Workspace {
    pub state: Arc<ProjectState>,
    store: OnceLock<Store>,
    opening_store: Mutex<()>,
}

impl std::ops::Deref for Workspace {
    type Target = ProjectState;

    fn deref(&self) -> &ProjectState {
        &self.state
    }
}

impl Workspace {
    pub fn new(host: Arc<Host>, project: Project) -> Arc<Self> {
        Self::with_choice(host, project, Choice::default())
    }

    fn with_choice(host: Arc<Host>, project: Project, choice: Choice) -> Arc<Self> {
        Arc::new(Self {
            state: ProjectState::new(host, project, choice),
            store: OnceLock::new(),
            opening_store: Mutex::default(),
        })
    }

    /// Opens the store on first use. A failure is tried again at the next.
    pub fn store(&self) -> Result<&Store, StoreError> {
        let _opening = locked(&self.opening_store);
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = Store::open(&self.project.data_dir)?;
        Ok(self.store.get_or_init(|| store))
    }
}

/// The workspaces of one process. There is more than one only when a client moves its session to another folder.
pub struct Workspaces {
    pub host: Arc<Host>,
    project_flag: Option<PathBuf>,
    choice: Choice,
    open: Mutex<HashMap<PathBuf, Arc<Workspace>>>,
}

impl Workspaces {
    pub fn new(host: Host, project_flag: Option<PathBuf>, choice: Choice) -> Arc<Self> {
        Arc::new(Self { host: Arc::new(host), project_flag, choice, open: Mutex::default() })
    }

    /// The project by the usual order, in which `reported` by the client comes after the variables.
    pub fn find(&self, reported: Option<&Path>) -> Result<Arc<Workspace>, ProjectError> {
        Ok(self.open(Project::find(&self.host, self.project_flag.as_deref(), reported)?))
    }

    /// The project at `root`, unless the user pinned another.
    pub fn moved_to(&self, root: &Path) -> Result<Arc<Workspace>, ProjectError> {
        let root = Project::pinned(&self.host, self.project_flag.as_deref()).unwrap_or(root);
        Ok(self.open(Project::at(&self.host, root)?))
    }

    fn open(&self, project: Project) -> Arc<Workspace> {
        let mut open = locked(&self.open);
        let entry = open.entry(project.root.clone());
        entry.or_insert_with(|| Workspace::with_choice(self.host.clone(), project, self.choice.clone())).clone()
    }
}
