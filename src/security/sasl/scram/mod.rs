//! SCRAM (RFC 5802) with no channel binding: what both sides compute.

mod client;
mod server;

use std::io;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256, Sha512};
use zeroize::Zeroizing;

pub use self::client::Scram;
pub use self::server::ScramServer;
use super::hex;
use super::mechanism::opaque_debug;
use crate::security::Secret;

/// Kafka's own limits. The upper one also bounds the time that a server can make the client's helper spend.
pub(crate) const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

pub(super) type Key = Zeroizing<Vec<u8>>;

/// Which of the two SCRAM mechanisms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ScramHash {
    /// SCRAM-SHA-256.
    Sha256,
    /// SCRAM-SHA-512.
    Sha512,
}

impl ScramHash {
    fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Key {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec().into(),
            Self::Sha512 => Sha512::digest(bytes).to_vec().into(),
        }
    }

    pub(super) fn hmac(self, key: &[u8], text: &str) -> Key {
        fn of<M: Mac + KeyInit>(key: &[u8], text: &str) -> Key {
            let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
            mac.chain_update(text).finalize().into_bytes().to_vec().into()
        }
        match self {
            Self::Sha256 => of::<Hmac<Sha256>>(key, text),
            Self::Sha512 => of::<Hmac<Sha512>>(key, text),
        }
    }

    /// The costly step: a millisecond or a few.
    pub(crate) fn salted(self, password: &Secret, salt: &[u8], iterations: u32) -> Key {
        let password = password.expose().as_bytes();
        match self {
            Self::Sha256 => {
                pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, salt, iterations).to_vec().into()
            }
            Self::Sha512 => {
                pbkdf2::pbkdf2_hmac_array::<Sha512, 64>(password, salt, iterations).to_vec().into()
            }
        }
    }
}

/// What a server keeps in place of a password.
#[derive(Clone)]
#[non_exhaustive]
pub struct ScramCredential {
    /// The salt.
    pub salt: Vec<u8>,
    /// How often the password was hashed. Clients take 4,096 to 16,384.
    pub iterations: u32,
    stored_key: Key,
    server_key: Key,
}

impl ScramCredential {
    /// Derives one with a fresh salt and 4,096 iterations.
    ///
    /// # Errors
    /// If the system has no random numbers.
    pub fn new(hash: ScramHash, password: &Secret) -> io::Result<Self> {
        let salt = nonce()?.into_bytes();
        let iterations = *ITERATIONS.start();
        Ok(Self::from_salted_password(hash, &hash.salted(password, &salt, iterations), salt, iterations))
    }

    /// From the form in which Kafka's admin API carries one.
    pub fn from_salted_password(hash: ScramHash, salted: &[u8], salt: Vec<u8>, iterations: u32) -> Self {
        let stored_key = hash.digest(&hash.hmac(salted, "Client Key"));
        Self { salt, iterations, stored_key, server_key: hash.hmac(salted, "Server Key") }
    }

    /// From what [`keys`](Self::keys) gave.
    pub fn from_keys((stored_key, server_key): (&[u8], &[u8]), salt: Vec<u8>, iterations: u32) -> Self {
        Self {
            salt,
            iterations,
            stored_key: stored_key.to_vec().into(),
            server_key: server_key.to_vec().into(),
        }
    }

    /// The stored key and the server key, to keep with the salt and the iterations.
    pub fn keys(&self) -> (&[u8], &[u8]) {
        (&self.stored_key, &self.server_key)
    }

    /// Turns the client's key into its proof for one exchange, and the proof back into the key.
    fn mask(&self, hash: ScramHash, transcript: &str, bytes: &[u8]) -> Key {
        Vec::from_iter(
            hash.hmac(&self.stored_key, transcript).iter().zip(bytes).map(|(one, other)| one ^ other),
        )
        .into()
    }

    fn final_message(&self, hash: ScramHash, transcript: &str) -> String {
        format!("v={}", BASE64.encode(hash.hmac(&self.server_key, transcript)))
    }
}

opaque_debug!(ScramCredential, Scram, ScramServer);

/// Letters and digits only, which is all that some clients take.
pub(crate) fn nonce() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no random numbers: {error}")))?;
    Ok(hex(&bytes))
}

fn escape_name(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(super) fn unescape_name(escaped: &str) -> Option<String> {
    let name = escaped.replace("=2C", ",").replace("=3D", "=");
    Some(name).filter(|name| !name.is_empty() && escape_name(name) == escaped)
}

/// The values of a message that starts with these attributes. Extensions may follow them.
fn attributes<'a, const N: usize>(message: &'a str, names: [&str; N]) -> Option<[&'a str; N]> {
    let values =
        message.split(',').zip(names).map(|(field, name)| field.strip_prefix(name)?.strip_prefix('='));
    values.collect::<Option<Vec<_>>>()?.try_into().ok()
}
