use std::fmt;
use std::time::Duration;

use thiserror::Error;

use super::{ConnectionError, Node};
use crate::protocol::{ApiKey, EncodeError, VersionRange};

/// What is known of a request that got no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Delivery {
    /// The broker never had the whole request, so it did nothing.
    NotWritten,
    /// The broker may have acted on it.
    PerhapsWritten,
}

/// Why a request ended without a response. An error code inside a response is not one of these.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The connection failed or was closed.
    #[error("{error}")]
    #[non_exhaustive]
    Disconnected {
        /// Why.
        error: ConnectionError,
        /// Whether the broker may have had the request.
        delivery: Delivery,
    },
    /// This request, or another on its connection, went unanswered for too long.
    #[error("{error}")]
    #[non_exhaustive]
    TimedOut {
        /// Which request, and after how long.
        error: ConnectionError,
        /// Whether the broker may have had the request.
        delivery: Delivery,
    },
    /// The connection that the request waited for failed to authenticate.
    #[error("{0}")]
    Authentication(ConnectionError),
    /// The request waited out its timeout in the unsent queue.
    #[error("a {api} request could not be sent to {node} within {timeout:?}{}", Problems(.problem.as_slice()))]
    #[non_exhaustive]
    Expired {
        /// The request's API.
        api: ApiKey,
        /// Where it was to go.
        node: Node,
        /// Its timeout.
        timeout: Duration,
        /// What held up the connection, if that is known.
        problem: Option<ConnectionError>,
    },
    /// No version suits both the request and the broker. The connection is unharmed.
    #[error("{node} speaks {offered} of {api}, and this request fits {needed}{}", remedy(*.api, *.needed, *.offered))]
    #[non_exhaustive]
    UnsupportedVersion {
        /// The request's API.
        api: ApiKey,
        /// The broker.
        node: Node,
        /// The versions that can carry the request.
        needed: VersionRange,
        /// The broker's versions; empty if it lacks the API.
        offered: VersionRange,
    },
    /// The request cannot be encoded.
    #[error("cannot encode the request: {0}")]
    Encode(EncodeError),
    /// The unsent queues hold as many requests as they may. This is not called retriable, since it comes at
    /// once and only a poll can cure it: a listener that retried would never return.
    #[error("{limit} requests are waiting to be sent; poll before sending more, or raise max_unsent")]
    #[non_exhaustive]
    QueueFull {
        /// The setting `max_unsent`.
        limit: usize,
    },
    /// The client, or a [`Promise`](super::Promise), was dropped first.
    #[error("the client was dropped before the request ended")]
    #[non_exhaustive]
    Abandoned {
        /// Whether the broker may have had the request.
        delivery: Delivery,
    },
}

impl RequestError {
    /// Whether the broker may have acted on the request.
    pub fn delivery(&self) -> Delivery {
        match self {
            Self::Disconnected { delivery, .. }
            | Self::TimedOut { delivery, .. }
            | Self::Abandoned { delivery } => *delivery,
            _ => Delivery::NotWritten,
        }
    }

    /// Whether the same request may succeed later. Look at [`delivery`](Self::delivery) before repeating it.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Disconnected { error, .. } => error.is_retriable(),
            Self::TimedOut { .. } | Self::Expired { .. } => true,
            _ => false,
        }
    }

    /// Whether a login or a certificate was refused.
    pub fn is_authentication(&self) -> bool {
        match self {
            Self::Disconnected { error, .. } | Self::Authentication(error) => error.is_authentication(),
            _ => false,
        }
    }

    /// The result of a request that was still waiting for its connection when that failed.
    pub(super) fn for_unsent(error: ConnectionError) -> Self {
        if error.is_authentication() {
            Self::Authentication(error)
        } else {
            Self::Disconnected { error, delivery: Delivery::NotWritten }
        }
    }
}

/// The setting with which a client does without what the broker lacks.
fn remedy(api: ApiKey, needed: VersionRange, offered: VersionRange) -> &'static str {
    let has_api = offered.highest().is_some();
    match (api, needed.min) {
        (ApiKey::INIT_PRODUCER_ID, _) if !has_api => {
            "; turn idempotence off (enable.idempotence=false), and set no transactional_id"
        }
        (
            ApiKey::ADD_PARTITIONS_TO_TXN
            | ApiKey::ADD_OFFSETS_TO_TXN
            | ApiKey::END_TXN
            | ApiKey::TXN_OFFSET_COMMIT,
            _,
        )
        | (ApiKey::INIT_PRODUCER_ID, _) => {
            "; the broker lacks what transactions need, so set no transactional_id"
        }
        (ApiKey::FIND_COORDINATOR, 1) => "; the broker has no transactions, so set no transactional_id",
        (ApiKey::CONSUMER_GROUP_HEARTBEAT, _) => {
            "; set group_protocol to Classic or Auto (group.protocol=classic)"
        }
        (ApiKey::SHARE_GROUP_HEARTBEAT | ApiKey::SHARE_FETCH | ApiKey::SHARE_ACKNOWLEDGE, _) if !has_api => {
            "; the broker has no share groups, so use a Consumer"
        }
        (ApiKey::JOIN_GROUP | ApiKey::SYNC_GROUP | ApiKey::HEARTBEAT, _) if !has_api => {
            "; the broker has no classic groups, so set group_protocol to Consumer, or assign the partitions"
        }
        (ApiKey::FIND_COORDINATOR | ApiKey::OFFSET_COMMIT | ApiKey::OFFSET_FETCH, _) if !has_api => {
            "; the broker has no groups, so a consumer must set no group_id, and assign its partitions"
        }
        (ApiKey::JOIN_GROUP, 5)
        | (ApiKey::SYNC_GROUP | ApiKey::HEARTBEAT, 3)
        | (ApiKey::OFFSET_COMMIT, 7) => {
            "; the broker has no static membership, so set no group_instance_id (group.instance.id)"
        }
        (ApiKey::PRODUCE, 7) => "; the broker has no zstd, so set another compression (compression.type)",
        (ApiKey::METADATA, 4) => "; set allow_auto_create_topics to true (allow.auto.create.topics)",
        (ApiKey::LIST_OFFSETS, 2) => "; set isolation_level to ReadUncommitted (isolation.level)",
        (ApiKey::PRODUCE, 3) | (ApiKey::FETCH, 4) => {
            "; no setting helps, since kloop needs the record format of Kafka 0.11"
        }
        _ => "",
    }
}

/// Connection errors, as the tail of a longer message.
pub(super) struct Problems<'a>(pub(super) &'a [ConnectionError]);

impl fmt::Display for Problems<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|problem| write!(f, " [{problem}]"))
    }
}
