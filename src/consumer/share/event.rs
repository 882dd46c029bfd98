use std::ops::RangeInclusive;

use super::ShareRecords;
use crate::client::ClientMetrics;
use crate::common::OperationId;
use crate::consumer::{ConsumerError, Notice, OperationError, TopicPartition};

/// What a [`ShareConsumer`](super::ShareConsumer) has to tell.
#[derive(Debug)]
#[non_exhaustive]
pub enum ShareEvent {
    /// Records that are locked for this member.
    Records(ShareRecords),
    /// How some acknowledgements or renewals of one partition have ended.
    Acknowledged(Acknowledged),
    /// A [`commit`](super::ShareConsumer::commit) has ended.
    #[non_exhaustive]
    Committed {
        /// What that call returned.
        id: OperationId,
        /// The first failure of an acknowledgement that was made since the commit before.
        result: Result<(), OperationError>,
    },
    /// Something that you should know of, though the consumer carries on. It is also logged.
    Notice(Notice),
    /// Something that keeps records from coming.
    Error(ConsumerError),
    /// [`close`](super::ShareConsumer::close) has ended.
    Closed,
}

impl ShareEvent {
    /// The operation that it ends.
    pub(super) fn operation(&self) -> Option<OperationId> {
        if let Self::Committed { id, .. } = self { Some(*id) } else { None }
    }

    pub(crate) fn into_commit(self) -> Result<(), OperationError> {
        let Self::Committed { result, .. } = self else { unreachable!("a commit ends in no other event") };
        result
    }
}

/// What is to become of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acknowledgement {
    /// It has been dealt with.
    Accept = 1,
    /// It is delivered again, to any member, until the group's delivery limit is reached.
    Release = 2,
    /// It cannot be dealt with, and is not delivered again.
    Reject = 3,
}

/// The broker's answer to acknowledgements, or to renewals, that went together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Acknowledged {
    /// The partition.
    pub partition: TopicPartition,
    /// The offsets, in rising order, and what was said of them. `None` is a renewal.
    pub offsets: Vec<(RangeInclusive<i64>, Option<Acknowledgement>)>,
    /// After an error the records may be delivered again, whatever was said of them.
    pub result: Result<(), OperationError>,
}

/// A snapshot of what a share consumer has done since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShareConsumerMetrics {
    /// Records that were handed over.
    pub records_consumed: u64,
    /// Their size as records, after decompression.
    pub bytes_consumed: u64,
    /// Fetch requests.
    pub fetches: u64,
    /// Bytes of batches that came in their responses.
    pub bytes_fetched: u64,
    /// Records that you hold now, and have not acknowledged.
    pub records_held: usize,
    /// Records whose acknowledgement a broker has stored.
    pub records_acknowledged: u64,
    /// Records whose acknowledgement failed.
    pub failed_acknowledgements: u64,
    /// How many partitions are assigned now.
    pub assigned_partitions: usize,
    /// How much of `buffer_memory` is in use now.
    pub buffer_used: usize,
    /// Requests, bytes, latency and throttling, for each broker.
    pub client: ClientMetrics,
}
