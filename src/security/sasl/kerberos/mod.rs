//! GSSAPI (RFC 4752) with Kerberos, by the system's library.

mod credential;
mod tickets;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use libgssapi::context::{ClientCtx, SecurityContext};

use self::tickets::{Begun, Settings, Tickets};
use super::mechanism::{ClientStep, Exchange, Mechanism, opaque_debug};
use super::refusal;
use crate::common::BoxError;
use crate::security::AuthenticationContext;
use crate::security::provider::Question;

/// The bit for SASL without a layer of its own, which is all that Kafka has.
const NO_SECURITY_LAYER: u8 = 1;

/// A Kerberos login's settings. The realm and its KDC are in the system's `krb5.conf`, or in the file that `KRB5_CONFIG` names.
///
/// ```
/// use kloop::client::ClientConfig;
/// use kloop::security::KerberosConfig;
///
/// let login = KerberosConfig::new().keytab("billing.keytab").principal("billing@EXAMPLE.COM").build();
/// let config = ClientConfig::new("kafka.example.com:9092").sasl(login);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KerberosConfig(Settings);

impl Default for KerberosConfig {
    fn default() -> Self {
        Self(Settings { service: "kafka".to_owned(), principal: None, keytab: None, ticket_cache: None })
    }
}

impl KerberosConfig {
    /// Logs in to the service `kafka` with the user's ticket cache, which `kinit` fills.
    pub fn new() -> Self {
        Self::default()
    }

    /// The first part of the brokers' principals. Java's `sasl.kerberos.service.name`.
    #[doc(alias = "sasl.kerberos.service.name")]
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.0.service = name.into();
        self
    }

    /// Who logs in. By default it is the first principal in the keytab, or the ticket cache's.
    pub fn principal(mut self, principal: impl Into<String>) -> Self {
        self.0.principal = Some(principal.into());
        self
    }

    /// Gets tickets with the keys in this file, and keeps them in memory. They are replaced at half their life.
    pub fn keytab(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.keytab = Some(path.into());
        self
    }

    /// The ticket cache to use if there is no keytab, as a path or a name such as `KEYRING:persistent:1000`.
    pub fn ticket_cache(mut self, name: impl Into<String>) -> Self {
        self.0.ticket_cache = Some(name.into());
        self
    }

    /// The first ticket is fetched for the first login.
    pub fn build(self) -> Kerberos {
        Kerberos(Arc::new(Tickets::new(self.0)))
    }
}

/// The mechanism GSSAPI. Clones share their tickets, and the one thread that fetches them.
#[derive(Clone)]
pub struct Kerberos(Arc<Tickets>);

impl Mechanism for Kerberos {
    fn name(&self) -> &str {
        "GSSAPI"
    }

    fn start(&self, host: &str) -> Box<dyn Exchange> {
        let tickets = Arc::clone(&self.0);
        Box::new(Login::Fetching { tickets, host: host.to_owned(), question: Question::default() })
    }
}

enum Login {
    /// Only this step talks to the KDC.
    Fetching {
        tickets: Arc<Tickets>,
        host: String,
        question: Question<Begun>,
    },
    Negotiating(ClientCtx),
    /// The broker has been told that we want no security layer.
    Finishing,
}

impl Exchange for Login {
    fn step(
        &mut self,
        challenge: Option<&[u8]>,
        context: &AuthenticationContext<'_>,
    ) -> Result<ClientStep, BoxError> {
        let unproven =
            |error| refusal(format!("in Kerberos, the broker's answer cannot be verified: {error}"));
        let challenge = challenge.unwrap_or_default();
        match self {
            Self::Fetching { tickets, host, question } => {
                let Some(begun) = question.answer(context, |reply| tickets.begin(host, reply))? else {
                    return Ok(ClientStep::Wait);
                };
                *self = Self::Negotiating(begun.context);
                Ok(ClientStep::Send(begun.token))
            }
            Self::Negotiating(gss) if !gss.is_complete() => {
                let token = gss.step(Some(challenge), None).map_err(unproven)?;
                Ok(ClientStep::Send(token.map(|token| Bytes::copy_from_slice(&token)).unwrap_or_default()))
            }
            Self::Negotiating(gss) => {
                let offer = gss.unwrap(challenge).map_err(unproven)?;
                if offer.first().is_none_or(|layers| layers & NO_SECURITY_LAYER == 0) {
                    return Err(refusal(
                        "the broker wants a SASL security layer, which Kafka does not have; use TLS",
                    ));
                }
                // The three zeros are the largest message that such a layer would take.
                let choice = gss.wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0]).map_err(unproven)?;
                let choice = Bytes::copy_from_slice(&choice);
                *self = Self::Finishing;
                Ok(ClientStep::Send(choice))
            }
            Self::Finishing => Ok(ClientStep::Done),
        }
    }
}

opaque_debug!(Kerberos);
