//! Resolves the policy against the files as they are now, to the [`Plan`] that a sandbox carries out.

mod builder;
mod gather;
mod git;
mod planner;
mod repositories;
mod survey;
mod watch;

use std::path::Path;

pub use ctxbox_sandbox::plan::{Access, Entry, Identity, Kind, Link, Plan};
pub(super) use git::main_checkout;
pub use planner::{Additions, PlanError, Planner};

use super::access::GIT_RUNS_IT;
use super::{Policy, Refusal};

impl Policy {
    /// The rule that lets code read or write a real path.
    pub fn why(&self, plan: &Plan, path: &Path, write: bool) -> Result<&str, Refusal> {
        let by_rule = if write { self.why_writable(path) } else { self.why_readable(path) };
        let Some(entry) = plan.governing(path) else { return by_rule };
        let allows = if write { entry.access == Access::Write } else { entry.access.can_read() };
        match (by_rule, entry.reason) {
            (Ok(rule), _) if allows => Ok(rule),
            (Err(_), _) if allows && self.is_beyond_its_denial(path) => {
                Ok("a deny glob is not applied in a system folder unless it starts there")
            }
            (Err(_), _) if allows => Ok("it belongs to the project's git folder or to a granted credential"),
            // The advice for the git folder as a whole would not open these.
            (Err(refusal), _) if refusal.reason == GIT_RUNS_IT => Err(refusal),
            (_, Some(reason)) => Err(self.refusal(path, reason)),
            (Err(refusal), None) => Err(refusal),
            (Ok(_), None) if !entry.access.can_read() => {
                Err(self.refusal(path, format!("lies in {}, which is hidden as a whole", entry.path.display())))
            }
            (Ok(_), None) => {
                Err(self.refusal(path, "is read-only in ctx_execute_file; use ctx_execute, which has filesystem.write"))
            }
        }
    }
}
