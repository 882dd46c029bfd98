//! [`ShareConsumer`]: KIP-932's share groups, in which members take single records and not whole partitions.
//!
//! Its public types are exported from [`consumer`](crate::consumer).

mod acknowledgement;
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
mod session;
mod window;

pub use acknowledgement::{Acknowledged, Acknowledgement};
pub use api::ShareConsumer;
pub use config::ShareConsumerConfig;
pub use event::{ShareConsumerMetrics, ShareEvent};
pub use records::ShareRecords;
