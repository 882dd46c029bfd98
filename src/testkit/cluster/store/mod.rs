//! The log store: topics, their partitions' logs and leaders, and the requests that read or change them.

mod acl_admin;
mod acls;
mod cleaner;
mod cluster_admin;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod known_settings;
mod log;
mod log_store;
mod offsets;
mod partition;
mod partition_admin;
mod produce;
mod producer_admin;
mod producers;
mod settings;
mod settings_admin;
mod topic_admin;
mod topics;
mod transaction_index;

pub(super) use log_store::LogStore;
pub(super) use partition::Partition;
pub(super) use settings::GroupRules;
pub(super) use topics::{Broker, Topics};
