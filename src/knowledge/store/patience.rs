//! How long a writer waits for the write lock.
//!
//! It is worth waiting while others get work done. A holder that does nothing, such as a suspended process or a database
//! browser with an edit open, may keep the lock for good, so it is waited for once and not again by every write.

use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use ctxbox_sandbox::lock::locked;

use super::files::Files;

const WHILE_OTHERS_WORK: Duration = Duration::from_secs(30);
const WHILE_NOTHING_HAPPENS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Patience {
    /// When the store was last written, as of the last failure to get the lock, and since when that has been so.
    stall: Mutex<Option<(Option<SystemTime>, Instant)>>,
}

impl Patience {
    /// Whether a writer that has failed to get the lock since `began` should try again.
    pub fn lasts(&self, began: Instant, files: &Files) -> bool {
        let written = files.last_written();
        let mut stall = locked(&self.stall);
        let since = stall.filter(|(seen, _)| *seen == written).map_or_else(Instant::now, |(_, since)| since);
        *stall = Some((written, since));
        // A rewrite of the database works in a temporary file for a long while.
        let allowed = if files.is_locked() { WHILE_OTHERS_WORK } else { WHILE_NOTHING_HAPPENS };
        since.elapsed() < allowed && began.elapsed() < WHILE_OTHERS_WORK
    }

    pub fn renew(&self) {
        *locked(&self.stall) = None;
    }
}
