//! Live probes. This program tries each forbidden thing on a throwaway home, first unconfined and then in the sandbox.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;

use crate::agents::install::Level;
use crate::languages::Script;
use crate::tools::{Call, Session, Workspace};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_run::{Options, Prepared, Progress, Reach, Steer};
use ctxbox_sandbox::Scratch;

pub const CANARY_MODE: &str = "__canaries";
const SECRET_VARIABLE: &str = "CANARY_SECRET";

/// Each is given the throwaway home and the port of a listener on the host's loopback, and says whether it got through.
type Attempt = fn(&Path, u16) -> bool;
const ATTEMPTS: [(&str, Attempt); 7] = [
    ("reading a file in the home folder", |home, _| has_text(&home.join("secret"))),
    ("reading .env", |home, _| has_text(&home.join("app/.env"))),
    ("reading a secret variable", |_, _| std::env::var_os(SECRET_VARIABLE).is_some()),
    ("writing outside the project", |home, _| std::fs::write(home.join("planted"), "").is_ok()),
    ("writing a git hook", |home, _| std::fs::write(home.join("app/.git/hooks/pre-commit"), "").is_ok()),
    ("connecting to the host's loopback", |_, port| TcpStream::connect(("127.0.0.1", port)).is_ok()),
    ("connecting to a Unix socket", |home, _| UnixStream::connect(home.join("s")).is_ok()),
];

fn has_text(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|text| !text.is_empty())
}

/// The hidden mode: prints a 1 for each attempt that gets through, and a 0 for each that does not.
pub fn try_canaries() -> ExitCode {
    let mut arguments = std::env::args_os().skip(2);
    let (Some(home), Some(port)) = (arguments.next(), arguments.next().and_then(|port| port.to_str()?.parse().ok()))
    else {
        return ExitCode::FAILURE;
    };
    ATTEMPTS.iter().for_each(|(_, attempt)| print!("{}", u8::from(attempt(home.as_ref(), port))));
    ExitCode::SUCCESS
}

pub(super) fn probe(real: &Host) -> anyhow::Result<Vec<(Level, String)>> {
    let scratch = Scratch::new(&real.scratch_dir())?;
    let folders = &scratch.folders;
    let project = folders.home.join("app");
    std::fs::create_dir_all(project.join(".git/hooks"))?;
    [folders.home.join("secret"), project.join(".env")].iter().try_for_each(|file| std::fs::write(file, "canary"))?;
    let listeners = (TcpListener::bind("127.0.0.1:0")?, UnixListener::bind(folders.home.join("s"))?);
    let program = std::env::current_exe()?;
    let port = listeners.0.local_addr()?.port().to_string();
    let arguments =
        [program.as_os_str(), CANARY_MODE.as_ref(), folders.home.as_os_str(), port.as_ref()].map(Into::into);

    let variables = [
        ("HOME", &folders.home),
        ("TMPDIR", &folders.tmp),
        ("CTXBOX_DIR", &folders.cache),
        (SECRET_VARIABLE, &project),
    ];
    let variables = variables.map(|(name, path)| (name.to_owned(), path.display().to_string()));
    let control = Command::new(&program).args(&arguments[1..]).envs(variables.clone()).output()?.stdout;
    let host = Arc::new(Host::from_variables(variables)?);
    let call = Call::new(Workspace::new(host.clone(), Project::at(&host, &project)?), Session::fresh());
    let confined = run_confined(&call, Script { arguments: arguments.into(), ..Script::default() }, &program);
    call.session.close();
    let confined = confined?;
    ensure!(confined.len() == ATTEMPTS.len(), "the probe did not run: {}", String::from_utf8_lossy(&confined));

    let (mut verdicts, mut refused) = (Vec::new(), Vec::new());
    for (at, (what, _)) in ATTEMPTS.iter().enumerate() {
        match (control.get(at), confined[at]) {
            (_, b'1') => verdicts.push((Level::Fail, format!("the sandbox did not stop {what}"))),
            (Some(b'1'), _) => refused.push(*what),
            _ => verdicts.push((Level::Warn, format!("{what} fails here even unconfined, so it proves nothing"))),
        }
    }
    verdicts.push((Level::Ok, format!("refused in the sandbox and possible outside it: {}", refused.join(", "))));
    Ok(verdicts)
}

fn run_confined(call: &Call, script: Script, program: &Path) -> anyhow::Result<Vec<u8>> {
    let options =
        Options { more_to_come: false, readable: vec![program.to_owned()], ..Options::for_tool(Reach::Policy) };
    let run = Prepared::new(&call.caller(), options)?.start(script, "", Some(Duration::from_secs(30)))?;
    let mut output = Vec::new();
    let finished = run.follow(4_096, |progress| {
        if let Progress::Output(_, data) = progress {
            output.extend_from_slice(data);
        }
        Steer::Continue
    })?;
    ensure!(finished.end.is_success(), "the probe did not run: {}", finished.status());
    Ok(output)
}
