//! Runs several shell commands in one call, and answers questions about their output.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::capture::{DIGEST_LIMIT, Ending, INLINE_LIMIT};
use super::{Call, Reply, locked, script, search};
use crate::knowledge::store::{RunLabel, RunOrigin};
use crate::languages::Language;
use crate::output::{clip, one_line};
use ctxbox_run::Turn;

pub const MAX_COMMANDS: usize = 100;
/// The commands share the room of one reply, but each gets enough for its status and decisive lines.
const LEAST_ROOM: usize = 1_024;
const LABEL_BYTES: usize = 80;
const BYTES_A_QUERY: usize = 2_500;

pub struct Command {
    pub label: String,
    pub code: String,
}

pub struct Request {
    pub commands: Vec<Command>,
    pub queries: Vec<String>,
    /// For all the commands when they run in turn, and for each when they run side by side.
    pub timeout: Option<Duration>,
    pub concurrency: usize,
    pub cwd: Option<String>,
    /// Whether the queries search the whole store.
    pub search_everything: bool,
}

/// One command's part of the reply.
struct Part {
    reply: Reply,
    is_shown_whole: bool,
}

pub fn run(call: &Call, request: &Request) -> anyhow::Result<Reply> {
    let policy = call.workspace.policy()?;
    // Later commands often rely on earlier ones, so one that is denied stops them all before any has run.
    request.commands.iter().try_for_each(|command| request.script(command, None).check_commands(&policy))?;

    let began = Instant::now();
    let (pending, parts) = (Mutex::new(request.commands.iter().enumerate()), Mutex::new(BTreeMap::new()));
    let next = || locked(&pending).next();
    let work = || {
        while let Some((place, command)) = next() {
            let failed = |error| Part { reply: Reply::from(error), is_shown_whole: true };
            let part = run_one(call, request, command, began).unwrap_or_else(failed);
            locked(&parts).insert(place, part);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..request.concurrency.min(request.commands.len()) {
            scope.spawn(work);
        }
        work();
    });
    let parts = std::mem::take(&mut *locked(&parts));
    Ok(assemble(call, request, parts.into_values().collect()))
}

impl Request {
    fn script(&self, command: &Command, timeout: Option<Duration>) -> script::Request {
        let (code, cwd) = (command.code.clone(), self.cwd.clone());
        script::Request { language: Language::shell(), alias: None, code, timeout, cwd, intent: None }
    }
}

fn run_one(call: &Call, request: &Request, command: &Command, batch_began: Instant) -> anyhow::Result<Part> {
    let used = if request.concurrency == 1 { batch_began.elapsed() } else { Duration::ZERO };
    let script = request.script(command, request.timeout.map(|timeout| timeout.saturating_sub(used)));
    anyhow::ensure!(script.timeout != Some(Duration::ZERO), "not run: the batch had timed out");
    let _turn = Turn::wait(&call.caller())?;
    let run = script::start(call, &script, None, false)?;
    let name = clip(&command.label, LABEL_BYTES).into_owned();
    let label = RunLabel { stem: format!("batch:{name}"), origin: RunOrigin { name: Some(name), inputs: Vec::new() } };
    let (capture, finished) = script::follow(call, &script, run, label, true)?;
    let room = (INLINE_LIMIT / request.commands.len()).max(LEAST_ROOM);
    let ending = Ending {
        status: Some(finished.status()),
        inline_limit: room,
        digest_limit: room.min(DIGEST_LIMIT),
        ..script::ending(&finished)
    };
    let is_shown_whole = finished.bytes.iter().sum::<u64>() <= room as u64;
    Ok(Part { reply: script::reply(capture, &finished, &ending, &script.code), is_shown_whole })
}

fn assemble(call: &Call, request: &Request, parts: Vec<Part>) -> Reply {
    let mut whole = Reply { is_error: parts.iter().all(|part| part.reply.is_error), ..Reply::default() };
    let (mut unseen, mut subjects, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    for (command, Part { reply, is_shown_whole }) in request.commands.iter().zip(parts) {
        let heading = one_line(&command.label, LABEL_BYTES);
        whole.text += &format!("## {heading}\n{}\n", reply.text.strip_suffix('\n').unwrap_or(&reply.text));
        whole.usage.bytes_produced += reply.usage.bytes_produced;
        whole.usage.refusals.extend(reply.usage.refusals);
        unseen.extend(reply.usage.sources.iter().filter(|_| !is_shown_whole).cloned());
        whole.usage.sources.extend(reply.usage.sources);
        subjects.extend(reply.usage.subject);
        outcomes.extend(reply.usage.outcome);
    }
    whole.usage.subject = Some(clip(&subjects.join("; "), script::SUBJECT_BYTES).into_owned());
    whole.usage.outcome = outcomes.iter().find(|finished| *finished != "exit 0").or(outcomes.first()).cloned();
    // What is shown whole has answered already.
    if !request.queries.is_empty() && (request.search_everything || !unseen.is_empty()) {
        let sources = (!request.search_everything).then_some(unseen.as_slice());
        let budget = (BYTES_A_QUERY * request.queries.len()).min(INLINE_LIMIT);
        let answer = search::answer(call, &request.queries, sources, budget);
        whole.text +=
            &format!("\n{}", answer.unwrap_or_else(|error| format!("The queries could not be answered: {error:#}")));
    }
    whole
}
