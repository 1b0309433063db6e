//! Commands on what runs did to the project.

use std::process::ExitCode;

use clap::Subcommand;

use super::{Options, print};
use crate::tools::Reply;
use crate::tools::changes::{self, View};
use ctxbox_run::changes::Asker;

#[derive(Subcommand)]
pub enum Command {
    /// List the recent runs that changed the project, or one run's paths
    #[command(after_help = "Examples:\n  ctxbox changes\n  ctxbox changes 12 --diff")]
    Changes {
        /// A run's number, as the list shows it
        run: Option<u64>,
        /// Show the changed lines, of the latest run if none is given
        #[arg(long)]
        diff: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take back what a run did to the project
    #[command(after_help = "Examples:\n  ctxbox undo\n  ctxbox undo 12\n\n\
                            The exit status is 1 if a path was left alone or could not be brought back.")]
    Undo {
        /// A run's number [default: the last one not yet taken back]
        run: Option<u64>,
        /// Also overwrite paths that have changed since the run
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let call = options.call()?;
        if let Some(root) = changes::recorded_above(&call) {
            let root = root.to_string_lossy();
            eprintln!(
                "ctxbox: this folder lies in a project with runs on record; add --project {}",
                shlex::try_quote(&root)?
            );
        }
        print(&match self {
            Self::Changes { run, diff, json: true } => {
                Reply::success(format!("{:#}", View::new(&call, run, diff)?.json()))
            }
            Self::Changes { run, diff, json: false } => Reply::success(View::new(&call, run, diff)?.text()),
            Self::Undo { run, force } => {
                changes::undo(&call, run, if force { Asker::UserWithForce } else { Asker::User })?
            }
        })
    }
}
