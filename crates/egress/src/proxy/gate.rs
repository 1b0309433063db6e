//! What the connections of one session share: the current rule and credentials, and the way out.

use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Semaphore, watch};

use super::Record;
use crate::certificates::Trust;
use crate::inject::Injector;
use crate::questions::Questions;
use crate::rule::{Route, Rule};
use crate::upstream::Upstream;
use ctxbox_sandbox::lock::locked;

/// For a session. Each takes two descriptors, and a process usually has 1,024.
pub(super) const MAX_CONNECTIONS: usize = 256;

pub struct Gate {
    rule: watch::Sender<Arc<Rule>>,
    injector: Mutex<Arc<Injector>>,
    pub(super) upstream: Upstream,
    pub(crate) trust: Trust,
    pub(super) questions: Arc<Questions>,
    places: Arc<Semaphore>,
    runs: Mutex<Vec<Weak<Record>>>,
}

impl Gate {
    /// A gate with no user to ask, which trusts the system's authorities.
    pub fn new(rule: Rule, upstream: Upstream) -> Arc<Self> {
        Self::for_session(rule, upstream, Trust::default(), Arc::default())
    }

    pub(crate) fn for_session(rule: Rule, upstream: Upstream, trust: Trust, questions: Arc<Questions>) -> Arc<Self> {
        let (rule, places) = (watch::Sender::new(Arc::new(rule)), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        Arc::new(Self { rule, injector: Mutex::default(), upstream, trust, questions, places, runs: Mutex::default() })
    }

    /// Applies to runs that have already started, and ends the connections that it does not allow.
    pub(crate) fn set_rule(&self, rule: Rule) {
        self.rule.send_replace(Arc::new(rule));
    }

    /// Applies from the next request on, also on connections that are open.
    pub(crate) fn set_injector(&self, injector: Injector) {
        *locked(&self.injector) = Arc::new(injector);
    }

    /// Tells a run what happens on the bridge, where connections cannot be traced to a run.
    pub(crate) fn subscribe(&self, record: &Arc<Record>) {
        let mut runs = locked(&self.runs);
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(record));
    }

    pub(super) fn tell_every_run(&self, tell: impl Fn(&Record)) {
        locked(&self.runs).iter().filter_map(Weak::upgrade).for_each(|run| tell(&run));
    }

    /// The policy's rule, with the hosts that the user has allowed since.
    pub(crate) fn rule(&self) -> Arc<Rule> {
        let rule = self.rule.borrow().clone();
        if rule.asks { Arc::new(rule.with_answers(&self.questions)) } else { rule }
    }

    pub(crate) fn injector(&self) -> Arc<Injector> {
        locked(&self.injector).clone()
    }

    /// One for each connection that may be open.
    pub(super) fn places(&self) -> Arc<Semaphore> {
        self.places.clone()
    }

    /// Abandons `work` as soon as a new rule refuses its route.
    pub(super) async fn while_allowed(&self, route: &Route, work: impl Future) {
        let mut changes = self.rule.subscribe();
        let revoked = async {
            loop {
                if let Err(refusal) = self.rule().recheck(route) {
                    return self.tell_every_run(|run| run.refuse(&refusal));
                }
                changes.changed().await.expect("the gate holds the sender");
            }
        };
        tokio::select! {
            biased;
            () = revoked => {}
            _ = work => {}
        }
    }
}
