//! AWS's credential chain, by the crate `reqsign`.

mod shared_file;
mod surroundings;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};

use self::surroundings::{Surroundings, variables};
use super::https;
use super::refresher::{FetchError, Fetched, Refresher};
use crate::security::sasl::mechanism::opaque_debug;
use crate::security::{AwsCredentials, Provider, Reply, Secret};

/// For the whole chain, with any program that a profile runs.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The region in which a request to STS's global endpoint is signed.
const GLOBAL_REGION: &str = "us-east-1";
/// The settings of a web identity, as variables and in a profile.
const WEB_IDENTITY: [(&str, &str); 3] = [
    ("AWS_ROLE_ARN", "role_arn"),
    ("AWS_ROLE_SESSION_NAME", "role_session_name"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"),
];

/// Where to look for AWS credentials.
///
/// By default that is where AWS's SDKs look: the environment, the profile in the shared files, single sign-on, a web identity,
/// a profile's `credential_process`, a container's role, and an instance's role.
///
/// ```
/// use kloop::security::{AwsChainConfig, MskIam};
///
/// let login = MskIam::new(AwsChainConfig::new().role("arn:aws:iam::123456789012:role/billing").build());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AwsChainConfig {
    profile: Option<String>,
    keys: Option<AwsCredentials>,
    role: Option<String>,
    session_name: Option<String>,
    external_id: Option<Secret>,
    sts_region: Option<String>,
}

impl AwsChainConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses only this profile. Keys in the environment and the roles of a pod, a container or an instance are then passed over.
    pub fn profile(self, name: impl Into<String>) -> Self {
        Self { profile: Some(name.into()), ..self }
    }

    /// Uses these keys in place of the chain, to assume a [`role`](Self::role).
    pub fn keys(self, keys: AwsCredentials) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Assumes the role with this ARN, by the credentials that are found.
    pub fn role(self, arn: impl Into<String>) -> Self {
        Self { role: Some(arn.into()), ..self }
    }

    /// The name of the role's session. By default it is `kloop`. MSK renews a login only under the same name.
    pub fn session_name(self, name: impl Into<String>) -> Self {
        Self { session_name: Some(name.into()), ..self }
    }

    /// The external id that the role asks for.
    pub fn external_id(self, id: impl Into<Secret>) -> Self {
        Self { external_id: Some(id.into()), ..self }
    }

    /// The region whose STS is asked for the role. By default it is the environment's or the profile's.
    pub fn sts_region(self, region: impl Into<String>) -> Self {
        Self { sts_region: Some(region.into()), ..self }
    }

    /// Credentials that expire are shared by all connections and refreshed in good time. Others are looked up for each login.
    pub fn build(self) -> AwsChain {
        let fetch = move || https::run(TIMEOUT, "AWS's credential chain", self.fetch());
        AwsChain(Arc::new(Refresher::new(fetch)))
    }

    async fn fetch(&self) -> Result<Fetched<AwsCredentials>, FetchError> {
        let surroundings = Surroundings::default();
        let mut found = self
            .find(&surroundings)
            .await
            .map_err(|error| surroundings.failure("find AWS credentials", &error))?;
        if let (Some(role), Some(keys)) = (&self.role, &found) {
            let assumed = self.assume(role, keys, &surroundings.context(&variables())).await;
            found = assumed
                .map_err(|error| surroundings.failure(&format!("assume the AWS role {role}"), &error))?;
        }
        let found = found.ok_or_else(|| surroundings.nothing_found(self.profile.as_deref()))?;
        let lifetime =
            found.expires_in.and_then(|at| at.as_system_time().duration_since(SystemTime::now()).ok());
        let mut value = AwsCredentials::new(found.access_key_id, found.secret_access_key);
        value.session_token = found.session_token.map(Secret::from);
        Ok(Fetched { value, lifetime: lifetime.unwrap_or_default() })
    }

    async fn find(&self, surroundings: &Surroundings) -> reqsign_core::Result<Option<Credential>> {
        if let Some(keys) = &self.keys {
            return Ok(Some(Credential {
                access_key_id: keys.access_key_id.clone(),
                secret_access_key: keys.secret_access_key.expose().to_owned(),
                session_token: keys.session_token.as_ref().map(|token| token.expose().to_owned()),
                expires_in: None,
            }));
        }
        let mut variables = variables();
        let mut chain = DefaultCredentialProvider::builder();
        if let Some(profile) = &self.profile {
            chain = chain.with_profile(profile).no_env().no_ecs().no_imds();
            // They are a pod's own role.
            variables.retain(|name, _| !WEB_IDENTITY.iter().any(|(variable, _)| variable == name));
        }
        let context = surroundings.context(&variables);
        // `reqsign` assumes a profile's role only in a region, and takes a web identity only from variables.
        let region = self.region(&context).await?;
        variables.insert("AWS_REGION".to_owned(), region.unwrap_or_else(|| GLOBAL_REGION.to_owned()));
        let profile = self.shared_files().load(&context).await?;
        if profile.get("web_identity_token_file").is_some() {
            let settings = WEB_IDENTITY
                .iter()
                .filter_map(|&(variable, key)| Some((variable.to_owned(), profile.get(key)?.to_owned())));
            variables.extend(settings);
            chain = chain.no_profile();
        }
        chain.build().provide_credential(&surroundings.context(&variables)).await
    }

    fn shared_files(&self) -> SharedConfig {
        self.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile)
    }

    async fn region(&self, context: &Context) -> reqsign_core::Result<Option<String>> {
        match &self.sts_region {
            Some(region) => Ok(Some(region.clone())),
            None => self.shared_files().resolve_region(context).await,
        }
    }

    async fn assume(
        &self,
        role: &str,
        keys: &Credential,
        context: &Context,
    ) -> reqsign_core::Result<Option<Credential>> {
        let region = self.region(context).await?;
        let mut own = StaticCredentialProvider::new(&keys.access_key_id, &keys.secret_access_key);
        if let Some(token) = &keys.session_token {
            own = own.with_session_token(token);
        }
        let signer = Signer::new(
            context.clone(),
            own,
            RequestSigner::new("sts", region.as_deref().unwrap_or(GLOBAL_REGION)),
        );
        let session_name = self.session_name.as_deref().unwrap_or("kloop").to_owned();
        let mut sts =
            AssumeRoleCredentialProvider::new(role.to_owned(), signer).with_role_session_name(session_name);
        if let Some(region) = region {
            sts = sts.with_region(region).with_regional_sts_endpoint();
        }
        if let Some(id) = &self.external_id {
            sts = sts.with_external_id(id.expose().to_owned());
        }
        sts.provide_credential(context).await
    }
}

/// A provider of credentials for [`MskIam`](crate::security::MskIam). Clones share them, so one can serve many clients.
#[derive(Clone)]
pub struct AwsChain(Arc<Refresher<AwsCredentials>>);

impl Provider<AwsCredentials> for AwsChain {
    fn provide(&self, reply: Reply<AwsCredentials>) {
        self.0.provide(reply);
    }
}

opaque_debug!(AwsChain);
