use std::time::Duration;

use crate::runtime::source::REVOCATION_TIMEOUT;

/// The limits of [`handle_in_key_order`](crate::runtime::ConsumerHandle::handle_in_key_order).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Concurrency {
    pub(super) limit: usize,
    pub(super) max_waiting: usize,
    pub(super) revocation_timeout: Duration,
}

impl Concurrency {
    /// At most `limit` handlers run at once, over all partitions; at least one.
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.max(1), max_waiting: 5000, revocation_timeout: REVOCATION_TIMEOUT }
    }

    /// How many records may wait for a handler, or behind another with their key; at least one. By default 5,000.
    ///
    /// They are copies, outside `buffer_memory`, and one over 4 KiB counts as several, one for each 4 KiB.
    /// One partition gets
    /// about a fifth of the room that the others leave.
    pub fn max_waiting(self, records: usize) -> Self {
        Self { max_waiting: records.max(1), ..self }
    }

    /// How long handlers have to finish after a revocation, a close or another's failure. They are then cancelled, and
    /// their records are handled again later. By default 20 s. Keep it well under `max_poll_interval`.
    pub fn revocation_timeout(self, timeout: Duration) -> Self {
        Self { revocation_timeout: timeout, ..self }
    }
}
