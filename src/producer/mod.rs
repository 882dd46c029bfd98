//! [`Producer`]: batching, partitioning, retries, idempotence and transactions, on the caller's loop.

mod accumulator;
mod answer;
mod api;
mod batch;
mod batch_queue;
mod buffer_pool;
mod config;
mod confirmation;
mod earlier_failure;
mod error;
mod event;
mod interceptor;
mod ledger;
mod metrics;
mod operations;
mod outbox;
mod partition;
mod partitioner;
mod producer_id;
mod receipts;
mod record;
mod routes;
mod sender;
mod sequence;
mod settings;
mod timestamps;
mod topic;
mod transactions;
mod typed;
mod waiting;

pub use api::Producer;
pub use config::{Acks, ProducerConfig};
pub use earlier_failure::EarlierFailure;
pub use error::{DeliveryError, FailureCause, ProduceError, Refused, SendError};
pub use event::{Delivered, Event, Failed, FailedRecord, Outcome, RecordMetadata};
pub use interceptor::{Interceptor, RecordDraft};
pub use metrics::ProducerMetrics;
pub use partitioner::{Partitioner, Partitioning};
pub use record::{Record, TopicRef};
pub use topic::Topic;
pub use transactions::{TransactionError, TransactionState};
pub use typed::{SerializeError, TypedTopic};

#[cfg(test)]
mod tests;
