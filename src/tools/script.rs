//! One script from its request to its reply: the steps that `execute`, `batch` and `jobs` are made of.

mod input;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use self::input::Input;
use super::capture::{self, Capture};
use super::{Call, Reply};
use crate::knowledge::store::RunLabel;
use crate::languages::{FileVariables, Language, Places};
use crate::output::{Redactor, clip};
use ctxbox_policy::{Policy, Refusal};
use ctxbox_run::{End, Finished, Options, Prepared, Progress, Reach, Running, Steer};
use ctxbox_sandbox::Exit;

/// How much of a script the statistics keep.
pub(super) const SUBJECT_BYTES: usize = 300;
/// More than is kept, as a secret that was cut in two would not be recognised.
const REDACTED_BYTES: usize = 4_000;

#[derive(Clone)]
pub struct Request {
    pub language: &'static Language,
    /// The alias by which the language was asked for, if any. It may name a runtime, such as `zsh`.
    pub alias: Option<String>,
    pub code: String,
    pub timeout: Option<Duration>,
    pub cwd: Option<String>,
    pub intent: Option<String>,
}

impl Request {
    /// The agent's timeout can only shorten the policy's.
    fn wall_time(&self, policy: &Policy) -> Duration {
        self.timeout.unwrap_or(Duration::MAX).min(Duration::from_secs(policy.limits.timeout_s.into()))
    }

    pub(super) fn check_commands(&self, policy: &Policy) -> Result<(), Refusal> {
        let checked = if self.language.is_shell() {
            policy.check_command(&self.code)
        } else {
            policy.check_literal_commands(&self.code, self.language.has_backticks)
        };
        checked.map_err(Refusal::from)
    }
}

/// With an `input`, the run is read-only.
pub(super) fn start(call: &Call, request: &Request, input: Option<Input>, background: bool) -> anyhow::Result<Running> {
    let mut run = Prepared::new(
        &call.caller(),
        Options::for_tool(if input.is_some() { Reach::ReadOnly } else { Reach::Policy }),
    )?;
    request.check_commands(&run.policy)?;
    if let Some(folder) = &request.cwd {
        run.enter(&call.workspace.host.expand(folder, Path::new("")))?;
    }
    let (language, project) = (request.language, &call.workspace.project.root);
    let login_shell = call.workspace.host.variable("SHELL").and_then(|shell| shell.rsplit('/').next());
    let preferred = request.alias.as_deref().or(login_shell.filter(|shell| *shell == "zsh"));
    let find = |name: &str| find_program(&run.policy, run.working_folder(), name);
    let (runtime, program) = language.runtime(preferred, find)?;

    let variables =
        input.as_ref().map_or(FileVariables::None, |input| FileVariables::needed_by(&request.code, input.is_folder()));
    let places = Places { script_folder: &run.script_folder(), project, working_folder: run.working_folder() };
    let mut script = language.script(runtime, &program, &request.code, variables, &places);
    if let Some(input) = input {
        script.environment.extend(input.hand_to(&run, variables == FileVariables::PathsAndContent)?);
    }
    let job_time = Duration::from_secs(run.policy.limits.job_timeout_s.into());
    let timeout = if background { job_time } else { request.wall_time(&run.policy) };
    run.start(script, &request.code, Some(timeout))
}

/// The first program of this name that code is able to run. The package nearest to the working folder comes first.
pub(super) fn find_program(policy: &Policy, working_folder: &Path, name: &str) -> Option<PathBuf> {
    let folders = policy.project_programs(working_folder).into_iter().chain(policy.search_path().iter().cloned());
    folders.map(|folder| folder.join(name)).find(|program| {
        program.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
            && program.canonicalize().is_ok_and(|real| policy.check_read(&real).is_ok())
    })
}

/// Runs to the end, or until the call is cancelled. With `keep`, even small output is stored.
pub(super) fn follow(
    call: &Call,
    request: &Request,
    run: Running,
    label: impl Into<RunLabel>,
    keep: bool,
) -> anyhow::Result<(Capture, Finished)> {
    let options = capture::Options {
        label: label.into(),
        intent: request.intent.clone(),
        redactor: crate::output::Redactor::new(run.secrets()),
        keep,
    };
    let mut capture = Capture::new(call, options);
    let output_limit = u64::from(run.policy().limits.output_mb) << 20;
    let finished = run.follow(output_limit, |progress| {
        if let Progress::Output(stream, data) = progress {
            capture.push(stream, data);
        }
        if call.cancel.is_cancelled() { Steer::Stop } else { Steer::Continue }
    })?;
    Ok((capture, finished))
}

/// The reply, with what the statistics keep of the run.
pub(super) fn reply(capture: Capture, finished: &Finished, ending: &capture::Ending, code: &str) -> Reply {
    let mut reply = capture.finish(ending);
    let redactor = Redactor::new(finished.secrets.clone());
    reply.usage.subject = Some(subject(code, &redactor));
    reply.usage.outcome = Some(finished.status());
    reply.usage.refusals = finished.refusals.iter().map(|refusal| redactor.redact(&refusal.subject).into()).collect();
    reply
}

/// The start of the code, redacted.
pub(super) fn subject(code: &str, redactor: &Redactor) -> String {
    clip(&redactor.redact(&clip(code, REDACTED_BYTES)), SUBJECT_BYTES).into_owned()
}

pub(super) fn ending(finished: &Finished) -> capture::Ending {
    let failed = !finished.end.is_success() && finished.end != End::Stopped;
    // This is how grep, diff and test say "no". The status still shows, but the call did not go wrong.
    let is_plain_no = finished.end == End::Exit(Exit::Code(1))
        && finished.bytes[1] == 0
        && finished.bytes[0] <= capture::INLINE_LIMIT as u64;
    let status = (!finished.end.is_success()).then(|| finished.status());
    capture::Ending {
        status,
        failed,
        is_error: failed && !is_plain_no,
        notes: finished.notes.clone(),
        ..capture::Ending::default()
    }
}
