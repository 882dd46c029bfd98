//! Java's own format. The crate `jks` does its cryptography.
//!
//! That crate allocates whatever a length in the file says, and indexes a key's envelope unchecked, so the framing is read here.

use bytes::Buf;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_cert::der::Decode;
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier, OctetStringRef};
use zeroize::Zeroizing;

use super::entries::{Entries, KeyEntry};

const DIGEST_SIZE: usize = 20;
const KEY_PROTECTOR: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.17.1.1");
const DAMAGED: &str = "the Java keystore is damaged or cut short; copy it again as a binary file";

pub(super) fn open(
    content: &[u8],
    password: Option<&str>,
    key_password: &str,
) -> Result<Entries, &'static str> {
    let mut reader = Reader { rest: content, version: 0 };
    let entries = reader.entries(key_password).ok_or(DAMAGED)?;
    let signed = &content[..content.len() - reader.rest.len()];
    let mut digest = reader.take(DIGEST_SIZE).ok_or(DAMAGED)?;
    if let Some(password) = password {
        let mut decoder = jks::decoder::Decoder::new(&mut digest);
        decoder.update_digest(&in_utf_16(password));
        decoder.update_digest(jks::common::WHITENER_MESSAGE);
        decoder.update_digest(signed);
        decoder.verify_digest().map_err(|_| "the store's password is wrong, or the file is damaged")?;
    }
    Ok(entries)
}

fn in_utf_16(password: &str) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(password.encode_utf16().flat_map(u16::to_be_bytes).collect())
}

fn unlock(envelope: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, &'static str> {
    if !is_sound(envelope).unwrap_or(false) {
        return Err(DAMAGED);
    }
    let key = jks::keyprotector::decrypt(envelope, &in_utf_16(password), <[u8]>::to_vec);
    let key = key.map_err(
        |_| "the key's password is wrong; it is key_password or ssl.key.password, or else the store's",
    )?;
    Ok(PrivateKeyDer::Pkcs8(key.into()))
}

/// An envelope is the algorithm and then the encrypted key.
fn is_sound(envelope: &[u8]) -> Option<bool> {
    let [algorithm, key] = Vec::<AnyRef<'_>>::from_der(envelope).ok()?.try_into().ok()?;
    key.decode_as::<&OctetStringRef>().ok()?;
    let algorithm: Vec<AnyRef<'_>> = algorithm.decode_as().ok()?;
    Some(algorithm.first()?.decode_as::<ObjectIdentifier>().ok()? == KEY_PROTECTOR)
}

/// Each method gives `None` if the bytes do not fit. Every entry takes some bytes, so the file's size limits the loops.
struct Reader<'a> {
    rest: &'a [u8],
    version: u32,
}

impl<'a> Reader<'a> {
    fn entries(&mut self, key_password: &str) -> Option<Entries> {
        let _magic = self.number()?;
        self.version = self.number()?;
        let mut entries = Entries::default();
        for _ in 0..self.number()? {
            let kind = self.number()?;
            let _alias = self.text()?;
            let _created_at = self.take(8)?;
            match kind {
                jks::common::PRIVATE_KEY_TAG => {
                    let key = unlock(self.bytes()?, key_password);
                    let chain = (0..self.number()?).map(|_| self.certificate()).collect::<Option<_>>()?;
                    entries.keys.push(KeyEntry { key, chain });
                }
                jks::common::TRUSTED_CERT_TAG => entries.trusted.push(self.certificate()?),
                _ => return None,
            }
        }
        Some(entries)
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        if self.version > 1 {
            let _kind = self.text()?;
        }
        Some(self.bytes()?.to_vec().into())
    }

    fn number(&mut self) -> Option<u32> {
        self.rest.try_get_u32().ok()
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let len = self.rest.try_get_u16().ok()?;
        self.take(len.into())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?;
        self.take(len.try_into().ok()?)
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..len)
    }
}
