//! Lists the topics of a cluster in Google's Managed Service for Apache Kafka, with Application Default Credentials.
//!
//! `cargo run --manifest-path examples/google/Cargo.toml -- HOST:9092 ACCOUNT@PROJECT.iam.gserviceaccount.com`

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gcp_auth::TokenProvider;
use kloop::admin::Admin;
use kloop::client::ClientConfig;
use kloop::common::BoxError;
use kloop::security::{OAuthBearer, Provider, Reply, TlsClientConfig, Token};
use serde_json::json;
use tokio::runtime::{Handle, Runtime};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// `gcp_auth` keeps a token until it is about to expire, so one fetch serves all connections.
#[derive(Clone)]
struct GoogleTokens {
    source: Arc<dyn TokenProvider>,
    account: String,
    runtime: Handle,
}

impl GoogleTokens {
    async fn fetch(self) -> Result<Token, BoxError> {
        let access = self.source.token(&[SCOPE]).await?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        // The broker wants the access token where a JWT has its signature.
        let header = json!({"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"});
        let claims =
            json!({"iss": "Google", "sub": self.account, "iat": now, "exp": access.expires_at().as_second()});
        let parts = [header.to_string(), claims.to_string(), access.as_str().to_owned()];
        Ok(Token::new(parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".")))
    }
}

impl Provider<Token> for GoogleTokens {
    fn provide(&self, reply: Reply<Token>) {
        let fetch = self.clone().fetch();
        self.runtime.spawn(async move { reply.finish(fetch.await) });
    }
}

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [brokers, account] = &arguments[..] else {
        return Err("give HOST:PORT and the account's email address".into());
    };
    let runtime = Runtime::new()?;
    let source = runtime.block_on(gcp_auth::provider())?;
    let tokens = GoogleTokens { source, account: account.clone(), runtime: runtime.handle().clone() };

    let config =
        ClientConfig::new(brokers).tls(TlsClientConfig::new().build()?).sasl(OAuthBearer::new(tokens));
    let mut admin = Admin::new(config.into())?;
    println!("{:#?}", admin.list_topics().wait(Duration::from_secs(60))?);
    Ok(())
}
