//! The selector's time, as plain integers: arithmetic on `Instant` was a tenth of a round trip's instructions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::common::after;
use crate::io::Clock;

/// Nanoseconds, either a span or a time since the selector was made.
pub(super) type Nanos = u64;

pub(super) fn to_nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(Nanos::MAX)
}

pub(super) struct Stopwatch {
    pub(super) clock: Arc<dyn Clock>,
    origin: Instant,
    /// When the last lap ended.
    pub(super) now: Nanos,
}

impl Stopwatch {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { origin: clock.now(), clock, now: 0 }
    }

    pub(super) fn read(&self) -> Nanos {
        self.to_nanos(self.clock.now())
    }

    pub(super) fn to_nanos(&self, time: Instant) -> Nanos {
        (time - self.origin).as_nanos() as Nanos
    }

    /// Ends a lap, and gives its length.
    pub(super) fn lap(&mut self) -> Nanos {
        let started = self.now;
        self.now = self.read().max(started);
        self.now - started
    }

    pub(super) fn to_instant(&self, time: Nanos) -> Instant {
        after(self.origin, Duration::from_nanos(time))
    }
}
