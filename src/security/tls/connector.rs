//! Picks the library for each of a client's connections.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;

use super::TlsError;
#[cfg(feature = "openssl")]
use super::openssl::OpenSsl;
use super::policy::Policy;
use super::transport::TlsTransport;
use crate::network::TransportLayer;

/// Which library a client's TLS goes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TlsLibrary {
    /// rustls. With the feature `openssl`, OpenSSL takes over if rustls cannot use our identity or cannot verify a broker.
    #[default]
    Either,
    /// Only rustls.
    Rustls,
    /// Only OpenSSL.
    #[cfg(feature = "openssl")]
    OpenSsl,
}

pub(super) enum Connector {
    Rustls(Arc<rustls::ClientConfig>),
    #[cfg(feature = "openssl")]
    OpenSsl(OpenSsl),
    #[cfg(feature = "openssl")]
    Either {
        rustls: Arc<rustls::ClientConfig>,
        openssl: OpenSsl,
        handover: super::transport::Handover,
    },
}

impl Connector {
    pub(super) fn new(policy: Policy, library: TlsLibrary) -> Result<Self, TlsError> {
        match library {
            #[cfg(feature = "openssl")]
            TlsLibrary::OpenSsl => OpenSsl::new(policy).checked().map(Self::OpenSsl),
            #[cfg(feature = "openssl")]
            TlsLibrary::Either => match policy.for_rustls() {
                Ok(rustls) => {
                    Ok(Self::Either { rustls, openssl: OpenSsl::new(policy), handover: Default::default() })
                }
                Err(_) => Self::new(policy, TlsLibrary::OpenSsl),
            },
            _ => policy.for_rustls().map(Self::Rustls),
        }
    }

    pub(super) fn connect(&self, name: ServerName<'static>) -> io::Result<Box<dyn TransportLayer>> {
        match self {
            Self::Rustls(config) => Ok(Box::new(through_rustls(config, name)?)),
            #[cfg(feature = "openssl")]
            Self::OpenSsl(openssl) => openssl.connect(&name),
            #[cfg(feature = "openssl")]
            Self::Either { openssl, handover, .. } if handover.has_happened() => openssl.connect(&name),
            #[cfg(feature = "openssl")]
            Self::Either { rustls, handover, .. } => {
                Ok(Box::new(through_rustls(rustls, name)?.with_handover(handover.clone())))
            }
        }
    }

    #[cfg(any(feature = "oidc", feature = "msk-iam"))]
    pub(super) fn rustls(&self) -> Option<&rustls::ClientConfig> {
        match self {
            Self::Rustls(config) => Some(config),
            #[cfg(feature = "openssl")]
            Self::OpenSsl(_) => None,
            #[cfg(feature = "openssl")]
            Self::Either { rustls, .. } => Some(rustls),
        }
    }
}

fn through_rustls(config: &Arc<rustls::ClientConfig>, name: ServerName<'static>) -> io::Result<TlsTransport> {
    let connection = rustls::ClientConnection::new(Arc::clone(config), name).map_err(io::Error::other)?;
    Ok(TlsTransport::new(connection.into()))
}
