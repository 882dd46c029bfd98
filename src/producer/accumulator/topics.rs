//! The topics that the producer knows, each in a slot that its handles remember.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::batch::Batch;
use super::batch_queue::BatchQueue;
use super::ledger::PartitionId;
use super::partition::Partition;
use super::placement::Home;
use crate::common::{Uuid, is_legal_topic_name};
use crate::producer::record::Naming;
use crate::producer::{SendError, Topic, TopicRef};

#[derive(Default)]
pub(crate) struct Topics {
    topics: Slab<TopicState>,
    slots: BTreeMap<Box<str>, usize>,
    /// Over all topics.
    partition_count: usize,
}

pub(crate) struct TopicState {
    pub(super) handle: Topic,
    pub(super) id: Uuid,
    /// Every partition ever seen. A topic that is created again with fewer leaves some behind.
    pub(super) partitions: Vec<Partition>,
    /// How many of them the metadata lists now.
    pub(super) count: usize,
    /// Records that cannot be given a partition yet, in the order sent.
    pub(super) waiting: BatchQueue,
    /// New records may go straight to partitions: the metadata is here, and no earlier record is ahead of them.
    pub(super) is_open: bool,
    /// Waiting records failed under `halt_on_failure`, and any partition may have been theirs.
    pub(super) is_halted: bool,
    /// The setting, or less after a broker has found a batch too large.
    pub(super) batch_size: usize,
}

impl Topics {
    /// The topic's slot, which is made if it is new. Copying `topic` would stall on the stores that just made it.
    #[inline(always)]
    pub(super) fn slot_for(&mut self, topic: &TopicRef<'_>, batch_size: usize) -> Result<usize, SendError> {
        match topic.0 {
            Naming::Handle(handle)
                if self.topics.get(handle.slot()).is_some_and(|own| own.handle.is(handle)) =>
            {
                Ok(handle.slot())
            }
            _ => self.slot_named(topic.name(), batch_size),
        }
    }

    fn slot_named(&mut self, name: &str, batch_size: usize) -> Result<usize, SendError> {
        if let Some(slot) = self.find(name) {
            return Ok(slot);
        } else if !is_legal_topic_name(name) {
            return Err(SendError::InvalidTopic(name.chars().take(300).collect()));
        }
        let slot = self.topics.insert(TopicState {
            handle: Topic::new(name, self.topics.vacant_key()),
            id: Uuid::ZERO,
            partitions: Vec::new(),
            count: 0,
            waiting: BatchQueue::default(),
            is_open: false,
            is_halted: false,
            batch_size,
        });
        self.slots.insert(name.into(), slot);
        Ok(slot)
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.slots.get(name).copied()
    }

    pub(crate) fn get(&self, slot: usize) -> Option<&TopicState> {
        self.topics.get(slot)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &TopicState)> {
        self.topics.iter()
    }

    /// `None` if the topic has been forgotten since the id was noted.
    pub(crate) fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topics.get(id.topic)?.partitions.get(id.index)
    }

    #[inline(always)]
    pub(super) fn partition_mut(&mut self, id: PartitionId) -> Option<&mut Partition> {
        self.topics.get_mut(id.topic)?.partitions.get_mut(id.index)
    }

    #[inline(always)]
    pub(super) fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub(super) fn set_partition_count(&mut self, slot: usize, count: usize) {
        let topic = &mut self.topics[slot];
        topic.count = count;
        if let Some(added) = count.checked_sub(topic.partitions.len()) {
            self.partition_count += added;
            topic.partitions.reserve_exact(added);
            topic.partitions.resize_with(count, Partition::default);
        }
    }

    pub(super) fn remove(&mut self, slot: usize) {
        let topic = self.topics.remove(slot);
        self.slots.remove(topic.handle.name());
        self.partition_count -= topic.partitions.len();
    }
}

impl Index<usize> for Topics {
    type Output = TopicState;

    #[inline(always)]
    fn index(&self, slot: usize) -> &TopicState {
        &self.topics[slot]
    }
}

impl IndexMut<usize> for Topics {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut TopicState {
        &mut self.topics[slot]
    }
}

impl TopicState {
    pub(crate) fn handle(&self) -> &Topic {
        &self.handle
    }

    pub(crate) fn id(&self) -> Uuid {
        self.id
    }

    /// The partitions that the metadata lists now.
    #[inline(always)]
    pub(crate) fn listed(&self) -> &[Partition] {
        &self.partitions[..self.count]
    }

    #[inline(always)]
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> usize {
        self.handle.slot()
    }

    #[inline(always)]
    pub(crate) fn home(&self, index: usize) -> Home {
        Home::Partition(PartitionId { topic: self.slot(), index })
    }

    /// How many partitions it has ever had.
    pub(crate) fn known_count(&self) -> usize {
        self.partitions.len()
    }

    #[inline(always)]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    #[inline(always)]
    pub(crate) fn batch_size(&self) -> usize {
        self.batch_size
    }

    #[inline(always)]
    pub(crate) fn lists(&self, partition: i32) -> bool {
        usize::try_from(partition).is_ok_and(|index| index < self.count)
    }

    pub(super) fn can_place(&self, batch: &Batch) -> bool {
        self.lists(batch.partition.unwrap_or(0))
    }

    pub(crate) fn has_records(&self) -> bool {
        !self.waiting.is_empty() || self.partitions.iter().any(|partition| partition.queued() > 0)
    }

    pub(crate) fn has_halt(&self) -> bool {
        self.is_halted || self.partitions.iter().any(Partition::is_halted)
    }

    /// Whether nothing would be lost by forgetting it.
    pub(crate) fn is_unused(&self) -> bool {
        !self.handle.is_shared() && !self.has_halt() && !self.has_records()
    }
}
