//! The keys that decide how long a producer's record waits, and when it fails.

use std::time::Duration;

use super::reader::{Apply, Reader, Result};
use crate::producer::ProducerConfig as Config;

const LIBRDKAFKAS_MESSAGE_TIMEOUT: Duration = Duration::from_secs(300);
const LIBRDKAFKAS_ACK_TIMEOUT: Duration = Duration::from_secs(30);

/// Java lets any linger stand beside the longest delivery timeout, which is a little over this.
const LONGEST_LINGER: Duration = Duration::from_secs(24 * 86_400);

pub(super) fn read(keys: &Reader<'_>, config: Config) -> Result<Config> {
    let config = config.apply(Config::transaction_timeout, keys.positive_millis("transaction.timeout.ms")?);
    let ack_timeout = read_ack_timeout(keys)?;
    let linger = keys.exact_millis("linger.ms")?.map(|linger| linger.min(LONGEST_LINGER));
    let written = keys.limit("delivery.timeout.ms", Reader::millis)?.map(|it| it.unwrap_or(Duration::MAX));
    let timeout = written.or_else(|| default_timeout(keys, &config, linger, ack_timeout));

    // librdkafka has no limit of its own on the wait for metadata. Only it allows 0 for no limit.
    let covers_metadata =
        keys.has_librdkafkas_meaning("delivery.timeout.ms") || timeout == Some(Duration::MAX);
    // In Java 0 keeps `send` from waiting, which it never does here.
    let max_block = keys.limit("max.block.ms", Reader::millis)?.flatten();
    let metadata_timeout = max_block.or(timeout.filter(|_| covers_metadata));

    // A linger that nobody asked for must not use up a short timeout.
    let leaves_no_time = timeout.is_some_and(|timeout| timeout <= config.linger);
    let linger = linger.or(leaves_no_time.then_some(Duration::ZERO));

    let mut config = config
        .apply(Config::linger, linger)
        .apply(Config::delivery_timeout, timeout)
        .apply(Config::metadata_timeout, metadata_timeout);
    config.ack_timeout = ack_timeout;
    Ok(config)
}

/// librdkafka's `request.timeout.ms` goes to the broker, as the time that it may wait for its replicas.
fn read_ack_timeout(keys: &Reader<'_>) -> Result<Option<Duration>> {
    if !keys.has_librdkafkas_meaning("request.timeout.ms") {
        return Ok(None);
    }
    Ok(Some(keys.positive_millis("request.timeout.ms")?.unwrap_or(LIBRDKAFKAS_ACK_TIMEOUT)))
}

/// `None` is kloop's default, which is Java's.
fn default_timeout(
    keys: &Reader<'_>,
    config: &Config,
    linger: Option<Duration>,
    ack_timeout: Option<Duration>,
) -> Option<Duration> {
    if !keys.follows_librdkafka() {
        return None;
    }
    let is_transactional = keys.text("transactional.id").is_some();
    let usual = if is_transactional { config.transaction_timeout } else { LIBRDKAFKAS_MESSAGE_TIMEOUT };
    match linger {
        // Otherwise a batch that is not full would fail before it was sent.
        Some(linger) if linger >= usual => Some(linger.saturating_add(ack_timeout?)),
        _ => Some(usual),
    }
}
