use std::sync::Arc;
use std::time::SystemTime;

use super::{Record, SendError};
use crate::io::Clock;

/// The wall clock in milliseconds. Reading it costs as much as encoding a record, so it is read once in each of
/// the system's ticks and after each poll.
pub(super) struct Timestamps {
    clock: Arc<dyn Clock>,
    tick: Option<i64>,
    millis: i64,
}

impl Timestamps {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, tick: None, millis: 0 }
    }

    /// The record's own timestamp, or else the time.
    #[inline(always)]
    pub(super) fn of(&mut self, record: &Record<'_>) -> Result<i64, SendError> {
        match record.timestamp.unwrap_or_else(|| self.now()) {
            timestamp @ ..0 => Err(SendError::InvalidTimestamp(timestamp)),
            timestamp => Ok(timestamp),
        }
    }

    #[inline]
    fn now(&mut self) -> i64 {
        let tick = self.clock.tick();
        if tick.is_none() || tick != self.tick {
            self.read(tick);
        }
        self.millis
    }

    pub(super) fn forget(&mut self) {
        self.tick = None;
    }

    #[cold]
    fn read(&mut self, tick: Option<i64>) {
        let since_1970 = self.clock.wall_time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.tick = tick;
        self.millis = since_1970.as_millis() as i64;
    }
}
