//! How long the coordinator is sure to keep a member.

use std::time::{Duration, Instant};

use crate::common::after;

/// The coordinator restarts a member's session when a request arrives, which is no sooner than it was sent.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub(crate) ends_at: Instant,
    pub(crate) session_timeout: Duration,
}

impl Lease {
    /// For a request that was sent at `sent_at`, and whose answer confirmed the membership.
    pub(crate) fn renew(lease: &mut Option<Self>, sent_at: Instant, session_timeout: Duration) {
        let ends_at = after(sent_at, session_timeout);
        if lease.is_none_or(|lease| lease.ends_at < ends_at) {
            *lease = Some(Self { ends_at, session_timeout });
        }
    }

    pub(crate) fn has_ended(self, now: Instant) -> bool {
        self.ends_at <= now
    }
}
