//! An answer that the loop asks for and does not wait for.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use super::{BoxError, Waker, lock};

type Slot<T> = Mutex<Option<Result<T, BoxError>>>;

/// Gives one answer, at once or later from any thread. Dropping it unanswered is an error.
#[must_use = "dropping it unanswered is an error for whoever asked"]
pub struct Reply<T> {
    slot: Weak<Slot<T>>,
    waker: Waker,
}

impl<T> Reply<T> {
    /// Gives the answer, and wakes the loop that asked.
    pub fn finish(mut self, answer: Result<T, BoxError>) {
        self.answer_once(|| answer);
    }

    /// Whether the answer is no longer awaited.
    pub fn is_abandoned(&self) -> bool {
        self.slot.strong_count() == 0
    }

    fn answer_once(&mut self, answer: impl FnOnce() -> Result<T, BoxError>) {
        if let Some(slot) = std::mem::take(&mut self.slot).upgrade() {
            *lock(&slot) = Some(answer());
            self.waker.wake();
        }
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        self.answer_once(|| Err("it gave no answer".into()));
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

/// The asker's end of a [`Reply`].
pub(crate) struct Awaited<T>(Arc<Slot<T>>);

impl<T> Awaited<T> {
    pub(crate) fn ask(waker: &Waker, ask: impl FnOnce(Reply<T>)) -> Self {
        let slot = Arc::default();
        ask(Reply { slot: Arc::downgrade(&slot), waker: waker.clone() });
        Self(slot)
    }

    pub(crate) fn take(&self) -> Option<Result<T, BoxError>> {
        lock(&self.0).take()
    }
}
