//! TLS by rustls, and by OpenSSL for what rustls cannot do.

mod any_name;
mod client;
mod connector;
mod error;
mod identity;
mod keystore;
#[cfg(feature = "openssl")]
mod openssl;
mod pem;
mod policy;
mod renewal;
mod roots;
mod server;
mod source;
mod transport;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use x509_cert::der::Decode;

pub use self::client::{TlsClient, TlsClientConfig};
pub use self::connector::TlsLibrary;
pub use self::error::TlsError;
pub use self::identity::TlsIdentity;
pub use self::keystore::Keystore;
pub use self::pem::Pem;
pub use self::server::{TlsServer, TlsServerConfig};

/// The one that the program has installed for rustls, or else ring.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler to build")]
pub(super) fn crypto() -> Arc<CryptoProvider> {
    CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

/// In the form of RFC 4514, as Kafka names such a client.
pub(super) fn subject_of(certificate: &[u8]) -> Option<String> {
    Some(x509_cert::Certificate::from_der(certificate).ok()?.tbs_certificate().subject().to_string())
}
