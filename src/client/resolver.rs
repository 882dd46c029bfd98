//! Name lookups that never block the loop.

use std::collections::VecDeque;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use crate::common::{Awaited, Reply, Waker, lock};

const MAX_THREADS: usize = 8;

/// Turns host names into addresses. IP addresses never reach it.
pub trait Resolver: Send + Sync {
    /// Starts a lookup without waiting. Finish it at once, or later from any thread.
    fn resolve(&self, lookup: Lookup);
}

impl<F: Fn(Lookup) + Send + Sync> Resolver for F {
    fn resolve(&self, lookup: Lookup) {
        self(lookup);
    }
}

/// A question for a [`Resolver`]. Dropping it unanswered fails the lookup.
#[derive(Debug)]
#[must_use = "dropping it unanswered fails the lookup"]
pub struct Lookup {
    host: String,
    reply: Reply<io::Result<Vec<IpAddr>>>,
}

impl Lookup {
    /// The name to look up.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Whether the client has stopped waiting for the answer.
    pub fn is_abandoned(&self) -> bool {
        self.reply.is_abandoned()
    }

    /// Gives the addresses, in the order to try them, and wakes the client.
    pub fn finish(self, addresses: io::Result<Vec<IpAddr>>) {
        self.reply.finish(Ok(addresses));
    }
}

/// The client's end of a [`Lookup`].
pub(super) struct PendingLookup(Awaited<io::Result<Vec<IpAddr>>>);

impl PendingLookup {
    pub(super) fn start(resolver: &dyn Resolver, host: &str, waker: &Waker) -> Self {
        Self(Awaited::ask(waker, |reply| resolver.resolve(Lookup { host: host.to_owned(), reply })))
    }

    pub(super) fn take_answer(&self) -> Option<io::Result<Vec<IpAddr>>> {
        Some(self.0.take()?.unwrap_or_else(|_| Err(io::Error::other("the resolver gave no answer"))))
    }
}

/// Asks the operating system, whose call blocks, on up to 8 threads that end when no lookup is left.
#[derive(Clone, Debug, Default)]
pub struct SystemResolver(Arc<Mutex<Work>>);

#[derive(Debug, Default)]
struct Work {
    /// At most one lookup for each connection: one that has timed out is dropped when the next arrives.
    queue: VecDeque<Lookup>,
    threads: usize,
}

impl SystemResolver {
    fn serve(&self) {
        while let Some(lookup) = self.next_or_retire() {
            let addresses = (lookup.host(), 0).to_socket_addrs();
            lookup.finish(addresses.map(|found| found.map(|address| address.ip()).collect()));
        }
    }

    fn next_or_retire(&self) -> Option<Lookup> {
        let mut work = lock(&self.0);
        let next = work.queue.pop_front();
        work.threads -= usize::from(next.is_none());
        next
    }
}

impl Resolver for SystemResolver {
    fn resolve(&self, lookup: Lookup) {
        let mut work = lock(&self.0);
        work.queue.retain(|queued| !queued.is_abandoned());
        if work.threads < MAX_THREADS {
            let resolver = self.clone();
            match thread::Builder::new().name("kloop-lookup".to_owned()).spawn(move || resolver.serve()) {
                Ok(_) => work.threads += 1,
                Err(error) if work.threads == 0 => return lookup.finish(Err(error)),
                Err(_) => {}
            }
        }
        work.queue.push_back(lookup);
    }
}
