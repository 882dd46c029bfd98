//! What went wrong, and what to do about it.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Bad, Error as Failure};
use thiserror::Error;

/// TLS settings that cannot be used.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum TlsError {
    /// A file cannot be read.
    #[error("cannot read {what}: {error}")]
    #[non_exhaustive]
    Read {
        /// Which file.
        what: String,
        /// Why.
        error: io::Error,
    },
    /// Certificates or a key are not what is wanted.
    #[error("cannot use {what}: {problem}")]
    #[non_exhaustive]
    Content {
        /// Where they came from.
        what: String,
        /// What is wrong, and the remedy.
        problem: String,
    },
    /// rustls refused the settings.
    #[error("cannot set up TLS: {0}")]
    Rustls(Failure),
}

impl From<Failure> for TlsError {
    fn from(error: Failure) -> Self {
        Self::Rustls(error)
    }
}

/// The remedy for whatever only OpenSSL can do.
pub(super) const OPENSSL_WOULD: &str = "; a client can use OpenSSL in its place, by kloop's feature openssl";

/// Whether a handshake may have failed only because rustls takes fewer forms of certificate than Java and librdkafka do.
pub(super) fn may_be_beyond_rustls(failure: &Failure) -> bool {
    match failure {
        Failure::InvalidCertificate(
            Bad::Expired | Bad::ExpiredContext { .. } | Bad::NotValidYet | Bad::NotValidYetContext { .. },
        ) => false,
        // A broker with a P-521 key finds no signature scheme in common.
        Failure::InvalidCertificate(_) | Failure::AlertReceived(Alert::HandshakeFailure) => true,
        _ => false,
    }
}

/// What to change after a handshake has failed like this.
pub(super) fn remedy(failure: &Failure) -> &'static str {
    match failure {
        Failure::InvalidCertificate(Bad::UnknownIssuer | Bad::BadSignature) => {
            "; the peer's certificate is from an unknown authority, so add that authority to the roots"
        }
        Failure::InvalidCertificate(Bad::NotValidForName | Bad::NotValidForNameContext { .. }) => {
            "; connect by a name that the certificate has as a subject alternative name, or add this one to it"
        }
        Failure::InvalidCertificate(Bad::Expired | Bad::ExpiredContext { .. }) => {
            "; renew the peer's certificate, or check this machine's clock"
        }
        Failure::InvalidCertificate(Bad::NotValidYet | Bad::NotValidYetContext { .. }) => {
            "; check this machine's clock"
        }
        Failure::InvalidCertificate(_) => {
            "; rustls needs an X.509 v3 certificate for this purpose, signed by an authority and not itself one"
        }
        Failure::NoCertificatesPresented => "; the client needs a certificate",
        Failure::AlertReceived(Alert::CertificateExpired) => "; renew our certificate",
        Failure::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate
            | Alert::DecryptError
            | Alert::AccessDenied,
        ) => "; the peer wants a valid certificate from an authority that it trusts, so check our identity",
        Failure::AlertReceived(Alert::HandshakeFailure | Alert::ProtocolVersion)
        | Failure::PeerIncompatible(_) => {
            "; the peer may want a certificate as our identity, or may lack TLS 1.2 and 1.3 with a modern cipher"
        }
        // In TLS 1.3, the alert with which Kafka 2.8 refuses a client cannot be decrypted.
        Failure::DecryptError => {
            "; an older broker refuses a client's certificate this way, so check our identity"
        }
        Failure::InvalidMessage(_) => {
            "; the peer does not seem to speak TLS, so check the port and the security protocol"
        }
        _ => "",
    }
}
