//! Looks at what is installed, for `doctor`, `upgrade` and a bare `install`. Findings never quote a settings file.

use std::path::Path;

use super::clients::{CLIENTS, Client, Dialect, user_path};
use super::confine::Confinement;
use super::entries::Entry;
use super::program::{self, Reach};
use super::target::{Body, Target, parse, targets};
use super::{InstallError, Scope, add, codex_trust, files};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_sandbox::paths::real_path;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub level: Level,
    pub text: String,
}

/// A client and scope in which something of ours is installed.
struct Installation<'a> {
    client: &'static Client,
    scope: Scope<'a>,
    targets: Vec<Target>,
}

pub fn check(host: &Host, project: &Project) -> Vec<Finding> {
    let installations = match installations(host, project) {
        Ok(installations) => installations,
        Err(error) => return vec![Finding { level: Level::Fail, text: error.to_string() }],
    };
    let (mut findings, reach) = (Vec::new(), Reach::of(host, project));
    for Installation { client, scope, targets } in &installations {
        let name = format!("{}{}", client.id, flag(*scope));
        if let Some(wrapper) = Confinement::of(host, client, *scope).and_then(|shell| shell.missing_wrapper()) {
            let text = format!(
                "{name}: its confined shell, {wrapper}, is missing or not executable; run `ctxbox install {name}`"
            );
            findings.push(Finding { level: Level::Fail, text });
            continue;
        }
        let problems: Vec<_> =
            targets.iter().filter_map(|target| problem(host, &reach, client, target, &name)).collect();
        if problems.is_empty() {
            let mut holds: Vec<_> = targets.iter().flat_map(|target| target.holds.clone()).collect();
            holds.sort_by_key(|what| *what == "shell");
            holds.dedup();
            findings.push(Finding { level: Level::Ok, text: format!("{name}: {} installed", holds.join(", ")) });
        }
        findings.extend(problems);
        findings.extend(neighbours(host, client, *scope));
    }
    for client in CLIENTS.iter().filter(|client| has_plugin(host, client)) {
        findings.push(Finding { level: Level::Ok, text: format!("{}: the ctxbox plugin is enabled", client.id) });
    }
    if findings.is_empty() {
        let text = "ctxbox is not installed in any client; `ctxbox install` lists the ones found".into();
        findings.push(Finding { level: Level::Warn, text });
    }
    findings
}

/// Brings what is installed up to date with this program, and returns a line for each file that changes.
/// A file from which the user has removed all our entries stays as it is.
pub fn repair(host: &Host, project: &Project, dry_run: bool) -> Result<Vec<String>, InstallError> {
    let mut lines = Vec::new();
    for Installation { client, scope, mut targets } in installations(host, project)? {
        Reach::of(host, project).program(host)?;
        targets.retain(|target| {
            let text = files::read(&target.path).ok().flatten().filter(|text| target.is_in(text).unwrap_or(false));
            // The setting still names a wrapper that is gone.
            let text = text.or_else(|| matches!(target.body, Body::Script(_)).then(String::new));
            text.is_some_and(|text| target.with_ours(&text).is_ok_and(|current| current != text))
        });
        if !targets.is_empty() {
            lines.extend(add(host, client, scope, targets, dry_run)?);
            lines.extend(client.advice.filter(|_| client.dialect == Dialect::Codex).map(String::from));
        }
    }
    Ok(lines)
}

/// What `ctxbox install` says when no client is named.
pub fn list(host: &Host, project: &Project) -> Result<Vec<String>, InstallError> {
    let installations = installations(host, project)?;
    let (found, others): (Vec<_>, Vec<_>) = CLIENTS.iter().partition(|client| client.is_detected(host));
    let mut lines = vec![if found.is_empty() { "No agent client was found." } else { "Found:" }.to_owned()];
    for Client { id, .. } in found {
        let installed = installations.iter().any(|installation| installation.client.id == *id);
        lines.push(format!(
            "  {id:18} {}",
            if installed { "installed".into() } else { format!("run `ctxbox install {id}`") }
        ));
    }
    lines.push(format!("Also supported: {}", others.iter().map(|client| client.id).collect::<Vec<_>>().join(", ")));
    Ok(lines)
}

/// Other installations in the same client, whose hooks would fire beside ours.
pub fn neighbours(host: &Host, client: &Client, scope: Scope) -> Vec<Finding> {
    let mut paths: Vec<_> =
        [Scope::User, scope].iter().flat_map(|scope| targets(host, client, *scope, "ctxbox")).collect();
    paths.retain(|target| matches!(target.body, Body::Entries(_)));
    let with_context_mode = paths.iter().find(|target| {
        let document = files::read(&target.path).ok().flatten().and_then(|text| target.document(&text).ok());
        // `projects` is Claude Code's history, which may mention anything.
        let settings = document.as_ref().and_then(|document| document.get(&[])?.as_object());
        let relevant =
            |key: &str| ["mcp", "server", "hook", "plugin"].iter().any(|word| key.to_lowercase().contains(word));
        settings.into_iter().flatten().any(|(key, value)| relevant(key) && value.to_string().contains("context-mode"))
    });
    let context_mode = with_context_mode.map(|target| {
        format!(
            "{}: context-mode is also set up, in {}. Both offer tools named ctx_* and its hooks redirect to its own, \
             unconfined ones; remove or disable it.",
            client.id,
            target.path.display()
        )
    });
    let plugin = has_plugin(host, client).then(|| {
        format!("{}: the ctxbox plugin is enabled too, so the tools are listed twice; keep one of the two.", client.id)
    });
    context_mode.into_iter().chain(plugin).map(|text| Finding { level: Level::Warn, text }).collect()
}

/// The variables for which the server's entry has one value while hooks, which inherit ours, get another.
pub fn other_variables(target: &Target) -> Vec<String> {
    let Body::Entries(entries) = &target.body else { return Vec::new() };
    let document = files::read(&target.path).ok().flatten().and_then(|text| target.document(&text).ok());
    let differing = entries.iter().filter_map(|entry| match entry {
        Entry::ServerKey { keys, value } if value.is_string() => {
            document.as_ref()?.get(keys).filter(|installed| *installed != value).and(keys.last())
        }
        _ => None,
    });
    let file = target.path.display();
    differing
        .map(|name| format!("{file} gives the server another {name} than hooks get here; make them agree."))
        .collect()
}

fn has_plugin(host: &Host, client: &Client) -> bool {
    let (file, table) = match client.dialect {
        Dialect::Claude => ("settings.json", "enabledPlugins"),
        Dialect::Codex => ("config.toml", "plugins"),
        _ => return false,
    };
    let path = user_path(host, client.folder).join(file);
    let document = files::read(&path).ok().flatten().and_then(|text| parse(&path, &text).ok());
    let plugins = document.as_ref().and_then(|document| document.get(&[table.into()])?.as_object());
    plugins
        .into_iter()
        .flatten()
        .any(|(name, state)| name.starts_with("ctxbox@") && (*state == true || state["enabled"] == true))
}

fn installations<'a>(host: &Host, project: &'a Project) -> Result<Vec<Installation<'a>>, InstallError> {
    let mut found = Vec::new();
    let in_project = (project.root != host.home).then_some(Scope::Project(&project.root));
    let program = Reach::of(host, project).program(host).or_else(|_| program::own_path())?;
    for scope in [Scope::User].into_iter().chain(in_project) {
        for client in &CLIENTS {
            let mut targets = targets(host, client, scope, &program);
            if let Some(confinement) = Confinement::of(host, client, scope).filter(Confinement::is_installed) {
                confinement.add_to(&mut targets, &program);
            }
            let has_ours = |target: &Target| {
                let text = files::read(&target.path).ok().flatten();
                text.is_some_and(|text| target.is_in(&text).unwrap_or_else(|_| text.contains("ctxbox")))
            };
            if targets.iter().any(has_ours) {
                found.push(Installation { client, scope, targets });
            }
        }
    }
    Ok(found)
}

fn problem(host: &Host, reach: &Reach, client: &Client, target: &Target, name: &str) -> Option<Finding> {
    let file = target.path.display();
    let finding = |level, text: String| Some(Finding { level, text: format!("{name}: {text}") });
    let stale = |level, what: &str| finding(level, format!("{file} {what}; run `ctxbox install {name}`"));
    let text = match files::read(&target.path) {
        Ok(text) => text.unwrap_or_default(),
        Err(cause) => return finding(Level::Fail, format!("cannot read {file}: {cause}")),
    };
    let Body::Entries(entries) = &target.body else {
        let is_current = target.with_ours(&text).is_ok_and(|current| current == text);
        return if is_current { None } else { stale(Level::Warn, "is missing or out of date") };
    };
    let document = match target.document(&text) {
        Ok(document) => document,
        Err(cause) => return finding(Level::Fail, format!("cannot check {file}: {cause}")),
    };
    for program in entries.iter().filter_map(|entry| entry.program(&document)) {
        match resolve(host, &program) {
            None => return stale(Level::Fail, "starts a ctxbox program that does not exist"),
            _ if reach.covers(Path::new(&program)) => {
                return stale(Level::Warn, "starts ctxbox by a name or path that confined code could supply");
            }
            found if found != resolve(host, &target.program) => {
                return stale(Level::Warn, "starts another copy of ctxbox");
            }
            _ => {}
        }
    }
    if let Some(missing) = entries.iter().find(|entry| !entry.is_in(&document)) {
        return match missing {
            Entry::Server { .. } => stale(Level::Warn, "lacks the server"),
            Entry::ServerKey { keys, .. } => stale(Level::Warn, &format!("lacks {}", keys.join("."))),
            _ => stale(Level::Warn, "lacks hooks"),
        };
    }
    if let Some(difference) = other_variables(target).into_iter().next() {
        return finding(Level::Warn, difference);
    }
    let is_switched_off =
        |entry: &Entry| matches!(entry, Entry::Setting { keys, .. } if document.get(keys) == Some(&false.into()));
    if entries.iter().any(is_switched_off) || document.get(&["disableAllHooks".into()]) == Some(&true.into()) {
        return finding(Level::Warn, format!("{file} switches hooks off"));
    }
    let skipped = if client.dialect == Dialect::Codex {
        codex_trust::unapproved(host, target, entries, &document)
    } else {
        vec![]
    };
    if skipped.is_empty() {
        return None;
    }
    finding(
        Level::Warn,
        format!("Codex skips hooks that are not trusted ({}); approve them with /hooks", skipped.join(", ")),
    )
}

fn resolve(host: &Host, program: &str) -> Option<std::path::PathBuf> {
    let path = Path::new(program);
    let found = if path.is_absolute() {
        Some(path.to_owned())
    } else {
        host.search_path().map(|folder| folder.join(path)).find(|path| path.is_file())
    };
    found.filter(|path| path.is_file()).map(|path| real_path(&path))
}

fn flag(scope: Scope) -> &'static str {
    if matches!(scope, Scope::User) { "" } else { " --project" }
}
