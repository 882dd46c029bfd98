//! [`Proxy`] itself, and its poll.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use mio::{Events, Poll, Token};

use super::config::MAX_IN_PROGRESS;
use super::frontend::Frontend;
use super::relay::Relay;
use super::versions::Policy;
use super::{Filter, ProxyConfig, ProxyError};
use crate::client::{ClientMetrics, MetadataUpdater, NetworkClient};
use crate::common::{Pollable, Waker, earliest, impl_as_fd, wait_limit};
use crate::io::SharedPoll;
use crate::server::{Server, ServerMetrics};

const EVENTS_PER_WAIT: usize = 1024;
const WAKER: Token = Token(0);

/// Stands for a Kafka cluster, on the caller's loop. It needs nothing but polls.
///
/// Each broker gets a port of its own, whose address replaces the broker's in every response. Each client's connection has one
/// of its own to the broker. Dropping the proxy closes them all.
///
#[cfg_attr(all(unix, feature = "testkit"), doc = "```")]
#[cfg_attr(not(all(unix, feature = "testkit")), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use std::time::Duration;
///
/// use kloop::Pollable;
/// use kloop::admin::{Admin, AdminConfig};
/// use kloop::client::ClientConfig;
/// use kloop::protocol::messages::MetadataResponse;
/// use kloop::proxy::{Filter, Proxy, ProxyConfig};
///
/// let filter = Filter::new().on_response(|_, response: &mut MetadataResponse| {
///     response.topics.retain(|topic| topic.name.as_deref() != Some("audit"));
/// });
/// let mut proxy = Proxy::new(ProxyConfig::new("127.0.0.1:0".parse()?, ClientConfig::new(&servers)), filter)?;
/// let mut admin = Admin::new(AdminConfig::new(proxy.local_addr().to_string()))?;
/// std::thread::spawn(move || while proxy.poll(None).is_ok() {});
///
/// let topics = admin.list_topics().wait(Duration::from_secs(30))?;
/// assert!(topics.contains_key("orders") && !topics.contains_key("audit"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Proxy {
    relay: Relay,
    /// The sockets of both sides are in it, so that a turn takes one wait.
    poll: Poll,
    hosts: SharedPoll,
    events: Events,
    /// The last wait may have left events in the kernel.
    is_behind: bool,
}

impl Proxy {
    /// Starts listening. It does no other I/O until it is polled.
    ///
    /// # Errors
    /// If it cannot listen, has no address to give to clients, or the upstream settings are wrong.
    pub fn new(config: ProxyConfig, filter: Filter) -> Result<Self, ProxyError> {
        let poll = Poll::new()?;
        let waker = Arc::new(mio::Waker::new(poll.registry(), WAKER)?);
        let hosts = SharedPoll::new(poll.registry(), WAKER.0 + 1..usize::MAX, waker)?;
        let passes_sasl =
            !config.security.protocol().has_sasl() && !config.upstream.security_protocol().has_sasl();
        let upstream = config.upstream.clone().metadata_updater(MetadataUpdater::Manual);
        let upstream = NetworkClient::on_host(
            hosts.host(),
            upstream.connections_max_idle(None).max_in_flight(MAX_IN_PROGRESS),
        )?;
        if upstream.metadata().cluster().nodes().is_empty() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the list of bootstrap servers is empty",
            )
            .into());
        }
        let frontend = Frontend::new(Server::on_host(hosts.host(), &config.server), &config)?;
        let relay = Relay::new(frontend, upstream, Policy { filter, passes_sasl });
        Ok(Self { relay, poll, hosts, events: Events::with_capacity(EVENTS_PER_WAIT), is_behind: false })
    }

    /// Where clients bootstrap.
    pub fn local_addr(&self) -> SocketAddr {
        self.relay.frontend.address
    }

    /// A snapshot of the counters for the clients' side.
    pub fn server_metrics(&self) -> ServerMetrics {
        self.relay.frontend.server.metrics()
    }

    /// A snapshot of the counters for the brokers' side.
    pub fn upstream_metrics(&self) -> ClientMetrics {
        self.relay.upstream.metrics()
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for event in &self.events {
            self.hosts.handle(event);
        }
        self.is_behind = self.events.iter().count() == EVENTS_PER_WAIT;
        Ok(())
    }

    fn is_due(&self, side: &impl Pollable) -> bool {
        side.next_deadline().is_some_and(|at| at <= self.relay.upstream.now())
    }
}

impl Pollable for Proxy {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.wait(wait_limit(timeout, self.next_deadline(), self.relay.upstream.now()))?;
        if self.is_due(&self.relay.frontend.server) {
            self.relay.frontend.server.poll(Some(Duration::ZERO))?;
            self.relay.take_requests();
        }
        if self.is_due(&self.relay.upstream) {
            self.relay.upstream.poll(Some(Duration::ZERO))?;
        }
        self.relay.take_responses()
    }

    fn next_deadline(&self) -> Option<Instant> {
        let Relay { frontend, upstream, .. } = &self.relay;
        let now = self.is_behind.then(|| upstream.polled_at());
        earliest([now, frontend.server.next_deadline(), upstream.next_deadline(), self.relay.next_deadline()])
    }

    fn waker(&self) -> Waker {
        self.relay.frontend.server.waker()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        std::os::fd::AsFd::as_fd(self.poll.registry())
    }

    fn selector_number(&self) -> u64 {
        self.relay.frontend.server.selector_number()
    }
}

impl_as_fd!(Proxy);

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("address", &self.local_addr()).finish_non_exhaustive()
    }
}
