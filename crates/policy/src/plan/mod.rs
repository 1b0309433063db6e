//! From the policy to the [`Plan`] that a sandbox carries out.
//!
//! `survey` reads the disk, and `resolve` decides from what it found. Neither changes anything there.

mod planner;
mod resolve;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use ctxbox_sandbox::plan::{Access, Entry, Identity, Kind, Link, Plan, Reason, Repository};
pub use planner::{Additions, PlanError, Planner};

use crate::rules::Denial;
use crate::{Capabilities, Policy, Refusal};

impl Policy {
    /// The rule that lets code read or write a real path.
    pub fn why(&self, plan: &Plan, path: &Path, write: bool) -> Result<&str, Refusal> {
        let traits = self.traits(path);
        let by_rule = if write { self.judge_write(path, &traits) } else { self.judge_read(path, &traits) };
        let Some(entry) = plan.governing(path) else {
            return by_rule.map_err(|denial| self.explain(path, denial, write));
        };
        let allows = if write { entry.access == Access::Write } else { entry.access.can_read() };
        let denial = match (by_rule, entry.reason) {
            (Ok(rule), _) if allows => return Ok(rule),
            (Err(_), _) if allows && self.is_beyond_its_denial(path) => {
                return Ok("a deny glob is not applied in a system folder unless it starts there");
            }
            (Err(_), _) if allows && path.starts_with(&self.root) => {
                return Ok("there, only what exists when a run starts is protected");
            }
            (Err(_), _) if allows => return Ok("it belongs to the project's git folder or to a granted credential"),
            // The advice for the git folder as a whole would not open these.
            (Err(denial @ Denial::Because(Reason::GitRunsIt)), _) | (Err(denial), None) => denial,
            (_, Some(reason)) => Denial::Because(reason),
            (Ok(_), None) if !entry.access.can_read() => {
                return Err(self.refusal(path, format!("lies in {}, which is hidden as a whole", entry.path.display())));
            }
            (Ok(_), None) => Denial::ReadOnlyRun,
        };
        Err(self.explain(path, denial, write))
    }

    /// As [`Self::why`] for writing, and with what the sandbox in use cannot allow though the policy does.
    pub fn why_writable_here(&self, plan: &Plan, can: Capabilities, path: &Path) -> Result<&str, Refusal> {
        let rule = self.why(plan, path, true)?;
        let made = self.missing_write_paths(can);
        let is_new = |part: &&Path| !part.exists() && !made.iter().any(|(made, _)| made.starts_with(part));
        let first_new = path.ancestors().take_while(is_new).last();
        if !can.creates_beside_protected && first_new.and_then(Path::parent).is_some_and(|top| plan.is_mixed(top)) {
            return Err(self.explain(path, Denial::BesideProtected, true));
        }
        Ok(rule)
    }
}
