//! `ctxbox run --report`: a JSON account of one command's confinement.

use serde_json::{Value, json};

use super::CANNOT_START;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_run::Finished;
use ctxbox_sandbox::Support;

pub fn of_run(words: &[String], finished: &Finished, policy: &Policy, support: &Support) -> Value {
    let redacted = |text: &str| crate::output::Redactor::new(finished.secrets.clone()).redact(text).into_owned();
    let refusal = |refusal: &Refusal| json!({"subject": redacted(&refusal.subject), "reason": refusal.reason});
    json!({
        "command": words.iter().map(|word| redacted(word)).collect::<Vec<_>>(),
        "exit_code": finished.exit_code(),
        "status": finished.status(),
        "duration_ms": finished.duration.as_millis() as u64,
        "tier": support.tier,
        "landlock_abi": support.landlock_abi,
        "not_enforced": support.exceptions(),
        "preset": policy.preset,
        "limits": policy.limits,
        "refusals": finished.refusals.iter().map(refusal).collect::<Vec<_>>(),
        "changes": finished.changes.as_ref().map(|record| crate::tools::changes::account(record, policy)),
    })
}

pub fn of_failure(error: &anyhow::Error) -> Value {
    json!({"exit_code": CANNOT_START, "error": format!("{error:#}")})
}
