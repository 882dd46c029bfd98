use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::listeners::Listeners;
use super::mailbox::Mailbox;
use super::{Listener, Processor, ServerConfig};
use crate::common::{Pollable, delegate_to_host, earliest, impl_as_fd, wait_limit};
use crate::io::{Host, MioHost};
use crate::network::{KSelector, SelectorConfig};
use std::net::SocketAddr;

/// Accepts connections within the quotas, and deals them out to [`Processor`]s in turn.
///
/// A Processor with 20 connections waiting is skipped. When all are, connections stay in the system's backlog.
pub struct Acceptor {
    selector: KSelector,
    listeners: Listeners,
    processors: Vec<Arc<Mailbox>>,
    next: usize,
}

impl Acceptor {
    /// An Acceptor with no listener and no Processor yet.
    ///
    /// # Errors
    /// If the system refuses a poller, most likely for want of descriptors.
    pub fn new(config: &ServerConfig) -> io::Result<Self> {
        Ok(Self::on_host(MioHost::new()?, config))
    }

    /// Like [`new`](Self::new), on another [`Host`].
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: &ServerConfig) -> Self {
        let selector = KSelector::on_host(host, SelectorConfig::new());
        Self { selector, listeners: Listeners::new(config.quotas.clone()), processors: Vec::new(), next: 0 }
    }

    /// Like [`Listener::bind`], but the host makes the socket, as a simulator must. Add the listener to this Acceptor and no other.
    ///
    /// # Errors
    /// If the address is in use, is not this machine's, or is forbidden.
    pub fn bind(&mut self, name: &str, address: SocketAddr) -> io::Result<Listener> {
        Listener::bind_on(self.selector.host_mut(), name, address)
    }

    /// Starts accepting on one more socket.
    ///
    /// # Errors
    /// If the host cannot watch the listener's socket.
    pub fn add_listener(&mut self, listener: Listener) -> io::Result<()> {
        self.listeners.add(listener, &mut self.selector)
    }

    /// Gives `processor` its share from now on. It may then move to another thread.
    pub fn add_processor(&mut self, processor: &Processor) {
        self.processors.push(Arc::clone(&processor.mailbox));
    }

    fn rooms(&self) -> impl Iterator<Item = usize> {
        let waker = self.selector.waker();
        self.processors.iter().map(move |processor| processor.room(&waker))
    }
}

impl Pollable for Acceptor {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.selector.check_timeout(timeout)?;
        self.selector.poll(wait_limit(timeout, self.next_deadline(), self.selector.clock().now()))?;
        let mut rooms = Vec::from_iter(self.rooms());
        for connection in self.listeners.accept(&self.selector, rooms.iter().sum()) {
            let mut turns = (0..rooms.len()).map(|step| (self.next + step) % rooms.len());
            let chosen =
                turns.find(|&index| rooms[index] > 0).expect("no more were accepted than there is room for");
            self.processors[chosen].post_connection(connection);
            rooms[chosen] -= 1;
            self.next = chosen + 1;
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        let own = self.listeners.next_deadline(self.selector.polled_at(), self.rooms().any(|room| room > 0));
        earliest([own, self.selector.next_deadline()])
    }

    delegate_to_host!(|this| this.selector);
}

impl_as_fd!(Acceptor);

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor").field("processors", &self.processors.len()).finish_non_exhaustive()
    }
}
