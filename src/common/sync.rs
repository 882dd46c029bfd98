use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks despite poison. Our locks guard values that are whole between any two statements, and several
/// are taken in `drop`, where a second panic would abort the process.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
