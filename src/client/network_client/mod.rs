//! [`NetworkClient`]'s API, and the order of one poll. Each step of it has a file beside this one.

mod connecting;
mod framing;
mod requests;
mod spares;
mod updater;
mod updating;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use fastrand::Rng;
use thiserror::Error;

use self::framing::Headers;
use self::updater::Updater;
use super::connection::{ClusterConnectionStates, Connection};
use super::metrics::Recorder;
use super::node::Key;
use super::{
    ClientConfig, ClientMetrics, ClientResponse, ConfigError, ConnectionError, ConnectionErrorKind,
    Destination, Lane, Metadata, Node, NodeApiVersions, RequestError, RequestId, Sendable, Ticket,
};
use crate::common::{NodeId, Pollable, delegate_to_host, earliest, impl_as_fd, wait_limit};
use crate::io::{Clock, Host, MioHost};
use crate::network::{ChannelBuilder, ConnectionId, KSelector, NetworkReceive};

/// With this many results uncollected, the client takes no more requests.
const MAX_UNCOLLECTED: usize = 16_384;
/// How many connections a diagnosis names.
const MAX_PROBLEMS: usize = 8;

/// Sends requests to a Kafka cluster and matches up their responses, on the caller's thread.
///
/// It connects, agrees on versions, obeys throttles, times requests out and keeps [`Metadata`] fresh.
/// It queues nothing and retries nothing: call [`ready`](Self::ready) until it is true, then
/// [`send`](Self::send), then [`poll`](Pollable::poll) until the ticket's response is there.
/// Every request that `send` accepts ends exactly once.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::Pollable;
/// use kloop::client::{ClientConfig, NetworkClient};
/// use kloop::protocol::messages::MetadataRequest;
///
/// let mut client = NetworkClient::new(ClientConfig::new(&servers))?;
/// let ticket = loop {
///     if let Some(node) = client.least_loaded_node()
///         && client.ready(&node)
///     {
///         break client.send(&node, MetadataRequest::default().topics(None))?;
///     }
///     client.poll(None)?;
/// };
/// let response = loop {
///     client.poll(None)?;
///     if let Some(result) = client.take_response(&ticket) {
///         break result?;
///     }
/// };
/// println!("{} topics", response.topics.len());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct NetworkClient {
    config: ClientConfig,
    selector: KSelector,
    channels: Arc<dyn ChannelBuilder>,
    connections: ClusterConnectionStates,
    metadata: Metadata,
    updater: Updater,
    headers: Headers,
    next_request: RequestId,
    results: VecDeque<ClientResponse>,
    /// The latest failure of each connection, until the layer above takes it or the connection is forgotten.
    failures: BTreeMap<Key, ConnectionError>,
    /// How many connections have become ready, and when one of those last ended.
    sessions_begun: u64,
    session_lost_at: Option<Instant>,
    /// Something changed that the caller has not had a poll's return to look at.
    has_news: bool,
    receives: Vec<NetworkReceive>,
    rng: Rng,
    recorder: Recorder,
}

impl NetworkClient {
    /// Checks the settings and makes a client. It does no I/O until it is polled.
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. Also if the system refuses a poller.
    pub fn new(config: ClientConfig) -> Result<Self, ConfigError> {
        Self::on_host(MioHost::new()?, config)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: ClientConfig) -> Result<Self, ConfigError> {
        let mut selector = KSelector::on_host(host, config.selector.clone());
        let mut rng = selector.fork_rng();
        Ok(Self {
            metadata: Metadata::new(&config, config.check()?, selector.polled_at(), rng.fork()),
            connections: ClusterConnectionStates::new(config.max_in_flight, selector.polled_at()),
            updater: Updater::new(&mut rng),
            channels: config.channels(),
            headers: Headers::new(&config),
            next_request: RequestId::first_of_new_client(),
            results: VecDeque::new(),
            failures: BTreeMap::new(),
            sessions_begun: 0,
            session_lost_at: None,
            has_news: false,
            receives: Vec::new(),
            recorder: Recorder::default(),
            rng,
            selector,
            config,
        })
    }

    /// Like [`is_ready`](Self::is_ready), but also starts connecting if there is no connection and no backoff.
    pub fn ready(&mut self, to: impl Into<Destination>) -> bool {
        let to = to.into();
        let now = self.now();
        if self.connections.can_connect(&to.node, to.lane, now) {
            self.start_connecting(&to, now);
        }
        self.is_ready_at(to.key(), now)
    }

    /// Whether a request can be sent now: the connection is set up, is not throttled and has room.
    ///
    /// It is false on every default lane while a metadata request is waiting to go out, since that goes
    /// first, and on all lanes while 16,384 results lie uncollected.
    pub fn is_ready(&self, to: impl Into<Destination>) -> bool {
        self.is_ready_at(to.into().key(), self.now())
    }

    /// How long until [`ready`](Self::ready) is worth calling: zero now, or the rest of a backoff or a throttle.
    /// `None` if it depends on the network.
    pub fn connection_delay(&self, to: impl Into<Destination>) -> Option<Duration> {
        let to = to.into();
        let now = self.now();
        if self.can_advance(&to, now) {
            return Some(Duration::ZERO);
        }
        let held_until = self.connections.get(to.key())?.held_until()?;
        (held_until > now).then(|| held_until - now)
    }

    /// Encodes a request in the highest version that suits, and hands it to its connection.
    ///
    /// A request that no version suits is accepted too, and ends with an error.
    ///
    /// # Errors
    /// Gives the request back if the connection is not [`ready`](Self::ready).
    pub fn send<R: Sendable>(
        &mut self,
        to: impl Into<Destination>,
        request: R,
    ) -> Result<Ticket<R::Response>, NotReady<R>> {
        let to = to.into();
        let now = self.now();
        // A metadata update that falls due just after `ready` said yes must not make this fail.
        if !self.has_room(to.key(), now) {
            return Err(NotReady { request, node: to.node });
        }
        Ok(Ticket::new(self.submit(to, request.into_client_request().outgoing, now)))
    }

    /// The oldest uncollected result, of any request.
    pub fn next_response(&mut self) -> Option<ClientResponse> {
        self.results.pop_front()
    }

    /// The result of one request, if it has come and has not been collected.
    pub fn take_response<T: 'static>(&mut self, ticket: &Ticket<T>) -> Option<Result<T, RequestError>> {
        let index = self.results.iter().position(|result| result.id() == ticket.id())?;
        self.results.remove(index).map(|result| ticket.redeem(result))
    }

    /// Closes a connection and fails its requests. It can be made again after its backoff.
    pub fn disconnect(&mut self, to: impl Into<Destination>) {
        self.fail(to.into().key(), ConnectionErrorKind::Requested, self.now());
    }

    /// Like [`disconnect`](Self::disconnect), but also forgets the connection's backoff and its last error.
    pub fn close(&mut self, to: impl Into<Destination>) {
        let to = to.into();
        self.disconnect(&to);
        self.connections.forget(|key, _| key == to.key());
        self.drop_traces_of_forgotten_connections();
    }

    /// The known node whose default lane could take a request soonest. `None` if all are full or backing off.
    pub fn least_loaded_node(&mut self) -> Option<Node> {
        let start = self.rng.u32(..) as usize;
        self.connections.least_loaded(self.metadata.cluster().nodes(), start, self.now()).cloned()
    }

    /// How many requests are unanswered, the client's own metadata request included.
    pub fn in_flight_request_count(&self) -> usize {
        self.connections.iter().map(Connection::in_flight_count).sum()
    }

    /// How many requests are unanswered on one connection.
    pub fn in_flight_request_count_to(&self, to: impl Into<Destination>) -> usize {
        self.connections.get(to.into().key()).map_or(0, Connection::in_flight_count)
    }

    /// Why a connection is down, from its failure until the next attempt starts.
    pub fn connection_failed(&self, to: impl Into<Destination>) -> Option<&ConnectionError> {
        let connection = self.connections.get(to.into().key())?;
        connection.retry_at().and(connection.error.as_ref())
    }

    /// Up to 8 connections that are failing or have not answered, to explain a wait that ran out. Refused logins come first,
    /// and then other failures.
    pub fn connection_problems(&self) -> Vec<ConnectionError> {
        let mut problems = Vec::from_iter(self.connections.iter().filter_map(Connection::problem));
        problems.sort_by_key(|problem| {
            let is_only_waiting = matches!(problem.kind(), ConnectionErrorKind::StillWaiting);
            (!problem.is_authentication(), is_only_waiting)
        });
        problems.truncate(MAX_PROBLEMS);
        problems
    }

    /// A refused login, if every known broker refuses it. While one has not, work that any broker can do may succeed.
    pub(crate) fn login_refusal(&self) -> Option<&ConnectionError> {
        self.connections.refusal_by_all(self.metadata.cluster().nodes())
    }

    /// How many connections have become ready. Only a later one can lead to a cluster that has taken another's place.
    pub(crate) fn sessions_begun(&self) -> u64 {
        self.sessions_begun
    }

    /// Whether a ready connection has ever ended, or one is silent now. A cluster that goes away causes one or the other.
    pub(crate) fn may_have_lost_cluster(&self) -> bool {
        let is_silent = |connection: &Connection| self.connections.is_silent(connection.destination.key());
        self.session_lost_at.is_some() || self.connections.iter().any(is_silent)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connections.iter().any(|connection| connection.session().is_some())
    }

    pub(super) fn last_session_end(&self) -> Instant {
        self.session_lost_at.unwrap_or(self.polled_at())
    }

    /// Since when, and why, it has wanted a connection and had none.
    pub(super) fn outage(&self) -> Option<(Instant, ConnectionError)> {
        if self.is_connected() {
            return None;
        }
        let since = self.connections.iter().filter_map(Connection::unready_since).min()?;
        let error = self.connection_problems().into_iter().next()?;
        Some((self.session_lost_at.map_or(since, |lost_at| lost_at.max(since)), error))
    }

    /// Tells one ready connection to a destination from the next.
    pub(crate) fn session_id(&self, key: Key) -> Option<ConnectionId> {
        Some(self.connections.get(key)?.session()?.channel)
    }

    /// Whether any response is owed, to the caller or to a connection's setup.
    pub(crate) fn awaits_response(&self) -> bool {
        self.in_flight_request_count() > 0 || self.connections.iter().any(Connection::is_in_handshake)
    }

    /// Whether a broker has owed an answer on its default lane for a while.
    pub(crate) fn is_silent(&self, node: NodeId) -> bool {
        self.connections.is_silent((node, Lane::DEFAULT))
    }

    /// Until when a quick answer can be expected, if a login or a request other than a fetch is waiting for one.
    pub(crate) fn expects_answer_until(&self) -> Option<Instant> {
        let is_quick = |connection: &&Connection| match connection.session() {
            Some(session) if connection.destination.lane == Lane::FETCH => {
                self.selector.is_logging_in(session.channel)
            }
            _ => true,
        };
        self.connections.iter().filter(is_quick).filter_map(Connection::silent_at).max()
    }

    /// What the broker speaks, while the connection is set up.
    pub fn api_versions(&self, to: impl Into<Destination>) -> Option<&NodeApiVersions> {
        Some(&self.connections.get(to.into().key())?.session()?.versions)
    }

    /// The level at which the cluster runs a feature, by the connected broker that has the newest view.
    pub fn finalized_feature(&self, name: &str) -> Option<i16> {
        let views = self.connections.iter().filter_map(|connection| Some(&connection.session()?.versions));
        views.max_by_key(|versions| versions.finalized_features_epoch())?.finalized_feature(name)
    }

    /// What is known of the cluster.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The controls for which metadata is fetched, and when.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        self.metadata.at(self.selector.clock().now())
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ClientMetrics {
        self.recorder.snapshot(self.clock().wall_time())
    }

    /// Closes every connection, forgets every request and stops updating metadata, so that no deadline is left.
    pub(crate) fn shut_down(&mut self) {
        self.close_connections(None, &ConnectionErrorKind::Requested, self.now());
        self.connections.forget(|_, _| true);
        self.metadata.stop_updating();
        self.updater = Updater::new(&mut self.rng);
        self.results.clear();
        self.has_news = false;
    }

    pub(crate) fn fork_rng(&mut self) -> Rng {
        self.rng.fork()
    }

    pub(crate) fn config(&self) -> &ClientConfig {
        &self.config
    }

    pub(crate) fn clock(&self) -> &Arc<dyn Clock> {
        self.selector.clock()
    }

    pub(crate) fn now(&self) -> Instant {
        self.clock().now()
    }

    /// When the last poll's I/O ended. As a deadline, it means "now".
    pub(crate) fn polled_at(&self) -> Instant {
        self.selector.polled_at()
    }

    /// Refuses a poll with this timeout, if the host cannot wait.
    pub(crate) fn check_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.selector.check_timeout(timeout)
    }

    /// Refuses a call that waits, if the host cannot. It comes first in such a call, which then has done nothing.
    pub(crate) fn check_can_wait(&self) -> io::Result<()> {
        self.check_timeout(None)
    }

    /// Begins the work budget of a client's poll, which the selector shares.
    pub(crate) fn begin_work(&mut self, now: Instant, timeout: Option<Duration>) {
        self.selector.begin_work(now, timeout);
    }

    /// Whether this poll has time for another step of a long job.
    pub(crate) fn allows_step(&mut self) -> bool {
        self.selector.allows_step()
    }

    /// Whether the last poll ran out of time before it had served every connection that had work.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.selector.was_cut_short()
    }

    pub(crate) fn problem(&self, key: Key) -> Option<ConnectionError> {
        self.connections.get(key)?.problem()
    }

    pub(crate) fn take_failure(&mut self) -> Option<(Key, ConnectionError)> {
        self.failures.pop_first()
    }

    /// Whether `ready` would say yes, or would start a connection.
    pub(crate) fn can_advance(&self, to: &Destination, now: Instant) -> bool {
        self.is_ready_at(to.key(), now) || self.connections.can_connect(&to.node, to.lane, now)
    }

    fn is_ready_at(&self, key: Key, now: Instant) -> bool {
        self.has_room(key, now) && !(key.1 == Lane::DEFAULT && self.metadata.is_due(now))
    }

    fn has_room(&self, key: Key, now: Instant) -> bool {
        self.connections.can_send(key, now) && self.results.len() < MAX_UNCOLLECTED
    }

    /// The earliest timer of this layer. One that the last poll has passed has done its job.
    fn own_deadline(&self) -> Option<Instant> {
        let polled_at = self.polled_at();
        if self.has_news {
            return Some(polled_at);
        }
        let timers = self.connections.iter().flat_map(|connection| {
            [connection.timeout().map(|(at, _)| at), connection.held_until().filter(|&at| at > polled_at)]
        });
        earliest(timers.chain([self.updater_deadline(), self.next_retirement().map(|(at, _)| at)]))
    }

    fn record_io(&mut self, waited: Duration) {
        let awaited = self.connections.iter().filter(|connection| connection.in_flight_count() > 0);
        self.recorder.on_wait(waited, awaited.map(|connection| connection.destination.node.id()));
        let now = self.selector.polled_at();
        self.connections.on_read(now);
        for (channel, traffic, elapsed) in self.selector.turns() {
            let Some(key) = self.connections.key_of(channel) else { continue };
            self.recorder.count(key.0, |counters| {
                counters.bytes_sent += traffic.sent;
                counters.bytes_received += traffic.received;
                counters.io_time += elapsed;
            });
            if traffic.received > 0
                && let Some(connection) = self.connections.get_mut(key)
            {
                connection.on_sign_of_life(now);
                if let Some(session) =
                    connection.session_mut().filter(|_| self.selector.is_mid_frame(channel))
                {
                    session.in_flight.on_partial_response(traffic.received, now);
                }
            }
        }
    }
}

impl Pollable for NetworkClient {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.check_timeout(timeout)?;
        let started = self.now();
        self.advance_metadata(started);

        let waited_before = self.selector.metrics().wait_time;
        self.selector.poll(wait_limit(timeout, self.own_deadline(), started))?;
        self.record_io(self.selector.metrics().wait_time - waited_before);

        // Responses come before disconnects and timeouts, so that one which arrives with them still counts.
        let now = self.polled_at();
        self.metadata.at(now);
        self.handle_completed_sends(now);
        self.handle_receives(now);
        self.handle_disconnects(now);
        self.handle_new_connections(now);
        self.handle_timeouts(now);
        self.handle_overdue_metadata(now);
        self.handle_new_cluster(now);
        self.handle_rebootstrap(now);
        self.retire_spare_connections(now);
        self.has_news = false;
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.selector.next_deadline()])
    }

    fn has_events(&self) -> bool {
        !self.results.is_empty()
    }

    delegate_to_host!(|this| this.selector);
}

impl_as_fd!(NetworkClient);

impl Drop for NetworkClient {
    fn drop(&mut self) {
        let open = self.results.len() + self.in_flight_request_count() - self.updater.open_requests();
        if open > 0 {
            log::warn!(
                "a client was dropped with {open} requests in flight or uncollected; their results are lost"
            );
        }
    }
}

impl fmt::Debug for NetworkClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NetworkClient")
            .field("client_id", &self.config.client_id)
            .field("in_flight", &self.in_flight_request_count())
            .finish_non_exhaustive()
    }
}

/// A request that was sent before [`NetworkClient::ready`] allowed it.
#[derive(Error)]
#[error("{node} is not ready for a request; send only after `ready` has returned true")]
pub struct NotReady<R> {
    request: R,
    node: Node,
}

impl<R> NotReady<R> {
    /// The request, to send later.
    pub fn into_request(self) -> R {
        self.request
    }
}

impl<R> fmt::Debug for NotReady<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NotReady").field("node", &self.node).finish_non_exhaustive()
    }
}
