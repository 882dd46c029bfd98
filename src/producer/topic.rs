use std::fmt;
use std::sync::Arc;

use super::batch::Batch;
use super::batch_queue::BatchQueue;
use super::partition::Partition;
use super::partitioner::Sticky;
use crate::common::Uuid;

/// A cheap handle on a topic, from [`Producer::topic`](super::Producer::topic), which spares each record a
/// lookup by name. Another producer can use it too, and then looks the name up.
#[derive(Clone)]
pub struct Topic {
    name: Arc<str>,
    slot: usize,
}

impl Topic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(super) fn slot(&self) -> usize {
        self.slot
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.name, &other.name)
    }
}

impl AsRef<str> for Topic {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

/// By name, so that the handles of two producers can be equal.
impl PartialEq for Topic {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Topic {}

impl std::hash::Hash for Topic {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name()).finish()
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// All that the producer keeps for one topic.
pub(super) struct TopicState {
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
    pub(super) batch_size: usize,
    pub(super) sticky: Option<Sticky>,
    /// The next turn in a round robin.
    pub(super) rotation: usize,
}

impl TopicState {
    pub(super) fn new(name: &str, slot: usize, batch_size: usize, rotation: usize) -> Self {
        Self {
            handle: Topic { name: name.into(), slot },
            id: Uuid::ZERO,
            partitions: Vec::new(),
            count: 0,
            waiting: BatchQueue::default(),
            is_open: false,
            is_halted: false,
            batch_size,
            sticky: None,
            rotation,
        }
    }

    pub(super) fn lists(&self, partition: i32) -> bool {
        usize::try_from(partition).is_ok_and(|index| index < self.count)
    }

    pub(super) fn can_place(&self, batch: &Batch) -> bool {
        self.lists(batch.partition.unwrap_or(0))
    }

    pub(super) fn has_records(&self) -> bool {
        !self.waiting.is_empty() || self.partitions.iter().any(|partition| !partition.batches.is_empty())
    }

    pub(super) fn has_halt(&self) -> bool {
        self.is_halted || self.partitions.iter().any(|partition| partition.is_halted)
    }

    /// Whether nothing would be lost by forgetting it.
    pub(super) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.handle.name) == 1 && !self.has_halt() && !self.has_records()
    }
}
