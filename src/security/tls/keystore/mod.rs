//! A store of certificates and keys, in any of the three formats that Java reads.

mod entries;
#[cfg(feature = "keystore")]
mod jks;
#[cfg(feature = "keystore")]
mod pkcs12;

use std::path::PathBuf;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use self::entries::Entries;
#[cfg(feature = "keystore")]
use self::{jks::open as open_jks, pkcs12::open as open_pkcs12};
use super::TlsError;
use super::pem::{Pem, Purpose, Sections};
use super::source::Source;
use crate::security::Secret;

type Certificates = Vec<CertificateDer<'static>>;

/// A keystore or a truststore: PKCS#12, JKS or PEM, which is told by its content. The first two need the feature `keystore`.
///
/// ```no_run
/// use kloop::security::{Keystore, TlsClientConfig, TlsIdentity};
///
/// let tls = TlsClientConfig::new()
///     .truststore(Keystore::file("truststore.jks"))
///     .identity(TlsIdentity::from_keystore(Keystore::file("client.p12").password("secret")))
///     .build()?;
/// # Ok::<(), kloop::security::TlsError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Keystore {
    pub(super) source: Source,
    password: Option<Secret>,
}

impl Keystore {
    /// A file. It is read again for each new connection, so that a renewed one takes effect.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Pem::file(path).into()
    }

    /// The content itself.
    pub fn bytes(content: impl Into<Vec<u8>>) -> Self {
        Pem::text(content).into()
    }

    /// The store's password. As in Java, a JKS store that is given none is read without the check of its integrity.
    pub fn password(self, password: impl Into<Secret>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    pub(super) fn roots(&self, purpose: Purpose) -> Result<Certificates, TlsError> {
        let roots = match self.open(None)? {
            Opened::Pem(sections) => sections.roots(purpose),
            Opened::Entries(entries) => entries.roots(),
        };
        roots.map_err(|problem| self.source.unusable(problem))
    }

    /// The certificate of the first key, and then its authorities.
    pub(super) fn chain(&self, key_password: Option<&Secret>) -> Result<Certificates, TlsError> {
        let chain = match self.open(key_password)? {
            Opened::Pem(sections) => sections.chain(),
            Opened::Entries(entries) => entries.first_key().map(|entry| entry.chain),
        };
        chain.map_err(|problem| self.source.unusable(problem))
    }

    /// The first key. With no password of its own it has the store's.
    pub(in crate::security) fn private_key(
        &self,
        key_password: Option<&Secret>,
    ) -> Result<PrivateKeyDer<'static>, TlsError> {
        let key = match self.open(key_password)? {
            Opened::Pem(sections) => sections.private_key(key_password.or(self.password.as_ref())),
            Opened::Entries(entries) => entries.first_key().and_then(|entry| entry.key),
        };
        key.map_err(|problem| self.source.unusable(problem))
    }

    fn open(&self, key_password: Option<&Secret>) -> Result<Opened, TlsError> {
        let content = self.source.read()?;
        let store_password = self.password.as_ref().map(Secret::expose);
        let key_password = key_password.map(Secret::expose).or(store_password).unwrap_or_default();
        let opened = match content[..] {
            [0xfe, 0xed, 0xfe, 0xed, ..] => {
                open_jks(&content, store_password, key_password).map(Opened::Entries)
            }
            [0xce, 0xce, 0xce, 0xce, ..] => {
                Err("it is a JCEKS keystore; convert it with `keytool -importkeystore -deststoretype PKCS12`")
            }
            // A sequence, with any form of length, that begins with the version 3.
            [0x30, 0..=0x80, 2, 1, 3, ..]
            | [0x30, 0x81, _, 2, 1, 3, ..]
            | [0x30, 0x82, _, _, 2, 1, 3, ..]
            | [0x30, 0x83, _, _, _, 2, 1, 3, ..] => {
                open_pkcs12(&content, store_password, key_password).map(Opened::Entries)
            }
            _ => Sections::parse(&content).map(Opened::Pem),
        };
        opened.map_err(|problem| self.source.unusable(problem))
    }
}

impl From<Pem> for Keystore {
    fn from(pem: Pem) -> Self {
        Self { source: pem.0, password: None }
    }
}

enum Opened {
    Pem(Sections),
    Entries(Entries),
}

#[cfg(not(feature = "keystore"))]
fn open_jks(_: &[u8], _: Option<&str>, _: &str) -> Result<Entries, &'static str> {
    Err("it is a Java keystore; turn on kloop's feature keystore")
}

#[cfg(not(feature = "keystore"))]
fn open_pkcs12(_: &[u8], _: Option<&str>, _: &str) -> Result<Entries, &'static str> {
    Err("it is a PKCS#12 keystore; turn on kloop's feature keystore")
}
