//! A run whose command has started.

use std::time::{Duration, Instant};

use ctxbox_policy::Policy;
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::{Ended, Event, Limit, Output, Start};

use crate::changes::Recorder;
use crate::explain::{Complaints, Evidence};
use crate::quarantine::Guard;
use crate::{End, Finished, Prepared, TICK, explain};

/// How late the supervisor may be in keeping the time limit, before this process ends the run itself.
const BACKSTOP: Duration = Duration::from_secs(2);
const MAX_NAMED: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What [`Running::follow`] tells its caller.
pub enum Progress<'a> {
    Output(Stream, &'a [u8]),
    Tick,
}

/// What the caller wants next.
pub enum Steer {
    Continue,
    Signal(i32),
    Stop,
}

pub struct Running {
    run: Prepared,
    code: String,
    began: Instant,
    timeout: Option<Duration>,
    /// Only where the sandbox cannot refuse a protected name.
    guard: Option<Guard>,
    recorder: Option<Recorder>,
}

impl Running {
    pub(crate) fn start(mut run: Prepared, start: Start, code: &str) -> anyhow::Result<Self> {
        let needs_guard = !run.sandbox.setup.capabilities().refuses_protected_names;
        let guard = needs_guard.then(|| Guard::new(&run.caller.state, run.plan())).transpose()?;
        let (timeout, recorder) = (start.timeout, Recorder::start(&run, start.timeout));
        run.sandbox.start_witnessed(start, recorder.as_ref().and_then(Recorder::for_supervisor))?;
        Ok(Self { run, code: code.to_owned(), began: Instant::now(), timeout, guard, recorder })
    }

    pub fn policy(&self) -> &Policy {
        &self.run.policy
    }

    /// The values that must not appear in the output.
    pub fn secrets(&self) -> Vec<String> {
        self.run.secrets()
    }

    /// Runs to the end. `output_limit` is in bytes.
    pub fn follow(
        mut self,
        output_limit: u64,
        mut listener: impl FnMut(Progress) -> Steer,
    ) -> anyhow::Result<Finished> {
        let (mut next_tick, mut stopped, mut complaints) = (Instant::now() + TICK, None, Complaints::default());
        let mut bytes = [0_u64; 2];
        let ended = loop {
            let (stream, data) = match self.run.sandbox.next(next_tick.saturating_duration_since(Instant::now()))? {
                Event::Ended(ended) => break ended,
                Event::Stdout(data) => (Stream::Stdout, data),
                Event::Stderr(data) => (Stream::Stderr, data),
                Event::Quiet => (Stream::Stdout, &[][..]),
            };
            let room = output_limit.saturating_sub(bytes.iter().sum());
            let kept = &data[..data.len().min(usize::try_from(room).unwrap_or(usize::MAX))];
            bytes[usize::from(stream == Stream::Stderr)] += kept.len() as u64;
            let mut reason = (kept.len() < data.len()).then_some(End::OutputLimit);
            let mut steer = Steer::Continue;
            if !kept.is_empty() {
                complaints.scan(stream, kept);
                steer = listener(Progress::Output(stream, kept));
            }
            if Instant::now() >= next_tick && matches!(steer, Steer::Continue) {
                steer = listener(Progress::Tick);
                reason = reason.or_else(|| self.check());
                next_tick = Instant::now() + TICK;
            }
            match steer {
                Steer::Continue => {}
                Steer::Signal(number) => self.run.sandbox.signal(number),
                Steer::Stop => reason = Some(End::Stopped),
            }
            if stopped.is_none() && reason.is_some() {
                stopped = reason;
                self.run.sandbox.stop();
            }
        };
        Ok(self.finish(ended, stopped, complaints, bytes))
    }

    /// What, if anything, must end the run now.
    fn check(&mut self) -> Option<End> {
        if self.run.caller.runner.is_closed() {
            return Some(End::Stopped);
        }
        let is_overdue = self.timeout.is_some_and(|timeout| self.began.elapsed() > timeout.saturating_add(BACKSTOP));
        let limit = self.run.sandbox.limit_enforced().or(is_overdue.then_some(Limit::Time));
        self.guard.as_mut().and_then(|guard| guard.check(&self.run)).or(limit.map(|limit| self.end_at(limit)))
    }

    fn end_at(&self, limit: Limit) -> End {
        if limit == Limit::Time { End::TimedOut(self.timeout.unwrap_or_default()) } else { End::Limit(limit) }
    }

    fn finish(self, ended: Ended, stopped: Option<End>, complaints: Complaints, bytes: [u64; 2]) -> Finished {
        let limit = ended.limit.or(self.run.sandbox.limit_enforced()).map(|limit| self.end_at(limit));
        let end = stopped.or(limit).unwrap_or(End::Exit(ended.exit.clone()));
        let Self { run, code, began, guard, recorder, .. } = self;
        let mut refusals = guard.map(Guard::finish).unwrap_or_default();
        let (last_words, complaints, failed) = (complaints.last_words(), complaints.finish(), !end.is_success());
        let found =
            Evidence { run: &run, code: &code, refused: &ended.refused, complaints, last_words, failed }.refusals();
        refusals.extend(found.told);
        let mut notes = std::mem::take(&mut *locked(&run.caller.state.notices));
        notes.extend(explain::line(&refusals, &run.policy));
        notes.extend(locked(&run.lease.shared.furnished).tell(&run.differences, &code, !end.is_success()));
        notes.extend(left_behind(ended.left_behind, run.sandbox.output));
        let (changes, changed) = recorder.map(|it| it.finish(&run, &code, ended.unwitnessed)).unwrap_or_default();
        notes.extend(changed);
        // If this fails, the files are hidden from the next run, which is the safe side.
        run.policy.note_written_by_code(changes.iter().flat_map(|record| record.own_secrets(&run.policy))).ok();
        let hosts_reached = run.grant.hosts_reached();
        let (limits, secrets) = (run.policy.limits, run.secrets());
        run.lease.end(run.sandbox);
        Finished {
            end,
            limits,
            notes,
            refusals,
            routine_refusals: found.routine,
            hosts_reached,
            bytes,
            duration: began.elapsed(),
            secrets,
            changes,
        }
    }
}

/// Names the processes that outlived the command, and were ended with it.
fn left_behind(mut names: Vec<String>, output: Output) -> Option<String> {
    names.sort();
    names.dedup();
    let names: Vec<_> = names.iter().take(MAX_NAMED).map(|name| name.escape_debug().to_string()).collect();
    let way = if output == Output::Captured { "run it with `background: true`" } else { "run it in the foreground" };
    let names = Some(names.join(", ")).filter(|names| !names.is_empty())?;
    Some(format!("still running when the command ended, and ended with it: {names}. To keep a process, {way}"))
}
