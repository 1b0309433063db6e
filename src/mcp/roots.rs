//! Follows the client's idea of where the project is.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use tokio::sync::Mutex;

use crate::tools::{Workspace, Workspaces};
use ctxbox_policy::project::ProjectError;

/// A client that declares roots and does not answer must not hold a call for long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Roots {
    follows_client: bool,
    changes: AtomicU64,
    /// The client's first root, and the count of changes when it was asked for.
    known: Mutex<Option<(u64, Option<PathBuf>)>>,
}

impl Roots {
    pub fn of_client() -> Self {
        Self { follows_client: true, changes: AtomicU64::new(0), known: Mutex::default() }
    }

    /// For a server whose clients are on other machines, where their paths mean nothing.
    pub fn ignored() -> Self {
        Self { follows_client: false, ..Self::of_client() }
    }

    pub fn changed(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    pub async fn workspace(
        &self,
        workspaces: &Workspaces,
        context: &RequestContext<RoleServer>,
    ) -> Result<Arc<Workspace>, ProjectError> {
        if !self.follows_client {
            return workspaces.find(None);
        }
        let changes = self.changes.load(Ordering::Relaxed);
        let mut known = self.known.lock().await;
        if known.as_ref().is_none_or(|(seen, _)| *seen != changes) {
            *known = Some((changes, first_root(context).await));
        }
        match known.as_ref().and_then(|(_, root)| root.as_deref()) {
            // The client's variable still names the folder that the session started in.
            Some(root) if changes > 0 => workspaces.moved_to(root),
            root => workspaces.find(root),
        }
    }
}

#[expect(deprecated, reason = "clients on protocols before 2026-07-28 name their project this way")]
async fn first_root(context: &RequestContext<RoleServer>) -> Option<PathBuf> {
    context.peer.peer_info()?.capabilities.roots.as_ref()?;
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, context.peer.list_roots()).await.ok()?.ok()?;
    let mut folders = answer.roots.iter().filter_map(|root| url::Url::parse(&root.uri).ok()?.to_file_path().ok());
    folders.find(|folder| folder.is_dir())
}
