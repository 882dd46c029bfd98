use std::fmt;

use bytes::Bytes;

use super::done_guard::DoneGuard;
use crate::common::{Offset, TopicPartition};
use crate::fetch::Span;
use crate::record::{Headers, Record, TimestampType};

/// One record that can go to any task or thread. [`Records::split`](super::Records::split) makes them.
///
/// Mark each [`done`](Self::done), in any order. A commit passes a record only when it and all before it in its partition
/// are done. Its key and value share the fetched bytes, which count against `buffer_memory` until they are dropped.
#[doc(alias = "OwnedMessage")]
#[must_use = "commits stay before a record that is not marked done"]
pub struct OwnedRecord {
    partition: TopicPartition,
    offset: i64,
    leader_epoch: Option<i32>,
    timestamp: i64,
    timestamp_type: TimestampType,
    key: Option<Bytes>,
    value: Option<Bytes>,
    /// As they are in the batch.
    headers: Bytes,
    /// `None` if the one who runs the handler marks the record.
    guard: Option<DoneGuard>,
}

impl OwnedRecord {
    pub(super) fn new(partition: TopicPartition, record: &Record<'_>, span: &Span, guard: DoneGuard) -> Self {
        Self {
            partition,
            offset: record.offset(),
            leader_epoch: span.next.epoch,
            timestamp: record.timestamp(),
            timestamp_type: span.timestamp_type,
            key: record.key().map(|key| span.bytes.slice_ref(key)),
            value: record.value().map(|value| span.bytes.slice_ref(value)),
            headers: span.bytes.slice_ref(record.encoded_headers()),
            guard: Some(guard),
        }
    }

    /// The topic and the partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The record's place in its partition.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// What to store and seek to, once this record and all before it are dealt with.
    pub fn next_offset(&self) -> Offset {
        Offset::new(self.offset + 1).leader_epoch(self.leader_epoch)
    }

    /// Milliseconds since 1970, or -1 for none.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// Who set the timestamp.
    pub fn timestamp_type(&self) -> TimestampType {
        self.timestamp_type
    }

    /// The key, or `None` for null.
    pub fn key(&self) -> Option<&Bytes> {
        self.key.as_ref()
    }

    /// The value, or `None` for a tombstone.
    pub fn value(&self) -> Option<&Bytes> {
        self.value.as_ref()
    }

    /// The headers, in order.
    pub fn headers(&self) -> Headers<'_> {
        self.as_record().headers()
    }

    /// The same view as [`Records`](super::Records) gives of each of its records.
    pub fn as_record(&self) -> Record<'_> {
        Record::of_parts(
            self.offset,
            self.timestamp,
            self.key.as_deref(),
            self.value.as_deref(),
            &self.headers,
        )
    }

    /// Lets auto-commit, and [`commit_done`](super::Consumer::commit_done), pass it once all before it are done too.
    pub fn done(&self) {
        if let Some(guard) = &self.guard {
            guard.done();
        }
    }

    /// Copies the record out of the consumer's buffers, so that holding it takes nothing from the budget.
    pub fn detach(&mut self) {
        for part in self.key.iter_mut().chain(&mut self.value).chain([&mut self.headers]) {
            *part = Bytes::copy_from_slice(part);
        }
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn size(&self) -> usize {
        self.key.iter().chain(&self.value).chain([&self.headers]).map(Bytes::len).sum()
    }

    /// From now on only the guard can mark the record.
    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn take_guard(&mut self) -> Option<DoneGuard> {
        self.guard.take()
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedRecord")
            .field("partition", &self.partition)
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}
