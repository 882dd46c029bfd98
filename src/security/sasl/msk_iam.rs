//! `AWS_MSK_IAM`, whose one token is a request presigned by AWS Signature Version 4, as JSON.
//!
//! The crate `aws-sigv4` would write the session token to its trace log, so the signing is ours.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::mechanism::{ClientStep, Exchange, Mechanism, opaque_debug};
use super::scram::ScramHash::Sha256;
use super::{hex, refusal};
use crate::common::{BoxError, map_of};
use crate::security::provider::Question;
use crate::security::{AuthenticationContext, Provider, Reply, Secret};

const SERVICE: &str = "kafka-cluster";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const USER_AGENT: &str = concat!("kloop/", env!("CARGO_PKG_VERSION"));

/// An AWS access key, and the session token of a temporary one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AwsCredentials {
    /// The key's id.
    pub access_key_id: String,
    /// Its secret.
    pub secret_access_key: Secret,
    /// The session token.
    pub session_token: Option<Secret>,
}

impl AwsCredentials {
    /// A key with no session token.
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<Secret>) -> Self {
        Self {
            access_key_id: access_key_id.into(),
            secret_access_key: secret_access_key.into(),
            session_token: None,
        }
    }

    /// Sets the session token.
    #[must_use]
    pub fn session_token(self, token: impl Into<Secret>) -> Self {
        Self { session_token: Some(token.into()), ..self }
    }
}

impl Provider<Self> for AwsCredentials {
    fn provide(&self, reply: Reply<Self>) {
        reply.finish(Ok(self.clone()));
    }
}

/// Amazon MSK's IAM login. To look for credentials as AWS's SDKs do, give it an [`AwsChain`](crate::security::AwsChain).
#[derive(Clone)]
pub struct MskIam {
    credentials: Arc<dyn Provider<AwsCredentials>>,
    region: Option<String>,
    /// For a host name that has none, as behind a private link.
    fallback_region: Option<String>,
}

impl MskIam {
    /// Takes [`AwsCredentials`], or something that provides them.
    pub fn new(credentials: impl Provider<AwsCredentials> + 'static) -> Self {
        let fallback_region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        Self { credentials: Arc::new(credentials), region: None, fallback_region }
    }

    /// The cluster's region. By default it is read from each broker's host name, or else from `AWS_REGION` or `AWS_DEFAULT_REGION`.
    #[must_use]
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// The region to use if neither the host name nor the environment has one.
    #[cfg(feature = "properties")]
    pub(crate) fn last_resort_region(self, region: &str) -> Self {
        Self { fallback_region: self.fallback_region.or_else(|| Some(region.to_owned())), ..self }
    }

    /// The token that a login to `host` sends at `time`. It is a secret for 15 minutes.
    ///
    /// # Errors
    /// If no region is set and the host's name has none.
    #[doc(hidden)] // For the test that compares it with Amazon's own.
    pub fn payload(
        &self,
        credentials: &AwsCredentials,
        host: &str,
        time: SystemTime,
    ) -> Result<Secret, BoxError> {
        let region = self.region.clone().or_else(|| region_in(host)).or_else(|| self.fallback_region.clone());
        let region = region.ok_or_else(|| {
            refusal(format!(
                "the host name {host} has no AWS region in it; set the region of MskIam, or set AWS_REGION"
            ))
        })?;
        let timestamp = humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH))
            .to_string()
            .replace(['-', ':'], "");
        let scope = [&timestamp[..8], &region, SERVICE, "aws4_request"];
        let key_and_scope = format!("{}/{}", credentials.access_key_id, scope.join("/"));
        let action = format!("{SERVICE}:Connect");
        let mut query = BTreeMap::from([
            ("Action", &*action),
            ("X-Amz-Algorithm", ALGORITHM),
            ("X-Amz-Credential", &key_and_scope),
            ("X-Amz-Date", &timestamp),
            ("X-Amz-Expires", "900"),
            ("X-Amz-SignedHeaders", "host"),
        ]);
        query
            .extend(credentials.session_token.as_ref().map(|token| ("X-Amz-Security-Token", token.expose())));

        let pairs = Vec::from_iter(
            query.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED))),
        );
        let request =
            format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", pairs.join("&"), hex(&Sha256.digest(b"")));
        let signed =
            [ALGORITHM, &timestamp, &scope.join("/"), &hex(&Sha256.digest(request.as_bytes()))].join("\n");
        let key = ["AWS4", credentials.secret_access_key.expose()].concat().into_bytes().into();
        let signature = hex(&scope
            .into_iter()
            .chain([&*signed])
            .fold(key, |key: super::scram::Key, part| Sha256.hmac(&key, part)));

        query.extend([
            ("X-Amz-Signature", &*signature),
            ("host", host),
            ("user-agent", USER_AGENT),
            ("version", "2020_10_22"),
        ]);
        let fields = map_of(query.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)));
        Ok(serde_json::to_string(&fields)?.into())
    }
}

/// An environment variable, trimmed as Java's SDK does. An empty one is as good as none.
pub(in crate::security) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The label after `kafka` or `kafka-serverless`, if it looks like `eu-west-1`.
fn region_in(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase();
    let labels = Vec::from_iter(host.split('.'));
    let is_region =
        |label: &str| label.matches('-').count() >= 2 && label.ends_with(|c: char| c.is_ascii_digit());
    labels
        .windows(2)
        .rfind(|pair| pair[0].starts_with("kafka") && is_region(pair[1]))
        .map(|pair| pair[1].to_owned())
}

impl Mechanism for MskIam {
    fn name(&self) -> &str {
        "AWS_MSK_IAM"
    }

    fn start(&self, host: &str) -> Box<dyn Exchange> {
        Box::new(Signing { mechanism: self.clone(), host: host.to_owned(), credentials: Question::default() })
    }
}

struct Signing {
    mechanism: MskIam,
    host: String,
    credentials: Question<AwsCredentials>,
}

impl Exchange for Signing {
    fn step(
        &mut self,
        challenge: Option<&[u8]>,
        context: &AuthenticationContext<'_>,
    ) -> Result<ClientStep, BoxError> {
        match challenge {
            Some([]) => Err(refusal(
                "the broker did not confirm the IAM login; check the credentials and their policy",
            )),
            Some(_) => Ok(ClientStep::Done),
            None => {
                let Some(credentials) = self.credentials.of(&self.mechanism.credentials, context)? else {
                    return Ok(ClientStep::Wait);
                };
                let payload = self.mechanism.payload(&credentials, &self.host, context.wall_time)?;
                Ok(ClientStep::Send(payload.expose().to_owned().into()))
            }
        }
    }
}

opaque_debug!(MskIam);
