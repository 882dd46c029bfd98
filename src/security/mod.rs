//! TLS and SASL, for clients and servers. No step of them waits.
//!
//! A client takes them as the settings `tls` and [`sasl`](crate::client::ClientConfig::sasl), and a listener as a
//! [`ServerSecurity`]. TLS needs the feature `tls`. `docs/security.md` has settings for common clusters.
//!
//! ```
//! use kloop::client::ClientConfig;
//! use kloop::security::{Credentials, Scram};
//!
//! let config = ClientConfig::new("localhost:9092").sasl(Scram::sha_512(Credentials::new("alice", "secret")));
//! ```

#[cfg(any(feature = "oidc", feature = "msk-iam"))]
mod fetching;
mod principal;
mod provider;
mod sasl;
mod secret;
mod server;
#[cfg(feature = "tls")]
mod tls;

#[cfg(feature = "msk-iam")]
pub use fetching::aws::{AwsChain, AwsChainConfig};
#[cfg(feature = "oidc")]
pub use fetching::oidc::{Assertion, AssertionAlgorithm, Grant, OidcConfig, OidcTokens, OidcUrlError};
pub use principal::ClientIdentity;
pub(crate) use provider::is_explained;
pub use provider::{Provider, Verifier};
pub(crate) use sasl::client::{FIRST_SASL_CORRELATION_ID, SaslChannels};
#[cfg(all(feature = "kerberos", target_os = "linux"))]
pub use sasl::kerberos::{Kerberos, KerberosConfig};
pub use sasl::mechanism::{
    ClientStep, Exchange, Identity, Mechanism, ServerExchange, ServerMechanism, ServerStep,
};
#[cfg(feature = "msk-iam")]
pub use sasl::msk_iam::{AwsCredentials, MskIam};
pub use sasl::oauth_bearer::{OAuthBearer, OAuthBearerServer, Token};
pub use sasl::plain::{Plain, PlainServer};
pub(crate) use sasl::scram::{ITERATIONS as SCRAM_ITERATIONS, nonce};
pub use sasl::scram::{Scram, ScramCredential, ScramHash, ScramServer};
pub use secret::{Credentials, Secret};
pub use server::ServerSecurity;
#[cfg(feature = "tls")]
pub use {
    rustls,
    tls::{
        Keystore, Pem, TlsClient, TlsClientConfig, TlsError, TlsIdentity, TlsLibrary, TlsServer,
        TlsServerConfig,
    },
};

pub use crate::common::Reply;
pub use crate::network::{AuthenticationContext, AuthenticationError};

#[cfg(test)]
pub(crate) mod tests;
