//! How a record that was sent through a handle has ended.

use crate::client::Delivery;
use crate::producer::{DeliveryError, EarlierFailure, FailureCause};

/// Where a record is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The partition.
    pub partition: i32,
    /// As [`RecordMetadata::offset`](crate::producer::RecordMetadata::offset).
    pub offset: Option<i64>,
    /// The record's own timestamp, or the broker's in a topic that takes the time of the append.
    pub timestamp: i64,
}

pub(super) type Outcome = Result<Receipt, Box<Failure>>;

pub(super) enum Failure {
    OfRecord(EarlierFailure),
    /// The driver stopped, and the producer never said how the record ended.
    CutShort,
}

impl Failure {
    pub(super) fn error(&self) -> DeliveryError {
        match self {
            Self::OfRecord(failure) => failure.error().clone(),
            Self::CutShort => {
                DeliveryError { cause: FailureCause::Closed, delivery: Delivery::PerhapsWritten }
            }
        }
    }
}
