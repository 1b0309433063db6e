//! What one session's runs share: the private folders, the network, and sandboxes readied for the next calls.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::furnish::Furnished;
use super::spares::Spares;
use super::{Options, Reach};
use crate::Caller;
use crate::waiting_shell::Shell;
use ctxbox_egress::{Egress, Grant};
use ctxbox_policy::host::Host;
use ctxbox_policy::plan::Additions;
use ctxbox_policy::{Policy, PrivateFolders};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::paths::create_private_dir;
use ctxbox_sandbox::{Capabilities, HOST_NAME, Network, Output, Probe, Sandbox, Scratch, Setup, Support};
use tokio_util::sync::CancellationToken;

/// How long a closing session waits for its killed runs to be swept up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Probed once for the process. A failure is probed again, as the user may have fixed it.
pub fn support(host: &Host, policy: &Policy) -> anyhow::Result<Support> {
    static PROBED: Mutex<Option<Support>> = Mutex::new(None);
    let mut probed = locked(&PROBED);
    let probe = || {
        let (plan, scratch_dir) = (policy.system_plan(), &host.scratch_dir());
        Support::probe(&Probe { plan, limits: policy.limits, scratch_dir, variable: &|name| host.variable(name) })
    };
    let support = probed.take().map_or_else(probe, Ok)?;
    let support = probed.insert(support).clone();
    if !support.is_at_least(policy.required_tier) {
        let cause = support.weaker_because.unwrap_or_default();
        bail!(
            "nothing was run: sandbox.require is \"{}\", and only the {} tier starts here. {cause}",
            policy.required_tier,
            support.tier
        );
    }
    Ok(support)
}

/// For questions about the policy, which have an answer even where no sandbox starts.
pub fn capabilities(host: &Host, policy: &Policy) -> Capabilities {
    support(host, policy).map_or(Capabilities::ALL, |support| support.capabilities())
}

#[derive(Default)]
pub struct Runner {
    pub egress: Egress,
    closed: CancellationToken,
    shared: Mutex<Option<Arc<Shared>>>,
}

pub(super) struct Shared {
    /// First, so that they end before their folders go.
    pub spares: Spares,
    scratch: Scratch,
    pub furnished: Mutex<Furnished>,
    pub network: Option<Network>,
    runs: AtomicU64,
}

impl Shared {
    pub fn new_run_folder(&self) -> RunFolder {
        RunFolder(self.scratch.folders.run.join(self.runs.fetch_add(1, Ordering::Relaxed).to_string()))
    }
}

/// Where a run's own files are, if it has no mounts. The session's runs then share the folder above.
pub(super) struct RunFolder(PathBuf);

impl RunFolder {
    /// As code sees it.
    pub fn seen_inside(&self, setup: &Setup) -> PathBuf {
        let parent = setup.seen_inside().run;
        if setup.capabilities().own_root { parent } else { parent.join(self.0.file_name().unwrap_or_default()) }
    }

    pub fn for_script(&self, setup: &Setup) -> PathBuf {
        self.seen_inside(setup).join("code")
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(&self.0));
    }
}

/// One run's hold on folders.
pub(super) struct Lease {
    pub folder: RunFolder,
    pub shared: Arc<Shared>,
    pub wants_spare: bool,
    /// What the next call is likely to start too.
    pub shell: Option<Shell>,
    pub throwaway: Option<Scratch>,
    _cache_layers: Option<File>,
}

impl Lease {
    pub fn end(self, sandbox: Sandbox) {
        if self.wants_spare { self.shared.clone().spares.replace((sandbox, self)) } else { drop(sandbox) }
    }
}

impl Runner {
    pub(super) fn sandbox(
        &self,
        caller: &Caller,
        policy: &Arc<Policy>,
        options: Options,
    ) -> anyhow::Result<(Lease, Sandbox, Grant)> {
        let state = &caller.state;
        let support = support(&state.host, policy)?;
        let can = support.capabilities();
        let shared = self.shared(caller, can)?;
        let read_only = options.reach == Reach::ReadOnly;
        let network = shared.network.as_ref().filter(|_| !read_only);
        let grant = match options.reach {
            Reach::ReadOnly => self.egress.open_nothing(policy),
            Reach::Policy => self.egress.open(&state.host, policy, can, network)?,
        };

        let online = can.own_network && network.is_some() && policy.has_network();
        let mut additions = Additions { read_only, online, readable: options.readable, ..Additions::default() };
        additions.readable.extend(grant.readable.iter().cloned());
        additions.sockets.clone_from(&grant.sockets);
        if can.own_root || can.broker {
            additions.replaced.clone_from(&grant.replaced_files);
        }
        if can.own_root {
            additions.replaced.extend(NAME_FILES.iter().cloned().chain(policy.owner_checked_files()));
        }
        let throwaway = read_only.then(|| Scratch::new(&state.host.scratch_dir())).transpose()?;
        let cache = state.project.data_dir.join("cache");
        let private = match &throwaway {
            Some(scratch) => scratch.folders.clone(),
            None => PrivateFolders { cache: cache.join("build"), ..shared.scratch.folders.clone() },
        };
        create_private_dir(&private.cache).with_context(|| format!("cannot create {}", private.cache.display()))?;
        let (cache_layers, layers_lock) = online.then(|| claim_layers(&cache)).flatten().unzip();

        if !read_only {
            let notes = crate::write_paths::create(policy, can)?;
            locked(&state.notices).extend(notes);
        }
        let make_setup = || -> anyhow::Result<Setup> {
            let mut planner = locked(&state.planner);
            let plan = planner.plan(policy, can, &additions, options.more_to_come)?;
            // Without them the next start is only slower.
            planner.save_listings().ok();
            Ok(Setup {
                judges_reads: can.broker && (options.sees_every_read || plan.hides_within(&state.project.root)),
                records_absent: can.broker && options.sees_every_read,
                cache_layers: cache_layers.clone(),
                serving: if read_only { ctxbox_sandbox::Serving::Ports(Vec::new()) } else { policy.serving() },
                loopback_ports: grant.loopback_ports.clone(),
                loopback_redirects: grant.loopback_redirects.clone(),
                proxy: grant.proxy.clone(),
                has_resolver: can.own_network
                    && grant.replaced_files.iter().any(|(path, _)| path.ends_with("resolv.conf")),
                ..support.setup(plan, private.clone(), policy.limits)
            })
        };
        let setup = make_setup()?;
        // With neither mounts nor a broker, the rules name each entry of a folder, which the set-up does not record.
        let is_repeatable = (can.own_root || can.broker) && !read_only && !policy.has_network();
        let wants_spare = options.more_to_come && options.output == Output::Captured && is_repeatable;
        let spare = wants_spare.then(|| shared.spares.take(&setup)).flatten();
        let mut sandbox = spare.map_or_else(|| Sandbox::prepare(setup, network, options.output), Ok)?;
        if sandbox.wait_ready().is_err() {
            // A file may have been replaced between the plan and the mounts.
            sandbox = Sandbox::prepare(make_setup()?, network, options.output)?;
            sandbox.wait_ready().context("the sandbox did not start, so nothing was run")?;
        }
        let folder = shared.new_run_folder();
        Ok((Lease { folder, shared, wants_spare, shell: None, throwaway, _cache_layers: layers_lock }, sandbox, grant))
    }

    fn shared(&self, caller: &Caller, can: Capabilities) -> anyhow::Result<Arc<Shared>> {
        let mut shared = locked(&self.shared);
        if caller.runner.is_closed() {
            bail!("the session has ended");
        }
        if let Some(shared) = shared.as_ref().filter(|shared| shared.scratch.is_intact()) {
            return Ok(shared.clone());
        }
        let root = &caller.state.project.root;
        if ctxbox_sandbox::defeats_grants(root) {
            bail!(
                "nothing was run: Landlock refuses {} even when it is granted, which is a fault of its file system. On \
                 Docker Desktop, keep the project in a named volume and not in a share of the host",
                root.display()
            );
        }
        let parent = caller.state.host.scratch_dir();
        let scratch = Scratch::new(&parent)?;
        let network = match shared.as_ref().and_then(|old| old.network.clone()) {
            _ if !can.own_network => can.broker.then(|| Network::on_host(&scratch.folders)),
            // New folders do not cut the session off from its jobs' servers or its proxy.
            Some(kept) => Some(kept),
            None => Some(Network::new()?),
        };
        std::thread::spawn(move || Scratch::remove_abandoned(&parent));
        let (spares, furnished, runs) = Default::default();
        Ok(shared.insert(Arc::new(Shared { spares, scratch, furnished, network, runs })).clone())
    }

    /// The way to the servers that the session's code has started.
    pub fn network(&self) -> Option<Network> {
        locked(&self.shared).as_ref()?.network.clone()
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Ends the runs, waits for them and removes the private folders.
    pub fn close(&self) {
        self.closed.cancel();
        let shared = locked(&self.shared).take();
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        while shared.as_ref().is_some_and(|shared| Arc::strong_count(shared) > 1) && Instant::now() < deadline {
            std::thread::sleep(super::TICK / 4);
        }
    }
}

/// The sandbox's own user and host names. The host's may come from a directory service, and list other machines.
static NAME_FILES: LazyLock<[(PathBuf, Vec<u8>); 2]> = LazyLock::new(|| {
    let (user, group) = (nix::unistd::geteuid(), nix::unistd::getegid());
    let name = nix::unistd::User::from_uid(user).ok().flatten().map_or("user".into(), |user| user.name);
    let users = format!(
        "{name}:x:{user}:{group}::{}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
        ctxbox_sandbox::PRIVATE_HOME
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
