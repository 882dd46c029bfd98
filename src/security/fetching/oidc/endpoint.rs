//! One request to a token endpoint, and what its answer means.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, StatusCode, Url};
use serde_json::Value;

use super::grant::{Grant, Proof};
use crate::security::fetching::https;
use crate::security::fetching::refresher::{FetchError, Fetched};
use crate::security::{Secret, TlsClient};

/// For a token that does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);
/// How many characters of an endpoint's explanation are shown.
const MAX_EXPLANATION: usize = 200;

pub(super) struct Endpoint {
    pub(super) url: Url,
    pub(super) grant: Grant,
    pub(super) parameters: BTreeMap<String, Secret>,
    pub(super) tls: Option<TlsClient>,
    pub(super) timeout: Duration,
}

impl Endpoint {
    pub(super) fn fetch(&self) -> Result<Fetched<Secret>, FetchError> {
        let name = format!("the token endpoint {}", https::shown(&self.url));
        let proof = self.grant.proof()?;
        let (status, body) = https::run(self.timeout, &name, async {
            let sent = https::send(self.request(&proof), self.tls.as_ref()).await;
            sent.map_err(|cause| FetchError::Unavailable(format!("cannot ask {name}: {cause}")))
        })?;
        let answer: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&body).0).unwrap_or_default();
        if !status.is_success() || answer["error"].is_string() {
            return Err(failure(&name, status, &answer, &proof));
        }
        // Google gives only an id token for the JWT-bearer grant.
        let token = ["access_token", "id_token"].iter().find_map(|field| answer[field].as_str());
        let token = token.ok_or_else(|| {
            FetchError::Unavailable(format!(
                "{name} answered with no access_token; check that this is the URL for tokens"
            ))
        })?;
        Ok(Fetched { value: token.into(), lifetime: lifetime(token, &answer) })
    }

    fn request(&self, proof: &Proof) -> Request {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(proof.fields.iter().map(|(name, value)| (name, value.expose())));
        form.extend_pairs(self.parameters.iter().map(|(name, value)| (name, value.expose())));
        let mut request = Request::new(Method::POST, self.url.clone());
        *request.body_mut() = Some(form.finish().into());
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        if let Some(authorization) = &proof.authorization {
            let mut value = HeaderValue::from_str(authorization.expose()).expect("base64 fits a header");
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        request
    }
}

fn failure(name: &str, status: StatusCode, answer: &Value, proof: &Proof) -> FetchError {
    let parts = ["error", "error_description"].iter().filter_map(|field| answer[field].as_str());
    let mut explanation = String::from_iter(parts.map(|part| format!(", {part}")));
    for secret in proof
        .authorization
        .iter()
        .chain([&proof.secret])
        .map(Secret::expose)
        .filter(|secret| !secret.is_empty())
    {
        explanation = explanation.replace(secret, "<secret>");
    }
    let explanation = String::from_iter(explanation.chars().take(MAX_EXPLANATION));
    let said = format!("{name} answered {status}{explanation}");
    match status.as_u16() {
        200 | 400 | 401 | 403 => FetchError::Refused(format!(
            "{said}; check the client's id, its secret or assertion, and the scope"
        )),
        408 | 425 | 429 | 500.. => FetchError::Unavailable(said),
        _ => FetchError::Refused(format!("{said}; check that this is the URL for tokens")),
    }
}

/// The shorter of what the answer and the token say. An expiry in the past means that one of the clocks is wrong, and is passed over.
fn lifetime(token: &str, answer: &Value) -> Duration {
    let by_token = expiry(token).and_then(|expiry| expiry.duration_since(SystemTime::now()).ok());
    seconds(&answer["expires_in"]).into_iter().chain(by_token).min().unwrap_or(ASSUMED_LIFETIME)
}

fn expiry(jwt: &str) -> Option<SystemTime> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(seconds(&claims["exp"])?)
}

/// Microsoft's older endpoint writes numbers as strings.
fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}
