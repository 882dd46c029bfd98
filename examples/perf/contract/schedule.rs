use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::meter::Meter;
use super::{Job, Mode, await_harness, knob, refuse};

/// When each record of a paced run is due: some every millisecond, from a moment that both ends are told.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    start: SystemTime,
    per_tick: u64,
    /// After this many records it pauses for `gap_ms`, while other drivers have their turn.
    slice: u64,
    gap_ms: u64,
}

impl Pace {
    pub(super) fn agree() -> Self {
        let nanos = await_harness().parse();
        let nanos = nanos.unwrap_or_else(|_| refuse("expected the start, in nanoseconds since 1970"));
        Self {
            start: SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos),
            per_tick: (knob::<u64>("RATE", 1000) / 1000).max(1),
            slice: knob("SLICE", u64::MAX),
            gap_ms: knob("GAP_MS", 0),
        }
    }

    /// The first second's records are not measured.
    pub(super) fn lead_in(self) -> u64 {
        self.per_tick * 1000
    }

    pub(super) fn due(self, number: u64) -> SystemTime {
        self.start + Duration::from_millis(number / self.per_tick + number / self.slice * self.gap_ms)
    }
}

/// The numbers of the records to send, in groups, once record 0 has been acknowledged. It sleeps until each is due.
pub struct Schedule {
    left: Range<u64>,
    pace: Option<Pace>,
    meter: Meter,
}

impl Schedule {
    pub fn start(job: &Job) -> Self {
        let pace = (job.mode == Mode::Paced).then(Pace::agree);
        Self { left: 1..pace.map_or(0, Pace::lead_in) + job.records, pace, meter: Meter::start() }
    }

    /// How long it is until the next group is due, unless it is due now.
    pub fn wait(&self) -> Option<Duration> {
        self.pace?.due(self.left.start).duration_since(SystemTime::now()).ok().filter(|wait| !wait.is_zero())
    }

    /// Prints the result. `delivered` counts record 0 too.
    pub fn finish(self, delivered: u64) {
        self.meter.print(delivered - self.pace.map_or(0, Pace::lead_in), String::new);
    }
}

impl Iterator for Schedule {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let Range { start, mut end } = Some(self.left.clone()).filter(|left| !left.is_empty())?;
        if let Some(pace) = self.pace {
            std::thread::sleep(self.wait().unwrap_or_default());
            if start == pace.lead_in() {
                self.meter = Meter::start();
            }
            end = end.min((start + 1).next_multiple_of(pace.per_tick));
        }
        self.left.start = end;
        Some(start..end)
    }
}
