//! `ctx_insight`: the project's statistics as one HTML file, with no script and no request.

mod charts;
mod page;

use std::path::{Path, PathBuf};

use super::destination::Destination;
use super::{Call, Reply, changes, stats};
use crate::knowledge::catalog::Catalog;
use crate::knowledge::store::{Counts, Run, Source};
use ctxbox_run::changes::Summary;

const FILE_NAME: &str = "insight.html";
/// Refusals are gathered from this many of the latest runs.
const RUNS_READ: u32 = 2000;
const CHANGES_SHOWN: usize = 15;
const DIFF_BYTES: usize = 50_000;

struct Facts {
    project: PathBuf,
    totals: stats::Totals,
    by_hour: Vec<(i64, Counts)>,
    sources: Vec<Source>,
    /// Newest first.
    runs: Vec<Run>,
    /// The latest runs that changed the project, with their diffs.
    changes: Vec<(Summary, String)>,
}

/// Writes the page to `output`, or else to the project's data folder.
pub fn run(call: &Call, output: Option<&Path>) -> anyhow::Result<Reply> {
    let store = call.workspace.store()?;
    let page = page::render(Facts {
        project: call.workspace.project.root.clone(),
        totals: stats::report(call, &[])?.total,
        by_hour: store.counts_by_hour()?,
        sources: Catalog::load(&call.library()?)?.all()?,
        runs: store.recent_runs(None, RUNS_READ)?,
        changes: changes::recent(call, CHANGES_SHOWN, DIFF_BYTES)?,
    });
    let path = std::path::absolute(output.map_or_else(|| default_path(call), Path::to_owned))?;
    // The page shows commands and code, so it is for the user alone.
    Destination::prepare(&call.workspace, &path)?.write(&page, 0o600)?;
    let address = url::Url::from_file_path(&path).map_or_else(|()| path.display().to_string(), String::from);
    Ok(Reply::success(format!("Wrote the page. To see it, open {address}")))
}

pub(super) fn default_path(call: &Call) -> PathBuf {
    call.workspace.project.data_dir.join(FILE_NAME)
}
