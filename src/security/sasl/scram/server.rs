use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use base64::Engine;
use subtle::ConstantTimeEq;

use super::{BASE64, ITERATIONS, ScramCredential, ScramHash, attributes, nonce, unescape_name};
use crate::common::BoxError;
use crate::security::provider::Question;
use crate::security::sasl::{WRONG_CREDENTIALS, hex, refusal};
use crate::security::*;

/// A server's side of SCRAM-SHA-256 or SCRAM-SHA-512.
#[derive(Clone)]
pub struct ScramServer {
    hash: ScramHash,
    users: Arc<dyn Verifier<String, Option<ScramCredential>>>,
    /// Makes up a steady salt for a user who does not exist, so that nobody can tell who does.
    decoy_key: Secret,
}

impl ScramServer {
    /// Has `users` look up each user's credential by name. `None` means that there is no such user.
    ///
    /// # Errors
    /// If the system has no random numbers.
    pub fn new(
        hash: ScramHash,
        users: impl Verifier<String, Option<ScramCredential>> + 'static,
    ) -> io::Result<Self> {
        Ok(Self { hash, users: Arc::new(users), decoy_key: nonce()?.into() })
    }

    /// Admits these users.
    ///
    /// # Errors
    /// If the system has no random bytes for the salts.
    pub fn with_users(hash: ScramHash, users: impl IntoIterator<Item = Credentials>) -> io::Result<Self> {
        let derive = |given: Credentials| Ok((given.user, ScramCredential::new(hash, &given.password)?));
        let users = users.into_iter().map(derive).collect::<io::Result<BTreeMap<_, _>>>()?;
        Self::new(hash, move |user: String, reply: Reply<Option<ScramCredential>>| {
            reply.finish(Ok(users.get(&user).cloned()))
        })
    }

    /// No password fits it.
    fn decoy(&self, user: &str) -> ScramCredential {
        let bytes = self.hash.hmac(self.decoy_key.expose().as_bytes(), user);
        let salt = hex(&bytes[..16]);
        ScramCredential::from_keys((&[], &[]), salt.into_bytes(), *ITERATIONS.start())
    }
}

impl ServerMechanism for ScramServer {
    fn name(&self) -> &str {
        self.hash.name()
    }

    fn start(&self) -> Box<dyn ServerExchange> {
        Box::new(Checking { mechanism: self.clone(), lookup: Question::default(), challenged: None })
    }
}

struct Checking {
    mechanism: ScramServer,
    lookup: Question<Option<ScramCredential>>,
    challenged: Option<Challenged>,
}

struct Challenged {
    user: String,
    credential: ScramCredential,

    nonces: String,
    transcript: String,
}

fn malformed() -> BoxError {
    refusal("the SCRAM message is malformed")
}

impl Checking {
    fn on_first(
        &mut self,
        message: &str,
        context: &AuthenticationContext<'_>,
    ) -> Result<ServerStep, BoxError> {
        let ["n" | "y", acting_as, bare] = Vec::from_iter(message.splitn(3, ','))[..] else {
            return Err(malformed());
        };
        let [name, their_nonce] = attributes(bare, ["n", "r"]).ok_or_else(malformed)?;
        let user = unescape_name(name).ok_or_else(malformed)?;
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(name) {
            return Err(refusal("the authorization id must be empty, or the user name"));
        }
        let Some(found) =
            self.lookup.answer(context, |reply| self.mechanism.users.verify(user.clone(), reply))?
        else {
            return Ok(ServerStep::Wait);
        };

        let credential = found.unwrap_or_else(|| self.mechanism.decoy(&user));
        let nonces = [their_nonce, &nonce()?].concat();
        let challenge =
            format!("r={nonces},s={},i={}", BASE64.encode(&credential.salt), credential.iterations);
        let transcript = [bare, &challenge].join(",");
        self.challenged = Some(Challenged { user, credential, nonces, transcript });
        Ok(ServerStep::Challenge(challenge.into()))
    }
}

impl Challenged {
    fn on_final(self, message: &str, hash: ScramHash) -> Result<ServerStep, BoxError> {
        let (unproven, proof) = message.rsplit_once(",p=").ok_or_else(malformed)?;
        // Kafka never looks at `c=`, and franz-go leaves its authorization id out of it. The attribute guards nothing
        // here: there is no channel binding, and an authorization id can only be the user's own name.
        let ([_binding, nonces], proof) =
            attributes(unproven, ["c", "r"]).zip(BASE64.decode(proof).ok()).ok_or_else(malformed)?;
        // librdkafka before 2.6.1 puts its own nonce in front once more, and Kafka allows that.
        if !nonces.ends_with(&self.nonces) {
            return Err(refusal("the SCRAM message belongs to another exchange"));
        }
        let transcript = [&self.transcript, unproven].join(",");
        let client_key = self.credential.mask(hash, &transcript, &proof);
        if proof.len() != client_key.len()
            || !bool::from(hash.digest(&client_key).ct_eq(&self.credential.stored_key))
        {
            return Err(refusal(WRONG_CREDENTIALS));
        }
        Ok(ServerStep::Done(
            Identity::new(self.user),
            self.credential.final_message(hash, &transcript).into(),
        ))
    }
}

impl ServerExchange for Checking {
    fn step(&mut self, token: &[u8], context: &AuthenticationContext<'_>) -> Result<ServerStep, BoxError> {
        let message = str::from_utf8(token).map_err(|_| malformed())?;
        match self.challenged.take() {
            None => self.on_first(message, context),
            Some(challenged) => challenged.on_final(message, self.mechanism.hash),
        }
    }
}
