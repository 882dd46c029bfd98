use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use crate::security::ServerSecurity;

/// An [`EmbeddedCluster`](super::EmbeddedCluster)'s settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterConfig {
    pub(super) cluster_id: String,
    pub(super) nodes: u16,
    pub(super) first_port: Option<u16>,
    pub(super) listen_ip: IpAddr,
    pub(super) advertised_host: Option<String>,
    pub(super) first_advertised_port: Option<u16>,
    pub(super) retention_bytes: usize,
    pub(super) auto_create_topics: bool,
    pub(super) offsets_topic: bool,
    pub(super) group_heartbeat_interval: Duration,
    pub(super) group_session_timeout: Duration,
    pub(super) offsets_retention: Duration,
    pub(super) transaction_version: i16,
    pub(super) transaction_marker_delay: Duration,
    pub(super) security: ServerSecurity,
}

impl ClusterConfig {
    /// One broker on a free port.
    pub fn new() -> Self {
        Self {
            cluster_id: "kloop-embedded".to_owned(),
            nodes: 1,
            first_port: None,
            listen_ip: Ipv4Addr::LOCALHOST.into(),
            advertised_host: None,
            first_advertised_port: None,
            retention_bytes: 256 << 20,
            auto_create_topics: true,
            offsets_topic: false,
            group_heartbeat_interval: Duration::from_millis(500),
            group_session_timeout: Duration::from_secs(45),
            offsets_retention: Duration::from_secs(7 * 86_400),
            transaction_version: 2,
            transaction_marker_delay: Duration::ZERO,
            security: ServerSecurity::new(),
        }
    }

    /// How many brokers; at least 1. Their ids count from 0.
    pub fn nodes(self, nodes: u16) -> Self {
        Self { nodes: nodes.max(1), ..self }
    }

    /// The id that Metadata responses give. By default `kloop-embedded`.
    pub fn cluster_id(self, id: impl Into<String>) -> Self {
        Self { cluster_id: id.into(), ..self }
    }

    /// Puts broker n on `port + n`. With 0, the default, each takes a free port.
    pub fn first_port(self, port: u16) -> Self {
        Self { first_port: Some(port).filter(|&port| port != 0), ..self }
    }

    /// The address that the brokers listen on. By default 127.0.0.1. With 0.0.0.0 they need an
    /// [`advertised_host`](Self::advertised_host).
    pub fn listen_ip(self, ip: IpAddr) -> Self {
        Self { listen_ip: ip, ..self }
    }

    /// The name or the address that clients are told to connect to. By default the one that the brokers listen on.
    pub fn advertised_host(self, host: impl Into<String>) -> Self {
        Self { advertised_host: Some(host.into()), ..self }
    }

    /// Tells clients that broker n is on `port + n`, for ports that a container maps to others.
    pub fn first_advertised_port(self, port: u16) -> Self {
        Self { first_advertised_port: Some(port), ..self }
    }

    /// The TLS and SASL that every broker requires. By default none.
    pub fn security(self, security: ServerSecurity) -> Self {
        Self { security, ..self }
    }

    /// How much all logs together may hold. Beyond it, the largest loses its oldest batches. By default 256 MiB.
    pub fn retention_bytes(self, bytes: usize) -> Self {
        Self { retention_bytes: bytes, ..self }
    }

    /// Whether a Metadata request may create a topic, with one partition. On by default, as in Kafka.
    pub fn auto_create_topics(self, enabled: bool) -> Self {
        Self { auto_create_topics: enabled, ..self }
    }

    /// Whether `__consumer_offsets` appears once a group's coordinator is looked up, as in Kafka. It stays empty. Off by default.
    pub fn offsets_topic(self, enabled: bool) -> Self {
        Self { offsets_topic: enabled, ..self }
    }

    /// How often members of a KIP-848 group or a share group are told to heartbeat. By default 500 ms, a tenth of Kafka's
    /// `group.consumer.heartbeat.interval.ms`, so that tests rebalance quickly.
    pub fn group_heartbeat_interval(self, interval: Duration) -> Self {
        Self { group_heartbeat_interval: interval, ..self }
    }

    /// How long a member of a KIP-848 group or a share group may be silent. By default 45 s, as Kafka's
    /// `group.consumer.session.timeout.ms`. A member of a classic group chooses its own.
    pub fn group_session_timeout(self, timeout: Duration) -> Self {
        Self { group_session_timeout: timeout, ..self }
    }

    /// How long a committed offset is kept while its group has no members. By default 7 days, as Kafka's
    /// `offsets.retention.minutes`.
    ///
    /// As in Kafka, it counts from the commit, except in a classic group, where it counts from when the last member left.
    pub fn offsets_retention(self, retention: Duration) -> Self {
        Self { offsets_retention: retention, ..self }
    }

    /// The level of the feature `transaction.version`. At 2, the default, clients may follow KIP-890.
    /// Below it they keep to the first protocol, and at 0 the feature is not listed, as in Kafka 3.
    pub fn transaction_version(self, level: i16) -> Self {
        Self { transaction_version: level, ..self }
    }

    /// How long a transaction's markers follow its end. Meanwhile readers wait, and the producer's next
    /// transaction gets CONCURRENT_TRANSACTIONS. By default no time, where Kafka takes some milliseconds.
    pub fn transaction_marker_delay(self, delay: Duration) -> Self {
        Self { transaction_marker_delay: delay, ..self }
    }
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self::new()
    }
}
