use std::time::{Instant, SystemTime};

/// A [`Host`](super::Host)'s two clocks. Every timeout and deadline is in the time of `now`.
pub trait Clock: Send + Sync {
    /// It never goes back.
    fn now(&self) -> Instant;

    /// The time of day, for timestamps and for the expiry of tokens.
    fn wall_time(&self) -> SystemTime;

    /// A number that changes at least every few milliseconds, and is much cheaper to read than the time. A producer reads the
    /// time of day only when it has changed. By default there is none.
    fn tick(&self) -> Option<i64> {
        None
    }
}

/// The system's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall_time(&self) -> SystemTime {
        SystemTime::now()
    }

    #[cfg(target_os = "linux")]
    fn tick(&self) -> Option<i64> {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        Some(time.tv_sec << 30 | time.tv_nsec as i64)
    }
}
