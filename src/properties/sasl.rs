//! The keys of a login.

use super::jaas::Jaas;

use super::reader::{Reader, Result};
use super::unsigned_token::UnsignedToken;
use super::{Entry, PropertiesError};
use crate::client::ClientConfig;
use crate::security::{AuthenticationError, Credentials, OAuthBearer, Plain, Reply, Scram, Token};

/// The keys that show that a login is meant.
pub(super) const LOGIN: [&str; 6] = [
    "sasl.jaas.config",
    "sasl.username",
    "sasl.password",
    "sasl.oauthbearer.config",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.kerberos.keytab",
];

#[derive(Clone, Copy)]
enum Mechanism {
    Plain,
    Scram256,
    Scram512,
    OAuthBearer,
    MskIam,
    Kerberos,
}

/// Whose classes handle a login.
#[derive(Clone, Copy, PartialEq)]
enum Handler {
    Default,
    Iam,
    Oidc,
}

pub(super) fn read(keys: &Reader<'_>, config: ClientConfig) -> Result<ClientConfig> {
    let jaas = read_jaas(keys)?;
    let (entry, mechanism) = read_mechanism(keys, &jaas)?;
    let handler = read_handlers(keys)?;
    Ok(match mechanism {
        Mechanism::Plain => config.sasl(Plain::new(read_credentials(keys, &jaas)?)),
        Mechanism::Scram256 => config.sasl(Scram::sha_256(read_credentials(keys, &jaas)?)),
        Mechanism::Scram512 => config.sasl(Scram::sha_512(read_credentials(keys, &jaas)?)),
        Mechanism::Kerberos => kerberos(entry, keys, &jaas, config)?,
        Mechanism::OAuthBearer if handler == Handler::Oidc || asks_for_oidc(keys, &jaas)? => {
            oidc(entry, keys, &jaas, config)?
        }
        Mechanism::OAuthBearer if handler == Handler::Default => config.sasl(read_bearer(keys, &jaas)?),
        // MSK takes the same identity by either mechanism, on the same port.
        Mechanism::OAuthBearer | Mechanism::MskIam => msk_iam(entry, &jaas, config)?,
    })
}

pub(super) fn read_jaas(keys: &Reader<'_>) -> Result<Jaas> {
    let form = "one login module, as in: org.apache.kafka.common.security.plain.PlainLoginModule required username=\"...\" password=\"...\";";
    Ok(keys.value("sasl.jaas.config", form, Jaas::parse)?.unwrap_or_default())
}

/// Also gives the key that names it, or that implies it.
fn read_mechanism<'a>(keys: &Reader<'a>, jaas: &Jaas) -> Result<(&'a Entry, Mechanism)> {
    let names = [
        ("PLAIN", Mechanism::Plain),
        ("SCRAM-SHA-256", Mechanism::Scram256),
        ("SCRAM-SHA-512", Mechanism::Scram512),
        ("OAUTHBEARER", Mechanism::OAuthBearer),
        ("AWS_MSK_IAM", Mechanism::MskIam),
        ("GSSAPI", Mechanism::Kerberos),
    ];
    if let Some(named) = keys.get("sasl.mechanism").zip(keys.choice("sasl.mechanism", &names)?) {
        return Ok(named);
    }
    // Kerberos is both clients' default, but whoever gives other credentials has forgotten the key.
    let has_other_module = !jaas.module.is_empty() && jaas.module != "Krb5LoginModule";
    let others =
        ["sasl.username", "sasl.password", "sasl.oauthbearer.config", "sasl.oauthbearer.token.endpoint.url"];
    if has_other_module || keys.any_of(&others).is_some() {
        let reason = "the default is Kerberos, and these credentials are not for it; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";
        return Err(PropertiesError::Missing { key: "sasl.mechanism", reason });
    }
    Ok((keys.get("security.protocol").expect("it has asked for SASL"), Mechanism::Kerberos))
}

fn read_handlers(keys: &Reader<'_>) -> Result<Handler> {
    let mut handler = Handler::Default;
    for entry in ["sasl.login.callback.handler.class", "sasl.client.callback.handler.class"]
        .map(|key| keys.get(key))
        .into_iter()
        .flatten()
    {
        match entry.class_names().next().unwrap_or_default() {
            "IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler" => handler = Handler::Iam,
            "OAuthBearerUnsecuredLoginCallbackHandler" => {}
            "OAuthBearerLoginCallbackHandler" | "JaasClientOauthLoginCallbackHandler" => handler = Handler::Oidc,
            "GcpLoginCallbackHandler" => return Err(entry.refused("kloop has no Google login; remove this key, and give ClientConfig::sasl the provider in examples/google")),
            _ => return Err(entry.refused("kloop loads no class; remove this key, and give ClientConfig::sasl a mechanism with your own Provider")),
        }
    }
    Ok(handler)
}

pub(super) fn read_credentials(keys: &Reader<'_>, jaas: &Jaas) -> Result<Credentials> {
    if let Some(entry) = keys.get("sasl.jaas.config").filter(|_| jaas.is_on("tokenauth")) {
        return Err(
            entry.refused("kloop cannot log in with delegation tokens; log in with a user and a password")
        );
    }
    let user = read_credential(keys, "sasl.username", jaas.option("username"));
    let password = read_credential(keys, "sasl.password", jaas.option("password"));
    user.zip(password).map(|(user, password)| Credentials::new(user, password)).ok_or(
        PropertiesError::Missing {
            key: "sasl.username and sasl.password, or username and password in sasl.jaas.config,",
            reason: "the mechanism needs both",
        },
    )
}

/// One of librdkafka's two keys, or the login module's option in its place.
fn read_credential<'a>(keys: &Reader<'a>, key: &'static str, option: Option<&'a str>) -> Option<&'a str> {
    let Some(entry) = keys.get(key) else { return option };
    let module_line = keys.get("sasl.jaas.config").and_then(|module| module.origin.line);
    // Of a file that has both, Java reads only the module, and kcat the later line.
    let is_outranked = match (module_line, entry.origin.line) {
        (Some(module_line), Some(line)) => !keys.follows_librdkafka() || module_line > line,
        _ => false,
    };
    if is_outranked && option.is_some() {
        return option;
    }
    if keys.differs_in_kcat(key) {
        keys.warn(
            key,
            "has a backslash, which was read as Java's escape; for kcat's file, pick librdkafka's defaults",
        );
    }
    Some(entry.text())
}

fn asks_for_oidc(keys: &Reader<'_>, jaas: &Jaas) -> Result<bool> {
    let method = keys.choice("sasl.oauthbearer.method", &[("default", false), ("oidc", true)])?;
    let has_endpoint = keys.any_of(&["sasl.oauthbearer.token.endpoint.url"]).is_some();
    Ok(method.unwrap_or(has_endpoint || jaas.option("clientId").is_some()))
}

fn read_bearer(keys: &Reader<'_>, jaas: &Jaas) -> Result<OAuthBearer> {
    let librdkafkas = match keys.flag("enable.sasl.oauthbearer.unsecure.jwt")? {
        Some(true) => {
            keys.value("sasl.oauthbearer.config", "words such as principal=alice", UnsignedToken::from_words)?
        }
        _ => None,
    };
    Ok(match librdkafkas.or_else(|| UnsignedToken::from_jaas(jaas)) {
        Some(token) => OAuthBearer::new(token),
        // Such a file goes with a callback in the program, which replaces this.
        None => OAuthBearer::new(|reply: Reply<Token>| {
            let problem = "the settings name no source of tokens; give ClientConfig::sasl an OAuthBearer";
            reply.finish(Err(AuthenticationError::new(problem).into()));
        }),
    })
}

#[cfg(feature = "msk-iam")]
fn msk_iam(_: &Entry, jaas: &Jaas, config: ClientConfig) -> Result<ClientConfig> {
    Ok(config.sasl(super::aws::read(jaas)))
}

#[cfg(not(feature = "msk-iam"))]
fn msk_iam(entry: &Entry, _: &Jaas, _: ClientConfig) -> Result<ClientConfig> {
    Err(entry.refused("this build has no IAM login; turn on kloop's feature msk-iam"))
}

#[cfg(feature = "oidc")]
fn oidc(_: &Entry, keys: &Reader<'_>, jaas: &Jaas, config: ClientConfig) -> Result<ClientConfig> {
    Ok(config.sasl(super::oidc::read(keys, jaas)?))
}

#[cfg(not(feature = "oidc"))]
fn oidc(entry: &Entry, _: &Reader<'_>, _: &Jaas, _: ClientConfig) -> Result<ClientConfig> {
    Err(entry.refused("this build calls no OIDC endpoint; turn on kloop's feature oidc"))
}

#[cfg(all(feature = "kerberos", target_os = "linux"))]
fn kerberos(_: &Entry, keys: &Reader<'_>, jaas: &Jaas, config: ClientConfig) -> Result<ClientConfig> {
    Ok(config.sasl(super::kerberos::read(keys, jaas)?))
}

#[cfg(not(all(feature = "kerberos", target_os = "linux")))]
fn kerberos(entry: &Entry, _: &Reader<'_>, _: &Jaas, _: ClientConfig) -> Result<ClientConfig> {
    Err(entry.refused("this build has no Kerberos, which is the default mechanism; turn on kloop's feature kerberos, or set another sasl.mechanism"))
}
