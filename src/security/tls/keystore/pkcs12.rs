//! PKCS#12, by the crate `p12-keystore`.

use p12_keystore::error::Error;
use p12_keystore::{Certificate, CertificateBag, Pkcs12Archive, PrivateKeyBag};
use pkcs12::AuthenticatedSafe;
use pkcs12::pfx::Pfx;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_cert::der::asn1::Any;
use x509_cert::der::{Decode, Encode, Tag};

use super::entries::{Entries, KeyEntry};

const MAX_CHAIN: usize = 16;
/// `keytool` and `openssl` write two: one for the keys and one for the certificates.
const MAX_SAFES: usize = 8;
const DAMAGED: &str =
    "the PKCS#12 keystore is damaged, or is not in DER; write it again with `openssl pkcs12` or `keytool`";
const WRONG_KEY_PASSWORD: &str =
    "the key's password is wrong; it is key_password or ssl.key.password, or else the store's";

pub(super) fn open(
    content: &[u8],
    password: Option<&str>,
    key_password: &str,
) -> Result<Entries, &'static str> {
    let store_password = password.unwrap_or_default();
    let archive = match Pkcs12Archive::from_pkcs12(content, store_password) {
        Ok(archive) => archive,
        Err(Error::MacError(_)) if password.is_none() => return Err("the store has a password; give it"),
        Err(Error::MacError(_)) => return Err("the store's password is wrong, or the file is damaged"),
        // These come only after the store's password has passed the check of integrity.
        Err(Error::Pkcs5Error(_) | Error::UnpadError | Error::InvalidPrivateKey) => {
            open_each_safe(content, [store_password, key_password])?
        }
        Err(
            Error::UnsupportedEncryptionScheme | Error::UnsupportedMacAlgorithm | Error::InvalidParameters,
        ) => {
            return Err(
                "its encryption is an unusual one; write it again with the defaults of `openssl pkcs12` or `keytool`",
            );
        }
        Err(_) => return Err(DAMAGED),
    };
    // Java marks the certificates that it trusts. OpenSSL marks none, so a store of its that has no key is all roots.
    let is_trusted = |bag: &&CertificateBag| bag.trusted || archive.keys.is_empty();
    let trusted = archive.certs.iter().filter(is_trusted).map(|bag| owned(&bag.cert)).collect();
    let keys = archive.keys.iter().map(|key| KeyEntry {
        key: Ok(PrivateKeyDer::Pkcs8(key.key.as_der().to_vec().into())),
        chain: chain_of(key, &archive.certs),
    });
    Ok(Entries { trusted, keys: keys.collect() })
}

/// Java lets the keys have a password of their own, and the crate takes only one. So each safe is opened as a store by itself.
fn open_each_safe(content: &[u8], passwords: [&str; 2]) -> Result<Pkcs12Archive, &'static str> {
    let mut whole = Pkcs12Archive::default();
    for store in one_store_for_each_safe(content).ok_or(DAMAGED)? {
        let opened = passwords.iter().find_map(|password| Pkcs12Archive::from_pkcs12(&store, password).ok());
        let opened = opened.ok_or(WRONG_KEY_PASSWORD)?;
        whole.keys.extend(opened.keys);
        whole.certs.extend(opened.certs);
    }
    Ok(whole)
}

fn one_store_for_each_safe(content: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut store = Pfx::from_der(content).ok()?;
    store.mac_data = None;
    let safes = AuthenticatedSafe::from_der(store.auth_safe.content.value()).ok()?;
    if safes.len() > MAX_SAFES {
        return None;
    }
    let alone = |safe| {
        store.auth_safe.content = Any::new(Tag::OctetString, vec![safe].to_der().ok()?).ok()?;
        store.to_der().ok()
    };
    safes.into_iter().map(alone).collect()
}

fn chain_of(key: &PrivateKeyBag, bags: &[CertificateBag]) -> Vec<CertificateDer<'static>> {
    let id = key.local_key_id.as_ref().map(AsRef::<[u8]>::as_ref);
    let own = bags.iter().find(|bag| bag.local_key_id.as_deref() == id).or(bags.first());
    let issuer_of = |certificate: &&Certificate| {
        let is_root = certificate.subject() == certificate.issuer();
        bags.iter().map(|bag| &bag.cert).find(|other| !is_root && other.subject() == certificate.issuer())
    };
    std::iter::successors(own.map(|bag| &bag.cert), issuer_of).take(MAX_CHAIN).map(owned).collect()
}

fn owned(certificate: &Certificate) -> CertificateDer<'static> {
    certificate.as_der().to_vec().into()
}
