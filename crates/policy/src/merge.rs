//! Lays the policy files over the preset. A file that is not trusted can only tighten.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::claude::{ClaudeRules, Place};
use super::commands::CommandRule;
use super::credentials::Chosen;
use super::file::PolicyFile;
use super::git::main_checkout;
use super::hosts::HostList;
use super::links::Links;
use super::pattern::{BareName, PathPattern};
use super::sources::{Role, Source};
use super::{Policy, PolicyError, ProjectAccess, Sources, spelling};
use crate::host::Host;
use ctxbox_sandbox::paths::real_path;

type ForProjects = BTreeMap<String, PolicyFile>;

/// A policy in the making, with the lists that are checked once all layers are in.
struct Merger {
    policy: Policy,
    network: Vec<String>,
    fetch: Vec<String>,
    deny_hosts: Vec<String>,
    credentials: Chosen,
}

#[derive(Clone, Copy)]
struct Layer<'a> {
    origin: &'a str,
    trusted: bool,
    /// Where its relative paths start.
    folder: &'a Path,
    hosts: HostLists,
}

/// What a layer's list of hosts does to the list so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HostLists {
    Replace,
    /// It replaces the list if it asks for nothing new.
    NarrowOrAdd,
    Add,
}

impl Layer<'_> {
    /// Whether a change applies. One that widens needs trust, and is noted when it has none.
    fn admits(&self, widens: bool, what: &str, ignored: &mut Vec<String>) -> bool {
        if widens && !self.trusted {
            ignored.push(format!("{what} in {} is ignored until you run `ctxbox trust`", self.origin));
        }
        self.trusted || !widens
    }

    fn error(&self, problem: impl ToString) -> PolicyError {
        PolicyError::new(self.origin, problem)
    }
}

impl Policy {
    pub fn merge(host: &Arc<Host>, root: &Path, sources: &Sources) -> Result<Self, PolicyError> {
        let mut merger = Merger::new(host, root, sources);
        let built_in = Layer { origin: "the preset", trusted: true, folder: root, hosts: HostLists::Replace };
        for name in ["default"].into_iter().chain(sources.preset.as_deref()) {
            merger.preset(name, &built_in)?;
        }
        let (of_claude, own): (Vec<_>, _) =
            sources.files.iter().partition(|source| matches!(source.role, Role::Claude { .. }));
        let mut for_projects = Vec::new();
        for source in own {
            for_projects.push((source, merger.own_file(source, sources.preset.is_some())?));
        }
        for (source, entries) in for_projects {
            merger.entries_for_projects(source, entries)?;
        }
        for source in of_claude {
            merger.claude_file(source)?;
        }
        let flags = Layer { origin: "the command line", ..built_in };
        for path in &sources.choice.write {
            let grant = merger.pattern(path, BareName::AtRoot, format!("--write {path}"), &flags)?;
            merger.policy.write.push(grant);
        }
        if let Some(file) = host.variable("CTXBOX_TOKEN_FILE") {
            let mut token =
                merger.pattern("/", BareName::AtRoot, "the rule for the HTTP token's file".into(), &flags)?;
            // Set afterwards, so that no character of the path is read as a glob.
            token.base = real_path(&std::path::absolute(file).map_err(|error| flags.error(error))?);
            merger.policy.deny_read.push(token);
        }
        host_list(&sources.choice.allow_hosts, &flags)?;
        merger.network.extend(sources.choice.allow_hosts.iter().cloned());
        merger.policy.published_ports.extend(sources.choice.publish.iter().map(|port| port.get()));
        merger.finish(&flags)
    }
}

impl Merger {
    fn new(host: &Arc<Host>, root: &Path, sources: &Sources) -> Self {
        let policy = Policy {
            preset: String::new(),
            project: Default::default(),
            git: Default::default(),
            secret_files: Default::default(),
            network: HostList::default(),
            ask_for_hosts: false,
            host_loopback: false,
            published_ports: Default::default(),
            fetch: HostList::default(),
            fetch_private: Default::default(),
            public_only: host.variable("CTX_FETCH_STRICT").is_some_and(|value| !matches!(value, "0" | "false")),
            passed_variables: Vec::new(),
            credentials: Vec::new(),
            injected: Vec::new(),
            defined_credentials: BTreeMap::new(),
            limits: Default::default(),
            required_tier: Default::default(),
            store: Default::default(),
            undo: Default::default(),
            hooks: Default::default(),
            files: sources.found(),
            project_entries: Vec::new(),
            ignored: Vec::new(),
            host: host.clone(),
            root: root.to_owned(),
            read: Vec::new(),
            write: Vec::new(),
            deny_read: Vec::new(),
            deny_write: Vec::new(),
            ask_read: Vec::new(),
            ask_write: Vec::new(),
            deny_commands: Vec::new(),
            deny_variables: Vec::new(),
            deny_fetch: Vec::new(),
            policy_paths: sources.files.iter().map(|file| file.path.clone()).collect(),
            program: std::env::current_exe().ok(),
            secret_verdicts: Default::default(),
            links: Links::default(),
            hidden_links: Default::default(),
            toolchains: OnceLock::new(),
        };
        Self { policy, network: Vec::new(), fetch: Vec::new(), deny_hosts: Vec::new(), credentials: Chosen::default() }
    }

    fn preset(&mut self, name: &str, layer: &Layer) -> Result<(), PolicyError> {
        let ignored = self.policy.ignored.len();
        self.file(PolicyFile::preset(name, layer.origin)?, layer)?;
        if self.policy.ignored.len() == ignored {
            self.policy.preset = name.to_owned();
        }
        Ok(())
    }

    /// Gives back the file's entries for single projects, which come after the project's own file.
    fn own_file(&mut self, source: &Source, preset_is_chosen: bool) -> Result<ForProjects, PolicyError> {
        let Some(text) = &source.text else { return Ok(ForProjects::new()) };
        let (origin, is_users) = (source.path.display().to_string(), source.role == Role::User);
        let hosts = if is_users { HostLists::Replace } else { HostLists::NarrowOrAdd };
        let layer = Layer { origin: &origin, trusted: source.trusted, folder: &source.folder, hosts };
        let mut file = PolicyFile::parse(text, &origin)?;
        let for_projects = std::mem::take(&mut file.projects);
        if !is_users && !for_projects.is_empty() {
            return Err(layer.error("only your own policy file can have `projects`"));
        }
        self.extend(&file, &layer, is_users && preset_is_chosen)?;
        self.file(file, &layer)?;
        Ok(for_projects)
    }

    fn extend(&mut self, file: &PolicyFile, layer: &Layer, is_overruled: bool) -> Result<(), PolicyError> {
        match file.extends.as_deref() {
            // Every policy already extends `default`, and laying it again would undo the layers between.
            None | Some("default") => Ok(()),
            Some(name) if is_overruled => PolicyFile::preset(name, layer.origin).map(drop),
            Some(name) => self.preset(name, layer),
        }
    }

    /// A project's entries hold in its linked worktrees too.
    fn entries_for_projects(&mut self, source: &Source, for_projects: ForProjects) -> Result<(), PolicyError> {
        if for_projects.is_empty() {
            return Ok(());
        }
        let roots = [self.policy.root.clone(), main_checkout(&self.policy.root)];
        for (key, entries) in for_projects {
            let origin = format!("{} under projects.{key:?}", source.path.display());
            // Links are not followed, since code in another project may have made one.
            let named = self.policy.host.expand(&key, Path::new("/"));
            if roots.contains(&named) {
                let layer =
                    Layer { origin: &origin, trusted: source.trusted, folder: &roots[0], hosts: HostLists::Add };
                self.extend(&entries, &Layer { hosts: HostLists::NarrowOrAdd, ..layer }, false)?;
                self.file(entries, &layer)?;
                self.policy.project_entries.extend(entries_as_written(source.text.as_deref().unwrap_or(""), &key));
            } else if real_path(&named) == roots[0] {
                self.policy.ignored.push(format!("{origin} is ignored: it leads here by a link; name the real path"));
            }
        }
        Ok(())
    }

    fn claude_file(&mut self, source: &Source) -> Result<(), PolicyError> {
        let (Some(text), Role::Claude { anchor }) = (&source.text, &source.role) else { return Ok(()) };
        let (origin, folder) = (&source.path.display().to_string(), &source.folder);
        let mut rules = ClaudeRules::parse(text, &Place { host: &self.policy.host, root: folder, anchor, origin })?;
        // The settings of a folder above the project grant nothing in Claude Code either.
        if *folder != self.policy.root {
            (rules.read, rules.write) = Default::default();
        }
        self.claude(rules, &Layer { origin, trusted: source.trusted, folder, hosts: HostLists::Add })
    }

    fn file(&mut self, file: PolicyFile, layer: &Layer) -> Result<(), PolicyError> {
        spelling::check_variables(&file.env.pass).map_err(|problem| layer.error(problem))?;
        let patterns = |key: &str, paths: &[String], bare| -> Result<Vec<_>, _> {
            spelling::check_paths(key, paths).map_err(|problem| layer.error(problem))?;
            let rule = |path| format!("filesystem.{key} {path:?} in {}", layer.origin);
            paths.iter().map(|path| self.pattern(path, bare, rule(path.clone()), layer)).collect()
        };
        let read = patterns("read", &file.filesystem.read, BareName::AtRoot)?;
        let write = patterns("write", &file.filesystem.write, BareName::AtRoot)?;
        let deny = patterns("deny", &file.filesystem.deny, BareName::AnyDepth)?;
        let policy = &mut self.policy;
        policy.deny_read.extend(in_both_spellings(deny));
        let mut admits = |widens: bool, what: &str| layer.admits(widens, what, &mut policy.ignored);

        if admits(!read.is_empty(), "filesystem.read") {
            policy.read.extend(read);
        }
        if admits(!write.is_empty(), "filesystem.write") {
            policy.write.extend(write);
        }
        if admits(!file.env.pass.is_empty(), "env.pass") {
            policy.passed_variables.extend(file.env.pass);
        }
        if admits(!file.credentials.is_empty(), "credentials") {
            self.credentials.add(file.credentials, layer.origin)?;
        }
        let ports = file.network.published_ports().map_err(|problem| layer.error(problem))?;
        if admits(!ports.is_empty(), "network.publish") {
            policy.published_ports.extend(ports);
        }
        set(&mut policy.ask_for_hosts, file.network.ask, |widens| admits(widens, "network.ask"));
        set(&mut policy.host_loopback, file.network.host_loopback, |widens| admits(widens, "network.host_loopback"));
        set(&mut policy.fetch_private, file.fetch.private, |widens| admits(widens, "fetch.private"));
        set(&mut policy.project, file.filesystem.project, |widens| admits(widens, "filesystem.project"));
        set(&mut policy.git, file.filesystem.git, |widens| admits(widens, "filesystem.git"));
        set(&mut policy.secret_files, file.filesystem.secrets, |widens| admits(widens, "filesystem.secrets"));
        set(&mut policy.required_tier, file.sandbox.require, |widens| admits(widens, "sandbox.require"));
        file.limits.apply(&mut policy.limits, |key, change| admits(change.is_gt(), &format!("limits.{key}")));
        file.store.apply(&mut policy.store, |key, _| admits(true, &format!("store.{key}")));
        file.undo.apply(&mut policy.undo, |key, _| admits(true, &format!("undo.{key}")));
        file.hooks.apply(&mut policy.hooks, |key, _| admits(true, &format!("hooks.{key}")));

        for (key, list, written) in [
            ("network.allow", &mut self.network, file.network.allow),
            ("fetch.allow", &mut self.fetch, file.fetch.allow),
        ] {
            let Some(written) = written else { continue };
            HostList::parse(written.iter().map(String::as_str))
                .map_err(|error| layer.error(format!("{key}: {error}")))?;
            let current = host_list(list, layer)?;
            let widens = !written.iter().all(|entry| current.covers(entry));
            if admits(widens, key) {
                if layer.hosts == HostLists::Replace || (layer.hosts == HostLists::NarrowOrAdd && !widens) {
                    list.clear();
                }
                list.extend(written);
            }
        }
        Ok(())
    }

    fn claude(&mut self, rules: ClaudeRules, layer: &Layer) -> Result<(), PolicyError> {
        // Allow rules matter only outside the project: inside it they are about prompts, not about reach.
        let outside = |grants: Vec<PathPattern>| -> Vec<_> {
            let leaves = |grant: &PathPattern| grant.base.components().any(|part| part.as_os_str() == "..");
            let kept = grants.into_iter().filter(|grant| leaves(grant) || !grant.base.starts_with(&self.policy.root));
            kept.map(PathPattern::imported).collect()
        };
        let (read, write) = (outside(rules.read), outside(rules.write));
        let policy = &mut self.policy;
        if layer.admits(!read.is_empty() || !write.is_empty(), "access outside the project", &mut policy.ignored) {
            policy.read.extend(read);
            match policy.project {
                ProjectAccess::Write => policy.write.extend(write),
                ProjectAccess::Read => policy.read.extend(write),
            }
        }
        policy.deny_read.extend(in_both_spellings(rules.deny_read));
        policy.deny_write.extend(in_both_spellings(rules.deny_write));
        policy.ask_read.extend(in_both_spellings(rules.ask_read));
        policy.ask_write.extend(in_both_spellings(rules.ask_write));
        policy.deny_commands.extend(rules.deny_commands.iter().map(|pattern| CommandRule::new(pattern, layer.origin)));
        policy.deny_variables.extend(rules.deny_variables);
        policy.deny_fetch.extend(rules.deny_fetch);
        denied_hosts(&rules.deny_hosts, layer)?;
        self.deny_hosts.extend(rules.deny_hosts);
        Ok(())
    }

    fn pattern(&self, path: &str, bare: BareName, rule: String, layer: &Layer) -> Result<PathPattern, PolicyError> {
        PathPattern::parse(path, bare, &self.policy.host, layer.folder, rule).map_err(|problem| layer.error(problem))
    }

    fn finish(mut self, layer: &Layer) -> Result<Policy, PolicyError> {
        self.policy.credentials = self.credentials.granted()?;
        self.policy.defined_credentials = self.credentials.defined();
        self.policy.injected = self.credentials.injected()?;
        self.network.extend(self.policy.credential_hosts().cloned());
        self.policy.network = host_list(&self.network, layer)?.except(denied_hosts(&self.deny_hosts, layer)?);
        let denied = self.policy.deny_fetch.iter().map(|(host, _)| host.clone()).collect::<Vec<_>>();
        self.policy.fetch = host_list(&self.fetch, layer)?.except(denied_hosts(&denied, layer)?);
        self.policy.resolve_grants();
        Ok(self.policy)
    }
}

impl Policy {
    /// Gives each grant its real path, and drops one that leads through a link that code could have made.
    fn resolve_grants(&mut self) {
        let mut writable: Vec<_> = self.write.iter().map(|grant| real_path(&grant.base)).collect();
        writable.push(self.root.clone());
        for grants in [&mut self.read, &mut self.write] {
            grants.retain_mut(|grant| {
                let real = self.links.follow(&grant.base, |folder| writable.iter().any(|top| folder.starts_with(top)));
                if real.is_none() {
                    let rule = &grant.rule;
                    self.ignored.push(format!("{rule} is ignored: code could change a link in it; name its target"));
                }
                real.map(|real| grant.base = real).is_some()
            });
        }
    }
}

/// Such as `network.allow = ["example.com"]`.
fn entries_as_written(text: &str, project: &str) -> Vec<String> {
    let file = text.parse::<toml::Table>().unwrap_or_default();
    let tables = file.get("projects").and_then(|projects| projects.get(project)?.as_table());
    let lines = |(name, value): (&String, &toml::Value)| match value.as_table() {
        Some(table) => table.iter().map(|(key, value)| format!("{name}.{key} = {value}")).collect(),
        None => vec![format!("{name} = {value}")],
    };
    tables.into_iter().flatten().flat_map(lines).collect()
}

/// A denial holds under the spelling that the user wrote and under the real one.
fn in_both_spellings(denials: Vec<PathPattern>) -> impl Iterator<Item = PathPattern> {
    denials.into_iter().flat_map(|written| {
        let mut real = written.clone();
        real.base = real_path(&written.base);
        (real.base != written.base).then_some(real).into_iter().chain([written])
    })
}

fn set<T: Ord>(value: &mut T, written: Option<T>, admits: impl FnOnce(bool) -> bool) {
    if let Some(written) = written
        && admits(written > *value)
    {
        *value = written;
    }
}

fn host_list(entries: &[String], layer: &Layer) -> Result<HostList, PolicyError> {
    HostList::parse(entries.iter().map(String::as_str)).map_err(|error| layer.error(error))
}

fn denied_hosts(entries: &[String], layer: &Layer) -> Result<HostList, PolicyError> {
    HostList::parse_denials(entries.iter().map(String::as_str)).map_err(|error| layer.error(error))
}
