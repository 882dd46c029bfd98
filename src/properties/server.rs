//! A client's keys of TLS and SASL, read as what a server requires.

use super::PropertiesError;
use super::client::read_protocol;
use super::reader::{Reader, Result};
use super::sasl::{read_credentials, read_jaas};
use crate::security::{Credentials, PlainServer, ScramHash, ScramServer, ServerSecurity};

pub(super) fn read(keys: &Reader<'_>) -> Result<ServerSecurity> {
    // A broker's own keys of this family would pass for librdkafka's, and be ignored.
    let is_librdkafkas = |name: &str| ["queue", "thread.name", "connection.close"].contains(&name);
    if let Some((_, entry)) = keys.under("log.").find(|(name, _)| !is_librdkafkas(name)) {
        return Err(entry.refused(
            "only TLS and SASL are read here; change a running broker's settings with an admin call",
        ));
    }
    let mut security = ServerSecurity::new();
    let Some(protocol) = read_protocol(keys)? else { return Ok(security) };
    if protocol.has_sasl() {
        security = read_sasl(keys, security)?;
    }
    if protocol.has_tls() { super::tls::read_for_server(keys, security) } else { Ok(security) }
}

fn read_sasl(keys: &Reader<'_>, security: ServerSecurity) -> Result<ServerSecurity> {
    let mechanisms = [
        ("PLAIN", None),
        ("SCRAM-SHA-256", Some(ScramHash::Sha256)),
        ("SCRAM-SHA-512", Some(ScramHash::Sha512)),
    ];
    let missing = PropertiesError::Missing {
        key: "sasl.mechanism",
        reason: "a server needs PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
    };
    let (entry, hash) =
        keys.get("sasl.mechanism").zip(keys.choice("sasl.mechanism", &mechanisms)?).ok_or(missing)?;
    let jaas = read_jaas(keys)?;
    let mut users =
        Vec::from_iter(jaas.options_under("user_").map(|(user, password)| Credentials::new(user, password)));
    match read_credentials(keys, &jaas) {
        Ok(own) => users.push(own),
        Err(error) if users.is_empty() => return Err(error),
        Err(_) => {}
    }
    let Some(hash) = hash else { return Ok(security.sasl(PlainServer::with_users(users))) };
    let scram = ScramServer::with_users(hash, users)
        .map_err(|_| entry.refused("the system has no random numbers for SCRAM's salts"))?;
    Ok(security.sasl(scram))
}
