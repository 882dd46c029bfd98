use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;

use super::assignment::Progress;
use crate::common::{Offset, TopicPartition};
use crate::fetch::{FetchPosition, Iter, Span};
use crate::record::{Record, TimestampType};

/// Some records of one partition, in order; at least one. They were checked, so iterating cannot fail.
///
/// Each record is a view of the fetched or decompressed bytes, which count against `buffer_memory` until this is
/// dropped. It can go to another thread. Mark it [`done`](Self::done) once its records are dealt with: a drop alone
/// proves nothing, so commits stay before records that were not marked.
#[must_use = "commits stay before records that are not marked done"]
pub struct Records {
    partition: TopicPartition,
    span: Span,
    progress: Arc<Progress>,
    serial: u64,
    is_done: AtomicBool,
}

impl Records {
    /// `start` is the position before them.
    pub(super) fn new(
        partition: TopicPartition,
        span: Span,
        start: FetchPosition,
        progress: Arc<Progress>,
    ) -> Self {
        let serial = progress.begin(start, span.last_offset + 1);
        Self { partition, span, progress, serial, is_done: AtomicBool::new(false) }
    }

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
    pub fn done(&self) {
        if !self.is_done.swap(true, Ordering::Relaxed) {
            self.progress.end(self.serial, true);
        }
    }

    /// Like [`done`](Self::done), for the records up to and including `offset`.
    pub fn done_through(&self, offset: i64) {
        if offset >= self.span.last_offset {
            self.done();
        } else if offset >= self.span.first_offset {
            self.progress.advance(self.serial, FetchPosition { offset: offset + 1, ..self.span.next });
        }
    }

    /// Copies the records out of the consumer's buffers, so that holding them takes nothing from its budget.
    /// They must still be marked done.
    pub fn detach(&mut self) {
        self.span.bytes = Bytes::copy_from_slice(&self.span.bytes);
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        if !*self.is_done.get_mut() {
            self.progress.end(self.serial, false);
        }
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
