//! Name lookups that never block the loop.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use crate::common::{Awaited, Reply, Waker};
use crate::io::{Helper, HelperThreads, Job};

/// Turns host names into addresses. IP addresses never reach it.
#[doc(alias = "HostResolver")]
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

    /// Has `helper` ask the operating system, whose call blocks.
    pub(super) fn ask_system(self, helper: &dyn Helper) {
        let Self { host, reply } = self;
        let ask = move || Ok((host, 0).to_socket_addrs()?.map(|address| address.ip()).collect());
        helper.start(Job::new(reply, ask));
    }
}

/// The client's end of a [`Lookup`].
pub(super) struct PendingLookup(Awaited<io::Result<Vec<IpAddr>>>);

impl PendingLookup {
    pub(super) fn start(host: &str, waker: &Waker, resolve: impl FnOnce(Lookup)) -> Self {
        Self(Awaited::ask(waker, |reply| resolve(Lookup { host: host.to_owned(), reply })))
    }

    pub(super) fn take_answer(&self) -> Option<io::Result<Vec<IpAddr>>> {
        Some(
            self.0
                .take()?
                .unwrap_or_else(|_| Err(io::Error::other("the resolver, or the helper, gave no answer"))),
        )
    }
}

/// Asks the operating system, on [`HelperThreads`] of its own. It is for a resolver of yours to pass names on to.
#[derive(Clone, Debug, Default)]
pub struct SystemResolver(HelperThreads);

impl Resolver for SystemResolver {
    fn resolve(&self, lookup: Lookup) {
        lookup.ask_system(&self.0);
    }
}
