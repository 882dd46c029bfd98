use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{CommittedOffsets, FetchedBatch, FoundOffsets, Records};
use crate::common::{OperationId, TopicPartition};
use crate::fetch::Signal;
use crate::group::{ClientEvent, ConsumerError, Notice, OperationError};

/// What a [`Consumer`](super::Consumer) has to tell, in one ordered stream.
#[doc(alias("ConsumerRebalanceListener", "pre_rebalance", "post_rebalance"))]
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The next records of one partition.
    Records(Records),
    /// The next batch of one partition, in place of its records. It needs `whole_batches`.
    Batch(FetchedBatch),
    /// The group has added these partitions; perhaps none. None of them is read before the next poll, so seek now.
    Assigned(Vec<TopicPartition>),
    /// The group is taking these partitions back, and waits until this is dropped.
    Revoked(Revoked),
    /// These partitions may belong to another member already. Nothing more can be committed for them.
    Lost(Vec<TopicPartition>),
    /// All that the partition has now has been returned to the application. It needs `partition_end_events`.
    #[non_exhaustive]
    PartitionEnd {
        /// The partition.
        partition: TopicPartition,
        /// Its position.
        offset: i64,
    },
    /// A [`commit`](super::Consumer::commit) has ended.
    #[non_exhaustive]
    Committed {
        /// What that call returned.
        id: OperationId,
        /// After an error, some of its offsets may have been stored.
        result: Result<(), OperationError>,
    },
    /// The answer to [`committed`](super::Consumer::committed).
    #[non_exhaustive]
    CommittedOffsets {
        /// What that call returned.
        id: OperationId,
        /// The group's offsets.
        result: Result<CommittedOffsets, OperationError>,
    },
    /// The answer to [`list_offsets`](super::Consumer::list_offsets).
    #[non_exhaustive]
    Offsets {
        /// What that call returned.
        id: OperationId,
        /// The offsets.
        result: Result<FoundOffsets, OperationError>,
    },
    /// Something that you should know of, though the consumer carries on. It is also logged.
    Notice(Notice),
    /// Something that keeps records from coming. Keep polling if it [is retriable](ConsumerError::is_retriable).
    Error(ConsumerError),
    /// [`close`](super::Consumer::close) has ended.
    Closed,
}

impl ClientEvent for Event {
    fn notice(notice: Notice) -> Self {
        Self::Notice(notice)
    }

    fn error(error: ConsumerError) -> Self {
        Self::Error(error)
    }

    fn operation(&self) -> Option<OperationId> {
        match self {
            Self::Committed { id, .. } | Self::CommittedOffsets { id, .. } | Self::Offsets { id, .. } => {
                Some(*id)
            }
            _ => None,
        }
    }
}

impl Event {
    pub(crate) fn into_commit(self) -> Result<(), OperationError> {
        let Self::Committed { result, .. } = self else { unreachable!("a commit ends in no other event") };
        result
    }

    pub(crate) fn into_committed_offsets(self) -> Result<CommittedOffsets, OperationError> {
        let Self::CommittedOffsets { result, .. } = self else {
            unreachable!("this query ends in no other event")
        };
        result
    }

    pub(crate) fn into_found_offsets(self) -> Result<FoundOffsets, OperationError> {
        let Self::Offsets { result, .. } = self else { unreachable!("this query ends in no other event") };
        result
    }
}

/// Holds partitions that are being taken back. No more of their records come.
///
/// Finish the records that you have, mark them or commit them, and then drop this, on any thread. The last
/// auto-commit follows the drop, and the partitions go once every commit has ended. Keep polling meanwhile.
#[must_use = "dropping it lets the partitions go"]
pub struct Revoked {
    pub(super) partitions: Vec<TopicPartition>,
    pub(super) is_dropped: Arc<AtomicBool>,
    pub(super) signal: Arc<Signal>,
}

impl Revoked {
    /// The partitions, in order.
    pub fn partitions(&self) -> &[TopicPartition] {
        &self.partitions
    }
}

impl Drop for Revoked {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Release);
        self.signal.raise();
    }
}

impl fmt::Debug for Revoked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Revoked").field(&self.partitions).finish()
    }
}
