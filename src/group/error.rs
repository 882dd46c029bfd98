use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use thiserror::Error;

use crate::client::{ConnectionError, MetadataError, NetworkClient, RequestError};
use crate::common::{Escaped, Said, TOPIC_NAME_RULE, TopicPartition, brief};
use crate::protocol::ErrorCode;
use crate::record::RecordError;

/// A call that cannot be made as it is. It has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum UsageError {
    /// The call needs a group.
    #[error("this needs a group; set group_id")]
    NoGroup,
    /// The consumer does not have that partition, or has it no longer.
    #[error("partition {0} is not assigned to this consumer")]
    NotAssigned(TopicPartition),
    /// Partitions come either from `assign` or from a subscription.
    #[error("assign and subscribe do not mix; unsubscribe, and poll until the assignment is empty")]
    MixedAssignment,
    /// No topic can have this name.
    #[error("invalid topic name {0:?}; {TOPIC_NAME_RULE}")]
    InvalidTopic(String),
    /// The pattern is no regular expression.
    #[error("invalid topic pattern: {0}")]
    InvalidPattern(String),
    /// A partition's number, an offset or a time is negative.
    #[error("invalid number {number} for partition {partition}; it cannot be negative")]
    #[non_exhaustive]
    Negative {
        /// The partition.
        partition: TopicPartition,
        /// The number.
        number: i64,
    },
    /// Too many commits and queries have not ended, or their events are unread.
    #[error("{0} operations are open; poll and read their events before starting more")]
    TooManyOperations(usize),
    /// Offsets for a transaction were asked of a consumer that commits by itself.
    #[error("a transaction commits the offsets, so set auto_commit to false")]
    AutoCommitIsOn,
    /// A partition has gone whose records were returned to the application for this transaction.
    #[error("partitions of this transaction have gone to another member; abort it, and rewind")]
    AssignmentEnded,
    /// These records have none at that offset, or it has been acknowledged already.
    #[error("no record at offset {offset} of partition {partition} awaits an acknowledgement here")]
    #[non_exhaustive]
    NotHeld {
        /// The partition.
        partition: TopicPartition,
        /// The offset.
        offset: i64,
    },
    /// `close` has been called.
    #[error("the consumer is closed")]
    Closed,
}

/// Something that keeps records from coming until you, or an operator, act. Other partitions go on.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum ConsumerError {
    /// A batch is corrupt, is larger than `max_receive_size`, or inflates past the limit. The partition stays at it until you seek.
    #[error(
        "partition {partition} has stopped at offset {offset}: {error}; seek to {resume_at} to step over it"
    )]
    #[non_exhaustive]
    Unreadable {
        /// The partition.
        partition: TopicPartition,
        /// Its position, which is the first offset that was not returned to the application.
        offset: i64,
        /// What is wrong.
        error: RecordError,
        /// The offset after the bad batch, as far as that can be told.
        resume_at: i64,
    },
    /// A share consumer cannot read a batch, and goes on after it. If its checksum is wrong its records are rejected,
    /// and otherwise they are released, since another member may be able to read them.
    #[error("a batch of partition {partition} is {}: {error}", if *.is_rejected { "rejected" } else { "released" })]
    #[non_exhaustive]
    Skipped {
        /// The partition.
        partition: TopicPartition,
        /// What is wrong, and where.
        error: RecordError,
        /// Whether its records were rejected.
        is_rejected: bool,
    },
    /// There is nowhere to start, since `offset_reset` is `None`. The partition waits for a seek.
    #[error("partition {0} has no committed offset, and offset_reset is None; seek to start it")]
    NoOffset(TopicPartition),
    /// The position is not in the log, and `offset_reset` is `None`. The partition waits for a seek.
    #[error(
        "offset {offset} is outside the log of partition {partition}, and offset_reset is None; seek to go on"
    )]
    #[non_exhaustive]
    OutOfRange {
        /// The partition.
        partition: TopicPartition,
        /// Its position.
        offset: i64,
    },
    /// Records that were read have gone from the log, and `offset_reset` is `None`. The partition waits for a seek.
    #[error(
        "the log of partition {partition} was truncated before offset {offset}, and offset_reset is None; seek to go on"
    )]
    #[non_exhaustive]
    Truncated {
        /// The partition.
        partition: TopicPartition,
        /// Its position.
        offset: i64,
        /// The first offset that differs, if the leader knows.
        diverges_at: Option<i64>,
    },
    /// A broker refuses a topic or a partition. The consumer keeps trying, and says so only once.
    #[error("cannot read topic {}: {cause}", Escaped(.topic))]
    #[non_exhaustive]
    Topic {
        /// The topic's name.
        topic: String,
        /// Why.
        cause: OperationError,
    },
    /// The group cannot be joined or used. Unless that is fatal the consumer keeps trying, and says so only once.
    #[error("cannot use the group: {cause}")]
    #[non_exhaustive]
    Group {
        /// Why.
        cause: OperationError,
        /// Whether the member has lost its partitions and stays out, until it subscribes again.
        is_fatal: bool,
    },
    /// Metadata cannot be had, as when a login fails. The consumer keeps trying, and says so only once.
    #[error(transparent)]
    Metadata(MetadataError),
}

impl ConsumerError {
    /// The partition that waits for a seek after this error.
    pub(crate) fn stopped_partition(&self) -> Option<&TopicPartition> {
        match self {
            Self::Unreadable { partition, .. }
            | Self::NoOffset(partition)
            | Self::OutOfRange { partition, .. }
            | Self::Truncated { partition, .. } => Some(partition),
            Self::Skipped { .. } | Self::Topic { .. } | Self::Group { .. } | Self::Metadata(_) => None,
        }
    }

    /// Whether the consumer goes on by itself, so that a loop should log this and keep polling. It recovers once the
    /// cause has gone, as when an ACL is granted. Any other error waits for a seek or a new subscription.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Skipped { .. } | Self::Topic { .. } | Self::Metadata(_) => true,
            Self::Group { is_fatal, .. } => !is_fatal,
            Self::Unreadable { .. }
            | Self::NoOffset(_)
            | Self::OutOfRange { .. }
            | Self::Truncated { .. } => false,
        }
    }
}

/// Why a commit or a query failed, or what keeps the consumer from making progress.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum OperationError {
    /// A broker refused it.
    #[error("the broker answered {code}{}{}{}", For(.partition.as_ref()), Said(.message.as_deref()), advice(*.code))]
    #[non_exhaustive]
    Broker {
        /// The broker's code.
        code: ErrorCode,
        /// The partition, if the code was for one.
        partition: Option<TopicPartition>,
        /// The broker's explanation, if it gave one, cut to 512 bytes.
        message: Option<Arc<str>>,
    },
    /// A request got no response.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// A connection is failing or silent.
    #[error(transparent)]
    Connection(ConnectionError),
    /// A broker or the group's leader sent something that makes no sense.
    #[error("{0}")]
    Protocol(Arc<str>),
    /// Time ran out. A commit may still have been stored.
    #[error("timed out after {timeout:?}{}", .last.as_ref().map_or(String::new(), |last| format!(" [{last}]")))]
    #[non_exhaustive]
    TimedOut {
        /// The time that was allowed.
        timeout: Duration,
        /// What was in the way, if that is known.
        last: Option<Arc<OperationError>>,
    },
    /// A classic member cannot commit while it joins. Commit again after the next `Assigned`.
    #[error("the group is rebalancing")]
    Rebalancing,
    /// The member lost its partitions first.
    #[error("the partitions were lost, and may belong to another member now")]
    Lost,
    /// The lock on a share consumer's records had ended, by its time or with its connection. They come again.
    #[error(
        "the lock on the records has ended, by its time or with its connection, so they are delivered again"
    )]
    LockEnded,
    /// It could not be started, or the consumer closed first.
    #[error(transparent)]
    Usage(#[from] UsageError),
    /// The selector failed during a wait, or the host is one that cannot wait.
    #[error("cannot wait: {0}")]
    Io(Arc<io::Error>),
}

impl OperationError {
    pub(crate) fn broker(code: ErrorCode, partition: Option<&TopicPartition>, message: Option<&str>) -> Self {
        Self::Broker { code, partition: partition.cloned(), message: brief(message) }
    }

    pub(crate) fn io(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }

    pub(crate) fn protocol(what: impl fmt::Display) -> Self {
        Self::Protocol(what.to_string().into())
    }

    /// `last` is the operation's own last error. The client's connections may explain more.
    pub(crate) fn timed_out(timeout: Duration, last: Option<Self>, client: &NetworkClient) -> Self {
        let problem = client.connection_problems().into_iter().next();
        // One broker's refusal of the login explains more than another's being down.
        let is_outranked = matches!(last, Some(Self::Request(_) | Self::Connection(_)))
            && problem.as_ref().is_some_and(ConnectionError::is_authentication);
        let last = last.filter(|_| !is_outranked).or(problem.map(Self::Connection));
        Self::TimedOut { timeout, last: last.map(Arc::new) }
    }

    /// The broker's error code, also where it was the last one before a timeout.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Broker { code, .. } => Some(*code),
            Self::TimedOut { last, .. } => last.as_ref()?.code(),
            _ => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::TimedOut { .. } => !self.is_authentication(),
            Self::Connection(error) => error.is_retriable(),
            Self::Rebalancing => true,
            _ => self.is_worth_resending(),
        }
    }

    /// Whether the client sends the same request again by itself.
    pub(crate) fn is_worth_resending(&self) -> bool {
        match self {
            Self::Broker { code, .. } => code.is_retriable(),
            Self::Request(error) => error.is_retriable() || matches!(error, RequestError::QueueFull { .. }),
            _ => matches!(self, Self::Protocol(_)),
        }
    }

    /// Whether a member should keep asking, since an operator can put this right meanwhile.
    pub(crate) fn may_be_mended(&self) -> bool {
        self.code().map_or(!self.is_unsupported(), |code| {
            matches!(
                code,
                ErrorCode::GROUP_AUTHORIZATION_FAILED
                    | ErrorCode::TOPIC_AUTHORIZATION_FAILED
                    | ErrorCode::UNKNOWN_SERVER_ERROR
            )
        })
    }

    /// Whether a login or a certificate was refused.
    pub fn is_authentication(&self) -> bool {
        match self {
            Self::Connection(error) => error.is_authentication(),
            Self::Request(error) => error.is_authentication(),
            Self::TimedOut { last: Some(last), .. } => last.is_authentication(),
            _ => false,
        }
    }

    /// Whether the broker is too old for what was asked, or has the feature turned off.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Request(RequestError::UnsupportedVersion { .. }))
            || self.code() == Some(ErrorCode::UNSUPPORTED_VERSION)
    }
}

impl From<ErrorCode> for OperationError {
    fn from(code: ErrorCode) -> Self {
        Self::broker(code, None, None)
    }
}

fn advice(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => "; this user needs an ACL that allows Read on the topic",
        ErrorCode::GROUP_AUTHORIZATION_FAILED => "; this user needs an ACL that allows Read on the group",
        ErrorCode::FENCED_INSTANCE_ID | ErrorCode::UNRELEASED_INSTANCE_ID => {
            "; another consumer has the same group_instance_id"
        }
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            "; the group's members have no assignor in common with this one"
        }
        ErrorCode::INVALID_SESSION_TIMEOUT => {
            "; session_timeout is outside the broker's group.min.session.timeout.ms and .max."
        }
        ErrorCode::OFFSET_METADATA_TOO_LARGE => {
            "; shorten it, or raise the broker's offset.metadata.max.bytes"
        }
        ErrorCode::INVALID_RECORD_STATE => {
            "; a lock ran out, so acknowledge sooner, renew, or raise the group's share.record.lock.duration.ms"
        }
        ErrorCode::UNSUPPORTED_VERSION => {
            "; if group_protocol is Consumer, try Classic or Auto; share groups need the feature share.version"
        }
        _ => "",
    }
}

struct For<'a>(Option<&'a TopicPartition>);

impl fmt::Display for For<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |partition| write!(f, " for {partition}"))
    }
}
