use std::sync::Arc;
use std::time::Duration;

use super::{Assignor, CooperativeSticky, IsolationLevel, Range, RoundRobin};
use crate::client::{ClientConfig, ConfigError};
use crate::fetch::{CommonConfig, DEFAULT_SESSION_TIMEOUT, NAME_RULE, POSITIVE, is_name};

/// Where a partition starts if it has no committed offset, or goes if its position is no longer in the log.
/// Java's `auto.offset.reset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetReset {
    /// The oldest record.
    Earliest,
    /// The next record to be written, for a new group or a topic that you add to the subscription.
    ///
    /// From then on nothing is skipped. A partition or a topic that comes later starts at its oldest record, and so
    /// does a position that retention has passed.
    #[default]
    Latest,
    /// The first record that is at most this old.
    ByDuration(Duration),
    /// Nowhere: the partition stops with an error until you seek.
    None,
}

/// How a group's partitions are shared out. Java's `group.protocol`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One of the members runs an assignor. Every broker has it.
    #[default]
    Classic,
    /// The broker assigns, and only the partitions that move stop (KIP-848). It needs Kafka 4.0.
    Consumer,
    /// `Consumer` if the broker has it, and otherwise `Classic`, with a notice.
    Auto,
}

/// A [`Consumer`](super::Consumer)'s settings. They are checked when it is made.
///
/// ```
/// use kloop::consumer::{ConsumerConfig, OffsetReset};
///
/// let config = ConsumerConfig::new("localhost:9092").group_id("billing").offset_reset(OffsetReset::Earliest);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerConfig {
    pub(crate) common: CommonConfig,
    pub(super) instance_id: Option<String>,
    /// Whether an instance id with no group is ignored, as in other clients, and is no error. Only properties set it.
    pub(crate) ignores_lone_instance_id: bool,
    pub(super) protocol: GroupProtocol,
    assignors: Option<Vec<Arc<dyn Assignor>>>,
    pub(super) remote_assignor: Option<String>,
    session_timeout: Option<Duration>,
    heartbeat_interval: Option<Duration>,
    leave_on_close: Option<bool>,
    auto_commit: Option<bool>,
    pub(super) auto_commit_interval: Duration,
    pub(super) offset_reset: OffsetReset,
    pub(super) isolation_level: IsolationLevel,
    pub(super) max_partition_fetch_bytes: usize,
    pub(super) partition_end_events: bool,
    pub(super) whole_batches: bool,
    /// `None` leaves it to the kind of pattern.
    pub(super) exclude_internal_topics: Option<bool>,
    /// Whether the default assignors and the meaning of a pattern are librdkafka's. Only properties set it.
    pub(crate) follows_librdkafka: bool,
}

impl From<ClientConfig> for ConsumerConfig {
    /// The defaults, on top of settings that other clients may share.
    fn from(client: ClientConfig) -> Self {
        Self {
            common: CommonConfig::new(client),
            instance_id: None,
            ignores_lone_instance_id: false,
            protocol: GroupProtocol::Classic,
            assignors: None,
            remote_assignor: None,
            session_timeout: None,
            heartbeat_interval: None,
            leave_on_close: None,
            auto_commit: None,
            auto_commit_interval: Duration::from_secs(5),
            offset_reset: OffsetReset::Latest,
            isolation_level: IsolationLevel::ReadUncommitted,
            max_partition_fetch_bytes: 1 << 20,
            partition_end_events: false,
            whole_batches: false,
            exclude_internal_topics: None,
            follows_librdkafka: false,
        }
    }
}

impl ConsumerConfig {
    /// The defaults, for a cluster that has brokers at some of `bootstrap_servers`. See [`ClientConfig::new`].
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        ClientConfig::new(bootstrap_servers).into()
    }

    /// Changes the settings that all clients share. A consumer has its own memory pool and forgets no topic that it
    /// uses, whatever they say.
    pub fn client(mut self, change: impl FnOnce(ClientConfig) -> ClientConfig) -> Self {
        self.common.client = change(self.common.client);
        self
    }

    /// The group to subscribe in and to commit for. By default there is none. Java's `group.id`.
    #[doc(alias = "group.id")]
    pub fn group_id(mut self, id: impl Into<String>) -> Self {
        self.common.group_id = Some(id.into());
        self
    }

    /// Makes this a static member, which keeps its partitions over a restart within the session timeout.
    /// Java's `group.instance.id`.
    #[doc(alias = "group.instance.id")]
    pub fn group_instance_id(self, id: impl Into<String>) -> Self {
        Self { instance_id: Some(id.into()), ..self }
    }

    /// Where the consumer runs, so that a leader can send it to a follower nearby. Java's `client.rack`.
    #[doc(alias = "client.rack")]
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.common.rack = Some(rack.into());
        self
    }

    /// The group's protocol. By default the classic one. Java's `group.protocol`.
    #[doc(alias = "group.protocol")]
    pub fn group_protocol(self, protocol: GroupProtocol) -> Self {
        Self { protocol, ..self }
    }

    /// Adds an assignor for a classic group, after those added before. The member is cooperative only if they all
    /// are. By default [`Range`] and then [`CooperativeSticky`], or [`RoundRobin`] under librdkafka's defaults.
    /// Java's `partition.assignment.strategy`.
    #[doc(alias = "partition.assignment.strategy")]
    pub fn assignor(mut self, assignor: impl Assignor + 'static) -> Self {
        self.assignors.get_or_insert_default().push(Arc::new(assignor));
        self
    }

    /// The broker's assignor for a KIP-848 group, such as `uniform` or `range`. By default the broker picks.
    /// Java's `group.remote.assignor`.
    #[doc(alias = "group.remote.assignor")]
    pub fn remote_assignor(self, name: impl Into<String>) -> Self {
        Self { remote_assignor: Some(name.into()), ..self }
    }

    /// How long a classic group waits for a heartbeat before it drops the member. Heartbeats go out only inside
    /// `poll`, so this bounds the time that one record may take. By default 45 s. Java's `session.timeout.ms`.
    #[doc(alias = "session.timeout.ms")]
    pub fn session_timeout(self, timeout: Duration) -> Self {
        Self { session_timeout: Some(timeout), ..self }
    }

    /// The time between a classic member's heartbeats. By default 3 s, or a third of a shorter session timeout.
    /// Java's `heartbeat.interval.ms`.
    #[doc(alias = "heartbeat.interval.ms")]
    pub fn heartbeat_interval(self, interval: Duration) -> Self {
        Self { heartbeat_interval: Some(interval), ..self }
    }

    /// A member that polls but does not call `next_event` for this long leaves its group. It is also how long a
    /// rebalance waits for it. By default 5 minutes. Java's `max.poll.interval.ms`.
    #[doc(alias = "max.poll.interval.ms")]
    pub fn max_poll_interval(mut self, interval: Duration) -> Self {
        self.common.max_poll_interval = interval;
        self
    }

    /// Whether `close` gives up the member's place. By default it does, unless the member is static.
    pub fn leave_on_close(self, leave: bool) -> Self {
        Self { leave_on_close: Some(leave), ..self }
    }

    /// Whether the records that you mark [`done`](super::Records::done) are committed for you. By default they
    /// are, if there is a group. Java's `enable.auto.commit`.
    #[doc(alias = "enable.auto.commit")]
    pub fn auto_commit(self, enabled: bool) -> Self {
        Self { auto_commit: Some(enabled), ..self }
    }

    /// The time between those commits. By default 5 s. Java's `auto.commit.interval.ms`.
    #[doc(alias = "auto.commit.interval.ms")]
    pub fn auto_commit_interval(self, interval: Duration) -> Self {
        Self { auto_commit_interval: interval, ..self }
    }

    /// Where a partition with no usable offset starts. By default at the end. Java's `auto.offset.reset`.
    #[doc(alias = "auto.offset.reset")]
    pub fn offset_reset(self, reset: OffsetReset) -> Self {
        Self { offset_reset: reset, ..self }
    }

    /// Which records of transactions are read. By default all. Java's `isolation.level`.
    #[doc(alias = "isolation.level")]
    pub fn isolation_level(self, level: IsolationLevel) -> Self {
        Self { isolation_level: level, ..self }
    }

    /// Whether batches come unopened, as [`Event::Batch`](super::Event::Batch), for a mirror or a proxy. By default
    /// they do not. Such a consumer always reads with `ReadCommitted`, since a copy would revive aborted records.
    pub fn whole_batches(self, enabled: bool) -> Self {
        Self { whole_batches: enabled, ..self }
    }

    pub(super) fn effective_isolation_level(&self) -> IsolationLevel {
        if self.whole_batches { IsolationLevel::ReadCommitted } else { self.isolation_level }
    }

    /// How much a broker should have before it answers a fetch. By default 1 byte. Java's `fetch.min.bytes`.
    #[doc(alias = "fetch.min.bytes")]
    pub fn fetch_min_bytes(mut self, bytes: usize) -> Self {
        self.common.fetch_min_bytes = bytes;
        self
    }

    /// The most that one fetch asks for. The budget often makes it less, and a larger first batch comes whole.
    /// By default 50 MiB. Java's `fetch.max.bytes`.
    #[doc(alias = "fetch.max.bytes")]
    pub fn fetch_max_bytes(mut self, bytes: usize) -> Self {
        self.common.fetch_max_bytes = bytes;
        self
    }

    /// How long a broker may wait for `fetch_min_bytes`. A seek or a resume can take this long to show.
    /// By default 500 ms. Java's `fetch.max.wait.ms`.
    #[doc(alias("fetch.max.wait.ms", "fetch.wait.max.ms"))]
    pub fn fetch_max_wait(mut self, wait: Duration) -> Self {
        self.common.fetch_max_wait = wait;
        self
    }

    /// The most that one fetch asks of one partition. By default 1 MiB. Java's `max.partition.fetch.bytes`.
    #[doc(alias("max.partition.fetch.bytes", "fetch.message.max.bytes"))]
    pub fn max_partition_fetch_bytes(self, bytes: usize) -> Self {
        Self { max_partition_fetch_bytes: bytes, ..self }
    }

    /// The most records in one event. In a group, events start with one record and grow for as long as your handler
    /// comes back in time. By default 500. Java's `max.poll.records`.
    #[doc(alias = "max.poll.records")]
    pub fn max_poll_records(mut self, records: usize) -> Self {
        self.common.max_poll_records = records;
        self
    }

    /// The byte budget for fetched and decompressed data, that of the records which you hold included.
    /// By default 64 MiB.
    #[doc(alias = "queued.max.messages.kbytes")]
    pub fn buffer_memory(mut self, bytes: usize) -> Self {
        self.common.buffer_memory = bytes;
        self
    }

    /// A batch that decompresses to more than this is an error. The budget can be over by one such batch.
    /// By default 64 MiB.
    pub fn max_decompressed_size(mut self, bytes: usize) -> Self {
        self.common.max_decompressed_size = bytes;
        self
    }

    /// Whether each batch's checksum is verified. On by default. Java's `check.crcs`.
    #[doc(alias = "check.crcs")]
    pub fn check_crcs(mut self, enabled: bool) -> Self {
        self.common.check_crcs = enabled;
        self
    }

    /// Whether reaching a partition's end is an [event](super::Event::PartitionEnd). Off by default.
    /// librdkafka's `enable.partition.eof`.
    #[doc(alias = "enable.partition.eof")]
    pub fn partition_end_events(self, enabled: bool) -> Self {
        Self { partition_end_events: enabled, ..self }
    }

    /// Whether a classic member's pattern leaves out Kafka's own topics. On by default, except for
    /// [librdkafka's patterns](super::Consumer::subscribe_pattern). Java's `exclude.internal.topics`.
    #[doc(alias = "exclude.internal.topics")]
    pub fn exclude_internal_topics(self, exclude: bool) -> Self {
        Self { exclude_internal_topics: Some(exclude), ..self }
    }

    /// How long a commit or a query for offsets is retried, and how long a partition or the group may make no
    /// progress before a notice says so. By default 60 s. Java's `default.api.timeout.ms`.
    #[doc(alias = "default.api.timeout.ms")]
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.common.operation_timeout = timeout;
        self
    }

    pub(crate) fn classic_assignors(&self) -> Vec<Arc<dyn Assignor>> {
        match &self.assignors {
            Some(assignors) => assignors.clone(),
            None if self.follows_librdkafka => vec![Arc::new(Range), Arc::new(RoundRobin)],
            None => vec![Arc::new(Range), Arc::new(CooperativeSticky)],
        }
    }

    /// In a KIP-848 group the broker decides this, and does not say.
    pub(crate) fn assumed_session_timeout(&self) -> Duration {
        self.session_timeout.unwrap_or(DEFAULT_SESSION_TIMEOUT)
    }

    pub(super) fn classic_heartbeat_interval(&self) -> Duration {
        self.heartbeat_interval.unwrap_or(Duration::from_secs(3).min(self.assumed_session_timeout() / 3))
    }

    pub(super) fn commits_automatically(&self) -> bool {
        self.auto_commit.unwrap_or(self.common.group_id.is_some())
    }

    pub(super) fn leaves_on_close(&self) -> bool {
        self.leave_on_close.unwrap_or(self.instance_id.is_none())
    }

    /// Checks what is not in `common`.
    pub(super) fn check(&self) -> Result<(), ConfigError> {
        const BROKERS: &str = "in a KIP-848 group the broker decides this";
        const NO_GROUP: &str = "there is no group";
        ConfigError::require([
            ("group_instance_id", is_name(self.instance_id.as_deref()), NAME_RULE),
            ("remote_assignor", is_name(self.remote_assignor.as_deref()), NAME_RULE),
            ("max_partition_fetch_bytes", self.max_partition_fetch_bytes > 0, POSITIVE),
            ("auto_commit_interval", !self.auto_commit_interval.is_zero(), POSITIVE),
            ("heartbeat_interval", !self.classic_heartbeat_interval().is_zero(), POSITIVE),
        ])?;
        let has_group = self.common.group_id.is_some();
        let needs_group = self.instance_id.is_some() && !self.ignores_lone_instance_id;
        let is_modern = self.protocol == GroupProtocol::Consumer;
        let is_too_rare = self.classic_heartbeat_interval() >= self.assumed_session_timeout();
        let is_remote_in_classic = self.protocol == GroupProtocol::Classic && self.remote_assignor.is_some();
        ConfigError::forbid([
            ("auto_commit", "group_id", self.commits_automatically() && !has_group, NO_GROUP),
            ("group_instance_id", "group_id", needs_group && !has_group, NO_GROUP),
            ("heartbeat_interval", "session_timeout", is_too_rare, "the first must be shorter"),
            ("assignor", "group_protocol", is_modern && self.assignors.is_some(), BROKERS),
            ("session_timeout", "group_protocol", is_modern && self.session_timeout.is_some(), BROKERS),
            ("heartbeat_interval", "group_protocol", is_modern && self.heartbeat_interval.is_some(), BROKERS),
            (
                "remote_assignor",
                "group_protocol",
                is_remote_in_classic,
                "in a classic group a member assigns",
            ),
        ])
    }
}
