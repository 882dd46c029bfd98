//! The certificates that vouch for a peer.

use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

use super::pem::Purpose;
use super::{Keystore, TlsError};

#[derive(Default)]
pub(super) struct Roots(pub(super) Vec<CertificateDer<'static>>);

impl Roots {
    /// A bundle may hold some that are too old to parse. Those are passed over.
    pub(super) fn add(&mut self, store: &Keystore, purpose: Purpose) -> Result<(), TlsError> {
        let added = Self(store.roots(purpose)?);
        if added.for_rustls().is_empty() {
            return Err(store.source.unusable("none of its certificates can be parsed"));
        }
        self.0.extend(added.0);
        Ok(())
    }

    pub(super) fn add_the_systems(&mut self) {
        self.0.extend(rustls_native_certs::load_native_certs().certs);
    }

    pub(super) fn for_rustls(&self) -> Arc<RootCertStore> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(self.0.iter().cloned());
        Arc::new(store)
    }
}
