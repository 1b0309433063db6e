//! Locking a mutex whether or not a thread has panicked with it.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One call's panic must not take the others down with it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
