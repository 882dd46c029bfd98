//! A request's way out, and its response's way back.

use std::time::{Duration, Instant};

use super::NetworkClient;
use super::framing::split_response;
use crate::client::connection::{Connection, ConnectionState, InFlightRequest};
use crate::client::node::Key;
use crate::client::request::{Expectation, Outgoing};
use crate::client::{ClientResponse, ConnectionErrorKind, Destination, RequestError, RequestId};
use crate::common::after;
use crate::network::NetworkReceive;
use crate::protocol::VersionRange;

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
            let api = request.body.api();
            let latency = Duration::ZERO;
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
        let api = request.body.api();
        let needed = request.body.possible_versions().intersect(request.versions);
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
        let expectation = request.body.expectation();
        let deadline = after(now, timeout);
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
                let result = request.end(connection.destination.clone(), Ok(empty_response()), now);
                self.end(result, now);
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
            let result = request.end(connection.destination.clone(), Ok(response), now);
            self.recorder.on_response(key.0, result.latency, throttle);
            self.end(result, now);
        }
        Ok(())
    }

    /// The one place where a request ends.
    pub(super) fn end(&mut self, result: ClientResponse, now: Instant) {
        self.has_news = true;
        if self.updater.claims(result.id) {
            self.on_metadata(result, now);
        } else if !self.updater.discards(result.id) {
            self.results.push_back(result);
        }
    }
}
