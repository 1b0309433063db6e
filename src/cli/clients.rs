//! Commands for agent clients.

use std::path::Path;
use std::process::ExitCode;

use super::{Options, print};
use crate::agents::hooks;
use crate::agents::install::clients::Client;
use crate::agents::install::{self, Flags, Scope};
use crate::tools::{Reply, grants};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register the server, hooks and rules with an agent client: for you, or with --project for one project
    Install {
        /// Such as claude-code or codex; leave it out to list the clients found
        client: Option<String>,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Also run the client's own shell tool in the sandbox: for claude-code, opencode and pi
        #[arg(long)]
        confine_shell: bool,
    },
    /// Undo `install`
    Uninstall {
        #[arg(required_unless_present = "project")]
        client: Option<String>,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Answer one of a client's hook events, given as JSON on standard input
    Hook { client: String, event: String },
    /// Print one line of savings for a client's status bar
    Statusline,
}

impl Command {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let is_install = matches!(self, Self::Install { .. });
        let (client, flags) = match self {
            Self::Hook { client, event } => return Ok(hooks::main(&client, &event)),
            Self::Statusline => {
                return print(&Reply::success(hooks::status_line(&*options.workspaces(options.choice())?)));
            }
            Self::Install { client, dry_run, confine_shell } => (client, Flags { dry_run, confine_shell }),
            Self::Uninstall { client, dry_run } => (client, Flags { dry_run, ..Flags::default() }),
        };
        let host = Host::from_env()?;
        let (client, root) = match (client, options.project.as_deref().and_then(Path::to_str)) {
            // In `install --project codex` the flag has taken the client for its optional folder.
            (None, Some(word)) if Client::named(word).is_ok() => (Some(word.to_owned()), Some(Path::new("."))),
            (client, _) => (client, options.project.as_deref()),
        };
        let project = Project::find(&host, root, None)?;
        let scope = if options.project.is_some() { Scope::Project(&project.root) } else { Scope::User };
        let lines = match client {
            Some(client) if is_install => {
                let dry_run = flags.dry_run;
                let mut lines = install::install(&host, &project, Client::named(&client)?, scope, flags)?;
                let policy = grants::first_policy(&host, dry_run);
                let policy = policy.map(|written| written.or_else(|| grants::advice_on_preset(&host)));
                lines.extend(policy.unwrap_or_else(|error| Some(format!("warning: no policy was written: {error:#}"))));
                lines
            }
            Some(client) => install::uninstall(&host, Client::named(&client)?, scope, flags.dry_run)?,
            None if flags.confine_shell => anyhow::bail!("name the client whose shell to confine"),
            None if is_install => install::list(&host, &project)?,
            None => anyhow::bail!("name the client to uninstall from; `ctxbox install` lists them"),
        };
        print(&Reply::success(lines.join("\n")))
    }
}
