//! `ctxbox run --report`: a JSON account of one command's confinement.

use serde_json::{Value, json};

use super::CANNOT_START;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_run::Finished;
use ctxbox_sandbox::{Capabilities, Support};

pub fn of_run(words: &[String], finished: &Finished, policy: &Policy, support: &Support, gaps: &[&str]) -> Value {
    let redactor = crate::output::Redactor::new(finished.secrets.clone());
    let redacted = |text: &str| redactor.redact(text).into_owned();
    let refusal = |refusal: &Refusal| {
        let allow = refusal.command().filter(|command| redacted(command) == *command);
        json!({"subject": redacted(&refusal.subject), "reason": redacted(&refusal.reason), "allow": allow})
    };
    let hosts = finished.hosts_reached.iter().map(|(host, connections)| (redacted(host), json!(connections)));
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
        "routine_refusals": finished.routine_refusals.iter().map(refusal).collect::<Vec<_>>(),
        "hosts": hosts.collect::<serde_json::Map<_, _>>(),
        "not_seen": gaps,
        "changes": finished.changes.as_ref().map(|record| crate::tools::changes::account(record, policy)),
    })
}

/// The refusals that may be missing from the report.
pub fn not_seen(can: Capabilities, sees_every_read: bool) -> Vec<&'static str> {
    let gaps = [
        (!can.broker, "refused writes, and connections that bypass the proxy, unless they printed an error"),
        (!can.broker || !sees_every_read, "some refused reads, unless they printed an error"),
        (true, "withheld variables, unless the command line names them"),
    ];
    gaps.iter().filter(|(applies, _)| *applies).map(|(_, gap)| *gap).collect()
}

pub fn of_failure(error: &anyhow::Error) -> Value {
    json!({"exit_code": CANNOT_START, "error": format!("{error:#}")})
}
