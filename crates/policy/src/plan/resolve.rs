//! Decides each path's access. This is a pure function of its arguments.

use std::collections::HashMap;
use std::path::Path;

use super::{Access, Additions, Entry, Kind, Link, Plan, PlanError, Reason};
use crate::rules::Traits;
use crate::survey::{Fact, Node, Survey};
use crate::system::is_made_by_rename;
use crate::{Capabilities, GitAccess, Policy};
use ctxbox_sandbox::plan::Output;

/// Each entry is a mount, and the kernel allows 100,000 of them in a namespace.
pub(super) const MAX_ENTRIES: usize = 20_000;

pub(super) fn resolve(policy: &Policy, survey: &Survey, can: Capabilities, run: &Additions) -> Result<Plan, PlanError> {
    let mut draft = Draft { policy, can, run, entries: HashMap::with_capacity(survey.facts.len()) };
    let mut facts: Vec<_> = survey.facts.iter().collect();
    facts.sort_by_key(|(_, fact)| stage(fact));
    facts.into_iter().for_each(|(node, fact)| draft.apply(node, fact));

    let mut plan = Plan { entries: exceptions(draft.entries.into_values().collect()), ..Plan::default() };
    if plan.entries.len() > MAX_ENTRIES {
        return Err(PlanError::TooManyPaths);
    }
    let lasting = survey.facts.iter().filter(|(_, fact)| matches!(fact, Fact::Guarded { must_stay: true, .. }));
    let guards = lasting.filter_map(|(node, _)| plan.governing(&node.path));
    let guards = guards.filter(|entry| entry.kind != Kind::Absent && plan.is_exception_to_writing(entry));
    plan.guards = guards.map(|entry| entry.path.clone()).collect();
    let unplanned = survey.links.0.iter().filter(|(path, _)| plan.governing(path).is_none());
    plan.links = unplanned.map(|(path, target)| Link { path: path.clone(), target: target.clone() }).collect();
    if can.broker {
        let is_writable = |path: &Path| plan.governing(path).is_some_and(|entry| entry.access == Access::Write);
        let mut repositories: Vec<_> =
            survey.repositories.iter().filter(|it| is_writable(&it.folder)).cloned().collect();
        repositories.sort_by(|one, other| one.folder.cmp(&other.folder));
        (plan.outputs, plan.repositories) = (outputs(policy, &plan), repositories);
    }
    Ok(plan)
}

/// The paths that are granted for writing in a read-only project.
fn outputs(policy: &Policy, plan: &Plan) -> Vec<Output> {
    let granted = policy.write.iter().filter(|grant| grant.is_literal()).filter_map(|grant| plan.entry(&grant.base));
    let is_output =
        |entry: &&Entry| entry.access == Access::Write && plan.above(entry).is_some_and(|it| it.path == policy.root);
    granted
        .filter(is_output)
        .map(|it| Output { path: it.path.clone(), is_remade: is_made_by_rename(&it.path) })
        .collect()
}

/// Grants come first, so that no grant can undo a restriction.
fn stage(fact: &Fact) -> u8 {
    match fact {
        Fact::Named(_) => 0,
        Fact::Cache(_) | Fact::LinkedGitFolder(_) => 1,
        Fact::Offered(_) => 2,
        Fact::GitFolder => 3,
        Fact::Guarded { .. } => 4,
        Fact::HasCleanCopy(_) => 5,
        Fact::Socket | Fact::Unlistable => 6,
        Fact::GrantedSocket | Fact::HasStandIn(_) => 7,
        Fact::BehindHiddenLink => 8,
    }
}

struct Draft<'a> {
    policy: &'a Policy,
    can: Capabilities,
    run: &'a Additions,
    entries: HashMap<&'a Path, Entry>,
}

impl<'a> Draft<'a> {
    fn apply(&mut self, node: &'a Node, fact: &Fact) {
        let (policy, path) = (self.policy, node.path.as_path());
        let so_far = || path.ancestors().find_map(|above| self.entries.get(above)).map(|entry| &entry.access);
        let is_readable = || so_far().is_some_and(Access::can_read);
        let is_writable = || so_far() == Some(&Access::Write);
        let is_hidden = |traits| policy.judge_hidden(path, traits).is_err();
        let (access, reason) = match fact {
            Fact::Named(traits) => match self.by_rules(path, traits) {
                // A link grants nothing.
                access if node.kind == Kind::Link && access != Access::Hidden => return,
                access => (access, None),
            },
            Fact::Cache(traits) if policy.judge_read(path, traits).is_ok() => {
                (if self.run.online { Access::Cache } else { Access::Read }, None)
            }
            Fact::LinkedGitFolder(traits) if policy.git != GitAccess::None && !is_hidden(traits) => {
                (if policy.git == GitAccess::Write { Access::Write } else { Access::Read }, Some(Reason::GitReadOnly))
            }
            Fact::Offered(traits) if !is_readable() && !is_hidden(traits) => (Access::Read, None),
            Fact::GitFolder if policy.git == GitAccess::None && policy.is_below_root(path) && is_readable() => {
                (Access::Hidden, Some(Reason::GitHidden))
            }
            Fact::GitFolder if policy.git != GitAccess::Write && is_writable() => {
                (Access::Read, Some(Reason::GitReadOnly))
            }
            Fact::Guarded { reason, .. } if is_writable() => (Access::Read, *reason),
            Fact::HasCleanCopy(clean) if is_readable() => {
                (Access::Replaced(clean.clone()), Some(Reason::HoldsCredentials))
            }
            // A sandbox without mounts refuses the connection itself.
            Fact::Socket if self.can.own_root => (Access::Sealed, Some(Reason::HostSocket)),
            Fact::Unlistable => (Access::Sealed, Some(Reason::Unlistable)),
            Fact::GrantedSocket => (Access::Connect, None),
            Fact::HasStandIn(content) => (Access::Replaced(content.clone()), None),
            Fact::BehindHiddenLink => (Access::Hidden, Some(Reason::BehindHiddenLink)),
            _ => return,
        };
        let access = if access == Access::Write && self.run.read_only { Access::Read } else { access };
        let entry = Entry { path: path.to_owned(), kind: node.kind, access, identity: node.identity, reason };
        self.entries.insert(path, entry);
    }

    fn by_rules(&self, path: &Path, traits: &Traits) -> Access {
        let policy = self.policy;
        match policy.judge_read(path, traits) {
            Ok(_) if policy.is_untrusted_ground(path) && policy.judge_write(path, traits).is_ok() => Access::Write,
            Ok(_) => Access::Read,
            Err(_) if policy.judge_hidden(path, traits).is_err() => Access::Hidden,
            Err(_) => Access::Sealed,
        }
    }
}

/// The entries that differ from the one above them, in order.
fn exceptions(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    let mut kept: Vec<Entry> = Vec::new();
    // In this order, the entries above the present one form a stack.
    let mut enclosing: Vec<usize> = Vec::new();
    for entry in entries {
        while enclosing.pop_if(|at| !entry.path.starts_with(&kept[*at].path)).is_some() {}
        let differs = match enclosing.last().map(|at| &kept[*at]) {
            Some(above) if above.kind != Kind::Folder || !above.access.can_read() => false,
            Some(above) => {
                above.access != entry.access && (entry.kind != Kind::Absent || above.access == Access::Write)
            }
            None => {
                !matches!(entry.access, Access::Hidden | Access::Sealed)
                    && matches!(entry.kind, Kind::Folder | Kind::File)
            }
        };
        if differs {
            enclosing.push(kept.len());
            kept.push(entry);
        }
    }
    kept
}
