//! The keys that every client reads.

use std::time::Duration;

use super::reader::{Apply, Reader, Result};
use super::{PropertiesError, sasl, tls};
use crate::admin::AdminConfig;
use crate::client::ClientConfig as Config;
use crate::common::Backoff;
use crate::network::SecurityProtocol;

pub(super) fn read(keys: &Reader<'_>) -> Result<Config> {
    let missing = PropertiesError::Missing {
        key: "bootstrap.servers",
        reason: "a client needs a broker to start from",
    };
    let mut config = Config::new(keys.text("bootstrap.servers").ok_or(missing)?);
    read_backoff(keys, &mut config.reconnect_backoff, "reconnect.backoff.ms", "reconnect.backoff.max.ms")?;
    read_backoff(keys, &mut config.retry_backoff, "retry.backoff.ms", "retry.backoff.max.ms")?;
    read_backoff(
        keys,
        &mut config.setup_timeout,
        "socket.connection.setup.timeout.ms",
        "socket.connection.setup.timeout.max.ms",
    )?;
    for (key, label) in [
        ("client.software.name", &mut config.software_name),
        ("client.software.version", &mut config.software_version),
    ] {
        keys.text(key).into_iter().for_each(|text| text.clone_into(label));
    }
    let refresh = keys.limit("topic.metadata.refresh.interval.ms", Reader::millis)?.flatten();
    let config = config
        .apply(Config::client_id, keys.text("client.id"))
        .apply(
            Config::request_timeout,
            keys.millis("request.timeout.ms")?.or(keys.millis("socket.timeout.ms")?),
        )
        .apply(Config::max_in_flight, keys.count("max.in.flight.requests.per.connection")?)
        .apply(Config::metadata_max_age, keys.millis("metadata.max.age.ms")?.into_iter().chain(refresh).min())
        .apply(
            Config::rebootstrap,
            keys.choice("metadata.recovery.strategy", &[("rebootstrap", true), ("none", false)])?,
        )
        .apply(Config::rebootstrap_trigger, keys.millis("metadata.recovery.rebootstrap.trigger.ms")?)
        .apply(Config::cluster_check, keys.flag("metadata.cluster.check.enable")?)
        .apply(Config::connections_max_idle, keys.limit("connections.max.idle.ms", Reader::millis)?)
        .apply(Config::send_buffer_size, keys.limit("send.buffer.bytes", Reader::count)?)
        .apply(Config::receive_buffer_size, keys.limit("receive.buffer.bytes", Reader::count)?)
        .apply(Config::max_receive_size, keys.count("receive.message.max.bytes")?);
    read_security(keys, config)
}

/// The others allow 0, which would have the caller's loop spin.
fn read_backoff(
    keys: &Reader<'_>,
    backoff: &mut Backoff,
    base: &'static str,
    max: &'static str,
) -> Result<()> {
    let least = Duration::from_millis(1);
    backoff.base = keys.millis(base)?.unwrap_or(backoff.base).max(least);
    backoff.max = keys.millis(max)?.unwrap_or(backoff.max).max(backoff.base);
    Ok(())
}

fn read_security(keys: &Reader<'_>, mut config: Config) -> Result<Config> {
    use SecurityProtocol::*;
    let protocols =
        [("PLAINTEXT", Plaintext), ("SSL", Ssl), ("SASL_PLAINTEXT", SaslPlaintext), ("SASL_SSL", SaslSsl)];
    let Some(protocol) = keys.choice("security.protocol", &protocols)? else {
        let remedy = "security.protocol is not set, so there would be no TLS and no login; set it";
        let stray = keys.any_of(&tls::MATERIAL).or_else(|| keys.any_of(&sasl::LOGIN));
        return stray.map_or(Ok(config), |entry| Err(entry.refused(remedy)));
    };
    if protocol.has_sasl() {
        config = sasl::read(keys, config)?;
    }
    if protocol.has_tls() { tls::read(keys, config) } else { Ok(config) }
}

/// Such a client holds only responses, so its budget is the largest that it takes.
pub(super) fn read_alone(keys: &Reader<'_>) -> Result<Config> {
    let (budget, largest) = (keys.count("buffer.memory")?, keys.count("receive.message.max.bytes")?);
    Ok(read(keys)?.apply(Config::max_receive_size, budget.into_iter().chain(largest).min()))
}

pub(super) fn read_admin(keys: &Reader<'_>) -> Result<AdminConfig> {
    let timeout = keys.millis("default.api.timeout.ms")?;
    Ok(AdminConfig::from(read_alone(keys)?).apply(AdminConfig::operation_timeout, timeout))
}
