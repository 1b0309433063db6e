//! Caps the runs that go at once in this process. The rest wait, in order.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::bail;

use super::TICK;
use crate::Caller;
use ctxbox_sandbox::lock::locked;

/// Each waiting call holds a thread, and searches need threads too.
const MAX_WAITING: usize = 256;

struct Queue {
    running: u32,
    waiting: VecDeque<u64>,
    tickets: u64,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { running: 0, waiting: VecDeque::new(), tickets: 0 });
static CHANGED: Condvar = Condvar::new();

/// The right to run, given back on drop.
pub struct Turn(());

impl Turn {
    pub fn wait(caller: &Caller) -> anyhow::Result<Self> {
        let mut queue = locked(&QUEUE);
        // A lone run is within any limit, and is spared a look at the policy.
        let is_alone = queue.running == 0 && queue.waiting.is_empty();
        let at_once = if is_alone { 1 } else { caller.state.policy()?.limits.concurrent_runs };
        if queue.waiting.len() >= MAX_WAITING {
            bail!(
                "{MAX_WAITING} runs are waiting already (limits.concurrent_runs = {at_once}); try again when some have ended"
            );
        }
        queue.tickets += 1;
        let ticket = queue.tickets;
        queue.waiting.push_back(ticket);
        let is_cancelled = || caller.cancel.is_cancelled() || caller.runner.is_closed();
        while !is_cancelled() && (queue.running >= at_once || queue.waiting.front() != Some(&ticket)) {
            queue = CHANGED.wait_timeout(queue, TICK * 5).unwrap_or_else(PoisonError::into_inner).0;
        }
        queue.waiting.retain(|waiting| *waiting != ticket);
        CHANGED.notify_all();
        if is_cancelled() {
            bail!("cancelled before it started");
        }
        queue.running += 1;
        Ok(Self(()))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        locked(&QUEUE).running -= 1;
        CHANGED.notify_all();
    }
}
