//! The embedded cluster: one `Server` with a listener for each broker, in front of a log store and two coordinators.

mod brokers;
mod config;
mod embedded;
mod faults;
mod groups;
mod pattern;
mod request;
mod store;
mod thread;
mod transactions;

pub use config::ClusterConfig;
pub use embedded::{ClusterError, EmbeddedCluster};
pub use faults::{Effect, Fault};
pub use thread::ClusterThread;
