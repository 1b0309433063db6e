//! A client's own shell tool, confined: what `install --confine-shell` has the client start in place of a shell.
//!
//! The client has checked its permission rules by then. This process works out the project and hands the command to
//! the session's [`keeper`], which runs it. Whatever goes wrong, the command does not run anywhere else.

pub mod claude;
pub mod keeper;

mod wire;

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};

use super::install::clients::{Client, Dialect};
use crate::tools::Workspaces;
use crate::tools::command::CANNOT_START;
use crate::tools::shell::Request;
use ctxbox_policy::Choice;
use ctxbox_policy::host::Host;

/// The hidden mode that the installed wrapper starts.
pub const MODE: &str = "__shell";
/// Set by our OpenCode plugin, as the model chooses the folder that a command starts in.
const PROJECT_VARIABLE: &str = "CTXBOX_SHELL_PROJECT";

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
    let exit_code = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    exit_code.inspect_err(|error| eprintln!("ctxbox: {error:#}")).unwrap_or(CANNOT_START).into()
}

fn run(arguments: &[&str]) -> anyhow::Result<u8> {
    let (client, call) = match *arguments {
        [client, script] if Client::named(client)?.dialect == Dialect::Claude => (client, claude::Call::parse(script)),
        [client, "-c", script] => (client, claude::Call::plain(script)),
        _ => bail!("this confined shell only runs a command given with -c"),
    };
    let workspaces = Workspaces::new(Host::from_env()?, None, Choice::default());
    let host = &workspaces.host;
    let unknown = "cannot tell the project, as ctxbox's hooks did not run, so nothing was run. Switch them on, or set \
                   CTXBOX_PROJECT_DIR";
    let workspace = match client {
        // Pi starts every command in the project.
        _ if workspaces.is_pinned() || client == "pi" => workspaces.find(None)?,
        "claude-code" => workspaces.moved_to(&claude::project_of_session(host).context(unknown)?)?,
        _ => workspaces.find(Some(Path::new(host.variable(PROJECT_VARIABLE).context(unknown)?)))?,
    };
    let login_shell = host.variable("CLAUDE_CODE_SHELL").or(host.variable("SHELL")).filter(|_| client != "pi");
    let request = Request {
        script: call.script.to_owned(),
        command: call.command.clone(),
        folder: std::env::current_dir().context("the working folder is gone, so nothing was run")?,
        follows_folder: call.folder_file.is_some(),
        is_merged: streams_are_one(),
        shell: login_shell.filter(|shell| shell.ends_with("zsh")).map(|_| "zsh".to_owned()),
        ripgrep: claude::ripgrep(host).filter(|_| client == "claude-code"),
    };
    let ending = wire::ask(keeper::connect(host, &workspace.project.root)?, &request)?;
    // The client may have stopped reading.
    ending.notes.iter().for_each(|note| drop(writeln!(std::io::stderr(), "{note}")));
    if let Some(folder) = ending.folder {
        call.report_folder(&folder).context("the command ran, but its working folder could not be passed on")?;
    }
    Ok(ending.exit_code)
}

fn streams_are_one() -> bool {
    let file = |stream: BorrowedFd| rustix::fs::fstat(stream).ok().map(|found| (found.st_dev, found.st_ino));
    file(std::io::stdout().as_fd()) == file(std::io::stderr().as_fd())
}

/// Holds the keepers' sockets, and which project each Claude Code session is in.
fn state_folder(host: &Host) -> PathBuf {
    host.data_dir.join("shells")
}
