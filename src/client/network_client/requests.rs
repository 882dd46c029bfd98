//! A request's way out, and its response's way back.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::NetworkClient;
use crate::client::connection::{Connection, ConnectionState, InFlightRequest};
use crate::client::node::Key;
use crate::client::request::{Body, Expectation, Outgoing};
use crate::client::{
    ClientConfig, ClientResponse, ConnectionErrorKind, Destination, RequestError, RequestId,
};
use crate::common::after;
use crate::network::{NetworkReceive, NetworkSend};
use crate::protocol::{
    ApiKey, EncodeError, EncodeErrorKind, RequestHeader, ResponseHeader, VersionRange, Writer,
};

const MAX_CORRELATION_ID: i32 = crate::security::FIRST_SASL_CORRELATION_ID - 1;

/// Gives each request its header.
pub(super) struct Headers(RequestHeader);

impl Headers {
    pub(super) fn new(config: &ClientConfig) -> Self {
        Self(RequestHeader::new(ApiKey::API_VERSIONS, 0, 0, Some(config.client_id.clone())))
    }

    /// The request's correlation id and its frame.
    pub(super) fn frame(&mut self, body: &dyn Body, version: i16) -> Result<(i32, NetworkSend), EncodeError> {
        let (header, mut out) = (&mut self.0, Writer::new());
        (header.api_key, header.api_version) = (body.api(), version);
        body.write_frame(header, &mut out)?;
        let (send, limit) = (NetworkSend::new(out.into_parts()), i32::MAX as usize);
        if send.size() > limit {
            return Err(EncodeErrorKind::TooLong { length: send.size(), limit }.into());
        }
        let next = if header.correlation_id == MAX_CORRELATION_ID { 0 } else { header.correlation_id + 1 };
        Ok((std::mem::replace(&mut header.correlation_id, next), send))
    }
}

/// Splits the frame that should answer the request with correlation id `expected`.
pub(super) fn split_response(
    frame: &Bytes,
    api: ApiKey,
    version: i16,
    expected: i32,
) -> Result<(ResponseHeader, Bytes), ConnectionErrorKind> {
    // Look at the id first: another request's response is likely to have another layout too.
    match frame.first_chunk().map(|&id| i32::from_be_bytes(id)) {
        Some(found) if found != expected => Err(ConnectionErrorKind::WrongCorrelationId { expected, found }),
        _ => ResponseHeader::decode(frame, api, version).map_err(|error| ConnectionErrorKind::BadResponse {
            api,
            version,
            error,
        }),
    }
}

impl NetworkClient {
    /// Sends to a destination that has room.
    pub(in crate::client) fn submit(
        &mut self,
        to: Destination,
        request: Outgoing,
        now: Instant,
    ) -> RequestId {
        let id = self.next_request;
        self.next_request.number += 1;
        if let Err(error) = self.try_submit(id, &to, &request, now) {
            let (api, latency) = (request.body.api(), Duration::ZERO);
            self.end(
                ClientResponse { id, destination: to, api, version: None, latency, outcome: Err(error) },
                now,
            );
        }
        id
    }

    fn try_submit(
        &mut self,
        id: RequestId,
        to: &Destination,
        request: &Outgoing,
        now: Instant,
    ) -> Result<(), RequestError> {
        let session =
            self.connections.get_mut(to.key()).and_then(Connection::session_mut).expect("it has room");
        let (api, needed) =
            (request.body.api(), request.body.possible_versions().intersect(request.versions));
        let offered = session.versions.range(api).unwrap_or(VersionRange::new(0, -1));
        let version = needed.intersect(offered).highest();
        let version = version.ok_or_else(|| RequestError::UnsupportedVersion {
            api,
            node: to.node.clone(),
            needed,
            offered,
        })?;

        let (correlation_id, send) =
            self.headers.frame(&*request.body, version).map_err(RequestError::Encode)?;
        log::trace!("sending {api} v{version} with correlation id {correlation_id} to {}", to.node);
        self.selector
            .send(session.channel, send)
            .expect("a session with room has an open channel with no send");
        let timeout = request.timeout.unwrap_or(self.config.request_timeout);
        let (expectation, deadline) = (request.body.expectation(), after(now, timeout));
        session.in_flight.push(InFlightRequest {
            id,
            correlation_id,
            api,
            version,
            expectation,
            sent_at: now,
            timeout,
            deadline,
        });
        self.recorder.count(to.node.id(), |counters| counters.requests += 1);
        Ok(())
    }

    pub(super) fn handle_completed_sends(&mut self, now: Instant) {
        for index in 0..self.selector.completed_sends().len() {
            let channel = self.selector.completed_sends()[index];
            if let Some(key) = self.connections.key_of(channel)
                && let Some(connection) = self.connections.get_mut(key)
                && let Some(request) = connection.session_mut().and_then(|session| {
                    session.renews_at = self.selector.session_deadline(channel);
                    session.in_flight.on_written()
                })
                && let Expectation::Nothing(empty_response) = request.expectation
            {
                let ending = request.end(connection.destination.clone(), Ok(empty_response()), now);
                self.end(ending, now);
            }
        }
    }

    pub(super) fn handle_receives(&mut self, now: Instant) {
        let mut receives = std::mem::take(&mut self.receives);
        receives.extend(self.selector.drain_receives());
        for receive in receives.drain(..) {
            if let Some(key) = self.connections.key_of(receive.source)
                && let Err(kind) = self.on_frame(key, &receive, now)
            {
                self.fail(key, kind, now);
            }
        }
        self.receives = receives;
    }

    fn on_frame(
        &mut self,
        key: Key,
        receive: &NetworkReceive,
        now: Instant,
    ) -> Result<(), ConnectionErrorKind> {
        let Some(connection) = self.connections.get_mut(key) else { return Ok(()) };
        let session = match &mut connection.state {
            &mut ConnectionState::CheckingApiVersions { channel, check } => {
                return self.on_versions(key, channel, check, &receive.payload, now);
            }
            ConnectionState::Ready(session) => session,
            _ => return Err(ConnectionErrorKind::UnexpectedResponse),
        };
        if session.in_flight.absorbs(&receive.payload) {
            return Ok(());
        }
        let Some(&InFlightRequest {
            api,
            version,
            correlation_id,
            expectation: Expectation::Response(decode),
            ..
        }) = session.in_flight.oldest_written()
        else {
            return Err(ConnectionErrorKind::UnexpectedResponse);
        };
        let (header, body) = split_response(&receive.payload, api, version, correlation_id)?;
        let (response, throttle) = decode(header, body, version)
            .map_err(|error| ConnectionErrorKind::BadResponse { api, version, error })?;

        if let Some(request) = session.in_flight.pop_oldest() {
            session.has_answered = true;
            session.throttle(throttle, now);
            let ending = request.end(connection.destination.clone(), Ok(response), now);
            self.recorder.on_response(key.0, ending.latency, throttle);
            self.end(ending, now);
        }
        Ok(())
    }

    /// The one place where a request ends.
    pub(super) fn end(&mut self, ending: ClientResponse, now: Instant) {
        self.has_news = true;
        if self.updater.claims(ending.id) {
            self.on_metadata(ending, now);
        } else if !self.updater.discards(ending.id) {
            self.endings.push_back(ending);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::messages::MetadataRequest;

    #[test]
    fn net_5_correlation_ids_count_from_zero_and_wrap_below_those_of_sasl() {
        let mut headers = Headers::new(&ClientConfig::new("a"));
        let next = |headers: &mut Headers| headers.frame(&MetadataRequest::default(), 1).unwrap().0;
        assert_eq!([next(&mut headers), next(&mut headers)], [0, 1]);
        headers.0.correlation_id = i32::MAX - 8;
        assert_eq!([next(&mut headers), next(&mut headers)], [i32::MAX - 8, 0]);
    }
}
