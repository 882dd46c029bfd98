//! An in-memory Kafka cluster, a simulator and a check of hosts, for your tests. They need the feature `testkit`.

mod cluster;
mod conformance;
mod harm;
pub(crate) mod sim;
mod simulator;
#[cfg(test)]
pub(crate) mod tests;

pub use cluster::{ClusterConfig, ClusterError, ClusterThread, Effect, EmbeddedCluster, Fault};
pub use conformance::{HostFault, check_host, check_host_async};
pub use harm::Harm;
pub use sim::SimulatedHost;
pub use simulator::Simulator;
