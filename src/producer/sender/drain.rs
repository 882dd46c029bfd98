//! [`Drain`]: takes the batches for one request out of a route's queue, compressed and numbered.

use bytes::Bytes;

use super::routes::Routes;
use crate::client::Key;
use crate::producer::FailureCause;
use crate::producer::accumulator::{Home, PartitionId, RecordAccumulator};
use crate::producer::guarantee::Guarantee;
use crate::producer::metrics::BatchCounters;
use crate::protocol::ErrorCode;
use crate::record::{Compression, Compressor};

/// How many bytes one poll may compress, so that none holds the caller's loop for long. The batch that passes this is finished.
pub(crate) const PACKED_PER_POLL: usize = 128 << 10;

pub(super) struct Drain {
    compressor: Compressor,
    /// How many more bytes this poll may compress.
    allowance: usize,
    pub(super) counters: BatchCounters,
}

impl Drain {
    pub(super) fn new(compressor: Compressor) -> Self {
        Self { compressor, allowance: 0, counters: BatchCounters::default() }
    }

    pub(super) fn begin_poll(&mut self) {
        self.allowance = PACKED_PER_POLL;
    }

    pub(super) fn is_spent(&self) -> bool {
        self.allowance == 0
    }

    /// Compresses what `take` would take, and returns whether this poll's allowance was enough.
    pub(super) fn compress(
        &mut self,
        key: Key,
        routes: &Routes,
        accumulator: &mut RecordAccumulator,
        guarantee: &Guarantee,
    ) -> bool {
        if self.compressor.codec() == Compression::None {
            return true;
        }
        let mut request_size = 0;
        for id in (0..).map_while(|position| routes.queued(key, position)) {
            let Some((place, _)) = routes.sendable_on(key, id, accumulator, guarantee) else { continue };
            let batch = accumulator.topics()[id.topic].batch(id.index, place);
            if batch.is_sealed() {
                request_size += batch.wire_size();
            } else if self.is_spent() {
                return false;
            } else {
                self.allowance = self.allowance.saturating_sub(batch.size);
                close_if_open(id, place, accumulator);
                request_size +=
                    accumulator.update(id, |it| it.compress(place, &mut self.compressor)).unwrap_or(0);
            }
            if request_size > accumulator.settings().max_request_size {
                break;
            }
        }
        true
    }

    /// Takes one batch from each partition in a route's queue, until the request with this number is full.
    pub(super) fn take(
        &mut self,
        key: Key,
        request: u64,
        routes: &mut Routes,
        accumulator: &mut RecordAccumulator,
        guarantee: &mut Guarantee,
    ) -> Vec<(PartitionId, Bytes)> {
        let mut taken = Vec::new();
        let mut request_size = 0;
        while let Some((id, place)) = routes.front(key, accumulator, guarantee) {
            request_size += accumulator.topics()[id.topic].batch(id.index, place).wire_size();
            if request_size > accumulator.settings().max_request_size && !taken.is_empty() {
                break;
            }
            routes.pop_front(key);
            taken
                .extend(self.take_batch(id, place, request, accumulator, guarantee).map(|bytes| (id, bytes)));
        }
        routes.on_drained(key, accumulator, guarantee);
        taken
    }

    fn take_batch(
        &mut self,
        id: PartitionId,
        place: usize,
        request: u64,
        accumulator: &mut RecordAccumulator,
        guarantee: &mut Guarantee,
    ) -> Option<Bytes> {
        let partition = accumulator.topics().partition(id)?;
        let is_broken =
            guarantee.identity().is_some_and(|identity| partition.needs_new_epoch(place, identity));
        match guarantee {
            // After the last epoch this waits for a new id.
            Guarantee::Idempotence(producer_id) if is_broken => _ = producer_id.bump_epoch()?,
            // Only the coordinator can give it a new epoch, and only between transactions.
            Guarantee::Transactions(manager) if is_broken => {
                let cause = FailureCause::broker(
                    ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
                    Some("an earlier batch is not in the log"),
                );
                accumulator.update(id, |partition| partition.fail_at(place, cause));
                manager.on_sequence_gap();
                return None;
            }
            Guarantee::Transactions(manager) => manager.on_batch_sent(),
            Guarantee::Idempotence(_) | Guarantee::None => {}
        }
        close_if_open(id, place, accumulator);
        let settings = *accumulator.settings();
        let now = accumulator.now();
        accumulator.update(id, |partition| {
            let is_retry = partition.batch(place).attempts > 0;
            let bytes = partition.send(place, request, guarantee.identity(), &mut self.compressor, &settings);
            let batch = partition.batch(place);
            if is_retry {
                self.counters.retries += 1;
            } else {
                self.counters.on_first_attempt(batch.size, bytes.len(), now - batch.id.origin.created);
            }
            bytes
        })
    }
}

/// Only a partition's last batch can be open.
fn close_if_open(id: PartitionId, place: usize, accumulator: &mut RecordAccumulator) {
    if accumulator.topics()[id.topic].batch(id.index, place).is_open() {
        accumulator.close_last(Home::Partition(id));
    }
}
