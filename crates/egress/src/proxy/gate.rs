//! One session's current rule, and the record of what it refused.

use std::sync::{Arc, Mutex, Weak};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::rule::{ConnectError, Refusal, Route, Rule, Target};
use crate::upstream::Upstream;
use ctxbox_sandbox::lock::locked;

/// For a session. Each takes two descriptors, and a process usually has 1,024.
pub const MAX_CONNECTIONS: usize = 256;
const MAX_REFUSALS: usize = 32;
const RELAY_BYTES: usize = 32 << 10;

/// The distinct hosts that one run was refused.
#[derive(Debug, Default)]
pub struct Refusals(Mutex<Vec<Refusal>>);

impl Refusals {
    pub fn note(&self, refusal: Refusal) {
        let mut noted = locked(&self.0);
        if noted.len() < MAX_REFUSALS && noted.iter().all(|earlier| earlier.subject != refusal.subject) {
            noted.push(refusal);
        }
    }

    pub fn list(&self) -> Vec<Refusal> {
        locked(&self.0).clone()
    }
}

pub struct Gate {
    rule: watch::Sender<Arc<Rule>>,
    upstream: Upstream,
    places: Arc<Semaphore>,
    runs: Mutex<Vec<Weak<Refusals>>>,
}

impl Gate {
    pub fn new(rule: Rule, upstream: Upstream) -> Arc<Self> {
        let (rule, places) = (watch::Sender::new(Arc::new(rule)), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        Arc::new(Self { rule, upstream, places, runs: Mutex::default() })
    }

    /// Applies to runs that have already started, and ends the connections that it does not allow.
    pub fn set_rule(&self, rule: Rule) {
        self.rule.send_replace(Arc::new(rule));
    }

    /// Tells a run of the refusals on the bridge, where connections cannot be traced to a run.
    pub fn subscribe(&self, refusals: &Arc<Refusals>) {
        let mut runs = locked(&self.runs);
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(refusals));
    }

    pub(super) fn tell_every_run(&self, refusal: &Refusal) {
        let runs = locked(&self.runs);
        runs.iter().filter_map(Weak::upgrade).for_each(|run| run.note(refusal.clone()));
    }

    pub(super) fn rule(&self) -> Arc<Rule> {
        self.rule.borrow().clone()
    }

    pub(super) async fn wait_for_place(&self) -> OwnedSemaphorePermit {
        self.places.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// `scheme` picks the upstream proxy. `run` hears of a refusal, or every run if there is none.
    pub(super) async fn route(
        &self,
        target: &Target,
        scheme: &str,
        run: Option<&Refusals>,
    ) -> Result<Route, ConnectError> {
        let is_loopback = target.fixed_addresses().is_some_and(|addresses| addresses.iter().all(|ip| ip.is_loopback()));
        let upstream = self.upstream.proxy_for(scheme, target).filter(|_| !is_loopback);
        self.rule().route(target, upstream).await.inspect_err(|error| match (error, run) {
            (ConnectError::Refused(refusal), Some(run)) => run.note(refusal.clone()),
            (ConnectError::Refused(refusal), None) => self.tell_every_run(refusal),
            _ => {}
        })
    }

    /// A connection that carries bytes we do not look at.
    pub(super) async fn tunnel(
        &self,
        target: &Target,
        run: Option<&Refusals>,
    ) -> Result<(Route, TcpStream), ConnectError> {
        let route = self.route(target, if target.port == 80 { "http" } else { "https" }, run).await?;
        let server = route.connect().await?;
        Ok((route, server))
    }

    pub(super) async fn relay(&self, mut client: impl AsyncRead + AsyncWrite + Unpin, tunnel: (Route, TcpStream)) {
        let (route, mut server) = tunnel;
        let copy = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, RELAY_BYTES, RELAY_BYTES);
        self.while_allowed(&route, copy).await;
    }

    /// Abandons `work` as soon as a new rule refuses its route.
    pub(super) async fn while_allowed(&self, route: &Route, work: impl Future) {
        let mut rules = self.rule.subscribe();
        let revoked = async {
            loop {
                let rule = rules.borrow_and_update().clone();
                if let Err(refusal) = rule.recheck(route) {
                    return self.tell_every_run(&refusal);
                }
                rules.changed().await.expect("the gate holds the sender");
            }
        };
        tokio::select! {
            biased;
            () = revoked => {}
            _ = work => {}
        }
    }
}
