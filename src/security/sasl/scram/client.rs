use std::sync::{Arc, Mutex};

use base64::Engine;

use super::{BASE64, ITERATIONS, Key, ScramCredential, ScramHash, attributes, escape_name, nonce};
use crate::common::{BoxError, lock};
use crate::io::Job;
use crate::security::provider::Question;
use crate::security::sasl::refusal;
use crate::security::{
    AuthenticationContext, ClientStep, Credentials, Exchange, Mechanism, Provider, Secret,
};

/// SCRAM-SHA-256 or SCRAM-SHA-512, in which each side proves that it knows the password and neither sends it.
#[derive(Clone)]
pub struct Scram {
    hash: ScramHash,
    credentials: Arc<dyn Provider<Credentials>>,
    /// The last derivation, since every broker of a cluster asks for the same.
    derived: Arc<Mutex<Option<(Inputs, Key)>>>,
}

/// A password, a salt and a number of iterations.
type Inputs = (Secret, Vec<u8>, u32);

impl Scram {
    /// Takes [`Credentials`], or something that provides them.
    pub fn new(hash: ScramHash, credentials: impl Provider<Credentials> + 'static) -> Self {
        Self { hash, credentials: Arc::new(credentials), derived: Arc::default() }
    }

    /// SCRAM-SHA-256.
    pub fn sha_256(credentials: impl Provider<Credentials> + 'static) -> Self {
        Self::new(ScramHash::Sha256, credentials)
    }

    /// SCRAM-SHA-512.
    pub fn sha_512(credentials: impl Provider<Credentials> + 'static) -> Self {
        Self::new(ScramHash::Sha512, credentials)
    }

    /// The salted password, or `None` while the helper is working on it.
    fn salted(
        &self,
        inputs: &Inputs,
        hashing: &mut Question<Key>,
        context: &AuthenticationContext<'_>,
    ) -> Result<Option<Key>, BoxError> {
        if let Some((known, key)) = &*lock(&self.derived)
            && known == inputs
        {
            return Ok(Some(key.clone()));
        }
        let ask = |reply| {
            let hash = self.hash;
            let (password, salt, iterations) = inputs.clone();
            context.helper.start(Job::new(reply, move || hash.salted(&password, &salt, iterations)));
        };
        let key = hashing.answer(context, ask).map_err(|_| "the helper did not hash the password")?;
        Ok(key.inspect(|key| *lock(&self.derived) = Some((inputs.clone(), key.clone()))))
    }

    /// Gives the client's final message, and the server's that must answer it.
    fn prove(&self, first: &First, challenge: &Challenge<'_>, salted: &Key) -> (String, Secret) {
        let hash = self.hash;
        let credential = ScramCredential::from_salted_password(hash, salted, Vec::new(), challenge.inputs.2);
        let unproven = format!("c=biws,r={}", challenge.nonces);
        let transcript = [&first.bare, challenge.text, &unproven].join(",");
        let proof = credential.mask(hash, &transcript, &hash.hmac(salted, "Client Key"));
        (format!("{unproven},p={}", BASE64.encode(proof)), credential.final_message(hash, &transcript).into())
    }
}

impl Mechanism for Scram {
    fn name(&self) -> &str {
        self.hash.name()
    }

    fn start(&self, _: &str) -> Box<dyn Exchange> {
        Box::new(Proving(self.clone(), State::Starting(Question::default())))
    }
}

struct Proving(Scram, State);

enum State {
    Starting(Question<Credentials>),
    SentFirst(First, Question<Key>),
    /// With the answer that proves the server.
    SentFinal(Secret),
}

struct First {
    /// The first message, without its header.
    bare: String,
    nonce: String,
    password: Secret,
}

impl First {
    fn new(credentials: Credentials, nonce: String) -> Self {
        Self {
            bare: format!("n={},r={nonce}", escape_name(&credentials.user)),
            nonce,
            password: credentials.password,
        }
    }

    fn read_challenge<'a>(&self, text: &'a str) -> Result<Challenge<'a>, BoxError> {
        let fields = attributes(text, ["r", "s", "i"])
            .and_then(|[nonces, salt, count]| Some((nonces, BASE64.decode(salt).ok()?, count.parse().ok()?)));
        let (nonces, salt, iterations) =
            fields.ok_or_else(|| refusal("the broker's SCRAM challenge is malformed"))?;
        if nonces.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(refusal("the broker's SCRAM nonce does not extend ours"));
        } else if !ITERATIONS.contains(&iterations) {
            return Err(refusal(format!(
                "the user's SCRAM credential has {iterations} iterations; set it again with 4096 to 16384"
            )));
        }
        Ok(Challenge { text, nonces, inputs: (self.password.clone(), salt, iterations) })
    }
}

/// The server's first message.
struct Challenge<'a> {
    text: &'a str,
    nonces: &'a str,
    inputs: Inputs,
}

impl Exchange for Proving {
    fn step(
        &mut self,
        challenge: Option<&[u8]>,
        context: &AuthenticationContext<'_>,
    ) -> Result<ClientStep, BoxError> {
        let Self(scram, state) = self;
        let challenge = str::from_utf8(challenge.unwrap_or_default()).unwrap_or_default();
        if let Some([error]) = attributes(challenge, ["e"]) {
            return Err(refusal(format!(
                "check the credentials for {}, since the broker says: {error}",
                scram.name()
            )));
        }
        let message;
        (message, *state) = match state {
            State::Starting(question) => {
                let Some(credentials) = question.of(&scram.credentials, context)? else {
                    return Ok(ClientStep::Wait);
                };
                if credentials.user.is_empty() || credentials.password.expose().is_empty() {
                    return Err(refusal("SCRAM needs a user name and a password"));
                }
                let first = First::new(credentials, nonce()?);
                (format!("n,,{}", first.bare), State::SentFirst(first, Question::default()))
            }
            State::SentFirst(first, hashing) => {
                let challenge = first.read_challenge(challenge)?;
                let Some(salted) = scram.salted(&challenge.inputs, hashing, context)? else {
                    return Ok(ClientStep::Wait);
                };
                let (message, answer) = scram.prove(first, &challenge, &salted);
                (message, State::SentFinal(answer))
            }
            State::SentFinal(expected)
                if *expected == challenge.split(',').next().unwrap_or_default().into() =>
            {
                return Ok(ClientStep::Done);
            }
            State::SentFinal(_) => {
                return Err(refusal("the peer does not know the password, so it may not be the broker"));
            }
        };
        Ok(ClientStep::Send(message.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sec_7_the_example_of_rfc_7677() {
        let (credentials, nonces) =
            (Credentials::new("user", "pencil"), "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
        let first = First::new(credentials.clone(), nonces[..20].to_owned());
        assert_eq!(first.bare, "n=user,r=rOprNGfwEbeRWgbNEkqO");
        let challenge = format!("r={nonces},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
        let challenge = first.read_challenge(&challenge).unwrap();
        let (password, salt, iterations) = &challenge.inputs;
        let salted = ScramHash::Sha256.salted(password, salt, *iterations);
        let (message, answer) = Scram::sha_256(credentials).prove(&first, &challenge, &salted);
        assert_eq!(message, format!("c=biws,r={nonces},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(answer.expose(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    }
}
