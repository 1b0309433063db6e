//! The work behind every front door, one file a job.
//!
//! Each job is a blocking function from a [`Call`] and a request to a [`Reply`]. Hooks and commands call it directly
//! and the MCP server calls it on a thread of its own.
//!
//! The jobs share a few parts. Those that run code go through [`script`] to `run`, which uses `egress` and
//! [`quarantine`], and hand the output to [`capture`]. Those that show stored text get it from [`crate::knowledge`].
//! [`upkeep`] follows a reply, and [`link`] and [`continuity`] tie a call to the session that hooks recorded.

pub mod batch;
pub mod capture;
pub mod changes;
pub mod command;
pub mod continuity;
pub mod doctor;
pub mod execute;
pub mod fetch;
pub mod grants;
pub mod image;
pub mod index;
pub mod insight;
pub mod jobs;
pub mod link;
pub mod pending;
pub mod purge;
pub mod read;
pub mod resume;
pub mod rules;
pub mod script;
pub mod search;
pub mod shell;
pub mod stats;
pub mod upgrade;
pub mod upkeep;

mod call;
mod destination;
mod workspace;

pub use call::{Call, Reply, Session, Usage};
pub use workspace::{Workspace, Workspaces};

use ctxbox_sandbox::lock::locked;
