//! Refusals of a system call, which no path or host in the policy can lift.

use super::FULL_TIER;
use super::words::holds_word;
use crate::clues::{Clue, Symptom};
use crate::running::Run;
use ctxbox_policy::Refusal;
use ctxbox_sandbox::Tier;

/// What the sandbox refuses in every tier.
pub(super) fn call_refusal(clue: &Clue) -> Option<Refusal> {
    let (subject, way_on) = match clue.symptom {
        Symptom::Tracing => ("tracing a process", "use logging or a backtrace in place of a debugger or strace"),
        Symptom::LeakCheck => ("LeakSanitizer's tracing", "set ASAN_OPTIONS=detect_leaks=0 to keep the other checks"),
        Symptom::Nesting => ("making a namespace or a new root", "turn off the program's own sandbox"),
        _ => return None,
    };
    Some(Refusal::new(subject, format!("is refused under every policy; {way_on}")))
}

/// Whether a denial only seems to be of a path. Landlock answers EACCES, so in its tier EPERM comes from seccomp, and
/// the name of a shared memory object looks like a path and is none.
pub(super) fn is_of_a_call(run: &Run, clue: &Clue) -> bool {
    let is_shared_memory = || [&clue.above, &clue.line].iter().any(|text| text.contains("shm_open"));
    run.sandbox.setup.tier == Tier::Landlock
        && clue.symptom == Symptom::Denied
        && (["not permitted", "EPERM"].contains(&clue.phrase) || is_shared_memory())
}

/// For a failure in the `landlock` tier that nothing more exact explains.
pub(super) fn tier_refusal(run: &Run, clues: &[Clue]) -> Option<Refusal> {
    // Their servers die without a word of why.
    let needs_terminals = ["tmux ", "screen -"].iter().any(|program| holds_word(&run.code, program));
    let was_denied = needs_terminals || clues.iter().any(|clue| clue.symptom == Symptom::Denied);
    (was_denied && run.sandbox.setup.tier == Tier::Landlock).then(|| {
        let reason = "has no shared memory, terminals, process list, new process groups or new top-level names in the \
                      project (name those in filesystem.write), which may be the cause";
        Refusal::new("the landlock tier", format!("{reason}; {FULL_TIER}"))
    })
}
