//! Keeps fetches small enough for the link to their broker, since no record of a response can be read before its last byte.

use std::time::Duration;

/// The first fetch, and the least. It is one partition's default share.
const SMALLEST: usize = 1 << 20;
/// How long a response should take to arrive.
const TARGET: Duration = Duration::from_secs(2);
const MAX_GROWTH: usize = 16;

pub(super) struct LinkSpeed {
    max_bytes: usize,
}

impl Default for LinkSpeed {
    fn default() -> Self {
        Self { max_bytes: SMALLEST }
    }
}

impl LinkSpeed {
    pub(super) fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    pub(super) fn on_response(&mut self, bytes: usize, elapsed: Duration) {
        // The time of a small response is mostly latency, or the broker's wait for records.
        if bytes < SMALLEST / 4 {
            return;
        }
        let fits = (bytes as u128 * TARGET.as_nanos()).checked_div(elapsed.as_nanos());
        let fits = fits.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX);
        self.max_bytes = fits.min(self.max_bytes.saturating_mul(MAX_GROWTH)).max(SMALLEST);
    }
}
