//! How a run ended, in the reply's words.

use std::time::Duration;

use nix::sys::signal::Signal;

use ctxbox_policy::{Limits, Refusal};
use ctxbox_sandbox::{Exit, Limit};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum End {
    Exit(Exit),
    TimedOut(Duration),
    OutputLimit,
    Limit(Limit),
    /// The sandbox could no longer keep one of its promises.
    Unguarded(String),
    Stopped,
}

impl End {
    pub fn is_success(&self) -> bool {
        *self == Self::Exit(Exit::Code(0))
    }
}

pub struct Finished {
    pub end: End,
    pub limits: Limits,
    /// The `sandbox:` and `changed:` lines, and any word of a quarantine.
    pub notes: Vec<String>,
    /// Those that may have changed the outcome.
    pub refusals: Vec<Refusal>,
    /// Those of the kind that programs shrug off, which no reply mentions.
    pub routine_refusals: Vec<Refusal>,
    /// How many connections the proxy made, by `host:port`.
    pub hosts_reached: std::collections::BTreeMap<String, u64>,
    /// Of stdout and of stderr.
    pub bytes: [u64; 2],
    pub duration: Duration,
    /// The values that the run was granted.
    pub secrets: Vec<String>,
    /// What it changed in the project, if anything.
    pub changes: Option<crate::changes::Record>,
}

impl Finished {
    pub fn status(&self) -> String {
        let limits = &self.limits;
        let scratch =
            || format!("killed at the scratch space and file size limit (limits.scratch_mb = {})", limits.scratch_mb);
        let seconds = |limit: u32| Duration::from_secs(limit.into());
        match &self.end {
            End::Exit(Exit::Code(code)) => format!("exit {code}"),
            End::Exit(Exit::Signal(libc::SIGXFSZ)) | End::Limit(Limit::Scratch) => scratch(),
            End::Exit(Exit::Signal(number)) => {
                format!(
                    "killed by {}",
                    Signal::try_from(*number).map_or(format!("signal {number}"), |name| name.to_string())
                )
            }
            End::Exit(Exit::NotStarted { cause, .. }) => cause.to_string(),
            End::TimedOut(after) if *after == seconds(limits.timeout_s) => format!(
                "timed out at the wall time limit (limits.timeout_s = {}); a background job may run longer",
                limits.timeout_s
            ),
            End::TimedOut(after) if *after == seconds(limits.job_timeout_s) => {
                format!("timed out at the wall time limit (limits.job_timeout_s = {})", limits.job_timeout_s)
            }
            End::TimedOut(after) => format!("timed out after {} ms (timeout)", after.as_millis()),
            End::Limit(Limit::Time) => "timed out".into(),
            End::OutputLimit => format!("killed at the output limit (limits.output_mb = {})", limits.output_mb),
            End::Limit(Limit::Memory) => {
                format!("killed at the memory limit (limits.memory_mb = {})", limits.memory_mb)
            }
            End::Limit(Limit::Processes) => {
                format!("killed at the process limit (limits.processes = {})", limits.processes)
            }
            End::Unguarded(why) => format!("killed: {why}"),
            End::Stopped => "stopped".into(),
        }
    }

    /// As a shell would report it, with timeout(1)'s 124.
    pub fn exit_code(&self) -> u8 {
        match &self.end {
            End::Exit(Exit::Code(code)) => *code as u8,
            End::Exit(Exit::Signal(number)) => (128 + number) as u8,
            End::Exit(Exit::NotStarted { not_found, .. }) => 126 + u8::from(*not_found),
            End::TimedOut(_) => 124,
            _ => 128 + Signal::SIGKILL as u8,
        }
    }
}
