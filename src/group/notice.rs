use std::fmt;

use super::OperationError;
use crate::common::{Escaped, TopicPartition};

/// Something out of the ordinary that the consumer has dealt with, or can only wait out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Notice {
    /// The position was not in the log, so it has been reset. Retention may have removed records that were not read.
    #[non_exhaustive]
    OutOfRange {
        /// The partition.
        partition: TopicPartition,
        /// The position that it had.
        offset: i64,
    },
    /// Records that were read have gone from the log, as after an unclean election.
    #[non_exhaustive]
    Truncated {
        /// The partition.
        partition: TopicPartition,
        /// The position that it had.
        offset: i64,
        /// The first offset that differs, from which it goes on.
        diverges_at: Option<i64>,
    },
    /// This topic does not exist, or does no longer. It is read if it appears.
    TopicMissing(String),
    /// This topic was deleted and created again. Its positions are dropped, and `offset_reset` applies. Under `Latest`,
    /// the new topic is read from its oldest record.
    TopicRecreated(String),
    /// The brokers' addresses lead to a cluster with another id. A member has lost its partitions, and joins the group
    /// there. Partitions that you assigned start anew, as after [`TopicRecreated`](Self::TopicRecreated).
    ClusterReplaced,
    /// Under `Latest`, this partition was started as an old one, and another member has shown that it is newer than the
    /// group. It goes back to its oldest record.
    StartCorrected(TopicPartition),
    /// Records were dropped without being marked done. Auto-commit and `commit_done` stay before them, until you seek
    /// back to them, seek past all that was read, or commit past them yourself.
    #[non_exhaustive]
    Unfinished {
        /// The partition.
        partition: TopicPartition,
        /// The first offset that is not done.
        offset: i64,
    },
    /// A share consumer's records were dropped without an acknowledgement, and so are released.
    #[non_exhaustive]
    Released {
        /// The partition.
        partition: TopicPartition,
        /// The first such offset.
        offset: i64,
    },
    /// The lock on some of this partition's records ran out before a share consumer could hand them over. That costs
    /// each of them one of its deliveries.
    Expired(TopicPartition),
    /// The records that you hold have filled the budget for a second. Drop or [detach](crate::consumer::Records::detach) some.
    Starved,
    /// These partitions have made no progress for `operation_timeout`. The consumer keeps trying.
    #[non_exhaustive]
    Stalled {
        /// The partitions, in order.
        partitions: Vec<TopicPartition>,
        /// What is in the way. Its [`code`](OperationError::code) is the broker's last, if there was one.
        cause: OperationError,
    },
    /// These partitions had stalled, and make progress again.
    #[non_exhaustive]
    Recovered {
        /// The partitions.
        partitions: Vec<TopicPartition>,
    },
    /// The consumer has been unable to join its group, or to learn a subscribed topic's partitions, for `operation_timeout`.
    /// Or the coordinator has answered no heartbeat for a session timeout, and records are withheld, since another member may own them.
    #[non_exhaustive]
    GroupStalled {
        /// What is in the way.
        cause: OperationError,
    },
    /// The group had stalled, and the coordinator has confirmed the membership.
    GroupRecovered,
    /// An auto-commit failed. The next one covers it, if the partitions are still here.
    AutoCommitFailed(OperationError),
    /// `next_event` was not called for `max_poll_interval`, so the member left. It joins again now.
    PollTimeout,
    /// The broker lacks KIP-848, or will not convert the group to it. So [`GroupProtocol::Auto`](crate::consumer::GroupProtocol::Auto)
    /// uses the classic protocol.
    FellBackToClassic,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfRange { partition, offset } => {
                write!(
                    f,
                    "offset {offset} is outside the log of partition {partition}, so its position is reset"
                )
            }
            Self::Truncated { partition, offset, .. } => {
                write!(f, "the log of partition {partition} was truncated before offset {offset}")
            }
            Self::TopicMissing(topic) => write!(f, "topic {} does not exist", Escaped(topic)),
            Self::StartCorrected(partition) => {
                write!(
                    f,
                    "partition {partition} is newer than its group, so it is read from its oldest record"
                )
            }
            Self::ClusterReplaced => {
                f.write_str("the cluster's id has changed, so every position is dropped")
            }
            Self::TopicRecreated(topic) => {
                write!(f, "topic {} was created again, so its positions are reset", Escaped(topic))
            }
            Self::Unfinished { partition, offset } => {
                write!(
                    f,
                    "records of partition {partition} were dropped without done(), so commits stay at offset {offset}"
                )
            }
            Self::Released { partition, offset } => {
                write!(
                    f,
                    "records of partition {partition} from offset {offset} were dropped unacknowledged, and are released"
                )
            }
            Self::Expired(partition) => {
                write!(
                    f,
                    "the lock on records of partition {partition} ran out while they waited, so they are delivered again"
                )
            }
            Self::Starved => {
                f.write_str("held records fill the budget; drop or detach some, or raise buffer_memory")
            }
            Self::Stalled { partitions, cause } => {
                write!(f, "no progress in {}: {cause}", Listed(partitions))
            }
            Self::Recovered { partitions } => write!(f, "progress has resumed in {}", Listed(partitions)),
            Self::GroupStalled { cause } => {
                write!(f, "the consumer cannot take its place in the group: {cause}")
            }
            Self::GroupRecovered => f.write_str("the consumer has its place in the group again"),
            Self::AutoCommitFailed(error) => write!(f, "an auto-commit failed: {error}"),
            Self::PollTimeout => f.write_str(
                "next_event was not called within max_poll_interval, so the member left its group",
            ),
            Self::FellBackToClassic => f.write_str(
                "the broker does not offer KIP-848 for this group, so it uses the classic protocol",
            ),
        }
    }
}

/// Names the first few of some partitions.
struct Listed<'a>(&'a [TopicPartition]);

impl fmt::Display for Listed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.split_at(self.0.len().min(10)) {
            ([only], _) => write!(f, "partition {only}"),
            (all, []) => write!(f, "partitions {all:?}"),
            (first, rest) => write!(f, "partitions {first:?} and {} more", rest.len()),
        }
    }
}
