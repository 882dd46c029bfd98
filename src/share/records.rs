use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::Acknowledgement;
use super::ledger::Ledger;
use crate::common::TopicPartition;
use crate::fetch::{Iter, Span};
use crate::group::UsageError;
use crate::record::{Record, TimestampType};

/// Some records of one partition that are locked for this member; at least one. Iterating cannot fail.
///
/// Each record is a view of the fetched or decompressed bytes, which count against `buffer_memory` until this is
/// dropped. It can go to another thread. [`acknowledge`](Self::acknowledge) single records, or accept all the rest
/// with [`done`](Self::done). A drop releases those that are left.
#[must_use = "dropping it releases the records, which are then delivered again"]
pub struct ShareRecords {
    pub(super) partition: TopicPartition,
    pub(super) span: Span,
    pub(super) delivery_count: u16,
    pub(super) lock_timeout: Duration,
    pub(super) ledger: Arc<Ledger>,
    pub(super) hold: usize,
}

impl ShareRecords {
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

    /// How often each of them has been delivered to the group, this time included.
    pub fn delivery_count(&self) -> u16 {
        self.delivery_count
    }

    /// How long their lock lasts, from the fetch or from the last renewal.
    pub fn lock_timeout(&self) -> Duration {
        self.lock_timeout
    }

    /// Who set their timestamps.
    pub fn timestamp_type(&self) -> TimestampType {
        self.span.timestamp_type
    }

    /// The records, acknowledged or not.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        self.span.iter()
    }

    /// Says what is to become of one record. The next poll sends that, unless a request to its broker is in flight.
    ///
    /// # Errors
    /// Each of these records can be acknowledged once, and no other.
    pub fn acknowledge(&self, offset: i64, what: Acknowledgement) -> Result<(), UsageError> {
        match self.ledger.settle_one(self.hold, offset, what) {
            true => Ok(()),
            false => Err(UsageError::NotHeld { partition: self.partition.clone(), offset }),
        }
    }

    /// Says the same of every record that has not been acknowledged yet.
    pub fn acknowledge_rest(&self, what: Acknowledgement) {
        self.ledger.settle_rest(self.hold, what);
    }

    /// Accepts every record that has not been acknowledged yet.
    pub fn done(&self) {
        self.acknowledge_rest(Acknowledgement::Accept);
    }

    /// Starts the lock's time again for every record that has not been acknowledged yet. A poll sends that, so
    /// keep polling during a long job. It needs Kafka 4.2.
    pub fn renew(&self) {
        self.ledger.renew(self.hold);
    }

    /// Copies the records out of the consumer's buffers, so that holding them takes nothing from its budget.
    pub fn detach(&mut self) {
        self.span.bytes = Bytes::copy_from_slice(&self.span.bytes);
    }
}

impl Drop for ShareRecords {
    fn drop(&mut self) {
        self.ledger.end(self.hold);
    }
}

impl fmt::Debug for ShareRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShareRecords")
            .field("partition", &self.partition)
            .field("offsets", &(self.span.first_offset..=self.span.last_offset))
            .field("record_count", &self.span.count)
            .field("delivery_count", &self.delivery_count)
            .finish()
    }
}

impl<'a> IntoIterator for &'a ShareRecords {
    type Item = Record<'a>;
    type IntoIter = Iter<'a>;

    #[inline]
    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}
