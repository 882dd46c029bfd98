use std::io;
use std::sync::Arc;

use rustls::server::WebPkiClientVerifier;

use super::pem::Purpose;
use super::renewal::{Renewing, Settings};
use super::roots::Roots;
use super::source::Source;
use super::transport::TlsTransport;
use super::{Keystore, Pem, TlsError, TlsIdentity, crypto};
use crate::network::{ChannelBuilder, Peer, SecurityProtocol, TransportLayer};
use crate::security::sasl::mechanism::opaque_debug;

/// A server's TLS settings. By default it asks clients for no certificate.
#[derive(Clone, Debug)]
#[must_use]
pub struct TlsServerConfig {
    identity: TlsIdentity,
    /// With whether a client must have a certificate from them.
    client_roots: Option<(Keystore, bool)>,
}

impl TlsServerConfig {
    /// For a server that shows this certificate.
    pub fn new(identity: TlsIdentity) -> Self {
        Self { identity, client_roots: None }
    }

    /// Admits only clients with a certificate from these authorities. Java's `ssl.client.auth=required`.
    pub fn require_client_certificate(self, roots: Pem) -> Self {
        Self { client_roots: Some((roots.into(), true)), ..self }
    }

    /// Also admits clients with none. Java's `ssl.client.auth=requested`.
    pub fn request_client_certificate(self, roots: Pem) -> Self {
        Self { client_roots: Some((roots.into(), false)), ..self }
    }

    /// Reads and checks the certificates and the key.
    ///
    /// # Errors
    /// If a file is missing or damaged, a password is wrong, or the key does not match its certificate.
    pub fn build(self) -> Result<TlsServer, TlsError> {
        Ok(TlsServer(Arc::new(Renewing::new(self)?)))
    }
}

impl Settings for TlsServerConfig {
    type Built = rustls::ServerConfig;

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.client_roots.iter().map(|(roots, _)| &roots.source).chain(self.identity.sources())
    }

    fn load(&self) -> Result<Self::Built, TlsError> {
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some((store, is_required)) = &self.client_roots {
            let mut roots = Roots::default();
            roots.add(store, Purpose::Clients)?;
            let strict = WebPkiClientVerifier::builder_with_provider(roots.for_rustls(), crypto());
            let builder = if *is_required { strict } else { strict.allow_unauthenticated() };
            verifier = builder.build().map_err(|error| store.source.unusable(error))?;
        }
        let builder =
            rustls::ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let mut config = builder
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(self.identity.load()?.for_rustls()?);
        // A session that is resumed skips the check of a certificate that may have expired since.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

/// A server's TLS, ready for use. Clones share it, so one can serve many listeners.
#[derive(Clone)]
pub struct TlsServer(Arc<Renewing<TlsServerConfig>>);

impl TlsServer {
    /// Uses a rustls configuration as it is.
    pub fn from_rustls(config: Arc<rustls::ServerConfig>) -> Self {
        Self(Arc::new(Renewing::fixed(config)))
    }

    /// Changes the settings for new connections, unless they are unusable. Files are renewed without this.
    ///
    /// # Errors
    /// If a file is missing or damaged, a password is wrong, or the key does not match its certificate. The old settings
    /// then stay.
    pub fn renew(&self, config: TlsServerConfig) -> Result<(), TlsError> {
        self.0.replace(config)
    }
}

opaque_debug!(TlsServer);

impl ChannelBuilder for TlsServer {
    fn transport(&self, _: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        let connection = rustls::ServerConnection::new(self.0.current()).map_err(io::Error::other)?;
        Ok(Box::new(TlsTransport::new(connection.into())))
    }

    fn security_protocol(&self) -> SecurityProtocol {
        SecurityProtocol::Ssl
    }
}
