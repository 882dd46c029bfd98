//! OAUTHBEARER (RFC 7628), with Kafka's extensions.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::mechanism::*;
use super::refusal;
use super::scram::unescape_name;
use crate::common::{BoxError, Reply};
use crate::security::provider::Question;
use crate::security::{AuthenticationContext, AuthenticationError, Provider, Secret, Verifier};

const NAME: &str = "OAUTHBEARER";
const SEPARATOR: &str = "\x01";

/// A bearer token, and what goes along with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// The token, such as a JWT.
    pub value: Secret,
    /// More pairs for the broker, which some hosted clusters require.
    pub extensions: BTreeMap<String, Secret>,
}

impl Token {
    /// A token with no extensions.
    pub fn new(value: impl Into<Secret>) -> Self {
        Self { value: value.into(), extensions: BTreeMap::new() }
    }

    /// Adds an extension.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.extensions.insert(name.into(), value.into());
        self
    }

    fn check(&self) -> Result<(), BoxError> {
        let is_made_of =
            |text: &str, fits: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(fits);
        let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let is_sound = |(name, value): (&String, &Secret)| {
            name != "auth" && is_made_of(name, u8::is_ascii_alphabetic) && is_made_of(value.expose(), is_text)
        };
        if !is_made_of(self.value.expose(), u8::is_ascii_graphic) {
            Err(refusal("a bearer token must be visible ASCII; look for a space or a line break at its end"))
        } else if !self.extensions.iter().all(is_sound) {
            Err(refusal("an extension needs a name of letters other than auth, and a value of ASCII text"))
        } else {
            Ok(())
        }
    }

    /// Also gives the authorization id, which may be empty.
    fn parse(message: &str) -> Option<(Self, String)> {
        let (header, pairs) = message.strip_suffix("\x01\x01")?.split_once(SEPARATOR)?;
        let acting_as = match header.strip_prefix("n,")?.strip_suffix(',')? {
            "" => String::new(),
            named => unescape_name(named.strip_prefix("a=")?)?,
        };
        let pairs = pairs
            .split(SEPARATOR)
            .map(|pair| pair.split_once('=').map(|(name, value)| (name.to_owned(), value.into())));
        let mut extensions = pairs.collect::<Option<BTreeMap<String, Secret>>>()?;
        let auth = extensions.remove("auth")?;
        let (_, value) =
            auth.expose().split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
        Some((Self { value: value.trim_start().into(), extensions }, acting_as))
    }
}

impl Provider<Self> for Token {
    fn provide(&self, reply: Reply<Self>) {
        reply.finish(Ok(self.clone()));
    }
}

/// OAUTHBEARER. Getting the token is the provider's job.
#[derive(Clone)]
pub struct OAuthBearer(Arc<dyn Provider<Token>>);

impl OAuthBearer {
    /// Takes a [`Token`], or something that provides them.
    pub fn new(tokens: impl Provider<Token> + 'static) -> Self {
        Self(Arc::new(tokens))
    }
}

impl Mechanism for OAuthBearer {
    fn name(&self) -> &str {
        NAME
    }

    fn start(&self, _: &str) -> Box<dyn Exchange> {
        Box::new(Presenting { mechanism: self.clone(), token: Question::default(), is_refused: false })
    }
}

struct Presenting {
    mechanism: OAuthBearer,
    token: Question<Token>,
    is_refused: bool,
}

impl Exchange for Presenting {
    fn step(
        &mut self,
        challenge: Option<&[u8]>,
        context: &AuthenticationContext<'_>,
    ) -> Result<ClientStep, BoxError> {
        match challenge {
            Some(_) if self.is_refused => Err(refusal("the broker refused the bearer token")),
            Some([]) => Ok(ClientStep::Done),
            // The broker gives its refusal once this is acknowledged.
            Some(_) => {
                self.is_refused = true;
                Ok(ClientStep::Send(SEPARATOR.into()))
            }
            None => {
                let Some(token) = self.token.of(&self.mechanism.0, context)? else {
                    return Ok(ClientStep::Wait);
                };
                token.check()?;
                let extensions =
                    token.extensions.iter().flat_map(|(name, value)| [name, "=", value.expose(), SEPARATOR]);
                let start = ["n,,", SEPARATOR, "auth=Bearer ", token.value.expose(), SEPARATOR];
                Ok(ClientStep::Send(
                    String::from_iter(start.into_iter().chain(extensions).chain([SEPARATOR])).into(),
                ))
            }
        }
    }
}

/// A server's side of OAUTHBEARER.
#[derive(Clone)]
pub struct OAuthBearerServer(Arc<dyn Verifier<Token, Identity>>);

impl OAuthBearerServer {
    /// Has `verifier` judge each token. It should say when the token expires, which ends the session.
    pub fn new(verifier: impl Verifier<Token, Identity> + 'static) -> Self {
        Self(Arc::new(verifier))
    }
}

impl ServerMechanism for OAuthBearerServer {
    fn name(&self) -> &str {
        NAME
    }

    fn start(&self) -> Box<dyn ServerExchange> {
        Box::new(Checking { mechanism: self.clone(), verdict: Question::default(), refusal: None })
    }
}

struct Checking {
    mechanism: OAuthBearerServer,
    verdict: Question<Identity>,
    /// It is given once the client has acknowledged the error.
    refusal: Option<BoxError>,
}

impl ServerExchange for Checking {
    fn step(&mut self, token: &[u8], context: &AuthenticationContext<'_>) -> Result<ServerStep, BoxError> {
        self.refusal.take().map_or(Ok(()), Err)?;
        let parsed = str::from_utf8(token).ok().and_then(Token::parse);
        let (token, acting_as) = parsed.ok_or_else(|| refusal("the OAUTHBEARER message is malformed"))?;
        match self.verdict.answer(context, |reply| self.mechanism.0.verify(token, reply)) {
            Ok(None) => Ok(ServerStep::Wait),
            Ok(Some(identity)) if acting_as.is_empty() || acting_as == identity.name => {
                Ok(ServerStep::Done(identity, Bytes::new()))
            }
            Ok(Some(_)) => Err(refusal("the authorization id must be empty, or the token's subject")),
            Err(error) if error.is::<AuthenticationError>() => {
                self.refusal = Some(error);
                Ok(ServerStep::Challenge(r#"{"status":"invalid_token"}"#.into()))
            }
            Err(error) => Err(error),
        }
    }
}

opaque_debug!(OAuthBearer, OAuthBearerServer);
