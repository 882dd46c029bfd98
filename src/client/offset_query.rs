//! Looking offsets up, as the consumer and the admin client both do.

use crate::protocol::messages::{ListOffsetsPartition, ListOffsetsPartitionResponse};

/// Which records of transactions are read. Java's `isolation.level`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum IsolationLevel {
    /// All, those of open and aborted transactions too.
    #[default]
    ReadUncommitted = 0,
    /// Only committed ones. The log then ends at its last stable offset, where its first open transaction starts.
    ReadCommitted = 1,
}

/// Which offset of a partition to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetQuery {
    /// The log start offset: the offset of the oldest record.
    Beginning,
    /// The high watermark, which follows the last record that can be read. Under `ReadCommitted` it is the last stable
    /// offset, where the first open transaction starts.
    End,
    /// The offset of the first record whose timestamp is at least this.
    Time(i64),
}

impl OffsetQuery {
    pub(crate) fn timestamp(self) -> i64 {
        match self {
            Self::Beginning => ListOffsetsPartition::EARLIEST,
            Self::End => ListOffsetsPartition::LATEST,
            Self::Time(time) => time.max(0),
        }
    }
}

/// The answer to an [`OffsetQuery`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoundOffset {
    /// The offset.
    pub offset: i64,
    /// The record's timestamp, for a query by time.
    pub timestamp: Option<i64>,
    /// The leader epoch at that offset.
    pub leader_epoch: Option<i32>,
}

impl FoundOffset {
    pub(crate) fn of(result: &ListOffsetsPartitionResponse) -> Option<Self> {
        (result.offset >= 0).then(|| Self {
            offset: result.offset,
            timestamp: Some(result.timestamp).filter(|&timestamp| timestamp >= 0),
            leader_epoch: Some(result.leader_epoch).filter(|&epoch| epoch >= 0),
        })
    }
}
