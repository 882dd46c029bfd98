//! `client` and `server` carry a mechanism's tokens in Kafka's messages. The other files are the mechanisms.

pub(super) mod client;
#[cfg(all(feature = "kerberos", target_os = "linux"))]
pub(super) mod kerberos;
pub(super) mod mechanism;
#[cfg(feature = "msk-iam")]
pub(super) mod msk_iam;
pub(super) mod oauth_bearer;
pub(super) mod plain;
pub(super) mod scram;
pub(super) mod server;

use std::time::Duration;

use super::AuthenticationError;
use crate::common::BoxError;

/// A server refuses a renewal that follows the last one sooner than this.
const MIN_BETWEEN_RENEWALS: Duration = Duration::from_secs(1);
/// So that neither side can keep the other in one exchange for good.
const MAX_TOKENS: u32 = 32;
/// It does not tell which of the two was wrong.
const WRONG_CREDENTIALS: &str = "wrong user name or password";

fn refusal(message: impl AsRef<str>) -> BoxError {
    Box::new(AuthenticationError::new(message))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
