//! The process that runs one client's shell commands, from the first of them until the client exits.
//!
//! A client starts a new shell for each command. Running them all in one session gives them one private `/tmp` and one
//! network, so that a command finds the files and the servers that an earlier one left.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, test_kill_process};
use sha2::{Digest, Sha256};

use super::state_folder;
use super::wire::Asker;
use crate::agents::install::clients::SHARED_VARIABLES;
use crate::tools::command::CANNOT_START;
use crate::tools::shell::{self, Ending, Listener};
use crate::tools::{Call, Session, Workspaces};
use ctxbox_policy::Choice;
use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::create_private_dir;

/// Starts [`MODE`] and exits, so that the keeper is no descendant of a command that the client may kill.
pub const DETACH_MODE: &str = "__detach-shell-keeper";
/// Takes the client's process id and the socket's path, with the listening socket as its input.
pub const MODE: &str = "__shell-keeper";
const CLIENT_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// What sessions leave in the state folder is removed after this long. Hooks write a live session's record again.
const LEFTOVER_AGE: Duration = Duration::from_secs(7 * 86_400);

/// Connects to the keeper of this client and project, and starts it if there is none. It changes the working folder.
pub(super) fn connect(host: &Host, root: &Path) -> anyhow::Result<UnixStream> {
    let client = host.variable("CLAUDE_PID").filter(|_| host.variable("CLAUDE_CODE_SHELL_PREFIX").is_some());
    let client = client.map_or_else(|| std::os::unix::process::parent_id().to_string(), String::from);
    let (folder, name) = (state_folder(host), socket_name(host, root, &client));
    // A socket's path may have about 100 bytes, so it is named from its own folder.
    let entered = create_private_dir(&folder).and_then(|()| std::env::set_current_dir(&folder));
    entered.with_context(|| format!("cannot use {}, so nothing was run", folder.display()))?;
    let only_starter = File::open(".")?;
    only_starter.lock()?;
    if let Ok(socket) = UnixStream::connect(&name) {
        return Ok(socket);
    }
    remove_leftovers(&folder, &name);
    let listener = OwnedFd::from(UnixListener::bind(&name)?);
    let mut starter = Command::new(std::env::current_exe()?);
    starter.args([DETACH_MODE, &client]).arg(folder.join(&name)).current_dir(root);
    let status = starter.stdin(listener).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    ensure!(status.success(), "cannot start the process that runs commands, so nothing was run");
    Ok(UnixStream::connect(&name)?)
}

/// A keeper serves only commands that agree with it on all that chooses the policy.
fn socket_name(host: &Host, root: &Path, client: &str) -> String {
    let matters = |name: &str| name.starts_with("CTXBOX_") || name == "HOME" || SHARED_VARIABLES.contains(&name);
    let variables: Vec<_> = host.variables().filter(|(name, _)| matters(name)).collect();
    let facts = format!("{:?}", (env!("CARGO_PKG_VERSION"), client, variables));
    format!("{}.socket", hex::encode(&Sha256::digest([facts.as_bytes(), root.as_os_str().as_bytes()].concat())[..8]))
}

fn remove_leftovers(folder: &Path, dead_socket: &str) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        if entry.file_name() == dead_socket || age > Some(LEFTOVER_AGE) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

pub fn detach() -> ExitCode {
    let start = |program| Command::new(program).arg(MODE).args(std::env::args_os().skip(2)).spawn();
    if std::env::current_exe().and_then(start).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn main() -> ExitCode {
    if keep().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn keep() -> anyhow::Result<()> {
    rustix::process::setsid()?;
    let mut arguments = std::env::args_os().skip(2);
    let client = arguments.next().and_then(|id| Pid::from_raw(id.to_str()?.parse::<u32>().ok()?.try_into().ok()?));
    let (Some(client), Some(socket)) = (client, arguments.next().map(PathBuf::from)) else { bail!("bad arguments") };
    let listener = UnixListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let workspace = Workspaces::new(Host::from_env()?, Some(".".into()), Choice::default()).find(None)?;
    let call = Call::new(workspace, Session::fresh());
    let session = call.session.clone();
    std::thread::spawn(move || {
        for connection in listener.incoming() {
            let Ok(connection) = connection else {
                // Such as running out of descriptors, which time cures.
                std::thread::sleep(CLIENT_CHECK_INTERVAL);
                continue;
            };
            let call = call.clone();
            std::thread::spawn(move || serve(&call, Asker(connection)));
        }
    });
    while test_kill_process(client) != Err(rustix::io::Errno::SRCH) {
        std::thread::sleep(CLIENT_CHECK_INTERVAL);
    }
    fs::remove_file(socket).ok();
    session.close();
    Ok(())
}

fn serve(call: &Call, mut asker: Asker) {
    if let Err(error) = asker.request().and_then(|request| shell::run(call, &request, &mut asker)) {
        asker.end(Ending { exit_code: CANNOT_START, notes: vec![format!("ctxbox: {error:#}")], folder: None });
    }
}
