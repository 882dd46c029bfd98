//! [`NetworkClient`] and [`ConsumerNetworkClient`]: requests, responses and the cluster's metadata.

mod bootstrap;
mod config;
mod config_error;
mod connection;
mod connection_error;
mod consumer_network_client;
mod coordinator;
mod find_coordinator;
mod future;
mod health;
mod metadata;
mod metrics;
mod network;
mod network_client;
mod node;
mod offset_query;
mod raw;
mod request;
mod request_error;
mod resolver;
mod response;

pub use config::{ClientConfig, MetadataUpdater};
pub use config_error::ConfigError;
pub use connection::NodeApiVersions;
pub use connection_error::{ConnectionError, ConnectionErrorKind};
pub use consumer_network_client::{ClientHandle, ConsumerNetworkClient, WaitError};
pub(crate) use coordinator::{Coordinator, Search};
pub(crate) use find_coordinator::{CoordinatorKind, FoundCoordinator, coordinators_in, only_coordinator_in};
pub(crate) use future::take_finished;
pub use future::{Abandoned, Promise, RequestFuture};
pub(crate) use health::Checkup;
pub use health::{Health, Problem, ProblemKind};
pub use metadata::{Cluster, Metadata, MetadataError, PartitionMetadata, TopicMetadata};
pub use metrics::{ClientMetrics, NodeMetrics};
pub(crate) use network::{Expiry, MAX_BETWEEN_POLLS, Network};
pub use network_client::{NetworkClient, NotReady};
pub(crate) use node::Key;
pub use node::{Destination, Lane, Node};
pub use offset_query::{FoundOffset, IsolationLevel, OffsetQuery};
pub use raw::{RawRequest, RawResponse};
pub use request::{ClientRequest, Sendable};
pub use request_error::{Delivery, RequestError};
pub use resolver::{Lookup, Resolver, SystemResolver};
pub use response::{ClientResponse, RequestId, Ticket};

#[cfg(test)]
pub(crate) mod tests;
