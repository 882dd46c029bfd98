use std::time::{Duration, Instant};
use std::{fmt, io};

use super::handler::run_guarded;
use super::listeners::Listeners;
use super::mailbox::MAX_NEW_CONNECTIONS;
use super::{
    ClientConnectionId, IncomingRequest, Listener, Processor, Responder, ServerConfig, ServerEvent,
    ServerMetrics,
};
use crate::common::{Pollable, delegate_to_host, earliest, impl_as_fd, wait_limit};
use crate::io::{Host, MioHost};
use std::net::SocketAddr;

/// A whole server on the caller's loop: it accepts, and has one [`Processor`].
///
/// After each poll, take its events, or pass an inline handler to [`serve`](Self::serve).
/// Dropping it closes every listener and connection.
///
/// ```
/// use kloop::Pollable;
/// use kloop::protocol::messages::{MetadataRequest, MetadataResponse};
/// use kloop::server::{Call, Listener, Router, Server, ServerConfig};
///
/// let router = Router::new().route(|calls: &mut u64, call: Call<MetadataRequest>| {
///     *calls += 1;
///     call.responder.send(&MetadataResponse::default());
/// });
/// let mut server = Server::new(&ServerConfig::new())?;
/// let listener = Listener::bind("clients", "127.0.0.1:0".parse()?)?;
/// # let config = kloop::client::ClientConfig::new(listener.local_addr().to_string());
/// # std::thread::spawn(|| kloop::client::ConsumerNetworkClient::new(config).unwrap().ensure_fresh_metadata(std::time::Duration::from_secs(5)));
/// server.add_listener(listener)?;
/// let mut calls = 0;
/// while calls == 0 {
///     server.poll(None)?;
///     server.serve(|request, responder| router.dispatch(&mut calls, request, responder));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Server {
    listeners: Listeners,
    processor: Processor,
}

impl Server {
    /// A server with no listener yet.
    ///
    /// # Errors
    /// If the system refuses a poller, most likely for want of descriptors.
    pub fn new(config: &ServerConfig) -> io::Result<Self> {
        Ok(Self::on_host(MioHost::new()?, config))
    }

    /// Like [`new`](Self::new), on another [`Host`].
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: &ServerConfig) -> Self {
        let processor = Processor::on_host(host, config);
        Self { listeners: Listeners::new(config.quotas.clone()), processor }
    }

    /// Like [`Listener::bind`], but the host makes the socket, as a simulator must. Add the listener to this server and no other.
    ///
    /// # Errors
    /// If the address is in use, is not this machine's, or is forbidden.
    pub fn bind(&mut self, name: &str, address: SocketAddr) -> io::Result<Listener> {
        Listener::bind_on(self.processor.selector.host_mut(), name, address)
    }

    /// Starts accepting on one more socket.
    ///
    /// # Errors
    /// If the host cannot watch the listener's socket.
    pub fn add_listener(&mut self, listener: Listener) -> io::Result<()> {
        self.listeners.add(listener, &mut self.processor.selector)
    }

    /// Closes the listeners with this name, and the connections that came in by them.
    pub fn remove_listener(&mut self, name: &str) {
        self.listeners.remove(name, &mut self.processor.selector);
        self.processor.close_those_from(name);
    }

    #[cfg(any(test, feature = "testkit"))]
    pub(crate) fn selector_mut(&mut self) -> &mut crate::network::KSelector {
        &mut self.processor.selector
    }

    /// See [`Processor::next_event`].
    pub fn next_event(&mut self) -> Option<ServerEvent> {
        self.processor.next_event()
    }

    /// Takes every event, and passes the requests to `handler`. A panic in it costs that request's connection.
    pub fn serve(&mut self, mut handler: impl FnMut(IncomingRequest, Responder)) {
        while let Some(event) = self.next_event() {
            if let ServerEvent::Request(request, responder) = event {
                run_guarded(&mut handler, request, responder);
            }
        }
    }

    /// Closes a connection at once, whatever it has in progress.
    pub fn disconnect(&mut self, id: ClientConnectionId) {
        self.processor.disconnect(id);
    }

    /// See [`Processor::disconnect_after_responses`].
    pub fn disconnect_after_responses(&mut self, id: ClientConnectionId) {
        self.processor.disconnect_after_responses(id);
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ServerMetrics {
        self.processor.metrics()
    }

    fn accept_deadline(&self) -> Option<Instant> {
        self.listeners.next_deadline(self.processor.selector.polled_at(), self.processor.has_room())
    }
}

impl Pollable for Server {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.processor.selector.check_timeout(timeout)?;
        let now = self.processor.selector.clock().now();
        self.processor.poll(wait_limit(timeout, self.accept_deadline(), now))?;
        // Only the backlog before this poll counts, or busy connections would keep new ones out for good.
        let room = if self.processor.was_reading { MAX_NEW_CONNECTIONS } else { 0 };
        for accepted in self.listeners.accept(&self.processor.selector, room) {
            self.processor.register(accepted);
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.accept_deadline(), self.processor.next_deadline()])
    }

    fn has_events(&self) -> bool {
        self.processor.has_events()
    }

    delegate_to_host!(|this| this.processor);
}

impl_as_fd!(Server);

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("processor", &self.processor).finish_non_exhaustive()
    }
}
