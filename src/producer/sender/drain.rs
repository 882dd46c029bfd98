//! [`Drain`]: takes the batches for one request out of a route's queue, compressed and numbered.

use bytes::Bytes;

use super::route::Route;
use crate::client::NetworkClient;
use crate::producer::accumulator::{BatchId, PartitionId, RecordAccumulator};
use crate::producer::guarantee::Guarantee;
use crate::producer::metrics::BatchCounters;
use crate::record::{Compression, Compressor};

pub(super) struct Drain {
    compressor: Compressor,
    /// The batch that the last poll left half compressed.
    unfinished: Option<(PartitionId, BatchId)>,
    /// How many slices this poll has compressed.
    slices: usize,
    pub(super) counters: BatchCounters,
}

impl Drain {
    pub(super) fn new(compressor: Compressor) -> Self {
        Self { compressor, unfinished: None, slices: 0, counters: BatchCounters::default() }
    }

    /// The compressor holds one batch at a time, so the one that it has begun goes first.
    pub(super) fn begin_poll(&mut self, accumulator: &mut RecordAccumulator, client: &mut NetworkClient) {
        self.slices = 0;
        if let Some((id, batch)) = self.unfinished.take()
            && let Some(place) = accumulator.find_uncompressed(id, batch)
        {
            self.compress_batch(id, place, accumulator, client);
        }
    }

    pub(super) fn slices(&self) -> usize {
        self.slices
    }

    /// Compresses what `take` would take, and returns whether this poll had time for it all.
    pub(super) fn compress(
        &mut self,
        route: &Route,
        accumulator: &mut RecordAccumulator,
        guarantee: &Guarantee,
        client: &mut NetworkClient,
    ) -> bool {
        if self.compressor.codec() == Compression::None {
            return true;
        }
        let mut request_size = 0;
        for id in route.partitions() {
            let Some((place, _)) = route.sendable(id, accumulator, guarantee) else { continue };
            if !self.compress_batch(id, place, accumulator, client) {
                return false;
            }
            request_size += accumulator.batch(id, place).wire_size();
            if request_size > accumulator.settings().max_request_size {
                break;
            }
        }
        true
    }

    /// Returns whether the batch is now sealed.
    fn compress_batch(
        &mut self,
        id: PartitionId,
        place: usize,
        accumulator: &mut RecordAccumulator,
        client: &mut NetworkClient,
    ) -> bool {
        while !accumulator.batch(id, place).is_sealed() {
            if self.slices > 0 && !client.allows_step() {
                return false;
            }
            self.slices += 1;
            accumulator.compress_slice(id, place, &mut self.compressor);
            let batch = accumulator.batch(id, place);
            self.unfinished = (!batch.is_sealed()).then_some((id, batch.id));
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
