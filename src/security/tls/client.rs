use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;

use super::connector::Connector;
use super::pem::Purpose;
use super::policy::Policy;
use super::renewal::{Renewing, Settings};
use super::roots::Roots;
use super::source::Source;
use super::{Keystore, Pem, TlsError, TlsIdentity, TlsLibrary};
use crate::network::{AuthenticationError, ChannelBuilder, Peer, SecurityProtocol, TransportLayer};
use crate::security::sasl::mechanism::opaque_debug;

/// A client's TLS settings. By default it trusts the system's roots, and has no certificate of its own.
///
/// ```no_run
/// use kloop::client::ClientConfig;
/// use kloop::security::{Pem, TlsClientConfig, TlsIdentity};
///
/// let identity = TlsIdentity::new(Pem::file("client.pem"), Pem::file("client.key"));
/// let tls = TlsClientConfig::new().roots(Pem::file("ca.pem")).identity(identity).build()?;
/// let config = ClientConfig::new("kafka.example.com:9093").tls(tls);
/// # Ok::<(), kloop::security::TlsError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TlsClientConfig {
    roots: Vec<Keystore>,
    system_roots: Option<bool>,
    identity: Option<TlsIdentity>,
    takes_any_name: bool,
    requires_tls_1_3: bool,
    library: TlsLibrary,
}

impl TlsClientConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds authorities to trust, in place of the system's. librdkafka's `ssl.ca.location`.
    #[doc(alias = "ssl.ca.location")]
    pub fn roots(self, roots: Pem) -> Self {
        self.truststore(roots.into())
    }

    /// The same, from a store. Java's `ssl.truststore.location`.
    #[doc(alias = "ssl.truststore.location")]
    pub fn truststore(mut self, roots: Keystore) -> Self {
        self.roots.push(roots);
        self
    }

    /// Whether the system's roots are trusted. By default they are if no others are given.
    pub fn system_roots(self, trust: bool) -> Self {
        Self { system_roots: Some(trust), ..self }
    }

    /// The certificate to show to a broker that asks for one. Java's `ssl.keystore.location`.
    #[doc(alias = "ssl.keystore.location")]
    pub fn identity(self, identity: TlsIdentity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// Whether a broker's certificate must have the name that the broker is reached by. On by default. Without it,
    /// whoever has any certificate from the roots can pose as a broker. Java's `ssl.endpoint.identification.algorithm`.
    #[doc(alias = "ssl.endpoint.identification.algorithm")]
    pub fn check_host_name(self, check: bool) -> Self {
        Self { takes_any_name: !check, ..self }
    }

    /// Whether TLS 1.2 is refused. Off by default. Java's `ssl.enabled.protocols=TLSv1.3`.
    pub fn require_tls_1_3(self, require: bool) -> Self {
        Self { requires_tls_1_3: require, ..self }
    }

    /// Which library is used. By default it is [`TlsLibrary::Either`].
    pub fn library(self, library: TlsLibrary) -> Self {
        Self { library, ..self }
    }

    /// Reads and checks the certificates and the key.
    ///
    /// # Errors
    /// If a file is missing or damaged, a password is wrong, or the key does not match its certificate.
    pub fn build(self) -> Result<TlsClient, TlsError> {
        Ok(TlsClient(Arc::new(Renewing::new(self)?)))
    }
}

impl Settings for TlsClientConfig {
    type Built = Connector;

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.roots
            .iter()
            .map(|store| &store.source)
            .chain(self.identity.iter().flat_map(TlsIdentity::sources))
    }

    fn load(&self) -> Result<Connector, TlsError> {
        let mut roots = Roots::default();
        for store in &self.roots {
            roots.add(store, Purpose::Servers)?;
        }
        if self.system_roots.unwrap_or(self.roots.is_empty()) {
            roots.add_the_systems();
        }
        let policy = Policy {
            roots,
            identity: self.identity.as_ref().map(TlsIdentity::load).transpose()?,
            checks_name: !self.takes_any_name,
            requires_tls_1_3: self.requires_tls_1_3,
        };
        Connector::new(policy, self.library)
    }
}

/// A client's TLS, ready for use. Clones share it, so one can serve many clients.
#[derive(Clone)]
pub struct TlsClient(Arc<Renewing<TlsClientConfig>>);

impl TlsClient {
    /// Uses a rustls configuration as it is.
    pub fn from_rustls(config: Arc<rustls::ClientConfig>) -> Self {
        Self(Arc::new(Renewing::fixed(Arc::new(Connector::Rustls(config)))))
    }

    /// Changes the settings for new connections, unless they are unusable. Files are renewed without this.
    ///
    /// # Errors
    /// If a file is missing or damaged, a password is wrong, or the key does not match its certificate. The old settings
    /// then stay.
    pub fn renew(&self, config: TlsClientConfig) -> Result<(), TlsError> {
        self.0.replace(config)
    }

    /// The current settings, for an HTTP client. `None` if only OpenSSL can use them.
    #[cfg(any(feature = "oidc", feature = "msk-iam"))]
    pub(in crate::security) fn to_rustls(&self) -> Option<rustls::ClientConfig> {
        self.0.current().rustls().cloned()
    }
}

opaque_debug!(TlsClient);

impl ChannelBuilder for TlsClient {
    fn transport(&self, peer: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        let name = match peer.host {
            None => peer.address.ip().into(),
            Some(host) => ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| {
                AuthenticationError::new(format!("no certificate can have the host name {host}"))
            })?,
        };
        self.0.current().connect(name)
    }

    fn security_protocol(&self) -> SecurityProtocol {
        SecurityProtocol::Ssl
    }
}
