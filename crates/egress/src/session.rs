//! Opens the way out for each run of a session.
//!
//! With nothing granted, no thread starts, no socket is bound and no file is read.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Context;

use crate::Grant;
use crate::certificates::Trust;
use crate::inbound::{Published, not_published};
use crate::inject::{Injector, Keyring};
use crate::proxy::{self, Bridge, Entrance, Gate, Inside, RESOLVER, Redirect};
use crate::questions::Questions;
use crate::rule::Rule;
use crate::upstream::Upstream;
use ctxbox_policy::host::Host;
use ctxbox_policy::{Policy, Refusal};
use ctxbox_sandbox::greeting::Proxy;
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::{Capabilities, Network};

#[derive(Default)]
pub struct Egress {
    pub questions: Arc<Questions>,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    gate: Option<Arc<Gate>>,
    /// The runs that hold a [`Share`].
    runs: usize,
    bridge: Option<Bridge>,
    published: Option<Published>,
    /// The ports of which a run has been told that they could not be published.
    told_of_ports: BTreeSet<u16>,
    keyring: Keyring,
    /// Everything granted so far, as code may have kept a copy of a value that is no longer granted.
    secrets: BTreeSet<String>,
}

/// Keeps open the fixed addresses that a session's runs have in common.
pub(crate) struct Share(Arc<Mutex<Shared>>);

impl Drop for Share {
    fn drop(&mut self) {
        let mut shared = locked(&self.0);
        shared.runs -= 1;
        if shared.runs == 0 {
            (shared.bridge, shared.published) = (None, None);
        }
    }
}

impl Egress {
    pub fn open(
        &self,
        host: &Host,
        policy: &Policy,
        can: Capabilities,
        network: Option<&Network>,
    ) -> anyhow::Result<Grant> {
        let gathered = policy.gather_credentials();
        let rule = Rule::for_code(policy, &gathered.hosts);
        // Declared before the guard, so that on an error the lock is free again when its share is dropped.
        let mut grant = Grant {
            env: gathered.variables,
            home_files: gathered.home_files,
            readable: gathered.readable,
            sockets: gathered.sockets,
            withheld: gathered.withheld,
            ..Grant::default()
        };
        let mut shared = locked(&self.shared);
        shared.runs += 1;
        grant.share = Some(Share(self.shared.clone()));
        shared.secrets.extend(gathered.secrets);
        grant.secrets = shared.secrets.iter().cloned().collect();
        let needs_proxy = can.reaches_proxy && (!rule.hosts.is_empty() || rule.asks);
        if needs_proxy && shared.gate.is_none() {
            let (upstream, trust) = (Upstream::of(host)?, Trust::of(host, policy));
            shared.gate = Some(Gate::for_session(rule.clone(), upstream, trust, self.questions.clone()));
        }
        let (injector, handout) =
            shared.keyring.admit(gathered.injections).context("cannot set up credentials.inject")?;
        shared.apply(&rule, injector);
        if !can.reaches_proxy {
            refuse_without_a_proxy(&rule, &grant)?;
        }
        if let Some(gate) = shared.gate.clone().filter(|_| needs_proxy) {
            let opened = match network {
                _ if !can.own_network => open_on_host(&mut grant, &gate, can),
                Some(network) => shared.open_inside(&mut grant, &gate, network),
                None => anyhow::bail!("network.allow needs a network namespace, and this run has none"),
            };
            opened.context("cannot start the proxy for network.allow")?;
            // The host's has search domains, which would be tried and refused.
            grant.replaced_files.push(("/etc/resolv.conf".into(), format!("nameserver {RESOLVER}\n").into_bytes()));
            grant.pass_certificate_settings(host, policy);
            let authorities = Some(&handout.authorities).filter(|pem| !pem.is_empty());
            grant.certificates = authorities.map(|pem| gate.trust.bundle(host, policy) + pem);
        }
        grant.add_stand_ins(handout);
        grant.withheld.extend(shared.publish(policy, &rule, can, network));
        Ok(grant)
    }

    /// For a run with no network and no credentials. A file that it reads may still hold a granted value.
    pub fn open_nothing(&self, policy: &Policy) -> Grant {
        Grant { secrets: self.secrets(policy), ..Grant::default() }
    }

    /// The values of the credentials that are granted or injected now, or were earlier in the session.
    pub fn secrets(&self, policy: &Policy) -> Vec<String> {
        let mut shared = locked(&self.shared);
        shared.secrets.extend(policy.credential_secrets());
        shared.secrets.iter().cloned().collect()
    }

    /// Holds the runs that are still going to the policy as it stands now.
    pub fn enforce(&self, policy: &Policy) {
        let mut shared = locked(&self.shared);
        let gathered = policy.gather_credentials();
        let rule = Rule::for_code(policy, &gathered.hosts);
        // On a failure nothing is injected or published, and the next run says why.
        let (injector, _) = shared.keyring.admit(gathered.injections).unwrap_or_default();
        shared.apply(&rule, injector);
        shared.published.iter_mut().for_each(|published| drop(published.update(&rule.published)));
    }
}

impl Shared {
    fn apply(&mut self, rule: &Rule, injector: Injector) {
        if let Some(gate) = &self.gate {
            gate.set_injector(injector);
            gate.set_rule(rule.clone());
        }
        self.bridge.iter_mut().for_each(Bridge::update);
    }

    /// Where code shares the host's loopback, its servers are there already. Returns what the run has to be told.
    fn publish(&mut self, policy: &Policy, rule: &Rule, can: Capabilities, network: Option<&Network>) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        for &port in &policy.published_ports {
            let cause = match (can.reaches_proxy, rule.published.contains(&port)) {
                (false, _) => "with no broker and no network namespace code has no sockets",
                (true, false) => "the policy also lets code reach the host's own server on it",
                (true, true) => continue,
            };
            refusals.extend(self.told_of_ports.insert(port).then(|| not_published(port, cause)));
        }
        let Some(network) = network.filter(|_| can.own_network) else { return refusals };
        let published = self.published.get_or_insert_with(|| Published::new(network.clone()));
        for (port, cause) in published.update(&rule.published) {
            // The user may run the same server outside, which is no matter while code runs none.
            if self.told_of_ports.insert(port) || published.is_served_inside(port) {
                refusals.push(not_published(port, format!("the host will not give it ({cause})")));
            }
        }
        refusals
    }

    fn open_inside(&mut self, grant: &mut Grant, gate: &Arc<Gate>, network: &Network) -> std::io::Result<()> {
        gate.subscribe(&grant.record);
        let bridge = match self.bridge.take() {
            Some(bridge) => bridge,
            None => Bridge::start(Arc::new(network.clone()), gate.clone())?,
        };
        self.bridge.insert(bridge).update();
        grant.name_proxy(Entrance::inside(network, gate.clone(), grant.record.clone())?, false);
        Ok(())
    }
}

/// A broker leads each listed loopback port through the gate. Without one code connects straight to the port, unless a
/// credential is injected there.
fn open_on_host(grant: &mut Grant, gate: &Arc<Gate>, can: Capabilities) -> std::io::Result<()> {
    let entrance = Entrance::on_host(gate.clone(), grant.record.clone())?;
    grant.loopback_ports.push(entrance.address.port());
    let password = entrance.password().filter(|_| can.broker);
    grant.proxy = password.map(|password| Proxy { port: entrance.address.port(), password: password.into() });
    let mut carries_loopback = false;
    for (port, target) in proxy::listed_ports(&gate.rule()) {
        if can.broker {
            let redirect = Redirect::to(target, gate.clone(), grant.record.clone())?;
            grant.loopback_redirects.push((port, redirect.port));
            grant.redirects.push(redirect);
        } else if gate.injector().covers(&target) {
            carries_loopback = true;
        } else {
            grant.loopback_ports.push(port);
        }
    }
    grant.name_proxy(entrance, carries_loopback);
    // With no broker no name server answers, and Node reads the proxy variables only when told to (from 22.21 and 24 on).
    grant.env.extend((!can.broker).then(|| ("NODE_USE_ENV_PROXY".into(), "1".into())));
    Ok(())
}

/// Landlock can tell ports apart but not hosts, so code that could reach the proxy could reach anything on that port.
fn refuse_without_a_proxy(rule: &Rule, grant: &Grant) -> Result<(), Refusal> {
    let socket = grant.sockets.first().map(|socket| socket.display().to_string());
    let Some(subject) = rule.hosts.entries().next().or(socket) else {
        return Ok(());
    };
    Err(Refusal::new(
        subject,
        "is granted, but with no broker and no network namespace nothing can hold code to the list, so nothing ran. \
         See what `ctxbox doctor` advises, or remove it from [network] or [credentials]",
    ))
}

impl Inside for Network {
    fn listen_tcp(&self, address: std::net::SocketAddr) -> std::io::Result<std::net::TcpListener> {
        Network::listen_tcp(self, address)
    }

    fn bind_udp(&self, address: std::net::SocketAddr) -> std::io::Result<std::net::UdpSocket> {
        Network::bind_udp(self, address)
    }
}
