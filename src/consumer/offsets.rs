use std::collections::BTreeMap;

use crate::client::FoundOffset;
use crate::common::{Offset, TopicPartition};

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
