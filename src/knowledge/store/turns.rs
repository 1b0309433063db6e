//! One thread of a process indexes a source, and others that need it wait, so that no batch is prepared twice.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};

use ctxbox_sandbox::lock::locked;

#[derive(Default)]
pub(super) struct Turns {
    /// The sources being indexed, each with the bytes that are done.
    progress: Mutex<HashMap<i64, u64>>,
    changed: Condvar,
}

/// Ends when it is dropped.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    source: i64,
}

impl Turns {
    /// If another thread has the turn, this waits for news of any source, and returns how far that thread had come.
    pub fn take_or_wait(&self, source: i64) -> Result<Turn<'_>, u64> {
        let mut progress = locked(&self.progress);
        if progress.contains_key(&source) {
            let progress = self.changed.wait(progress).unwrap_or_else(PoisonError::into_inner);
            return Err(progress.get(&source).copied().unwrap_or(0));
        }
        progress.insert(source, 0);
        Ok(Turn { turns: self, source })
    }
}

impl Turn<'_> {
    pub fn report(&self, done: u64) {
        locked(&self.turns.progress).insert(self.source, done);
        self.turns.changed.notify_all();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        locked(&self.turns.progress).remove(&self.source);
        self.turns.changed.notify_all();
    }
}
