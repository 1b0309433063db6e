//! Checks the real thing: the sandbox, the policy, the runtimes, the store and the installed hooks.

mod canaries;
mod runtimes;
mod trial;

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::{Call, Reply, Workspace, locked};
use crate::agents::install::{self, Level};
use crate::output::{Redactor, counted};
use ctxbox_policy::plan::PlanError;
use ctxbox_policy::{GitAccess, Policy, SecretFiles};
use ctxbox_run::quarantine::{self, Item};
use ctxbox_sandbox::Support;

#[derive(Default)]
pub struct Report {
    support: Option<Support>,
    checks: Vec<Check>,
    redactor: Redactor,
}

#[derive(Serialize)]
struct Check {
    level: Level,
    topic: &'static str,
    text: String,
}

pub fn examine(call: &Call) -> Report {
    let (workspace, mut report) = (&call.workspace, Report::default());
    report.add(
        Level::Ok,
        "version",
        format!("ctxbox {} in {}", env!("CARGO_PKG_VERSION"), workspace.project.root.display()),
    );
    match workspace.policy() {
        Ok(policy) => {
            report.redactor = crate::output::Redactor::of(&policy);
            report.sandbox(workspace, &policy);
            report.policy(workspace, &policy);
            let can_run = report.support.is_some() && !workspace.host.home.starts_with(&workspace.project.root);
            for (level, text) in runtimes::check(call, &policy, can_run) {
                report.add(level, "runtimes", text);
            }
        }
        Err(error) => report.add(Level::Fail, "policy", error),
    }
    report.store(workspace);
    for finding in install::check(&workspace.host, &workspace.project) {
        report.add(finding.level, "clients", finding.text);
    }
    report
}

impl Report {
    fn add(&mut self, level: Level, topic: &'static str, text: impl ToString) {
        self.checks.push(Check { level, topic, text: self.redactor.redact(&text.to_string()).into_owned() });
    }

    fn sandbox(&mut self, workspace: &Workspace, policy: &Policy) {
        let support = match ctxbox_run::support(&workspace.host, policy) {
            Ok(support) => self.support.insert(support).clone(),
            Err(error) => return self.add(Level::Fail, "sandbox", error),
        };
        let abi = Some(support.landlock_abi).filter(|abi| *abi > 0).map(|abi| format!(", Landlock ABI {abi}"));
        let limits = if support.has_cgroup { "a cgroup and a meter" } else { "a meter, as no cgroup is delegated" };
        self.add(
            Level::Ok,
            "sandbox",
            format!("tier {}{}; limits are kept by {limits}", support.tier, abi.unwrap_or_default()),
        );
        if let Some(cause) = &support.weaker_because {
            self.add(Level::Warn, "sandbox", format!("the full tier is not in use. {cause}"));
        }
        if let Some(cause) = support.no_broker_because.as_ref().filter(|_| cfg!(target_os = "linux")) {
            let lacks = match support.capabilities().creates_beside_protected {
                true => "a protected name that code makes is moved to quarantine, and refusals are inferred",
                false => "code has no sockets, and cannot make names in the project's top folder",
            };
            self.add(Level::Warn, "sandbox", format!("there is no broker, so the fallback applies: {lacks}. {cause}"));
        }
        for exception in support.exceptions() {
            self.add(Level::Warn, "sandbox", format!("this tier cannot stop {exception}"));
        }
        match canaries::probe(&workspace.host) {
            Ok(verdicts) => verdicts.into_iter().for_each(|(level, text)| self.add(level, "canaries", text)),
            Err(error) => self.add(Level::Fail, "canaries", format!("{error:#}")),
        }
    }

    fn policy(&mut self, workspace: &Workspace, policy: &Arc<Policy>) {
        let files: String = policy.files.iter().map(|file| format!(", then {}", file.display())).collect();
        self.add(Level::Ok, "policy", format!("the {} preset{files}", policy.preset));
        for warning in policy.warnings().into_iter().chain(policy.ignored.clone()) {
            self.add(Level::Warn, "policy", warning);
        }
        let can = ctxbox_run::capabilities(&workspace.host, policy);
        let plan = locked(&workspace.planner).preview(policy, can);
        self.secret_files(workspace, policy);
        let has_history = policy.git != GitAccess::None;
        match plan.and_then(|plan| if has_history { policy.hidden_but_tracked(&plan) } else { Ok(Vec::new()) }) {
            Err(error @ PlanError::RootTooWide(_)) => self.add(Level::Warn, "policy", error),
            Err(error) => self.add(Level::Fail, "policy", error),
            Ok(tracked) => {
                for file in tracked.iter().take(5) {
                    let advice = "code can read it from history unless you set filesystem.git = \"none\"";
                    self.add(Level::Warn, "policy", format!("{} is hidden but tracked: {advice}", file.display()));
                }
            }
        }
        for Item { origin, .. } in quarantine::items(workspace).iter().take(5) {
            self.add(
                Level::Warn,
                "quarantine",
                format!("{} was moved away; see `ctxbox restore --list`", origin.display()),
            );
        }
    }

    fn secret_files(&mut self, workspace: &Workspace, policy: &Policy) {
        const SHOWN: usize = 20;
        let found = locked(&workspace.planner).secret_files();
        let readable: Vec<_> = found.iter().filter(|file| policy.check_read(file).is_ok()).collect();
        if readable.is_empty() || policy.secret_files == SecretFiles::Hidden {
            return;
        }
        let names: Vec<_> = readable.iter().take(SHOWN).map(|file| policy.shown(file)).collect();
        let more = if readable.len() > SHOWN { ", …" } else { "" };
        let (count, names) = (counted(readable.len() as u64, "secret file"), names.join(", "));
        let advice = "`ctxbox init`, or extends = \"recommended\" in your policy, hides them";
        self.add(Level::Warn, "policy", format!("code can read {count}: {names}{more}. {advice}"));
    }

    fn store(&mut self, workspace: &Workspace) {
        let folder = &workspace.store_dir;
        // Opening a store would make it.
        if let Some(above) = folder.ancestors().find(|above| above.exists()).filter(|above| above != folder) {
            return match above.is_dir() && rustix::fs::access(above, rustix::fs::Access::WRITE_OK).is_ok() {
                true => self.add(Level::Ok, "store", format!("none yet; it will be in {}", folder.display())),
                false => self.add(Level::Fail, "store", format!("no folder can be made in {}", above.display())),
            };
        }
        let health = match workspace.store().and_then(|store| store.check()) {
            Ok(health) => health,
            Err(error) => return self.add(Level::Fail, "store", error),
        };
        let facts = format!(
            "{}: format {}, SQLite {}, {}",
            health.path.display(),
            health.format,
            health.sqlite,
            counted(health.sources as u64, "source")
        );
        match health.damage {
            Some(damage) => self.add(Level::Fail, "store", format!("{facts}; {damage}")),
            None => self.add(Level::Ok, "store", format!("{facts}; integrity and FTS5 hold")),
        }
        for file in health.set_aside {
            self.add(Level::Warn, "store", format!("a damaged database was set aside as {}", file.display()));
        }
    }

    fn has_failure(&self) -> bool {
        self.checks.iter().any(|check| check.level == Level::Fail)
    }

    pub fn as_text(&self) -> Reply {
        let line = |Check { level, topic, text }: &Check| format!("[{}] {topic}: {text}\n", label(*level));
        Reply { text: self.checks.iter().map(line).collect(), is_error: self.has_failure(), ..Reply::default() }
    }

    pub fn as_json(&self) -> Reply {
        let support = self.support.as_ref();
        let report = json!({
            "ok": !self.has_failure(),
            "tier": support.map(|support| support.tier),
            "landlock_abi": support.map(|support| support.landlock_abi),
            "broker": support.map(|support| support.capabilities().broker),
            "not_enforced": support.map(Support::exceptions),
            "checks": self.checks,
        });
        Reply { text: format!("{report:#}"), ..self.as_text() }
    }
}

fn label(level: Level) -> &'static str {
    match level {
        Level::Ok => "OK",
        Level::Warn => "WARN",
        Level::Fail => "FAIL",
    }
}
