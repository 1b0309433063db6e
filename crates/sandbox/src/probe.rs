//! Chooses the tier by building a real sandbox in each and watching it refuse something.

use std::path::Path;
use std::time::Duration;

use super::error::{During, Result, Step};
use super::{Event, Exit, Network, Output, Sandbox, Scratch, Setup, SetupError, Start, Tier, platform};
use crate::plan::Plan;
use crate::{Capabilities, Limits, PrivateFolders};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// Exits with 42 only if a granted file can be written and another cannot be read.
const PROBE_SCRIPT: &str = r#"echo > "$1/probe" || exit 1; read -r line < "$2" && exit 2; exit 42"#;

/// What a trial sandbox is built from.
pub struct Probe<'a> {
    /// Enough to start a shell.
    pub plan: Plan,
    pub limits: Limits,
    pub scratch_dir: &'a Path,
    /// Looks up one of the user's variables.
    pub variable: &'a dyn Fn(&str) -> Option<&'a str>,
}

/// What this machine can enforce.
#[derive(Debug, Clone)]
pub struct Support {
    pub tier: Tier,
    /// The Landlock ABI in use, or 0 on macOS.
    pub landlock_abi: u8,
    /// Why there is no broker, if there is none.
    pub no_broker_because: Option<String>,
    /// Why a stronger tier is not in use.
    pub weaker_because: Option<String>,
    /// Whether a delegated cgroup backs the limits.
    pub has_cgroup: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("no sandbox can start here, so nothing was run. {0}")]
pub struct NoTier(String);

impl Support {
    /// `CTXBOX_TIER` and `CTXBOX_LANDLOCK_ABI` can only lower the result.
    pub fn probe(probe: &Probe) -> std::result::Result<Self, NoTier> {
        let refused = |error: SetupError| NoTier(error.to_string());
        let has_cgroup = platform::Cgroup::is_delegated();
        let mut landlock_abi = platform::landlock_abi().map_err(refused)?;
        if let Some(forced) = (probe.variable)("CTXBOX_LANDLOCK_ABI") {
            let bad = |_| NoTier(format!("CTXBOX_LANDLOCK_ABI must be a number, not {forced:?}"));
            landlock_abi = landlock_abi.min(forced.parse().map_err(bad)?);
        }
        let mut tiers = platform::TIERS;
        let mut failures = Vec::new();
        if let Some(forced) = (probe.variable)("CTXBOX_TIER") {
            let names: Vec<_> = tiers.iter().map(Tier::to_string).collect();
            let unknown = || NoTier(format!("CTXBOX_TIER must be {}, not {forced:?}", names.join(" or ")));
            let at = names.iter().position(|name| name.eq_ignore_ascii_case(forced)).ok_or_else(unknown)?;
            failures.extend((at > 0).then(|| format!("CTXBOX_TIER is set to {forced}")));
            tiers = &tiers[at..=at];
        }
        for &tier in tiers {
            match attempt(probe, tier, landlock_abi) {
                Ok(()) => {
                    return Ok(Self {
                        tier,
                        landlock_abi,
                        no_broker_because: Some("this system has none".into()),
                        weaker_because: failures.pop(),
                        has_cgroup,
                    });
                }
                Err(error) => failures.push(format!("In the {tier} tier, {error}")),
            }
        }
        Err(NoTier(failures.join(". ")))
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.tier, self.no_broker_because.is_none())
    }

    /// macOS has one tier, which stands for any.
    pub fn is_at_least(&self, required: Tier) -> bool {
        self.tier <= required || self.tier == Tier::Seatbelt
    }

    /// A set-up with no way to the network.
    pub fn setup(&self, plan: Plan, private: PrivateFolders, limits: Limits) -> Setup {
        Setup {
            tier: self.tier,
            landlock_abi: self.landlock_abi,
            broker: self.capabilities().broker,
            judges_reads: false,
            plan,
            private,
            cache_layers: None,
            limits,
            loopback_ports: Vec::new(),
            loopback_redirects: Vec::new(),
            has_resolver: false,
        }
    }

    /// The exceptions to the promise that code gets only what the policy grants.
    pub fn exceptions(&self) -> Vec<&'static str> {
        let abi = self.landlock_abi;
        let all: &[(bool, &str)] = match self.tier {
            Tier::Namespaces => &[
                (
                    abi < 9,
                    "connections to a Unix socket in a `read` folder, or one opened in the project while code runs",
                ),
                (abi < 2, "nothing more, but renames between folders fail on this kernel, which breaks many builds"),
            ],
            Tier::Landlock => &[
                (true, "changes of mode, group and time on files outside the grants"),
                (true, "learning the size, times and attributes of any file, and names in other folders"),
                (abi < 6, "signals to your other processes"),
            ],
            Tier::Seatbelt => &[
                (true, "a process that leaves its group outliving the run, still confined"),
                (true, "learning the size and times of any file"),
            ],
        };
        all.iter().filter(|(applies, _)| *applies).map(|(_, exception)| *exception).collect()
    }
}

fn attempt(probe: &Probe, tier: Tier, landlock_abi: u8) -> Result<()> {
    let scratch = Scratch::new(probe.scratch_dir)?;
    let canary = scratch.folders.tmp.with_file_name("canary");
    std::fs::write(&canary, "canary\n").during_at(Step::Scratch, &canary)?;
    let setup = Setup {
        tier,
        landlock_abi,
        broker: false,
        judges_reads: false,
        loopback_redirects: Vec::new(),
        has_resolver: false,
        plan: probe.plan.clone(),
        private: scratch.folders.clone(),
        cache_layers: None,
        limits: probe.limits,
        loopback_ports: Vec::new(),
    };
    let granted = setup.seen_inside().tmp;
    let words = ["/bin/sh", "-c", PROBE_SCRIPT, "sh"].map(Path::new).into_iter().chain([&*granted, &*canary]);
    let start = Start { arguments: words.map(Into::into).collect(), folder: "/".into(), ..Start::default() };

    let network = (tier == Tier::Namespaces).then(Network::new).transpose()?;
    let mut sandbox = Sandbox::prepare(setup, network.as_ref(), Output::Captured)?;
    sandbox.start(start)?;
    loop {
        match sandbox.next(PROBE_TIMEOUT).during(Step::Probe)? {
            Event::Ended(ended) if ended.exit == Exit::Code(42) => return Ok(()),
            Event::Ended(ended) => return Err(Step::Probe.error(format!("the test shell ended with {:?}", ended.exit))),
            Event::Quiet => return Err(Step::Probe.error("the test shell did not end")),
            Event::Stdout(_) | Event::Stderr(_) => {}
        }
    }
}
