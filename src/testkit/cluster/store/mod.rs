//! The log store: topics, their partitions' logs and leaders, and the requests that read or change them.

mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod log;
mod log_store;
mod offsets;
mod partition;
mod partition_admin;
mod produce;
mod producers;
mod settings;
mod settings_admin;
mod topic_admin;
mod topics;
mod transaction_index;

pub(super) use log_store::LogStore;
pub(super) use topics::Topics;
