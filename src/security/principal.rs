//! Turns what a client has proved into the name that handlers see.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::{AuthenticationContext, AuthenticationError};
use crate::network::{AuthenticationStep, Authenticator};

/// All that a client has proved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientIdentity<'a> {
    /// Its address.
    pub address: SocketAddr,
    /// The SASL mechanism that it used.
    pub mechanism: Option<&'a str>,
    /// Who that mechanism found it to be.
    pub sasl_name: Option<&'a str>,
    /// Its verified certificate, in DER.
    pub certificate: Option<&'a [u8]>,
    /// That certificate's subject, such as `CN=billing,O=Example`.
    pub subject: Option<String>,
}

pub(super) type Mapper =
    Arc<dyn Fn(&ClientIdentity<'_>) -> Result<String, AuthenticationError> + Send + Sync>;

/// One connection's naming. On a listener with no SASL, it is the whole authenticator.
pub(super) struct Naming {
    pub(super) mapper: Option<Mapper>,
    pub(super) address: SocketAddr,
    pub(super) principal: Option<String>,
}

impl Naming {
    /// `sasl` is the mechanism and the name that it gave.
    pub(super) fn name(
        &self,
        sasl: Option<(&str, &str)>,
        context: &AuthenticationContext<'_>,
    ) -> Result<Option<String>, AuthenticationError> {
        let (mechanism, sasl_name) = sasl.unzip();
        let certificate = context.peer_certificate;
        #[cfg(feature = "tls")]
        let subject = certificate.and_then(super::tls::subject_of);
        #[cfg(not(feature = "tls"))]
        let subject = None;
        let identity = ClientIdentity { address: self.address, mechanism, sasl_name, certificate, subject };
        match &self.mapper {
            Some(mapper) => mapper(&identity).map(Some),
            None if sasl_name.is_none() && certificate.is_some() && identity.subject.is_none() => {
                Err(AuthenticationError::new("the certificate's subject cannot be read"))
            }
            None => Ok(sasl_name.map(str::to_owned).or(identity.subject)),
        }
    }
}

impl Authenticator for Naming {
    fn step(
        &mut self,
        _: Option<Bytes>,
        context: &AuthenticationContext<'_>,
    ) -> io::Result<AuthenticationStep> {
        self.principal = self.name(None, context)?;
        Ok(AuthenticationStep::Done(None))
    }

    fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }
}
