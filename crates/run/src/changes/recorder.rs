//! The server's part in recording one run.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::baseline::Baseline;
use super::history::{Account, History};
use super::journal::Orders;
use super::log::{Budget, OpenLog, Writer};
use super::{Ending, Record, notice, scope};
use crate::{Prepared, ProjectState};
use ctxbox_sandbox::lock::locked;

/// Without a broker, the user is likely to have edited files during a run that took longer than this.
const UNATTENDED: Duration = Duration::from_secs(60);

pub(crate) struct Recorder {
    state: Arc<ProjectState>,
    /// A run goes ahead without a log, as a full disk must not stop the work that would free it.
    log: io::Result<OpenLog>,
    baseline: Option<Baseline>,
    orders: Option<Vec<u8>>,
    began: Instant,
    is_job: bool,
}

impl Recorder {
    /// `None` if undo is off, or if the run cannot change the project.
    pub fn start(run: &Prepared, timeout: Option<Duration>) -> Option<Self> {
        let (state, policy) = (&run.caller.state, &*run.policy);
        let tops = policy
            .undo
            .enabled
            .then(|| scope::tops(&state.project.root, run.plan()))
            .filter(|tops| !tops.is_empty())?;
        let (history, spare) = (History::of(&state.project), locked(&state.spare_logs).pop());
        let mut log = spare.filter(OpenLog::is_unused).map(Ok).unwrap_or_else(|| {
            history.recover(policy);
            history.open_log()
        });
        let (mut baseline, mut orders) = (None, None);
        if run.sandbox.setup.capabilities().broker {
            orders = postcard::to_stdvec(&Orders { tops, budget: Budget::of(policy) }).ok();
        } else {
            log = log.and_then(|log| {
                baseline = Some(Baseline::take(&history, &log, policy, run.plan(), tops)?);
                Ok(log)
            });
        }
        let is_job = timeout.is_none_or(|timeout| timeout.as_secs() > policy.limits.timeout_s.into());
        Some(Self { state: state.clone(), log, baseline, orders, began: Instant::now(), is_job })
    }

    /// The journal's orders and its log, where there is a broker.
    pub fn for_supervisor(&self) -> Option<(&[u8], Option<BorrowedFd<'_>>)> {
        Some((self.orders.as_ref()?, self.log.as_ref().ok().map(|log| log.file.as_fd())))
    }

    /// `gap` is why the supervisor could not record a change. Returns the record, and the reply's `changed:` line.
    pub fn finish(self, run: &Prepared, code: &str, mut gap: Option<String>) -> (Option<Record>, Option<String>) {
        let (history, policy) = (History::of(&self.state.project), &*run.policy);
        let log = match self.log {
            Ok(log) => log,
            Err(_) if self.orders.is_some() && gap.is_none() => return (None, None),
            Err(error) => return (None, Some(notice::cannot_be_undone(&error))),
        };
        let is_sure = self.baseline.is_none() || !(self.is_job || self.began.elapsed() > UNATTENDED);
        if let Some(baseline) = self.baseline {
            let compared = Writer::new(&log.file, Budget::of(policy)).and_then(|mut own| baseline.compare(&mut own));
            let emptied = compared.and_then(|differs| if differs { Ok(()) } else { log.file.set_len(0) });
            gap = emptied.err().map(|error| error.to_string());
        }
        // Most runs change nothing, and making a file would be most of what they pay for undo.
        if gap.is_none() && log.is_unused() {
            locked(&self.state.spare_logs).push(log);
            return (None, None);
        }
        history.recover(policy);
        let author = &run.caller.author;
        let (session, subject) = (author.session.clone(), (author.describe)(code, run.secrets()));
        match history.file_log(log, policy, Account { session, subject, ending: Ending::Whole, gap, is_sure }) {
            Ok(record) => {
                let line = record.as_ref().and_then(|record| notice::line(record, &history, policy));
                (record, line)
            }
            Err(error) => (None, Some(notice::cannot_be_undone(&error))),
        }
    }
}
