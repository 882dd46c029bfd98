use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use thiserror::Error;

use super::{Record, Topic, TransactionState};
use crate::client::{ConnectionError, Delivery, MetadataError, RequestError, WaitError};
use crate::common::{Said, TOPIC_NAME_RULE, brief};
use crate::protocol::ErrorCode;
use crate::record::RecordError;

/// Why a record was not accepted. Nothing was queued, no event follows, and other records are unharmed.
///
/// In a transaction, a record that can never be sent is the exception: it fails the transaction, which must be aborted.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum SendError {
    /// There is no room now. Poll, which returns when records have ended, and send again.
    #[error("the producer's buffer is full; poll and send again, or raise buffer_memory")]
    Full,
    /// There would be room if the events were read.
    #[error("unread events fill the producer's buffer; read them with next_event")]
    UnreadEvents,
    /// The record can never be sent with these settings.
    #[error("a record of {size} bytes is too large{}; shrink it, or raise {setting} from {limit}", if .size <= .limit { ", once the overhead of its batch is added" } else { "" })]
    #[non_exhaustive]
    TooLarge {
        /// Its size in a batch of its own, before compression.
        size: usize,
        /// The name of the method that sets the limit.
        setting: &'static str,
        /// That setting's value.
        limit: usize,
    },
    /// No topic can have this name.
    #[error("invalid topic name {0:?}; {TOPIC_NAME_RULE}")]
    InvalidTopic(String),
    /// The record, or the partitioner, named a negative partition.
    #[error("invalid partition {0}; partitions count from 0")]
    InvalidPartition(i32),
    /// The timestamp is negative.
    #[error("invalid timestamp {0}; it counts milliseconds from 1970")]
    InvalidTimestamp(i64),
    /// An earlier record failed, and `halt_on_failure` is on.
    #[error("topic {topic} is halted{} since an earlier record failed; call resume to go on", In(*.partition))]
    #[non_exhaustive]
    Halted {
        /// The topic's name.
        topic: String,
        /// The partition, or `None` if the whole topic is halted.
        partition: Option<i32>,
    },
    /// Only on a handle. Nothing is wrong with this record, so send it again. But an earlier one has failed, and its
    /// `PendingRecord` had been dropped. Each such failure is reported once.
    #[error("this record was not accepted, to report that {0}")]
    EarlierRecordFailed(EarlierFailure),
    /// The producer is transactional, and has no open transaction to take the record.
    #[error("a record cannot be sent, since {0}")]
    NotInTransaction(TransactionState),
    /// Only on a handle. The transaction in which a `send_all` began has ended, so the rest of its records are not sent.
    #[error("the transaction that these records belong to has ended")]
    TransactionEnded,
    /// A forwarded batch had to be rebuilt, and its records cannot be read.
    #[error("a batch cannot be rebuilt: {0}")]
    UnreadableBatch(RecordError),
    /// A batch cannot be forwarded past the producer's interceptors.
    #[error("a producer with interceptors takes no whole batches; send the records one by one")]
    Intercepted,
    /// `close` has been called.
    #[error("the producer is closed")]
    Closed,
}

impl SendError {
    /// Whether the same record may be accepted later, after a poll or once the events have been read.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Full | Self::UnreadEvents | Self::EarlierRecordFailed(_))
    }
}

/// A record that was not accepted, with its callback, which has not been called.
#[derive(Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Refused<F> {
    /// Why.
    pub error: SendError,
    /// The callback, to use again.
    pub callback: F,
}

impl<F> fmt::Debug for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refused").field(&self.error).finish()
    }
}

impl<F> From<Refused<F>> for SendError {
    fn from(refused: Refused<F>) -> Self {
        refused.error
    }
}

/// Why an accepted record was not delivered, and whether it may be in the log all the same.
#[derive(Clone, Debug, Error)]
#[error("{}: {cause}", if *.delivery == Delivery::NotWritten { "not written" } else { "perhaps written" })]
pub struct DeliveryError {
    pub(crate) cause: FailureCause,
    pub(crate) delivery: Delivery,
}

impl DeliveryError {
    /// What went wrong.
    pub fn kind(&self) -> &FailureCause {
        &self.cause
    }

    /// The broker's error code, also where it was the last one before a timeout.
    pub fn code(&self) -> Option<ErrorCode> {
        self.cause.code()
    }

    /// Whether the same record may be delivered if it is sent again. Look at [`delivery`](Self::delivery) first.
    pub fn is_retriable(&self) -> bool {
        self.cause.is_retriable()
    }

    /// Whether the record may be in the log. If it may, sending it again can make a duplicate.
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }
}

/// What made records, a transaction or a lookup fail.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum FailureCause {
    /// A broker refused them for good, or the retries ran out.
    #[error("the broker answered {code}{}{}", Said(.message.as_deref()), advice(*.code))]
    #[non_exhaustive]
    Broker {
        /// The broker's code.
        code: ErrorCode,
        /// Its explanation, if it gave one, cut to 512 bytes.
        message: Option<Arc<str>>,
    },
    /// The broker refused another record in the same batch. This one can be sent again.
    #[error("another record in the same batch was refused with {0}")]
    SharedBatch(ErrorCode),
    /// A request got no response, and could not be tried again.
    #[error(transparent)]
    Request(RequestError),
    /// A connection is failing or silent.
    #[error(transparent)]
    Connection(ConnectionError),
    /// Metadata cannot be had.
    #[error(transparent)]
    Metadata(MetadataError),
    /// The topic has no such partition.
    #[error("the topic has {count} partitions, so there is no partition {partition}")]
    #[non_exhaustive]
    NoSuchPartition {
        /// The one that the record named, or was given before its topic was created again.
        partition: i32,
        /// How many there are.
        count: usize,
    },
    /// Time ran out.
    #[error("timed out after {timeout:?}, the setting {setting}{}", Last(.last.as_deref()))]
    #[non_exhaustive]
    TimedOut {
        /// The name of the method that sets the timeout.
        setting: &'static str,
        /// That setting's value.
        timeout: Duration,
        /// What was in the way, if that is known.
        last: Option<Arc<FailureCause>>,
    },
    /// An earlier record of the partition failed, and `halt_on_failure` is on.
    #[error("an earlier record failed, and halt_on_failure is on")]
    Halted,
    /// The cluster was replaced, or a topic was created again. What was written before that is gone with the old one.
    #[error("the cluster was replaced, or a topic was deleted and created again")]
    Replaced,
    /// Under the first transaction protocol, the producer asked for a new epoch while the coordinator had a transaction
    /// open. The coordinator aborts that and fences its owner. It cannot be told apart from a newer producer's start.
    #[error(
        "the broker answered {0} after this producer's request for a new epoch met an open transaction, which a delayed \
         request of its own may have begun; unless another instance has the same transactional_id, a new producer can go on"
    )]
    FencedByEpochBump(ErrorCode),
    /// The transaction was aborted before the record was sent.
    #[error("the transaction was aborted first")]
    TransactionAborted,
    /// The transaction failed, for this reason, before the record was sent.
    #[error("the transaction failed first: {0}")]
    TransactionFailed(Arc<FailureCause>),
    /// `send` refused one of the transaction's records, or a lookup could not begin.
    #[error(transparent)]
    Refused(SendError),
    /// A wait for a transactional call or a lookup ended first.
    #[error(transparent)]
    Wait(Arc<WaitError>),
    /// The time allowed to `close` ran out.
    #[error("the producer was closed first")]
    Closed,
}

impl FailureCause {
    pub(super) fn broker(code: ErrorCode, message: Option<&str>) -> Self {
        Self::Broker { code, message: brief(message) }
    }

    /// Whether no later transaction of this producer can succeed.
    pub(super) fn is_fatal_to_transactions(&self) -> bool {
        use ErrorCode as Code;
        match self {
            Self::Broker { code, .. } => matches!(
                *code,
                Code::PRODUCER_FENCED
                    | Code::INVALID_PRODUCER_ID_MAPPING
                    | Code::UNSUPPORTED_VERSION
                    | Code::CLUSTER_AUTHORIZATION_FAILED
                    | Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            ),
            _ => matches!(self, Self::Request(RequestError::UnsupportedVersion { .. })),
        }
    }

    /// The broker's error code, also where it was the last one before a timeout.
    pub fn code(&self) -> Option<ErrorCode> {
        if let Self::Broker { code, .. } | Self::FencedByEpochBump(code) = self.root() {
            Some(*code)
        } else {
            None
        }
    }

    /// Whether the cause may pass, so that the same records or the same call may succeed later.
    pub fn is_retriable(&self) -> bool {
        match self.root() {
            Self::Broker { code, .. } => code.is_retriable(),
            Self::Request(error) => error.is_retriable(),
            Self::Connection(error) => error.is_retriable(),
            Self::Refused(error) => error.is_retriable(),
            Self::Wait(error) => error.is_retriable(),
            Self::SharedBatch(_) | Self::TimedOut { .. } | Self::Replaced => true,
            _ => false,
        }
    }

    /// Whether a login or a certificate was refused.
    pub fn is_authentication(&self) -> bool {
        match self.root() {
            Self::Connection(error) => error.is_authentication(),
            Self::Request(error) => error.is_authentication(),
            Self::Metadata(error) => matches!(error, MetadataError::Authentication(_)),
            _ => false,
        }
    }

    /// Whether the broker is too old for what was asked, or has the feature turned off.
    pub fn is_unsupported(&self) -> bool {
        matches!(self.root(), Self::Request(RequestError::UnsupportedVersion { .. }))
            || self.code() == Some(ErrorCode::UNSUPPORTED_VERSION)
    }

    /// What lies behind a timeout or a failed transaction.
    fn root(&self) -> &Self {
        match self {
            Self::TimedOut { last: Some(cause), .. } | Self::TransactionFailed(cause) => cause.root(),
            _ => self,
        }
    }
}

impl From<ErrorCode> for FailureCause {
    fn from(code: ErrorCode) -> Self {
        Self::broker(code, None)
    }
}

fn advice(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::MESSAGE_TOO_LARGE => "; shrink the record, or raise the topic's max.message.bytes",
        ErrorCode::RECORD_LIST_TOO_LARGE => "; shrink the record, or raise the topic's segment.bytes",
        ErrorCode::UNSUPPORTED_VERSION | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT => {
            "; the broker may lack idempotence, transactions or the codec, so try enable.idempotence=false or no compression"
        }
        ErrorCode::UNSUPPORTED_COMPRESSION_TYPE => "; set another compression (compression.type)",
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => {
            "; the coordinator does not know this producer, since its id has expired or the cluster was replaced"
        }
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID => {
            "; create the topic, or turn on the broker's auto.create.topics.enable"
        }
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => "; this user needs an ACL that allows Write on the topic",
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            "; this user needs an ACL that allows Write, or idempotence off"
        }
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
            "; fewer replicas are in sync than the topic's min.insync.replicas"
        }
        ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
            "; in a transaction, a newer producer has the same transactional_id, or it outlasted transaction_timeout"
        }
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            "; this user needs an ACL that allows Write on the transactional id"
        }
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => {
            "; lower transaction_timeout, or raise the broker's transaction.max.timeout.ms"
        }
        ErrorCode::INVALID_TIMESTAMP => "; see the topic's message.timestamp.before.max.ms and .after.max.ms",
        _ => "",
    }
}

/// Why [`send_and_wait`](super::Producer::send_and_wait) has no offset to give.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum ProduceError {
    /// The record was not accepted.
    #[error(transparent)]
    Refused(#[from] SendError),
    /// It was accepted, and failed.
    #[error(transparent)]
    Failed(#[from] DeliveryError),
    /// The wait ended first. If the record was accepted it is still on its way, and will end in an event.
    #[error(transparent)]
    Wait(#[from] WaitError),
}

impl ProduceError {
    /// Whether the same record may be delivered if it is sent again. After `Wait` it is still on its way.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Refused(error) => error.is_retriable(),
            Self::Failed(error) => error.is_retriable(),
            Self::Wait(_) => false,
        }
    }

    /// Whether the record may be in the log, now or later.
    pub fn delivery(&self) -> Delivery {
        match self {
            Self::Refused(_) => Delivery::NotWritten,
            Self::Failed(error) => error.delivery,
            Self::Wait(_) => Delivery::PerhapsWritten,
        }
    }
}

/// Failures are kept outside `buffer_memory`, so a long key is cut.
const MAX_KEY: usize = 256;

/// A record that was accepted and has failed, and whose result nobody collected.
#[derive(Clone)]
pub struct EarlierFailure {
    record: Arc<Details>,
    later_failures: u64,
}

struct Details {
    topic: Topic,
    partition: Option<i32>,
    key: Option<Box<[u8]>>,
    timestamp: Option<i64>,
    tag: u64,
    error: DeliveryError,
}

impl EarlierFailure {
    pub(crate) fn new(topic: &Topic, record: &Record<'_>, tag: u64, error: &DeliveryError) -> Self {
        let record = Details {
            topic: topic.clone(),
            partition: record.partition,
            key: record.key.map(|key| key[..key.len().min(MAX_KEY)].into()),
            timestamp: record.timestamp,
            tag,
            error: error.clone(),
        };
        Self { record: Arc::new(record), later_failures: 0 }
    }

    pub(crate) fn add_later_failures(&mut self, count: u64) {
        self.later_failures += count;
    }

    /// The record's topic.
    pub fn topic(&self) -> &str {
        self.record.topic.name()
    }

    /// Its partition, unless it failed before it was given one.
    pub fn partition(&self) -> Option<i32> {
        self.record.partition
    }

    /// The first 256 bytes of its key. Neither `Display` nor `Debug` shows them.
    pub fn key(&self) -> Option<&[u8]> {
        self.record.key.as_deref()
    }

    /// Its timestamp, which is the time of its `send` unless it had one of its own.
    pub fn timestamp(&self) -> Option<i64> {
        self.record.timestamp
    }

    /// Its tag.
    pub fn tag(&self) -> u64 {
        self.record.tag
    }

    /// Why it failed, and whether it may be in the log all the same.
    pub fn error(&self) -> &DeliveryError {
        &self.record.error
    }

    /// How many records have failed since then, also with nobody to collect their results.
    pub fn later_failures(&self) -> u64 {
        self.later_failures
    }
}

/// Two are equal if they are about the same record.
impl PartialEq for EarlierFailure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.record, &other.record)
    }
}

impl Eq for EarlierFailure {}

impl fmt::Display for EarlierFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an earlier record (topic {}", self.topic())?;
        if let Some(partition) = self.partition() {
            write!(f, ", partition {partition}")?;
        }
        if let Some(timestamp) = self.timestamp() {
            write!(f, ", timestamp {timestamp}")?;
        }
        write!(f, ", tag {}) was {}", self.tag(), self.error())?;
        match self.later_failures {
            0 => Ok(()),
            count => write!(f, "; {count} more failed after it"),
        }
    }
}

impl fmt::Debug for EarlierFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EarlierFailure").field(&format_args!("{self}")).finish()
    }
}

impl std::error::Error for EarlierFailure {}

struct In(Option<i32>);
struct Last<'a>(Option<&'a FailureCause>);

impl fmt::Display for In {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |partition| write!(f, " in partition {partition}"))
    }
}

impl fmt::Display for Last<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |cause| write!(f, " [{cause}]"))
    }
}
