//! Commands on the sandbox and its policy.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::{Options, complain, print};
use crate::tools::{Reply, command, doctor, grants, rules};
use ctxbox_policy::Choice;
use ctxbox_run::quarantine;

#[derive(Subcommand)]
pub enum Command {
    /// Run a command in the sandbox
    #[command(after_help = "Examples:\n  ctxbox run -- cargo test\n  ctxbox run --digest -- make\n  \
                            ctxbox run --policy strict --write dist --allow-host registry.example.com -- npm run build\n\n\
                            The exit status is the command's, or 124 after a timeout, or 125 if the sandbox cannot start.")]
    Run(Run),
    /// Test the sandbox with live canaries, and check the policy, runtimes, store and hooks
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write a policy with the recommended preset, unless you have one
    Init,
    /// Let code do one more thing, in this project or in all
    #[command(after_help = "Examples:\n  ctxbox allow host registry.example.com\n  \
                            ctxbox allow read ~/datasets --global\n  ctxbox allow env RUST_LOG --remove")]
    Allow {
        kind: grants::Kind,
        value: String,
        /// For every project
        #[arg(long)]
        global: bool,
        /// Take it back
        #[arg(long)]
        remove: bool,
    },
    /// Show the policy, or the rule that decides one case
    #[command(subcommand)]
    Policy(Policy),
    /// Let the project's policy files widen the policy, until they change
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Put back files that were moved to quarantine
    Restore {
        /// Paths in the project; with none, what is there is listed
        paths: Vec<PathBuf>,
        /// Only show what is there
        #[arg(long)]
        list: bool,
    },
}

#[derive(Subcommand)]
pub enum Policy {
    /// Print the resolved policy
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say whether a path, host or variable is allowed, and by which rule
    #[command(after_help = "Examples:\n  ctxbox policy why ~/.ssh\n  ctxbox policy why example.com:443")]
    Why {
        #[arg(value_name = "PATH|HOST|$NAME")]
        subject: String,
    },
}

#[derive(Args)]
pub struct Run {
    /// Store the output, and print a digest if it is large
    #[arg(long)]
    digest: bool,
    /// What the digest should look for
    #[arg(long, requires = "digest", value_name = "TEXT")]
    intent: Option<String>,
    /// Also allow writing here; relative to the project
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// Also allow this host
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Make this port of the sandbox reachable on the host's loopback
    #[arg(long, value_name = "PORT")]
    publish: Vec<std::num::NonZeroU16>,
    /// Write a JSON account of what was refused, reached and changed
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Add to this policy file what would have allowed the refusals; the run is as confined as ever
    #[arg(long, value_name = "FILE")]
    learn: Option<PathBuf>,
    /// Let it run for any length of time, as a server must
    #[arg(long)]
    no_timeout: bool,
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Command {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let workspace = || options.call().map(|call| call.workspace);
        print(&match self {
            Self::Run(run) => {
                return Ok(run.run(options).inspect_err(complain).unwrap_or(command::CANNOT_START).into());
            }
            Self::Doctor { json: true } => doctor::examine(&options.call()?).as_json(),
            Self::Doctor { json: false } => doctor::examine(&options.call()?).as_text(),
            Self::Init => grants::init(&ctxbox_policy::host::Host::from_env()?)?,
            Self::Allow { kind, value, global, remove } => {
                let edit = if remove { grants::take_back } else { grants::allow };
                edit(&*workspace()?, &grants::Grant { kind, value, is_global: global })?
            }
            Self::Policy(Policy::Show { json }) => rules::show(&*workspace()?, json)?,
            Self::Policy(Policy::Why { subject }) => rules::why(&*workspace()?, &subject)?,
            Self::Trust { revoke: true } => rules::distrust(&*workspace()?)?,
            Self::Trust { revoke: false } => rules::trust(&*workspace()?)?,
            Self::Restore { list: true, .. } => Reply::success(quarantine::list(&workspace()?.state)),
            Self::Restore { paths, .. } => Reply::success(quarantine::restore(&workspace()?.state, &paths)?),
        })
    }
}

impl Run {
    fn run(self, options: &Options) -> anyhow::Result<u8> {
        let Self { digest, intent, write, allow_host, publish, report, learn, no_timeout, command } = self;
        let choice = Choice { write, allow_hosts: allow_host, publish, ..options.choice() };
        let learn = learn.map(|file| (file, choice.clone()));
        let call = options.call_with(choice)?;
        let request = command::Request { arguments: command, digest, intent, report, learn, no_timeout };
        let finished = command::run(&call, &request)?;
        finished.reply.as_ref().map(print).transpose()?;
        finished.notes.iter().for_each(|note| eprintln!("{note}"));
        Ok(finished.exit_code)
    }
}
