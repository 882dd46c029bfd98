//! When paused partitions must give up what was fetched for them.

use std::time::{Duration, Instant};

use crate::client::Network;
use crate::common::after;
use crate::consumer::assignment::{Assignment, PartitionState};
use crate::fetch::Buffer;

/// How long nothing must have been read. Partitions that are paused for back-pressure are soon read on, which frees their
/// room with no second fetch.
const IDLE_PATIENCE: Duration = Duration::from_millis(500);
/// How long a partition waits for room while others are being read.
const BUSY_PATIENCE: Duration = Duration::from_secs(5);

/// Times how long a partition with nothing to read has lacked room for a fetch.
#[derive(Default)]
pub(super) struct Shortage {
    wait: Option<Wait>,
    /// It was seen in this turn.
    is_current: bool,
}

#[derive(Clone, Copy)]
struct Wait {
    since: Instant,
    idle_since: Instant,
}

impl Wait {
    fn starting_at(now: Instant) -> Self {
        Self { since: now, idle_since: now }
    }

    fn ends_at(self) -> Instant {
        after(self.since, BUSY_PATIENCE).min(after(self.idle_since, IDLE_PATIENCE))
    }
}

impl Shortage {
    pub(super) fn begin_turn(&mut self) {
        if !std::mem::take(&mut self.is_current) {
            self.wait = None;
        }
    }

    pub(super) fn on_read(&mut self, now: Instant) {
        if let Some(wait) = &mut self.wait {
            wait.idle_since = now;
        }
    }

    /// Notes the shortage, and returns whether it is time to drop buffers. The wait then starts again.
    pub(super) fn has_lasted(&mut self, network: &mut Network) -> bool {
        self.is_current = true;
        let fresh = Wait::starting_at(network.now());
        let has_lasted = network.has_passed(self.wait.get_or_insert(fresh).ends_at());
        if has_lasted {
            self.wait = Some(fresh);
            network.wake_at(fresh.ends_at());
        }
        has_lasted
    }
}

/// Drops paused partitions' buffers until `has_room`, or until `limit` bytes must be fetched again. The limit is for
/// responses that the application's own records keep in memory anyway.
pub(super) fn drop_buffers(assignment: &mut Assignment, limit: usize, has_room: impl Fn() -> bool) {
    let mut candidates = Vec::from_iter(assignment.paused_with_buffer().iter().cloned());
    // A response is freed only with its last partition, so those of one response go together, the oldest first.
    candidates
        .sort_by_cached_key(|partition| assignment.get(partition).map_or(0, PartitionState::last_served));
    let mut dropped = 0;
    for partition in candidates {
        if dropped >= limit || has_room() {
            break;
        }
        assignment.update(&partition, |state| {
            dropped += state.buffer().map_or(0, Buffer::unopened_bytes);
            state.drop_buffer();
        });
    }
}

/// Frees what paused partitions have decompressed. They keep the fetched bytes.
pub(super) fn close_batches(assignment: &mut Assignment) {
    for partition in Vec::from_iter(assignment.paused_with_buffer().iter().cloned()) {
        assignment.update(&partition, PartitionState::close_batch);
    }
}
