//! [`Producer`]: batching, partitioning, retries, idempotence and transactions, on the caller's loop.

mod accepting;
mod accumulator;
mod api;
mod config;
mod delivery;
mod error;
mod event;
mod forwarding;
mod guarantee;
mod health;
mod idempotence;
mod interceptor;
mod kept_records;
mod metadata;
mod metrics;
mod operations;
mod partitioning;
mod polling;
mod record;
mod sender;
mod settings;
mod timestamps;
mod topic;
mod transactional;
mod transactions;
mod typed;
mod waiting;

pub use api::Producer;
pub use config::ProducerConfig;
pub use error::{DeliveryError, EarlierFailure, FailureCause, ProduceError, Refused, SendError};
pub use event::{Delivered, Event, Failed, FailedRecord, Outcome, RecordMetadata};
pub use interceptor::{Interceptor, RecordDraft};
pub use metrics::ProducerMetrics;
pub use partitioning::{Partitioner, Partitioning};
pub use record::{Record, TopicRef};
pub use settings::Acks;
pub use topic::Topic;
pub use transactions::{TransactionError, TransactionState};
pub use typed::{SerializeError, TypedTopic};

#[cfg(test)]
mod tests;
