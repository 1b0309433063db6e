//! Lays the policy files over the preset. A file that is not trusted can only tighten.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::claude::{ClaudeRules, Place};
use super::commands::CommandRule;
use super::credentials::Chosen;
use super::file::PolicyFile;
use super::hosts::HostList;
use super::links::Links;
use super::pattern::{BareName, PathPattern};
use super::sources::{Role, Source};
use super::{Policy, PolicyError, ProjectAccess, Sources, spelling};
use crate::host::Host;
use ctxbox_sandbox::paths::real_path;

/// A policy in the making, with the lists that are checked once all layers are in.
struct Merger {
    policy: Policy,
    network: Vec<String>,
    fetch: Vec<String>,
    deny_hosts: Vec<String>,
    credentials: Chosen,
}

struct Layer<'a> {
    origin: &'a str,
    trusted: bool,
    /// The project's host lists add to the user's, where the user's replace the preset's.
    of_project: bool,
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
        merger.preset("default", &Layer { origin: "the preset", trusted: true, of_project: false })?;
        if let Some(name) = &sources.preset {
            merger.preset(name, &Layer { origin: "the preset", trusted: true, of_project: false })?;
        }
        for source in &sources.files {
            merger.source(source, sources.preset.is_some())?;
        }
        let flags = Layer { origin: "the command line", trusted: true, of_project: false };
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
            network: HostList::default(),
            ask_for_hosts: false,
            published_ports: Default::default(),
            fetch: HostList::default(),
            fetch_private: Default::default(),
            public_only: host.variable("CTX_FETCH_STRICT").is_some_and(|value| !matches!(value, "0" | "false")),
            passed_variables: Vec::new(),
            credentials: Vec::new(),
            injected: Vec::new(),
            limits: Default::default(),
            required_tier: Default::default(),
            store: Default::default(),
            undo: Default::default(),
            hooks: Default::default(),
            files: sources.files.iter().filter(|file| file.text.is_some()).map(|file| file.path.clone()).collect(),
            ignored: Vec::new(),
            host: host.clone(),
            root: root.to_owned(),
            read: Vec::new(),
            write: Vec::new(),
            deny_read: Vec::new(),
            deny_write: Vec::new(),
            deny_commands: Vec::new(),
            deny_variables: Vec::new(),
            deny_fetch: Vec::new(),
            policy_paths: sources.files.iter().map(|file| file.path.clone()).collect(),
            links: Links::default(),
            hidden_links: Default::default(),
            toolchains: OnceLock::new(),
        };
        Self { policy, network: Vec::new(), fetch: Vec::new(), deny_hosts: Vec::new(), credentials: Chosen::default() }
    }

    fn preset(&mut self, name: &str, layer: &Layer) -> Result<(), PolicyError> {
        self.policy.preset = name.to_owned();
        self.file(PolicyFile::preset(name, layer.origin)?, layer)
    }

    fn source(&mut self, source: &Source, preset_is_chosen: bool) -> Result<(), PolicyError> {
        let Some(text) = &source.text else { return Ok(()) };
        let origin = source.path.display().to_string();
        let layer = Layer { origin: &origin, trusted: source.trusted, of_project: source.role == Role::Project };
        if let Role::Claude { anchor } = &source.role {
            let place = Place { host: &self.policy.host, root: &self.policy.root, anchor, origin: &origin };
            return self.claude(ClaudeRules::parse(text, &place)?, &layer);
        }
        let file = PolicyFile::parse(text, &origin)?;
        // Every policy already extends `default`, and laying it again would undo the layers between.
        if let Some(name) = file.extends.as_deref().filter(|name| *name != "default") {
            PolicyFile::preset(name, &origin)?;
            if layer.of_project || !preset_is_chosen {
                self.preset(name, &layer)?;
            }
        }
        self.file(file, &layer)
    }

    fn file(&mut self, file: PolicyFile, layer: &Layer) -> Result<(), PolicyError> {
        let paths = [&file.filesystem.read, &file.filesystem.write, &file.filesystem.deny].into_iter().flatten();
        spelling::check(paths, &file.env.pass).map_err(|problem| layer.error(problem))?;
        let patterns = |key: &str, paths: &[String], bare| -> Result<Vec<_>, _> {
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
        set(&mut policy.fetch_private, file.fetch.private, |widens| admits(widens, "fetch.private"));
        set(&mut policy.project, file.filesystem.project, |widens| admits(widens, "filesystem.project"));
        set(&mut policy.git, file.filesystem.git, |widens| admits(widens, "filesystem.git"));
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
            host_list(&written, layer)?;
            let current = host_list(list, layer)?;
            let widens = !written.iter().all(|entry| current.covers(entry));
            if admits(widens, key) {
                if !(widens && layer.of_project) {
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
            grants.into_iter().filter(|grant| leaves(grant) || !grant.base.starts_with(&self.policy.root)).collect()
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
        policy.deny_commands.extend(rules.deny_commands.iter().map(|pattern| CommandRule::new(pattern, layer.origin)));
        policy.deny_variables.extend(rules.deny_variables);
        policy.deny_fetch.extend(rules.deny_fetch);
        denied_hosts(&rules.deny_hosts, layer)?;
        self.deny_hosts.extend(rules.deny_hosts);
        Ok(())
    }

    fn pattern(&self, path: &str, bare: BareName, rule: String, layer: &Layer) -> Result<PathPattern, PolicyError> {
        PathPattern::parse(path, bare, &self.policy.host, &self.policy.root, rule)
            .map_err(|problem| layer.error(problem))
    }

    fn finish(mut self, layer: &Layer) -> Result<Policy, PolicyError> {
        self.policy.credentials = self.credentials.granted()?;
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
