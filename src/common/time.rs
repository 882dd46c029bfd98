//! Deadline arithmetic. Nothing here reads a clock.

use std::time::{Duration, Instant};

/// Stands for "never" where an `Instant` is needed. Every platform can represent it.
const LONGEST: Duration = Duration::from_secs(30 * 365 * 86_400);

/// The most that the system is asked to wait at once. macOS refuses a wait of years.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

/// `start + delay`, except that a setting of `Duration::MAX` does not overflow.
pub(crate) fn after(start: Instant, delay: Duration) -> Instant {
    start + delay.min(LONGEST)
}

pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

/// How long a wait may last, given the caller's timeout and our own next deadline. `None` is no limit.
pub(crate) fn wait_limit(
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    now: Instant,
) -> Option<Duration> {
    let until_deadline = deadline.map(|deadline| deadline.saturating_duration_since(now));
    timeout.into_iter().chain(until_deadline).min().map(|limit| limit.min(LONGEST_WAIT))
}

/// A time as requests carry it.
pub(crate) fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
