//! The keys of a token endpoint, as Java, librdkafka and Strimzi's login handler have them.

use std::time::Duration;

use super::PropertiesError;
use super::jaas::Jaas;
use super::reader::{Apply, Reader, Result};
use super::tls::inline;
use crate::security::{
    Assertion, AssertionAlgorithm, Credentials, Grant, Keystore, OAuthBearer, OidcConfig, Pem, TlsClient,
    TlsClientConfig, TlsIdentity, Token,
};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

pub(super) fn read(keys: &Reader<'_>, jaas: &Jaas) -> Result<OAuthBearer> {
    let extensions = read_extensions(keys, jaas)?;
    if let Some(token) = jaas.option("oauth.access.token") {
        let token = extensions
            .into_iter()
            .fold(Token::new(token), |token, (name, value)| token.extension(name, value));
        return Ok(OAuthBearer::new(token));
    }
    let config = extensions
        .into_iter()
        .fold(read_source(keys, jaas)?, |config, (name, value)| config.extension(name, value));
    let tokens = config.build().map_err(|_| {
        let entry = keys.get(URL).or(keys.get("sasl.jaas.config")).expect("one of them gave the URL");
        entry.must_be("set to a token endpoint's URL, which begins with https://, http:// or file:")
    })?;
    Ok(OAuthBearer::new(tokens))
}

fn read_source(keys: &Reader<'_>, jaas: &Jaas) -> Result<OidcConfig> {
    if let Some(path) = jaas.option("oauth.access.token.location") {
        return Ok(OidcConfig::token_file(path));
    }
    let url = keys.text(URL).or(jaas.option("oauth.token.endpoint.uri"));
    let url = url.ok_or(PropertiesError::Missing { key: URL, reason: "the settings ask for OIDC" })?;
    if let Some(path) = reqwest::Url::parse(url)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| url.to_file_path().ok())
    {
        return Ok(OidcConfig::token_file(path));
    }
    let scope = keys.text("sasl.oauthbearer.scope").or(jaas.option("scope")).or(jaas.option("oauth.scope"));
    let timeouts =
        [keys.millis("sasl.login.connect.timeout.ms")?, keys.millis("sasl.login.read.timeout.ms")?];
    // Java's limits are for one step each, so ours for the whole request only grows by them.
    let timeout = timeouts.into_iter().flatten().fold(Duration::from_secs(10), Duration::saturating_add);
    let (grant, client_id) = read_grant(keys, jaas)?;
    Ok(OidcConfig::new(url, grant)
        .apply(OidcConfig::scope, scope.filter(|scope| !scope.is_empty()))
        .apply(|config, id| config.parameter("client_id", id), client_id)
        .apply(|config, audience| config.parameter("audience", audience), jaas.option("oauth.audience"))
        .apply(OidcConfig::tls, read_tls(keys, jaas)?)
        .timeout(timeout))
}

/// Also gives the client's id, if the grant does not carry it.
fn read_grant<'a>(keys: &Reader<'a>, jaas: &'a Jaas) -> Result<(Grant, Option<&'a str>)> {
    let first = |names: [&'static str; 2], options: [&str; 2]| {
        let values =
            names.map(|name| keys.text(name)).into_iter().chain(options.map(|option| jaas.option(option)));
        values.flatten().next()
    };
    let id = first(
        ["sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"],
        ["clientId", "oauth.client.id"],
    );
    let secret = first(
        ["sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"],
        ["clientSecret", "oauth.client.secret"],
    );
    let is_encoded = keys.flag("sasl.oauthbearer.header.urlencode")?.unwrap_or(false);
    let grant = match (asks_for_jwt_bearer(keys, jaas)?, read_assertion(keys, jaas)?, id.zip(secret)) {
        (true, Some(assertion), _) => Grant::jwt_bearer(assertion),
        (true, None, _) => {
            let key = "sasl.oauthbearer.assertion.private.key.file or sasl.oauthbearer.assertion.file";
            return Err(PropertiesError::Missing { key, reason: "the JWT-bearer grant needs an assertion" });
        }
        (false, Some(assertion), _) => return Ok((Grant::client_assertion(assertion), id)),
        (false, None, Some((id, secret))) if is_encoded => {
            Grant::encoded_client_credentials(Credentials::new(id, secret))
        }
        (false, None, Some((id, secret))) => Grant::client_credentials(Credentials::new(id, secret)),
        (false, None, None) => {
            let key = "sasl.oauthbearer.client.id and sasl.oauthbearer.client.secret, or clientId and clientSecret in sasl.jaas.config,";
            return Err(PropertiesError::Missing { key, reason: "the token endpoint needs both" });
        }
    };
    Ok((grant, None))
}

fn asks_for_jwt_bearer(keys: &Reader<'_>, jaas: &Jaas) -> Result<bool> {
    let has_other_grant =
        ["oauth.refresh.token", "oauth.refresh.token.location", "oauth.password.grant.username"]
            .iter()
            .any(|option| jaas.option(option).is_some());
    if let Some(entry) = keys.get("sasl.jaas.config").filter(|_| has_other_grant) {
        return Err(entry
            .refused("kloop has no refresh-token or password grant; use a client's secret or an assertion"));
    }
    let by_librdkafka =
        keys.choice("sasl.oauthbearer.grant.type", &[("client_credentials", false), (JWT_BEARER, true)])?;
    let Some(retriever) = keys.get("sasl.oauthbearer.jwt.retriever.class") else {
        return Ok(by_librdkafka == Some(true));
    };
    match retriever.class_names().next().unwrap_or_default() {
        "JwtBearerJwtRetriever" => Ok(true),
        "DefaultJwtRetriever" | "ClientCredentialsJwtRetriever" | "FileJwtRetriever" => Ok(by_librdkafka == Some(true)),
        _ => Err(retriever.refused("kloop loads no class; remove this key, and give ClientConfig::sasl an OAuthBearer with your own Provider")),
    }
}

fn read_assertion(keys: &Reader<'_>, jaas: &Jaas) -> Result<Option<Assertion>> {
    if let Some(path) =
        keys.text("sasl.oauthbearer.assertion.file").or(jaas.option("oauth.client.assertion.location"))
    {
        return Ok(Some(Assertion::file(path)));
    }
    if let Some(jwt) = jaas.option("oauth.client.assertion") {
        return Ok(Some(Assertion::fixed(jwt)));
    }
    let in_settings = keys.text("sasl.oauthbearer.assertion.private.key.pem").map(inline);
    let Some(key) = keys.text("sasl.oauthbearer.assertion.private.key.file").map(Pem::file).or(in_settings)
    else {
        return Ok(None);
    };
    let algorithms = [("RS256", AssertionAlgorithm::Rs256), ("ES256", AssertionAlgorithm::Es256)];
    let algorithm = keys.choice("sasl.oauthbearer.assertion.algorithm", &algorithms)?;
    let seconds = |key| Ok(keys.count(key)?.map(Duration::from_secs));
    let claim = |name: &'static str| move |assertion: Assertion, value: &str| assertion.claim(name, value);
    let template = keys.text("sasl.oauthbearer.assertion.jwt.template.file");
    let assertion = Assertion::signed(key, algorithm.unwrap_or(AssertionAlgorithm::Rs256))
        .apply(Assertion::key_password, keys.text("sasl.oauthbearer.assertion.private.key.passphrase"))
        .apply(Assertion::template, keys.text("sasl.oauthbearer.assertion.template.file").or(template))
        .apply(claim("iss"), keys.text("sasl.oauthbearer.assertion.claim.iss"))
        .apply(claim("sub"), keys.text("sasl.oauthbearer.assertion.claim.sub"))
        .apply(claim("aud"), keys.text("sasl.oauthbearer.assertion.claim.aud"))
        .apply(Assertion::lifetime, seconds("sasl.oauthbearer.assertion.claim.exp.seconds")?)
        .apply(Assertion::backdating, seconds("sasl.oauthbearer.assertion.claim.nbf.seconds")?)
        .apply(Assertion::unique_id, keys.flag("sasl.oauthbearer.assertion.claim.jti.include")?);
    Ok(Some(assertion))
}

fn read_extensions(keys: &Reader<'_>, jaas: &Jaas) -> Result<Vec<(String, String)>> {
    let owned = |(name, value): (&str, &str)| (name.trim().to_owned(), value.trim().to_owned());
    let listed =
        keys.value("sasl.oauthbearer.extensions", "pairs such as name=value, apart by commas", |text| {
            text.split(',')
                .filter(|pair| !pair.trim().is_empty())
                .map(|pair| pair.split_once('=').map(owned))
                .collect()
        })?;
    let mut extensions: Vec<_> = listed.unwrap_or_default();
    extensions.extend(
        jaas.options_under("extension_").chain(jaas.options_under("oauth.sasl.extension.")).map(owned),
    );
    Ok(extensions)
}

/// As in Java, the endpoint's TLS is set in the login module, and owes nothing to the brokers'.
fn read_tls(keys: &Reader<'_>, jaas: &Jaas) -> Result<Option<TlsClient>> {
    let option = |name: &str| jaas.option(name).or_else(|| jaas.option(&format!("oauth.{name}")));
    let store = |location, password| {
        Some(Keystore::file(option(location)?).apply(Keystore::password, option(password)))
    };
    let roots = [
        keys.text("https.ca.location").and_then(super::tls::at_location),
        keys.text("https.ca.pem").or(option("ssl.truststore.certificates")).map(inline),
    ];
    let roots = roots
        .into_iter()
        .flatten()
        .map(Keystore::from)
        .chain(store("ssl.truststore.location", "ssl.truststore.password"));
    let roots = Vec::from_iter(roots);
    let identity = store("ssl.keystore.location", "ssl.keystore.password").map(|store| {
        TlsIdentity::from_keystore(store).apply(TlsIdentity::key_password, option("ssl.key.password"))
    });
    if roots.is_empty() && identity.is_none() {
        return Ok(None);
    }
    let tls = roots.into_iter().fold(TlsClientConfig::new(), TlsClientConfig::truststore);
    let tls = tls.apply(TlsClientConfig::identity, identity).build();
    tls.map(Some).map_err(|error| PropertiesError::Tls(error.into()))
}
