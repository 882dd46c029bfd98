//! Bearer tokens from an OAuth 2 or OIDC token endpoint, or from a file.

mod assertion;
mod endpoint;
mod grant;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use self::assertion::read_secret;
pub use self::assertion::{Assertion, AssertionAlgorithm};
use self::endpoint::Endpoint;
pub use self::grant::Grant;
use super::refresher::{Fetched, Refresher};
use crate::security::sasl::mechanism::opaque_debug;
use crate::security::{Provider, Reply, Secret, TlsClient, Token};

/// Where tokens come from, and what goes with them.
///
/// ```
/// use kloop::security::{Credentials, Grant, OAuthBearer, OidcConfig};
///
/// let grant = Grant::client_credentials(Credentials::new("billing", "secret"));
/// let tokens = OidcConfig::new("https://login.example.com/oauth2/token", grant).scope("kafka").build()?;
/// let login = OAuthBearer::new(tokens);
/// # Ok::<(), kloop::security::OidcUrlError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct OidcConfig {
    source: Source,
    parameters: BTreeMap<String, Secret>,
    extensions: BTreeMap<String, Secret>,
    tls: Option<TlsClient>,
    timeout: Duration,
}

#[derive(Clone, Debug)]
enum Source {
    /// A URL may have a secret in it.
    Endpoint(Secret, Box<Grant>),
    File(PathBuf),
}

/// A token endpoint's URL does not begin with `https://` or `http://`, or is malformed.
#[derive(Debug, thiserror::Error)]
#[error("a token endpoint's URL must begin with https:// or http://, and have a host")]
#[non_exhaustive]
pub struct OidcUrlError;

impl OidcConfig {
    /// Asks the endpoint at `url`. A token is shared by all connections, and is refreshed at three quarters of its life.
    pub fn new(url: impl Into<Secret>, grant: Grant) -> Self {
        Self::of(Source::Endpoint(url.into(), Box::new(grant)))
    }

    /// Reads the token from a file that another program keeps fresh, for each login. Only the extensions then apply.
    pub fn token_file(path: impl Into<PathBuf>) -> Self {
        Self::of(Source::File(path.into()))
    }

    fn of(source: Source) -> Self {
        let timeout = Duration::from_secs(10);
        Self { source, parameters: BTreeMap::new(), extensions: BTreeMap::new(), tls: None, timeout }
    }

    /// The scopes to ask for, apart by spaces.
    pub fn scope(self, scope: &str) -> Self {
        self.parameter("scope", scope)
    }

    /// Adds a field to the request, such as `audience`.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }

    /// Adds a SASL extension, which goes to the broker with each token.
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.extensions.insert(name.into(), value.into());
        self
    }

    /// The endpoint's TLS. By default the system's roots are trusted.
    pub fn tls(self, tls: TlsClient) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// How long one request may take, from the name lookup on. By default it is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Checks the URL. The first token is fetched for the first login.
    ///
    /// # Errors
    /// If the endpoint's URL is not one that can be used.
    pub fn build(self) -> Result<OidcTokens, OidcUrlError> {
        let Self { source, parameters, extensions, tls, timeout } = self;
        let token = move |value| Token { value, extensions: extensions.clone() };
        let refresher = match source {
            Source::File(path) => Refresher::new(move || {
                Ok(Fetched { value: token(read_secret(&path, "bearer token")?), lifetime: Duration::ZERO })
            }),
            Source::Endpoint(url, grant) => {
                let url = reqwest::Url::parse(url.expose()).map_err(|_| OidcUrlError)?;
                if !["https", "http"].contains(&url.scheme()) {
                    return Err(OidcUrlError);
                }
                let endpoint = Endpoint { url, grant: *grant, parameters, tls, timeout };
                Refresher::new(move || {
                    let Fetched { value, lifetime } = endpoint.fetch()?;
                    Ok(Fetched { value: token(value), lifetime })
                })
            }
        };
        Ok(OidcTokens(Arc::new(refresher)))
    }
}

/// A provider of tokens for [`OAuthBearer`](crate::security::OAuthBearer). Clones share one token, so one can serve many clients.
#[derive(Clone)]
pub struct OidcTokens(Arc<Refresher<Token>>);

impl Provider<Token> for OidcTokens {
    fn provide(&self, reply: Reply<Token>) {
        self.0.provide(reply);
    }
}

opaque_debug!(OidcTokens);
