//! Credentials that come from a service: the providers, and what they share.

#[cfg(feature = "msk-iam")]
pub(super) mod aws;
mod https;
#[cfg(feature = "oidc")]
pub(super) mod oidc;
mod refresher;
