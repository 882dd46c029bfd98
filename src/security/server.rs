use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::principal::{Mapper, Naming};
use super::sasl::server::{SaslServerAuthenticator, SaslSettings};
use super::{AuthenticationError, ClientIdentity, ServerMechanism};
use crate::network::{Authenticator, ChannelBuilder, Peer, Plaintext, SecurityProtocol, TransportLayer};
use crate::protocol::messages::ApiVersion;

/// What a listener requires of its clients: TLS, SASL, both or neither.
///
/// ```
/// use kloop::security::{Credentials, ScramHash, ScramServer, ServerSecurity};
/// use kloop::server::{Listener, Router};
///
/// let users = [Credentials::new("alice", "secret")];
/// let security = ServerSecurity::new().sasl(ScramServer::with_users(ScramHash::Sha512, users)?);
/// let router = Router::<()>::new();
/// let listener = Listener::bind("clients", "127.0.0.1:0".parse()?)?.security(security, router.apis());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ServerSecurity {
    transport: Arc<dyn ChannelBuilder>,
    pub(super) mechanisms: Vec<Arc<dyn ServerMechanism>>,
    mapper: Option<Mapper>,
    max_session: Option<Duration>,
    failure_delay: Duration,
    max_receive_size: usize,
}

impl ServerSecurity {
    /// Requires nothing yet.
    pub fn new() -> Self {
        Self {
            transport: Arc::new(Plaintext),
            mechanisms: Vec::new(),
            mapper: None,
            max_session: None,
            failure_delay: Duration::from_millis(100),
            max_receive_size: 512 << 10,
        }
    }

    /// Requires TLS.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: super::TlsServer) -> Self {
        Self { transport: Arc::new(tls), ..self }
    }

    /// Requires SASL, and adds a mechanism that clients may use. Java's `sasl.enabled.mechanisms`.
    #[doc(alias = "sasl.enabled.mechanisms")]
    pub fn sasl(mut self, mechanism: impl ServerMechanism + 'static) -> Self {
        self.mechanisms.push(Arc::new(mechanism));
        self
    }

    /// Names each client for the handlers, or refuses it. By default the name is SASL's, or else the certificate's
    /// subject. It runs on the loop. Java's `principal.builder.class`.
    #[doc(alias = "principal.builder.class")]
    pub fn principal_mapper(
        self,
        mapper: impl Fn(&ClientIdentity<'_>) -> Result<String, AuthenticationError> + Send + Sync + 'static,
    ) -> Self {
        Self { mapper: Some(Arc::new(mapper)), ..self }
    }

    /// How long a SASL session lasts before the client must log in again. It also ends when its credential does.
    /// By default only then. Java's `connections.max.reauth.ms`.
    #[doc(alias = "connections.max.reauth.ms")]
    pub fn max_session(self, lifetime: Duration) -> Self {
        Self { max_session: Some(lifetime), ..self }
    }

    /// How long a client waits to hear that its SASL login failed. By default 100 ms.
    /// Java's `connection.failed.authentication.delay.ms`.
    #[doc(alias = "connection.failed.authentication.delay.ms")]
    pub fn failure_delay(self, delay: Duration) -> Self {
        Self { failure_delay: delay, ..self }
    }

    /// The largest frame during a SASL login. By default 512 KiB. Java's `sasl.server.max.receive.size`.
    #[doc(alias = "sasl.server.max.receive.size")]
    pub fn max_receive_size(self, bytes: usize) -> Self {
        Self { max_receive_size: bytes, ..self }
    }

    /// For a listener or a selector. `apis` is asked for the versions to tell a client that has yet to log in.
    pub fn into_channel_builder(
        self,
        apis: impl Fn() -> Vec<ApiVersion> + Send + Sync + 'static,
    ) -> impl ChannelBuilder {
        let sasl = SaslSettings {
            mechanisms: self.mechanisms.clone(),
            max_session: self.max_session,
            failure_delay: self.failure_delay,
            max_receive_size: self.max_receive_size,
            apis: Box::new(apis),
        };
        ServerChannels { security: self, sasl: Arc::new(sasl) }
    }

    pub(crate) fn protocol(&self) -> SecurityProtocol {
        SecurityProtocol::of(self.transport.security_protocol().has_tls(), !self.mechanisms.is_empty())
    }
}

impl Default for ServerSecurity {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ServerSecurity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerSecurity")
            .field("protocol", &self.protocol())
            .field("mechanisms", &Vec::from_iter(self.mechanisms.iter().map(|mechanism| mechanism.name())))
            .finish_non_exhaustive()
    }
}

struct ServerChannels {
    security: ServerSecurity,
    sasl: Arc<SaslSettings>,
}

impl ChannelBuilder for ServerChannels {
    fn transport(&self, peer: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        self.security.transport.transport(peer)
    }

    fn authenticator(&self, peer: &Peer<'_>) -> io::Result<Option<Box<dyn Authenticator>>> {
        let naming = Naming { mapper: self.security.mapper.clone(), address: peer.address, principal: None };
        Ok(match self.security_protocol() {
            protocol if protocol.has_sasl() => {
                Some(Box::new(SaslServerAuthenticator::new(Arc::clone(&self.sasl), naming)))
            }
            SecurityProtocol::Plaintext if naming.mapper.is_none() => None,
            _ => Some(Box::new(naming)),
        })
    }

    fn security_protocol(&self) -> SecurityProtocol {
        self.security.protocol()
    }
}
