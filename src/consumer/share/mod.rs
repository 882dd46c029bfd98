//! [`ShareConsumer`]: KIP-932's share groups, in which members take single records and not whole partitions.

mod acquired;
mod api;
mod config;
mod event;
mod fetcher;
mod ledger;
mod member;
mod outcomes;
mod polling;
mod records;
mod responses;
mod session;
mod window;

pub use api::ShareConsumer;
pub use config::ShareConsumerConfig;
pub use event::{Acknowledged, Acknowledgement, ShareConsumerMetrics, ShareEvent};
pub use records::ShareRecords;

use crate::common::Uuid;

/// A partition as the share APIs name it.
type PartitionId = (Uuid, i32);
