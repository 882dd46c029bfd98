//! A record's way into a batch.

use super::RecordAccumulator;
use crate::producer::accumulator::batch::{Batch, Entry, Origin, State};
use crate::producer::accumulator::batch_queue::BatchQueue;
use crate::producer::accumulator::ledger::PartitionId;
use crate::producer::accumulator::placement::{Home, Placement};
use crate::producer::accumulator::stage::{MIN_PARTITIONS, Stage};
use crate::producer::accumulator::store::{Age, BatchStore};
use crate::producer::accumulator::topics::Topics;
use crate::producer::delivery::Listener;
use crate::producer::settings::Settings;
use crate::producer::{SendError, TopicRef};
use crate::record::RecordBatchBuilder;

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
    pub(super) fn unstage(&mut self) {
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
    pub(super) fn check_size(&self, entry: &Entry<'_>) -> Result<(), SendError> {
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
    pub(super) fn check_home(&self, home: Home) -> Result<(), SendError> {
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
    pub(super) fn may_wait(&self, home: Home) -> bool {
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

    pub(super) fn put(&mut self, home: Home, entry: &Entry<'_>, age: Age) -> Option<usize> {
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

    pub(super) fn enqueue(&mut self, home: Home, batch: Batch, age: Age) {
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
    pub(super) fn close_last(&mut self, home: Home) {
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

fn queue_of(topics: &mut Topics, home: Home) -> &mut BatchQueue {
    match home {
        Home::Partition(id) => &mut topics[id.topic].partitions[id.index].batches,
        Home::Waiting(slot, _) => &mut topics[slot].waiting,
    }
}
