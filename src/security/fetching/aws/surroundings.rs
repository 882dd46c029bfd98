//! The files, variables, programs, HTTP and hashes that `reqsign` works with.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, ErrorKind, FileRead, HttpSend, Result, StaticEnv,
};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::shared_file;
use crate::common::{lock, read_text};
use crate::security::fetching::https;
use crate::security::fetching::refresher::FetchError;
use crate::security::sasl::msk_iam::variable;
use crate::security::{Pem, TlsClientConfig};

/// How many characters of a service's explanation are shown.
const MAX_EXPLANATION: usize = 200;
const HTTPS_TIMEOUT: Duration = Duration::from_secs(10);
/// Plain HTTP goes to a container's or an instance's own service, which answers at once or is not there.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) type Variables = BTreeMap<String, String>;

pub(super) fn variables() -> Variables {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| name.starts_with("AWS_"))
        .filter_map(|name| Some((name.clone(), variable(&name)?)))
        .collect()
}

/// It notes what failed, since the chain only moves on to its next link.
#[derive(Clone, Debug, Default)]
pub(super) struct Surroundings(Arc<Mutex<Setbacks>>);

#[derive(Debug, Default)]
struct Setbacks {
    /// The chain has a few links, and each takes a few steps.
    steps: Vec<String>,
    may_pass: bool,
}

impl Surroundings {
    pub(super) fn context(&self, variables: &Variables) -> Context {
        Context::new()
            .with_env(StaticEnv {
                home_dir: std::env::home_dir(),
                envs: variables.clone().into_iter().collect(),
            })
            .with_file_read(self.clone())
            .with_http_send(self.clone())
            .with_command_execute(self.clone())
            .with_crypto(self.clone())
    }

    pub(super) fn nothing_found(&self, profile: Option<&str>) -> FetchError {
        let place = match profile {
            Some(profile) => format!("the profile {profile:?}"),
            None => "the environment, the profile, a web identity, or a container's or an instance's role"
                .to_owned(),
        };
        let setbacks = lock(&self.0);
        let steps = String::from_iter(setbacks.steps.iter().rev().map(|step| format!("; {step}")));
        let message = format!("no AWS key is in {place}{steps}");
        if setbacks.may_pass { FetchError::Unavailable(message) } else { FetchError::Refused(message) }
    }

    pub(super) fn failure(&self, step: &str, error: &Error) -> FetchError {
        let last_step = lock(&self.0).steps.last().map(|step| format!("; {step}")).unwrap_or_default();
        match error.kind() {
            ErrorKind::Unexpected | ErrorKind::RateLimited => {
                FetchError::Unavailable(format!("cannot {step}: {error}{last_step}"))
            }
            _ => FetchError::Refused(format!("cannot {step}: {error}")),
        }
    }

    fn note(&self, step: String, may_pass: bool) -> Error {
        let mut setbacks = lock(&self.0);
        if !setbacks.steps.contains(&step) {
            setbacks.steps.push(step.clone());
        }
        setbacks.may_pass |= may_pass;
        Error::unexpected(step)
    }
}

impl FileRead for Surroundings {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        match read_text(Path::new(path)) {
            // The others are tokens, and JSON objects for single sign-on.
            Ok(text)
                if text.lines().any(|line| line.trim_start().starts_with('['))
                    && !text.trim_start().starts_with('{') =>
            {
                Ok(shared_file::tidy(&text).into())
            }
            Ok(text) => Ok(text.trim().into()),
            Err(error) => {
                Err(self.note(format!("cannot read {path:?}: {}", error.kind()), false).with_source(error))
            }
        }
    }
}

impl HttpSend for Surroundings {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let mut request = reqwest::Request::try_from(request)
            .map_err(|_| Error::config_invalid("an AWS endpoint's URL is malformed"))?;
        send_to_configured_sts(&mut request)?;
        let url = https::shown(request.url());
        let is_secure = request.url().scheme() == "https";
        let bundle = variable("AWS_CA_BUNDLE").filter(|_| is_secure);
        let tls = bundle.map(|path| TlsClientConfig::new().roots(Pem::file(path)).build()).transpose();
        let tls = tls.map_err(|error| self.note(error.to_string(), false))?;
        let limit = if is_secure { HTTPS_TIMEOUT } else { LOCAL_TIMEOUT };
        let answer = tokio::time::timeout(limit, https::send(request, tls.as_ref())).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("no answer came within {limit:?}")));
        let (status, body) = answer.map_err(|cause| self.note(format!("cannot ask {url}: {cause}"), true))?;
        if !status.is_success() {
            self.note(
                format!("{url} answered {status}{}", explanation(&body).unwrap_or_default()),
                status.is_server_error() || status == 429,
            );
        }
        let mut response = http::Response::new(body);
        *response.status_mut() = status;
        Ok(response)
    }
}

/// The code and the message of an error from STS.
fn explanation(body: &[u8]) -> Option<String> {
    let body = str::from_utf8(body).ok()?;
    let element = |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    Some(format!(", {}, {}", element("Code")?, element("Message")?).chars().take(MAX_EXPLANATION).collect())
}

/// `reqsign` overlooks these variables for a role that a profile assumes. The signed `Host` header stays, so the signature holds.
fn send_to_configured_sts(request: &mut reqwest::Request) -> Result<()> {
    let is_public_sts =
        request.url().host_str().is_some_and(|host| host.starts_with("sts.") && host.contains(".amazonaws."));
    let is_ignored = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let configured = variable("AWS_ENDPOINT_URL_STS").or_else(|| variable("AWS_ENDPOINT_URL"));
    if let Some(endpoint) = configured.filter(|_| is_public_sts && !is_ignored) {
        let mut url = reqwest::Url::parse(&endpoint)
            .map_err(|_| Error::config_invalid("the URL for STS is malformed"))?;
        url.set_query(request.url().query());
        *request.url_mut() = url;
    }
    Ok(())
}

impl CommandExecute for Surroundings {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|error| self.note(format!("cannot run {program:?}: {error}"), false))?;
        if output.status.success() {
            // This shows only if the chain finds nothing.
            self.note(format!("{program:?} printed no keys in the form of `credential_process`"), false);
        } else {
            self.note(format!("{program:?} failed with {}", output.status), true);
        }
        // `reqsign` would log what the program wrote to its standard error, which may have a secret.
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: Vec::new(),
        })
    }
}

impl CryptoProvider for Surroundings {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(Sha1::digest(input).into())
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(Sha256::digest(input).into())
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        let mac = Hmac::<Sha1>::new_from_slice(key).expect("HMAC takes a key of any length");
        Ok(mac.chain_update(input).finalize().into_bytes().into())
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        Ok(mac.chain_update(input).finalize().into_bytes().into())
    }
}
