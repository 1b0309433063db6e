//! Chooses the tier by building a real sandbox in each and watching it refuse something.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::error::{During, Result, Step};
use super::{Event, Exit, Network, Output, Sandbox, Scratch, Setup, SetupError, Start, Tier, platform};
use crate::canaries::{self, Scene};
use crate::plan::Plan;
use crate::{Capabilities, Limits, PrivateFolders, Serving};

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
    /// `CTXBOX_TIER`, `CTXBOX_BROKER` and `CTXBOX_LANDLOCK_ABI` can only lower the result.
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
        let switched_off = match (probe.variable)("CTXBOX_BROKER").map(str::to_ascii_lowercase).as_deref() {
            None | Some("on") => (!platform::HAS_BROKER).then(|| "this system has none".to_owned()),
            Some("off") => Some("CTXBOX_BROKER is set to off".to_owned()),
            Some(other) => return Err(NoTier(format!("CTXBOX_BROKER must be on or off, not {other:?}"))),
        };
        for &tier in tiers {
            let (no_broker_because, weaker_because) = (switched_off.clone(), failures.last().cloned());
            match (Self { tier, landlock_abi, no_broker_because, weaker_because, has_cgroup }).proved(probe) {
                Ok(support) => return Ok(support),
                Err(error) => failures.push(format!("In the {tier} tier, {error}")),
            }
        }
        Err(NoTier(failures.join(". ")))
    }

    /// With the broker if that works, and otherwise without.
    fn proved(mut self, probe: &Probe) -> Result<Self> {
        let network = self.capabilities().own_network.then(Network::new).transpose()?;
        match attempt(probe, &self, network.as_ref()) {
            Err(error) if self.no_broker_because.is_none() => {
                self.no_broker_because = Some(Step::Broker.error(error.cause()).to_string());
                attempt(probe, &self, network.as_ref())?;
            }
            attempted => attempted?,
        }
        // The profile's language has no documentation, and can change with any release of macOS.
        if self.tier == Tier::Seatbelt {
            try_canaries(probe, &self, network.as_ref())?;
        }
        Ok(self)
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.tier, self.no_broker_because.is_none())
    }

    /// macOS has one tier, which stands for any.
    pub fn is_at_least(&self, required: Tier) -> bool {
        self.tier <= required || self.tier == Tier::Seatbelt
    }

    /// A set-up with no way to the network.
    pub fn setup(&self, plan: impl Into<Arc<Plan>>, private: PrivateFolders, limits: Limits) -> Setup {
        Setup {
            tier: self.tier,
            landlock_abi: self.landlock_abi,
            broker: self.capabilities().broker,
            judges_reads: false,
            records_absent: false,
            plan: plan.into(),
            private,
            cache_layers: None,
            limits,
            loopback_ports: Vec::new(),
            loopback_redirects: Vec::new(),
            proxy: None,
            has_resolver: false,
            serving: Serving::Ports(Vec::new()),
        }
    }

    /// The exceptions to the promise that code gets only what the policy grants.
    pub fn exceptions(&self) -> Vec<&'static str> {
        let (abi, broker) = (self.landlock_abi, self.capabilities().broker);
        let all: &[(bool, &str)] = match self.tier {
            Tier::Namespaces => &[
                (
                    abi < 9,
                    "connections to a Unix socket in a `read` folder, or one opened in the project while code runs",
                ),
                (!broker, "a protected name existing for a moment, until it is moved to quarantine"),
                (abi < 2, "nothing more, but renames between folders fail on this kernel, which breaks many builds"),
            ],
            Tier::Landlock => &[
                (!broker, "changes of mode, group and time on files outside the grants"),
                (true, "learning the size, times and attributes of any file, and names in other folders"),
                (abi < 6 && !broker, "signals to your other processes"),
                (
                    broker,
                    "the machine's other users connecting to a server that code starts, as it is on the host's loopback",
                ),
                (broker, "running a hidden file of the project that is an executable program"),
            ],
            Tier::Seatbelt => &[
                (true, "a process that leaves its group outliving the run, still confined"),
                (true, "learning the size and times of any file"),
                (true, "opening a here-document of your own bash 3.2 in /var/tmp, if code guesses its name in time"),
                (true, "while hosts are allowed, requests that the system's certificate service makes for code"),
                (true, "with network.publish or network.host_loopback, other machines connecting to code's server"),
            ],
        };
        all.iter().filter(|(applies, _)| *applies).map(|(_, exception)| *exception).collect()
    }
}

fn attempt(probe: &Probe, support: &Support, network: Option<&Network>) -> Result<()> {
    let scratch = Scratch::new(probe.scratch_dir)?;
    let canary = scratch.folders.tmp.with_file_name("canary");
    std::fs::write(&canary, "canary\n").during_at(Step::Scratch, &canary)?;
    let setup = support.setup(probe.plan.clone(), scratch.folders.clone(), probe.limits);
    // Then the shell starts only if the broker can read its paths and hand it descriptors.
    let setup = Setup { judges_reads: setup.broker, ..setup };
    let granted = setup.seen_inside().tmp;
    let words = ["/bin/sh", "-c", PROBE_SCRIPT, "sh"].map(Path::new).into_iter().chain([&*granted, &*canary]);
    let start = Start { arguments: words.map(Into::into).collect(), folder: "/".into(), ..Start::default() };

    match run(setup, network, start)?.0 {
        Exit::Code(42) => Ok(()),
        exit => Err(Step::Probe.error(format!("the test shell ended with {exit:?}"))),
    }
}

fn try_canaries(probe: &Probe, support: &Support, network: Option<&Network>) -> Result<()> {
    let (scene, scratch) = (Scene::new(probe.scratch_dir)?, Scratch::new(probe.scratch_dir)?);
    let setup = support.setup(scene.plan(probe.plan.clone()), scratch.folders.clone(), probe.limits);
    let (exit, output) =
        run(setup, network, Start { arguments: scene.command.clone(), folder: "/".into(), ..Start::default() })?;
    let outcomes =
        canaries::outcomes(&output).ok_or(format!("the canaries ended with {exit:?}")).during(Step::Probe)?;
    let breaches: Vec<_> = outcomes.into_iter().filter_map(|(what, got_through)| got_through.then_some(what)).collect();
    if breaches.is_empty() {
        Ok(())
    } else {
        Err(Step::Probe.error(format!("nothing stopped {}", breaches.join("; "))))
    }
}

/// How the command ended, and its stdout.
fn run(setup: Setup, network: Option<&Network>, start: Start) -> Result<(Exit, Vec<u8>)> {
    let (mut sandbox, mut output) = (Sandbox::prepare(setup, network, Output::Captured)?, Vec::new());
    sandbox.start(start)?;
    loop {
        match sandbox.next(PROBE_TIMEOUT).during(Step::Probe)? {
            Event::Ended(ended) => return Ok((ended.exit, output)),
            Event::Quiet => return Err(Step::Probe.error("the test program did not end")),
            Event::Stdout(data) => output.extend_from_slice(data),
            Event::Stderr(_) => {}
        }
    }
}
