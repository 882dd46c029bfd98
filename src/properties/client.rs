//! The keys that every client reads.

use std::time::Duration;

use super::reader::{Apply, Reader, Result};
use super::{PropertiesError, backoff, sasl, tls};
use crate::admin::AdminConfig;
use crate::client::ClientConfig as Config;
use crate::fetch::CommonConfig;
use crate::network::SecurityProtocol;

const LIBRDKAFKAS_SOCKET_TIMEOUT: Duration = Duration::from_secs(60);
const LIBRDKAFKAS_REFRESH_INTERVAL: Duration = Duration::from_secs(300);
const LIBRDKAFKAS_CACHE_AGE: Duration = Duration::from_secs(900);
const JAVAS_API_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn read(keys: &Reader<'_>) -> Result<Config> {
    let missing = PropertiesError::Missing {
        key: "bootstrap.servers",
        reason: "a client needs a broker to start from",
    };
    let mut config = Config::new(keys.text("bootstrap.servers").ok_or(missing)?);
    backoff::read(keys, &mut config)?;
    for (key, label) in [
        ("client.software.name", &mut config.software_name),
        ("client.software.version", &mut config.software_version),
    ] {
        if let Some(text) = keys.text(key) {
            *label = software_label(text);
        }
    }
    let config = config
        .apply(Config::client_id, keys.text("client.id"))
        .apply(Config::request_timeout, read_network_timeout(keys)?)
        .apply(Config::max_in_flight, keys.count("max.in.flight.requests.per.connection")?)
        .apply(Config::metadata_max_age, read_metadata_age(keys)?)
        .apply(
            Config::rebootstrap,
            keys.choice("metadata.recovery.strategy", &[("rebootstrap", true), ("none", false)])?,
        )
        .apply(Config::rebootstrap_trigger, read_rebootstrap_trigger(keys)?)
        .apply(Config::cluster_check, keys.flag("metadata.cluster.check.enable")?)
        .apply(Config::connections_max_idle, keys.limit("connections.max.idle.ms", Reader::millis)?)
        .apply(Config::send_buffer_size, keys.limit("send.buffer.bytes", Reader::count)?)
        .apply(Config::receive_buffer_size, keys.limit("receive.buffer.bytes", Reader::count)?)
        .apply(Config::max_receive_size, keys.count("receive.message.max.bytes")?);
    read_security(keys, config)
}

/// Brokers refuse other characters, so librdkafka replaces them.
fn software_label(text: &str) -> String {
    let inner = text.trim_matches(|char: char| !char.is_ascii_alphanumeric());
    inner.replace(|char: char| !char.is_ascii_alphanumeric() && char != '.', "-")
}

fn read_network_timeout(keys: &Reader<'_>) -> Result<Option<Duration>> {
    let socket_timeout = keys.positive_millis("socket.timeout.ms")?;
    // librdkafka's key of this name is only for the broker, and only a producer reads it.
    if keys.has_librdkafkas_meaning("request.timeout.ms") {
        return Ok(socket_timeout.or(Some(LIBRDKAFKAS_SOCKET_TIMEOUT)));
    }
    Ok(keys.positive_millis("request.timeout.ms")?.or(socket_timeout))
}

/// librdkafka fetches metadata at an interval, and also when its cache expires. Java has only the age.
fn read_metadata_age(keys: &Reader<'_>) -> Result<Option<Duration>> {
    let age = keys.millis("metadata.max.age.ms")?;
    let interval = match keys.limit("topic.metadata.refresh.interval.ms", Reader::millis)? {
        Some(Some(interval)) => Some(interval),
        Some(None) => return Ok(age.or(Some(LIBRDKAFKAS_CACHE_AGE))),
        None => keys.follows_librdkafka().then_some(LIBRDKAFKAS_REFRESH_INTERVAL),
    };
    Ok(age.into_iter().chain(interval).min())
}

/// Both clients allow 0. Starting over closes every connection, so a broker must be left some time to answer.
fn read_rebootstrap_trigger(keys: &Reader<'_>) -> Result<Option<Duration>> {
    let trigger = keys.millis("metadata.recovery.rebootstrap.trigger.ms")?;
    Ok(trigger.map(|time| if time.is_zero() { Duration::from_secs(1) } else { time }))
}

fn read_security(keys: &Reader<'_>, mut config: Config) -> Result<Config> {
    let Some(protocol) = read_protocol(keys)? else { return Ok(config) };
    if protocol.has_sasl() {
        config = sasl::read(keys, config)?;
    }
    if protocol.has_tls() { tls::read(keys, config) } else { Ok(config) }
}

/// Such a client holds only responses, so its budget is the largest that it takes.
pub(super) fn read_alone(keys: &Reader<'_>) -> Result<Config> {
    // A file that is shared with a producer may have a budget that no list of topics would fit in.
    let budget = keys.size("buffer.memory")?.map(|bytes| bytes.max(CommonConfig::MIN_BUFFER_MEMORY));
    let largest = keys.size("receive.message.max.bytes")?;
    Ok(read(keys)?.apply(Config::max_receive_size, budget.into_iter().chain(largest).min()))
}

pub(super) fn read_admin(keys: &Reader<'_>) -> Result<AdminConfig> {
    let client = read_alone(keys)?;
    let implied_timeout = if keys.follows_librdkafka() {
        client.request_timeout
    } else {
        // Java gives a call the time for at least one request.
        client.request_timeout.max(JAVAS_API_TIMEOUT)
    };
    let timeout = keys.positive_millis("default.api.timeout.ms")?.unwrap_or(implied_timeout);
    Ok(AdminConfig::from(client).operation_timeout(timeout))
}

pub(super) fn read_protocol(keys: &Reader<'_>) -> Result<Option<SecurityProtocol>> {
    use SecurityProtocol::{Plaintext, SaslPlaintext, SaslSsl, Ssl};
    let protocols =
        [("PLAINTEXT", Plaintext), ("SSL", Ssl), ("SASL_PLAINTEXT", SaslPlaintext), ("SASL_SSL", SaslSsl)];
    let protocol = keys.choice("security.protocol", &protocols)?;
    let remedy = "security.protocol is not set, so there would be no TLS and no login; set it";
    let stray =
        keys.any_of(&tls::MATERIAL).or_else(|| keys.any_of(&sasl::LOGIN)).filter(|_| protocol.is_none());
    stray.map_or(Ok(protocol), |entry| Err(entry.refused(remedy)))
}
