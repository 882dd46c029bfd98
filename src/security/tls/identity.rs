use std::sync::Arc;

use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{Error as Failure, InconsistentKeys};

use super::{Pem, TlsError, crypto};
use crate::security::Secret;

/// Our own certificate, with any intermediate ones after it, and its private key.
#[derive(Clone, Debug)]
#[must_use]
pub struct TlsIdentity {
    chain: Pem,
    key: Pem,
    password: Option<Secret>,
}

impl TlsIdentity {
    /// The two may be the same. The key is RSA, ECDSA or Ed25519, in PKCS#8, PKCS#1 or SEC1.
    pub fn new(chain: Pem, key: Pem) -> Self {
        Self { chain, key, password: None }
    }

    /// The password of an encrypted PKCS#8 key. Java's `ssl.key.password`.
    pub fn key_password(self, password: impl Into<Secret>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    pub(super) fn sources(&self) -> [&Pem; 2] {
        [&self.chain, &self.key]
    }

    pub(super) fn load(&self) -> Result<Arc<SingleCertAndKey>, TlsError> {
        let chain = self.chain.certificates()?;
        let key = self.key.private_key(self.password.as_ref())?;
        match CertifiedKey::from_der(chain, key, &crypto()) {
            Ok(certified) => Ok(Arc::new(certified.into())),
            Err(Failure::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(self.key.unusable(format_args!(
                "the key does not match the first certificate in {:?}; give the key that it was issued for, and put it before its authorities",
                self.chain
            ))),
            Err(Failure::InvalidCertificate(error)) => Err(self.chain.unusable(format_args!("it must be X.509 v3 ({error})"))),
            Err(error) => Err(self.key.unusable(format_args!("the key must be RSA of 2048 bits or more, P-256, P-384 or Ed25519 ({error})"))),
        }
    }
}
