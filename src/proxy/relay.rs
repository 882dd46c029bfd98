//! Carries each client's requests to a connection of its own to the broker, and the responses back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::addresses::rewriter_for;
use super::error::Fault;
use super::filter::{Origin, Step};
use super::frontend::Frontend;
use super::versions::{Policy, refusal};
use crate::client::{
    ClientRequest, ClientResponse, Destination, Lane, NetworkClient, Node, RawRequest, RawResponse,
    RequestId, Ticket,
};
use crate::common::after;
use crate::protocol::messages::ApiVersionsResponse;
use crate::protocol::{ApiKey, Message, Reader, RequestHeader, Wire};
use crate::server::{ClientConnectionId, ConnectionInfo, IncomingRequest, Responder, ServerEvent};

/// A join can wait for as long as a member's `max.poll.interval.ms`. A client that gives up closes its connection.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// How long the last requests of a client that has gone have to be written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Between attempts to learn the brokers' APIs.
const PROBE_BACKOFF: Duration = Duration::from_millis(250);

pub(super) struct Relay {
    pub(super) frontend: Frontend,
    pub(super) upstream: NetworkClient,
    policy: Policy,
    links: BTreeMap<Lane, Link>,
    lanes: BTreeMap<ClientConnectionId, Lane>,
    last_lane: Lane,
    /// The links that have unsent requests.
    waiting: BTreeSet<Lane>,
    /// The links whose clients have gone, with the time when each is given up.
    draining: BTreeMap<Lane, Instant>,
    /// Counts the picks of a bootstrap server, so that a client which tries again gets the next.
    turn: usize,
    /// The connection that learns the brokers' APIs, or when to try the next.
    probe: Result<Destination, Instant>,
}

/// One client's connection, and the one to its broker. Each ends with the other, since a login belongs to both.
struct Link {
    client: ClientConnectionId,
    to: Destination,
    unsent: VecDeque<(Exchange, Bytes)>,
    sent: VecDeque<(Exchange, Ticket<RawResponse>)>,
    /// Until then ApiVersions is not passed on. The proxy has asked already, and before a login Kafka allows only one.
    has_forwarded: bool,
}

struct Exchange {
    connection: Arc<ConnectionInfo>,
    header: RequestHeader,
    responder: Responder,
    expects_response: bool,
}

impl Relay {
    pub(super) fn new(frontend: Frontend, upstream: NetworkClient, policy: Policy) -> Self {
        Self {
            probe: Err(upstream.now()),
            frontend,
            upstream,
            policy,
            links: BTreeMap::new(),
            lanes: BTreeMap::new(),
            last_lane: Lane::DEFAULT,
            waiting: BTreeSet::new(),
            draining: BTreeMap::new(),
            turn: 0,
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let probe_at = self.probe.as_ref().err().filter(|_| self.frontend.awaits_apis());
        self.draining.values().chain(probe_at).min().copied()
    }

    /// Follows a poll of the server.
    pub(super) fn take_requests(&mut self) {
        while let Some(event) = self.frontend.server.next_event() {
            match event {
                ServerEvent::Connected(connection) => self.link(&connection),
                ServerEvent::Request(request, responder) => {
                    let Some(&lane) = self.lanes.get(&request.connection.id) else { continue };
                    let peer = request.connection.peer;
                    if let Err(fault) = self.on_request(lane, request, responder) {
                        log::info!("closing the connection from {peer}: {fault}");
                        // Its responder has been dropped, which does the closing. What the client sent after it must not pass.
                        self.lanes.remove(&self.links[&lane].client);
                        self.draining.insert(lane, after(self.upstream.now(), DRAIN_TIMEOUT));
                    }
                }
                ServerEvent::Disconnected { connection, .. } => {
                    let Some(lane) = self.lanes.remove(&connection.id) else { continue };
                    // Nobody will read a response, but a producer with `acks` of 0 counts what it has written as sent.
                    if self.links[&lane].has_unanswerable() {
                        self.draining.insert(lane, after(self.upstream.now(), DRAIN_TIMEOUT));
                    } else {
                        self.unlink(lane);
                    }
                }
            }
        }
        self.send_waiting();
    }

    /// Follows a poll of the upstream client.
    pub(super) fn take_responses(&mut self) -> io::Result<()> {
        while let Some(response) = self.upstream.next_response() {
            let lane = response.destination().lane;
            if let Err(fault) = self.on_response(lane, response) {
                log::warn!("closing a client's connection: {fault}");
                self.unlink(lane);
            }
        }
        while let Some(((_, lane), _)) = self.upstream.take_failure() {
            self.unlink(lane);
        }
        self.send_waiting();
        let now = self.upstream.now();
        let ended = self.draining.iter().filter(|&(lane, &until)| until <= now || self.links[lane].is_idle());
        for lane in Vec::from_iter(ended.map(|(&lane, _)| lane)) {
            self.unlink(lane);
        }
        self.advance_probe(now)
    }

    fn next_bootstrap_server(&mut self) -> Node {
        self.turn = self.turn.wrapping_add(1);
        let servers = self.upstream.metadata().cluster().nodes();
        servers[self.turn % servers.len()].clone()
    }

    fn advance_probe(&mut self, now: Instant) -> io::Result<()> {
        if !self.frontend.awaits_apis() {
            return Ok(());
        }
        let to = match &self.probe {
            Ok(to) => to.clone(),
            &Err(retry_at) if now < retry_at => return Ok(()),
            Err(_) => self.next_bootstrap_server().lane(Lane::DEFAULT),
        };
        if self.upstream.connection_failed(&to).is_some() {
            self.upstream.close(to);
            self.probe = Err(after(now, PROBE_BACKOFF));
        } else if self.upstream.ready(&to) {
            let offer = self.offer_of(&to);
            self.upstream.close(to);
            self.frontend.offer(offer.api_keys)?;
        } else {
            self.probe = Ok(to);
        }
        Ok(())
    }

    /// What may pass to the broker of a connection that is ready.
    fn offer_of(&self, to: &Destination) -> ApiVersionsResponse {
        self.policy
            .narrow(self.upstream.api_versions(to).map(|versions| versions.to_response()).unwrap_or_default())
    }

    fn link(&mut self, connection: &ConnectionInfo) {
        // The lanes that have a meaning of their own are at both ends of the range.
        let following = |lane: &Lane| Some(Lane(lane.0 % (Lane::COORDINATOR.0 - 1) + 1));
        let mut later = std::iter::successors(following(&self.last_lane), following);
        self.last_lane =
            later.find(|lane| !self.links.contains_key(lane)).expect("the lanes go round for ever");
        let node =
            self.frontend.broker_behind(connection).cloned().unwrap_or_else(|| self.next_bootstrap_server());
        let to = node.lane(self.last_lane);
        let link = Link {
            client: connection.id,
            to,
            unsent: VecDeque::new(),
            sent: VecDeque::new(),
            has_forwarded: false,
        };
        self.links.insert(self.last_lane, link);
        self.lanes.insert(connection.id, self.last_lane);
    }

    /// The client still gets the responses that have come, such as a broker's refusal of its login.
    fn unlink(&mut self, lane: Lane) {
        let Some(link) = self.links.remove(&lane) else { return };
        self.lanes.remove(&link.client);
        self.waiting.remove(&lane);
        self.draining.remove(&lane);
        self.upstream.close(link.to);
        self.frontend.server.disconnect_after_responses(link.client);
    }

    fn on_request(
        &mut self,
        lane: Lane,
        request: IncomingRequest,
        responder: Responder,
    ) -> Result<(), Fault> {
        let IncomingRequest { connection, header, body } = request;
        let RequestHeader { api_key, api_version, .. } = header;
        // A client finds out which versions of ApiVersions there are by trying one.
        if api_key != ApiKey::API_VERSIONS && !self.policy.allows(api_key, api_version) {
            return Err(Fault::NotOffered(api_key, api_version));
        }
        let expects_response = api_key != ApiKey::PRODUCE || acks_in(&body, api_version)? != 0;
        match self.policy.filter.pass_request(Origin { connection: &connection, header: &header }, body)? {
            Step::Answer(_) if !expects_response => responder.no_response(),
            Step::Answer(body) => responder.send_raw(&body),
            Step::Forward(body) => {
                let exchange = Exchange { connection, header, responder, expects_response };
                self.links
                    .get_mut(&lane)
                    .expect("a client's lane has a link")
                    .unsent
                    .push_back((exchange, body));
                self.waiting.insert(lane);
            }
        }
        Ok(())
    }

    fn send_waiting(&mut self) {
        for lane in std::mem::take(&mut self.waiting) {
            if let Err(fault) = self.send_from(lane) {
                log::warn!("closing a client's connection: {fault}");
                self.unlink(lane);
            }
        }
    }

    fn send_from(&mut self, lane: Lane) -> Result<(), Fault> {
        while let Some(link) = self.links.get_mut(&lane).filter(|link| !link.unsent.is_empty()) {
            // A connection that has failed is not made again, since the new one would lack the client's login.
            if self.upstream.connection_failed(&link.to).is_some() || !self.upstream.ready(&link.to) {
                self.waiting.insert(lane);
                break;
            }
            let (exchange, body) = link.unsent.pop_front().expect("it is not empty");
            let (to, has_forwarded) = (link.to.clone(), link.has_forwarded);
            if exchange.header.api_key == ApiKey::API_VERSIONS {
                let offer = self.offer_of(&to);
                if let Some(refusal) = refusal(&offer, exchange.header.api_version)? {
                    exchange.responder.send_raw(&refusal);
                    continue;
                } else if !has_forwarded {
                    let body = offer.to_bytes(exchange.header.api_version)?;
                    self.respond(exchange, body)?;
                    continue;
                }
            }
            if !has_forwarded {
                self.frontend.offer(self.offer_of(&to).api_keys)?;
            }
            let expects_response = exchange.header.api_key != ApiKey::PRODUCE
                || acks_in(&body, exchange.header.api_version)? != 0;
            if exchange.expects_response && !expects_response {
                return Err(Fault::NoResponse);
            }
            let request = RawRequest::forward(exchange.header.clone(), body);
            let request = if expects_response { request } else { request.without_response() };
            let ticket = self
                .upstream
                .send(&to, ClientRequest::new(request).timeout(REQUEST_TIMEOUT))
                .expect("it is ready");
            let link = self.links.get_mut(&lane).expect("it was just there");
            link.has_forwarded = true;
            link.sent.push_back((exchange, ticket));
        }
        Ok(())
    }

    fn on_response(&mut self, lane: Lane, response: ClientResponse) -> Result<(), Fault> {
        let Some((exchange, ticket)) =
            self.links.get_mut(&lane).and_then(|link| link.take_sent(response.id()))
        else {
            return Ok(());
        };
        let body = ticket.redeem(response)?.body;
        let RequestHeader { api_key, api_version, .. } = exchange.header;
        if !exchange.expects_response {
            exchange.responder.no_response();
            return Ok(());
        }
        let body = if api_key == ApiKey::API_VERSIONS {
            let (response, version) = ApiVersionsResponse::decode_answer(&body, api_version)?;
            self.policy.narrow(response).to_bytes(version)?
        } else if let Some(rewriter) = rewriter_for(api_key) {
            (rewriter.rewrite)(body, api_version, &mut |place| self.frontend.replace(place))?
        } else {
            body
        };
        self.respond(exchange, body)
    }

    fn respond(&mut self, exchange: Exchange, body: Bytes) -> Result<(), Fault> {
        let origin = Origin { connection: &exchange.connection, header: &exchange.header };
        let body = self.policy.filter.pass_response(origin, body)?;
        exchange.responder.send_raw(&body);
        Ok(())
    }
}

impl Link {
    fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.sent.is_empty()
    }

    fn has_unanswerable(&self) -> bool {
        let mut exchanges = self
            .unsent
            .iter()
            .map(|(exchange, _)| exchange)
            .chain(self.sent.iter().map(|(exchange, _)| exchange));
        exchanges.any(|exchange| !exchange.expects_response)
    }

    /// One that gets no response ends when it is written, which may be before an earlier one is answered.
    fn take_sent(&mut self, id: RequestId) -> Option<(Exchange, Ticket<RawResponse>)> {
        self.sent.remove(self.sent.iter().position(|(_, ticket)| ticket.id() == id)?)
    }
}

/// Reads no more of a Produce request than that.
fn acks_in(body: &Bytes, version: i16) -> Result<i16, Fault> {
    let input = &mut Reader::new(body, version, ApiKey::PRODUCE.is_flexible(version));
    if version >= 3 {
        let _transactional_id = Option::<String>::read(input)?;
    }
    Ok(i16::read(input)?)
}
