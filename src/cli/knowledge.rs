//! Commands on the store.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{Options, print};
use crate::tools::{Call, Reply, index, insight, purge, read, search, stats, upkeep};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a file or folder so that it can be searched
    #[command(after_help = "Example:\n  ctxbox index docs --ext md,rst --exclude 'drafts/**'")]
    Index(Index),
    /// Search stored output, files and pages
    #[command(after_help = "Example:\n  ctxbox search how do I uninstall --source docs")]
    Search(Search),
    /// Print a stored source or its matching lines, or list the sources
    #[command(
        after_help = "Examples:\n  ctxbox read execute:shell:12 --lines 120-180\n  ctxbox read docs --pattern '(?i)timeout'"
    )]
    Read(Read),
    /// Show calls and bytes returned and withheld
    Stats {
        /// Also show one session
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete what is stored for the project, a session or a source
    #[command(after_help = "Example:\n  ctxbox purge --source execute:shell:12 --yes")]
    Purge {
        /// Only this session
        #[arg(long, value_name = "ID", alias = "session-id", conflicts_with = "source")]
        session: Option<String>,
        /// Only the source with this label, or else those whose labels contain it
        #[arg(long, value_name = "LABEL")]
        source: Option<String>,
        /// Really delete
        #[arg(long, short, visible_alias = "confirm")]
        yes: bool,
    },
    /// Write a local HTML page of savings, sources, runs and refusals
    Insight {
        /// Where to write it [default: the project's data folder]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Index {
    path: PathBuf,
    /// The label, or for a folder what its files' labels start with [default: the path]
    #[arg(long, value_name = "LABEL")]
    source: Option<String>,
    /// How many folders deep to go
    #[arg(long, value_name = "N", default_value_t = index::Filters::default().max_depth)]
    max_depth: u64,
    /// How many files to store
    #[arg(long, value_name = "N", default_value_t = index::Filters::default().max_files)]
    max_files: u64,
    /// Only files with these extensions, separated by commas
    #[arg(long = "ext", visible_alias = "extensions", value_name = "LIST")]
    extensions: Vec<String>,
    /// Only files that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Not files or folders that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Also store what git ignores
    #[arg(long)]
    no_gitignore: bool,
    /// Follow links, as far as the policy allows
    #[arg(long)]
    follow_symlinks: bool,
}

#[derive(Args)]
pub struct Search {
    #[arg(required = true)]
    words: Vec<String>,
    /// Only the source with this label, or else those whose labels contain it
    #[arg(long, value_name = "LABEL")]
    source: Option<String>,
    /// How many hits to show, up to 100 [default: as many as are good]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Only passages with code, or only those without
    #[arg(long = "type", value_name = "TYPE")]
    content: Option<Content>,
    /// The order of the hits
    #[arg(long, default_value = "relevance")]
    sort: Sort,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, PartialEq, ValueEnum)]
enum Content {
    Code,
    Prose,
}

#[derive(Clone, PartialEq, ValueEnum)]
enum Sort {
    Relevance,
    Timeline,
}

#[derive(Args)]
pub struct Read {
    /// A label, or part of one
    #[arg(value_name = "SOURCE")]
    label: Option<String>,
    /// The same as SOURCE
    #[arg(long, value_name = "LABEL", conflicts_with = "label")]
    source: Option<String>,
    /// Such as 120-180, 120- or -20 (the last 20)
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true)]
    lines: Option<read::LineRange>,
    /// Count and print the lines that match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// List the sources as JSON
    #[arg(long, conflicts_with_all = ["lines", "pattern"])]
    json: bool,
}

impl Command {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let call = options.call()?;
        let tidy = |reply: &Reply| upkeep::before_exit(&call, reply);
        let reply = match self {
            Self::Index(arguments) => with_progress("Indexing", |bar| arguments.run(&call, bar)),
            Self::Search(arguments) => with_progress("Searching", |_| arguments.run(&call).inspect(tidy)),
            Self::Read(arguments) => arguments.run(&call).inspect(tidy),
            Self::Insight { output } => insight::run(&call, output.as_deref()),
            Self::Stats { session, json: true } => json(&stats::report(&call, session.as_slice())?),
            Self::Stats { session, .. } => Ok(Reply::success(stats::report(&call, session.as_slice())?.render())),
            Self::Purge { session, source, yes } => {
                let request = purge::Request { confirm: yes, scope: None, session, source };
                let reply = with_progress("Purging", |_| purge::run(&call, request))?;
                Ok(if yes { reply } else { Reply::failure(format!("{} Add --yes.", reply.text)) })
            }
        };
        print(&reply?)
    }
}

impl Index {
    fn run(self, call: &Call, bar: &ProgressBar) -> anyhow::Result<Reply> {
        let Self { path, source, max_depth, max_files, extensions, include, exclude, no_gitignore, follow_symlinks } =
            self;
        let respect_gitignore = !no_gitignore;
        let filters =
            index::Filters { include, exclude, extensions, max_depth, max_files, respect_gitignore, follow_symlinks };
        let reply = index::run(
            call,
            index::Request { content: None, path: Some(std::path::absolute(path)?), source, filters, is_served: false },
        )?;
        bar.set_style(ProgressStyle::with_template("{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}")?);
        upkeep::finish(call, |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        })?;
        Ok(reply)
    }
}

impl Search {
    fn run(self, call: &Call) -> anyhow::Result<Reply> {
        let request = search::Request {
            queries: vec![self.words.join(" ")],
            limit: self.limit.map(|limit| limit.min(search::MOST_HITS) as usize),
            source: self.source,
            has_code: self.content.map(|content| content == Content::Code),
            sort: if self.sort == Sort::Timeline { search::Sort::Timeline } else { search::Sort::Relevance },
            project: None,
        };
        if self.json { json(&search::find(call, &request)?.answers.first()) } else { search::run(call, request) }
    }
}

impl Read {
    fn run(self, call: &Call) -> anyhow::Result<Reply> {
        let source = self.label.or(self.source);
        if self.json {
            return json(&read::list(call, source.as_deref())?);
        }
        read::run(call, read::Request { source, lines: self.lines, pattern: self.pattern, whole: true })
    }
}

fn json(value: &impl Serialize) -> anyhow::Result<Reply> {
    Ok(Reply::success(serde_json::to_string_pretty(value)?))
}

/// Shows on standard error, and only if that is a terminal.
fn with_progress(
    message: &'static str,
    work: impl FnOnce(&ProgressBar) -> anyhow::Result<Reply>,
) -> anyhow::Result<Reply> {
    let bar = ProgressBar::new_spinner().with_message(message);
    bar.enable_steady_tick(Duration::from_millis(120));
    let reply = work(&bar);
    bar.finish_and_clear();
    reply
}
