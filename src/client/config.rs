use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{ConfigError, Node, Resolver, bootstrap};
use crate::common::Backoff;
use crate::io::{Dialer, Helper};
use crate::network::{ChannelBuilder, MemoryPool, Plaintext, SecurityProtocol, SelectorConfig};
use crate::protocol::is_software_label;
use crate::security::{Mechanism, SaslChannels};

/// Who keeps [`Metadata`](super::Metadata) fresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetadataUpdater {
    /// The client fetches it when asked to, when it is old, and after a disconnect.
    #[default]
    Default,
    /// The client sends no Metadata request. The nodes are the bootstrap servers, if any, until the caller
    /// uses [`Metadata::set_nodes`](super::Metadata::set_nodes) or [`Metadata::apply`](super::Metadata::apply).
    Manual,
}

/// The settings that all clients share. They are checked when the client is made.
#[derive(Clone)]
#[must_use]
pub struct ClientConfig {
    bootstrap_servers: String,
    pub(super) client_id: String,
    pub(crate) software_name: String,
    pub(crate) software_version: String,
    pub(crate) request_timeout: Duration,
    pub(crate) max_in_flight: usize,
    pub(super) max_unsent: usize,
    pub(crate) reconnect_backoff: Backoff,
    pub(crate) retry_backoff: Backoff,
    pub(crate) setup_timeout: Backoff,
    pub(crate) metadata_updater: MetadataUpdater,
    pub(crate) metadata_max_age: Duration,
    pub(crate) metadata_max_idle: Option<Duration>,
    /// `None` leaves it to the kind of client.
    pub(crate) allow_auto_create_topics: Option<bool>,
    pub(super) rebootstrap: bool,
    pub(super) rebootstrap_trigger: Duration,
    pub(super) cluster_check: bool,
    /// Only the consumers set it.
    pub(crate) retires_spare_connections: bool,
    pub(crate) selector: SelectorConfig,
    /// `None` leaves names to the host.
    pub(super) resolver: Option<Arc<dyn Resolver>>,
    pub(super) dialer: Dialer,
    channel_builder: Arc<dyn ChannelBuilder>,
    /// `tls` was called, so no later setting may undo it.
    requires_tls: bool,
    pub(crate) sasl: Option<Arc<dyn Mechanism>>,
}

impl ClientConfig {
    /// The defaults, for a cluster that has brokers at some of `bootstrap_servers`.
    ///
    /// Entries are `host`, `host:port` or `[ipv6]:port`, apart by commas or spaces, each perhaps after a prefix
    /// such as `SASL_SSL://`, which must agree with the settings. The default port is 9092.
    #[doc(alias("bootstrap.servers", "metadata.broker.list"))]
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self {
            bootstrap_servers: bootstrap_servers.into(),
            client_id: "kloop".to_owned(),
            software_name: "kloop".to_owned(),
            software_version: env!("CARGO_PKG_VERSION").to_owned(),
            request_timeout: Duration::from_secs(30),
            max_in_flight: 5,
            max_unsent: 16_384,
            reconnect_backoff: Backoff::from_millis(50, 1000),
            retry_backoff: Backoff::from_millis(100, 1000),
            setup_timeout: Backoff::from_millis(10_000, 30_000),
            metadata_updater: MetadataUpdater::Default,
            metadata_max_age: Duration::from_secs(300),
            metadata_max_idle: None,
            allow_auto_create_topics: None,
            rebootstrap: true,
            rebootstrap_trigger: Duration::from_secs(300),
            cluster_check: true,
            retires_spare_connections: false,
            selector: SelectorConfig::new().max_receives_per_poll(64),
            resolver: None,
            dialer: Dialer::new(),
            channel_builder: Arc::new(Plaintext),
            requires_tls: false,
            sasl: None,
        }
    }

    /// The name that brokers log and apply quotas to. By default `kloop`. Java's `client.id`.
    #[doc(alias = "client.id")]
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: id.into(), ..self }
    }

    /// The software that brokers count this client under. By default kloop and its version.
    /// Both are letters and digits, with dots and hyphens allowed inside.
    pub fn software(self, name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { software_name: name.into(), software_version: version.into(), ..self }
    }

    /// How long a request may wait for its response before its connection is closed. By default 30 s.
    /// Java's `request.timeout.ms`.
    #[doc(alias("request.timeout.ms", "socket.timeout.ms"))]
    pub fn request_timeout(self, timeout: Duration) -> Self {
        Self { request_timeout: timeout, ..self }
    }

    /// How many requests one connection may have unanswered. By default 5.
    /// Java's `max.in.flight.requests.per.connection`.
    #[doc(alias("max.in.flight.requests.per.connection", "max.in.flight"))]
    pub fn max_in_flight(self, requests: usize) -> Self {
        Self { max_in_flight: requests, ..self }
    }

    /// How many requests a [`ConsumerNetworkClient`](super::ConsumerNetworkClient) may queue in all.
    /// By default 16,384.
    pub fn max_unsent(self, requests: usize) -> Self {
        Self { max_unsent: requests, ..self }
    }

    /// The wait before connecting again, which doubles from `base` to `max`. By default 50 ms and 1 s.
    /// Java's `reconnect.backoff.ms` and `reconnect.backoff.max.ms`.
    #[doc(alias("reconnect.backoff.ms", "reconnect.backoff.max.ms"))]
    pub fn reconnect_backoff(self, base: Duration, max: Duration) -> Self {
        Self { reconnect_backoff: Backoff { base, max }, ..self }
    }

    /// The wait before a retry, and the least time between metadata updates. It doubles from `base` to `max`.
    /// By default 100 ms and 1 s. Java's `retry.backoff.ms` and `retry.backoff.max.ms`.
    #[doc(alias("retry.backoff.ms", "retry.backoff.max.ms"))]
    pub fn retry_backoff(self, base: Duration, max: Duration) -> Self {
        Self { retry_backoff: Backoff { base, max }, ..self }
    }

    /// The time allowed for the name lookup, TCP and authentication, which doubles from `base` to `max`.
    /// By default 10 s and 30 s. Java's `socket.connection.setup.timeout.ms` and `.max.ms`.
    #[doc(alias = "socket.connection.setup.timeout.ms")]
    pub fn connection_setup_timeout(self, base: Duration, max: Duration) -> Self {
        Self { setup_timeout: Backoff { base, max }, ..self }
    }

    /// Who keeps the metadata fresh. By default the client itself.
    pub fn metadata_updater(self, updater: MetadataUpdater) -> Self {
        Self { metadata_updater: updater, ..self }
    }

    /// How old metadata may get before it is fetched again. By default 5 minutes. Java's `metadata.max.age.ms`.
    #[doc(alias("metadata.max.age.ms", "topic.metadata.refresh.interval.ms"))]
    pub fn metadata_max_age(self, age: Duration) -> Self {
        Self { metadata_max_age: age, ..self }
    }

    /// Forget a topic that has not been [added](super::Metadata::add_topic) again for this long.
    /// By default 5 minutes in a producer, and otherwise never. Java's `metadata.max.idle.ms`.
    #[doc(alias = "metadata.max.idle.ms")]
    pub fn metadata_max_idle(self, limit: Duration) -> Self {
        Self { metadata_max_idle: Some(limit), ..self }
    }

    /// Whether asking for a missing topic's metadata may create it, where the broker allows that.
    /// By default only a producer's asking may. Java's `allow.auto.create.topics`.
    #[doc(alias = "allow.auto.create.topics")]
    pub fn allow_auto_create_topics(self, allow: bool) -> Self {
        Self { allow_auto_create_topics: Some(allow), ..self }
    }

    /// Whether to go back to the bootstrap servers when no known broker can be reached. On by default.
    /// While those cannot be reached either, the known brokers are still tried.
    /// Java's `metadata.recovery.strategy`.
    #[doc(alias = "metadata.recovery.strategy")]
    pub fn rebootstrap(self, enabled: bool) -> Self {
        Self { rebootstrap: enabled, ..self }
    }

    /// Also go back, closing every connection, once metadata updates have failed for this long.
    /// By default 5 minutes. Java's `metadata.recovery.rebootstrap.trigger.ms`.
    #[doc(alias = "metadata.recovery.rebootstrap.trigger.ms")]
    pub fn rebootstrap_trigger(self, after: Duration) -> Self {
        Self { rebootstrap_trigger: after, ..self }
    }

    /// Whether each broker is asked to confirm that it is the one we meant to reach. On by default, and it
    /// needs [`rebootstrap`](Self::rebootstrap). Java's `metadata.cluster.check.enable`.
    #[doc(alias = "metadata.cluster.check.enable")]
    pub fn cluster_check(self, enabled: bool) -> Self {
        Self { cluster_check: enabled, ..self }
    }

    /// A connection that moves no byte for this long is closed. By default 9 minutes; `None` is never.
    /// Java's `connections.max.idle.ms`.
    #[doc(alias = "connections.max.idle.ms")]
    pub fn connections_max_idle(self, limit: Option<Duration>) -> Self {
        Self { selector: self.selector.connections_max_idle(limit), ..self }
    }

    /// A larger response closes its connection. By default 100 MiB.
    #[doc(alias = "receive.message.max.bytes")]
    pub fn max_receive_size(self, bytes: usize) -> Self {
        Self { selector: self.selector.max_receive_size(bytes), ..self }
    }

    /// Each socket's `SO_SNDBUF`. The default, `None`, lets the system tune it. Java's `send.buffer.bytes`.
    #[doc(alias = "send.buffer.bytes")]
    pub fn send_buffer_size(self, bytes: Option<usize>) -> Self {
        Self { selector: self.selector.send_buffer_size(bytes), ..self }
    }

    /// Each socket's `SO_RCVBUF`. The default, `None`, lets the system tune it. Java's `receive.buffer.bytes`.
    #[doc(alias = "receive.buffer.bytes")]
    pub fn receive_buffer_size(self, bytes: Option<usize>) -> Self {
        Self { selector: self.selector.receive_buffer_size(bytes), ..self }
    }

    /// The pool that responses are charged to, for a caller who wants to watch it or share it.
    pub fn memory_pool(self, pool: MemoryPool) -> Self {
        Self { selector: self.selector.memory_pool(pool), ..self }
    }

    /// What looks up host names. By default the system does, on the [helper](Self::helper).
    pub fn resolver(self, resolver: impl Resolver + 'static) -> Self {
        Self { resolver: Some(Arc::new(resolver)), ..self }
    }

    /// What runs the system's name lookups and SCRAM's hashing. By default up to 8 threads, which end when they have no job.
    pub fn helper(self, helper: impl Helper + 'static) -> Self {
        Self { selector: self.selector.helper(helper), ..self }
    }

    /// Connects by way of other addresses, Unix sockets or a proxy. By default each broker is reached at its own address.
    pub fn dialer(mut self, dialer: Dialer) -> Self {
        dialer.add_to(&mut self.selector.socket_options);
        Self { dialer, ..self }
    }

    /// How long one poll works, its wait aside, before it leaves the rest to the next. It finishes the step that it has begun.
    ///
    /// By default 1 ms, and more after a long gap between polls, so that a slow loop still keeps up. One that you set is fixed.
    pub fn work_budget(self, budget: Duration) -> Self {
        Self { selector: self.selector.work_budget(budget), ..self }
    }

    /// Encrypts every connection. By default nothing does.
    #[doc(alias = "security.protocol")]
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: crate::security::TlsClient) -> Self {
        Self { requires_tls: true, ..self.channel_builder(tls) }
    }

    /// Logs in on every connection, and again before its session expires. By default nothing does.
    #[doc(alias("sasl.mechanism", "sasl.jaas.config"))]
    pub fn sasl(self, mechanism: impl Mechanism + 'static) -> Self {
        Self { sasl: Some(Arc::new(mechanism)), ..self }
    }

    /// Your own transport or authenticator for each connection. [`sasl`](Self::sasl) takes the authenticator's place.
    pub fn channel_builder(self, builder: impl ChannelBuilder + 'static) -> Self {
        Self { channel_builder: Arc::new(builder), ..self }
    }

    pub(crate) fn security_protocol(&self) -> SecurityProtocol {
        let own = self.channel_builder.security_protocol();
        SecurityProtocol::of(own.has_tls(), own.has_sasl() || self.sasl.is_some())
    }

    pub(super) fn channels(&self) -> Arc<dyn ChannelBuilder> {
        let transport = Arc::clone(&self.channel_builder);
        let Some(mechanism) = self.sasl.clone() else { return transport };
        Arc::new(SaslChannels { transport, mechanism, client_id: self.client_id.clone() })
    }

    /// Checks every setting, and gives the bootstrap nodes.
    pub(super) fn check(&self) -> Result<Vec<Node>, ConfigError> {
        if self.requires_tls && !self.security_protocol().has_tls() {
            let reason = "the second would turn TLS off";
            return Err(ConfigError::Conflict { first: "tls", second: "channel_builder", reason });
        }
        let nodes = bootstrap::parse(&self.bootstrap_servers, self.security_protocol())?;
        let needs_nodes = self.metadata_updater == MetadataUpdater::Default;
        let is_positive = |backoff: Backoff| !backoff.base.is_zero() && !backoff.max.is_zero();
        const POSITIVE: &str = "must be above zero";
        let checks = [
            ("bootstrap_servers", !(needs_nodes && nodes.is_empty()), "must name at least one broker"),
            ("client_id", i16::try_from(self.client_id.len()).is_ok(), "must be under 32 KiB"),
            (
                "software",
                is_software_label(&self.software_name) && is_software_label(&self.software_version),
                "must be 1 to 255 letters and digits, with dots and hyphens allowed inside",
            ),
            (
                "sasl",
                self.sasl.as_ref().is_none_or(|sasl| (1..=255).contains(&sasl.name().len())),
                "must have a name of 1 to 255 bytes",
            ),
            (
                "socks5_login",
                self.dialer.has_usable_login(),
                "needs a proxy, a user name of 1 to 255 bytes and a password of up to 255",
            ),
            ("request_timeout", !self.request_timeout.is_zero(), POSITIVE),
            ("max_in_flight", self.max_in_flight > 0, POSITIVE),
            ("max_unsent", self.max_unsent > 0, POSITIVE),
            ("connection_setup_timeout", is_positive(self.setup_timeout), POSITIVE),
            ("rebootstrap_trigger", !self.rebootstrap_trigger.is_zero(), POSITIVE),
            // With no wait, a broker that is down would keep the caller's loop spinning.
            ("reconnect_backoff", is_positive(self.reconnect_backoff), POSITIVE),
            ("retry_backoff", is_positive(self.retry_backoff), POSITIVE),
        ];
        match checks.into_iter().find(|(_, holds, _)| !holds) {
            Some((setting, _, requirement)) => Err(ConfigError::Setting { setting, requirement }),
            None => Ok(nodes),
        }
    }
}

impl fmt::Debug for ClientConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConfig")
            .field("bootstrap_servers", &bootstrap::parse(&self.bootstrap_servers, self.security_protocol()))
            .field("security_protocol", &self.security_protocol())
            .field("client_id", &self.client_id)
            .field("request_timeout", &self.request_timeout)
            .field("max_in_flight", &self.max_in_flight)
            .finish_non_exhaustive()
    }
}
