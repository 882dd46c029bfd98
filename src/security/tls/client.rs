use std::io;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error as Failure, RootCertStore, SignatureScheme};

use super::renewal::{Renewing, Settings};
use super::transport::TlsTransport;
use super::{Pem, TlsError, TlsIdentity, crypto};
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
    roots: Vec<Pem>,
    system_roots: Option<bool>,
    identity: Option<TlsIdentity>,
    takes_any_name: bool,
}

impl TlsClientConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds authorities to trust, in place of the system's. Java's `ssl.truststore.location`.
    pub fn roots(mut self, roots: Pem) -> Self {
        self.roots.push(roots);
        self
    }

    /// Whether the system's roots are trusted. By default they are if no others are given.
    pub fn system_roots(self, trust: bool) -> Self {
        Self { system_roots: Some(trust), ..self }
    }

    /// The certificate to show to a broker that asks for one. Java's `ssl.keystore.location`.
    pub fn identity(self, identity: TlsIdentity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// Whether a broker's certificate must have the name that the broker is reached by. On by default. Without it,
    /// whoever has any certificate from the roots can pose as a broker. Java's `ssl.endpoint.identification.algorithm`.
    pub fn check_host_name(self, check: bool) -> Self {
        Self { takes_any_name: !check, ..self }
    }

    /// Reads and checks the certificates and the key.
    pub fn build(self) -> Result<TlsClient, TlsError> {
        Ok(TlsClient(Arc::new(Renewing::new(self)?)))
    }
}

impl Settings for TlsClientConfig {
    type Built = rustls::ClientConfig;

    fn sources(&self) -> impl Iterator<Item = &Pem> {
        self.roots.iter().chain(self.identity.iter().flat_map(TlsIdentity::sources))
    }

    fn load(&self) -> Result<Self::Built, TlsError> {
        let mut roots = RootCertStore::empty();
        self.roots.iter().try_for_each(|source| source.add_as_roots(&mut roots))?;
        if self.system_roots.unwrap_or(self.roots.is_empty()) {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), crypto()).build().map_err(|_| {
            let problem = "there are none; install the system's, as in the package ca-certificates, or give your own";
            TlsError::Content { what: "the roots".to_owned(), problem: problem.to_owned() }
        })?;
        let builder =
            rustls::ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let builder = match self.takes_any_name {
            true => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName(verifier))),
            false => builder.with_webpki_verifier(verifier),
        };
        Ok(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.load()?),
            None => builder.with_no_client_auth(),
        })
    }
}

/// A client's TLS, ready for use. Clones share it, so one can serve many clients.
#[derive(Clone)]
pub struct TlsClient(Arc<Renewing<TlsClientConfig>>);

impl TlsClient {
    /// Uses a rustls configuration as it is.
    pub fn from_rustls(config: Arc<rustls::ClientConfig>) -> Self {
        Self(Arc::new(Renewing::fixed(config)))
    }

    /// Changes the settings for new connections, unless they are unusable. Files are renewed without this.
    pub fn renew(&self, config: TlsClientConfig) -> Result<(), TlsError> {
        self.0.replace(config)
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
        let connection = rustls::ClientConnection::new(self.0.current(), name).map_err(io::Error::other)?;
        Ok(Box::new(TlsTransport::new(connection.into())))
    }

    fn security_protocol(&self) -> SecurityProtocol {
        SecurityProtocol::Ssl
    }
}

/// Makes every check but that of the name, which comes last.
#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Failure> {
        match self.0.verify_server_cert(own, others, name, ocsp, now) {
            Err(Failure::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            other => other,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Failure> {
        self.0.verify_tls12_signature(message, signer, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Failure> {
        self.0.verify_tls13_signature(message, signer, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
