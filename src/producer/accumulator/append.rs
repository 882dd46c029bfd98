//! A record's way into a batch.

use super::RecordAccumulator;
use crate::client::Cluster;
use crate::producer::batch::{Batch, Entry, Origin, State};
use crate::producer::batch_queue::BatchQueue;
use crate::producer::partition::PartitionId;
use crate::producer::partitioner::{Choice, Sticky};
use crate::producer::receipts::Listener;
use crate::producer::topic::TopicState;
use crate::producer::{Record, SendError};
use crate::record::{Fields, RecordBatchBuilder};

/// Records that wait for metadata are placed a batch at a time, whatever the budget says, so these are small.
const WAITING_BATCH_SIZE: usize = 16 << 10;

/// The queue that a record went to.
#[derive(Clone, Copy)]
pub(in crate::producer) enum Home {
    Partition(PartitionId),
    /// Of the topic in this slot, with the partition that the record names.
    Waiting(usize, Option<i32>),
}

impl RecordAccumulator {
    #[inline(always)]
    pub(in crate::producer) fn append(
        &mut self,
        record: &Record<'_>,
        timestamp: i64,
        cluster: &Cluster,
    ) -> Result<Home, SendError> {
        let slot = self.slot_for(&record.topic)?;
        let topic = &mut self.topics[slot];
        let choice = topic.is_open.then(|| self.chooser.choose(record, topic, cluster));
        let fields =
            Fields { timestamp, key: record.key, value: record.value, headers: record.headers.clone() };
        let entry = Entry { fields, tag: record.tag };
        if self.is_staging() {
            match choice {
                Some(Choice::Partition(partition)) if self.topics[slot].lists(partition) => {
                    let id = PartitionId { topic: slot, index: partition as usize };
                    if self.stage(id, &entry) {
                        self.recorder.records_accepted += 1;
                        return Ok(Home::Partition(id));
                    }
                }
                _ if self.stage.is_empty() => {}
                _ => self.unstage(),
            }
        }
        let topic = &mut self.topics[slot];
        let home = match choice.and_then(|choice| append_in_place(topic, choice, &entry)) {
            Some(index) => Home::Partition(PartitionId { topic: slot, index }),
            None => self.check_and_append(slot, choice, record.partition, &entry)?,
        };
        self.recorder.records_accepted += 1;
        Ok(home)
    }

    #[cold]
    fn check_and_append(
        &mut self,
        slot: usize,
        choice: Option<Choice>,
        named: Option<i32>,
        entry: &Entry<'_>,
    ) -> Result<Home, SendError> {
        self.check_size(RecordBatchBuilder::size_alone(&entry.fields))?;
        let home = choice.map_or(Home::Waiting(slot, named), |choice| self.resolve(slot, choice, entry));
        let topic = &self.topics[slot];
        let halted = |partition: Option<i32>| {
            Err(SendError::Halted { topic: topic.handle.name().to_owned(), partition })
        };
        match home {
            _ if topic.is_halted => return halted(None),
            Home::Waiting(_, Some(partition)) if partition < 0 => {
                return Err(SendError::InvalidPartition(partition));
            }
            Home::Waiting(..) if self.settings.halt_on_failure && topic.has_halt() => return halted(None),
            Home::Partition(id) if topic.partitions[id.index].is_halted => {
                return halted(Some(id.index as i32));
            }
            _ => {}
        }
        self.store(home, choice == Some(Choice::Sticky), entry, None).then_some(home).ok_or(SendError::Full)
    }

    fn check_size(&self, size: usize) -> Result<(), SendError> {
        let (max_request_size, buffer_memory) = (self.settings.max_request_size, self.settings.buffer_memory);
        if size > max_request_size {
            Err(SendError::TooLarge { size, setting: "max_request_size", limit: max_request_size })
        } else if Batch::cost(size) + Listener::MAX_CHARGE > buffer_memory {
            Err(SendError::TooLarge { size, setting: "buffer_memory", limit: buffer_memory })
        } else {
            Ok(())
        }
    }

    pub(super) fn resolve(&mut self, slot: usize, choice: Choice, entry: &Entry<'_>) -> Home {
        let partition = match choice {
            Choice::Partition(partition) => partition,
            Choice::Sticky => self.stick(slot, entry),
        };
        match self.topics[slot].lists(partition) {
            true => Home::Partition(PartitionId { topic: slot, index: partition as usize }),
            false => Home::Waiting(slot, Some(partition)),
        }
    }

    /// The sticky partition, which is drawn anew if the last has had its share.
    fn stick(&mut self, slot: usize, entry: &Entry<'_>) -> i32 {
        let topic = &self.topics[slot];
        if let Some(sticky) = topic.sticky {
            let id = PartitionId { topic: slot, index: sticky.partition as usize };
            let fits =
                topic.partitions[id.index].batches.back().and_then(|batch| batch.size_with(entry)).is_some();
            if fits && sticky.bytes < 2 * topic.batch_size {
                return sticky.partition;
            }
            self.now = self.clock.now();
            if !sticky.is_spent(RecordBatchBuilder::size_alone(&entry.fields), topic.batch_size, self.now) {
                return sticky.partition;
            } else if !fits {
                self.close_last(Home::Partition(id));
            }
        }
        let partition = self.draw(slot);
        self.topics[slot].sticky = Some(Sticky { partition, bytes: 0, since: self.now });
        partition
    }

    /// Puts a record in its queue's last batch or in a new one, and says whether there was room.
    /// One that has an `origin` was accepted earlier, and always has room.
    pub(super) fn store(
        &mut self,
        home: Home,
        is_sticky: bool,
        entry: &Entry<'_>,
        origin: Option<Origin>,
    ) -> bool {
        let used = self.pool.used();
        let Some(size) =
            self.join_last(home, entry, origin).unwrap_or_else(|| self.open_batch(home, entry, origin))
        else {
            return false;
        };
        match home {
            Home::Waiting(..) => self.waiting_bytes += self.pool.used() - used,
            Home::Partition(id) => {
                let sticky = self.topics[id.topic].sticky.as_mut().filter(|_| is_sticky);
                sticky.into_iter().for_each(|sticky| sticky.bytes += size);
            }
        }
        true
    }

    /// `None` if the record needs a new batch. Otherwise its size, if there was room.
    fn join_last(&mut self, home: Home, entry: &Entry<'_>, origin: Option<Origin>) -> Option<Option<usize>> {
        let batch = queue_of(&mut self.topics, home).back_mut()?;
        // In a younger batch, a record would escape a flush that was called between the two.
        if batch.partition != home.partition() || origin.is_some_and(|origin| origin < batch.id.origin) {
            return None;
        }
        let size = batch.size_with(entry)?;
        let growth = batch.growth(size, &self.pool);
        if growth > 0 && !self.pool.has_room(growth) {
            return origin.is_none().then_some(None);
        }
        batch.grow(size, &mut self.pool);
        Some(batch.append_in_place(entry))
    }

    /// Gives the new batch's size, if there was room.
    fn open_batch(&mut self, home: Home, entry: &Entry<'_>, origin: Option<Origin>) -> Option<usize> {
        self.now = self.clock.now();
        self.close_last(home);
        let size = RecordBatchBuilder::size_alone(&entry.fields);
        let needed = self.pool.capacity_for(size);
        let share = self.settings.buffer_memory / 4;
        let (limit, guessed) = match home {
            // A topic that is missing must leave room for the others. Each may always start, though.
            Home::Waiting(slot, _)
                if origin.is_none()
                    && self.waiting_bytes >= share
                    && !self.topics[slot].waiting.is_empty() =>
            {
                return None;
            }
            Home::Waiting(..) => (WAITING_BATCH_SIZE.min(self.settings.batch_size), 0),
            // Starting at the last batch's size saves copying it as it grows. Once such guesses hold a share of the
            // budget, each partition is held to its part of two more.
            Home::Partition(id) => {
                let topic = &self.topics[id.topic];
                let guess =
                    self.pool.capacity_for(topic.partitions[id.index].last_size.min(topic.batch_size));
                let may_guess = origin.is_none() && self.guessed_bytes + guess <= share;
                let fair = 1 << (2 * share / self.partition_count).max(1).ilog2();
                let capacity = if may_guess {
                    guess
                } else if origin.is_none() {
                    guess.min(fair)
                } else {
                    0
                };
                (topic.batch_size, capacity.saturating_sub(needed))
            }
        };
        if origin.is_none() && !self.pool.has_room(Batch::cost(needed + guessed)) {
            return None;
        }

        let id = self.ledger.next_id(origin, self.now);
        let mut batch = Batch::open(id, home.partition(), limit.max(size), needed + guessed, &mut self.pool);
        batch.append_in_place(entry).expect("the batch was sized for it");
        batch.guessed = guessed;
        self.guessed_bytes += guessed;
        queue_of(&mut self.topics, home).push_back(batch);
        match home {
            Home::Partition(partition) => {
                self.ledger.placed.insert(id, partition);
                if size < limit { self.schedule(partition) } else { self.close_last(home) }
            }
            Home::Waiting(slot, _) => {
                self.ledger.waiting.insert(id, slot);
                self.wanted.insert(slot);
            }
        }
        Some(size)
    }

    /// The queue's last batch is full, so it need not linger.
    pub(super) fn close_last(&mut self, home: Home) {
        let Some(batch) = queue_of(&mut self.topics, home).back_mut().filter(|batch| batch.is_open()) else {
            return;
        };
        batch.state = State::Queued;
        self.guessed_bytes -= std::mem::take(&mut batch.guessed);
        if let (Home::Partition(id), size) = (home, batch.size) {
            self.topics[id.topic].partitions[id.index].last_size = size;
            self.schedule(id);
        }
    }

    /// Gives the result of the record that has just gone to `home` to a listener.
    pub(in crate::producer) fn listen(&mut self, home: Home, listener: Listener) {
        self.unstage();
        queue_of(&mut self.topics, home).back_mut().expect("it has the record").listen(listener);
    }
}

impl Home {
    fn partition(self) -> Option<i32> {
        match self {
            Self::Partition(id) => Some(id.index as i32),
            Self::Waiting(_, named) => named,
        }
    }
}

fn queue_of(topics: &mut slab::Slab<TopicState>, home: Home) -> &mut BatchQueue {
    match home {
        Home::Partition(id) => &mut topics[id.topic].partitions[id.index].batches,
        Home::Waiting(slot, _) => &mut topics[slot].waiting,
    }
}

/// The path of nearly every record: an open batch has room for it. Gives the partition.
#[inline(always)]
fn append_in_place(topic: &mut TopicState, choice: Choice, entry: &Entry<'_>) -> Option<usize> {
    let (partition, sticky) = match choice {
        Choice::Partition(partition) => (partition, None),
        Choice::Sticky => {
            let sticky = topic.sticky.as_mut().filter(|sticky| sticky.bytes < 2 * topic.batch_size)?;
            (sticky.partition, Some(sticky))
        }
    };
    let index = usize::try_from(partition).ok().filter(|&index| index < topic.count)?;
    let size = topic.partitions.get_mut(index)?.batches.back_mut()?.append_in_place(entry)?;
    if let Some(sticky) = sticky {
        sticky.bytes += size;
    }
    Some(index)
}
