//! `ctxbox run`: any command under the policy, with its streams and status passed through.

mod learn;
mod report;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use serde_json::Value;

use self::learn::Learner;
use super::capture::{self, Capture, Stream};
use super::destination::Destination;
use super::{Call, Reply, script, stats, upkeep};
use crate::languages::Script;
use ctxbox_policy::{Choice, Refusal};
use ctxbox_run::{End, Finished, Options, Prepared, Progress, Reach, Steer};
use ctxbox_sandbox::{Exit, Output};

/// As with env(1) and timeout(1): the wrapper failed, and the command did not run.
pub const CANNOT_START: u8 = 125;
const FORWARDED: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
];

pub struct Request {
    pub arguments: Vec<OsString>,
    /// Store the output and reply as `ctx_execute` would.
    pub digest: bool,
    pub intent: Option<String>,
    /// Where to write a JSON account of what was refused, reached and changed.
    pub report: Option<PathBuf>,
    /// The policy file to add what was refused to, and the command line's own grants.
    pub learn: Option<(PathBuf, Choice)>,
    /// Lifts the limit on wall time, and no other.
    pub no_timeout: bool,
}

pub struct Ran {
    pub exit_code: u8,
    /// With `digest`.
    pub reply: Option<Reply>,
    /// For stderr: the limit that ended the command, and the `sandbox:` line.
    pub notes: Vec<String>,
}

/// Call it before any other thread starts, so that the signals reach none of them. It closes the call's session.
pub fn run(call: &Call, request: &Request) -> anyhow::Result<Ran> {
    let file = request.report.as_deref().map(|path| Destination::prepare(&call.workspace, path)).transpose()?;
    let ran = run_confined(call, request);
    call.session.close();
    if let Some(file) = file {
        let account = ran.as_ref().map_or_else(report::of_failure, |(_, account)| account.clone());
        file.clear_the_way();
        file.write(&format!("{account:#}\n"), 0o666)?;
    }
    ran.map(|(ran, _)| ran)
}

/// Also gives the account for the report.
fn run_confined(call: &Call, request: &Request) -> anyhow::Result<(Ran, Value)> {
    let signals = take_signals()?;
    let words: Vec<_> = request.arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let output = if request.digest { Output::CapturedWithInput } else { passthrough() };
    let learner =
        request.learn.as_ref().map(|(path, flags)| Learner::open(&call.workspace, path, flags)).transpose()?;
    let sees_every_read = learner.is_some();
    let options = Options { output, more_to_come: false, sees_every_read, ..Options::for_tool(Reach::Policy) };
    let mut run = Prepared::new(&call.caller(), options)?;
    let policy = run.policy.clone();
    policy.check_words(&words).map_err(Refusal::from)?;
    policy.ignored.iter().for_each(|ignored| eprintln!("ctxbox: {ignored}"));
    // From a folder that the sandbox does not hold, the command starts in the project.
    let here = std::env::current_dir().unwrap_or_default();
    if policy.why(run.plan(), &here, false).is_ok() {
        run.enter(&here)?;
    }
    let code = words.join(" ");
    let timeout = (!request.no_timeout).then(|| Duration::from_secs(policy.limits.timeout_s.into()));
    tracing::debug!(folder = %run.working_folder().display(), ?timeout, paths = run.plan().entries.len(), "the sandbox is ready");
    let run = run.start(Script { arguments: request.arguments.clone(), ..Script::default() }, &code, timeout)?;

    let options = capture::Options {
        label: "run".into(),
        intent: request.intent.clone(),
        redactor: crate::output::Redactor::new(run.secrets()),
        keep: false,
    };
    let mut capture = request.digest.then(|| Capture::new(call, options));
    let output_limit = if request.digest { u64::from(policy.limits.output_mb) << 20 } else { u64::MAX };
    let finished = run.follow(output_limit, |progress| {
        match (progress, &mut capture) {
            (Progress::Output(stream, data), Some(capture)) => capture.push(stream, data),
            (Progress::Output(stream, data), None) if pass_on(stream, data).is_err() => {
                return Steer::Signal(libc::SIGPIPE);
            }
            _ => {}
        }
        signals.try_recv().map_or(Steer::Continue, Steer::Signal)
    })?;

    let reply = capture.map(|capture| script::reply(capture, &finished, &script::ending(&finished), &code));
    reply.iter().for_each(|reply| stats::record(call, "run", reply));
    reply.iter().for_each(|reply| upkeep::before_exit(call, reply));
    let mut notes = if reply.is_none() { notes(&finished, &words) } else { Vec::new() };
    let support = ctxbox_run::support(&call.workspace.host, &policy)?;
    let gaps = report::not_seen(support.capabilities(), sees_every_read);
    if let Some(learner) = learner {
        // The command has run, so its status stands.
        let saved = learner.save(&code, &finished, &policy, support.capabilities());
        notes.extend(saved.unwrap_or_else(|error| vec![format!("ctxbox: nothing was learned: {error:#}")]));
    }
    let account = report::of_run(&words, &finished, &policy, &support, &gaps);
    Ok((Ran { exit_code: finished.exit_code(), reply, notes }, account))
}

fn notes(finished: &Finished, words: &[String]) -> Vec<String> {
    let is_shell_line = words.first().is_some_and(|program| program.contains([' ', '=']));
    let status = match finished.end {
        // The exit status says it all.
        End::Exit(Exit::Code(_) | Exit::Signal(_)) => None,
        End::Exit(Exit::NotStarted { not_found: true, .. }) if is_shell_line => {
            Some(format!("ctxbox: {}; for shell syntax, use `ctxbox run -- sh -c 'LINE'`", finished.status()))
        }
        _ => Some(format!("ctxbox: {}", finished.status())),
    };
    status
        .iter()
        .chain(&finished.notes)
        .map(|note| crate::output::Redactor::new(finished.secrets.clone()).redact(note).into_owned())
        .collect()
}

/// A terminal is handed over as it is. Anything else is copied, so that a refusal in the output can be explained.
fn passthrough() -> Output {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let file = |stream| rustix::fs::fstat(stream).ok().map(|found| (found.st_dev, found.st_ino));
    if stdout.is_terminal() || stderr.is_terminal() {
        Output::Inherited
    } else if file(stdout.as_fd()) == file(stderr.as_fd()) {
        Output::MergedWithInput
    } else {
        Output::CapturedWithInput
    }
}

fn pass_on(stream: Stream, data: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Stdout => io::stdout().write_all(data).and_then(|()| io::stdout().flush()),
        Stream::Stderr => io::stderr().write_all(data),
    }
}

fn take_signals() -> io::Result<Receiver<i32>> {
    let forwarded = SigSet::from_iter(FORWARDED);
    forwarded.thread_block()?;
    let (send, signals) = channel();
    std::thread::spawn(move || while forwarded.wait().is_ok_and(|signal| send.send(signal as i32).is_ok()) {});
    Ok(signals)
}
