//! Follows the client's idea of where the project is.
//!
//! Before protocol 2026-07-28 the server sends `roots/list` as a request of its own. From then on it may send none: it
//! answers a call with `input_required`, and the client makes the call again with the roots attached.

#![expect(deprecated, reason = "roots are deprecated, but clients still name their project this way")]

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, InputRequest, InputRequiredResult, ListRootsRequest, ListRootsResult, ProtocolVersion,
};
use rmcp::service::RequestContext;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::tools::{Workspace, Workspaces};

/// The key of our question and its answer. It is also the `requestState`, which only shows that a call is a repeat.
const QUESTION: &str = "roots";
/// A client that declares roots and does not answer must not hold a call for long.
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// Later calls wait only for an answer that has already arrived to be read.
const LATER_WAIT: Duration = Duration::from_millis(10);

pub struct Roots {
    follows_client: bool,
    /// How often the client has announced a change.
    announcements: AtomicU64,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    root: Option<PathBuf>,
    /// Whether the client has named another root than it did at first.
    has_moved: bool,
    /// The count of announcements when `roots/list` was last sent.
    asked_at: Option<u64>,
    unanswered: Option<JoinHandle<Option<ListRootsResult>>>,
}

/// Where a call is to work.
pub struct Place {
    pub workspace: Arc<Workspace>,
    /// For the reply, when the project is a guess.
    pub notice: Option<String>,
}

impl Roots {
    pub fn of_client() -> Self {
        Self { follows_client: true, announcements: AtomicU64::new(0), known: Mutex::default() }
    }

    /// For a server whose clients are on other machines, where their paths mean nothing.
    pub fn ignored() -> Self {
        Self { follows_client: false, ..Self::of_client() }
    }

    pub fn changed(&self) {
        self.announcements.fetch_add(1, Ordering::Relaxed);
    }

    /// What to answer in place of running the call. Every new call asks, as Claude Code announces no move to a worktree.
    pub fn question(
        &self,
        workspaces: &Workspaces,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Option<InputRequiredResult> {
        let is_repeat = request.input_responses.is_some() || request.request_state.is_some();
        (self.can_ask(workspaces, context) && asks_by_result(context) && !is_repeat).then(|| {
            let questions = [(QUESTION.to_owned(), InputRequest::ListRoots(ListRootsRequest::default()))];
            InputRequiredResult::new(Some(questions.into()), Some(QUESTION.to_owned()))
        })
    }

    pub async fn place(
        &self,
        workspaces: &Workspaces,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> anyhow::Result<Place> {
        if !self.can_ask(workspaces, context) {
            return Ok(Place { workspace: workspaces.find(None)?, notice: None });
        }
        let announcements = self.announcements.load(Ordering::Relaxed);
        let mut known = self.known.lock().await;
        if asks_by_result(context) {
            let answer = request.input_responses.as_ref().and_then(|answers| answers.get(QUESTION));
            known.learn(answer.and_then(|answer| serde_json::from_value(answer.clone()).ok()));
        } else {
            known.ask_by_request(announcements, context).await;
        }
        let workspace = match known.root.as_deref() {
            // The client's variable still names the folder that the session started in.
            Some(root) if known.has_moved || announcements > 0 || is_worktree(root) => workspaces.moved_to(root)?,
            root => workspaces.find(root)?,
        };
        let is_guess = known.unanswered.is_some() && (announcements > 0 || !workspaces.is_named_by_variable());
        let notice = is_guess.then(|| {
            format!(
                "project: the client has not named its folder yet, so this used {}",
                workspace.project.root.display()
            )
        });
        Ok(Place { workspace, notice })
    }

    fn can_ask(&self, workspaces: &Workspaces, context: &RequestContext<RoleServer>) -> bool {
        let has_roots = || context.client_capabilities().is_some_and(|capabilities| capabilities.roots.is_some());
        self.follows_client && !workspaces.is_pinned() && has_roots()
    }
}

impl Known {
    /// Asks once for each announcement. The request stays open past the wait, so that a slow answer still counts.
    async fn ask_by_request(&mut self, announcements: u64, context: &RequestContext<RoleServer>) {
        let is_due = self.asked_at.replace(announcements) != Some(announcements);
        if is_due {
            let peer = context.peer.clone();
            self.unanswered = Some(tokio::spawn(async move { peer.list_roots().await.ok() }));
        }
        let Some(request) = &mut self.unanswered else { return };
        if let Ok(answer) = tokio::time::timeout(if is_due { FIRST_WAIT } else { LATER_WAIT }, request).await {
            self.unanswered = None;
            self.learn(answer.ok().flatten());
        }
    }

    /// A failure to answer leaves what was known.
    fn learn(&mut self, answer: Option<ListRootsResult>) {
        let Some(answer) = answer else { return };
        let mut folders = answer.roots.iter().filter_map(|root| url::Url::parse(&root.uri).ok()?.to_file_path().ok());
        let root = folders.find(|folder| folder.is_dir());
        self.has_moved |= self.root.is_some() && self.root != root;
        self.root = root;
    }
}

/// Whether the call's protocol has the server ask with `input_required`, and not with a request of its own.
pub(super) fn asks_by_result(context: &RequestContext<RoleServer>) -> bool {
    !context.protocol_version().as_ref().is_none_or(ProtocolVersion::has_initialize)
}

/// A session may enter a worktree before its first call, so that no earlier answer shows the move.
fn is_worktree(root: &Path) -> bool {
    crate::agents::session::git::linked_worktree(root) == Some(root)
}
