//! One confined run, from the policy to the last byte of output. Every tool and command that runs code comes through here.
//!
//! A [`Prepared`] run has a confined process that waits for its command. Starting it gives a [`Running`] one, whose
//! output is streamed to the caller. That ends as [`Finished`], which says what happened and what the sandbox refused.
//! The limits are the supervisor's to enforce, so they do not depend on this process.

pub mod changes;
pub mod quarantine;

mod explain;
mod finished;
mod furnish;
mod prepared;
mod project_state;
mod queue;
mod runner;
mod running;
mod script;
mod spares;
mod waiting_shell;
mod write_paths;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use finished::{End, Finished};
pub use prepared::{Options, Prepared, Reach};
pub use project_state::ProjectState;
pub use queue::Turn;
pub use runner::{Runner, capabilities, support};
pub use running::{Progress, Running, Steer, Stream};
pub use script::Script;

/// How often a quiet run is checked for cancellation.
const TICK: Duration = Duration::from_millis(20);

/// Who asks for a run, and where.
#[derive(Clone)]
pub struct Caller {
    pub state: Arc<ProjectState>,
    pub runner: Arc<Runner>,
    pub cancel: CancellationToken,
    pub author: changes::Author,
}
