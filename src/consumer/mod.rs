//! [`Consumer`]: fetching, positions, groups and commits, on the caller's loop and with no heartbeat thread.
//! [`ShareConsumer`]: a topic as a work queue.

mod api;
mod assignment;
mod assignors;
mod config;
mod context;
mod error;
mod event;
mod fetch;
mod group;
mod interceptor;
mod leader_calls;
mod metrics;
mod offsets;
mod origins;
mod pace;
mod pacer;
mod polling;
mod positions;
mod progress;
mod queries;
mod records;
mod share;
mod stall;
mod stored;
mod subscription;
mod topics;
mod transactions;
mod typed;
mod waiting;

pub use api::Consumer;
pub use assignors::{
    Assignor, CooperativeSticky, GroupMember, LastAssignment, MemberAssignment, Range, RoundRobin, Sticky,
};
pub use config::{ConsumerConfig, GroupProtocol, OffsetReset};
pub use error::{ConsumerError, OperationError, UsageError};
pub use event::{Event, Notice, Revoked};
pub use interceptor::Interceptor;
pub use metrics::ConsumerMetrics;
pub use offsets::{CommittedOffsets, FoundOffsets, Seek};
pub use records::{Iter, Records};
pub use share::{
    Acknowledged, Acknowledgement, ShareConsumer, ShareConsumerConfig, ShareConsumerMetrics, ShareEvent,
    ShareRecords,
};
pub use typed::{DeserializeError, Deserializers, TypedRecord};

pub use crate::client::{FoundOffset, IsolationLevel, OffsetQuery};
pub use crate::common::{Offset, TopicPartition};

#[cfg(test)]
mod tests;
