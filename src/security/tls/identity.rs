use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{Error as Failure, InconsistentKeys};
use x509_cert::der::{Decode, Encode};

use super::error::OPENSSL_WOULD;
use super::source::Source;
use super::{Keystore, Pem, TlsError, crypto};
use crate::security::Secret;

/// Our own certificate, with any intermediate ones after it, and its private key.
#[derive(Clone, Debug)]
#[must_use]
pub struct TlsIdentity {
    chain: Keystore,
    key: Keystore,
    password: Option<Secret>,
}

impl TlsIdentity {
    /// The two may be the same. The key is RSA, ECDSA or Ed25519, in PKCS#8, PKCS#1 or SEC1.
    pub fn new(chain: Pem, key: Pem) -> Self {
        Self::from_stores(chain.into(), key.into())
    }

    /// The first private key in a keystore, with its certificates. Java's `ssl.keystore.location`.
    #[doc(alias = "ssl.keystore.location")]
    pub fn from_keystore(keystore: Keystore) -> Self {
        Self::from_stores(keystore.clone(), keystore)
    }

    pub(crate) fn from_stores(chain: Keystore, key: Keystore) -> Self {
        Self { chain, key, password: None }
    }

    /// The password of an encrypted key, if it is not its keystore's. Java's `ssl.key.password`.
    #[doc(alias = "ssl.key.password")]
    pub fn key_password(self, password: impl Into<Secret>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    pub(super) fn sources(&self) -> [&Source; 2] {
        [&self.chain.source, &self.key.source]
    }

    pub(super) fn load(&self) -> Result<LoadedIdentity, TlsError> {
        Ok(LoadedIdentity {
            chain: self.chain.chain(self.password.as_ref())?,
            key: self.key.private_key(self.password.as_ref())?,
            chain_source: self.chain.source.clone(),
            key_source: self.key.source.clone(),
        })
    }
}

pub(super) struct LoadedIdentity {
    /// It is never empty.
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) key: PrivateKeyDer<'static>,
    chain_source: Source,
    key_source: Source,
}

impl LoadedIdentity {
    pub(super) fn for_rustls(&self) -> Result<Arc<SingleCertAndKey>, TlsError> {
        let key = self.key_with_public_half().unwrap_or_else(|| self.key.clone_key());
        match CertifiedKey::from_der(self.chain.clone(), key, &crypto()) {
            Ok(certified) => Ok(Arc::new(certified.into())),
            Err(Failure::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(self.mismatch()),
            Err(Failure::InvalidCertificate(error)) => {
                Err(self.chain_source.unusable(format_args!("rustls needs X.509 v3 ({error}){OPENSSL_WOULD}")))
            }
            Err(error) => Err(self.unusable_key(format_args!(
                "rustls needs the certificate's own key, as RSA of 2048 bits or more, P-256, P-384 or Ed25519 ({error}){OPENSSL_WOULD}"
            ))),
        }
    }

    pub(super) fn mismatch(&self) -> TlsError {
        self.unusable_key(format_args!(
            "the key does not match the first certificate in {:?}; give the key that it was issued for, and put it before its authorities",
            self.chain_source
        ))
    }

    pub(super) fn unusable_key(&self, problem: impl std::fmt::Display) -> TlsError {
        self.key_source.unusable(problem)
    }

    /// Java writes an elliptic-curve key without its public half, which ring needs and then checks. The certificate has it.
    fn key_with_public_half(&self) -> Option<PrivateKeyDer<'static>> {
        let wrapped = pkcs8::PrivateKeyInfoRef::from_der(self.key.secret_der()).ok()?;
        let mut key = sec1::EcPrivateKey::from_der(wrapped.private_key.as_bytes()).ok()?;
        if key.public_key.is_some() {
            return None;
        }
        let certificate = x509_cert::Certificate::from_der(self.chain.first()?).ok()?;
        key.public_key =
            certificate.tbs_certificate().subject_public_key_info().subject_public_key.as_bytes();
        Some(PrivateKeyDer::Sec1(key.to_der().ok()?.into()))
    }
}
