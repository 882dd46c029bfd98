//! The keys of TLS.

#[cfg(not(feature = "tls"))]
use {
    super::reader::{Reader, Result},
    crate::client::ClientConfig,
};

/// The keys that give certificates or a private key.
pub(super) const MATERIAL: [&str; 10] = [
    "ssl.truststore.location",
    "ssl.ca.location",
    "ssl.truststore.certificates",
    "ssl.ca.pem",
    "ssl.keystore.location",
    "ssl.certificate.location",
    "ssl.keystore.certificate.chain",
    "ssl.certificate.pem",
    "ssl.key.location",
    "ssl.keystore.key",
];

#[cfg(not(feature = "tls"))]
pub(super) fn read(keys: &Reader<'_>, _: ClientConfig) -> Result<ClientConfig> {
    let entry = keys.get("security.protocol").expect("it has asked for TLS");
    Err(entry.refused("this build has no TLS; turn on kloop's feature tls"))
}

#[cfg(feature = "tls")]
pub(super) use with_rustls::read;

#[cfg(feature = "tls")]
mod with_rustls {
    use std::path::Path;

    use crate::client::ClientConfig;
    use crate::properties::PropertiesError;
    use crate::properties::reader::{Apply, Reader, Result};
    use crate::security::{Pem, TlsClientConfig, TlsIdentity};

    const KEYSTORE: &str = "kloop reads PEM and no keystore; convert it with `keytool -importkeystore -deststoretype PKCS12` and `openssl pkcs12 -nodes`, and set the type to PEM, or remove a truststore that only holds public roots";

    pub(in crate::properties) fn read(keys: &Reader<'_>, config: ClientConfig) -> Result<ClientConfig> {
        if let Some(entry) = keys.get("ssl.enabled.protocols").filter(|entry| !entry.text().contains("1.2")) {
            return Err(entry.refused(
                "kloop allows TLS 1.2 and 1.3; remove this key, and narrow that with TlsClient::from_rustls",
            ));
        }
        let check = "ssl.endpoint.identification.algorithm";
        let checks_name = keys.choice(check, &[("https", true), ("none", false)])?;
        // Java's way to turn the check off is an empty value.
        let checks_name = checks_name.unwrap_or(keys.entry(check).is_none());
        if let (false, Some(entry)) = (checks_name, keys.entry(check)) {
            log::warn!("{} turns off the check of a broker's host name", entry.origin);
        }
        let tls = read_roots(keys)?.into_iter().fold(TlsClientConfig::new(), TlsClientConfig::roots);
        let tls = tls.check_host_name(checks_name).apply(TlsClientConfig::identity, read_identity(keys)?);
        Ok(config.tls(tls.build().map_err(|error| PropertiesError::Tls(error.into()))?))
    }

    fn read_roots(keys: &Reader<'_>) -> Result<Vec<Pem>> {
        let inline = ["ssl.truststore.certificates", "ssl.ca.pem"].map(|key| keys.text(key).map(inline));
        let store = store(keys, "ssl.truststore.location", "ssl.truststore.type")?;
        let mut roots = Vec::from_iter(inline.into_iter().flatten().chain(store));
        // librdkafka's word for the system's roots.
        if let Some(entry) = keys.get("ssl.ca.location").filter(|entry| !entry.is("probe")) {
            let Ok(folder) = std::fs::read_dir(entry.text()) else {
                roots.push(Pem::file(entry.text()));
                return Ok(roots);
            };
            let has_roots = |path: &Path| {
                path.extension().is_some_and(|it| ["pem", "crt", "0"].iter().any(|known| it == *known))
            };
            let files = folder.flatten().map(|file| file.path()).filter(|path| has_roots(path));
            let bundle = Vec::from_iter(files.filter_map(|path| std::fs::read(path).ok())).join(&b'\n');
            if bundle.is_empty() {
                return Err(entry.must_be("a PEM file, or a folder that has some"));
            }
            roots.push(Pem::text(bundle));
        }
        Ok(roots)
    }

    fn read_identity(keys: &Reader<'_>) -> Result<Option<TlsIdentity>> {
        let both = store(keys, "ssl.keystore.location", "ssl.keystore.type")?;
        let chain =
            keys.text("ssl.keystore.certificate.chain").or(keys.text("ssl.certificate.pem")).map(inline);
        let chain = chain.or(keys.text("ssl.certificate.location").map(Pem::file)).or(both.clone());
        let key = keys
            .text("ssl.keystore.key")
            .map(inline)
            .or(keys.text("ssl.key.location").map(Pem::file))
            .or(both);
        let password = keys.text("ssl.key.password");
        let missing = |key: &'static str| PropertiesError::Missing {
            key,
            reason: "a certificate and its private key go together",
        };
        match (chain, key) {
            (Some(chain), Some(key)) => {
                Ok(Some(TlsIdentity::new(chain, key).apply(TlsIdentity::key_password, password)))
            }
            (Some(_), None) => Err(missing("ssl.key.location or ssl.keystore.key")),
            (None, Some(_)) => Err(missing("ssl.certificate.location or ssl.keystore.certificate.chain")),
            (None, None) => Ok(None),
        }
    }

    /// One that is named otherwise is found out when it is read.
    fn store(keys: &Reader<'_>, location: &'static str, kind: &'static str) -> Result<Option<Pem>> {
        let (kind, Some(entry)) = (keys.get(kind), keys.get(location)) else { return Ok(None) };
        let extension = Path::new(entry.text()).extension().unwrap_or_default();
        let looks_like_one =
            || ["jks", "p12", "pfx"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        match kind.map_or_else(looks_like_one, |kind| !kind.is("PEM")) {
            true => Err(entry.refused(KEYSTORE)),
            false => Ok(Some(Pem::file(entry.text()))),
        }
    }

    /// Continued lines lose their breaks, and a pair may have `\n` spelled out, so the markers get lines of their own.
    fn inline(text: &str) -> Pem {
        let text = text.replace("\\n", "\n");
        let parts = text.split("-----").zip([true, false].into_iter().cycle());
        let lines = parts.map(|(part, is_body)| {
            if is_body { part.split_whitespace().collect() } else { format!("\n-----{part}-----\n") }
        });
        Pem::text(String::from_iter(lines))
    }
}
