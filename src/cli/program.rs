//! Commands about this program itself.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Options, print};
use crate::tools::{Reply, upgrade};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say how to upgrade this copy, and repair its entries in agent clients; uses no network
    Upgrade {
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// context-mode's flag. Every client is repaired, whichever is named.
        #[arg(long, hide = true, value_name = "CLIENT")]
        platform: Option<String>,
    },
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  \
        ctxbox completions bash > ~/.local/share/bash-completion/completions/ctxbox\n  \
        ctxbox completions fish > ~/.config/fish/completions/ctxbox.fish")]
    Completions { shell: Shell },
    /// Print the manual page
    #[command(after_help = "Examples:\n  ctxbox man | man -l -\n  ctxbox man --output ~/.local/share/man/man1")]
    Man {
        /// Write a page for each command into this folder instead
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

impl Command {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut text = Vec::new();
        match self {
            Self::Upgrade { dry_run, .. } => return print(&upgrade::run(&options.call()?, dry_run)?),
            Self::Completions { shell } => clap_complete::generate(shell, &mut Cli::command(), "ctxbox", &mut text),
            Self::Man { output: None } => {
                clap_mangen::Man::new(Cli::command().disable_help_subcommand(true)).render(&mut text)?;
            }
            Self::Man { output: Some(folder) } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write the pages in {}", folder.display()))?,
        }
        print(&Reply::success(String::from_utf8(text)?))
    }
}
