//! What the members of every kind of group have in common.

use std::time::Duration;

use crate::common::Uuid;
use crate::consumer::context::Context;

/// How long a leave may take, the search for the coordinator included. It is not retried.
pub(in crate::consumer) const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// The epoch with which a member leaves for good.
pub(in crate::consumer) const GONE: i32 = -1;
/// So that a broker's answer cannot make the member spin.
const MIN_INTERVAL: Duration = Duration::from_millis(10);

pub(in crate::consumer) fn new_member_id(cx: &mut Context) -> String {
    Uuid(cx.rng.u128(1..).to_be_bytes()).to_string()
}

pub(in crate::consumer) fn heartbeat_interval(given_ms: i32) -> Duration {
    Duration::from_millis(given_ms.try_into().unwrap_or(0)).max(MIN_INTERVAL)
}
