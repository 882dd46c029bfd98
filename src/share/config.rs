use std::time::Duration;

use crate::client::ClientConfig;
use crate::fetch::CommonConfig;

/// A [`ShareConsumer`](super::ShareConsumer)'s settings. They are checked when it is made.
///
/// Where a new group starts, its isolation level, the lock's duration and the delivery limit are settings of the
/// group, which the brokers keep.
#[derive(Clone, Debug)]
#[must_use]
pub struct ShareConsumerConfig {
    pub(crate) common: CommonConfig,
    pub(super) has_strict_limit: bool,
}

impl From<ClientConfig> for ShareConsumerConfig {
    /// The defaults, on top of settings that other clients may share.
    fn from(client: ClientConfig) -> Self {
        Self { common: CommonConfig::new(client), has_strict_limit: false }
    }
}

macro_rules! as_in_consumer {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("As [`ConsumerConfig::", stringify!($name), "`](crate::consumer::ConsumerConfig::", stringify!($name), ").")]
        pub fn $name(mut self, value: $type) -> Self {
            self.common.$name = value;
            self
        }
    )*};
}

impl ShareConsumerConfig {
    /// The defaults, for a cluster that has brokers at some of `bootstrap_servers`. See [`ClientConfig::new`].
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        ClientConfig::new(bootstrap_servers).into()
    }

    /// The share group. It must be set, and no group of another type can have the same name. Java's `group.id`.
    #[doc(alias = "group.id")]
    pub fn group_id(mut self, id: impl Into<String>) -> Self {
        self.common.group_id = Some(id.into());
        self
    }

    /// Where the consumer runs, for the broker's assignor. Java's `client.rack`.
    #[doc(alias = "client.rack")]
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.common.rack = Some(rack.into());
        self
    }

    /// Each broker is asked for at most this many records, less those that you hold and have not acknowledged. It is
    /// asked for fewer if your handler would not finish them within the lock. By default 500. Java's `max.poll.records`.
    #[doc(alias = "max.poll.records")]
    pub fn max_poll_records(mut self, records: usize) -> Self {
        self.common.max_poll_records = records;
        self
    }

    /// Whether that number holds exactly, and for all brokers together, even for a very quick handler. It costs traffic
    /// and latency, and needs Kafka 4.2. By default a broker may finish its batch if the handler has time for that.
    /// Java's `share.acquire.mode=record_limit`.
    pub fn strict_record_limit(self, enabled: bool) -> Self {
        Self { has_strict_limit: enabled, ..self }
    }

    /// How long a broker may wait for `fetch_min_bytes`. An acknowledgement that is made meanwhile waits too.
    /// By default 500 ms. Java's `fetch.max.wait.ms`.
    #[doc(alias("fetch.max.wait.ms", "fetch.wait.max.ms"))]
    pub fn fetch_max_wait(mut self, wait: Duration) -> Self {
        self.common.fetch_max_wait = wait;
        self
    }

    /// As [`ConsumerConfig::client`](crate::consumer::ConsumerConfig::client).
    pub fn client(mut self, change: impl FnOnce(ClientConfig) -> ClientConfig) -> Self {
        self.common.client = change(self.common.client);
        self
    }

    as_in_consumer! {
        fetch_min_bytes: usize,
        fetch_max_bytes: usize,
        max_poll_interval: Duration,
        buffer_memory: usize,
        max_decompressed_size: usize,
        check_crcs: bool,
        operation_timeout: Duration
    }
}
