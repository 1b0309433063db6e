//! Says what the sandbox refused, and which key would allow it.
//!
//! Hidden files and the proxy report their own refusals. The rest is inferred: a path or host that the output complains
//! of is put to the policy, and is named only if the policy really refuses it. Code controls its output, so the line is
//! a hint and never grants anything.

mod calls;
mod hosts;
mod paths;
mod words;

use self::calls::{call_refusal, is_of_a_call, tier_refusal};
use self::hosts::{host_in, network_refusal};
use self::paths::{module_refusal, named_by_code, path_refusal};
use self::words::holds_word;
use super::clues::{Clue, Symptom};
use crate::Stream;
use crate::running::Run;
use ctxbox_policy::plan::Kind;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_sandbox::Output;

const FULL_TIER: &str = "`ctxbox doctor` says how to get the full tier";
/// Code with one of these may print its own errors on stdout.
const REPORTS_ERRORS: [&str; 11] =
    ["2>&1", "|&", "&>", "stderr", "STDOUT", "except", "catch", "rescue", "err", "Err", "$!"];

/// One line for all of them: the first in full, and the others by name.
pub(super) fn line(refusals: &[Refusal], policy: &Policy) -> Option<String> {
    let (first, others) = refusals.split_first()?;
    let mut line = first.to_string();
    let mut reasons = vec![&first.reason];
    for other in others.iter().take(3) {
        line += &format!(". Also {}", other.subject);
        if !reasons.contains(&&other.reason) {
            line += &format!(" {}", other.reason);
            reasons.push(&other.reason);
        }
    }
    if others.len() > 3 {
        line += &format!(", and {} more", others.len() - 3);
    }
    line.extend(policy.ignored.first().map(|ignored| format!(". Note that {ignored}")));
    Some(line)
}

pub(super) fn refusals(run: &Run, clues: &[Clue], opened: &[usize], failed: bool) -> Vec<Refusal> {
    let mut refusals = run.grant.refusals();
    let is_about_path = |clue: &&Clue| {
        matches!(clue.symptom, Symptom::Missing | Symptom::Denied | Symptom::Unwritable | Symptom::NoModule)
    };
    // A run that succeeds in printing a log or a source file shows errors that are not its own.
    let prints_errors = failed
        || run.sandbox.output == Output::MergedWithInput
        || REPORTS_ERRORS.iter().any(|sign| holds_word(&run.code, sign));
    let own = clues.iter().filter(|clue| prints_errors || clue.stream == Stream::Stderr);
    let (of_calls, others): (Vec<_>, Vec<_>) = own.partition(|clue| call_refusal(clue).is_some());
    let (of_paths, mut of_hosts): (Vec<_>, Vec<_>) =
        others.into_iter().filter(|clue| !is_of_a_call(run, clue)).partition(is_about_path);
    if refusals.is_empty() {
        // Tools often give the error's code on one line and the host on a later one.
        of_hosts.sort_by_cached_key(|clue| host_in(&clue.line, true).is_none());
        refusals.extend(of_hosts.iter().find_map(|clue| network_refusal(run, clue)));
    }
    refusals.extend(of_calls.into_iter().filter_map(call_refusal));
    refusals.extend(of_paths.iter().filter_map(|clue| match clue.symptom {
        Symptom::NoModule => module_refusal(run, clue),
        _ => path_refusal(run, clue),
    }));
    for entry in opened.iter().filter_map(|index| run.plan().entries.get(*index)) {
        // Every walk of the project lists a hidden folder, which is no news unless the code asked for it.
        let is_named = entry.path.file_name().is_some_and(|name| run.code.contains(&*name.to_string_lossy()));
        if entry.kind != Kind::Folder || is_named {
            refusals.extend(run.policy.why(run.plan(), &entry.path, false).err());
        }
    }
    refusals.extend(withheld_variables(run));
    if failed && refusals.is_empty() {
        // The output does not explain the failure, or went to a terminal.
        refusals.extend(named_by_code(run).or_else(|| tier_refusal(run, clues)));
    }
    let mut seen = std::collections::HashSet::new();
    refusals.retain(|refusal| seen.insert(refusal.subject.clone()));
    refusals
}

/// The user's variables that the code reads and does not set.
fn withheld_variables(run: &Run) -> Vec<Refusal> {
    let code = &run.code;
    let is_read = |name: &&str| {
        let reads = |(at, _): (usize, &str)| {
            let (before, after) = (&code[..at], &code[at + name.len()..]);
            let unquoted = before.trim_end_matches(['"', '\'', '[', '(', '{', '.', ' ']).as_bytes();
            let ends_with =
                |word: &[u8]| unquoted[unquoted.len().saturating_sub(word.len())..].eq_ignore_ascii_case(word);
            !after.starts_with(|next: char| next.is_alphanumeric() || next == '_')
                && ["$", "env", "environ", "environ.get", "env::var", "variable"]
                    .iter()
                    .any(|word| ends_with(word.as_bytes()))
        };
        code.match_indices(*name).any(reads) && !code.contains(&format!("{name}="))
    };
    let names = run.policy.withheld_variables(&run.environment).filter(is_read);
    names
        .map(|name| Refusal::new(format!("${name}"), "is not passed to code; to allow it, add it to env.pass"))
        .collect()
}
