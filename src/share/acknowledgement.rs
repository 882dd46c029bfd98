use std::ops::RangeInclusive;

use crate::common::TopicPartition;
use crate::group::OperationError;

/// What is to become of a record.
#[doc(alias = "AcknowledgeType")]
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
