//! Sandboxes readied for a session's next calls. Each is used once, and only if a set-up made at the call equals its own.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::runner::Lease;
use super::waiting_shell::{Shell, WaitingShell};
use ctxbox_sandbox::lock::locked;
use ctxbox_sandbox::{Network, Output, Sandbox, Setup};

/// A sandbox takes longer to build than a short run lasts, so with only one a batch would wait for each.
const SPARES: usize = 2;
/// About as long as a reply takes to leave.
const REPLY_HEAD_START: Duration = Duration::from_millis(1);

/// A sandbox whose run is over, with the folders that must outlive it.
type Used = (Sandbox, Lease);

#[derive(Default)]
pub(super) struct Spares {
    waiting: Mutex<VecDeque<Sandbox>>,
    shell: Mutex<Option<WaitingShell>>,
    /// To one lasting thread, as starting a thread would delay each reply.
    to_replace: OnceLock<Sender<Used>>,
}

impl Spares {
    pub fn take(&self, setup: &Setup) -> Option<Sandbox> {
        let mut waiting = locked(&self.waiting);
        waiting.retain(|spare| spare.setup == *setup);
        waiting.pop_front()
    }

    pub fn give_back(&self, unused: Sandbox) {
        locked(&self.waiting).push_front(unused);
    }

    pub fn take_shell(&self, shell: &Shell, setup: &Setup) -> Option<WaitingShell> {
        let is_fit = |it: &WaitingShell| it.shell == *shell && it.sandbox.setup == *setup && it.sandbox.is_silent();
        locked(&self.shell).take().filter(is_fit)
    }

    /// Undoing a sandbox and building another take more processor time than a short run, so they wait for its reply.
    pub fn replace(&self, used: Used) {
        let start_thread = || {
            let (sender, receiver) = channel();
            // Without the thread, sending fails and the sandbox is undone at once.
            drop(std::thread::Builder::new().name("spares".into()).spawn(move || replace_all(&receiver)));
            sender
        };
        drop(self.to_replace.get_or_init(start_thread).send(used));
    }

    fn restock(&self, setup: &Setup, network: Option<&Network>) {
        let in_stock = locked(&self.waiting).len();
        for _ in in_stock..SPARES {
            let spare = Sandbox::prepare(setup.clone(), network, Output::Captured);
            locked(&self.waiting).extend(spare.ok());
        }
    }
}

fn replace_all(used: &Receiver<Used>) {
    for first in used {
        std::thread::sleep(REPLY_HEAD_START);
        // The next calls most likely need the same set-up as the latest.
        let (sandbox, lease) = &used.try_iter().last().unwrap_or(first);
        let (shared, spares) = (&lease.shared, &lease.shared.spares);
        if let Some(shell) = lease.shell.clone().filter(|_| locked(&spares.shell).is_none()) {
            *locked(&spares.shell) =
                spares.take(&sandbox.setup).and_then(|it| shell.start_in(it, shared.new_run_folder()));
        }
        spares.restock(&sandbox.setup, shared.network.as_ref());
    }
}
