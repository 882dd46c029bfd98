use std::time::{Duration, Instant};

const BURST: Duration = Duration::from_secs(1);

/// Allows so many events a second, and a second's worth at once.
#[derive(Clone, Copy, Default)]
pub(super) struct RateMeter {
    /// When the events so far would have been done, had they come evenly.
    clear_at: Option<Instant>,
}

impl RateMeter {
    /// When the next event is allowed, if that is later than `now`.
    pub(super) fn blocked_until(self, per_second: Option<u32>, now: Instant) -> Option<Instant> {
        let backlog = self.clear_at?.saturating_duration_since(now) + BURST / per_second?;
        backlog.checked_sub(BURST).filter(|wait| !wait.is_zero()).map(|wait| now + wait)
    }

    pub(super) fn record(&mut self, per_second: Option<u32>, now: Instant) {
        self.clear_at = per_second.map(|rate| self.clear_at.map_or(now, |at| at.max(now)) + BURST / rate);
    }

    pub(super) fn is_clear(self, now: Instant) -> bool {
        self.clear_at.is_none_or(|at| at <= now)
    }
}
