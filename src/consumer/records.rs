use std::fmt;

use bytes::Bytes;

use super::OwnedRecord;
use super::done_guard::DoneGuard;
use crate::common::{Offset, TopicPartition};
use crate::fetch::{FetchPosition, Iter, Span};
use crate::record::{Record, TimestampType};

/// Some records of one partition, in order; at least one. They were checked, so iterating cannot fail.
///
/// Each record is a view of the fetched or decompressed bytes, which count against `buffer_memory` until this is
/// dropped. It can go to another thread. Mark it [`done`](Self::done) once its records are dealt with: a drop alone
/// proves nothing, so commits stay before records that were not marked.
#[doc(alias = "ConsumerRecords")]
#[must_use = "commits stay before records that are not marked done"]
pub struct Records {
    pub(super) partition: TopicPartition,
    pub(super) span: Span,
    pub(super) guard: DoneGuard,
}

impl Records {
    /// The topic and the partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// How many records there are.
    pub fn record_count(&self) -> usize {
        self.span.count
    }

    /// The first record's offset.
    pub fn first_offset(&self) -> i64 {
        self.span.first_offset
    }

    /// The last record's offset.
    pub fn last_offset(&self) -> i64 {
        self.span.last_offset
    }

    /// What to commit, or to store and seek to, once all of them are dealt with.
    pub fn next_offset(&self) -> Offset {
        self.span.next.into()
    }

    /// Who set their timestamps.
    pub fn timestamp_type(&self) -> TimestampType {
        self.span.timestamp_type
    }

    /// The records.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        self.span.iter()
    }

    /// Lets auto-commit, and [`commit_done`](super::Consumer::commit_done), pass them all.
    #[doc(alias("store_offset", "store_offset_from_message"))]
    pub fn done(&self) {
        self.guard.done();
    }

    /// Like [`done`](Self::done), for the records up to and including `offset`.
    pub fn done_through(&self, offset: i64) {
        if offset >= self.span.last_offset {
            self.done();
        } else if offset >= self.span.first_offset {
            self.guard.done_before(FetchPosition { offset: offset + 1, ..self.span.next });
        }
    }

    /// Makes each record a value of its own, which can go to any thread and be marked done in any order.
    /// No key or value is copied.
    pub fn split(self) -> Vec<OwnedRecord> {
        let Self { partition, span, guard } = self;
        let records = Vec::from_iter(span.iter());
        let ends = records.iter().map(|record| FetchPosition { offset: record.offset() + 1, ..span.next });
        let guards = guard.split(ends);
        let own = |(record, guard)| OwnedRecord::new(partition.clone(), record, &span, guard);
        records.iter().zip(guards).map(own).collect()
    }

    /// Copies the records out of the consumer's buffers, so that holding them takes nothing from its budget.
    /// They must still be marked done.
    pub fn detach(&mut self) {
        self.span.bytes = Bytes::copy_from_slice(&self.span.bytes);
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records")
            .field("partition", &self.partition)
            .field("offsets", &(self.span.first_offset..=self.span.last_offset))
            .field("record_count", &self.span.count)
            .finish()
    }
}

impl<'a> IntoIterator for &'a Records {
    type Item = Record<'a>;
    type IntoIter = Iter<'a>;

    #[inline]
    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}
