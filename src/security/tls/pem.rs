//! Certificates and keys in PEM.

use std::fmt;
use std::path::PathBuf;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier};
use x509_cert::der::{self, Decode, Reader, SliceReader, Tag, Tagged};
use zeroize::Zeroizing;

use super::source::Source;
use crate::security::Secret;

const ANY_PURPOSE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.37.0");

/// Certificates, a private key or both, in PEM.
#[derive(Clone)]
pub struct Pem(pub(super) Source);

impl Pem {
    /// A file. It is read again for each new connection, so that a renewed one takes effect.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Source::File(path.into()))
    }

    /// The files in a folder whose names end in `.pem`, `.crt` or `.0`. They too are read for each new connection.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self(Source::Folder(path.into()))
    }

    /// The text itself.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self(Source::Memory(text.into().into()))
    }
}

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whose certificates some roots are to vouch for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Servers,
    Clients,
}

/// The sections of some PEM. Each error is the problem with it, and the remedy.
pub(super) struct Sections(Vec<pem::Pem>);

impl Sections {
    pub(super) fn parse(content: &[u8]) -> Result<Self, &'static str> {
        match (content, pem::parse_many(&*tidy(content))) {
            (_, Ok(sections)) if !sections.is_empty() => Ok(Self(sections)),
            ([0x30, ..], _) => Err(
                "it seems to be DER, and PEM is wanted; convert it with `openssl x509` or `openssl pkey`, and `-inform der`",
            ),
            (_, Ok(_)) => Err(
                "it has no PEM section, from `-----BEGIN` to `-----END`, and is no binary keystore either",
            ),
            // The parser's own message may quote a key.
            (_, Err(_)) => Err("a PEM section is damaged"),
        }
    }

    pub(super) fn chain(&self) -> Result<Vec<CertificateDer<'static>>, &'static str> {
        let chain = Vec::from_iter(self.certificates().map(|(certificate, _)| certificate));
        if chain.is_empty() { Err("it has no CERTIFICATE section") } else { Ok(chain) }
    }

    pub(super) fn roots(&self, purpose: Purpose) -> Result<Vec<CertificateDer<'static>>, &'static str> {
        self.chain()?;
        let trusted = self.certificates().filter(|(_, trust)| allows(trust, purpose).unwrap_or(false));
        let roots = Vec::from_iter(trusted.map(|(certificate, _)| certificate));
        if roots.is_empty() {
            Err("no TRUSTED CERTIFICATE in it is trusted for this purpose; see `openssl x509 -addtrust`")
        } else {
            Ok(roots)
        }
    }

    /// Each with OpenSSL's trust settings, which follow the certificate in a TRUSTED CERTIFICATE section.
    fn certificates(&self) -> impl Iterator<Item = (CertificateDer<'static>, &[u8])> {
        self.0.iter().filter_map(|section| {
            let contents = section.contents();
            let certificate = match section.tag() {
                "CERTIFICATE" | "X509 CERTIFICATE" => contents,
                "TRUSTED CERTIFICATE" => SliceReader::new(contents).ok()?.tlv_bytes().ok()?,
                _ => return None,
            };
            Some((certificate.to_vec().into(), &contents[certificate.len()..]))
        })
    }

    pub(super) fn private_key(
        &self,
        password: Option<&Secret>,
    ) -> Result<PrivateKeyDer<'static>, &'static str> {
        let section = self.0.iter().find(|section| section.tag().ends_with("PRIVATE KEY"));
        let section = section.ok_or("it has no PRIVATE KEY section")?;
        if section.tag() == "ENCRYPTED PRIVATE KEY" || section.headers().get("DEK-Info").is_some() {
            return decrypt(section, password.ok_or("the key is encrypted; give its key_password, which in a file of settings is ssl.key.password")?);
        }
        let key = section.contents().to_vec();
        match section.tag() {
            "PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs8(key.into())),
            "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(key.into())),
            "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(key.into())),
            _ => Err("the key must be RSA, ECDSA or Ed25519, in PKCS#8, PKCS#1 or SEC1"),
        }
    }
}

/// The parser takes an empty line for the end of a section's headers, so only that one stays.
fn tidy(content: &[u8]) -> Zeroizing<String> {
    let text = Zeroizing::new(encoding_rs::UTF_8.decode(content).0.into_owned());
    let mut tidied = Zeroizing::new(String::with_capacity(text.len() + 2));
    for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
        tidied.push_str(line);
        tidied.push_str(if line.starts_with("DEK-Info") { "\n\n" } else { "\n" });
    }
    tidied
}

/// Trust settings are a sequence that may have a list of trusted purposes, and then one of rejected purposes under tag 0.
fn allows(trust: &[u8], purpose: Purpose) -> der::Result<bool> {
    if trust.is_empty() {
        return Ok(true);
    }
    let wanted = ObjectIdentifier::new_unwrap(match purpose {
        Purpose::Servers => "1.3.6.1.5.5.7.3.1",
        Purpose::Clients => "1.3.6.1.5.5.7.3.2",
    });
    let names_purpose = |list: AnyRef<'_>| -> der::Result<bool> {
        let purposes: Vec<ObjectIdentifier> = AnyRef::new(Tag::Sequence, list.value())?.decode_as()?;
        Ok(purposes.contains(&wanted) || purposes.contains(&ANY_PURPOSE))
    };
    for field in Vec::<AnyRef<'_>>::from_der(trust)? {
        let is_refused = match field.tag() {
            Tag::Sequence => !names_purpose(field)?,
            Tag::ContextSpecific { number, .. } if number.value() == 0 => names_purpose(field)?,
            _ => false,
        };
        if is_refused {
            return Ok(false);
        }
    }
    Ok(true)
}

const WRONG_PASSWORD: &str = "key_password is wrong; in a file of settings it is ssl.key.password";

fn decrypt(section: &pem::Pem, password: &Secret) -> Result<PrivateKeyDer<'static>, &'static str> {
    let Ok(encrypted) = pkcs8::EncryptedPrivateKeyInfoRef::try_from(section.contents()) else {
        return decrypt_old(section, password);
    };
    if encrypted.encryption_algorithm.pbes2().is_none() {
        return decrypt_old(section, password);
    }
    let key = encrypted.decrypt(password.expose()).map_err(|_| WRONG_PASSWORD)?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}

/// For the encryptions from before PBES2.
#[cfg(feature = "openssl")]
fn decrypt_old(section: &pem::Pem, password: &Secret) -> Result<PrivateKeyDer<'static>, &'static str> {
    let text = pem::encode(section);
    let give_password =
        |buffer: &mut [u8]| Ok(std::io::Read::read(&mut password.expose().as_bytes(), buffer).unwrap_or(0));
    let key = openssl::pkey::PKey::private_key_from_pem_callback(text.as_bytes(), give_password)
        .and_then(|key| key.private_key_to_pkcs8())
        .map_err(|_| "key_password is wrong, or this OpenSSL has dropped the key's cipher")?;
    Ok(PrivateKeyDer::Pkcs8(key.into()))
}

#[cfg(not(feature = "openssl"))]
fn decrypt_old(_: &pem::Pem, _: &Secret) -> Result<PrivateKeyDer<'static>, &'static str> {
    Err(
        "the key is encrypted in an old way; turn on kloop's feature openssl, or convert it with `openssl pkcs8 -topk8`",
    )
}
