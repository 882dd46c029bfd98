//! What a client asks of a TLS connection, with its files read. Either library is set up from this.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;

use super::any_name::AnyName;
use super::identity::LoadedIdentity;
use super::roots::Roots;
use super::{TlsError, crypto};

pub(super) struct Policy {
    pub(super) roots: Roots,
    pub(super) identity: Option<LoadedIdentity>,
    pub(super) checks_name: bool,
    pub(super) requires_tls_1_3: bool,
}

impl Policy {
    pub(super) fn for_rustls(&self) -> Result<Arc<rustls::ClientConfig>, TlsError> {
        let verifier = WebPkiServerVerifier::builder_with_provider(self.roots.for_rustls(), crypto()).build();
        let verifier = verifier.map_err(|_| no_roots())?;
        let versions =
            if self.requires_tls_1_3 { &[&rustls::version::TLS13] } else { rustls::DEFAULT_VERSIONS };
        let builder =
            rustls::ClientConfig::builder_with_provider(crypto()).with_protocol_versions(versions)?;
        let builder = match self.checks_name {
            true => builder.with_webpki_verifier(verifier),
            false => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName(verifier))),
        };
        Ok(Arc::new(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.for_rustls()?),
            None => builder.with_no_client_auth(),
        }))
    }
}

pub(super) fn no_roots() -> TlsError {
    let problem = "there are none; install the system's, as in the package ca-certificates, or give your own";
    TlsError::Content { what: "the roots".to_owned(), problem: problem.to_owned() }
}
