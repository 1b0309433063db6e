//! `ctx_purge`: deleting what is stored for a project, a session or a source, with no trace left in our files.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::{Call, Reply, insight};
use crate::knowledge::catalog::{Catalog, known, matching};
use crate::knowledge::store::{LABEL_BYTES, Purge};
use crate::output::{byte_size, clip, counted};
use ctxbox_run::changes::History;
use ctxbox_sandbox::closed_folders;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Project,
    Session,
    Source,
}

#[derive(Debug, Default)]
pub struct Request {
    pub confirm: bool,
    /// Follows from `session` or `source` if not given. With none of the three it is the project.
    pub scope: Option<Scope>,
    pub session: Option<String>,
    pub source: Option<String>,
}

pub fn run(call: &Call, request: Request) -> anyhow::Result<Reply> {
    let store = call.workspace.store()?;
    let chosen: Vec<_>;
    let (what, name) = match (request.scope, request.session.as_deref(), request.source.as_deref()) {
        (None | Some(Scope::Project), None, None) => (Purge::Project, "this project".to_owned()),
        (None | Some(Scope::Session), Some(session), None) => {
            (Purge::Session(session), format!("session {}", clip(session, LABEL_BYTES)))
        }
        (None | Some(Scope::Source), None, Some(filter)) => {
            ensure!(!filter.trim().is_empty(), "`source` must be a label or a part of one");
            // Not the catalog: a file that the policy now hides must still be possible to delete.
            let library = &call.library()?;
            chosen = matching(library, &store.sources()?, filter).into_iter().cloned().collect();
            let filter = clip(filter, LABEL_BYTES);
            ensure!(
                !chosen.is_empty(),
                "no source matches {filter:?}. {}",
                known(library, &Catalog::load(library)?.all()?)
            );
            (Purge::Sources(&chosen), format!("source {filter:?}"))
        }
        (Some(Scope::Session), None, _) => {
            bail!("scope \"session\" needs `sessionId`; this one is {}", call.session.id)
        }
        (Some(Scope::Source), _, None) => bail!("scope \"source\" needs `source`"),
        _ => bail!("give `sessionId` or `source`, not both, and neither with scope \"project\""),
    };
    if !request.confirm {
        return Ok(Reply::success(format!("Nothing was deleted. Confirm to delete what is stored for {name}.")));
    }
    // These go first, as that makes room for the database to be rewritten.
    let history = History::of(&call.workspace.project);
    let records = match what {
        Purge::Project => history.purge(None),
        Purge::Session(session) => history.purge(Some(session)),
        Purge::Sources(_) => Ok(0),
    };
    let records = records.context("cannot delete the copies kept for undo")?;
    let purged = store.purge(what)?;
    // The page lists labels and commands, and caches hold what runs built.
    delete(&insight::default_path(call), |page| std::fs::remove_file(page))?;
    if let Purge::Project = what {
        delete(&call.workspace.project.data_dir.join("cache"), closed_folders::remove_tree)?;
    }
    let (sources, events) = (counted(purged.sources, "source"), counted(purged.events, "session event"));
    let mut text = format!("Purged {name}: {sources} ({}) and {events}.", byte_size(purged.bytes));
    if records > 0 {
        text += &format!(" The copies for undoing {} went too.", counted(records, "run"));
    }
    if !store.set_aside()?.is_empty() {
        text.push_str(" A damaged database that was set aside remains until the whole project is purged.");
    }
    Ok(Reply::success(text))
}

fn delete(path: &Path, remove: fn(&Path) -> io::Result<()>) -> anyhow::Result<()> {
    match remove(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("the store was purged, but not {}", path.display())),
    }
}
