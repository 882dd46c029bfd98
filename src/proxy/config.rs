use std::net::SocketAddr;

use crate::client::ClientConfig;
use crate::security::ServerSecurity;
use crate::server::ServerConfig;

/// As many as a producer may have in flight.
pub(super) const MAX_IN_PROGRESS: usize = 5;

/// A [`Proxy`](super::Proxy)'s settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProxyConfig {
    pub(super) listen: SocketAddr,
    pub(super) upstream: ClientConfig,
    pub(super) advertised_host: Option<String>,
    pub(super) first_broker_port: Option<u16>,
    pub(super) security: ServerSecurity,
    pub(super) server: ServerConfig,
}

impl ProxyConfig {
    /// Clients bootstrap at `listen`. `upstream` says where the cluster is, and how to reach it.
    ///
    /// If `upstream` has a SASL mechanism, every client acts as that user. If neither it nor
    /// [`security`](Self::security) has one, clients log in to the brokers through the proxy.
    pub fn new(listen: SocketAddr, upstream: ClientConfig) -> Self {
        Self {
            listen,
            upstream,
            advertised_host: None,
            first_broker_port: None,
            security: ServerSecurity::new(),
            server: ServerConfig::new().max_in_progress(MAX_IN_PROGRESS),
        }
    }

    /// The name or the address that clients are told to connect to. By default the one that it listens on.
    pub fn advertised_host(self, host: impl Into<String>) -> Self {
        Self { advertised_host: Some(host.into()), ..self }
    }

    /// Listens for broker n on `port + n`. By default each takes a free port, which a restart changes.
    pub fn first_broker_port(self, port: u16) -> Self {
        Self { first_broker_port: Some(port), ..self }
    }

    /// The TLS and SASL that the proxy itself requires of clients. By default none.
    pub fn security(self, security: ServerSecurity) -> Self {
        Self { security, ..self }
    }

    /// Changes the limits on clients' connections and requests. Each may have five requests in progress.
    pub fn server(self, change: impl FnOnce(ServerConfig) -> ServerConfig) -> Self {
        Self { server: change(self.server), ..self }
    }
}
