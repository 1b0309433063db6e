//! Stores a large result of the client's shell or of another MCP server, and hands the model its digest.
//!
//! This happens after the command has ended, so whatever it sent through pipes or into files was whole.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::answer::Answer;
use super::{Hook, redirect};
use crate::agents::install::clients::{Dialect, Moment};
use crate::agents::session::{Action, Outcome, Status, shell};
use crate::knowledge::store::now;
use crate::output::{byte_size, clip};
use crate::tools::capture::{Capture, Ending, INLINE_LIMIT, NOT_STORED, Options, Stream};
use crate::tools::{stats, upkeep};
use ctxbox_sandbox::paths::create_private_dir;

/// A second firing for the same result gets the same digest, and stores nothing.
const SAME_FIRING_MS: i64 = 10_000;
const LONGEST_QUOTED_COMMAND: usize = 400;
const LOST_MIDDLE: &str =
    "The client dropped the middle of this output before ctxbox saw it. ctx_execute keeps all of it.";

/// If the result is replaced, so is the text of `outcome`: the digest holds the lines that matter of all the output.
pub fn result(hook: &Hook, action: &Action, outcome: &mut Outcome) -> anyhow::Result<Answer> {
    let (event, is_shell) = (hook.event, matches!(action, Action::Shell(_)));
    if !hook.policy.hooks.shorten_output {
        return Ok(Answer::Pass);
    }
    if !event.can_replace(action) {
        return Ok(lost_ending(hook, action, outcome).map_or(Answer::Pass, Answer::Context));
    }
    let spill = outcome.spill.as_ref().filter(|path| path.is_file()).map(File::open).transpose()?;
    let is_large = spill.is_some() || outcome.text.len() + outcome.stderr.len() > INLINE_LIMIT;
    // With the client's copy gone, a digest of the part would hide that it is a part.
    let is_partial = outcome.spill.is_some() && spill.is_none();
    // Codex tells hooks only of commands that have ended; elsewhere no status means that more output is to come.
    let is_running = outcome.status == Status::Unknown && event.client.dialect != Dialect::Codex;
    let hand_over = (event.client.dialect == Dialect::Gemini).then(|| hand_over_folder(hook));
    if !is_large
        || is_partial
        || is_running
        || outcome.has_media
        || hand_over == Some(None)
        || is_wanted_whole(hook, action)?
    {
        return Ok(Answer::Pass);
    }
    let firing = Sha256::digest(format!("{}{action:?}{:?}{}", event.call_id(), outcome.spill, outcome.text));
    let name = hex::encode(&firing[..16]);
    let earlier = hook.store()?.mark(hook.session(), &name)?.filter(|mark| now() - mark.at < SAME_FIRING_MS);
    let text = match earlier {
        Some(mark) => mark.value,
        None => {
            let text = digest(hook, outcome, spill, is_shell)?;
            hook.store()?.set_mark(hook.session(), &name, &text)?;
            text
        }
    };
    (outcome.text, outcome.stderr) = (digested_lines(&text), String::new());
    Ok(match hand_over.flatten() {
        Some(folder) => Answer::ReplaceWithFile(write_for_gemini(&folder, &name, &text)?),
        None => Answer::Replace { text, is_shell, failed: matches!(outcome.status, Status::Failed(_)) },
    })
}

/// A range of lines is what a redirect asked for, and a dump made again is the agent insisting.
fn is_wanted_whole(hook: &Hook, action: &Action) -> anyhow::Result<bool> {
    let Action::Shell(script) = action else { return Ok(false) };
    if let Some(path) = redirect::dumped_file(hook, script) {
        return Ok(!redirect::is_first_request(hook, &path.to_string_lossy())?);
    }
    let commands = shell::commands(script);
    let (_, commands) = shell::after_cd(&commands);
    let is_range = |command: &shell::Command| match command.program() {
        "sed" => command.arguments().any(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with('p')),
        program => ["head", "tail"].contains(&program),
    };
    let feeds_one = |command: &shell::Command| command.is_diverted && ["cat", "nl"].contains(&command.program());
    Ok(!commands.is_empty() && commands.iter().all(|command| is_range(command) || feeds_one(command)))
}

fn digest(hook: &Hook, outcome: &Outcome, spill: Option<File>, is_shell: bool) -> anyhow::Result<String> {
    let label = if is_shell { "shell" } else { "mcp" }.into();
    let mut capture = Capture::new(
        &hook.call,
        Options { label, redactor: crate::output::Redactor::of(&hook.policy), ..Options::default() },
    );
    let mut notes = Vec::from_iter(outcome.lacks_middle.then(|| LOST_MIDDLE.to_owned()));
    if let Some(file) = spill {
        let (limit, size) = (u64::from(hook.policy.limits.output_mb) << 20, file.metadata()?.len());
        let (mut file, mut buffer) = (file.take(limit), vec![0; 256 << 10]);
        while let count @ 1.. = file.read(&mut buffer)? {
            capture.push(Stream::Stdout, &buffer[..count]);
        }
        if let Some(path) = outcome.spill.as_ref().filter(|_| size > limit) {
            notes.push(format!("Only the first {} were read; the rest is in {}", byte_size(limit), path.display()));
        }
    } else {
        capture.push(Stream::Stdout, outcome.text.as_bytes());
    }
    capture.push(Stream::Stderr, outcome.stderr.as_bytes());
    let status = match &outcome.status {
        Status::Success if is_shell => "exit 0",
        Status::Success => "ok",
        Status::Failed(how) => how,
        Status::Unknown => "exit status unknown",
    };
    let failed = outcome.status != Status::Success;
    let reply = capture.finish(&Ending { status: Some(status.to_owned()), failed, notes, ..Ending::default() });
    // The client's own result is better than a digest whose gaps cannot be read.
    let has_lost_text = reply.usage.sources.is_empty() && reply.text.contains(NOT_STORED);
    anyhow::ensure!(!has_lost_text, "the output could not be stored");
    stats::record(&hook.call, "hook", &reply);
    upkeep::before_exit(&hook.call, &reply);
    Ok(reply.text)
}

/// The output's own lines in a digest, without its heading and advice.
fn digested_lines(digest: &str) -> String {
    digest.lines().skip(1).filter(|line| !line.contains("ctx_read")).collect::<Vec<_>>().join("\n")
}

/// Claude Code keeps 10,000 characters from the first 30,000 of a failed command's output, saves no copy, and lets no
/// hook replace them. Only rewriting the command could prevent that, and it would change what permission rules see.
fn lost_ending(hook: &Hook, action: &Action, outcome: &Outcome) -> Option<String> {
    let Action::Shell(script) = action else { return None };
    let is_cut = hook.event.client.dialect == Dialect::Claude && outcome.text.contains(" characters truncated] ...");
    let code = if script.len() <= LONGEST_QUOTED_COMMAND { script } else { "THE SAME COMMAND" };
    let arguments = json!({ "language": "shell", "code": clip(code, LONGEST_QUOTED_COMMAND) });
    let advice = format!(
        "ctxbox: part of this output was dropped, and its last lines may not be the real end. If the cause is not \
         shown and the command is safe to repeat, call ctx_execute {arguments}, or run it here with `|| echo FAILED` \
         added. Both keep all the output and return its errors."
    );
    is_cut.then_some(advice).inspect(|advice| stats::record_overhead(&hook.call, "redirect", advice.len()))
}

/// Gemini CLI reads files only in the workspace and in its own folder for the project, which holds the transcript.
fn hand_over_folder(hook: &Hook) -> Option<PathBuf> {
    let transcript = hook.event.transcript()?;
    Some(transcript.ancestors().find(|folder| folder.ends_with("chats"))?.with_file_name("ctxbox"))
}

fn write_for_gemini(folder: &Path, name: &str, text: &str) -> std::io::Result<PathBuf> {
    create_private_dir(folder)?;
    let (mut file, path) = (tempfile::NamedTempFile::new_in(folder)?, folder.join(format!("{name}.txt")));
    // Gemini CLI marks a tool's output as untrusted, but not a file's.
    let text = text.replace("</untrusted_context", "&lt;/untrusted_context");
    write!(file, "<untrusted_context>\n{text}\n</untrusted_context>")?;
    file.persist(&path)?;
    Ok(path)
}

/// Deletes a digest that Gemini CLI has read, so that no copy outlives a purge.
pub fn tidy_after_tail_call(hook: &Hook, action: &Action) -> Answer {
    if let Action::Read { path, .. } = action
        && hook.event.moment == Moment::AfterTool
        && path.parent().is_some_and(|folder| Some(folder) == hand_over_folder(hook).as_deref())
    {
        // A second firing finds it gone.
        fs::remove_file(path).ok();
    }
    Answer::Pass
}
