//! The AWS credentials that can be had without a network: those of the environment, and of the shared file.

use std::path::PathBuf;

use super::jaas::Jaas;
use super::reader::Apply;
use crate::security::{AuthenticationError, AwsCredentials, Provider, Reply};

const NAMES: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];

/// Looks again for each login, so that renewed credentials take effect.
pub(super) struct LocalCredentials {
    profile: Option<String>,
    wants_role: bool,
}

impl LocalCredentials {
    pub(super) fn new(jaas: &Jaas) -> Self {
        Self {
            profile: jaas.option("awsProfileName").map(str::to_owned),
            wants_role: jaas.option("awsRoleArn").is_some(),
        }
    }

    pub(super) fn find(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<AwsCredentials, &'static str> {
        if self.wants_role {
            return Err(
                "kloop assumes no role; get the role's credentials, and give ClientConfig::sasl an MskIam with them",
            );
        }
        let from_variables =
            || gather(|name| variable(&name.to_ascii_uppercase())).filter(|_| self.profile.is_none());
        let from_file = || {
            let in_home = || std::env::home_dir().map(|home| home.join(".aws").join("credentials"));
            let path = variable("AWS_SHARED_CREDENTIALS_FILE").map(PathBuf::from).or_else(in_home)?;
            let profile = self.profile.clone().or_else(|| variable("AWS_PROFILE"));
            in_profile(&super::text::read(&path).ok()?, profile.as_deref().unwrap_or("default"))
        };
        from_variables().or_else(from_file).ok_or(
            "no AWS key is in the environment or in that profile of the shared credentials file; put one there, or give ClientConfig::sasl an MskIam with a Provider",
        )
    }
}

fn gather(get: impl Fn(&str) -> Option<String>) -> Option<AwsCredentials> {
    let [id, secret, token] = NAMES.map(|name| get(name).filter(|value| !value.is_empty()));
    Some(AwsCredentials::new(id?, secret?).apply(AwsCredentials::session_token, token))
}

fn in_profile(text: &str, profile: &str) -> Option<AwsCredentials> {
    let heading = format!("[{profile}]");
    gather(|name| {
        let lines = text.lines().map(str::trim).skip_while(|line| *line != heading).skip(1);
        let mut pairs =
            lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().to_owned())
    })
}

impl Provider<AwsCredentials> for LocalCredentials {
    fn provide(&self, reply: Reply<AwsCredentials>) {
        let found = self.find(|name| std::env::var(name).ok());
        reply.finish(found.map_err(|problem| AuthenticationError::new(problem).into()));
    }
}
