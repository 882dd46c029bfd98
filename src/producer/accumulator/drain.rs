//! Which batches go out, and when.

use std::time::Instant;

use bytes::Bytes;

use super::{RecordAccumulator, partition_in};
use crate::client::{Destination, Key};
use crate::common::{after, earliest};
use crate::producer::FailureCause;
use crate::producer::partition::PartitionId;
use crate::protocol::ErrorCode;

impl RecordAccumulator {
    /// Lines a partition up for its leader, if it has a batch that may go. Call it after any change to it.
    pub(super) fn schedule(&mut self, id: PartitionId) {
        self.count_backlog(id);
        let Some(partition) = partition_in(&mut self.topics, id).filter(|it| !it.batches.is_empty()) else {
            return;
        };
        partition.backoff_until.take_if(|until| *until <= self.now);
        if let Some(until) = partition.backoff_until {
            self.timers.insert((until, id));
        }
        let Some(key) = partition.route else {
            self.wanted.insert(id.topic);
            return;
        };
        if self.enlistment.holds_back(id) {
            self.enlistment.wanted.insert(id);
        } else if let Some((_, sendable_at)) = self.sendable(id)
            && let Some(route) = self.routes.by_key.get_mut(&key)
        {
            if self.topics[id.topic].partitions[id.index].listed_on.replace(key) != Some(key) {
                route.queue.push_back(id);
            }
            route.due_at = earliest([route.due_at, Some(sendable_at)]);
        }
    }

    /// The place of the partition's next batch, if only its linger could hold it back, and when that ends.
    pub(super) fn sendable(&self, id: PartitionId) -> Option<(usize, Instant)> {
        let partition = self.topics.get(id.topic)?.partitions.get(id.index)?;
        let place = partition
            .next_to_send(&self.settings, &self.ids)
            .filter(|_| partition.backoff_until.is_none() && !self.enlistment.holds_back(id))?;
        let batch = &partition.batches[place];
        // When memory is short, sending each batch early would fill the budget with tiny batches in flight, which
        // would keep the next ones tiny too. So one that has room waits for the one before it.
        if batch.is_open()
            && partition.has_in_flight()
            && !self.pool.has_room(self.settings.buffer_memory / 2)
        {
            return None;
        }
        let lingers = batch.is_open() && batch.id.origin.ordinal > self.hurry_through;
        Some((place, if lingers { after(batch.id.origin.created, self.settings.linger) } else { self.now }))
    }

    /// The first partition in a route's queue that can send, and its batch's place. Those before it are dropped,
    /// to be lined up again by whatever frees them.
    fn front(&mut self, key: Key) -> Option<(PartitionId, usize)> {
        loop {
            let route = self.routes.by_key.get_mut(&key)?;
            let Some(&id) = route.queue.front() else {
                route.due_at = None;
                return None;
            };
            let is_listed = partition_in(&mut self.topics, id).is_some_and(|it| it.listed_on == Some(key));
            match self.sendable(id).filter(|_| is_listed) {
                Some((place, _)) => return Some((id, place)),
                None => self.pop_front(key),
            }
        }
    }

    fn pop_front(&mut self, key: Key) {
        let id = self.routes.by_key.get_mut(&key).and_then(|route| route.queue.pop_front());
        if let Some(partition) = id.and_then(|id| partition_in(&mut self.topics, id)) {
            partition.listed_on.take_if(|listed| *listed == key);
        }
    }

    /// The first connection after `previous` that has something to send now.
    pub(in crate::producer) fn next_due(&mut self, mut previous: Option<Key>) -> Option<Destination> {
        loop {
            let key = self.routes.next_due(previous, self.now)?;
            if self.front(key).is_some() {
                return Some(self.routes.by_key[&key].to.clone());
            }
            previous = Some(key);
        }
    }

    /// Takes one batch from each partition in a route's queue, until the request is full.
    pub(in crate::producer) fn drain(
        &mut self,
        key: Key,
        request: u64,
        taken: &mut Vec<(PartitionId, Bytes)>,
    ) {
        let mut request_size = 0;
        while let Some((id, place)) = self.front(key) {
            request_size += self.topics[id.topic].partitions[id.index].batches[place].wire_size();
            if request_size > self.settings.max_request_size && !taken.is_empty() {
                break;
            }
            self.pop_front(key);
            taken.extend(self.take_batch(id, place, request).map(|bytes| (id, bytes)));
        }

        let mut due_at = None;
        for &id in self.routes.by_key.get(&key).into_iter().flat_map(|route| &route.queue) {
            due_at = earliest([due_at, self.sendable(id).map(|(_, at)| at)]);
            if due_at.is_some_and(|at| at <= self.now) {
                break;
            }
        }
        if let Some(route) = self.routes.by_key.get_mut(&key) {
            (route.due_at, route.drained_at) = (due_at, Some(self.now));
        }
        taken.iter().for_each(|&(id, _)| self.schedule(id));
    }

    fn take_batch(&mut self, id: PartitionId, place: usize, request: u64) -> Option<Bytes> {
        let partition = &mut self.topics[id.topic].partitions[id.index];
        let batch = &mut partition.batches[place];
        if self.settings.is_transactional
            && batch.stamp.is_none()
            && partition.sequence.is_broken_under(self.ids.current())
        {
            batch.fail(FailureCause::broker(
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
                Some("an earlier batch is not in the log"),
            ));
            self.enlistment.has_gap = true;
            self.settle(id);
            return None;
        }
        let last_id = partition.sequence.producer_id();
        let stamp = match self.settings.is_idempotent && batch.stamp.is_none() {
            true => Some(partition.sequence.next_stamp(batch.receipts.len(), &mut self.ids)?),
            false => None,
        };
        // The broker has nothing under a new id, so it would let a second batch overtake a first that it refuses.
        partition.pipelines &= stamp.is_none_or(|stamp| Some(stamp.id) == last_id);
        let stamp =
            stamp.map(|stamp| if self.settings.is_transactional { stamp.in_transaction() } else { stamp });
        self.enlistment.has_sent = true;
        if batch.is_open() {
            partition.last_size = batch.size;
            self.guessed_bytes -= std::mem::take(&mut batch.guessed);
        }
        let bytes = batch.seal(&mut self.compressor, stamp);
        if batch.attempts == 0 {
            self.recorder.batches_sent += 1;
            self.recorder.batch_bytes += batch.size as u64;
            self.recorder.compressed_bytes += bytes.len() as u64;
            self.recorder.queue_time.record(self.now - batch.id.origin.created);
        } else {
            self.recorder.batch_retries += 1;
        }
        partition.on_sent(place, request, &self.settings);
        Some(bytes)
    }

    pub(in crate::producer) fn schedule_all(&mut self) {
        for slot in self.all_slots() {
            self.partition_ids(slot).for_each(|id| self.schedule(id));
        }
    }
}
