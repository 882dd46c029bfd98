//! A client's login: ApiVersions, SaslHandshake, and a SaslAuthenticate for each token. A renewal skips the first.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::mechanism::{ClientStep, Exchange, Mechanism};
use super::{MAX_TOKENS, MIN_BETWEEN_RENEWALS};
use crate::network::*;
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode, Message, Request, RequestHeader, Response, ResponseHeader, Writer};
use crate::security::provider::to_io;

/// The eight ids from this one on are kept for SASL, so that a renewal's responses can be told from the others.
pub(crate) const FIRST_SASL_CORRELATION_ID: i32 = i32::MAX - 7;
/// How long before its end a session is renewed at the least, so that requests on their way arrive in time.
const MARGIN: Duration = Duration::from_secs(1);

/// Adds SASL to another builder's transport.
pub(crate) struct SaslChannels {
    pub(crate) transport: Arc<dyn ChannelBuilder>,
    pub(crate) mechanism: Arc<dyn Mechanism>,
    pub(crate) client_id: String,
}

impl ChannelBuilder for SaslChannels {
    fn transport(&self, peer: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        self.transport.transport(peer)
    }

    fn authenticator(&self, peer: &Peer<'_>) -> io::Result<Option<Box<dyn Authenticator>>> {
        Ok(Some(Box::new(SaslClientAuthenticator {
            mechanism: Arc::clone(&self.mechanism),
            host: peer.host.map_or_else(|| peer.address.ip().to_string(), str::to_owned),
            header: RequestHeader::new(ApiKey::API_VERSIONS, 0, i32::MAX, Some(self.client_id.clone())),
            version: None,
            state: State::Idle,
            is_answer_due: false,
            handshake_answered_at: None,
        })))
    }

    fn security_protocol(&self) -> SecurityProtocol {
        SecurityProtocol::of(self.transport.security_protocol().has_tls(), true)
    }
}

struct SaslClientAuthenticator {
    mechanism: Arc<dyn Mechanism>,
    host: String,
    /// The correlation id of the last request.
    header: RequestHeader,
    /// Of SaslAuthenticate, once the broker's are known.
    version: Option<i16>,
    state: State,
    is_answer_due: bool,
    handshake_answered_at: Option<Instant>,
}

enum State {
    Idle,
    AskedVersions,
    /// The mechanism is to be stepped. The handshake waits for its first token, so that a slow provider does not
    /// keep the broker waiting.
    Stepping(Attempt),
    Handshaking(Attempt, Bytes),
    SentToken(Attempt),
}

struct Attempt {
    exchange: Box<dyn Exchange>,
    challenge: Option<Bytes>,
    tokens: u32,
    /// When the last token was sent. The session cannot have begun before.
    sent_at: Instant,
    lifetime: Option<Duration>,
}

fn refusal(message: impl AsRef<str>) -> io::Error {
    AuthenticationError::new(message).into()
}

const NO_SASL: &str =
    "this listener does not use SASL; remove the setting sasl, or use the port of one that does";

impl SaslClientAuthenticator {
    fn send<R: Request>(&mut self, request: &R, version: i16, next: State) -> io::Result<AuthenticationStep> {
        let header = &mut self.header;
        let mut out = Writer::new();
        header.api_key = R::KEY;
        header.api_version = version;
        header.correlation_id = header.correlation_id.checked_add(1).unwrap_or(FIRST_SASL_CORRELATION_ID);
        header.encode(&mut out).and_then(|()| request.encode(version, &mut out)).map_err(io::Error::other)?;
        self.state = next;
        self.is_answer_due = true;
        Ok(AuthenticationStep::Send(out.into_parts().into()))
    }

    fn read<M: Response>(&self, frame: &Bytes) -> io::Result<M> {
        let RequestHeader { api_key, api_version, correlation_id, .. } = self.header;
        let decoded = ResponseHeader::decode(frame, api_key, api_version)
            .and_then(|(header, body)| Ok((header.correlation_id, M::decode_leniently(&body, api_version)?)));
        let problem = match decoded {
            Ok((id, response)) if id == correlation_id => return Ok(response),
            Ok(_) => "it has the wrong correlation id".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("cannot read the response to {api_key}: {problem}"),
        ))
    }

    fn on_versions(&mut self, response: &ApiVersionsResponse) -> io::Result<()> {
        response
            .error_code
            .into_result()
            .map_err(|code| io::Error::other(format!("ApiVersions was refused with {code}")))?;
        let handshakes = response.versions_of(ApiKey::SASL_HANDSHAKE).ok_or_else(|| refusal(NO_SASL))?;
        let offered = response.versions_of(ApiKey::SASL_AUTHENTICATE).filter(|_| handshakes.contains(1));
        self.version =
            offered.and_then(|offered| offered.intersect(SaslAuthenticateRequest::VERSIONS).highest());
        self.version.map(drop).ok_or_else(|| refusal("SASL needs a broker of Kafka 1.0 or later"))
    }

    fn on_handshake(&self, response: &SaslHandshakeResponse) -> io::Result<()> {
        let name = self.mechanism.name();
        match response.error_code {
            ErrorCode::NONE => Ok(()),
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => Err(refusal(format!(
                "{name} is not enabled on this listener; set sasl to one of: {}",
                response.mechanisms.join(", ")
            ))),
            ErrorCode::ILLEGAL_SASL_STATE if self.handshake_answered_at.is_some() => {
                Err(io::Error::other("the broker would not renew the session"))
            }
            ErrorCode::ILLEGAL_SASL_STATE => Err(refusal(NO_SASL)),
            code => Err(refusal(format!("the broker answered {code} when asked for {name}"))),
        }
    }

    fn on_token(&self, response: SaslAuthenticateResponse, attempt: &mut Attempt) -> io::Result<()> {
        if response.error_code.is_error() {
            let name = self.mechanism.name();
            let code = response.error_code;
            let said = match response.error_message.filter(|text| !text.is_empty()) {
                Some(text) => format!("{code}, {text}"),
                None => code.to_string(),
            };
            return Err(refusal(format!("check the credentials for {name}, since the broker says: {said}")));
        }
        let lifetime = u64::try_from(response.session_lifetime_ms).ok().filter(|&millis| millis > 0);
        attempt.challenge = Some(response.auth_bytes.0);
        attempt.lifetime = lifetime.map(Duration::from_millis);
        Ok(())
    }

    fn advance(
        &mut self,
        mut attempt: Attempt,
        context: &AuthenticationContext<'_>,
    ) -> io::Result<AuthenticationStep> {
        match attempt.exchange.step(attempt.challenge.as_deref(), context).map_err(to_io)? {
            ClientStep::Wait => {
                self.state = State::Stepping(attempt);
                Ok(AuthenticationStep::Wait)
            }
            ClientStep::Send(token) if attempt.tokens == 0 => {
                let request = SaslHandshakeRequest::default().mechanism(self.mechanism.name());
                self.send(&request, 1, State::Handshaking(attempt, token))
            }
            ClientStep::Send(token) => self.send_token(attempt, token, context.now),
            ClientStep::Done if attempt.tokens == 0 => {
                Err(refusal("the mechanism ended before it sent a token"))
            }
            ClientStep::Done => {
                let renewal = |lifetime: Duration| {
                    renew_after(lifetime, context.random_fraction)
                        .saturating_sub(context.now - attempt.sent_at)
                };
                Ok(AuthenticationStep::Done(attempt.lifetime.map(renewal)))
            }
        }
    }

    fn send_token(&mut self, attempt: Attempt, token: Bytes, now: Instant) -> io::Result<AuthenticationStep> {
        if attempt.tokens == MAX_TOKENS {
            return Err(refusal(format!("the login had not ended after {MAX_TOKENS} tokens")));
        }
        let next = State::SentToken(Attempt { tokens: attempt.tokens + 1, sent_at: now, ..attempt });
        self.send(
            &SaslAuthenticateRequest::default().auth_bytes(SecretBytes(token)),
            self.version.unwrap_or(0),
            next,
        )
    }
}

impl Authenticator for SaslClientAuthenticator {
    fn step(
        &mut self,
        received: Option<Bytes>,
        context: &AuthenticationContext<'_>,
    ) -> io::Result<AuthenticationStep> {
        if std::mem::take(&mut self.is_answer_due) {
            return Ok(AuthenticationStep::Receive);
        }
        let frame = received.unwrap_or_default();
        let since_last = self.handshake_answered_at.map_or(Duration::MAX, |at| context.now - at);
        match std::mem::replace(&mut self.state, State::Idle) {
            // Every broker can read version 0.
            State::Idle if self.version.is_none() => {
                return self.send(&ApiVersionsRequest::default(), 0, State::AskedVersions);
            }
            // A session that has expired meanwhile still takes a handshake.
            State::Idle if since_last < MIN_BETWEEN_RENEWALS => {
                return Ok(AuthenticationStep::Delay(MIN_BETWEEN_RENEWALS - since_last));
            }
            State::Idle => {
                log::debug!("renewing the SASL session with {}", crate::common::Escaped(&self.host))
            }
            State::AskedVersions => self.on_versions(&self.read(&frame)?)?,
            State::Stepping(attempt) => return self.advance(attempt, context),
            State::Handshaking(attempt, token) => {
                self.on_handshake(&self.read(&frame)?)?;
                self.handshake_answered_at = Some(context.now);
                return self.send_token(attempt, token, context.now);
            }
            State::SentToken(mut attempt) => {
                self.on_token(self.read(&frame)?, &mut attempt)?;
                return self.advance(attempt, context);
            }
        }
        let exchange = self.mechanism.start(&self.host);
        self.advance(
            Attempt { exchange, challenge: None, tokens: 0, sent_at: context.now, lifetime: None },
            context,
        )
    }

    fn claims(&self, frame: &[u8]) -> bool {
        frame.starts_with(&self.header.correlation_id.to_be_bytes())
    }
}

/// At 85% to 95% of the lifetime, or sooner to keep the margin, unless the broker would find that too soon.
fn renew_after(lifetime: Duration, random_fraction: f64) -> Duration {
    let with_margin = lifetime.saturating_sub(MARGIN).max(MIN_BETWEEN_RENEWALS);
    lifetime.mul_f64(0.85 + 0.1 * random_fraction).min(with_margin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sec_10_a_renewal_comes_late_in_the_lifetime_and_keeps_its_margin() {
        let millis =
            |lifetime, fraction| renew_after(Duration::from_millis(lifetime), fraction).as_secs_f64() * 1e3;
        assert_eq!(
            [millis(100_000, 0.0), millis(100_000, 1.0), millis(3000, 0.5), millis(1500, 0.5)]
                .map(f64::round),
            [85_000.0, 95_000.0, 2000.0, 1000.0]
        );
        assert!(millis(i64::MAX as u64, 1.0) < i64::MAX as f64);
    }
}
