use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::common::Waker;

/// Tells a consumer, from any thread, that records or a guard have been dropped or acknowledged.
pub(crate) struct Signal {
    is_raised: AtomicBool,
    waker: Waker,
}

impl Signal {
    pub(crate) fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { is_raised: AtomicBool::new(false), waker })
    }

    pub(crate) fn raise(&self) {
        if !self.is_raised.swap(true, Ordering::AcqRel) {
            self.waker.wake();
        }
    }

    pub(crate) fn take(&self) -> bool {
        self.is_raised.swap(false, Ordering::AcqRel)
    }
}
