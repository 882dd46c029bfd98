//! The unsigned JWT that both clients can make for a cluster in development.

use std::collections::BTreeMap;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

use super::jaas::Jaas;
use crate::security::{Provider, Reply, Secret, Token};

const DEFAULT_SECONDS: u64 = 3600;

pub(super) struct UnsignedToken {
    claims: Map<String, Value>,
    seconds: u64,
    extensions: BTreeMap<String, Secret>,
}

impl UnsignedToken {
    /// From Java's options, if they make any claim.
    pub(super) fn from_jaas(jaas: &Jaas) -> Option<Self> {
        let under = |prefix: &'static str, convert: fn(&str) -> Option<Value>| {
            jaas.options_under(prefix).filter_map(move |(name, text)| Some((name.to_owned(), convert(text)?)))
        };
        let claims = Map::from_iter(
            under("unsecuredLoginStringClaim_", |text| Some(text.into()))
                .chain(under("unsecuredLoginNumberClaim_", |text| text.parse::<f64>().ok().map(Value::from)))
                // A list begins with its own separator.
                .chain(under("unsecuredLoginListClaim_", |text| {
                    Some(text.split(text.chars().next()?).skip(1).collect())
                })),
        );
        let seconds = jaas.option("unsecuredLoginLifetimeSeconds").and_then(|text| text.parse().ok());
        let extensions = jaas
            .options_under("unsecuredLoginExtension_")
            .map(|(name, value)| (name.to_owned(), value.into()));
        (!claims.is_empty()).then(|| Self {
            claims,
            seconds: seconds.unwrap_or(DEFAULT_SECONDS),
            extensions: extensions.collect(),
        })
    }

    /// From librdkafka's `sasl.oauthbearer.config`.
    pub(super) fn from_words(text: &str) -> Option<Self> {
        let words =
            text.split_whitespace().map(|word| word.split_once('=')).collect::<Option<BTreeMap<_, _>>>()?;
        let named = |key: &str, default: &str| words.get(key).copied().unwrap_or(default).to_owned();
        let mut claims =
            Map::from_iter([(named("principalClaimName", "sub"), Value::from(*words.get("principal")?))]);
        claims.extend(
            words.get("scope").map(|scope| (named("scopeClaimName", "scope"), scope.split(',').collect())),
        );
        let seconds = words.get("lifeSeconds").map_or(Some(DEFAULT_SECONDS), |text| text.parse().ok())?;
        let extensions = words
            .iter()
            .filter_map(|(name, &value)| Some((name.strip_prefix("extension_")?.to_owned(), value.into())));
        Some(Self { claims, seconds, extensions: extensions.collect() })
    }
}

impl Provider<Token> for UnsignedToken {
    fn provide(&self, reply: Reply<Token>) {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut claims = self.claims.clone();
        claims.extend([
            ("iat".to_owned(), now.into()),
            ("exp".to_owned(), now.saturating_add(self.seconds).into()),
        ]);
        let [header, claims] = [r#"{"alg":"none"}"#.to_owned(), Value::from(claims).to_string()]
            .map(|part| URL_SAFE_NO_PAD.encode(part));
        reply.finish(Ok(Token {
            value: format!("{header}.{claims}.").into(),
            extensions: self.extensions.clone(),
        }));
    }
}
