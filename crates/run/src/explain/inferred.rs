//! Refusals that nothing recorded. A path that a complaint or the code names is put to the policy.

use std::path::Path;

use ctxbox_policy::Refusal;
use ctxbox_sandbox::Output;
use ctxbox_sandbox::paths::real_path;

use super::complaints::{Complaint, Symptom};
use super::words::{quoted, words};
use super::{Evidence, SEE_DOCTOR};
use crate::Stream;

/// How many words of one complaint, or of the code, are tried as paths.
const MAX_TRIED: usize = 50;

pub(super) fn from_complaints(evidence: &Evidence) -> Vec<Refusal> {
    let (can, home) = (evidence.run.sandbox.setup.capabilities(), evidence.run.private_folders().1.home);
    let explain = |complaint: &Complaint| {
        // What a run prints on stdout may be an old log, so there only a path that the code names too is its own.
        let is_own =
            complaint.stream == Stream::Stderr || (evidence.failed && evidence.run.sandbox.output == Output::Merged);
        if complaint.symptom == Symptom::NoNetwork {
            let may_be_own = is_own || (evidence.failed && evidence.run.sandbox.output == Output::MergedWithInput);
            return (may_be_own && !can.broker).then(|| evidence.no_network()).flatten();
        }
        let named = quoted(&complaint.line).chain(words(&complaint.line).map(|word| word.trim_end_matches([':', '.'])));
        let mut paths = named.filter(|word| is_own || evidence.code.contains(word)).take(MAX_TRIED);
        let is_unrecorded_write = !can.broker || complaint.symptom == Symptom::ReadOnly;
        paths.find_map(|word| {
            // Behind mounts or below the private home a path is missing, and elsewhere it is denied.
            let is_absent = can.own_root || Path::new(word).starts_with(&home);
            let may_be_a_read = complaint.symptom == if is_absent { Symptom::Missing } else { Symptom::Denied };
            let read = may_be_a_read.then(|| evidence.unreadable(word)).flatten();
            read.or_else(|| is_unrecorded_write.then(|| evidence.unwritable(word, complaint.symptom)).flatten())
        })
    };
    let is_the_systems =
        |complaint: &&Complaint| !matches!(complaint.symptom, Symptom::UnlistedParent | Symptom::Untrusted);
    evidence.complaints.iter().filter(is_the_systems).filter_map(explain).collect()
}

/// For a failure that nothing else explains. A path as short as `/home` is more often a URL's.
pub(super) fn from_code(evidence: &Evidence) -> Option<Refusal> {
    let is_path = |word: &&str| word.trim_matches('/').contains('/') && !word.contains("://");
    let [_, last_of_stderr] = &evidence.last_words;
    let named = words(evidence.code)
        .chain(last_of_stderr.lines().flat_map(quoted))
        .filter(is_path)
        .take(MAX_TRIED)
        .find_map(|word| evidence.unreadable(word));
    let was_denied = |complaint: &Complaint| complaint.symptom == Symptom::Denied && complaint.stream == Stream::Stderr;
    let is_narrow = !evidence.run.sandbox.setup.capabilities().creates_beside_protected;
    let lacks = "has no broker, so no shared memory, terminals, process list, new process groups or new top-level names \
                 in the project, which may be the cause";
    let general = || Refusal::new("this sandbox", format!("{lacks}; {SEE_DOCTOR}"));
    let looked_for = || evidence.repository().or_else(|| evidence.linked_from_outside());
    named.or_else(looked_for).or_else(|| (is_narrow && evidence.complaints.iter().any(was_denied)).then(general))
}

impl Evidence<'_> {
    fn host_path(&self, word: &str) -> Option<std::path::PathBuf> {
        let path = real_path(&self.on_host(&self.run.working_folder.join(word))?);
        let is_machines = ["/proc", "/dev", "/sys"].iter().any(|own| path.starts_with(own));
        (!is_machines && !self.run.caller.state.project.root.starts_with(&path)).then_some(path)
    }

    fn unreadable(&self, word: &str) -> Option<Refusal> {
        self.run.policy.why(self.run.plan(), &self.host_path(word).filter(|path| path.exists())?, false).err()
    }

    /// Git only asks whether it is there, which no sandbox sees as a refusal.
    fn repository(&self) -> Option<Refusal> {
        let state = &self.run.caller.state;
        words(self.code).find(|word| *word == "git")?;
        let top = state.project.root.ancestors().find(|folder| folder.join(".git").exists())?;
        let refusal = self.unreadable(top.join(".git").to_str()?).filter(|_| top != state.host.home)?;
        let advice = format!("is above the project; start in {0}, or pass --project {0}", top.display());
        Some(if top == state.project.root { refusal } else { Refusal::new(refusal.subject, advice) })
    }

    /// A package or a program that the code names may be a link out of the sandbox, which then seems to lead nowhere.
    fn linked_from_outside(&self) -> Option<Refusal> {
        let programs = self.run.policy.project_programs(&self.run.working_folder);
        let mut folders =
            programs.iter().flat_map(|folder| folder.ancestors().take(2)).filter(|folder| folder.is_dir());
        folders.find_map(|folder| {
            let mut links =
                words(self.code).take(MAX_TRIED).map(|word| folder.join(word)).filter(|path| path.is_symlink());
            links.find_map(|link| self.unreadable(link.to_str()?))
        })
    }

    fn unwritable(&self, word: &str, symptom: Symptom) -> Option<Refusal> {
        let (run, path) = (self.run, self.host_path(word)?);
        let folder = path.parent().filter(|folder| folder.exists())?;
        // A complaint starts with the program's name, which may be a path too.
        let is_program = Path::new(word).is_absolute() && run.policy.search_path().iter().any(|own| own == folder);
        if is_program || !(word.contains(['/', '.']) || self.code.contains(word) && !self.code.starts_with(word)) {
            return None;
        }
        if symptom == Symptom::Missing {
            let is_absent_inside =
                run.plan().governing(folder).is_none() && !matches!(folder.to_str(), Some("/" | "/tmp"));
            return self.write_refusal(&path).filter(|_| is_absent_inside);
        }
        let is_beside_protected =
            !run.sandbox.setup.capabilities().creates_beside_protected && run.plan().is_mixed(folder);
        let reason = "is in a folder that holds protected files, where a sandbox with no broker cannot create, rename or \
                      remove names; work in a subfolder, or add a fixed name to filesystem.write to have it made";
        let beside = || run.policy.refusal(&path, format!("{reason}. {SEE_DOCTOR}"));
        self.write_refusal(&path).or_else(|| is_beside_protected.then(beside))
    }

    /// Where some hosts are allowed, the proxy has named those that were not.
    fn no_network(&self) -> Option<Refusal> {
        if !self.run.sandbox.setup.capabilities().reaches_proxy {
            return Some(Refusal::new("a socket", format!("was refused, as this sandbox has no broker; {SEE_DOCTOR}")));
        }
        let reason = "is out of reach; to allow a host, add it to network.allow";
        self.run.policy.network.is_empty().then(|| Refusal::new("the network", reason))
    }
}
