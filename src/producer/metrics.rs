use std::time::Instant;

use super::accumulator::Batch;
use crate::client::ClientMetrics;
use crate::common::{Latency, LatencyHistogram};

/// A snapshot of what a producer has done since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProducerMetrics {
    /// Records that `send` accepted.
    pub records_accepted: u64,
    /// How many of those are in the log.
    pub records_delivered: u64,
    /// How many failed.
    pub records_failed: u64,
    /// Sends that were refused for want of room.
    pub buffer_exhausted: u64,
    /// Batches put in a request for the first time.
    pub batches_sent: u64,
    /// Their size before compression.
    pub batch_bytes: u64,
    /// Their size as sent.
    pub compressed_bytes: u64,
    /// How often a batch was sent again.
    pub batch_retries: u64,
    /// How often a batch was split because a broker found it too large.
    pub batch_splits: u64,
    /// How much of `buffer_memory` is in use now.
    pub buffer_used: usize,
    /// For each batch, the time from its first record to its first request.
    pub queue_time: Latency,
    /// For each delivered batch, the time from its first record to its acknowledgement.
    pub delivery_time: Latency,
    /// Requests, bytes, latency and throttling, for each broker.
    pub client: ClientMetrics,
}

/// What the `Sender` counts.
#[derive(Default)]
pub(super) struct BatchCounters {
    sent: u64,
    bytes: u64,
    compressed_bytes: u64,
    retries: u64,
    pub(super) splits: u64,
    queue_time: LatencyHistogram,
}

/// What the `DeliveryReports` count.
#[derive(Default)]
pub(super) struct RecordCounters {
    pub(super) accepted: u64,
    pub(super) delivered: u64,
    pub(super) failed: u64,
    pub(super) refused_as_full: u64,
    pub(super) delivery_time: LatencyHistogram,
}

impl BatchCounters {
    pub(super) fn on_sent(&mut self, batch: &Batch, now: Instant) {
        if batch.attempts > 1 {
            self.retries += 1;
            return;
        }
        self.sent += 1;
        self.bytes += batch.size as u64;
        self.compressed_bytes += batch.wire_size() as u64;
        self.queue_time.record(now - batch.id.origin.created);
    }
}

impl ProducerMetrics {
    pub(super) fn new(
        records: &RecordCounters,
        batches: &BatchCounters,
        buffer_used: usize,
        client: ClientMetrics,
    ) -> Self {
        Self {
            records_accepted: records.accepted,
            records_delivered: records.delivered,
            records_failed: records.failed,
            buffer_exhausted: records.refused_as_full,
            batches_sent: batches.sent,
            batch_bytes: batches.bytes,
            compressed_bytes: batches.compressed_bytes,
            batch_retries: batches.retries,
            batch_splits: batches.splits,
            buffer_used,
            queue_time: batches.queue_time.snapshot(),
            delivery_time: records.delivery_time.snapshot(),
            client,
        }
    }
}
