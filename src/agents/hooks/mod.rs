//! `ctxbox hook CLIENT EVENT`: one process for each event of an agent client.
//!
//! [`payload`] reads the client's JSON as a neutral event and [`answer`] spells the reply; nothing between them knows
//! a client's format. In order: [`rules`] refuses what the user denied, [`shorten`] swaps a large result for its
//! digest, [`redirect`] turns away what could not be shortened afterwards, and [`memory`] keeps the session's state.
//!
//! A hook never approves a call and never changes one. If it fails, the call goes ahead with a notice, unless a deny
//! rule went unchecked.

mod answer;
mod memory;
mod payload;
mod redirect;
mod rules;
mod shorten;
mod status_line;

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
pub use status_line::status_line;

use self::answer::Answer;
use self::payload::Event;
use crate::agents::install::clients::{Client, Moment};
use crate::agents::install::confine;
use crate::agents::session::{Action, Status};
use crate::agents::shell::claude;
use crate::knowledge::store::{Store, StoreError};
use crate::tools::{Call, Session, Workspace};
use ctxbox_policy::Policy;
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_sandbox::paths::real_path;

const MAX_INPUT_BYTES: u64 = 256 << 20;

/// One event, with the project and policy that it belongs to.
struct Hook<'a> {
    event: &'a Event,
    call: Call,
    policy: Arc<Policy>,
    cwd: PathBuf,
}

pub fn main(client: &str, event: &str) -> ExitCode {
    // Read first in any case: a client may count a closed pipe as a failure.
    let payload = read_payload();
    let spoken = match Client::named(client).map(|client| (client, client.event(event))) {
        Ok((client, Some((name, moment)))) => {
            let (payload, problem) =
                payload.map_or_else(|problem| (Value::Null, Some(problem)), |payload| (payload, None));
            let event = Event::new(client, moment, payload);
            respond(&event, problem).spell(event.client.dialect, name)
        }
        // Settings written for context-mode name events that ctxbox has no use for.
        Ok((_, None)) => answer::Spoken::default(),
        Err(unknown) => answer::Spoken { stderr: format!("ctxbox: {unknown}"), ..Default::default() },
    };
    // Nobody is left to tell if the client has gone.
    if !spoken.stdout.is_empty() {
        writeln!(std::io::stdout(), "{}", spoken.stdout).ok();
    }
    if !spoken.stderr.is_empty() {
        writeln!(std::io::stderr(), "{}", spoken.stderr).ok();
    }
    ExitCode::from(spoken.status)
}

fn read_payload() -> anyhow::Result<Value> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_INPUT_BYTES, "its input is larger than {} MiB", MAX_INPUT_BYTES >> 20);
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_lone_surrogates(text)));
    let payload: Value = parsed.context("its input is not JSON")?;
    ensure!(payload.is_object(), "its input is not a JSON object");
    Ok(payload)
}

/// A JavaScript client that cuts text inside an emoji sends half of it, which serde_json refuses.
fn without_lone_surrogates(json: &str) -> String {
    let escapes = regex::Regex::new(
        r"\\\\|\\u(?i-u:d[89ab][0-9a-f]{2})\\u(?i-u:d[c-f][0-9a-f]{2})|(\\u(?i-u:d[89a-f][0-9a-f]{2}))",
    );
    let mend = |escape: &regex::Captures| escape.get(1).map_or(&escape[0], |_| r"\ufffd").to_owned();
    escapes.expect("the pattern is tested").replace_all(json, mend).into_owned()
}

fn respond(event: &Event, unreadable: Option<anyhow::Error>) -> Answer {
    let action = event.action();
    let implied = event.implied_command(&action);
    let acts = || [&action].into_iter().chain(&implied);
    let is_ruled = event.moment == Moment::BeforeTool && (unreadable.is_some() || acts().any(rules::apply_to));
    let unchecked =
        |error| Answer::Deny(format!("{}, as it could not check your deny rules: {error:#}", rules::REFUSED));
    let skipped = |error| Answer::Notice(format!("ctxbox skipped a hook: {error:#}"));
    let hook = match guarded(|| Hook::open(event)) {
        Ok(hook) => hook,
        Err(error) if is_ruled => return unchecked(error),
        Err(error) => return skipped(error),
    };
    let checks_rules = is_ruled && hook.policy.hooks.deny_rules && hook.policy.has_deny_rules();
    if let Some(error) = unreadable {
        return if checks_rules { unchecked(error) } else { skipped(error) };
    }
    match guarded(|| Ok(acts().filter(|_| checks_rules).find_map(|act| rules::refusal(&hook, act)))) {
        Ok(Some(reason)) => Answer::Deny(reason),
        Ok(None) => guarded(|| hook.run(&action)).unwrap_or_else(skipped),
        Err(error) => unchecked(error),
    }
}

/// Clients disagree on what a crashed hook means, so a panic becomes an error like any other.
fn guarded<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("an internal error")))
}

impl<'a> Hook<'a> {
    fn open(event: &'a Event) -> anyhow::Result<Self> {
        let host = Host::from_env()?;
        let cwd = event.cwd().filter(|cwd| cwd.is_dir());
        let project = Project::find(&host, Project::pinned(&host, None).or(event.root()), cwd)?;
        let cwd = cwd.unwrap_or(&project.root).to_owned();
        let workspace = Workspace::new(Arc::new(host), project);
        Ok(Self {
            event,
            policy: workspace.policy()?,
            call: Call::new(workspace, Session::named(event.session())),
            cwd,
        })
    }

    fn run(&self, action: &Action) -> anyhow::Result<Answer> {
        let (host, root) = (&self.call.workspace.host, &self.call.workspace.project.root);
        if self.event.moment == Moment::BeforeTool
            && matches!(action, Action::Shell(_))
            && let Some(wrapper) = confine::missing_wrapper(host, self.event.client, root)
        {
            let advice = "The user can mend it with `ctxbox upgrade`";
            return Ok(Answer::Deny(format!(
                "{}: the confined shell {wrapper} cannot start. {advice}.",
                rules::REFUSED
            )));
        }
        if matches!(self.event.moment, Moment::Start | Moment::Prompt | Moment::BeforeTool) {
            claude::remember_project(host, self.session(), root)?;
        }
        match self.event.moment {
            _ if self.event.is_tail_call() => Ok(shorten::tidy_after_tail_call(self, action)),
            Moment::Start => memory::start(self),
            Moment::Prompt => memory::prompt(self),
            Moment::Compacting => memory::compacting(self),
            Moment::SubagentDone => memory::subagent_done(self),
            Moment::End => memory::end(self),
            Moment::BeforeTool => {
                memory::before_tool(self, action)?;
                Ok(redirect::advice(self, action)?.map_or(Answer::Pass, Answer::Deny))
            }
            Moment::AfterTool | Moment::ToolFailed => {
                let mut outcome = self.event.outcome(action);
                // Some clients report a call that we turned away as one that failed.
                let is_our_answer =
                    [rules::REFUSED, redirect::REDIRECTED].iter().any(|start| outcome.text.starts_with(start));
                if is_our_answer && outcome.status != Status::Success {
                    return Ok(Answer::Pass);
                }
                let answer = if rules::shows_hidden_file(self, action) {
                    (outcome.text, outcome.stderr) = Default::default();
                    Answer::Pass
                } else {
                    shorten::result(self, action, &mut outcome)?
                };
                memory::after_tool(self, action, &outcome, answer)
            }
        }
    }

    fn store(&self) -> Result<&Store, StoreError> {
        self.call.workspace.store()
    }

    fn session(&self) -> &str {
        &self.call.session.id
    }

    /// A path as a tool or a command spells it, after a `cd` to `folder`.
    fn absolute(&self, folder: &str, path: &Path) -> PathBuf {
        let host = &self.call.workspace.host;
        host.expand(&path.to_string_lossy(), &host.expand(folder, &self.cwd))
    }

    fn real(&self, folder: &str, path: &Path) -> PathBuf {
        real_path(&self.absolute(folder, path))
    }
}
