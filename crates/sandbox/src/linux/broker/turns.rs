//! Keeps a run's moves apart from its other changes.
//!
//! A change is judged and recorded by its real path, and then made through a handle. A move in between would have it
//! made at another path than the one on record.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

#[derive(Default)]
pub(super) struct Turns(RwLock<()>);

/// One call's hold. Once it has begun, asking again changes nothing.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    held: RefCell<Option<Held<'a>>>,
}

enum Held<'a> {
    Shared { _guard: RwLockReadGuard<'a, ()> },
    Alone { _guard: RwLockWriteGuard<'a, ()> },
}

impl<'a> Turn<'a> {
    pub fn new(turns: &'a Turns) -> Self {
        Self { turns, held: RefCell::default() }
    }

    /// Comes before the path is resolved.
    pub fn begin_change(&self) {
        let wait = || Held::Shared { _guard: self.turns.0.read().unwrap_or_else(PoisonError::into_inner) };
        self.held.borrow_mut().get_or_insert_with(wait);
    }

    /// Comes before either path is resolved.
    pub fn begin_move(&self) {
        let wait = || Held::Alone { _guard: self.turns.0.write().unwrap_or_else(PoisonError::into_inner) };
        self.held.borrow_mut().get_or_insert_with(wait);
    }

    /// Comes before any wait for the run's processes, which may be waiting for their own turn.
    pub fn end(&self) {
        self.held.take();
    }
}
