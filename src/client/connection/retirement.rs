use std::time::{Duration, Instant};

use crate::common::after;

const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// A connection that is wanted again within this time has a regular use, and may then be idle for as long.
const REGULAR_USE: Duration = Duration::from_secs(90);

/// How long a spare connection may go unused before it is closed.
#[derive(Default)]
pub(in crate::client) struct Retirement {
    last_at: Option<Instant>,
    has_regular_use: bool,
}

impl Retirement {
    pub(super) fn idle_limit(&self) -> Duration {
        if self.has_regular_use { REGULAR_USE } else { IDLE_LIMIT }
    }

    pub(super) fn on_retired(&mut self, now: Instant) {
        self.last_at = Some(now);
    }

    pub(super) fn on_attempt(&mut self, now: Instant) {
        if let Some(retired_at) = self.last_at.take() {
            self.has_regular_use = now < after(retired_at, REGULAR_USE);
        }
    }
}
