//! What `scripts/test --full` adds. These run one at a time, with no other test on the cluster.

mod admin_faults;
mod faults;
mod franz_go;
mod group_faults;
mod librdkafka;
mod mixed_groups;
#[cfg(feature = "testkit")]
mod other_clients;
mod producer_faults;
mod replaced_cluster;
#[cfg(all(feature = "tls", feature = "testkit"))]
mod security;
mod slow_members;
mod transaction_faults;
