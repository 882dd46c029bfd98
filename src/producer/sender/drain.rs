//! [`Drain`]: takes the batches for one request out of a route's queue, compressed and numbered.

use bytes::Bytes;

use super::route::Route;
use crate::producer::accumulator::{PartitionId, RecordAccumulator};
use crate::producer::guarantee::Guarantee;
use crate::producer::metrics::BatchCounters;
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
        route: &Route,
        accumulator: &mut RecordAccumulator,
        guarantee: &Guarantee,
    ) -> bool {
        if self.compressor.codec() == Compression::None {
            return true;
        }
        let mut request_size = 0;
        for id in route.partitions() {
            let Some((place, _)) = route.sendable(id, accumulator, guarantee) else { continue };
            let batch = accumulator.batch(id, place);
            if !batch.is_sealed() {
                if self.is_spent() {
                    return false;
                }
                self.allowance = self.allowance.saturating_sub(batch.size);
                accumulator.compress(id, place, &mut self.compressor);
            }
            request_size += accumulator.batch(id, place).wire_size();
            if request_size > accumulator.settings().max_request_size {
                break;
            }
        }
        true
    }

    /// Takes one batch from each partition in line, until the request with this number is full.
    pub(super) fn take(
        &mut self,
        route: &mut Route,
        request: u64,
        accumulator: &mut RecordAccumulator,
        guarantee: &mut Guarantee,
    ) -> Vec<(PartitionId, Bytes)> {
        let mut taken = Vec::new();
        let mut request_size = 0;
        while let Some((id, place)) = route.front(accumulator, guarantee) {
            request_size += accumulator.batch(id, place).wire_size();
            // A batch that is over the limit by itself still goes, alone.
            if request_size > accumulator.settings().max_request_size && !taken.is_empty() {
                break;
            }
            route.pop_front();
            if guarantee.admit(id, place, accumulator) {
                let bytes = accumulator.send(id, place, request, guarantee.identity(), &mut self.compressor);
                self.counters.on_sent(accumulator.batch(id, place), accumulator.now());
                taken.push((id, bytes));
            }
        }
        route.on_drained(accumulator, guarantee);
        taken
    }
}
