//! Background runs. Each has a thread, keeps its output readable as it goes, and ends with its session.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::capture::{self, Capture, Ending};
use super::script::{self, Request};
use super::{Call, Reply, locked};
use crate::output::one_line;
use ctxbox_run::{Progress, Running, Steer};

const MAX_RUNNING: usize = 32;
/// Older results are forgotten. Their output stays in the store.
const MAX_KEPT: usize = 256;
/// Below the minute after which many clients give a call up.
const DEFAULT_WAIT: Duration = Duration::from_secs(45);
const SUBJECT_BYTES: usize = 60;
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
const POLICY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Action {
    Wait,
    Stop,
}

#[derive(Default)]
pub(super) struct Jobs(Mutex<BTreeMap<u64, Arc<Job>>>);

struct Job {
    /// The start of its code.
    subject: String,
    state: Mutex<State>,
    ended: Condvar,
    stop: CancellationToken,
}

enum State {
    Running(Box<Capture>),
    Ended(Reply),
}

impl Jobs {
    /// The runs have been told to stop. This waits until their output is stored.
    pub fn close(&self) {
        let jobs = std::mem::take(&mut *locked(&self.0));
        jobs.values().for_each(|job| drop(job.wait(Duration::from_millis(500), &CancellationToken::new())));
    }
}

/// Returns at once, or waits for up to the request's timeout.
pub(super) fn start(call: &Call, request: &Request, label: String) -> anyhow::Result<Reply> {
    let mut jobs = locked(&call.session.jobs.0);
    let running = jobs.values().filter(|job| job.is_running()).count();
    ensure!(running < MAX_RUNNING, "{MAX_RUNNING} jobs are running already; stop one with ctx_job");
    let run = script::start(call, request, None, true)?;
    let options = capture::Options {
        label: label.into(),
        intent: request.intent.clone(),
        redactor: crate::output::Redactor::new(run.secrets()),
        keep: true,
    };
    let state = Mutex::new(State::Running(Box::new(Capture::new(call, options))));
    let subject =
        one_line(&script::subject(request.code.trim(), &crate::output::Redactor::new(run.secrets())), SUBJECT_BYTES);
    let job = Arc::new(Job { subject, state, ended: Condvar::new(), stop: CancellationToken::new() });

    let id = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
    jobs.retain(|older, job| older + MAX_KEPT as u64 > id || job.is_running());
    jobs.insert(id, job.clone());
    drop(jobs);
    let (worker, own_call, code) = (job.clone(), call.clone(), request.code.clone());
    std::thread::Builder::new()
        .spawn(move || worker.follow(&own_call, run, &code))
        .context("cannot start the job's thread")?;
    let reply = job.report(id, request.timeout.unwrap_or_default(), &call.cancel);
    // Nobody will learn the id of a job whose call was cancelled.
    if call.cancel.is_cancelled() {
        job.stop.cancel();
    }
    Ok(reply)
}

pub fn act(call: &Call, id: Option<u64>, action: Action, timeout: Option<Duration>) -> anyhow::Result<Reply> {
    let jobs = locked(&call.session.jobs.0);
    let Some((id, job)) = id.and_then(|id| Some((id, jobs.get(&id)?.clone()))) else {
        // An agent that has lost the id, as after compaction, finds it here.
        let running: Vec<_> = jobs
            .iter()
            .filter(|(_, job)| job.is_running())
            .map(|(id, job)| format!("{id} is running `{}`", job.subject))
            .collect();
        let known = match jobs.last_key_value() {
            None => "it has none".to_owned(),
            Some((last, _)) if running.is_empty() => format!("all have ended, the last being {last}"),
            Some(_) => running.join(", "),
        };
        if id.is_none() && matches!(action, Action::Wait) && !running.is_empty() {
            return Ok(Reply::success(format!("job {}", running.join("\njob "))));
        }
        bail!(
            "`id` must be a job of this session ({known}); {}",
            id.map_or("it is missing".into(), |id| format!("got {id}"))
        );
    };
    drop(jobs);
    Ok(match action {
        Action::Wait => job.report(id, timeout.unwrap_or(DEFAULT_WAIT), &call.cancel),
        Action::Stop => {
            job.stop.cancel();
            job.report(id, DEFAULT_WAIT, &call.cancel)
        }
    })
}

impl Job {
    fn is_running(&self) -> bool {
        matches!(*locked(&self.state), State::Running(_))
    }

    fn follow(&self, call: &Call, run: Running, code: &str) {
        let output_limit = u64::from(run.policy().limits.output_mb) << 20;
        let (mut flushed, mut checked, mut is_dirty) = (Instant::now(), Instant::now(), false);
        let finished = run.follow(output_limit, |progress| {
            if let State::Running(capture) = &mut *locked(&self.state) {
                if let Progress::Output(stream, data) = progress {
                    capture.push(stream, data);
                    is_dirty = true;
                } else if is_dirty && flushed.elapsed() >= FLUSH_INTERVAL {
                    capture.flush();
                    (flushed, is_dirty) = (Instant::now(), false);
                }
            }
            // A host that the user takes off the list is cut off from a job too.
            if checked.elapsed() >= POLICY_INTERVAL {
                call.workspace.policy().iter().for_each(|policy| call.session.runner.egress.enforce(policy));
                checked = Instant::now();
            }
            if self.stop.is_cancelled() { Steer::Stop } else { Steer::Continue }
        });
        let mut state = locked(&self.state);
        if let State::Running(capture) = std::mem::replace(&mut *state, State::Ended(Reply::default())) {
            *state = State::Ended(finished.map_or_else(Reply::from, |finished| {
                script::reply(
                    *capture,
                    &finished,
                    &Ending { status: Some(finished.status()), ..script::ending(&finished) },
                    code,
                )
            }));
        }
        self.ended.notify_all();
    }

    fn wait(&self, timeout: Duration, cancel: &CancellationToken) -> std::sync::MutexGuard<'_, State> {
        let (began, mut state) = (Instant::now(), locked(&self.state));
        while matches!(*state, State::Running(_)) && began.elapsed() < timeout && !cancel.is_cancelled() {
            let pause = FLUSH_INTERVAL.min(timeout.saturating_sub(began.elapsed()));
            state = self.ended.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }

    fn report(&self, id: u64, timeout: Duration, cancel: &CancellationToken) -> Reply {
        match &mut *self.wait(timeout, cancel) {
            State::Running(capture) => {
                capture.flush();
                let stored = capture.source().map(|label| format!(", source: {label}")).unwrap_or_default();
                let status = format!("job {id} is running{stored} (ctx_job waits or stops it)");
                capture.reply(&Ending { status: Some(status), ..Ending::default() })
            }
            // Its bytes count the first time only.
            State::Ended(reply) => Reply { usage: std::mem::take(&mut reply.usage), ..reply.clone() },
        }
    }
}
