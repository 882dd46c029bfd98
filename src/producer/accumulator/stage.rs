//! Hides the cost of memory when records are scattered over many partitions.
//!
//! Each such record misses the cache twice, for its batch and for that batch's buffer, and one `send` at a time
//! the misses cannot overlap. So short records first gather here, at the price of one more copy, and the batches of
//! a whole group are loaded together.

use std::time::{Duration, Instant};

use super::batch::{Batch, Entry};
use super::ledger::PartitionId;
use crate::common::after;
use crate::io::Clock;
use crate::record::RecordBatchBuilder;

/// Below this many partitions the open batches stay in the cache.
pub(super) const MIN_PARTITIONS: usize = 256;
const MAX_RECORDS: usize = 32;
const MAX_BYTES: usize = 16 << 10;
/// For a longer record, the copy would cost more than the misses.
const MAX_RECORD: usize = 1024;

pub(super) struct Stage {
    group: Option<Group>,
    max_record: usize,
    linger: Duration,
    /// When a poll must have moved the staged records on, so that they linger no longer than others.
    ///
    /// It stays until it has passed, even if the stage is emptied. Otherwise each record would bring the producer's
    /// deadline forward again, and so wake the thread that waits for it.
    due_at: Option<Instant>,
}

pub(super) struct Group {
    pub(super) records: RecordBatchBuilder,
    /// Each record's partition, tag and size.
    pub(super) targets: Vec<(PartitionId, u64, usize)>,
    /// When the first of them was sent.
    pub(super) began: Instant,
}

impl Stage {
    pub(super) fn new(max_request_size: usize, linger: Duration) -> Self {
        Self { group: None, max_record: MAX_RECORD.min(max_request_size), linger, due_at: None }
    }

    /// The room that a whole group needs if each of its records opens a batch.
    pub(super) fn worst_charge() -> usize {
        MAX_RECORDS * Batch::cost(MAX_RECORD)
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.group.as_ref().is_none_or(|group| group.targets.is_empty())
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.targets.len() == MAX_RECORDS)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.due_at
    }

    /// Returns whether it took the record.
    #[inline(always)]
    pub(super) fn push(&mut self, id: PartitionId, entry: &Entry<'_>, clock: &dyn Clock) -> bool {
        if RecordBatchBuilder::max_size_alone(&entry.fields) > self.max_record {
            return false;
        }
        let group = self.group.get_or_insert_with(|| {
            let records = RecordBatchBuilder::with_buffer(Vec::with_capacity(MAX_BYTES), MAX_BYTES);
            Group { records, targets: Vec::new(), began: clock.now() }
        });
        let Some(size) = group.records.append_in_place(&entry.fields) else { return false };
        if group.targets.is_empty() {
            group.began = clock.now();
            self.due_at.get_or_insert(after(group.began, self.linger));
        }
        group.targets.push((id, entry.tag, size));
        true
    }

    /// Takes the staged records, if there are any. Their buffers come back through `recycle`.
    pub(super) fn take(&mut self) -> Option<Group> {
        self.group.take_if(|group| !group.targets.is_empty())
    }

    pub(super) fn recycle(&mut self, mut group: Group) {
        group.targets.clear();
        self.group = Some(Group { records: group.records.emptied(), ..group });
    }

    pub(super) fn on_poll(&mut self, now: Instant) {
        debug_assert!(self.is_empty(), "a poll begins by emptying the stage");
        self.due_at.take_if(|due_at| *due_at <= now);
    }
}
