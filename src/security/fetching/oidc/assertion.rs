//! The JWT that a client shows to a token endpoint. rustls's own cryptography signs it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::SignatureScheme;
use serde_json::{Map, Value};
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;

use crate::common::read_text;
use crate::security::fetching::refresher::FetchError;
use crate::security::tls::crypto;
use crate::security::{Keystore, Secret};

/// A JWT that proves who the client is. Its files are read for each request, so that renewed ones take effect.
#[derive(Clone, Debug)]
#[must_use]
pub struct Assertion {
    origin: Origin,
    key_password: Option<Secret>,
    template: Option<PathBuf>,
    claims: Map<String, Value>,
    lifetime: Duration,
    backdating: Duration,
    has_unique_id: bool,
}

#[derive(Clone, Debug)]
enum Origin {
    Fixed(Secret),
    File(PathBuf),
    Signed(Keystore, AssertionAlgorithm),
}

/// How an [`Assertion`] is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AssertionAlgorithm {
    /// With an RSA key.
    Rs256,
    /// With a P-256 key.
    Es256,
}

impl Assertion {
    /// One that another program writes, such as Kubernetes. It is sent as it is, so no other setting applies.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::of(Origin::File(path.into()))
    }

    /// One that is sent as it is, so no other setting applies.
    pub fn fixed(jwt: impl Into<Secret>) -> Self {
        Self::of(Origin::Fixed(jwt.into()))
    }

    /// One that is made for each request, and signed with the key in a [`Pem`](crate::security::Pem) or a [`Keystore`].
    pub fn signed(key: impl Into<Keystore>, algorithm: AssertionAlgorithm) -> Self {
        Self::of(Origin::Signed(key.into(), algorithm))
    }

    fn of(origin: Origin) -> Self {
        Self {
            origin,
            key_password: None,
            template: None,
            claims: Map::new(),
            lifetime: Duration::from_secs(300),
            backdating: Duration::from_secs(60),
            has_unique_id: false,
        }
    }

    /// The password of an encrypted key.
    pub fn key_password(self, password: impl Into<Secret>) -> Self {
        Self { key_password: Some(password.into()), ..self }
    }

    /// Sets a claim, such as `iss`, `sub` or `aud`. It outranks the template's.
    pub fn claim(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.claims.insert(name.into(), value.into().into());
        self
    }

    /// A JSON file whose objects `header` and `payload` have more fields, such as the key's `kid`.
    pub fn template(self, path: impl Into<PathBuf>) -> Self {
        Self { template: Some(path.into()), ..self }
    }

    /// How long after its making it expires. By default it is 5 minutes.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// How long before its making it is valid, for clocks that differ. By default it is a minute.
    pub fn backdating(self, backdating: Duration) -> Self {
        Self { backdating, ..self }
    }

    /// Whether it has a random `jti`. Off by default.
    pub fn unique_id(self, has_unique_id: bool) -> Self {
        Self { has_unique_id, ..self }
    }

    pub(super) fn make(&self) -> Result<Secret, FetchError> {
        match &self.origin {
            Origin::Fixed(jwt) => Ok(jwt.clone()),
            Origin::File(path) => read_secret(path, "assertion"),
            Origin::Signed(key, algorithm) => self.sign(key, *algorithm).map_err(|problem| {
                FetchError::Refused(format!("cannot make the assertion for the token endpoint: {problem}"))
            }),
        }
    }

    fn sign(&self, key: &Keystore, algorithm: AssertionAlgorithm) -> Result<Secret, String> {
        let (name, scheme, kind_of_key) = match algorithm {
            AssertionAlgorithm::Rs256 => {
                ("RS256", SignatureScheme::RSA_PKCS1_SHA256, "an RSA key of 2048 bits or more")
            }
            AssertionAlgorithm::Es256 => ("ES256", SignatureScheme::ECDSA_NISTP256_SHA256, "a P-256 key"),
        };
        let [mut header, claims] = self.read_template()?;
        header.insert("alg".to_owned(), name.into());
        header.entry("typ").or_insert("JWT".into());
        let parts = [header, self.complete(claims)?]
            .map(|part| URL_SAFE_NO_PAD.encode(Value::from(part).to_string()));
        let message = parts.join(".");

        let key = key.private_key(self.key_password.as_ref()).map_err(|error| error.to_string())?;
        let signer =
            crypto().key_provider.load_private_key(key).ok().and_then(|key| key.choose_scheme(&[scheme]));
        let signer = signer.ok_or_else(|| format!("{name} needs {kind_of_key}"))?;
        let signature = signer.sign(message.as_bytes()).map_err(|error| error.to_string())?;
        let signature = match algorithm {
            AssertionAlgorithm::Rs256 => signature,
            AssertionAlgorithm::Es256 => side_by_side(&signature).ok_or("the signature is malformed")?,
        };
        Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)).into())
    }

    /// The header and the claims.
    fn read_template(&self) -> Result<[Map<String, Value>; 2], String> {
        let Some(path) = &self.template else { return Ok(Default::default()) };
        let text = read_text(path).map_err(|error| format!("cannot read the template {path:?}: {error}"))?;
        let template: Value = serde_json::from_str(&text)
            .map_err(|error| format!("the template {path:?} is not JSON: {error}"))?;
        Ok(["header", "payload"].map(|part| template[part].as_object().cloned().unwrap_or_default()))
    }

    fn complete(&self, mut claims: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        claims.extend(self.claims.clone());
        claims.insert("iat".to_owned(), now.as_secs().into());
        claims.insert("nbf".to_owned(), now.saturating_sub(self.backdating).as_secs().into());
        claims.insert("exp".to_owned(), now.saturating_add(self.lifetime).as_secs().into());
        if self.has_unique_id {
            let mut id = [0; 16];
            getrandom::fill(&mut id).map_err(|error| error.to_string())?;
            claims.insert("jti".to_owned(), URL_SAFE_NO_PAD.encode(id).into());
        }
        Ok(claims)
    }
}

/// TLS has an ECDSA signature's two numbers in DER, and a JWT has them in 32 bytes each.
fn side_by_side(signature: &[u8]) -> Option<Vec<u8>> {
    let mut joined = Vec::new();
    for number in Vec::<UintRef<'_>>::from_der(signature).ok()? {
        joined.extend(std::iter::repeat_n(0, 32usize.checked_sub(number.as_bytes().len())?));
        joined.extend(number.as_bytes());
    }
    Some(joined)
}

/// The program that keeps such a file may be in the middle of replacing it, so a failure is not final.
pub(super) fn read_secret(path: &Path, what: &str) -> Result<Secret, FetchError> {
    let problem = match read_text(path).map(Secret::from) {
        Ok(text) if text.expose().trim().is_empty() => "it is empty".to_owned(),
        Ok(text) => return Ok(text.expose().trim().into()),
        Err(error) => error.to_string(),
    };
    Err(FetchError::Unavailable(format!("cannot read the {what} in {path:?}: {problem}")))
}
