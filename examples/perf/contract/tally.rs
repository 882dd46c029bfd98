use std::time::Duration;

use super::meter::{Meter, times_field};
use super::schedule::Pace;
use super::{Job, Mode};

/// Counts consumed records, and sums each value's length and first byte.
pub struct Tally {
    seen: u64,
    wanted: u64,
    checksum: u64,
    /// Until this many are seen, each one matters to the clocks.
    watched: u64,
    pace: Option<Pace>,
    delays: Vec<Duration>,
    meter: Meter,
}

impl Tally {
    pub fn start(job: &Job) -> Self {
        let pace = (job.mode == Mode::Follow).then(Pace::agree);
        let wanted = pace.map_or(0, Pace::lead_in) + job.records;
        let watched = if pace.is_some() { wanted } else { job.group.is_some().into() };
        let delays = Vec::with_capacity(pace.map_or(0, |_| job.records as usize));
        Self { seen: 0, wanted, checksum: 0, watched, pace, delays, meter: Meter::start() }
    }

    #[inline(always)]
    pub fn wants_more(&self) -> bool {
        self.seen < self.wanted
    }

    #[inline(always)]
    pub fn touch(&mut self, value: &[u8]) {
        if self.seen < self.watched {
            self.watch();
        }
        self.seen += 1;
        self.checksum += value.len() as u64 + u64::from(value.first().copied().unwrap_or(0));
    }

    #[cold]
    fn watch(&mut self) {
        let lead_in = self.pace.map_or(0, Pace::lead_in);
        if self.seen == lead_in {
            self.meter = Meter::start();
        }
        if let Some(pace) = self.pace.filter(|_| self.seen >= lead_in) {
            self.delays.push(pace.due(self.seen).elapsed().unwrap_or_default());
        }
    }

    /// Prints the result.
    pub fn finish(&mut self) {
        match self.pace {
            Some(pace) => self.meter.print(self.seen - pace.lead_in(), || times_field(&self.delays)),
            None => self.meter.print(self.seen, || format!(r#","checksum":{}"#, self.checksum)),
        }
    }
}
