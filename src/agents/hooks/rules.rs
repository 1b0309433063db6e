//! Holds the client's own tools to the user's deny rules. Like the rules themselves, this is a guard rail.

use std::path::Path;

use super::Hook;
use crate::agents::session::Action;
use crate::agents::session::shell::{self, Command};
use ctxbox_policy::{CommandError, Policy, Refusal};

pub const REFUSED: &str = "ctxbox refused this call";
/// Programs that print the files they are given.
const VIEWERS: [&str; 10] = ["cat", "head", "tail", "nl", "bat", "less", "more", "tac", "xxd", "strings"];
/// The same, after a first operand that is a pattern or a program.
const FILTERS: [&str; 5] = ["grep", "rg", "sed", "awk", "jq"];

/// The server checks calls to our own tools itself.
pub fn apply_to(action: &Action) -> bool {
    match action {
        Action::Other(paths) => !paths.is_empty(),
        action => matches!(action, Action::Shell(_) | Action::Read { .. } | Action::Edit(_) | Action::Fetch { .. }),
    }
}

pub fn refusal(hook: &Hook, action: &Action) -> Option<String> {
    let reading = |folder, path: &Path| against(hook, folder, path, "reading", Policy::rule_against_reading);
    let editing = |folder, path: &Path| against(hook, folder, path, "changing", Policy::rule_against_editing);
    let reason = match action {
        Action::Shell(script) => match hook.policy.check_command(script) {
            Err(error) => {
                let is_denied = matches!(error, CommandError::Denied { .. });
                let Refusal { subject, reason, .. } = error.into();
                if !is_denied {
                    return Some(format!("{REFUSED}: {subject} {reason}."));
                }
                Some(format!("{subject} {reason}"))
            }
            Ok(()) => {
                let commands = shell::commands(script);
                let (folder, commands) = shell::after_cd(&commands);
                let mut read = commands.iter().flat_map(files_read).map(Path::new);
                let mut written = commands.iter().flat_map(files_written).map(Path::new);
                read.find_map(|path| reading(folder, path).filter(|_| hook.absolute(folder, path).exists()))
                    .or_else(|| written.find_map(|path| editing(folder, path)))
            }
        },
        Action::Read { path, .. } => reading("", path),
        Action::Other(paths) => paths.iter().find_map(|path| reading("", path)),
        Action::Edit(paths) => paths.iter().find_map(|path| editing("", path)),
        Action::Fetch { url, .. } => [url.as_str()].into_iter().chain(hook.event.urls()).find_map(|url| {
            let url = url::Url::parse(url).ok()?;
            let host = url.host_str()?;
            Some(format!("fetching from {host} is denied by {}", hook.policy.rule_against_fetching(host)?))
        }),
        _ => None,
    };
    reason.map(|reason| format!("{REFUSED}: {reason}. Only the user can change that rule."))
}

/// Whether a command names a file that the policy hides, so that none of its output may be stored.
pub fn shows_hidden_file(hook: &Hook, action: &Action) -> bool {
    let Action::Shell(script) = action else { return false };
    let commands = shell::commands(script);
    let (folder, commands) = shell::after_cd(&commands);
    // Loading variables from a file does not print it.
    let printing = commands.iter().filter(|command| !matches!(command.program(), "source" | "."));
    printing.flat_map(|command| command.operands().chain(command.input_file.as_deref())).any(|word| {
        let path = hook.absolute(folder, Path::new(word));
        let is_hidden = |path: &Path| hook.policy.check_not_hidden(path).is_err();
        // A glob such as `.env*` or `secrets/*` is judged by the part before the star.
        let path =
            path.to_str().and_then(|text| text.split_once('*')).map_or(path.as_path(), |(start, _)| Path::new(start));
        (word.contains('*') || path.exists()) && (is_hidden(path) || is_hidden(&hook.real("", path)))
    })
}

fn files_read(command: &Command) -> impl Iterator<Item = &str> {
    let skipped = match command.program() {
        program if VIEWERS.contains(&program) => 0,
        program if FILTERS.contains(&program) => 1,
        _ => usize::MAX,
    };
    command.operands().skip(skipped).chain(command.input_file.as_deref())
}

fn files_written(command: &Command) -> impl Iterator<Item = &str> {
    command.operands().filter(|_| command.program() == "tee").chain(command.output_file.as_deref())
}

/// A rule may name the link or the file behind it.
fn against(
    hook: &Hook,
    folder: &str,
    path: &Path,
    verb: &str,
    rule: for<'a> fn(&'a Policy, &Path) -> Option<&'a str>,
) -> Option<String> {
    let rule =
        [hook.absolute(folder, path), hook.real(folder, path)].iter().find_map(|path| rule(&hook.policy, path))?;
    Some(format!("{verb} {} is denied by {rule}", path.display()))
}
