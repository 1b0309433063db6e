//! One command of a client's own shell tool, under the policy, with its streams and status passed on.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Call;
use super::script::find_program;
use crate::languages::{Language, Script};
use crate::output::{Redactor, Sanitizer};
use ctxbox_policy::Refusal;
use ctxbox_run::{End, Finished, Options, Prepared, Progress, Reach, Steer, Stream, Turn};
use ctxbox_sandbox::plan::os_path;
use ctxbox_sandbox::{Exit, Output, nofollow};

/// Runs its other arguments, and writes their exit status to the file `$1`. It then waits for what they left in the
/// background, which holds descriptor 9 open, because a run's processes end with its first.
const OUTER_SCRIPT: &str = r#"file=$1; shift; exec 3>&1
{ "$@" 9>&1 >&3 3>&-; echo $? >"$file"; } | while read -r line; do :; done
read -r status 2>/dev/null <"$file"; exit "${status:-1}""#;
/// How many ticks a run may outlast its command before it counts as gone to the background. Each reads some output.
const LINGERING_TICKS: u32 = 15;
const MAX_PATH_BYTES: u64 = 4096;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// All that the shell is to evaluate.
    pub script: String,
    /// The part of it that the model wrote.
    pub command: String,
    #[serde(with = "os_path")]
    pub folder: PathBuf,
    /// Whether the client wants to know the working folder after a success.
    pub follows_folder: bool,
    /// Whether both streams go to one place, where their order matters.
    pub is_merged: bool,
    /// The shell to use if it is there, in place of bash.
    pub shell: Option<String>,
    /// The client's own program, if its shell offers that as `rg`.
    pub ripgrep: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub exit_code: u8,
    /// For stderr.
    pub notes: Vec<String>,
    pub folder: Option<OsString>,
}

/// Whoever waits for the command.
pub trait Listener {
    fn output(&mut self, stream: Stream, data: &[u8]);
    /// Comes once. Processes that the command left in the background may go on afterwards.
    fn end(&mut self, ending: Ending);
    fn has_gone(&self) -> bool;
}

/// Returns when the last process has ended. After an error the listener has not been told of an end.
pub fn run(call: &Call, request: &Request, listener: &mut impl Listener) -> anyhow::Result<()> {
    let caller = call.caller();
    let mut turn = Some(Turn::wait(&caller)?);
    let readable = request.ripgrep.iter().map(PathBuf::from).collect();
    let output = if request.is_merged { Output::Merged } else { Output::Captured };
    let mut run = Prepared::new(&caller, Options { readable, output, ..Options::for_tool(Reach::Policy) })?;
    run.policy.check_command(&request.command).map_err(Refusal::from)?;
    if let Err(refusal) = run.enter(&request.folder) {
        // A client that keeps the folder between commands could otherwise not even run the `cd` that leaves it.
        let folder = Some(call.workspace.project.root.clone().into());
        let notes = vec![format!("{refusal:#}"), "ctxbox: the command was not run in that folder".into()];
        listener.end(Ending { exit_code: super::command::CANNOT_START, notes, folder });
        return Ok(());
    }
    let (files, script) = script(call, request, &run)?;
    // The client has a time limit of its own, and lifts it for a background task.
    let timeout = Duration::from_secs(run.policy.limits.job_timeout_s.into());
    let run = run.start(script, &request.command, Some(timeout))?;

    let mut relay = Relay::new(listener, run.secrets());
    let mut lingered = 0;
    let finished = run.follow(u64::MAX, |progress| {
        match progress {
            Progress::Tick if turn.is_none() && !files.status.exists() => return Steer::Stop,
            _ if turn.is_none() => {}
            Progress::Output(stream, data) => relay.output(stream, data),
            Progress::Tick if relay.listener.has_gone() => return Steer::Stop,
            Progress::Tick => {
                let Some(exit_code) = files.exit_code() else { return Steer::Continue };
                lingered += 1;
                if lingered == LINGERING_TICKS {
                    relay.end(Ending { exit_code, notes: vec![files.how_to_stop()], folder: files.folder() });
                    turn = None;
                }
            }
        }
        Steer::Continue
    });
    if turn.is_some() {
        let finished = finished?;
        relay.end(Ending { exit_code: finished.exit_code(), notes: notes(&finished), folder: files.folder() });
    }
    Ok(())
}

fn script(call: &Call, request: &Request, run: &Prepared) -> anyhow::Result<(ResultFiles, Script)> {
    static COMMANDS: AtomicU64 = AtomicU64::new(0);
    let number = COMMANDS.fetch_add(1, Ordering::Relaxed);
    let named = |tmp: &Path| ["status", "folder"].map(|kind| tmp.join(format!(".ctxbox-{number}-{kind}")));
    let (outside, inside) = run.private_folders();
    let ([status, folder], [status_inside, folder_inside]) = (named(&outside.tmp), named(&inside.tmp));

    let root = &call.workspace.project.root;
    let (_, shell) =
        Language::shell().runtime(request.shell.as_deref(), |name| find_program(&run.policy, root, name))?;
    let mut code = String::new();
    if let Some(program) = &request.ripgrep {
        code += &format!("type rg >/dev/null 2>&1 || rg() (exec -a rg {} \"$@\"); ", shlex::try_quote(program)?);
    }
    code += &request.script;
    if request.follows_folder {
        code += &format!(" && pwd -P >| {}", shlex::try_quote(&folder_inside.to_string_lossy())?);
    }
    let mut arguments = ["/bin/sh", "-c", OUTER_SCRIPT, "sh"].map(OsString::from).to_vec();
    arguments.extend([status_inside.into(), shell.into(), "-c".into(), code.into()]);
    // Clients set this so that git waits for no editor.
    let editor = call.workspace.host.variable("GIT_EDITOR").map(|editor| ("GIT_EDITOR".to_owned(), editor.to_owned()));
    Ok((
        ResultFiles { status, folder },
        Script { arguments, environment: editor.into_iter().collect(), ..Script::default() },
    ))
}

fn notes(finished: &Finished) -> Vec<String> {
    let has_exited = matches!(finished.end, End::Exit(Exit::Code(_) | Exit::Signal(_)));
    let status = (!has_exited).then(|| format!("ctxbox: {}", finished.status()));
    let redactor = Redactor::new(finished.secrets.clone());
    status.iter().chain(&finished.notes).map(|note| redactor.redact(note).into_owned()).collect()
}

/// Where the shell leaves its status and its working folder, in the private `/tmp`. Code can put anything there.
struct ResultFiles {
    status: PathBuf,
    folder: PathBuf,
}

impl ResultFiles {
    fn exit_code(&self) -> Option<u8> {
        String::from_utf8(line_in(&self.status)?).ok()?.parse().ok()
    }

    /// Each command has processes of its own, so a later one cannot signal what this one left running.
    fn how_to_stop(&self) -> String {
        let name = self.status.file_name().unwrap_or_default().display();
        format!("ctxbox: left running, with its output dropped. `kill` cannot reach it; `rm $TMPDIR/{name}` stops it")
    }

    fn folder(&self) -> Option<OsString> {
        line_in(&self.folder).map(OsString::from_vec)
    }
}

impl Drop for ResultFiles {
    fn drop(&mut self) {
        [&self.status, &self.folder].into_iter().for_each(|file| drop(std::fs::remove_file(file)));
    }
}

fn line_in(file: &Path) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    nofollow::open_file(file).ok()?.take(MAX_PATH_BYTES).read_to_end(&mut line).ok()?;
    (line.pop() == Some(b'\n')).then_some(line)
}

/// Passes output on as it is, unless the run holds credentials that have to be kept out of it.
struct Relay<'a, L> {
    listener: &'a mut L,
    sanitizers: Vec<(Stream, Sanitizer)>,
}

impl<'a, L: Listener> Relay<'a, L> {
    fn new(listener: &'a mut L, secrets: Vec<String>) -> Self {
        let streams = [Stream::Stdout, Stream::Stderr].into_iter().filter(|_| !secrets.is_empty());
        let sanitizers = streams.map(|stream| (stream, Sanitizer::new(Redactor::new(secrets.clone())))).collect();
        Self { listener, sanitizers }
    }

    fn output(&mut self, stream: Stream, data: &[u8]) {
        let Some((_, sanitizer)) = self.sanitizers.iter_mut().find(|(own, _)| *own == stream) else {
            return self.listener.output(stream, data);
        };
        let mut text = String::new();
        sanitizer.push(data, &mut text);
        self.listener.output(stream, text.as_bytes());
    }

    fn end(&mut self, ending: Ending) {
        for (stream, sanitizer) in &mut self.sanitizers {
            let mut text = String::new();
            sanitizer.finish(&mut text);
            self.listener.output(*stream, text.as_bytes());
        }
        self.listener.end(ending);
    }
}
