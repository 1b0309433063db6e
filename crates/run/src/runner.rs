//! What one session's runs share: the private folders, the network, and sandboxes readied for the next calls.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::spares::Spares;
use super::{Options, Reach};
use crate::engine::egress::{Egress, Grant};
use crate::engine::{Call, locked};
use crate::host::{Host, create_private_dir};
use crate::policy::plan::Additions;
use crate::policy::{Policy, PrivateFolders};
use crate::sandbox::{HOST_NAME, Network, Output, Sandbox, Scratch, Setup, Support, Tier};

/// How long a closing session waits for its killed runs to be swept up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Probed once for the process. A failure is probed again, as the user may have fixed it.
pub fn support(host: &Host, policy: &Policy) -> anyhow::Result<Support> {
    static PROBED: Mutex<Option<Support>> = Mutex::new(None);
    let mut probed = locked(&PROBED);
    let support = probed.take().map_or_else(|| Support::probe(host, policy), Ok)?;
    let support = probed.insert(support).clone();
    if support.tier > policy.required_tier && support.tier != Tier::Seatbelt {
        let cause = support.weaker_because.unwrap_or_default();
        bail!(
            "nothing was run: sandbox.require is \"{}\", and only the {} tier starts here. {cause}",
            policy.required_tier,
            support.tier
        );
    }
    Ok(support)
}

#[derive(Default)]
pub struct Runner {
    pub egress: Egress,
    shared: Mutex<Option<Arc<Shared>>>,
    runs: AtomicU64,
}

pub(super) struct Shared {
    /// First, so that they end before their folders go.
    pub spares: Spares,
    scratch: Scratch,
    pub network: Option<Network>,
}

/// One run's hold on folders.
pub(super) struct Lease {
    pub shared: Arc<Shared>,
    number: u64,
    wants_spare: bool,
    _throwaway: Option<Scratch>,
    _cache_layers: Option<File>,
}

impl Lease {
    /// As code sees it. Without mounts the session's runs share a parent folder.
    pub fn own_folder(&self, setup: &Setup) -> PathBuf {
        let parent = setup.seen_inside().run;
        if setup.tier == Tier::Namespaces { parent } else { parent.join(self.number.to_string()) }
    }

    pub fn end(self, sandbox: Sandbox) {
        if self.wants_spare { self.shared.clone().spares.replace((sandbox, self)) } else { drop(sandbox) }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(self.shared.scratch.folders.run.join(self.number.to_string())));
    }
}

impl Runner {
    pub(super) fn sandbox(
        &self,
        call: &Call,
        policy: &Arc<Policy>,
        options: Options,
    ) -> anyhow::Result<(Lease, Sandbox, Grant)> {
        let workspace = &call.workspace;
        let Support { tier, landlock_abi, .. } = support(&workspace.host, policy)?;
        let shared = self.shared(call, tier)?;
        let read_only = options.reach == Reach::ReadOnly;
        let network = shared.network.as_ref().filter(|_| !read_only);
        let grant = if read_only { Grant::default() } else { self.egress.open(call, policy, tier, network)? };

        let online = network.is_some() && !policy.network.is_empty();
        let mut additions = Additions { read_only, online, readable: options.readable, ..Additions::default() };
        additions.readable.extend(grant.readable.iter().cloned());
        additions.sockets.clone_from(&grant.sockets);
        if tier == Tier::Namespaces {
            additions.replaced = NAME_FILES.iter().chain(&grant.replaced_files).cloned().collect();
        }
        let throwaway = read_only.then(|| Scratch::new(&workspace.host)).transpose()?;
        let cache = workspace.project.data_dir.join("cache");
        let private = match &throwaway {
            Some(scratch) => scratch.folders.clone(),
            None => PrivateFolders { cache: cache.join("build"), ..shared.scratch.folders.clone() },
        };
        create_private_dir(&private.cache).with_context(|| format!("cannot create {}", private.cache.display()))?;
        let (cache_layers, layers_lock) = online.then(|| claim_layers(&cache)).flatten().unzip();

        let make_setup = || -> anyhow::Result<Setup> {
            let plan = locked(&workspace.planner).plan(policy, tier, &additions, options.more_to_come)?;
            let (private, cache_layers, loopback_ports) =
                (private.clone(), cache_layers.clone(), grant.loopback_ports.clone());
            Ok(Setup { tier, landlock_abi, plan, private, cache_layers, limits: policy.limits, loopback_ports })
        };
        let setup = make_setup()?;
        // Without mounts, the rules name each entry of a folder, which the set-up does not record.
        let wants_spare = options.more_to_come && options.output == Output::Captured && network.is_some() && !online;
        let spare = wants_spare.then(|| shared.spares.take(&setup)).flatten();
        let mut sandbox = spare.map_or_else(|| Sandbox::prepare(setup, network, options.output), Ok)?;
        if sandbox.wait_ready().is_err() {
            // A file may have been replaced between the plan and the mounts.
            sandbox = Sandbox::prepare(make_setup()?, network, options.output)?;
            sandbox.wait_ready().context("the sandbox did not start, so nothing was run")?;
        }
        let number = self.runs.fetch_add(1, Ordering::Relaxed);
        Ok((Lease { shared, number, wants_spare, _throwaway: throwaway, _cache_layers: layers_lock }, sandbox, grant))
    }

    fn shared(&self, call: &Call, tier: Tier) -> anyhow::Result<Arc<Shared>> {
        let mut shared = locked(&self.shared);
        if call.session.closed.is_cancelled() {
            bail!("the session has ended");
        }
        if let Some(shared) = shared.as_ref().filter(|shared| shared.scratch.is_intact()) {
            return Ok(shared.clone());
        }
        let host = call.workspace.host.clone();
        // New folders do not cut the session off from its jobs' servers or its proxy.
        let network = || shared.as_ref().and_then(|old| old.network.clone()).map_or_else(Network::new, Ok);
        let (scratch, network) = (Scratch::new(&host)?, (tier == Tier::Namespaces).then(network).transpose()?);
        std::thread::spawn(move || Scratch::remove_abandoned(&host));
        Ok(shared.insert(Arc::new(Shared { spares: Spares::default(), scratch, network })).clone())
    }

    pub fn close(&self) {
        let shared = locked(&self.shared).take();
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        while shared.as_ref().is_some_and(|shared| Arc::strong_count(shared) > 1) && Instant::now() < deadline {
            std::thread::sleep(super::TICK / 4);
        }
    }
}

impl crate::net::proxy::Inside for Network {
    fn listen_tcp(&self, address: std::net::SocketAddr) -> std::io::Result<std::net::TcpListener> {
        Network::listen_tcp(self, address)
    }

    fn bind_udp(&self, address: std::net::SocketAddr) -> std::io::Result<std::net::UdpSocket> {
        Network::bind_udp(self, address)
    }
}

/// The sandbox's own user and host names. The host's may come from a directory service, and list other machines.
static NAME_FILES: LazyLock<[(PathBuf, Vec<u8>); 2]> = LazyLock::new(|| {
    let (user, group) = (nix::unistd::geteuid(), nix::unistd::getegid());
    let name = nix::unistd::User::from_uid(user).ok().flatten().map_or("user".into(), |user| user.name);
    let users = format!(
        "{name}:x:{user}:{group}::{}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
        crate::sandbox::PRIVATE_HOME
    );
    let hosts = format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n");
    [("/etc/passwd".into(), users.into()), ("/etc/hosts".into(), hosts.into())]
});

/// Two overlays may not share an upper layer, so each run locks the first set of layers that is free.
fn claim_layers(cache: &std::path::Path) -> Option<(PathBuf, File)> {
    let open = |number: u32| {
        let folder = cache.join(format!("layers-{number}"));
        let lock = create_private_dir(&folder).and_then(|()| File::open(&folder)).ok()?;
        Some((folder, lock))
    };
    (0..64).map_while(open).find(|(_, lock)| lock.try_lock().is_ok())
}
