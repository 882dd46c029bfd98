//! What a PKCS#12 or JKS store holds.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Default)]
pub(super) struct Entries {
    pub(super) trusted: Vec<CertificateDer<'static>>,
    pub(super) keys: Vec<KeyEntry>,
}

pub(super) struct KeyEntry {
    /// Or why it stays locked, which does not matter to a truststore.
    pub(super) key: Result<PrivateKeyDer<'static>, &'static str>,
    pub(super) chain: Vec<CertificateDer<'static>>,
}

impl Entries {
    /// As in Java, a key's own certificate is trusted, and the authorities after it are not.
    pub(super) fn roots(self) -> Result<Vec<CertificateDer<'static>>, &'static str> {
        let mut roots = self.trusted;
        roots.extend(self.keys.into_iter().filter_map(|entry| entry.chain.into_iter().next()));
        if roots.is_empty() {
            Err("it has no certificate; add one with `keytool -importcert`")
        } else {
            Ok(roots)
        }
    }

    pub(super) fn first_key(self) -> Result<KeyEntry, &'static str> {
        let first = self.keys.into_iter().find(|entry| !entry.chain.is_empty());
        first.ok_or("it has no private key with a certificate, so it may be a truststore")
    }
}
