//! The keys of Kerberos, and the options of Java's login module for it.

use super::jaas::Jaas;
use super::reader::{Apply, Reader, Result};
use crate::security::{Kerberos, KerberosConfig};

/// librdkafka's default, which it uses only to run `kinit` with a keytab.
const LIBRDKAFKAS_PRINCIPAL: &str = "kafkaclient";

pub(super) fn read(keys: &Reader<'_>, jaas: &Jaas) -> Result<Kerberos> {
    let service = keys.text("sasl.kerberos.service.name").or(jaas.option("serviceName"));
    let principal = keys.text("sasl.kerberos.principal").or(jaas.option("principal"));
    let mut keytab = keys.text("sasl.kerberos.keytab");
    if keytab.is_none() && jaas.is_on("useKeyTab") {
        keytab = jaas.option("keyTab").map(|path| path.trim_start_matches("file://"));
        if let (None, Some(entry)) = (keytab, keys.get("sasl.jaas.config")) {
            return Err(entry.must_be("a login module with keyTab=\"PATH\", since it has useKeyTab=true"));
        }
    }
    let principal = principal.filter(|&name| keytab.is_some() || name != LIBRDKAFKAS_PRINCIPAL);
    let config = KerberosConfig::new()
        .apply(KerberosConfig::service_name, service)
        .apply(KerberosConfig::principal, principal)
        .apply(KerberosConfig::keytab, keytab)
        .apply(KerberosConfig::ticket_cache, jaas.option("ticketCache"));
    Ok(config.build())
}
