//! [`RecordAccumulator`]: puts each record in a batch, and keeps the batches until they have finished.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use fastrand::Rng;

use super::batch::{Batch, BatchId, Entry, Origin, State};
use super::batch_queue::BatchQueue;
use super::buffer_pool::BufferPool;
use super::ledger::{Ledger, PartitionId};
use super::partition::{Partition, Verdict};
use super::placement::{Home, Placement};
use super::setback::Answer;
use super::stage::{MIN_PARTITIONS, Stage};
use super::store::{Age, BatchStore};
use super::topics::Topics;
use crate::common::{Uuid, after};
use crate::io::Clock;
use crate::producer::delivery::Listener;
use crate::producer::idempotence::Identity;
use crate::producer::settings::Settings;
use crate::producer::{FailureCause, SendError, Topic, TopicRef};
use crate::record::{Compressor, Forwardable, RecordBatchBuilder};

/// It tells the other parts nothing directly. What has happened waits in its queues, for the `Producer` to pass on.
pub(crate) struct RecordAccumulator {
    settings: Settings,
    topics: Topics,
    store: BatchStore,
    stage: Stage,
    /// Batches up to this ordinal do not linger.
    hurried_through: u64,
    /// For the `Sender`: partitions whose batches or leader have changed.
    changed: VecDeque<PartitionId>,
    /// For the `DeliveryReports`: batches that are stored or have failed, each partition's in order.
    finished: VecDeque<(Topic, Batch)>,
    /// For the `Placer`: topics whose waiting records can now be given partitions.
    placeable: BTreeSet<usize>,
    /// How many waiting batches `send` is to place. New records queue behind those, so without its help a sender that is
    /// faster than the polls would keep the queue from ever ending.
    owed_placings: usize,
    /// For the `MetadataFollower`: topics whose metadata is to be asked for.
    wanted: BTreeSet<usize>,
    clock: Arc<dyn Clock>,
    /// The last reading of the clock.
    now: Instant,
}

/// What it holds.
impl RecordAccumulator {
    pub(crate) fn new(settings: Settings, clock: Arc<dyn Clock>) -> Self {
        Self {
            topics: Topics::default(),
            store: BatchStore::new(&settings),
            stage: Stage::new(settings.max_request_size, settings.linger),
            hurried_through: 0,
            changed: VecDeque::new(),
            finished: VecDeque::new(),
            placeable: BTreeSet::new(),
            owed_placings: 0,
            wanted: BTreeSet::new(),
            now: clock.now(),
            clock,
            settings,
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    #[inline(always)]
    pub(crate) fn topics(&self) -> &Topics {
        &self.topics
    }

    pub(crate) fn pool(&mut self) -> &mut BufferPool {
        &mut self.store.pool
    }

    pub(crate) fn buffer_used(&self) -> usize {
        self.store.pool.used()
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.store.ledger
    }

    /// Whether every batch has finished.
    pub(crate) fn is_empty(&self) -> bool {
        self.store.ledger.is_empty()
    }

    /// Whether the oldest batch that has a partition is full or has lingered enough, so that it waits only for a broker.
    pub(crate) fn is_oldest_due(&self) -> bool {
        self.store.ledger.placed.first_key_value().is_some_and(|(batch, &id)| {
            !self.batch(id, 0).is_open() || after(batch.origin.created, self.settings.linger) <= self.now
        })
    }

    /// Whether every record that `mark` covers has finished.
    pub(crate) fn has_finished_through(&self, mark: u64) -> bool {
        self.store.ledger.has_finished_through(mark)
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    /// Comes before and after each round of I/O.
    pub(crate) fn on_poll(&mut self, now: Instant) {
        self.unstage();
        self.now = now;
        self.stage.on_poll(now);
        self.store.pool.sweep(now);
    }

    /// When a poll has work that no other part knows of.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let can_place = !self.placeable.is_empty() && self.may_place();
        if can_place || !self.wanted.is_empty() { Some(self.now) } else { self.stage.deadline() }
    }

    #[inline(always)]
    pub(crate) fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(crate) fn pop_changed(&mut self) -> Option<PartitionId> {
        self.changed.pop_front()
    }

    pub(crate) fn pop_finished(&mut self) -> Option<(Topic, Batch)> {
        let finished = self.finished.pop_front();
        if finished.is_some() && self.finished.is_empty() {
            self.finished.shrink_to(64);
        }
        finished
    }

    /// Has the `Sender` look at a partition again.
    pub(crate) fn touch(&mut self, id: PartitionId) {
        self.changed.push_back(id);
    }

    /// The partitions that have batches.
    pub(crate) fn busy_partitions(&self) -> BTreeSet<PartitionId> {
        self.store.ledger.placed.values().copied().collect()
    }
}

/// A record's way into a batch.
impl RecordAccumulator {
    #[inline(always)]
    pub(crate) fn slot_for(&mut self, topic: &TopicRef<'_>) -> Result<usize, SendError> {
        self.topics.slot_for(topic, self.settings.batch_size)
    }

    /// Accepts a record, and returns what it adds to its batch's size.
    #[inline(always)]
    pub(crate) fn append(&mut self, placement: Placement, entry: &Entry<'_>) -> Result<usize, SendError> {
        if let Placement { home: Home::Partition(id), is_sticky, leaves: None } = placement
            && let Some(size) = self.append_in_place(id, entry, is_sticky)
        {
            return Ok(size);
        }
        self.check_and_append(placement, entry)
    }

    /// The path of nearly every record: the partition's open batch has room for it.
    #[inline(always)]
    fn append_in_place(&mut self, id: PartitionId, entry: &Entry<'_>, is_sticky: bool) -> Option<usize> {
        if self.topics.partition_count() >= MIN_PARTITIONS {
            // A sticky batch is in the cache already, so staging would only add a copy.
            if !is_sticky && self.stage(id, entry) {
                return Some(0);
            } else if !self.stage.is_empty() {
                self.unstage();
            }
        }
        self.topics.partition_mut(id)?.batches.back_mut()?.append_in_place(entry)
    }

    /// Stages a record only if there is memory for each staged record to open a batch, since `send` cannot refuse it later.
    #[inline(never)]
    fn stage(&mut self, id: PartitionId, entry: &Entry<'_>) -> bool {
        let is_sure = self.store.pool.has_room(Stage::worst_charge()) && !self.settings.halt_on_failure;
        if !is_sure || !self.stage.push(id, entry, &*self.clock) {
            return false;
        }
        self.topics[id.topic].partitions[id.index].batches.prefetch();
        if self.stage.is_full() {
            self.unstage();
        }
        true
    }

    /// Moves the staged records to their batches. It comes before anything else that looks at a batch.
    fn unstage(&mut self) {
        let Some(group) = self.stage.take() else { return };
        for &(id, _, size) in &group.targets {
            if let Some(batch) = self.topics[id.topic].partitions[id.index].batches.back() {
                batch.prefetch_buffer(size);
            }
        }
        for (record, &(id, tag, _)) in group.records.records().zip(&group.targets) {
            let entry = Entry { fields: record.fields(), tag };
            let last = self.topics[id.topic].partitions[id.index].batches.back_mut();
            if last.and_then(|batch| batch.append_in_place(&entry)).is_none()
                && self.put(Home::Partition(id), &entry, Age::New(group.began)).is_none()
            {
                // Earlier staged records have used up the budget. `send` has returned `Ok` for this one, so it goes over.
                let origin = self.store.ledger.new_id(group.began).origin;
                self.put(Home::Partition(id), &entry, Age::Accepted(origin));
            }
        }
        self.stage.recycle(group);
    }

    /// Refuses a record that could never be sent.
    fn check_size(&self, entry: &Entry<'_>) -> Result<(), SendError> {
        let size = RecordBatchBuilder::size_alone(&entry.fields);
        let Settings { max_request_size, buffer_memory, .. } = self.settings;
        if size > max_request_size {
            Err(SendError::TooLarge { size, setting: "max_request_size", limit: max_request_size })
        } else if Batch::cost(size) + Listener::MAX_CHARGE > buffer_memory {
            Err(SendError::TooLarge { size, setting: "buffer_memory", limit: buffer_memory })
        } else {
            Ok(())
        }
    }

    /// For a record that may need more memory or a new batch.
    #[cold]
    fn check_and_append(&mut self, placement: Placement, entry: &Entry<'_>) -> Result<usize, SendError> {
        self.unstage();
        self.close_left_batch(placement);
        self.check_size(entry)?;
        self.check_home(placement.home)?;
        self.now = self.clock.now();
        self.put(placement.home, entry, Age::New(self.now)).ok_or(SendError::Full)
    }

    /// Refuses records for a partition that is halted, or that no topic can have.
    fn check_home(&self, home: Home) -> Result<(), SendError> {
        let topic = &self.topics[home.slot()];
        let halted = |partition| Err(SendError::Halted { topic: topic.handle.name().to_owned(), partition });
        match home {
            _ if topic.is_halted => halted(None),
            Home::Waiting(_, Some(partition @ ..0)) => Err(SendError::InvalidPartition(partition)),
            Home::Waiting(..) if self.settings.halt_on_failure && topic.has_halt() => halted(None),
            Home::Partition(id) if topic.partitions[id.index].is_halted() => halted(Some(id.index as i32)),
            _ => Ok(()),
        }
    }

    /// Each topic may always start to wait.
    fn may_wait(&self, home: Home) -> bool {
        matches!(home, Home::Partition(_))
            || self.topics[home.slot()].waiting.is_empty()
            || self.store.has_room_to_wait()
    }

    /// Moves a record on that was accepted at `origin`, and returns what it adds to its batch's size.
    pub(crate) fn append_accepted(
        &mut self,
        placement: Placement,
        entry: &Entry<'_>,
        origin: Origin,
    ) -> usize {
        self.close_left_batch(placement);
        let size = self.put(placement.home, entry, Age::Accepted(origin));
        size.expect("a record that was accepted is always given room")
    }

    fn close_left_batch(&mut self, Placement { home, leaves, .. }: Placement) {
        if let Some(index) = leaves {
            self.close_last(self.topics[home.slot()].home(index as usize));
        }
    }

    fn put(&mut self, home: Home, entry: &Entry<'_>, age: Age) -> Option<usize> {
        let used = self.store.pool.used();
        let last =
            queue_of(&mut self.topics, home).back_mut().filter(|batch| batch.partition == home.partition());
        // In a younger batch, a record would escape a flush that was called between the two.
        let last = last.filter(|batch| !matches!(age, Age::Accepted(origin) if origin < batch.id.origin));
        let joined = last.and_then(|batch| {
            let size = batch.size_with(entry)?;
            Some(self.store.join(batch, size, entry, false))
        });
        let size = match (joined, age) {
            (Some(Some(size)), _) => size,
            (Some(None), Age::New(_)) => return None,
            _ => self.open_batch(home, entry, age)?,
        };
        if let Home::Waiting(..) = home {
            self.store.on_waiting_grown(self.store.pool.used() - used);
        }
        Some(size)
    }

    fn open_batch(&mut self, home: Home, entry: &Entry<'_>, age: Age) -> Option<usize> {
        self.close_last(home);
        let topic = &self.topics[home.slot()];
        let sizing = match home {
            Home::Partition(id) => self.store.size_like(
                topic.partitions[id.index].last_size,
                topic.batch_size,
                self.topics.partition_count(),
            ),
            Home::Waiting(..) if matches!(age, Age::New(_)) && !self.may_wait(home) => return None,
            Home::Waiting(..) => BatchStore::size_to_wait(self.settings.batch_size),
        };
        let (batch, is_full) = self.store.open(home.partition(), entry, sizing, age)?;
        let size = batch.size;
        self.enqueue(home, batch, age);
        if is_full {
            self.close_last(home);
        }
        Some(size)
    }

    fn enqueue(&mut self, home: Home, batch: Batch, age: Age) {
        match home {
            Home::Partition(id) => {
                self.store.ledger.placed.insert(batch.id, id);
                self.changed.push_back(id);
            }
            Home::Waiting(slot, _) => {
                self.store.ledger.waiting.insert(batch.id, slot);
                if matches!(age, Age::New(_)) && self.placeable.contains(&slot) {
                    // One makes up for this batch, and the other shortens the queue.
                    self.owed_placings += 2;
                } else {
                    self.wanted.insert(slot);
                }
            }
        }
        queue_of(&mut self.topics, home).push_back(batch);
    }

    /// The queue's last batch takes no more records, so it need not linger.
    fn close_last(&mut self, home: Home) {
        let Some(batch) = queue_of(&mut self.topics, home).back_mut().filter(|batch| batch.is_open()) else {
            return;
        };
        batch.state = State::Queued;
        self.store.on_closed(batch);
        let size = batch.size;
        if let Home::Partition(id) = home {
            self.topics[id.topic].partitions[id.index].last_size = size;
            self.changed.push_back(id);
        }
    }

    /// Gives the result of the record that has just gone to `home` to a listener.
    pub(crate) fn listen(&mut self, home: Home, listener: Listener) {
        self.unstage();
        queue_of(&mut self.topics, home).back_mut().expect("it has the record").listen(listener);
    }

    /// Ends the linger of every record sent so far, and returns a mark that covers them.
    pub(crate) fn hurry(&mut self) -> u64 {
        self.unstage();
        self.hurried_through = self.store.ledger.mark();
        self.hurried_through
    }

    pub(crate) fn hurried_through(&self) -> u64 {
        self.hurried_through
    }
}

/// A forwarded batch's way in. All of its records are accepted, or none.
impl RecordAccumulator {
    /// Whether a batch of this size and count is within the limits.
    pub(crate) fn takes_whole(&self, size: usize, count: u32) -> bool {
        let cost = Batch::cost_of_forwarded(self.store.pool.capacity_for(size), count);
        size <= self.settings.max_request_size && cost <= self.settings.buffer_memory
    }

    pub(crate) fn append_whole(
        &mut self,
        home: Home,
        source: Forwardable<'_>,
        count: u32,
        tag: u64,
    ) -> Result<(), SendError> {
        let capacity = self.store.pool.capacity_for(source.batch().as_bytes().len());
        let id = self.admit_all(home, Batch::cost_of_forwarded(capacity, count))?;
        let batch = Batch::forwarded(id, home.partition(), source, count, tag, &mut self.store.pool);
        if let Home::Waiting(..) = home {
            self.store.on_waiting_grown(batch.charge());
        }
        self.close_last(home);
        self.enqueue(home, batch, Age::New(self.now));
        Ok(())
    }

    /// Takes the records of a batch that has been unpacked. More than the budget holds go in when it is empty.
    pub(crate) fn append_all(
        &mut self,
        home: Home,
        records: &RecordBatchBuilder,
        tag: u64,
    ) -> Result<(), SendError> {
        let entries = || records.records().map(|record| Entry { fields: record.fields(), tag });
        entries().try_for_each(|entry| self.check_size(&entry))?;
        let cost = Batch::cost(2 * records.size()).min(self.settings.buffer_memory);
        let origin = self.admit_all(home, cost)?.origin;
        for entry in entries() {
            self.put(home, &entry, Age::Accepted(origin));
        }
        Ok(())
    }

    /// Gives the id for records that will take `cost` of the budget, if they may go to `home` now.
    fn admit_all(&mut self, home: Home, cost: usize) -> Result<BatchId, SendError> {
        self.unstage();
        self.check_home(home)?;
        if !self.store.pool.has_room(cost) || !self.may_wait(home) {
            return Err(SendError::Full);
        }
        self.now = self.clock.now();
        Ok(self.store.ledger.new_id(self.now))
    }

    /// Moves a forwarded batch that `take_placeable` has given to its partition. It keeps its charge.
    pub(crate) fn place_whole(&mut self, slot: usize, batch: Batch) {
        let index = batch.partition.expect("a forwarded batch names its partition");
        let home = self.topics[slot].home(index as usize);
        let age = Age::Accepted(batch.id.origin);
        self.close_last(home);
        self.enqueue(home, batch, age);
    }
}

/// A batch's way out.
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

/// Topics, and the records that wait for their metadata.
impl RecordAccumulator {
    pub(crate) fn want_metadata(&mut self, slot: usize) {
        self.wanted.insert(slot);
    }

    pub(crate) fn pop_wanted(&mut self) -> Option<usize> {
        self.wanted.pop_first()
    }

    /// The topics that have records waiting for metadata.
    pub(crate) fn waiting_topics(&self) -> impl Iterator<Item = usize> {
        self.store.ledger.waiting.values().copied()
    }

    /// Takes up what the metadata says of a topic, its leaders aside. `refusal` is an error that will not pass.
    pub(crate) fn update_topic(
        &mut self,
        slot: usize,
        id: Uuid,
        partition_count: usize,
        refusal: Option<&FailureCause>,
    ) {
        self.topics.set_partition_count(slot, partition_count);
        let topic = &mut self.topics[slot];
        topic.id = id;
        // The limit that a split has shown may have been raised since.
        if !topic.has_records() {
            topic.batch_size = self.settings.batch_size;
        }
        for partition in &mut topic.partitions {
            partition.on_metadata_update();
            if let Some(cause) = refusal {
                partition.fail_unsent(cause, |_| true);
            }
        }
        match refusal {
            Some(cause) => self.fail_waiting(slot, cause, |_| true),
            None => self.review_waiting(slot),
        }
        if !self.topics[slot].waiting.is_empty() && !self.placeable.contains(&slot) {
            self.wanted.insert(slot);
        }
    }

    /// The cluster was replaced, or the topic was created again.
    pub(crate) fn on_new_log(&mut self, slot: usize, may_keep_numbers: bool) {
        for partition in &mut self.topics[slot].partitions {
            partition.on_new_log(may_keep_numbers);
        }
    }

    pub(crate) fn forget_topic(&mut self, slot: usize) {
        debug_assert!(self.topics[slot].is_unused());
        self.topics.remove(slot);
        self.wanted.remove(&slot);
        self.placeable.remove(&slot);
    }

    /// Records take more room once they are spread over partitions, so placing stops when it has passed the budget.
    /// If only unread events hold that, nothing would ever free it for an application that waits for a flush.
    fn may_place(&self) -> bool {
        self.store.pool.has_room(0) || self.store.ledger.placed.is_empty()
    }

    #[inline(always)]
    pub(crate) fn is_behind_with_placing(&self) -> bool {
        self.owed_placings > 0
    }

    /// Takes out the next waiting batch whose records can be given partitions, with its topic's slot.
    /// Its charge is the caller's to release.
    pub(crate) fn take_placeable(&mut self) -> Option<(usize, Batch)> {
        self.owed_placings = self.owed_placings.saturating_sub(1);
        loop {
            let slot = *self.placeable.first()?;
            let topic = &self.topics[slot];
            let found = topic.waiting.find_from(0, |batch| topic.can_place(batch));
            if let Some(batch) =
                found.filter(|_| self.may_place()).and_then(|at| self.topics[slot].waiting.remove(at))
            {
                self.store.on_waiting_taken(&batch);
                return Some((slot, batch));
            }
            // A partitioner has chosen a negative partition for these, or has panicked.
            let cause = FailureCause::NoSuchPartition { partition: -1, count: self.topics[slot].count };
            self.fail_waiting(slot, &cause, |batch| batch.partition.is_some_and(|partition| partition < 0));
            if self.placeable.contains(&slot) {
                // The rest waits for room, which the batches that linger would free.
                self.hurry();
                return None;
            }
        }
    }

    /// Fails those of a topic's waiting batches that `picks` takes. Under `halt_on_failure` the later ones follow.
    pub(super) fn fail_waiting(&mut self, slot: usize, cause: &FailureCause, picks: impl Fn(&Batch) -> bool) {
        let topic = &mut self.topics[slot];
        let mut kept = 0;
        while let Some(found) = topic.waiting.find_from(kept, |batch| topic.is_halted || picks(batch))
            && let Some(mut batch) = topic.waiting.remove(found)
        {
            kept = found;
            batch.fail(if picks(&batch) { cause.clone() } else { FailureCause::Halted });
            topic.is_halted = self.settings.halt_on_failure;
            self.store.on_waiting_taken(&batch);
            self.finished.push_back((topic.handle.clone(), batch));
        }
        self.review_waiting(slot);
    }

    pub(crate) fn fail_all_waiting(&mut self, cause: &FailureCause) {
        while let Some((_, &slot)) = self.store.ledger.waiting.first_key_value() {
            self.fail_waiting(slot, cause, |_| true);
        }
    }

    /// For whenever a topic's partitions or waiting batches have changed.
    fn review_waiting(&mut self, slot: usize) {
        let topic = &mut self.topics[slot];
        let is_placeable = topic.waiting.iter().any(|batch| topic.can_place(batch));
        topic.is_open = topic.count > 0 && !is_placeable && !topic.is_halted;
        if is_placeable {
            self.placeable.insert(slot);
        } else if self.placeable.remove(&slot) && !topic.waiting.is_empty() {
            // The rest name partitions that the metadata lacks.
            self.wanted.insert(slot);
        }
    }
}

fn queue_of(topics: &mut Topics, home: Home) -> &mut BatchQueue {
    match home {
        Home::Partition(id) => &mut topics[id.topic].partitions[id.index].batches,
        Home::Waiting(slot, _) => &mut topics[slot].waiting,
    }
}
