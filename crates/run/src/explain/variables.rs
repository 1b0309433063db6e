//! Variables that were withheld. No call fails for these, so only the code itself shows that one was wanted.

use ctxbox_policy::{Refusal, Remedy};

use super::Evidence;

/// The user's variables that the code reads and does not set.
pub(super) fn withheld(evidence: &Evidence) -> Vec<Refusal> {
    let Evidence { run, code, .. } = evidence;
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
    let refusal = |name: &str| {
        let remedy = (!run.policy.passes_a_secret(name)).then(|| Remedy::Env(name.into()));
        Refusal::new(format!("${name}"), "is not passed to code, as it is not in env.pass").with_remedy(remedy)
    };
    run.policy.withheld_variables(&run.environment).filter(is_read).map(refusal).collect()
}
