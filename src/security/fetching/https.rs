//! One HTTP exchange, by `reqwest`. The lighter `ureq` would write every secret that it sends to its trace log.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use reqwest::redirect::Policy;
use reqwest::{Client, Request, StatusCode, Url};

use super::refresher::FetchError;
use crate::security::tls::crypto;
use crate::security::{TlsClient, TlsClientConfig};

const MAX_BODY: usize = 1 << 20;

/// Runs a fetch on the calling thread.
pub(super) fn run<T>(
    limit: Duration,
    what: &str,
    fetch: impl Future<Output = Result<T, FetchError>>,
) -> Result<T, FetchError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|error| FetchError::Unavailable(format!("cannot start to ask {what}: {error}")))?;
    let outcome = runtime.block_on(async { tokio::time::timeout(limit, fetch).await });
    // A name lookup that hangs is not waited for.
    runtime.shutdown_background();
    outcome
        .unwrap_or_else(|_| Err(FetchError::Unavailable(format!("{what} gave no answer within {limit:?}"))))
}

/// With no `tls` it trusts the system's roots. An error is the cause, and has no URL in it.
pub(super) async fn send(request: Request, tls: Option<&TlsClient>) -> Result<(StatusCode, Bytes), String> {
    let is_secure = request.url().scheme() == "https";
    let builder = Client::builder()
        .user_agent(concat!("kloop/", env!("CARGO_PKG_VERSION")))
        // A redirect could carry a secret to another host.
        .redirect(Policy::none());
    let builder = match is_secure {
        true => builder.tls_backend_preconfigured(trusting(tls)?),
        // A proxy would see the secrets, and cannot reach an address that is local to this machine.
        false => builder.tls_backend_preconfigured(trusting_nobody()?).no_proxy(),
    };
    let mut response = builder.build().map_err(cause)?.execute(request).await.map_err(cause)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if body.len() + chunk.len() > MAX_BODY {
            return Err("its answer is over 1 MiB".to_owned());
        }
        body.extend_from_slice(&chunk);
    }
    Ok((response.status(), body.into()))
}

/// Without the user, the password and the query, which may be secrets.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn trusting(tls: Option<&TlsClient>) -> Result<rustls::ClientConfig, String> {
    let tls = match tls {
        Some(tls) => tls.clone(),
        None => TlsClientConfig::new().build().map_err(|error| error.to_string())?,
    };
    tls.to_rustls().ok_or_else(|| "HTTPS goes through rustls, which cannot use these TLS settings".to_owned())
}

/// `reqwest` wants TLS settings even for a plain request, and the system may have no roots.
fn trusting_nobody() -> Result<rustls::ClientConfig, String> {
    let builder = rustls::ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth())
}

/// The innermost error is the one that says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
