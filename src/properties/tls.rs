//! The keys of TLS.

#[cfg(not(feature = "tls"))]
use super::reader::{Reader, Result};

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
pub(super) fn read<C>(keys: &Reader<'_>, _: C) -> Result<C> {
    let entry = keys.get("security.protocol").expect("it has asked for TLS");
    Err(entry.refused("this build has no TLS; turn on kloop's feature tls"))
}

#[cfg(not(feature = "tls"))]
pub(super) use read as read_for_server;
#[cfg(feature = "oidc")]
pub(super) use with_rustls::{at_location, inline};
#[cfg(feature = "tls")]
pub(super) use with_rustls::{read, read_for_server};

#[cfg(feature = "tls")]
mod with_rustls {
    use std::path::Path;

    use crate::client::ClientConfig;
    use crate::properties::PropertiesError;
    use crate::properties::reader::{Apply, Reader, Result};
    use crate::security::{Keystore, Pem, ServerSecurity, TlsClientConfig, TlsIdentity, TlsServerConfig};

    pub(in crate::properties) fn read(keys: &Reader<'_>, config: ClientConfig) -> Result<ClientConfig> {
        let requires_tls_1_3 =
            keys.value("ssl.enabled.protocols", "a list that has TLSv1.2 or TLSv1.3", |list| {
                (list.contains("1.2") || list.contains("1.3")).then(|| !list.contains("1.2"))
            })?;
        let check = "ssl.endpoint.identification.algorithm";
        let checks_name = keys.choice(check, &[("https", true), ("none", false)])?;
        // Java's way to turn the check off is an empty value.
        let checks_name = checks_name.unwrap_or(keys.entry(check).is_none());
        if let (false, Some(entry)) = (checks_name, keys.entry(check)) {
            log::warn!("{} turns off the check of a broker's host name", entry.origin);
        }
        let tls = read_roots(keys)?.into_iter().fold(TlsClientConfig::new(), TlsClientConfig::truststore);
        let tls = tls.apply(TlsClientConfig::require_tls_1_3, requires_tls_1_3);
        let tls = tls.check_host_name(checks_name).apply(TlsClientConfig::identity, read_identity(keys)?);
        Ok(config.tls(tls.build().map_err(|error| PropertiesError::Tls(error.into()))?))
    }

    pub(in crate::properties) fn read_for_server(
        keys: &Reader<'_>,
        security: ServerSecurity,
    ) -> Result<ServerSecurity> {
        let identity = read_identity(keys)?.ok_or(PropertiesError::Missing {
            key: "ssl.keystore.location, or ssl.certificate.location and ssl.key.location,",
            reason: "a server with TLS needs a certificate and its key",
        })?;
        Ok(security
            .tls(TlsServerConfig::new(identity).build().map_err(|error| PropertiesError::Tls(error.into()))?))
    }

    fn read_roots(keys: &Reader<'_>) -> Result<Vec<Keystore>> {
        let in_pem = [
            keys.text("ssl.truststore.certificates").map(inline),
            keys.text("ssl.ca.pem").map(inline),
            keys.text("ssl.ca.location").and_then(at_location),
        ];
        let store =
            store(keys, ["ssl.truststore.location", "ssl.truststore.type", "ssl.truststore.password"])?;
        Ok(in_pem.into_iter().flatten().map(Keystore::from).chain(store).collect())
    }

    /// `probe` is librdkafka's word for the system's roots.
    pub(in crate::properties) fn at_location(path: &str) -> Option<Pem> {
        if path.eq_ignore_ascii_case("probe") {
            None
        } else if Path::new(path).is_dir() {
            Some(Pem::folder(path))
        } else {
            Some(Pem::file(path))
        }
    }

    fn read_identity(keys: &Reader<'_>) -> Result<Option<TlsIdentity>> {
        let both = store(keys, ["ssl.keystore.location", "ssl.keystore.type", "ssl.keystore.password"])?;
        let chain =
            keys.text("ssl.keystore.certificate.chain").or(keys.text("ssl.certificate.pem")).map(inline);
        let chain = chain
            .or(keys.text("ssl.certificate.location").map(Pem::file))
            .map(Keystore::from)
            .or(both.clone());
        let key = keys
            .text("ssl.keystore.key")
            .map(inline)
            .or(keys.text("ssl.key.location").map(Pem::file))
            .map(Keystore::from)
            .or(both);
        let password = keys.text("ssl.key.password");
        let missing = |key: &'static str| PropertiesError::Missing {
            key,
            reason: "a certificate and its private key go together",
        };
        match (chain, key) {
            (Some(chain), Some(key)) => {
                Ok(Some(TlsIdentity::from_stores(chain, key).apply(TlsIdentity::key_password, password)))
            }
            (Some(_), None) => Err(missing("ssl.key.location or ssl.keystore.key")),
            (None, Some(_)) => Err(missing("ssl.certificate.location or ssl.keystore.certificate.chain")),
            (None, None) => Ok(None),
        }
    }

    /// A file's content shows its type, so that key only has to name a kind of file.
    fn store(keys: &Reader<'_>, [location, kind, password]: [&'static str; 3]) -> Result<Option<Keystore>> {
        let is_a_file = keys.choice(kind, &[("JKS", ()), ("PKCS12", ()), ("PEM", ())]);
        let password = keys.text(password);
        let Some(path) = keys.text(location) else { return Ok(None) };
        is_a_file?;
        Ok(Some(Keystore::file(path).apply(Keystore::password, password)))
    }

    /// Continued lines lose their breaks, and a pair may have `\n` spelled out, so the markers get lines of their own.
    pub(in crate::properties) fn inline(text: &str) -> Pem {
        let text = text.replace("\\n", "\n");
        let parts = text.split("-----").zip([true, false].into_iter().cycle());
        let lines = parts.map(|(part, is_body)| {
            if is_body { part.split_whitespace().collect() } else { format!("\n-----{part}-----\n") }
        });
        Pem::text(String::from_iter(lines))
    }
}
