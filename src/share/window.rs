//! How many records a share consumer may have locked at once, so that its handler finishes them before the locks expire.

use std::time::{Duration, Instant};

use super::ledger::Workload;
use crate::fetch::{CommonConfig, DEFAULT_SESSION_TIMEOUT, Deadlines, Pace};

/// Kafka's default `group.share.record.lock.duration.ms`, until a response gives the real one.
const DEFAULT_LOCK: Duration = Duration::from_secs(30);
/// About the most records in a batch of 1 MiB. A handler that can finish so many needs no exact limit.
const LARGEST_BATCH: usize = 100_000;

pub(super) struct Window {
    pace: Pace,
    lock: Duration,
    max_poll_interval: Duration,
    max_poll_records: usize,
    /// Since when there have been records to work on, and how many had been finished by then.
    round: Option<(Instant, u64)>,
}

impl Window {
    pub(super) fn new(config: &CommonConfig) -> Self {
        Self {
            pace: Pace::starting_at(config.first_allowance),
            lock: DEFAULT_LOCK,
            max_poll_interval: config.max_poll_interval,
            max_poll_records: config.max_poll_records,
            round: None,
        }
    }

    /// The most records to have locked and unfinished.
    pub(super) fn size(&self) -> usize {
        self.pace.allowance()
    }

    /// The most records for an event whose lock has this long left. It takes half of that, so that its
    /// acknowledgement still arrives in time.
    pub(super) fn event_size(&self, left: Option<Duration>) -> usize {
        let rounds_left =
            left.map_or(f64::INFINITY, |left| (left / 2).div_duration_f64(self.deadlines().target));
        let fits = (self.pace.capacity() as f64 * rounds_left) as usize;
        self.size().min(self.max_poll_records).min(fits.max(1))
    }

    /// Whether the handler has shown that it could finish whatever batches a broker rounds a fetch up to.
    pub(super) fn is_ample(&self) -> bool {
        self.size() >= self.max_poll_records && self.pace.capacity() >= LARGEST_BATCH
    }

    /// Whether the handler could not finish even `max_poll_records` in time.
    pub(super) fn is_tight(&self) -> bool {
        self.pace.capacity() < self.max_poll_records
    }

    pub(super) fn on_lock_timeout(&mut self, lock: Duration) {
        if !lock.is_zero() {
            self.lock = lock;
        }
    }

    /// When all that is locked now will have expired, if nothing is finished meanwhile.
    pub(super) fn expires_at(&self) -> Option<Instant> {
        self.round.map(|(started, _)| started + self.lock)
    }

    pub(super) fn restart(&mut self) {
        self.round = None;
    }

    /// Measures the handler by the records that it finishes, on whichever thread.
    pub(super) fn observe(&mut self, workload: Workload, has_waiting: bool, now: Instant) {
        let is_busy = workload.unfinished > 0 || has_waiting;
        if let Some((started, finished_before)) = self.round {
            let finished = (workload.finished - finished_before) as usize;
            let elapsed = now.saturating_duration_since(started);
            let deadlines = self.deadlines();
            if finished > 0 && (!is_busy || finished >= self.size() || elapsed >= deadlines.target) {
                self.pace.learn(finished, elapsed, true, deadlines);
                self.round = None;
            } else if !is_busy {
                self.round = None;
            }
        }
        if is_busy && self.round.is_none() {
            self.round = Some((now, workload.finished));
        }
    }

    fn deadlines(&self) -> Deadlines {
        let limit = self.lock.min(DEFAULT_SESSION_TIMEOUT).min(self.max_poll_interval);
        Deadlines { target: limit / 4, limit }
    }
}
