//! A batch's way out.

use std::time::Instant;

use bytes::Bytes;
use fastrand::Rng;

use super::RecordAccumulator;
use crate::common::after;
use crate::producer::FailureCause;
use crate::producer::accumulator::batch::{Batch, BatchId};
use crate::producer::accumulator::ledger::PartitionId;
use crate::producer::accumulator::partition::{Partition, Verdict};
use crate::producer::accumulator::placement::Home;
use crate::producer::accumulator::setback::Answer;
use crate::producer::idempotence::Identity;
use crate::record::Compressor;

impl RecordAccumulator {
    /// The place of the partition's next batch, if only its linger could hold it back, and when that ends.
    pub(crate) fn sendable(&self, id: PartitionId, identity: Option<Identity>) -> Option<(usize, Instant)> {
        let partition = self.topics.partition(id).filter(|it| it.backoff_end(self.now).is_none())?;
        let place = partition.next_to_send(&self.settings, identity)?;
        let batch = partition.batch(place);
        if !batch.is_open() {
            return Some((place, self.now));
        }
        // When memory is short, sending each batch early would fill the budget with tiny batches in flight, which
        // would keep the next ones tiny too. So one that has room waits for the one before it.
        if partition.unsent() < partition.queued()
            && !self.store.pool.has_room(self.settings.buffer_memory / 2)
        {
            return None;
        }
        let lingers = batch.id.origin.ordinal > self.hurried_through;
        Some((place, if lingers { after(batch.id.origin.created, self.settings.linger) } else { self.now }))
    }

    pub(crate) fn batch(&self, id: PartitionId, place: usize) -> &Batch {
        self.topics[id.topic].partitions[id.index].batch(place)
    }

    /// Closes the batch at `place`, and compresses one more slice of it.
    pub(crate) fn compress_slice(&mut self, id: PartitionId, place: usize, compressor: &mut Compressor) {
        self.close_at(id, place);
        self.topics[id.topic].partitions[id.index].batches[place].compress_slice(compressor);
    }

    /// The place of a batch, while it is still to be compressed and sent.
    pub(crate) fn find_uncompressed(&self, id: PartitionId, wanted: BatchId) -> Option<usize> {
        let picks = |batch: &Batch| batch.id == wanted && batch.is_unsent() && !batch.is_sealed();
        self.topics.partition(id)?.batches.find_from(0, picks)
    }

    /// Marks the batch at `place` as in flight in `request`, and returns its bytes.
    pub(crate) fn send(
        &mut self,
        id: PartitionId,
        place: usize,
        request: u64,
        identity: Option<Identity>,
        compressor: &mut Compressor,
    ) -> Bytes {
        self.close_at(id, place);
        self.changed.push_back(id);
        self.topics[id.topic].partitions[id.index].send(place, request, identity, compressor, &self.settings)
    }

    fn close_at(&mut self, id: PartitionId, place: usize) {
        // Only a partition's last batch can be open.
        if self.batch(id, place).is_open() {
            self.close_last(Home::Partition(id));
        }
    }

    /// Changes a partition, unless its topic has been forgotten.
    pub(crate) fn update<T>(
        &mut self,
        id: PartitionId,
        change: impl FnOnce(&mut Partition) -> T,
    ) -> Option<T> {
        let result = change(self.topics.partition_mut(id)?);
        self.take_finished(id);
        Some(result)
    }

    /// Finished batches leave from the front of their partition, so that they are reported in order.
    fn take_finished(&mut self, id: PartitionId) {
        while let Some(mut batch) = self.topics[id.topic].partitions[id.index].pop_finished(&self.settings) {
            self.store.ledger.placed.remove(&batch.id);
            self.store.on_closed(&mut batch);
            let topic = &self.topics[id.topic];
            self.finished.push_back((topic.handle.clone(), batch));
            // Any record that waits for metadata may be this partition's.
            if topic.partitions[id.index].is_halted() {
                self.fail_waiting(id.topic, &FailureCause::Halted, |_| true);
            }
        }
        self.changed.push_back(id);
    }

    /// Applies a broker's answer to the batch that the partition has in `request`.
    pub(crate) fn on_answer(
        &mut self,
        id: PartitionId,
        request: u64,
        answer: Answer,
        rng: &mut Rng,
    ) -> Verdict {
        let partition = &mut self.topics[id.topic].partitions[id.index];
        let verdict = partition.on_answer(request, answer, &self.settings, rng, self.now);
        // A split comes first, while the batch is still at its place.
        if let Some(place) = verdict.split_at {
            self.split(id, place);
        }
        self.take_finished(id);
        verdict
    }

    /// Replaces a batch that a broker found too large by pieces of at most half its size.
    fn split(&mut self, id: PartitionId, place: usize) {
        let topic = &mut self.topics[id.topic];
        let batches = &mut topic.partitions[id.index].batches;
        let Some(whole) = batches.remove(place) else { return };
        log::debug!("splitting a batch of {} bytes for topic {}", whole.size, topic.handle);
        // Later batches start small too, so that they do not each take a refusal first.
        topic.batch_size = topic.batch_size.min(whole.size / 2);
        self.store.ledger.placed.remove(&whole.id);
        for (piece, place) in self.store.split(whole, topic.batch_size).into_iter().zip(place..) {
            self.store.ledger.placed.insert(piece.id, id);
            batches.insert(place, piece);
        }
    }

    /// Fails every batch, in flight or not.
    pub(crate) fn fail_all(&mut self, cause: &FailureCause) {
        self.unstage();
        while let Some((_, &id)) = self.store.ledger.placed.first_key_value() {
            self.update(id, |partition| partition.fail_first(usize::MAX, cause));
        }
        self.fail_all_waiting(cause);
        self.wanted.clear();
    }

    /// Fails the batches that were never sent. Those that were sent run to their end, so that none is left on its way when a transaction ends.
    pub(crate) fn fail_never_sent(&mut self, cause: &FailureCause) {
        self.unstage();
        self.fail_all_waiting(cause);
        for id in self.busy_partitions() {
            self.update(id, |partition| partition.fail_unsent(cause, |batch| batch.stamp.is_none()));
        }
    }

    /// Lifts a halt from one partition, or from the whole topic.
    pub(crate) fn resume(&mut self, slot: usize, only: Option<i32>) {
        let topic = &mut self.topics[slot];
        for (partition, index) in topic.partitions.iter_mut().zip(0..) {
            if only.is_none_or(|only| only == index) {
                partition.resume();
            }
        }
        topic.is_halted &= only.is_some();
        self.review_waiting(slot);
    }
}
