//! Shows the policy, explains one case, and records the user's trust.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;

use super::{Reply, Workspace, locked};
use ctxbox_egress::rule::{Client, Rule, Target};
use ctxbox_policy::hosts::HostName;
use ctxbox_policy::{Policy, PrivateFolders, Refusal, Remedy, trust};
use ctxbox_sandbox::paths::real_path;

pub fn show(workspace: &Workspace, as_json: bool) -> anyhow::Result<Reply> {
    let policy = workspace.policy()?;
    let files: Vec<_> = policy.files.iter().map(|file| file.display().to_string()).collect();
    let mut described = policy.describe();
    if as_json {
        described["files"] = files.into();
        described["project_entries"] = policy.project_entries.clone().into();
        described["ignored"] = policy.ignored.clone().into();
        described["warnings"] = policy.warnings().into();
        return Ok(Reply::success(format!("{described:#}")));
    }
    // As comments, so that the rest can be saved as a policy file.
    let derived = described.as_object_mut().and_then(|table| table.shift_remove("derived")).unwrap_or(Value::Null);
    let comment =
        |label: &str, lines: &[String]| lines.iter().map(|line| format!("# {label}{line}\n")).collect::<String>();
    let derived: Vec<_> = toml::to_string_pretty(&derived)?.lines().map(String::from).collect();
    let parts = [
        comment("from ", &files),
        comment("yours, for this project: ", &policy.project_entries),
        comment("warning: ", &policy.warnings()),
        comment("note: ", &policy.ignored),
        toml::to_string(&described)? + "\n",
        comment("", &derived),
    ];
    Ok(Reply::success(parts.concat()))
}

/// `subject` is a path, a host, a URL or a `$VARIABLE`. A bare name such as `notes.md` can be either, and is answered as both.
pub fn why(workspace: &Workspace, subject: &str) -> anyhow::Result<Reply> {
    let policy = workspace.policy()?;
    let here = std::env::current_dir().ok().filter(|here| here.starts_with(&workspace.project.root));
    let path = workspace.host.expand(subject, here.as_ref().unwrap_or(&workspace.project.root));
    let exists = path.symlink_metadata().is_ok();
    if let Some(name) = subject.strip_prefix('$').filter(|name| !exists && !name.contains('/')) {
        return why_variable(workspace, &policy, name).map(Reply::success);
    }
    let host = host_and_port(subject).filter(|_| !exists);
    let mut lines = Vec::new();
    if let Some((host, port)) = &host {
        lines.extend(why_host(&policy, host, *port));
    }
    if host.is_none_or(|(host, port)| port.is_none() && matches!(host, HostName::Name(_))) {
        lines.extend(why_path(workspace, &policy, &path)?);
        if path.starts_with("/tmp") && policy.check_read(&real_path(&path)).is_err() {
            lines.push("note: that is the host's /tmp; code has one of its own, at $TMPDIR".into());
        }
    }
    lines.extend(policy.ignored.iter().map(|ignored| format!("note: {ignored}")));
    Ok(Reply::success(lines.join("\n")))
}

/// Never shows the value.
fn why_variable(workspace: &Workspace, policy: &Arc<Policy>, name: &str) -> anyhow::Result<String> {
    let can = ctxbox_run::capabilities(&workspace.host, policy);
    let plan = locked(&workspace.planner).preview(policy, can)?;
    let [tmp, home, cache, run] = Default::default();
    let given = policy.environment(&plan, can, &PrivateFolders { tmp, home, cache, run });
    Ok(match (given.get(name), workspace.host.variable(name)) {
        (Some(value), Some(own)) if value == own => format!("allowed: ${name} is passed to code"),
        (Some(_), _) => format!("allowed: ${name} is set by ctxbox, to a value of its own"),
        (None, Some(_)) => {
            let refusal = Refusal::new(format!("${name}"), "is not in env.pass, so only a credential can pass it");
            format!("refused: {}", refusal.with_remedy(Remedy::Env(name.into())).explanation())
        }
        (None, None) => format!("${name} is not set"),
    })
}

fn host_and_port(subject: &str) -> Option<(HostName, Option<u16>)> {
    if let Some(url) = url::Url::parse(subject).ok().filter(|url| url.has_host()) {
        return Some((HostName::parse(url.host_str()?)?, url.port_or_known_default()));
    }
    let with_port =
        || subject.rsplit_once(':').and_then(|(host, port)| Some((HostName::parse(host)?, Some(port.parse().ok()?))));
    let bare = HostName::parse(subject).filter(|_| subject.contains(['.', ':']) || subject == "localhost");
    bare.map(|host| (host, None)).or_else(with_port)
}

fn why_host(policy: &Policy, host: &HostName, port: Option<u16>) -> [String; 2] {
    let for_code = policy.network.clone().with(&policy.gather_credentials().hosts);
    [("code", "network.allow", Client::Code, for_code), ("fetch", "fetch.allow", Client::Fetch, policy.fetch.clone())]
        .map(|(who, key, client, list)| {
            let entry = list.rule_for(&host.to_string(), port).unwrap_or_default();
            let listed_port = || [443].into_iter().chain(list.ports()).find(|port| list.allows(host, Some(*port)));
            let target = Target { host: host.clone(), port: port.or_else(listed_port).unwrap_or(443) };
            match Rule::new(client, list, policy.public_only).check_listed(&target) {
                Ok(()) => format!("{who}: allowed, by {entry:?} in {key}"),
                Err(refusal) => format!("{who}: refused: {}", refusal.why),
            }
        })
}

fn why_path(workspace: &Workspace, policy: &Arc<Policy>, path: &Path) -> anyhow::Result<[String; 2]> {
    let can = ctxbox_run::capabilities(&workspace.host, policy);
    let plan = locked(&workspace.planner).preview(policy, can)?;
    let real = real_path(path);
    Ok([("read", false), ("write", true)].map(|(action, write)| {
        let as_written = if policy.is_beyond_its_denial(&real) { Ok(()) } else { policy.check_not_hidden(path) };
        let why = || if write { policy.why_writable_here(&plan, can, &real) } else { policy.why(&plan, &real, false) };
        match as_written.and_then(|()| why()) {
            Ok(rule) => format!("{action}: allowed: {rule}"),
            Err(refusal) => format!("{action}: refused: {}", refusal.explanation()),
        }
    }))
}

/// Accepts the project's policy files as they are now, and says what that lets through.
pub fn trust(workspace: &Workspace) -> anyhow::Result<Reply> {
    let sources = workspace.policy_sources()?;
    let before = Policy::merge(&workspace.host, &workspace.project.root, &sources.clone().without_trust())?;
    let files = trust::accept(&workspace.project, &sources).context("cannot record the trust")?;
    if files.is_empty() {
        return Ok(Reply::success("The project has no policy files."));
    }
    let after = workspace.policy()?;
    let mut lines: Vec<_> = files.iter().map(|file| format!("Trusted {} until it changes.", file.display())).collect();
    let (old, mut new) = (before.describe(), after.describe());
    new.as_object_mut().map(|tables| tables.shift_remove("derived"));
    lines.extend(differences("", &old, &new));
    lines.extend(after.warnings().iter().map(|warning| format!("warning: {warning}")));
    Ok(Reply::success(lines.join("\n")))
}

/// A line for each value that differs, however deep it lies.
fn differences(key: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old.as_object(), new.as_object()) {
        _ if old == new => Vec::new(),
        // A definition is shown whole, as a key that it drops can widen it too.
        (Some(_), Some(table)) if !key.starts_with(".credentials.define.") => {
            table.iter().flat_map(|(name, value)| differences(&format!("{key}.{name}"), &old[name], value)).collect()
        }
        _ => vec![format!("  {} is now {new}", key.trim_start_matches('.').escape_debug())],
    }
}

pub fn distrust(workspace: &Workspace) -> anyhow::Result<Reply> {
    trust::revoke(&workspace.project).context("cannot remove the trust")?;
    Ok(Reply::success("The project's files can only tighten the policy."))
}
