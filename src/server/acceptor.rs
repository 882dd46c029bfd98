#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::listeners::Listeners;
use super::mailbox::Mailbox;
use super::{Listener, Processor, ServerConfig};
use crate::common::{Pollable, Waker, earliest, impl_as_fd, wait_limit};
use crate::network::{KSelector, SelectorConfig};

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
    pub fn new(config: &ServerConfig) -> io::Result<Self> {
        Ok(Self::on_selector(KSelector::new(SelectorConfig::new())?, config))
    }

    pub(crate) fn on_selector(selector: KSelector, config: &ServerConfig) -> Self {
        Self { selector, listeners: Listeners::new(config.quotas.clone()), processors: Vec::new(), next: 0 }
    }

    /// Starts accepting on one more socket.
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

    fn waker(&self) -> Waker {
        self.selector.waker()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.selector.poll_fd()
    }
}

impl_as_fd!(Acceptor);

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor").field("processors", &self.processors.len()).finish_non_exhaustive()
    }
}
