use std::time::Duration;

use crate::client::{ClientConfig, ConfigError, MetadataUpdater, Network, NetworkClient};
use crate::io::Host;
use crate::network::MemoryPool;
use crate::record::BatchReader;

/// The default session timeout of a classic member, and that of the broker for KIP-848 and share groups.
pub(crate) const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) const POSITIVE: &str = "must be above zero";
pub(crate) const NAME_RULE: &str = "must have 1 to 32,767 bytes";

/// The settings that both consumers have. Their builders document them.
#[derive(Clone, Debug)]
pub(crate) struct CommonConfig {
    pub(crate) client: ClientConfig,
    pub(crate) group_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) max_poll_interval: Duration,
    pub(crate) max_poll_records: usize,
    /// How many records a handler is given before anything is known of its speed.
    pub(crate) first_allowance: usize,
    pub(crate) fetch_min_bytes: usize,
    pub(crate) fetch_max_bytes: usize,
    pub(crate) fetch_max_wait: Duration,
    pub(crate) buffer_memory: usize,
    pub(crate) max_decompressed_size: usize,
    pub(crate) check_crcs: bool,
    pub(crate) operation_timeout: Duration,
}

impl CommonConfig {
    pub(crate) const DEFAULT_FETCH_MAX_BYTES: usize = 50 << 20;
    pub(crate) const MIN_BUFFER_MEMORY: usize = 256 << 10;

    pub(crate) fn new(client: ClientConfig) -> Self {
        Self {
            client,
            group_id: None,
            rack: None,
            max_poll_interval: Duration::from_secs(300),
            max_poll_records: 500,
            first_allowance: 1,
            fetch_min_bytes: 1,
            fetch_max_bytes: Self::DEFAULT_FETCH_MAX_BYTES,
            fetch_max_wait: Duration::from_millis(500),
            buffer_memory: 64 << 20,
            max_decompressed_size: BatchReader::DEFAULT_MAX_DECOMPRESSED_SIZE,
            check_crcs: true,
            operation_timeout: Duration::from_secs(60),
        }
    }

    /// The part of `buffer_memory` that is kept for decompressed batches.
    pub(super) fn reserve(&self) -> usize {
        self.buffer_memory / 4
    }

    /// A fetch may wait at the broker, and its answer then still has the usual time to come.
    pub(crate) fn fetch_timeout(&self) -> Duration {
        self.client.request_timeout.saturating_add(self.fetch_max_wait)
    }

    /// Checks the settings and makes the client, which keeps its responses in the pool.
    pub(crate) fn connect(&self, host: Box<dyn Host>) -> Result<(Network, MemoryPool), ConfigError> {
        self.check()?;
        let pool = MemoryPool::new(self.buffer_memory - self.reserve());
        let mut config = self.client.clone().memory_pool(pool.clone());
        config.metadata_max_idle = None;
        config.retires_spare_connections = true;
        let client = NetworkClient::on_host(host, config)?;
        Ok((Network::new(client), pool))
    }

    fn check(&self) -> Result<(), ConfigError> {
        let has_default_updater = self.client.metadata_updater == MetadataUpdater::Default;
        ConfigError::require([
            ("group_id", is_name(self.group_id.as_deref()), NAME_RULE),
            ("rack", is_name(self.rack.as_deref()), NAME_RULE),
            ("buffer_memory", self.buffer_memory >= Self::MIN_BUFFER_MEMORY, "must be at least 256 KiB"),
            ("fetch_max_bytes", self.fetch_max_bytes > 0, POSITIVE),
            ("max_poll_records", self.max_poll_records > 0, POSITIVE),
            ("max_poll_interval", !self.max_poll_interval.is_zero(), POSITIVE),
            ("metadata_updater", has_default_updater, "must be the default in a consumer"),
        ])?;
        let is_inverted = self.fetch_min_bytes > self.fetch_max_bytes;
        ConfigError::forbid([("fetch_min_bytes", "fetch_max_bytes", is_inverted, "the first cannot be more")])
    }
}

pub(crate) fn is_name(name: Option<&str>) -> bool {
    name.is_none_or(|name| (1..=32_767).contains(&name.len()))
}
