//! How a client proves itself to a token endpoint.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Assertion;
use crate::security::fetching::refresher::FetchError;
use crate::security::{Credentials, Secret};

/// The grant that a token endpoint is asked for.
#[derive(Clone, Debug)]
pub struct Grant(Kind);

#[derive(Clone, Debug)]
enum Kind {
    ClientSecret(Credentials),
    ClientAssertion(Assertion),
    JwtBearer(Assertion),
}

/// What a grant adds to a request.
pub(super) struct Proof {
    pub(super) fields: Vec<(&'static str, Secret)>,
    pub(super) authorization: Option<Secret>,
    /// What to keep out of an error, should the endpoint repeat it.
    pub(super) secret: Secret,
}

impl Grant {
    /// The client-credentials grant. The client's id and secret go in the `Authorization` header as they are, as in Java and librdkafka.
    pub fn client_credentials(client: Credentials) -> Self {
        Self(Kind::ClientSecret(client))
    }

    /// The same, with the id and the secret form-encoded first, as RFC 6749 says. Java's `sasl.oauthbearer.header.urlencode`.
    pub fn encoded_client_credentials(client: Credentials) -> Self {
        let encode = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        Self::client_credentials(Credentials::new(encode(&client.user), encode(client.password.expose())))
    }

    /// The client-credentials grant, with a JWT in place of a secret (RFC 7523, section 2.2).
    pub fn client_assertion(assertion: Assertion) -> Self {
        Self(Kind::ClientAssertion(assertion))
    }

    /// The JWT-bearer grant (RFC 7523, section 2.1).
    pub fn jwt_bearer(assertion: Assertion) -> Self {
        Self(Kind::JwtBearer(assertion))
    }

    pub(super) fn proof(&self) -> Result<Proof, FetchError> {
        Ok(match &self.0 {
            Kind::ClientSecret(Credentials { user, password }) => Proof {
                fields: vec![("grant_type", "client_credentials".into())],
                authorization: Some(
                    format!("Basic {}", STANDARD.encode(format!("{user}:{}", password.expose()))).into(),
                ),
                secret: password.clone(),
            },
            Kind::ClientAssertion(assertion) => {
                let jwt = assertion.make()?;
                let fields = vec![
                    ("grant_type", "client_credentials".into()),
                    (
                        "client_assertion_type",
                        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into(),
                    ),
                    ("client_assertion", jwt.clone()),
                ];
                Proof { fields, authorization: None, secret: jwt }
            }
            Kind::JwtBearer(assertion) => {
                let jwt = assertion.make()?;
                let fields = vec![
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".into()),
                    ("assertion", jwt.clone()),
                ];
                Proof { fields, authorization: None, secret: jwt }
            }
        })
    }
}
