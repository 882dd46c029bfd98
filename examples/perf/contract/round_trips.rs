use std::time::{Duration, Instant};

use super::meter::{Meter, times_field};
use super::{Job, await_harness, knob};

/// The loop `while trips.another() { send, and wait for the acknowledgement }`. It prints when it ends.
pub struct RoundTrips {
    records: usize,
    /// How many are timed before other drivers have their turn.
    slice: Option<usize>,
    /// Those of the untimed half come first.
    times: Vec<Duration>,
    sent_at: Option<Instant>,
    meter: Meter,
}

impl RoundTrips {
    pub fn new(job: &Job) -> Self {
        let records = job.records as usize;
        let slice = Some(knob("SLICE", 0)).filter(|&slice| slice > 0);
        Self { records, slice, times: Vec::with_capacity(2 * records), sent_at: None, meter: Meter::start() }
    }

    pub fn another(&mut self) -> bool {
        self.times.extend(self.sent_at.map(|sent_at| sent_at.elapsed()));
        if let Some(timed) = self.times.len().checked_sub(self.records) {
            if timed == self.records {
                self.meter.print(self.records as u64, || times_field(&self.times[self.records..]));
                return false;
            }
            if self.slice.is_some_and(|slice| timed % slice == 0) {
                await_harness();
            }
            if timed == 0 {
                self.meter = Meter::start();
            }
        }
        self.sent_at = Some(Instant::now());
        true
    }
}
