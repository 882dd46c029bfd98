use std::time::Duration;

use super::Partitioning;
use super::settings::{Acks, JAVAS_BATCH_SIZE, Settings};
use crate::client::{ClientConfig, ConfigError, MetadataUpdater};
use crate::record::{Compression, Compressor};

const DEFAULT_BATCH_SIZE: usize = 256 << 10;

/// A [`Producer`](super::Producer)'s settings. They are checked when it is made.
///
/// ```
/// use kloop::producer::ProducerConfig;
/// use kloop::record::Compression;
///
/// let config = ProducerConfig::new("localhost:9092")
///     .client(|client| client.client_id("billing"))
///     .compression(Compression::Lz4);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerConfig {
    pub(super) client: ClientConfig,
    acks: Acks,
    idempotence: Option<bool>,
    retries: u32,
    batch_size: Option<usize>,
    pub(crate) linger: Duration,
    pub(crate) buffer_memory: usize,
    max_request_size: usize,
    metadata_timeout: Duration,
    delivery_timeout: Option<Duration>,
    compression: Compression,
    compression_level: Option<i32>,
    partitioning: Partitioning,
    adaptive_partitioning: bool,
    availability_timeout: Option<Duration>,
    halt_on_failure: bool,
    connections_per_broker: u32,
    pub(super) transactional_id: Option<String>,
    pub(crate) transaction_timeout: Duration,
    /// How long a broker may wait for its replicas, if that is less than `request_timeout`. Only properties set it.
    pub(crate) ack_timeout: Option<Duration>,
}

impl From<ClientConfig> for ProducerConfig {
    /// The defaults, on top of settings that other clients may share.
    fn from(client: ClientConfig) -> Self {
        Self {
            client,
            acks: Acks::All,
            idempotence: None,
            retries: u32::MAX,
            batch_size: None,
            linger: Duration::from_millis(5),
            buffer_memory: 32 << 20,
            max_request_size: 1 << 20,
            metadata_timeout: Duration::from_secs(60),
            delivery_timeout: None,
            compression: Compression::None,
            compression_level: None,
            partitioning: Partitioning::default(),
            adaptive_partitioning: true,
            availability_timeout: None,
            halt_on_failure: false,
            connections_per_broker: 1,
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            ack_timeout: None,
        }
    }
}

impl ProducerConfig {
    pub(crate) const MIN_BUFFER_MEMORY: usize = 4096;
    pub(crate) const MIN_REQUEST_SIZE: usize = 128;
    pub(crate) const MAX_REQUEST_SIZE: usize = 1 << 30;

    /// The defaults, for a cluster that has brokers at some of `bootstrap_servers`. See [`ClientConfig::new`].
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        ClientConfig::new(bootstrap_servers).into()
    }

    /// Changes the settings that all clients share, such as the client id, timeouts and backoffs.
    pub fn client(self, change: impl FnOnce(ClientConfig) -> ClientConfig) -> Self {
        Self { client: change(self.client), ..self }
    }

    /// Who must have a batch before it counts as delivered. By default [`Acks::All`]. Java's `acks`.
    #[doc(alias = "request.required.acks")]
    pub fn acks(self, acks: Acks) -> Self {
        Self { acks, ..self }
    }

    /// Whether brokers drop the duplicates that retries make, and keep each partition in order.
    /// By default on, unless `acks` or `retries` rule it out. Java's `enable.idempotence`.
    #[doc(alias = "enable.idempotence")]
    pub fn idempotence(self, enabled: bool) -> Self {
        Self { idempotence: Some(enabled), ..self }
    }

    /// How often a batch may be sent again. By default only `delivery_timeout` limits it. Java's `retries`.
    #[doc(alias = "message.send.max.retries")]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The most that one batch may hold, in bytes before compression. A larger record gets a batch to itself.
    ///
    /// By default 256 KiB, or 16 KiB with [`Acks::None`], or less to suit a small `max_request_size` or `buffer_memory`.
    /// A batch takes only the memory that its records need. Without idempotence, set no size above a topic's
    /// `max.message.bytes`, or records can be reordered or lost. Java's `batch.size`.
    #[doc(alias = "batch.size")]
    pub fn batch_size(self, bytes: usize) -> Self {
        Self { batch_size: Some(bytes), ..self }
    }

    /// How long a batch that is not full waits for more records. By default 5 ms. Java's `linger.ms`.
    #[doc(alias("linger.ms", "queue.buffering.max.ms"))]
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger, ..self }
    }

    /// The byte budget for records that have not ended, and for events that have not been read.
    /// By default 32 MiB. Java's `buffer.memory`.
    #[doc(alias("buffer.memory", "queue.buffering.max.kbytes"))]
    pub fn buffer_memory(self, bytes: usize) -> Self {
        Self { buffer_memory: bytes, ..self }
    }

    /// The most that the batches in one request may hold, and the largest record before compression.
    /// By default 1 MiB. The broker has a limit of its own. Java's `max.request.size`.
    #[doc(alias("max.request.size", "message.max.bytes"))]
    pub fn max_request_size(self, bytes: usize) -> Self {
        Self { max_request_size: bytes, ..self }
    }

    /// How long a record waits for its topic, or its partition, to show up in the cluster's metadata.
    /// By default 60 s. Java's `max.block.ms`.
    #[doc(alias = "max.block.ms")]
    pub fn metadata_timeout(self, timeout: Duration) -> Self {
        Self { metadata_timeout: timeout, ..self }
    }

    /// How long after its first record was sent a batch fails, wherever it is by then. It cannot be under
    /// `linger` plus `request_timeout`. By default 2 minutes, or that sum if it is more.
    /// Java's `delivery.timeout.ms`.
    #[doc(alias("delivery.timeout.ms", "message.timeout.ms"))]
    pub fn delivery_timeout(self, timeout: Duration) -> Self {
        Self { delivery_timeout: Some(timeout), ..self }
    }

    /// The codec. By default none. Java's `compression.type`.
    #[doc(alias("compression.type", "compression.codec"))]
    pub fn compression(self, codec: Compression) -> Self {
        Self { compression: codec, ..self }
    }

    /// The codec's level; see [`Compressor::with_level`]. Java's `compression.gzip.level` and the like.
    #[doc(alias(
        "compression.gzip.level",
        "compression.zstd.level",
        "compression.lz4.level",
        "compression.level"
    ))]
    pub fn compression_level(self, level: i32) -> Self {
        Self { compression_level: Some(level), ..self }
    }

    /// How records that name no partition are placed. By default as Java places them.
    /// Java's `partitioner.class` and `partitioner.ignore.keys`, and librdkafka's `partitioner`.
    #[doc(alias("partitioner.class", "partitioner.ignore.keys"))]
    pub fn partitioning(self, partitioning: Partitioning) -> Self {
        Self { partitioning, ..self }
    }

    /// Whether the sticky choice favours partitions with short queues. On by default.
    /// Java's `partitioner.adaptive.partitioning.enable`.
    #[doc(alias = "partitioner.adaptive.partitioning.enable")]
    pub fn adaptive_partitioning(self, enabled: bool) -> Self {
        Self { adaptive_partitioning: enabled, ..self }
    }

    /// The adaptive choice leaves out a broker that has had batches waiting, and taken none, for this long.
    /// By default it never does. Java's `partitioner.availability.timeout.ms`.
    #[doc(alias = "partitioner.availability.timeout.ms")]
    pub fn availability_timeout(self, timeout: Duration) -> Self {
        Self { availability_timeout: Some(timeout), ..self }
    }

    /// Whether a partition's first failure fails every later record for it too, until
    /// [`resume`](super::Producer::resume), so that the log has no gap. Off by default.
    #[doc(alias = "enable.gapless.guarantee")]
    pub fn halt_on_failure(self, enabled: bool) -> Self {
        Self { halt_on_failure: enabled, ..self }
    }

    /// How many connections to spread each broker's partitions over, from 1 to 64. A broker serves one request at
    /// a time on each, so more of them let it use more of its threads. By default 1.
    pub fn connections_per_broker(self, connections: u32) -> Self {
        Self { connections_per_broker: connections, ..self }
    }

    /// Makes the producer write in transactions, and only in them. A newer producer with the same id fences it, so
    /// give each instance its own, and keep it over restarts. Java's `transactional.id`.
    #[doc(alias = "transactional.id")]
    pub fn transactional_id(self, id: impl Into<String>) -> Self {
        Self { transactional_id: Some(id.into()), ..self }
    }

    /// How long a transaction may be open before the broker aborts it. By default 60 s.
    /// Java's `transaction.timeout.ms`.
    #[doc(alias = "transaction.timeout.ms")]
    pub fn transaction_timeout(self, timeout: Duration) -> Self {
        Self { transaction_timeout: timeout, ..self }
    }

    /// Lowers the settings that other clients let stand in conflict, and that only limit speed or patience.
    #[cfg(feature = "properties")]
    pub(crate) fn lower_to_fit(mut self) -> Self {
        if self.is_idempotent() {
            self.client.max_in_flight = self.client.max_in_flight.min(super::settings::REMEMBERED_BATCHES);
        }
        let left = self.delivery_timeout.and_then(|timeout| timeout.checked_sub(self.linger));
        if let Some(left) = left.filter(|left| !left.is_zero()) {
            self.client.request_timeout = self.client.request_timeout.min(left);
        }
        self.batch_size =
            self.batch_size.map(|size| size.min(self.max_request_size).min(self.buffer_memory / 2));
        self
    }

    fn is_idempotent(&self) -> bool {
        self.idempotence.unwrap_or(self.acks == Acks::All && self.retries > 0)
    }

    pub(super) fn check(&self) -> Result<Settings, ConfigError> {
        let least_timeout = self.linger.saturating_add(self.client.request_timeout);
        // With no acknowledgements, a batch that a topic finds too large would be lost, and could not be split.
        let default_batch_size = if self.acks == Acks::None { JAVAS_BATCH_SIZE } else { DEFAULT_BATCH_SIZE };
        let default_batch_size = default_batch_size.min(self.max_request_size).min(self.buffer_memory / 8);
        let settings = Settings {
            acks: self.acks,
            is_idempotent: self.is_idempotent(),
            is_transactional: self.transactional_id.is_some(),
            retries: self.retries,
            max_in_flight: self.client.max_in_flight,
            batch_size: self.batch_size.unwrap_or(default_batch_size),
            has_default_batch_size: self.batch_size.is_none(),
            linger: self.linger,
            buffer_memory: self.buffer_memory,
            max_request_size: self.max_request_size,
            metadata_timeout: self.metadata_timeout,
            delivery_timeout: self.delivery_timeout.unwrap_or(least_timeout.max(Duration::from_secs(120))),
            request_timeout: self.ack_timeout.unwrap_or(Duration::MAX).min(self.client.request_timeout),
            retry_backoff: self.client.retry_backoff,
            partitioning: self.partitioning,
            adaptive_partitioning: self.adaptive_partitioning,
            availability_timeout: self.availability_timeout,
            halt_on_failure: self.halt_on_failure,
            lanes: self.connections_per_broker,
        };
        self.check_ranges()?;
        settings.check_conflicts()?;
        Ok(settings)
    }

    fn check_ranges(&self) -> Result<(), ConfigError> {
        let checks = [
            ("buffer_memory", self.buffer_memory >= Self::MIN_BUFFER_MEMORY, "must be at least 4 KiB"),
            (
                "max_request_size",
                (Self::MIN_REQUEST_SIZE..=Self::MAX_REQUEST_SIZE).contains(&self.max_request_size),
                "must be from 128 bytes to 1 GiB",
            ),
            (
                "transactional_id",
                self.transactional_id.as_ref().is_none_or(|id| (1..=32_767).contains(&id.len())),
                "must have 1 to 32,767 bytes",
            ),
            (
                "transaction_timeout",
                (1..=i32::MAX as u128).contains(&self.transaction_timeout.as_millis()),
                "must be from 1 ms to 24 days",
            ),
            ("metadata_timeout", !self.metadata_timeout.is_zero(), "must be above zero"),
            (
                "connections_per_broker",
                (1..=64).contains(&self.connections_per_broker),
                "must be from 1 to 64",
            ),
            (
                "metadata_updater",
                self.client.metadata_updater == MetadataUpdater::Default,
                "must be the default in a producer",
            ),
        ];
        let failed = checks.into_iter().find(|(_, holds, _)| !holds);
        failed.map_or(Ok(()), |(setting, _, requirement)| Err(ConfigError::Setting { setting, requirement }))
    }

    pub(super) fn compressor(&self) -> Result<Compressor, ConfigError> {
        match self.compression_level {
            None => Compressor::new(self.compression).map_err(ConfigError::Compression),
            Some(_) if matches!(self.compression, Compression::None | Compression::Snappy) => {
                let reason = "only gzip, lz4 and zstd have levels";
                Err(ConfigError::Conflict { first: "compression", second: "compression_level", reason })
            }
            Some(level) => Compressor::with_level(self.compression, level).map_err(ConfigError::Compression),
        }
    }

    /// The shared settings, with a producer's defaults for those that were left open.
    pub(super) fn into_client(self) -> ClientConfig {
        let mut client = self.client;
        client.allow_auto_create_topics.get_or_insert(true);
        client.metadata_max_idle.get_or_insert(Duration::from_secs(300));
        client
    }
}
