use std::collections::BTreeMap;

use super::{FoundOffset, Offset, TopicPartition};

/// An [`Offset`] without its metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub(super) offset: i64,
    pub(super) epoch: Option<i32>,
}

impl From<Position> for Offset {
    fn from(position: Position) -> Self {
        Self::new(position.offset).leader_epoch(position.epoch)
    }
}

impl From<&Offset> for Position {
    fn from(offset: &Offset) -> Self {
        Self { offset: offset.offset, epoch: offset.leader_epoch.filter(|&epoch| epoch >= 0) }
    }
}

/// Where to read from next. An [`Offset`] or an `i64` converts to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Seek {
    /// This offset.
    To(Offset),
    /// The oldest record.
    Beginning,
    /// The next record to be written.
    End,
    /// The first record whose timestamp, in milliseconds since 1970, is at least this; or the end, if none is.
    Time(i64),
}

impl<T: Into<Offset>> From<T> for Seek {
    fn from(offset: T) -> Self {
        Self::To(offset.into())
    }
}

/// Each partition that was asked about. `None` means that no record is that recent.
pub type FoundOffsets = BTreeMap<TopicPartition, Option<FoundOffset>>;

/// Each partition that was asked about. `None` means that nothing is committed.
pub type CommittedOffsets = BTreeMap<TopicPartition, Option<Offset>>;
