//! What every job takes and returns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::image::Image;
use super::jobs::Jobs;
use super::pending::Paused;
use crate::knowledge::Library;
use ctxbox_egress::questions::Questions;
use ctxbox_policy::{OpenError, Refusal};
use ctxbox_run::changes::Author;
use ctxbox_run::{Caller, Options, Prepared, Reach, Runner};

/// One MCP session, one command or one hook's client session.
pub struct Session {
    pub id: String,
    called: AtomicBool,
    /// Made when first used, as hooks never need one.
    pub(super) runner: LazyLock<Arc<Runner>>,
    pub(super) jobs: Jobs,
    pub paused: Paused,
}

impl Session {
    pub fn named(id: impl Into<String>) -> Arc<Self> {
        let (called, runner, jobs, paused) = Default::default();
        Arc::new(Self { id: id.into(), called, runner, jobs, paused })
    }

    pub fn fresh() -> Arc<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::named(format!("{:x}-{:x}", now.as_nanos(), std::process::id()))
    }

    /// True once.
    pub fn is_first_call(&self) -> bool {
        !self.called.swap(true, Ordering::Relaxed)
    }

    /// The hosts that code waits to have allowed.
    pub fn questions(&self) -> &Questions {
        &self.runner.egress.questions
    }

    /// Ends the session's runs, waits for them and removes its private folders.
    pub fn close(&self) {
        self.runner.close();
        self.jobs.close();
    }
}

#[derive(Clone)]
pub struct Call {
    pub workspace: Arc<Workspace>,
    pub session: Arc<Session>,
    /// Long jobs check this between steps.
    pub cancel: CancellationToken,
    /// Cancelled if the reply is dropped on its way, even after the job has returned it.
    pub unanswered: CancellationToken,
    /// The request's `_meta`, where some clients name their own session or tool call.
    pub client_meta: serde_json::Map<String, serde_json::Value>,
}

impl Call {
    pub fn new(workspace: Arc<Workspace>, session: Arc<Session>) -> Self {
        let (cancel, unanswered, client_meta) = Default::default();
        Self { workspace, session, cancel, unanswered, client_meta }
    }

    pub(super) fn caller(&self) -> Caller {
        let describe = |code: &str, secrets| super::script::subject(code, &crate::output::Redactor::new(secrets));
        let (state, runner) = (self.workspace.state.clone(), self.session.runner.clone());
        Caller {
            state,
            runner,
            cancel: self.cancel.clone(),
            author: Author { session: self.session.id.clone(), describe },
        }
    }

    /// Sets a sandbox up as for a run, and runs nothing in it.
    pub fn try_sandbox(&self) -> anyhow::Result<()> {
        Prepared::new(&self.caller(), Options::for_tool(Reach::Policy)).map(drop)
    }

    pub(super) fn library(&self) -> anyhow::Result<Library<'_>> {
        let workspace = &self.workspace;
        Ok(Library {
            policy: workspace.policy()?,
            store: workspace.store()?,
            host: &workspace.host,
            root: &workspace.project.root,
            session: &self.session.id,
            cancel: &self.cancel,
        })
    }

    /// Adds to a job's reply, or to its error, whatever the store has to tell the user.
    pub(super) fn with_store_notice(&self, job: impl FnOnce() -> anyhow::Result<Reply>) -> anyhow::Result<Reply> {
        let result = job();
        let Some(notice) = self.workspace.store().ok().and_then(|store| store.take_notice()) else { return result };
        let reply = result.unwrap_or_else(Reply::from);
        Ok(Reply { text: format!("{}\n{notice}", reply.text.trim_end()), ..reply })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub text: String,
    pub image: Option<Image>,
    pub is_error: bool,
    pub usage: Usage,
}

impl Reply {
    pub fn success(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn failure(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::success(text) }
    }
}

impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        let refusal = match error.downcast_ref() {
            Some(OpenError::Refused(refusal)) => Some(refusal),
            _ => error.downcast_ref::<Refusal>(),
        };
        let mut reply = Self::failure(format!("{error:#}"));
        reply.usage.refusals.extend(refusal.map(|refusal| refusal.subject.clone()));
        reply
    }
}

/// What a call adds to the statistics and to the list of recent runs.
#[derive(Debug, Clone, Default)]
pub struct Usage {
    /// The size of the output or page that the reply stands for. Files that were merely read do not count.
    pub bytes_produced: u64,
    pub cache_hits: u64,
    /// The paths, hosts, variables and commands that the policy refused.
    pub refusals: Vec<String>,
    /// The code or URL, redacted and shortened.
    pub subject: Option<String>,
    /// How a run ended, such as `exit 1`.
    pub outcome: Option<String>,
    /// The labels under which the call stored text.
    pub sources: Vec<String>,
}
