//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For values that a panic elsewhere cannot leave half-changed, so that a poisoned lock is still good.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
