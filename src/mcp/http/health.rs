//! Whether code can run, which is what a scheduler's probe wants to know.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::tools::{Call, Session, Workspaces};

/// Anyone may ask, so a finding is reused for this long.
const LIFETIME: Duration = Duration::from_secs(2);

pub(super) struct Health {
    workspaces: Arc<Workspaces>,
    last: Arc<Mutex<Option<Finding>>>,
}

struct Finding {
    at: Instant,
    problem: Option<String>,
}

impl Health {
    pub fn new(workspaces: Arc<Workspaces>) -> Self {
        Self { workspaces, last: Arc::default() }
    }

    /// The cause of a no goes to the log, since the asker has shown no token.
    pub async fn can_run_code(&self) -> bool {
        let mut last = self.last.clone().lock_owned().await;
        if let Some(fresh) = last.as_ref().filter(|finding| finding.at.elapsed() < LIFETIME) {
            return fresh.problem.is_none();
        }
        let workspaces = self.workspaces.clone();
        // The lock goes along, so that an asker who hangs up cannot have a second trial started.
        let trial = tokio::task::spawn_blocking(move || {
            let problem = try_sandbox(&workspaces).err().map(|error| format!("{error:#}"));
            if let Some(problem) = problem.as_ref().filter(|_| last.as_ref().is_none_or(|old| old.problem != problem)) {
                tracing::warn!("code cannot run, so /healthz answers 503: {problem}");
            }
            last.insert(Finding { at: Instant::now(), problem }).problem.is_none()
        });
        trial.await.unwrap_or(false)
    }
}

fn try_sandbox(workspaces: &Workspaces) -> anyhow::Result<()> {
    let call = Call::new(workspaces.find(None)?, Session::fresh());
    let outcome = call.try_sandbox();
    call.session.close();
    outcome
}
