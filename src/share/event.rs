use super::{Acknowledged, ShareRecords};
use crate::client::ClientMetrics;
use crate::common::OperationId;
use crate::group::{ClientEvent, ConsumerError, Notice, OperationError};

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

impl ClientEvent for ShareEvent {
    fn notice(notice: Notice) -> Self {
        Self::Notice(notice)
    }

    fn error(error: ConsumerError) -> Self {
        Self::Error(error)
    }

    fn operation(&self) -> Option<OperationId> {
        if let Self::Committed { id, .. } = self { Some(*id) } else { None }
    }
}

impl ShareEvent {
    pub(crate) fn into_commit(self) -> Result<(), OperationError> {
        let Self::Committed { result, .. } = self else { unreachable!("a commit ends in no other event") };
        result
    }
}

/// A snapshot of what a share consumer has done since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShareConsumerMetrics {
    /// Records that were returned to the application.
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
