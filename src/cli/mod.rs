//! The command line: parse, call the engine, print.

mod changes;
mod clients;
mod knowledge;
mod program;
mod sandbox;
mod serve;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};

use crate::tools::{Call, Reply, Session, Workspaces};
use ctxbox_policy::Choice;
use ctxbox_policy::host::Host;

const EXAMPLES: &str = "\
Examples:
  ctxbox install claude-code                Register the server and hooks with an agent client
  ctxbox doctor                             Test the sandbox on this machine
  ctxbox run --digest -- cargo test         Run a command confined, and print what matters
  ctxbox run --policy strict --write dist -- make
                                            Let a build write one folder and reach no host
  ctxbox undo                               Take back what the last run did to the project
  ctxbox search connection refused          Search the stored output
  ctxbox allow host example.com             Let code in this project reach a host
  ctxbox policy why ~/.ssh                  Name the rule that decides a path or host

With no command, ctxbox serves MCP on standard input and output.";

/// Runs an agent's code in a kernel sandbox and returns only what matters.
#[derive(Parser)]
#[command(name = "ctxbox", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
}

/// The flags that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// The project's root [default: the working folder]
    #[arg(long, global = true, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    project: Option<PathBuf>,
    /// A preset (default, recommended or strict), or a policy file to use in place of yours
    #[arg(long, global = true, value_name = "NAME|FILE")]
    policy: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP on standard input and output (the default), or over HTTP
    #[command(after_help = "Examples:\n  ctxbox serve --project ~/code/app\n  \
                            ctxbox serve --http 127.0.0.1:8080 --token-file ~/.config/ctxbox/token")]
    Serve(serve::Serve),
    #[command(flatten)]
    Sandbox(sandbox::Command),
    #[command(flatten)]
    Changes(changes::Command),
    #[command(flatten)]
    Knowledge(knowledge::Command),
    #[command(flatten)]
    Clients(clients::Command),
    #[command(flatten)]
    Program(program::Command),
}

impl Options {
    fn choice(&self) -> Choice {
        Choice { policy: self.policy.clone(), ..Choice::default() }
    }

    fn workspaces(&self, choice: Choice) -> anyhow::Result<Arc<Workspaces>> {
        Ok(Workspaces::new(Host::from_env()?, self.project.clone(), choice))
    }

    fn call(&self) -> anyhow::Result<Call> {
        self.call_with(self.choice())
    }

    fn call_with(&self, choice: Choice) -> anyhow::Result<Call> {
        Ok(Call::new(self.workspaces(choice)?.find(None)?, Session::fresh()))
    }
}

pub fn main() -> ExitCode {
    let Cli { options, command } = Cli::parse();
    let command = command.unwrap_or_else(|| Command::Serve(serve::Serve::default()));
    start_log(&command);
    let done = match command {
        Command::Serve(command) => command.run(&options),
        Command::Program(command) => command.run(&options),
        Command::Sandbox(command) => command.run(&options),
        Command::Changes(command) => command.run(&options),
        Command::Knowledge(command) => command.run(&options),
        Command::Clients(command) => command.run(&options),
    };
    done.inspect_err(complain).unwrap_or(ExitCode::FAILURE)
}

/// A server logs its warnings. The other commands keep stderr for the user, unless asked for more.
fn start_log(command: &Command) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let level = match command {
        _ if is_set("CTXBOX_DEBUG") || is_set("CONTEXT_MODE_DEBUG") => tracing::Level::DEBUG,
        Command::Serve(_) => tracing::Level::WARN,
        _ => return,
    };
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).init();
}

fn complain(error: &anyhow::Error) {
    eprintln!("ctxbox: {error:#}");
}

/// Prints a reply as a command's result. A reader that has gone away, such as `head`, is no error.
fn print(reply: &Reply) -> anyhow::Result<ExitCode> {
    let ending = if reply.text.is_empty() || reply.text.ends_with('\n') { "" } else { "\n" };
    match write!(std::io::stdout(), "{}{ending}", reply.text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if reply.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS }),
    }
}
