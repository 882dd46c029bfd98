//! Queues and futures on top of [`NetworkClient`]. The calls that wait are in `waiting`.

mod handle;
mod unsent;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};
use std::{fmt, io};

pub use self::handle::ClientHandle;
use self::unsent::{Completer, Completion};
pub use self::waiting::WaitError;
use super::node::Key;
use super::{
    ClientConfig, ClientMetrics, ConfigError, ConnectionError, ConnectionErrorKind, Delivery, Destination,
    Metadata, NetworkClient, Node, RequestError, RequestFuture, RequestId, Sendable,
};
use crate::client::connection_error::Stage;
use crate::common::{Pollable, delegate_to_host, earliest, impl_as_fd, wait_limit};
use crate::io::Host;

/// A [`NetworkClient`] that takes a request at any time, and answers with a [`RequestFuture`].
///
/// A request waits in its destination's queue until the connection is ready. It fails if that connection does,
/// or if its timeout passes first. One that is queued during a backoff waits for the next attempt.
///
/// Drive it as a [`Pollable`], or use the calls that wait, which a [`wakeup`](Self::wakeup) can interrupt.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use std::time::Duration;
///
/// use kloop::client::{ClientConfig, ConsumerNetworkClient};
/// use kloop::protocol::messages::FindCoordinatorRequest;
///
/// let timeout = Duration::from_secs(10);
/// let mut client = ConsumerNetworkClient::new(ClientConfig::new(&servers))?;
/// client.ensure_fresh_metadata(timeout)?;
/// let node = client.least_loaded_node().ok_or("every broker is backing off")?;
/// let mut future = client.send(&node, FindCoordinatorRequest::default().key("billing"));
/// let response = client.poll_until(&mut future, timeout)??;
/// println!("the coordinator is broker {}", response.node_id);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ConsumerNetworkClient {
    client: NetworkClient,
    handle: ClientHandle,
    in_flight: BTreeMap<RequestId, (Key, Completer)>,
    /// Results whose futures are still to be told, so that no listener runs inside the network code.
    completions: VecDeque<Completion>,
}

impl ConsumerNetworkClient {
    /// Checks the settings and makes a client. It does no I/O until it is polled.
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. Also if the system refuses a poller.
    pub fn new(config: ClientConfig) -> Result<Self, ConfigError> {
        NetworkClient::new(config).map(Self::wrap)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: ClientConfig) -> Result<Self, ConfigError> {
        NetworkClient::on_host(host, config).map(Self::wrap)
    }

    pub(super) fn network_client_mut(&mut self) -> &mut NetworkClient {
        &mut self.client
    }

    pub(crate) fn wrap(client: NetworkClient) -> Self {
        let handle = ClientHandle::new(&client);
        Self { client, handle, in_flight: BTreeMap::new(), completions: VecDeque::new() }
    }

    /// Queues a request, and does no I/O. Its timeout applies once to its time in the queue, and afresh from
    /// when it is sent.
    pub fn send<R: Sendable>(
        &mut self,
        to: impl Into<Destination>,
        request: R,
    ) -> RequestFuture<R::Response> {
        self.handle.enqueue(to.into(), request.into_client_request())
    }

    /// A way to send and to wake from other threads and from listeners.
    pub fn handle(&self) -> ClientHandle {
        self.handle.clone()
    }

    /// Has the next poll close a connection and fail its requests, both queued and in flight.
    pub fn disconnect(&mut self, to: impl Into<Destination>) {
        self.handle.unsent().request_disconnect(to.into());
    }

    /// Starts connecting, unless there is a connection already or a backoff.
    pub fn try_connect(&mut self, to: impl Into<Destination>) {
        self.client.ready(to);
        // A failure at once must not be laid on requests that are queued later.
        self.collect_results();
    }

    /// Why a connection is down, for as long as its backoff keeps it from being tried again.
    pub fn connection_failed(&self, to: impl Into<Destination>) -> Option<&ConnectionError> {
        let to = to.into();
        self.client
            .connection_failed(&to)
            .filter(|_| self.client.connection_delay(&to) != Some(Duration::ZERO))
    }

    /// See [`NetworkClient::least_loaded_node`].
    pub fn least_loaded_node(&mut self) -> Option<Node> {
        self.client.least_loaded_node()
    }

    /// How many of the caller's requests are queued or in flight.
    pub fn pending_request_count(&self) -> usize {
        self.handle.unsent().len() + self.in_flight.len()
    }

    /// How many of the caller's requests are queued or in flight for one destination.
    pub fn pending_request_count_to(&self, to: impl Into<Destination>) -> usize {
        let key = to.into().key();
        self.handle.unsent().len_for(key) + self.in_flight.values().filter(|(other, _)| *other == key).count()
    }

    /// What is known of the cluster.
    pub fn metadata(&self) -> &Metadata {
        self.client.metadata()
    }

    /// The controls for which metadata is fetched, and when.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        self.client.metadata_mut()
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ClientMetrics {
        self.client.metrics()
    }

    /// The client beneath, for what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        &self.client
    }

    /// See [`NetworkClient::shut_down`].
    pub(crate) fn shut_down(&mut self) {
        let unsent = self.handle.unsent().close();
        let _ = self.handle.unsent().take_disconnects();
        drop(unsent);
        self.in_flight.clear();
        self.client.shut_down();
    }

    /// A poll up to the point where a wakeup can end it.
    fn poll_network(
        &mut self,
        timeout: Option<Duration>,
        is_satisfied: impl FnOnce(&Self) -> bool,
    ) -> io::Result<()> {
        self.client.check_timeout(timeout)?;
        let had_completions = self.fire_completions();
        self.run_disconnects();
        self.send_what_is_ready();
        let timeout = if had_completions || is_satisfied(self) { Some(Duration::ZERO) } else { timeout };
        self.client.poll(wait_limit(timeout, self.own_deadline(), self.client.now()))?;
        self.collect_results();
        Ok(())
    }

    /// The rest of the poll.
    fn finish_poll(&mut self) {
        self.send_what_is_ready();
        self.collect_results();
        let problem = |key: Key| self.client.problem(key);
        self.handle.unsent().expire(self.client.now(), problem, &mut self.completions);
        self.fire_completions();
    }

    fn run_disconnects(&mut self) {
        let disconnects = self.handle.unsent().take_disconnects();
        for to in disconnects {
            self.client.disconnect(&to);
            self.collect_results();
            // If it was not connected, the client had no failure to report.
            let protocol = self.client.config().security_protocol();
            let error = ConnectionError::new(
                to.node.clone(),
                None,
                None,
                protocol,
                Stage::InUse,
                ConnectionErrorKind::Requested,
            );
            self.handle.unsent().fail(to.key(), &error, &mut self.completions);
        }
    }

    fn send_what_is_ready(&mut self) {
        let mut previous = None;
        // The lock is not held around `ready` or `submit`, which run the caller's resolver and encoder.
        loop {
            let Some(to) = self.handle.unsent().destination_after(previous) else { return };
            previous = Some(to.key());
            while self.client.ready(&to) {
                let now = self.client.now();
                let Some(unsent) = self.handle.unsent().pop(to.key(), now, &mut self.completions) else {
                    break;
                };
                let id = self.client.submit(to.clone(), unsent.request, now);
                self.in_flight.insert(id, (to.key(), unsent.completer));
            }
        }
    }

    fn collect_results(&mut self) {
        while let Some(result) = self.client.next_response() {
            if let Some((_, completer)) = self.in_flight.remove(&result.id) {
                self.completions.push_back((completer, result.outcome));
            }
        }
        while let Some((key, error)) = self.client.take_failure() {
            self.handle.unsent().fail(key, &error, &mut self.completions);
        }
    }

    fn fire_completions(&mut self) -> bool {
        let any = !self.completions.is_empty();
        while let Some((completer, outcome)) = self.completions.pop_front() {
            completer(outcome);
        }
        any
    }

    fn own_deadline(&self) -> Option<Instant> {
        let now = self.client.polled_at();
        let unsent = self.handle.unsent();
        let has_work = !self.completions.is_empty() || unsent.has_work(|to| self.client.can_advance(to, now));
        if has_work { Some(now) } else { unsent.next_expiry() }
    }
}

impl Pollable for ConsumerNetworkClient {
    /// Leaves a pending wakeup, and any metadata error, for a call that waits.
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.poll_network(timeout, |_| false)?;
        self.finish_poll();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.client.next_deadline()])
    }

    delegate_to_host!(|this| this.client);
}

impl_as_fd!(ConsumerNetworkClient);

impl Drop for ConsumerNetworkClient {
    /// Futures that are still open end with [`RequestError::Abandoned`], so that no task waits for ever.
    fn drop(&mut self) {
        let unsent = self.handle.unsent().close();
        if !unsent.is_empty() {
            log::warn!("a client was dropped with {} requests not yet sent", unsent.len());
        }
        let in_flight = std::mem::take(&mut self.in_flight).into_values();
        let in_flight = in_flight.map(|(_, completer)| (completer, Delivery::PerhapsWritten));
        for (completer, delivery) in
            in_flight.chain(unsent.into_iter().map(|unsent| (unsent, Delivery::NotWritten)))
        {
            self.completions.push_back((completer, Err(RequestError::Abandoned { delivery })));
        }
        self.fire_completions();
    }
}

impl fmt::Debug for ConsumerNetworkClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerNetworkClient")
            .field("client", &self.client)
            .field("pending", &self.pending_request_count())
            .finish_non_exhaustive()
    }
}
