use std::time::Duration;

use crate::client::ClientConfig;
use crate::consumer::ConsumerConfig;

/// A [`ShareConsumer`](super::ShareConsumer)'s settings. They are checked when it is made.
///
/// Where a new group starts, its isolation level, the lock's duration and the delivery limit are settings of the
/// group, which the brokers keep.
#[derive(Clone, Debug)]
#[must_use]
pub struct ShareConsumerConfig {
    pub(in crate::consumer) base: ConsumerConfig,
    pub(super) has_strict_limit: bool,
}

impl From<ClientConfig> for ShareConsumerConfig {
    /// The defaults, on top of settings that other clients may share.
    fn from(client: ClientConfig) -> Self {
        Self { base: ConsumerConfig::from(client).auto_commit(false), has_strict_limit: false }
    }
}

macro_rules! as_in_consumer {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("As [`ConsumerConfig::", stringify!($name), "`].")]
        pub fn $name(self, value: $type) -> Self {
            Self { base: self.base.$name(value), ..self }
        }
    )*};
}

impl ShareConsumerConfig {
    /// The defaults, for a cluster that has brokers at some of `bootstrap_servers`. See [`ClientConfig::new`].
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        ClientConfig::new(bootstrap_servers).into()
    }

    /// The share group. It must be set, and no group of another type can have the same name. Java's `group.id`.
    pub fn group_id(self, id: impl Into<String>) -> Self {
        Self { base: self.base.group_id(id), ..self }
    }

    /// Where the consumer runs, for the broker's assignor. Java's `client.rack`.
    pub fn rack(self, rack: impl Into<String>) -> Self {
        Self { base: self.base.rack(rack), ..self }
    }

    /// Each broker is asked for at most this many records, less those that you hold and have not acknowledged. It is
    /// asked for fewer if your handler would not finish them within the lock. By default 500. Java's `max.poll.records`.
    pub fn max_poll_records(self, records: usize) -> Self {
        Self { base: self.base.max_poll_records(records), ..self }
    }

    /// Whether that number holds exactly, and for all brokers together, even for a very quick handler. It costs traffic
    /// and latency, and needs Kafka 4.2. By default a broker may finish its batch if the handler has time for that.
    /// Java's `share.acquire.mode=record_limit`.
    pub fn strict_record_limit(self, enabled: bool) -> Self {
        Self { has_strict_limit: enabled, ..self }
    }

    /// How long a broker may wait for `fetch_min_bytes`. An acknowledgement that is made meanwhile waits too.
    /// By default 500 ms. Java's `fetch.max.wait.ms`.
    pub fn fetch_max_wait(self, wait: Duration) -> Self {
        Self { base: self.base.fetch_max_wait(wait), ..self }
    }

    as_in_consumer! {
        client: impl FnOnce(ClientConfig) -> ClientConfig,
        fetch_min_bytes: usize,
        fetch_max_bytes: usize,
        max_poll_interval: Duration,
        buffer_memory: usize,
        max_decompressed_size: usize,
        check_crcs: bool,
        operation_timeout: Duration
    }
}
