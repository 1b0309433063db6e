//! A call whose job has started. It can outlast its request, when the client has to ask the user something first.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Call, Reply};
use ctxbox_egress::questions::Question;
use ctxbox_sandbox::lock::locked;

/// Dropping it cancels the job.
pub struct Pending {
    tool: &'static str,
    reply: oneshot::Receiver<Reply>,
    pub cancel: CancellationToken,
    pub unanswered: CancellationToken,
}

impl Pending {
    /// Runs `job` on a thread of its own.
    pub fn start(tool: &'static str, call: Call, job: impl FnOnce(&Call) -> Reply + Send + 'static) -> Self {
        let ((send, reply), cancel, unanswered) = (oneshot::channel(), call.cancel.clone(), call.unanswered.clone());
        tokio::task::spawn_blocking(move || drop(send.send(job(&call))));
        Self { tool, reply, cancel, unanswered }
    }

    pub async fn reply(&mut self) -> Reply {
        (&mut self.reply).await.unwrap_or_else(|_| Reply::failure(format!("{} failed on an internal error", self.tool)))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// A session's calls that wait for the client to come back with an answer. Its limit on questions bounds them.
#[derive(Default)]
pub struct Paused(Mutex<HashMap<String, (Pending, Question)>>);

impl Paused {
    pub fn insert(&self, key: String, call: Pending, question: Question) {
        locked(&self.0).insert(key, (call, question));
    }

    /// A key works once, and only for the tool that was called.
    pub fn take(&self, key: &str, tool: &str) -> Option<(Pending, Question)> {
        let mut paused = locked(&self.0);
        paused.get(key).filter(|(call, _)| call.tool == tool)?;
        paused.remove(key)
    }
}
