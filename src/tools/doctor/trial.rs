//! One short run that is expected to succeed.

use std::time::Duration;

use anyhow::ensure;

use crate::languages::Script;
use crate::output::clip;
use ctxbox_run::{Prepared, Progress, Steer};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;
const QUOTED_BYTES: usize = 300;

/// What it printed. A failure gives its status, the start of its output and what the sandbox refused, on one line.
pub(super) fn output(run: Prepared, script: Script) -> anyhow::Result<Vec<u8>> {
    let mut output = Vec::new();
    let finished = run.start(script, "", Some(TIMEOUT))?.follow(MAX_OUTPUT_BYTES, |progress| {
        if let Progress::Output(_, data) = progress {
            output.extend_from_slice(data);
        }
        Steer::Continue
    })?;
    let said = String::from_utf8_lossy(&output).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut parts = vec![finished.status(), clip(&said, QUOTED_BYTES).into_owned()];
    parts.extend(finished.notes);
    parts.retain(|part| !part.is_empty());
    ensure!(finished.end.is_success(), "{}", parts.join(". "));
    Ok(output)
}
