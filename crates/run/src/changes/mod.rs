//! The record of what each run changed in the project, and the means to take it back.
//!
//! A run has a [`log`]: for each path, the [`Version`] from before the run, with a copy of its content, and the one that
//! the run left. With a broker the supervisor writes it as the changes happen ([`journal`]). Without one, the project is
//! compared before and after ([`baseline`]). When the run is over, [`History`] gives the log a number and lists the paths
//! that really differ. [`undo`] puts the earlier versions back, and is itself recorded as a run.

mod baseline;
mod history;
mod journal;
mod log;
mod notice;
mod recorder;
mod scope;
mod seal;
mod undo;
mod version;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ctxbox_policy::Policy;
use serde::{Deserialize, Serialize};

pub use history::History;
pub use journal::witness;
pub(crate) use log::OpenLog;
pub(crate) use recorder::Recorder;
pub use undo::{Asker, Obstacle, Undone, undo};
pub use version::{Kind, Version};

/// Who a run is filed under.
#[derive(Clone)]
pub struct Author {
    pub session: String,
    /// Makes a line that is fit to store from a run's code and the secrets that it was granted.
    pub describe: fn(&str, Vec<String>) -> String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub number: u64,
    pub ended: SystemTime,
    pub session: String,
    /// The start of the code.
    pub subject: String,
    /// The run that this one took back.
    pub undoes: Option<u64>,
    pub ending: Ending,
    /// There was no broker, so what others changed meanwhile counts as the run's.
    pub was_compared: bool,
    /// Why the record stops short of the run's end.
    pub gap: Option<String>,
    /// The paths added, changed and removed.
    pub counts: [u64; 3],
    /// The project folder's inode number and birth time. Containers mount different projects at one path.
    project: Option<(u64, Option<SystemTime>)>,
}

impl Summary {
    fn project_of(policy: &Policy) -> Option<(u64, Option<SystemTime>)> {
        policy.root.metadata().ok().map(|root| (root.ino(), root.created().ok()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Whole,
    /// An undo that left some paths alone.
    Partial,
    /// Its process died, and another one filed the log.
    CutOff,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Absolute, as the refs of a linked worktree lie outside the project.
    #[serde(with = "ctxbox_sandbox::plan::os_path")]
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// Whether `after` is known to be the run's work and nobody else's.
    pub is_sure: bool,
    /// A folder of build output or dependencies, whose contents are not recorded.
    pub is_left_out: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum How {
    Added,
    Changed,
    Removed,
}

impl Change {
    pub fn how(&self) -> How {
        match (&self.before, &self.after) {
            (None, _) => How::Added,
            (_, None) => How::Removed,
            _ => How::Changed,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.after.as_ref().or(self.before.as_ref()).is_some_and(Version::is_folder)
    }

    /// False for git's bookkeeping, which is restored like the rest but tells a reader nothing.
    pub fn is_worth_listing(&self) -> bool {
        scope::inside_git(&self.path).is_none_or(|(_, inner)| {
            let is_ref = inner.iter().any(|part| part == "refs") && !inner.iter().any(|part| part == "logs");
            !self.is_folder() && (is_ref || ["HEAD", "index", "packed-refs"].iter().any(|name| inner.ends_with(name)))
        })
    }

    /// Whether earlier content is gone with no copy of it.
    fn lacks_copy(&self) -> bool {
        let is_untouched = |before: &Version| self.after.as_ref().is_some_and(|after| after.stamp == before.stamp);
        let is_uncopied = |before: &Version| before.is_file() && before.copy.is_none() && !is_untouched(before);
        self.before.as_ref().is_some_and(|before| self.is_left_out || is_uncopied(before))
    }
}

/// A run that changed the project.
pub struct Record {
    pub summary: Summary,
    /// Sorted, so that a folder comes before what it holds.
    pub changes: Vec<Change>,
    log: std::fs::File,
}

impl Record {
    /// The content of one of this record's versions, if a copy was kept.
    pub fn content(&self, version: &Version) -> Option<Vec<u8>> {
        version.content(&self.log)
    }

    fn change_at(&self, path: &Path) -> Option<&Change> {
        let place = self.changes.binary_search_by(|change| change.path.as_os_str().cmp(path.as_os_str()));
        place.ok().map(|place| &self.changes[place])
    }

    /// The changes whose earlier content an undo cannot bring back.
    pub fn losses(&self) -> Vec<&Change> {
        let moves = self.moves();
        self.changes.iter().filter(|change| change.lacks_copy() && !moves.contains_key(&change.path)).collect()
    }

    /// The files that would be hidden as secrets, though the run wrote them. One that it only moved does not count.
    pub(crate) fn own_secrets(&self, policy: &Policy) -> Vec<&Path> {
        let earlier: HashSet<_> = self.changes.iter().filter_map(|it| Some(it.before.as_ref()?.stamp)).collect();
        let is_new =
            move |after: &Version| after.is_file() && !after.has_other_names && !earlier.contains(&after.stamp);
        let is_as_left =
            |it: &&Change| Version::at(&it.path).is_ok_and(|now| version::look_alike(it.after.as_ref(), now.as_ref()));
        let written = self.changes.iter().filter(move |it| it.is_sure && it.after.as_ref().is_some_and(&is_new));
        written.filter(|it| policy.hides_as_secret(&it.path)).filter(is_as_left).map(|it| it.path.as_path()).collect()
    }

    /// For each path whose file was only given another name, the change at that name.
    fn moves(&self) -> HashMap<&PathBuf, &Change> {
        let arrivals = self.changes.iter().filter_map(|change| Some((change.after.as_ref()?.stamp, change)));
        let arrivals: HashMap<_, _> = arrivals.collect();
        let moves = self.changes.iter().filter_map(|from| Some((from, *arrivals.get(&from.before.as_ref()?.stamp)?)));
        moves.filter(|(from, to)| from.path != to.path).map(|(from, to)| (&from.path, to)).collect()
    }
}
