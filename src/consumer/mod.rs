//! [`Consumer`]: fetching, positions, groups and commits, on the caller's loop and with no heartbeat thread.
//! [`ShareConsumer`]: a topic as a work queue.

mod api;
mod assignment;
mod assignors;
mod commit;
mod config;
mod done_guard;
mod event;
mod fetched_batch;
mod fetcher;
mod group;
#[cfg(all(unix, feature = "runtime"))]
mod handle_support;
mod health;
mod interceptor;
mod lag;
mod membership;
mod metrics;
mod offsets;
mod owned_record;
mod pacer;
mod polling;
mod position;
mod queries;
mod rebalance;
mod records;
mod snapshot;
mod topics;
mod transactions;
mod typed;
mod waiting;

pub use api::Consumer;
pub use assignors::{
    Assignor, CooperativeSticky, GroupMember, LastAssignment, MemberAssignment, Range, RoundRobin, Sticky,
};
pub use config::{ConsumerConfig, GroupProtocol, OffsetReset};
#[cfg(all(unix, feature = "runtime"))]
pub(crate) use done_guard::DoneGuard;
pub use event::{Event, Revoked};
pub use fetched_batch::FetchedBatch;
pub use interceptor::Interceptor;
pub use metrics::{ConsumerMetrics, PartitionLag};
pub use offsets::{CommittedOffsets, FoundOffsets, Seek};
pub use owned_record::OwnedRecord;
pub use records::Records;
pub use typed::{DeserializeError, Deserializers, TypedRecord};

pub use crate::client::{FoundOffset, IsolationLevel, OffsetQuery};
pub use crate::common::{Offset, TopicPartition};
pub use crate::fetch::Iter;
pub use crate::group::{ConsumerError, Notice, OperationError, UsageError};
pub use crate::share::{
    Acknowledged, Acknowledgement, ShareConsumer, ShareConsumerConfig, ShareConsumerMetrics, ShareEvent,
    ShareRecords,
};

#[cfg(test)]
mod tests;
