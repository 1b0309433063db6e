//! Says what the sandbox refused, and what would allow it.
//!
//! The broker and the proxy record each refusal as it happens. Only a read that mounts hide, and what a sandbox with no
//! broker refuses, have to be inferred. Code controls its output, so an inferred line is a hint and never grants anything.

mod complaints;
mod inferred;
mod recorded;
mod shortfalls;
mod variables;
mod words;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ctxbox_policy::{Policy, Refusal};
use ctxbox_sandbox::Refused;

pub(super) use complaints::{Complaint, Complaints};

use crate::Prepared;

const MAX_NAMED: usize = 4;
const SEE_DOCTOR: &str = "`ctxbox doctor` says how to get a fuller sandbox";

/// What is known of a run that has ended.
pub(super) struct Evidence<'a> {
    pub run: &'a Prepared,
    /// The code or the command line.
    pub code: &'a str,
    pub refused: &'a [Refused],
    pub complaints: Vec<Complaint>,
    /// The end of stdout and of stderr, where a program may word a failure in its own way.
    pub last_words: [String; 2],
    pub failed: bool,
}

/// Programs try many things that they can do without, such as a settings file or a cache in a system folder.
#[derive(Default)]
pub(super) struct Refusals {
    /// Those that may have changed the outcome.
    pub told: Vec<Refusal>,
    pub routine: Vec<Refusal>,
}

impl Evidence<'_> {
    pub fn refusals(&self) -> Refusals {
        let mut refusals = recorded::sort(self);
        refusals.told.splice(..0, self.run.grant.refusals());
        refusals.told.extend(inferred::from_complaints(self).into_iter().chain(variables::withheld(self)));
        if self.failed && refusals.told.is_empty() {
            refusals
                .told
                .extend(self.temporary_file().or_else(|| inferred::from_code(self)).or_else(|| self.shortfall()));
        }
        let mut seen = HashSet::new();
        for list in [&mut refusals.told, &mut refusals.routine] {
            list.retain(|refusal| seen.insert(refusal.subject.clone()));
        }
        refusals
    }

    /// For a program that was denied something and does not say what. Many have `/tmp` written into them.
    fn temporary_file(&self) -> Option<Refusal> {
        self.complaints.iter().find(|complaint| complaint.symptom == complaints::Symptom::Denied)?;
        self.refused.iter().rev().find_map(|refused| match refused {
            Refused::Write(path) | Refused::NewFolder(path) if path.starts_with("/tmp") => self.write_refusal(path),
            _ => None,
        })
    }

    fn shortfall(&self) -> Option<Refusal> {
        let Prepared { sandbox, grant, .. } = self.run;
        let go_distrusts_proxy = cfg!(target_os = "macos") && grant.certificate_file().is_some();
        let (can, serving) = (sandbox.setup.capabilities(), &sandbox.setup.serving);
        let circumstances = shortfalls::Circumstances { can, serving, go_distrusts_proxy };
        self.complaints.iter().find_map(|complaint| circumstances.explain(complaint))
    }

    /// What a path inside the sandbox was meant to be on the host. The private folders stand for nothing there.
    fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let (_, seen) = self.run.private_folders();
        if let Ok(below_home) = path.strip_prefix(&seen.home) {
            return Some(self.run.caller.state.host.home.join(below_home)).filter(|meant| meant.exists());
        }
        let is_private = seen.all().iter().any(|own| path.starts_with(own) && *own != Path::new("/tmp"));
        (!is_private).then(|| path.to_owned())
    }

    /// Why code may not write a path of the host. `None` if it may, or if the user could not either.
    fn write_refusal(&self, path: &Path) -> Option<Refusal> {
        let (policy, existing) = (&self.run.policy, path.ancestors().find(|above| above.exists())?);
        let needs = if existing == path { path.parent().into_iter().chain([path]).collect() } else { vec![existing] };
        let is_temporary = ["/tmp", "/var/tmp"].iter().any(|shared| existing == Path::new(shared));
        needs
            .iter()
            .find(|needed| is_temporary || rustix::fs::access(**needed, rustix::fs::Access::WRITE_OK).is_ok())?;
        let refusal = policy.why(self.run.plan(), path, true).err()?;
        let advice = format!("is in the host's {}, which is outside the sandbox; use $TMPDIR", existing.display());
        Some(if is_temporary { policy.refusal(path, advice) } else { refusal })
    }
}

/// One line for all of them: the first in full, the next few by name, and at its end the commands that allow those.
pub(super) fn line(refusals: &[Refusal], policy: &Policy) -> Option<String> {
    let (named, rest) = refusals.split_at(refusals.len().min(MAX_NAMED));
    let (first, others) = named.split_first()?;
    let mut line = first.clone().with_remedy(None).to_string();
    let mut reasons = vec![&first.reason];
    for other in others {
        line += &format!(". Also {}", other.subject);
        if !reasons.contains(&&other.reason) {
            line += &format!(" {}", other.reason);
            reasons.push(&other.reason);
        }
    }
    line.extend((!rest.is_empty()).then(|| format!(", and {} more", rest.len())));
    line.extend(policy.ignored.first().map(|ignored| format!(". Note that {ignored}")));
    let mut seen = HashSet::new();
    let commands: Vec<_> = named.iter().filter_map(Refusal::command).filter(|one| seen.insert(one.clone())).collect();
    line.extend((!commands.is_empty()).then(|| format!(". The user can run: {}", commands.join(" && "))));
    Some(line)
}
