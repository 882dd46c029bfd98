use std::borrow::Cow;
use std::fmt;

use super::delivery::Receipts;
use super::kept_records::KeptRecords;
use super::{DeliveryError, FailureCause, Record, Topic, TransactionError};
use crate::client::{ConnectionError, PartitionMetadata};
use crate::common::OperationId;

/// What a [`Producer`](super::Producer) has to tell. A partition's records end in the order in which they were sent.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A batch of records is in the log.
    Delivered(Delivered),
    /// A batch of records failed.
    Failed(Failed),
    /// Every record sent before this [`flush`](super::Producer::flush) has ended, well or not.
    #[non_exhaustive]
    Flushed {
        /// What that call returned.
        id: OperationId,
    },
    /// The answer to [`partitions_for`](super::Producer::partitions_for).
    #[non_exhaustive]
    Partitions {
        /// What that call returned.
        id: OperationId,
        /// The topic asked about.
        topic: Topic,
        /// Its partitions, in order.
        result: Result<Vec<PartitionMetadata>, FailureCause>,
    },
    /// An init, a commit or an abort has ended, after every record of its transaction unless it failed.
    #[non_exhaustive]
    Transaction {
        /// What that call returned.
        id: OperationId,
        /// An error says what to do next.
        result: Result<(), TransactionError>,
    },
    /// A broker and the producer refused each other. Records for its partitions wait until `delivery_timeout`, in case the
    /// credentials are renewed. Those that wait for metadata fail once every broker has refused. It comes once for a
    /// broker, until that broker has answered a batch again.
    AuthenticationFailed(ConnectionError),
    /// A leader lacks records that were acknowledged, as after an unclean election. The producer carries on, unless
    /// `halt_on_failure` is on.
    #[non_exhaustive]
    PossibleLoss {
        /// The topic.
        topic: Topic,
        /// The partition.
        partition: i32,
        /// The last offset that was acknowledged, if it is known.
        last_offset: Option<i64>,
    },
    /// [`close`](super::Producer::close) has ended, and so has every record.
    Closed,
}

/// One record's result, as a callback or an interceptor gets it.
pub type Outcome<'a> = Result<RecordMetadata<'a>, FailedRecord<'a>>;

/// Where a record is in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordMetadata<'a> {
    /// The topic's name.
    pub topic: Cow<'a, str>,
    /// The partition.
    pub partition: i32,
    /// The offset. There is none with [`Acks::None`](super::Acks::None), or if the broker knew the record for a
    /// duplicate but not where it was.
    pub offset: Option<i64>,
    /// The record's own timestamp, or the broker's in a topic that takes the time of the append. For a batch that was
    /// forwarded whole, its own is the batch's largest.
    pub timestamp: i64,
    /// The record's tag.
    pub tag: u64,
}

impl RecordMetadata<'_> {
    /// The same, borrowing nothing.
    pub fn into_owned(self) -> RecordMetadata<'static> {
        RecordMetadata { topic: Cow::Owned(self.topic.into_owned()), ..self }
    }
}

/// A record that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailedRecord<'a> {
    /// The record, ready to be sent again. It has its timestamp, and its partition if it had been given one.
    pub record: Record<'a>,
    /// Why it failed, and whether it may be in the log all the same.
    pub error: &'a DeliveryError,
}

/// The places of the records whose results went to listeners, in order.
#[derive(Default)]
pub(super) struct Claimed(pub(super) Vec<u32>);

impl Claimed {
    #[inline]
    fn omit_from<T>(&self, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        let mut claimed = self.0.iter().peekable();
        all.zip(0..).filter_map(move |(item, index)| claimed.next_if_eq(&&index).is_none().then_some(item))
    }
}

/// Records of one partition that are in the log. Those that had callbacks are left out.
pub struct Delivered {
    pub(super) topic: Topic,
    pub(super) partition: i32,
    pub(super) position: Position,
    pub(super) receipts: Receipts,
    pub(super) claimed: Claimed,
}

/// Where and when a broker stored a batch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub(super) base_offset: Option<i64>,
    pub(super) append_time: Option<i64>,
}

impl Delivered {
    /// The topic.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// The partition.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// How many records there are; at least one.
    pub fn record_count(&self) -> usize {
        self.receipts.len() as usize - self.claimed.0.len()
    }

    /// Each record's tag, offset and timestamp, in order.
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = RecordMetadata<'_>> {
        let Position { base_offset, append_time } = self.position;
        self.claimed.omit_from(self.receipts.iter().zip(0..)).map(move |(receipt, index)| RecordMetadata {
            topic: Cow::Borrowed(self.topic.name()),
            partition: self.partition,
            offset: base_offset.and_then(|base| base.checked_add(index)),
            timestamp: append_time.unwrap_or(receipt.timestamp),
            tag: receipt.tag,
        })
    }
}

impl fmt::Debug for Delivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivered")
            .field("topic", &self.topic.name())
            .field("partition", &self.partition)
            .field("base_offset", &self.position.base_offset)
            .field("record_count", &self.record_count())
            .finish()
    }
}

/// Records of one topic that failed together, kept whole. Those that had callbacks are left out.
pub struct Failed {
    pub(super) topic: Topic,
    pub(super) partition: Option<i32>,
    pub(super) errors: Box<Errors>,
    pub(super) records: KeptRecords,
    pub(super) receipts: Receipts,
    pub(super) claimed: Claimed,
}

pub(super) struct Errors {
    /// For every record that has none of its own.
    pub(super) shared: DeliveryError,
    pub(super) blamed: Blamed<DeliveryError>,
}

/// The records that a broker blamed for a batch's failure.
#[derive(Clone)]
pub(super) struct Blamed<E> {
    /// Each one's place in the batch, in order, with the place of its error.
    pub(super) records: Vec<(u32, u8)>,
    pub(super) errors: Vec<E>,
}

impl<E> Default for Blamed<E> {
    fn default() -> Self {
        Self { records: Vec::new(), errors: Vec::new() }
    }
}

impl<E> Blamed<E> {
    /// What it holds, were every message of the greatest length.
    pub(super) fn size(&self) -> usize {
        size_of_val(&self.records[..]) + self.errors.len() * (size_of::<E>() + 512)
    }

    fn error_of(&self, index: u32) -> Option<&E> {
        let found = self.records.binary_search_by_key(&index, |&(index, _)| index).ok()?;
        self.errors.get(usize::from(self.records[found].1))
    }
}

impl Failed {
    /// The topic.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// The partition, unless the records failed before they were given one.
    pub fn partition(&self) -> Option<i32> {
        self.partition
    }

    /// Why the batch failed. Where the broker blamed some of the records, this is the first one's error.
    pub fn error(&self) -> &DeliveryError {
        self.errors.blamed.errors.first().unwrap_or(&self.errors.shared)
    }

    /// How many records there are; at least one.
    pub fn record_count(&self) -> usize {
        self.receipts.len() as usize - self.claimed.0.len()
    }

    /// Each record with its own error, in order. A forwarded batch whose contents cannot be read gives none.
    pub fn records(&self) -> impl Iterator<Item = FailedRecord<'_>> {
        let stored = self.records.get().into_iter().flat_map(|records| records.records());
        let all = stored.zip(self.receipts.iter()).zip(0..);
        self.claimed.omit_from(all).map(|((stored, receipt), index)| {
            let record = Record::new(&self.topic).nullable_key(stored.key()).nullable_value(stored.value());
            let record = record.headers(stored.headers()).timestamp(stored.timestamp()).tag(receipt.tag);
            FailedRecord {
                record: Record { partition: self.partition, ..record },
                error: self.errors.blamed.error_of(index).unwrap_or(&self.errors.shared),
            }
        })
    }

    /// Each record's tag, in order. It needs no forwarded batch to be unpacked.
    pub fn tags(&self) -> impl Iterator<Item = u64> {
        self.claimed.omit_from(self.receipts.iter()).map(|receipt| receipt.tag)
    }

    /// Like `records`, with an empty record standing in for each that cannot be read.
    pub(crate) fn reports(&self) -> impl Iterator<Item = FailedRecord<'_>> {
        let mut records = self.records();
        self.tags().map(move |tag| {
            records.next().unwrap_or_else(|| FailedRecord {
                record: Record { partition: self.partition, ..Record::new(&self.topic).tag(tag) },
                error: self.error(),
            })
        })
    }
}

impl fmt::Debug for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failed")
            .field("topic", &self.topic.name())
            .field("partition", &self.partition)
            .field("record_count", &self.record_count())
            .field("error", self.error())
            .finish()
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records for topic {}", self.record_count(), self.topic)?;
        self.partition.map_or(Ok(()), |partition| write!(f, ", partition {partition},"))?;
        write!(f, " were {}", self.error())
    }
}

impl std::error::Error for Failed {}
