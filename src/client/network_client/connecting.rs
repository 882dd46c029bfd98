//! How a connection comes up, and how it goes down.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::NetworkClient;
use super::framing::split_response;
use crate::client::connection::{Connection, ConnectionState, NodeApiVersions, SetupStep, VersionCheck};
use crate::client::connection_error::Stage;
use crate::client::node::Key;
use crate::client::resolver::PendingLookup;
use crate::client::{ConnectionErrorKind, Delivery, Destination, Lookup, RequestError};
use crate::common::{Pollable, after};
use crate::network::{ConnectionId, Peer, Socks5Channels};
use crate::protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use crate::protocol::{ApiKey, ErrorCode, Response};

impl NetworkClient {
    pub(super) fn start_connecting(&mut self, to: &Destination, now: Instant) {
        log::debug!("connecting to {}", to.node);
        let connection = self.connections.entry(to, now);
        connection.on_attempt(&self.config, now, &mut self.rng);
        connection.set_detour(self.config.dialer.detour(to.node.host(), to.node.port()));
        let Some(name) = connection.name_to_look_up() else { return self.open_socket(to.key(), now) };
        let waker = self.selector.waker();
        let resolve = |lookup: Lookup| match &self.config.resolver {
            Some(resolver) => resolver.resolve(lookup),
            None => match self.selector.host_mut().resolve(name) {
                Some(answer) => lookup.finish(answer),
                None => lookup.ask_system(self.selector.helper()),
            },
        };
        let lookup = PendingLookup::start(name, &waker, resolve);
        connection.on_setup_step(SetupStep::Resolving(lookup));
    }

    fn on_lookup(&mut self, key: Key, answer: io::Result<Vec<IpAddr>>, now: Instant) {
        match (answer, self.connections.get_mut(key)) {
            (Ok(addresses), Some(connection)) => {
                connection.addresses.on_resolved(addresses);
                self.open_socket(key, now);
            }
            (Err(error), _) => self.fail(key, ConnectionErrorKind::Lookup(Arc::new(error)), now),
            (_, None) => {}
        }
    }

    fn open_socket(&mut self, key: Key, now: Instant) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let Some(target) = connection.target() else {
            return self.on_lookup(key, Err(io::Error::other("the name has no address")), now);
        };
        // Whatever the socket leads to, TLS and SASL are to prove that the advertised host is at the far end.
        let node = &connection.destination.node;
        let peer = Peer::named(
            node.host(),
            connection.address().unwrap_or((Ipv4Addr::UNSPECIFIED, node.port()).into()),
        );
        let inner = &*self.channels;
        let proxied = connection.socks5_target().map(|target| Socks5Channels { target, inner });
        let channels = proxied.as_ref().map_or(inner, |proxied| proxied);
        match self.selector.connect_by(target, peer, channels) {
            Ok(channel) => {
                connection.on_setup_step(SetupStep::Tcp(channel));
                self.connections.bind(channel, key);
            }
            Err(error) => self.fail(key, ConnectionErrorKind::Network(error.into()), now),
        }
    }

    pub(super) fn handle_new_connections(&mut self, now: Instant) {
        for &channel in self.selector.connected() {
            if let Some(key) = self.connections.key_of(channel)
                && let Some(connection) = self.connections.get_mut(key)
            {
                connection.on_setup_step(SetupStep::Authenticating(channel));
                connection.on_sign_of_life(now);
                self.recorder.count(key.0, |counters| counters.connections_opened += 1);
            }
        }

        enum Progress {
            Resolved(io::Result<Vec<IpAddr>>),
            Authenticated { channel: ConnectionId, version: i16 },
        }
        let mut previous = None;
        while let Some((key, progress)) =
            self.connections.find_after(previous, |connection| match &connection.state {
                ConnectionState::Connecting { step: SetupStep::Resolving(lookup), .. } => {
                    lookup.take_answer().map(Progress::Resolved)
                }
                &ConnectionState::Connecting { step: SetupStep::Authenticating(channel), .. } => {
                    let version = connection.first_version.get();
                    self.selector.is_ready(channel).then_some(Progress::Authenticated { channel, version })
                }
                _ => None,
            })
        {
            match progress {
                Progress::Resolved(answer) => self.on_lookup(key, answer, now),
                Progress::Authenticated { channel, version } => self.ask_versions(key, channel, version, now),
            }
            previous = Some(key);
        }
    }

    fn ask_versions(&mut self, key: Key, channel: ConnectionId, version: i16, now: Instant) {
        let mut request = ApiVersionsRequest::default()
            .client_software_name(self.config.software_name.as_str())
            .client_software_version(self.config.software_version.as_str());
        if let (Some(cluster_id), Some(node_id)) = (self.metadata.cluster().id(), key.0.known())
            && self.config.cluster_check
            && self.can_rebootstrap()
        {
            request = request.cluster_id(cluster_id).node_id(node_id);
        }
        let (correlation_id, send) =
            self.headers.frame(&request, version).expect("the settings were checked");
        if let Some(connection) = self.connections.get_mut(key) {
            let check =
                VersionCheck { version, correlation_id, sent_at: now, timeout: self.config.request_timeout };
            connection.on_version_check(channel, check);
        }
        // This fails only if the channel closed in this poll, and that is about to be handled.
        if self.selector.send(channel, send).is_ok() {
            self.recorder.count(key.0, |counters| counters.requests += 1);
        }
    }

    pub(super) fn on_versions(
        &mut self,
        key: Key,
        channel: ConnectionId,
        check: VersionCheck,
        frame: &Bytes,
        now: Instant,
    ) -> Result<(), ConnectionErrorKind> {
        if self.selector.is_sending(channel) {
            return Err(ConnectionErrorKind::UnexpectedResponse);
        }
        let api = ApiKey::API_VERSIONS;
        let version = check.version;
        let (_, body) = split_response(frame, api, version, check.correlation_id)?;
        let (response, answered_in) = ApiVersionsResponse::decode_answer(&body, version)
            .map_err(|error| ConnectionErrorKind::BadResponse { api, version, error })?;
        let throttle = response.client_throttle(answered_in);
        self.recorder.on_response(key.0, now - check.sent_at, throttle);

        if let Some(lower) = check.retry_version(&response) {
            self.ask_versions(key, channel, lower, now);
        } else if response.error_code.is_error() {
            self.updater.rebootstrap_required |= response.error_code == ErrorCode::REBOOTSTRAP_REQUIRED;
            return Err(ConnectionErrorKind::VersionsRefused(response.error_code));
        } else if let Some(connection) = self.connections.get_mut(key) {
            log::debug!("{} is ready", connection.destination.node);
            connection.on_ready(channel, NodeApiVersions::new(response), after(now, throttle));
            self.sessions_begun += 1;
        }
        Ok(())
    }

    pub(super) fn handle_disconnects(&mut self, now: Instant) {
        for index in 0..self.selector.disconnected().len() {
            let disconnect = self.selector.disconnected()[index].clone();
            if let Some(key) = self.connections.key_of(disconnect.id) {
                self.tear_down(
                    key,
                    ConnectionErrorKind::Network(disconnect.cause),
                    disconnect.send_abandoned,
                    now,
                );
            }
        }
    }

    pub(super) fn handle_timeouts(&mut self, now: Instant) {
        while let Some((key, kind)) =
            self.connections.find_after(None, |connection| self.overdue(connection, now))
        {
            self.fail(key, kind, now);
        }
    }

    /// A large response takes several polls to read, and one that has arrived must count. The responses that
    /// can put a timeout off in this way are limited in number and in size.
    fn overdue(&self, connection: &Connection, now: Instant) -> Option<ConnectionErrorKind> {
        let (_, kind) = connection.timeout().filter(|&(at, _)| at <= now)?;
        let is_behind =
            connection.session().is_some_and(|session| self.selector.is_behind_on(session.channel));
        (!is_behind).then_some(kind)
    }

    /// Closes a connection from our side, if it is not down already.
    pub(super) fn fail(&mut self, key: Key, kind: ConnectionErrorKind, now: Instant) {
        let channel = self.connections.get(key).and_then(Connection::channel);
        let send_abandoned = channel.is_some_and(|channel| self.selector.close(channel));
        self.tear_down(key, kind, send_abandoned, now);
    }

    pub(super) fn close_connections(
        &mut self,
        except: Option<Key>,
        kind: &ConnectionErrorKind,
        now: Instant,
    ) {
        let mut previous = None;
        while let Some((key, _)) = self.connections.find_after(previous, Connection::stage) {
            if Some(key) != except {
                self.fail(key, kind.clone(), now);
            }
            previous = Some(key);
        }
    }

    fn tear_down(&mut self, key: Key, kind: ConnectionErrorKind, send_abandoned: bool, now: Instant) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let Some(stage) = connection.stage() else { return };
        let destination = connection.destination.clone();
        let channel = connection.channel();
        let may_try_another = stage == Stage::Tcp && matches!(kind, ConnectionErrorKind::Network(_));
        let error = connection.describe(stage, kind);
        if may_try_another && connection.addresses.advance_within_list() {
            log::debug!("trying the next address after {error}");
            connection.on_setup_step(SetupStep::Starting);
            self.connections.unbind(channel);
            return self.open_socket(key, now);
        }
        if connection.falls_back_after(error.kind()) {
            log::debug!("trying ApiVersions v{} after {error}", connection.first_version.get());
            connection.on_attempt(&self.config, now, &mut self.rng);
            self.connections.unbind(channel);
            self.recorder.count(key.0, |counters| counters.connections_closed += 1);
            return self.open_socket(key, now);
        }
        log::log!(if error.is_routine() { log::Level::Debug } else { log::Level::Warn }, "{error}");
        let mut in_flight = connection.on_disconnect(error.clone(), &self.config, now, &mut self.rng);
        self.connections.unbind(channel);
        self.recorder.count(key.0, |counters| counters.connections_closed += u64::from(stage > Stage::Tcp));

        if stage > Stage::ApiVersions {
            self.session_lost_at = Some(now);
        }
        while let Some(request) = in_flight.pop_oldest() {
            let is_unwritten = send_abandoned && in_flight.len() == 0;
            let error = error.clone();
            let delivery = if is_unwritten { Delivery::NotWritten } else { Delivery::PerhapsWritten };
            let result = match error.kind() {
                ConnectionErrorKind::RequestTimeout { .. } => RequestError::TimedOut { error, delivery },
                _ => RequestError::Disconnected { error, delivery },
            };
            self.end(request.end(destination.clone(), Err(result), now), now);
        }
        if !matches!(error.kind(), ConnectionErrorKind::Requested) {
            self.metadata.at(now).on_disconnect(self.updater.awaits(key));
        }
        if error.is_authentication() && self.login_refusal().is_some() {
            self.metadata.on_login_refused(error.clone());
        }
        self.failures.insert(key, error);
        self.has_news = true;
    }
}
