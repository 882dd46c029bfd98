use std::sync::{Arc, Mutex};

use base64::Engine;

use super::{BASE64, ITERATIONS, Key, ScramCredential, ScramHash, attributes, escape_name, nonce};
use crate::common::{BoxError, lock};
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

    fn salted(&self, inputs: &Inputs) -> Key {
        let known = lock(&self.derived).clone().filter(|(known, _)| known == inputs);
        let key = known.map_or_else(|| self.hash.salted(&inputs.0, &inputs.1, inputs.2), |(_, key)| key);
        *lock(&self.derived) = Some((inputs.clone(), key.clone()));
        key
    }

    /// Gives the client's final message, and the server's that must answer it.
    fn prove(&self, first: &First, challenge: &str) -> Result<(String, Secret), BoxError> {
        let fields = attributes(challenge, ["r", "s", "i"])
            .and_then(|[nonces, salt, count]| Some((nonces, BASE64.decode(salt).ok()?, count.parse().ok()?)));
        let (nonces, salt, iterations) =
            fields.ok_or_else(|| refusal("the broker's SCRAM challenge is malformed"))?;
        if nonces.strip_prefix(&first.nonce).is_none_or(str::is_empty) {
            return Err(refusal("the broker's SCRAM nonce does not extend ours"));
        } else if !ITERATIONS.contains(&iterations) {
            return Err(refusal(format!(
                "the user's SCRAM credential has {iterations} iterations; set it again with 4096 to 16384"
            )));
        }
        let hash = self.hash;
        let salted = self.salted(&(first.password.clone(), salt, iterations));
        let credential = ScramCredential::from_salted_password(hash, &salted, Vec::new(), iterations);
        let unproven = format!("c=biws,r={nonces}");
        let transcript = [&first.bare, challenge, &unproven].join(",");
        let proof = credential.mask(hash, &transcript, &hash.hmac(&salted, "Client Key"));
        Ok((
            format!("{unproven},p={}", BASE64.encode(proof)),
            credential.final_message(hash, &transcript).into(),
        ))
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
    SentFirst(First),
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
                (format!("n,,{}", first.bare), State::SentFirst(first))
            }
            State::SentFirst(first) => {
                scram.prove(first, challenge).map(|(message, answer)| (message, State::SentFinal(answer)))?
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
        let (message, answer) = Scram::sha_256(credentials).prove(&first, &challenge).unwrap();
        assert_eq!(message, format!("c=biws,r={nonces},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(answer.expose(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    }
}
