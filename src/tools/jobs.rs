//! Background runs. Each has a thread, keeps its output readable as it goes, and ends with its session.

mod until;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use regex::Regex;
use tokio_util::sync::CancellationToken;

use self::until::Watch;
use super::capture::{self, Capture, Ending};
use super::script::{self, Request};
use super::{Call, Reply, locked};
use crate::knowledge::read::compile;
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

pub struct Order {
    pub id: Option<u64>,
    pub action: Action,
    /// A pattern that ends the wait once a new line matches it.
    pub until: Option<String>,
    pub timeout: Option<Duration>,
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
    Running {
        capture: Box<Capture>,
        returned_lines: u64,
    },
    /// `last` has the output that no earlier reply had. `again` is for later calls.
    Ended {
        last: Option<Box<Reply>>,
        again: Box<Reply>,
    },
}

impl Jobs {
    /// The runs have been told to stop. This waits until their output is stored.
    pub fn close(&self) {
        let jobs = std::mem::take(&mut *locked(&self.0));
        jobs.values().for_each(|job| job.pause(Duration::from_millis(500)));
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
    let state = Mutex::new(State::Running { capture: Box::new(Capture::new(call, options)), returned_lines: 0 });
    let subject =
        one_line(&script::subject(request.code.trim(), &crate::output::Redactor::new(run.secrets())), SUBJECT_BYTES);
    // Nobody will learn the id of a job whose call gets no answer.
    let job = Arc::new(Job { subject, state, ended: Condvar::new(), stop: call.unanswered.child_token() });

    let id = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
    jobs.retain(|older, job| older + MAX_KEPT as u64 > id || job.is_running());
    jobs.insert(id, job.clone());
    drop(jobs);
    let (worker, own_call, code) = (job.clone(), call.clone(), request.code.clone());
    std::thread::Builder::new()
        .spawn(move || worker.follow(&own_call, run, &code))
        .context("cannot start the job's thread")?;
    let reply = match request.timeout {
        Some(timeout) => job.report(call, id, timeout, None),
        // All output is left for `ctx_job`, so that `until` cannot miss an early line.
        None => Ok(job.announce(id)),
    };
    if call.cancel.is_cancelled() {
        job.stop.cancel();
    }
    reply
}

pub fn act(call: &Call, Order { id, action, until, timeout }: Order) -> anyhow::Result<Reply> {
    let until = until.map(|pattern| compile("until", &pattern)).transpose()?;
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
    match action {
        Action::Wait => job.report(call, id, timeout.unwrap_or(DEFAULT_WAIT), until.as_ref()),
        Action::Stop => {
            job.stop.cancel();
            job.report(call, id, DEFAULT_WAIT, None)
        }
    }
}

impl Job {
    fn is_running(&self) -> bool {
        matches!(*locked(&self.state), State::Running { .. })
    }

    fn follow(&self, call: &Call, run: Running, code: &str) {
        let output_limit = u64::from(run.policy().limits.output_mb) << 20;
        let (mut flushed, mut checked, mut is_dirty) = (Instant::now(), Instant::now(), false);
        let finished = run.follow(output_limit, |progress| {
            if let State::Running { capture, .. } = &mut *locked(&self.state) {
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
        let ended = State::Ended { last: None, again: Box::default() };
        if let State::Running { capture, .. } = std::mem::replace(&mut *state, ended) {
            let last = finished.map_or_else(Reply::from, |finished| {
                let ending = Ending { status: Some(finished.status()), ..script::ending(&finished) };
                script::reply(*capture, &finished, &ending, code)
            });
            let stored = stored_as(last.usage.sources.first().map(String::as_str));
            let outcome = last.usage.outcome.as_ref().unwrap_or(&last.text);
            let again =
                Reply { is_error: last.is_error, ..Reply::success(format!("{outcome}{stored} (no new output)")) };
            *state = State::Ended { last: Some(last.into()), again: again.into() };
        }
        self.ended.notify_all();
    }

    /// Returns early if the job has ended.
    fn pause(&self, most: Duration) {
        let is_running = |state: &mut State| matches!(state, State::Running { .. });
        drop(self.ended.wait_timeout_while(locked(&self.state), most, is_running));
    }

    /// Waits for the job's end, the timeout or a match, and gives the line that matched.
    fn wait(&self, call: &Call, timeout: Duration, until: Option<&Regex>) -> anyhow::Result<Option<String>> {
        let (began, mut watch) = (Instant::now(), None);
        while !call.cancel.is_cancelled() {
            let mut state = locked(&self.state);
            let State::Running { capture, returned_lines } = &mut *state else { break };
            let new_output = until.map(|pattern| {
                capture.flush();
                let watch = watch.get_or_insert_with(|| Watch::after_line(pattern, *returned_lines));
                (watch, capture.source().map(String::from), capture.whole_lines(), capture.unfinished_lines())
            });
            // The job goes on while the store is read.
            drop(state);
            if let Some((watch, label, whole_lines, unfinished)) = new_output {
                let label =
                    label.context("`until` reads the stored output, and the store has failed; wait without it")?;
                let mut unfinished = unfinished.iter().filter(|line| !line.is_empty());
                let found = watch.in_store(call, &label, whole_lines)?;
                if let found @ Some(_) = found.or_else(|| unfinished.find_map(|line| watch.in_line(line))) {
                    return Ok(found);
                }
            }
            let Some(left) = timeout.checked_sub(began.elapsed()) else { break };
            self.pause(left.min(FLUSH_INTERVAL));
        }
        Ok(None)
    }

    /// The status alone.
    fn announce(&self, id: u64) -> Reply {
        match &mut *locked(&self.state) {
            State::Running { capture, .. } => {
                let mut reply = Reply::success(running_status(id, capture));
                reply.usage.sources.extend(capture.source().map(String::from));
                reply
            }
            State::Ended { last, again } => *last.take().unwrap_or_else(|| again.clone()),
        }
    }

    fn report(&self, call: &Call, id: u64, timeout: Duration, until: Option<&Regex>) -> anyhow::Result<Reply> {
        let found = self.wait(call, timeout, until)?;
        // The reply would be dropped, so its output is kept for the next call.
        ensure!(!call.cancel.is_cancelled(), "the call was cancelled");
        Ok(match &mut *locked(&self.state) {
            State::Running { capture, returned_lines } => {
                let status = Some(running_status(id, capture));
                let note = found.map_or("`until` has not matched".into(), |line| format!("`until` matched: {line}"));
                let reply = capture.reply(&Ending {
                    status,
                    notes: until.map(|_| note).into_iter().collect(),
                    ..Ending::default()
                });
                *returned_lines = capture.whole_lines();
                reply
            }
            State::Ended { last, again } => *last.take().unwrap_or_else(|| again.clone()),
        })
    }
}

fn running_status(id: u64, capture: &mut Capture) -> String {
    capture.flush();
    format!("job {id} is running{} (ctx_job waits or stops it)", stored_as(capture.source()))
}

fn stored_as(label: Option<&str>) -> String {
    label.map(|label| format!(", source: {label}")).unwrap_or_default()
}
