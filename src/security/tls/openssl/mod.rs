//! A client's TLS by the system's OpenSSL, which takes the certificates that librdkafka takes.

mod transport;

use std::io;
use std::sync::OnceLock;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslVerifyMode, SslVersion,
};
use openssl::x509::X509;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use rustls::pki_types::ServerName;

use self::transport::{OpenSslTransport, reasons};
use super::TlsError;
use super::identity::LoadedIdentity;
use super::policy::{Policy, no_roots};
use crate::network::{AuthenticationError, TransportLayer};

/// What rustls offers in TLS 1.2. All of TLS 1.3's are as good.
const CIPHERS: &str = "ECDHE+AESGCM:ECDHE+CHACHA20";
/// It refuses RSA under 2,048 bits and signatures with SHA-1, as rustls does.
const SECURITY_LEVEL: u32 = 2;

pub(super) struct OpenSsl {
    policy: Policy,
    /// It is made on first use, since OpenSSL is slow to parse a system's roots and most clients never need it.
    context: OnceLock<SslContext>,
}

impl OpenSsl {
    pub(super) fn new(policy: Policy) -> Self {
        Self { policy, context: OnceLock::new() }
    }

    pub(super) fn checked(self) -> Result<Self, TlsError> {
        self.context()?;
        Ok(self)
    }

    pub(super) fn connect(&self, name: &ServerName<'_>) -> io::Result<Box<dyn TransportLayer>> {
        let context = self.context().map_err(|error| AuthenticationError::new(error.to_string()))?;
        let mut ssl = Ssl::new(context)?;
        if let ServerName::DnsName(host) = name {
            ssl.set_hostname(host.as_ref().trim_end_matches('.'))?;
        }
        if self.policy.checks_name {
            let check = ssl.param_mut();
            check.set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
            match name {
                ServerName::IpAddress(address) => check.set_ip((*address).into())?,
                host => check.set_host(host.to_str().trim_end_matches('.'))?,
            }
        }
        Ok(Box::new(OpenSslTransport::new(ssl, name.to_str().into_owned())?))
    }

    fn context(&self) -> Result<&SslContext, TlsError> {
        if let Some(context) = self.context.get() {
            return Ok(context);
        }
        if self.policy.roots.0.is_empty() {
            return Err(no_roots());
        }
        let mut builder = verifying(&self.policy)
            .map_err(|error| TlsError::Content { what: "OpenSSL".to_owned(), problem: reasons(&error) })?;
        if let Some(identity) = &self.policy.identity {
            present(identity, &mut builder)?;
        }
        Ok(self.context.get_or_init(|| builder.build()))
    }
}

fn verifying(policy: &Policy) -> Result<SslContextBuilder, ErrorStack> {
    let mut builder = SslContext::builder(SslMethod::tls_client())?;
    builder.set_verify(SslVerifyMode::PEER);
    builder.set_security_level(SECURITY_LEVEL);
    builder.set_cipher_list(CIPHERS)?;
    let oldest = if policy.requires_tls_1_3 { SslVersion::TLS1_3 } else { SslVersion::TLS1_2 };
    builder.set_min_proto_version(Some(oldest))?;
    builder.set_options(SslOptions::NO_COMPRESSION | SslOptions::NO_RENEGOTIATION);
    builder.set_mode(SslMode::RELEASE_BUFFERS);
    // As in Java, any certificate among the roots ends a chain, though it did not sign itself.
    builder.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    for root in policy.roots.0.iter().filter_map(|root| X509::from_der(root).ok()) {
        builder.cert_store_mut().add_cert(root)?;
    }
    Ok(builder)
}

fn present(identity: &LoadedIdentity, builder: &mut SslContextBuilder) -> Result<(), TlsError> {
    let refused = |error: ErrorStack| {
        identity.unusable_key(format_args!("OpenSSL refuses the key or its certificate: {}", reasons(&error)))
    };
    let key = PKey::private_key_from_der(identity.key.secret_der()).map_err(refused)?;
    let own = X509::from_der(&identity.chain[0]).map_err(refused)?;
    if !own.public_key().map_err(refused)?.public_eq(&key) {
        return Err(identity.mismatch());
    }
    builder.set_certificate(&own).map_err(refused)?;
    builder.set_private_key(&key).map_err(refused)?;
    for authority in &identity.chain[1..] {
        builder.add_extra_chain_cert(X509::from_der(authority).map_err(refused)?).map_err(refused)?;
    }
    Ok(())
}
