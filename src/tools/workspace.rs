//! One project and what is kept open for it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::locked;
use crate::agents::session::git::linked_worktree;
use crate::agents::state_folders;
use crate::knowledge::store::{Store, StoreError};
use ctxbox_policy::Choice;
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_run::ProjectState;

pub struct Workspace {
    pub state: Arc<ProjectState>,
    /// The project's data folder or, in a worktree that a session moved to, that of the project it came from.
    pub store_dir: PathBuf,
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
        let store_dir = project.data_dir.clone();
        Self::with_choice(host, project, store_dir, Choice::default())
    }

    fn with_choice(host: Arc<Host>, project: Project, store_dir: PathBuf, choice: Choice) -> Arc<Self> {
        Arc::new(Self {
            state: ProjectState::new(host, project, choice),
            store_dir,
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
        let store = Store::open(&self.store_dir)?;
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

    /// Whether the user chose the project, so that no client may move it.
    pub fn is_pinned(&self) -> bool {
        Project::pinned(&self.host, self.project_flag.as_deref()).is_some()
    }

    pub fn is_named_by_variable(&self) -> bool {
        Project::named_by_client(&self.host).is_some()
    }

    /// The project by the usual order, in which `reported` by the client comes after the variables.
    pub fn find(&self, reported: Option<&Path>) -> anyhow::Result<Arc<Workspace>> {
        self.open(Project::find(&self.host, self.project_flag.as_deref(), reported)?, None)
    }

    /// The project at `root`, unless the user pinned another.
    pub fn moved_to(&self, root: &Path) -> anyhow::Result<Arc<Workspace>> {
        let root = Project::pinned(&self.host, self.project_flag.as_deref()).unwrap_or(root);
        // Hooks go on recording the session, and storing output, in the project that the client's variable names.
        let origin = Project::named_by_client(&self.host).filter(|_| linked_worktree(root).is_some());
        self.open(Project::at(&self.host, root)?, origin.and_then(|origin| Project::at(&self.host, origin).ok()))
    }

    fn open(&self, project: Project, origin: Option<Project>) -> anyhow::Result<Arc<Workspace>> {
        let mut open = locked(&self.open);
        if let Some(workspace) = open.get(&project.root) {
            return Ok(workspace.clone());
        }
        state_folders::check(&self.host, &project.root, self.is_pinned())?;
        let (root, store_dir) = (project.root.clone(), origin.as_ref().unwrap_or(&project).data_dir.clone());
        let workspace = Workspace::with_choice(self.host.clone(), project, store_dir, self.choice.clone());
        Ok(open.entry(root).or_insert(workspace).clone())
    }
}
