//! The pairs of keys for a wait that doubles up to a maximum.

use std::time::Duration;

use super::reader::{Reader, Result};
use crate::client::ClientConfig;
use crate::common::Backoff;

const LIBRDKAFKAS_LONGEST_RECONNECT: Duration = Duration::from_secs(10);

/// The other clients allow 0, which would have the caller's loop spin, so each wait is at least 1 ms.
pub(super) fn read(keys: &Reader<'_>, config: &mut ClientConfig) -> Result<()> {
    config.reconnect_backoff = read_reconnect(keys, config.reconnect_backoff)?;
    config.retry_backoff = read_retry(keys, config.retry_backoff)?;
    config.setup_timeout = read_setup_timeout(keys, config.setup_timeout)?;
    Ok(())
}

fn read_reconnect(keys: &Reader<'_>, default: Backoff) -> Result<Backoff> {
    let base = keys.positive_millis("reconnect.backoff.ms")?;
    let implied_max = match base {
        Some(base) if keys.follows_librdkafka() => base.max(LIBRDKAFKAS_LONGEST_RECONNECT),
        // In Java a base that is set alone does not grow.
        Some(base) => base,
        None => default.max,
    };
    let max = keys.positive_millis("reconnect.backoff.max.ms")?;
    Ok(capped(base.unwrap_or(default.base), max.unwrap_or(implied_max)))
}

fn read_retry(keys: &Reader<'_>, default: Backoff) -> Result<Backoff> {
    let base = keys.positive_millis("retry.backoff.ms")?;
    let max = keys.positive_millis("retry.backoff.max.ms")?;
    Ok(capped(base.unwrap_or(default.base), max.unwrap_or(default.max)))
}

fn read_setup_timeout(keys: &Reader<'_>, default: Backoff) -> Result<Backoff> {
    let base = keys.positive_millis("socket.connection.setup.timeout.ms")?;
    // librdkafka has one timeout, which neither grows nor has a maximum.
    let implied_max = base.filter(|_| keys.follows_librdkafka()).unwrap_or(default.max);
    let max = keys.positive_millis("socket.connection.setup.timeout.max.ms")?;
    Ok(capped(base.unwrap_or(default.base), max.unwrap_or(implied_max)))
}

/// In both clients the maximum outranks a longer base, even where the maximum is the default.
fn capped(base: Duration, max: Duration) -> Backoff {
    Backoff { base: base.min(max), max }
}
