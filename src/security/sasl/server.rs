//! A server's side of a login. Until it is done, every frame comes here and none to a handler.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::mechanism::{Identity, ServerExchange, ServerMechanism, ServerStep};
use super::{MAX_TOKENS, MIN_BETWEEN_RENEWALS};
use crate::network::{AuthenticationContext, AuthenticationError, AuthenticationStep, Authenticator};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode, Message, RequestHeader, ResponseHeader, VersionRange, Writer};
use crate::security::principal::Naming;
use crate::security::provider::to_io;

/// What all the connections of one listener share.
pub(in crate::security) struct SaslSettings {
    pub(in crate::security) mechanisms: Vec<Arc<dyn ServerMechanism>>,
    pub(in crate::security) max_session: Option<Duration>,
    pub(in crate::security) failure_delay: Duration,
    pub(in crate::security) max_receive_size: usize,
    pub(in crate::security) apis: Box<dyn Fn() -> Vec<ApiVersion> + Send + Sync>,
}

pub(in crate::security) struct SaslServerAuthenticator {
    settings: Arc<SaslSettings>,
    naming: Naming,
    /// The mechanism, from the first handshake on.
    chosen: Option<usize>,
    exchange: Option<Box<dyn ServerExchange>>,
    /// After a handshake of version 0, tokens have no request around them.
    is_bare: bool,
    /// A token that the mechanism has yet to answer.
    token: Option<(Option<RequestHeader>, Bytes)>,
    /// The steps that are already decided.
    planned: VecDeque<io::Result<AuthenticationStep>>,
    frames: u32,
    renewed_at: Option<Instant>,
}

impl SaslServerAuthenticator {
    pub(in crate::security) fn new(settings: Arc<SaslSettings>, naming: Naming) -> Self {
        Self {
            settings,
            naming,
            chosen: None,
            exchange: None,
            is_bare: false,
            token: None,
            planned: VecDeque::new(),
            frames: 0,
            renewed_at: None,
        }
    }

    fn answer(&mut self, to: &RequestHeader, version: i16, response: &impl Message) {
        let mut out = Writer::new();
        let encoded = ResponseHeader::new(to.correlation_id)
            .encode(to.api_key, version, &mut out)
            .and_then(|()| response.encode(version, &mut out));
        self.planned.push_back(
            encoded.map(|()| AuthenticationStep::Send(out.into_parts().into())).map_err(io::Error::other),
        );
    }

    fn on_frame(&mut self, frame: Bytes, now: Instant) -> Result<(), AuthenticationError> {
        self.frames += 1;
        if self.frames > MAX_TOKENS {
            return Err(AuthenticationError::new(format!(
                "the login had not ended after {MAX_TOKENS} frames"
            )));
        } else if self.is_bare && self.exchange.is_some() {
            self.token = Some((None, frame));
            return Ok(());
        }
        // A decoder's error could quote what it found, which may be a bare token.
        let garbled = |_| AuthenticationError::new("a frame is no request that may come before a login");
        let (header, body) = RequestHeader::decode(&frame).map_err(garbled)?;
        match (header.api_key, &self.exchange) {
            (ApiKey::API_VERSIONS, None) => self.on_api_versions(&header),
            (ApiKey::SASL_HANDSHAKE, None) => {
                let request = SaslHandshakeRequest::decode(&body, header.api_version).map_err(garbled)?;
                self.on_handshake(&header, &request.mechanism, now)?;
            }
            (ApiKey::SASL_AUTHENTICATE, Some(_)) => {
                let request = SaslAuthenticateRequest::decode(&body, header.api_version).map_err(garbled)?;
                self.token = Some((Some(header), request.auth_bytes.0));
            }
            (api, _) => {
                return Err(AuthenticationError::new(format!(
                    "{api} came before a SASL login; the client may lack its settings"
                )));
            }
        }
        Ok(())
    }

    fn on_api_versions(&mut self, header: &RequestHeader) {
        let mut apis = (self.settings.apis)();
        for own in [
            (ApiKey::API_VERSIONS, ApiVersionsRequest::VERSIONS),
            (ApiKey::SASL_HANDSHAKE, SaslHandshakeRequest::VERSIONS),
            (ApiKey::SASL_AUTHENTICATE, SaslAuthenticateRequest::VERSIONS),
        ] {
            if apis.iter().all(|api| api.api_key != own.0) {
                apis.push(ApiVersion::of(own));
            }
        }
        let response = ApiVersionsResponse::default().api_keys(apis);
        let offered = response.versions_of(ApiKey::API_VERSIONS).unwrap_or(VersionRange::ALL);
        if offered.intersect(ApiVersionsRequest::VERSIONS).contains(header.api_version) {
            self.answer(header, header.api_version, &response);
        } else {
            self.answer(header, 0, &response.error_code(ErrorCode::UNSUPPORTED_VERSION));
        }
    }

    fn on_handshake(
        &mut self,
        header: &RequestHeader,
        name: &str,
        now: Instant,
    ) -> Result<(), AuthenticationError> {
        let mechanisms = &self.settings.mechanisms;
        let names = Vec::from_iter(mechanisms.iter().map(|mechanism| mechanism.name().to_owned()));
        let asked = names.iter().position(|known| known == name);
        let is_too_soon = self
            .chosen
            .and_then(|_| self.renewed_at.replace(now))
            .is_some_and(|last| now - last < MIN_BETWEEN_RENEWALS);
        let (code, problem) = match asked {
            None => (ErrorCode::UNSUPPORTED_SASL_MECHANISM, "is not enabled"),
            Some(_) if self.chosen.is_some_and(|chosen| Some(chosen) != asked) => {
                (ErrorCode::ILLEGAL_SASL_STATE, "is not the session's")
            }
            Some(_) if is_too_soon => (ErrorCode::ILLEGAL_SASL_STATE, "was renewed twice in a second"),
            Some(index) => {
                self.chosen = asked;
                self.exchange = Some(mechanisms[index].start());
                self.is_bare = header.api_version == 0;
                (ErrorCode::NONE, "")
            }
        };
        self.answer(
            header,
            header.api_version,
            &SaslHandshakeResponse::default().error_code(code).mechanisms(names),
        );
        code.into_result().map_err(|_| AuthenticationError::new(format!("the mechanism {name} {problem}")))
    }

    fn on_token(
        &mut self,
        header: Option<RequestHeader>,
        token: Bytes,
        context: &AuthenticationContext<'_>,
    ) -> io::Result<()> {
        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        let outcome = match exchange.step(&token, context).map_err(to_io) {
            Ok(ServerStep::Wait) => {
                self.token = Some((header, token));
                self.planned.push_back(Ok(AuthenticationStep::Wait));
                return Ok(());
            }
            Ok(ServerStep::Challenge(token)) => Ok((token, None)),
            Ok(ServerStep::Done(identity, token)) => {
                self.admit(&identity, context).map(|lifetime| (token, Some(lifetime)))
            }
            Err(error) => Err(error.downcast::<AuthenticationError>()?),
        };
        let response = SaslAuthenticateResponse::default();
        let response = match &outcome {
            Ok((token, session)) => {
                let millis =
                    session.flatten().map_or(0, |lifetime| lifetime.as_millis().clamp(1, i64::MAX as u128));
                response
                    .error_message(None)
                    .auth_bytes(SecretBytes(token.clone()))
                    .session_lifetime_ms(millis as i64)
            }
            Err(refusal) => {
                response.error_code(ErrorCode::SASL_AUTHENTICATION_FAILED).error_message(refusal.message())
            }
        };
        match header {
            Some(header) => self.answer(&header, header.api_version, &response),
            None if outcome.is_ok() => {
                self.planned.push_back(Ok(AuthenticationStep::Send(response.auth_bytes.0.into())))
            }
            None => {}
        }
        if let (_, Some(lifetime)) = outcome? {
            self.exchange = None;
            self.frames = 0;
            self.planned.push_back(Ok(AuthenticationStep::Done(lifetime)));
        }
        Ok(())
    }

    /// Gives the session's lifetime.
    fn admit(
        &mut self,
        identity: &Identity,
        context: &AuthenticationContext<'_>,
    ) -> Result<Option<Duration>, AuthenticationError> {
        let settings = &self.settings;
        let left = identity.expires_at.map(|time| time.duration_since(context.wall_time)).transpose();
        let left = left.map_err(|_| AuthenticationError::new("the credential has expired"))?;
        let mechanism = self.chosen.map_or("", |index| settings.mechanisms[index].name());
        let principal = self.naming.name(Some((mechanism, &identity.name)), context)?;
        if self.naming.principal.is_some() && self.naming.principal != principal {
            return Err(AuthenticationError::new("a renewal cannot change the principal"));
        }
        self.naming.principal = principal;
        Ok(left.into_iter().chain(settings.max_session).min())
    }
}

impl Authenticator for SaslServerAuthenticator {
    fn step(
        &mut self,
        received: Option<Bytes>,
        context: &AuthenticationContext<'_>,
    ) -> io::Result<AuthenticationStep> {
        let mut outcome = received.map_or(Ok(()), |frame| Ok(self.on_frame(frame, context.now)?));
        if let Some((header, token)) = self.token.take() {
            outcome = self.on_token(header, token, context);
        }
        if let Err(error) = outcome {
            self.planned.push_front(Ok(AuthenticationStep::Delay(self.settings.failure_delay)));
            self.planned.push_back(Err(error));
        }
        self.planned.pop_front().unwrap_or(Ok(AuthenticationStep::Receive))
    }

    fn principal(&self) -> Option<&str> {
        self.naming.principal()
    }

    fn max_receive_size(&self) -> usize {
        self.settings.max_receive_size
    }
}
