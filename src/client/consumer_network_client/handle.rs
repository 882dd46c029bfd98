use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::unsent::{Completer, UnsentRequest, UnsentRequests};
use crate::client::{ClientRequest, Destination, NetworkClient, RequestFuture, Sendable};
use crate::common::{Pollable, Waker, after, lock};
use crate::io::Clock;

/// Reaches a [`ConsumerNetworkClient`](super::ConsumerNetworkClient) from any thread, or from a listener.
#[derive(Clone)]
pub struct ClientHandle(Arc<Shared>);

struct Shared {
    unsent: Mutex<UnsentRequests>,
    wakeup_pending: AtomicBool,
    wakeups_enabled: AtomicBool,
    waker: Waker,
    clock: Arc<dyn Clock>,
    request_timeout: Duration,
}

impl ClientHandle {
    pub(super) fn new(client: &NetworkClient) -> Self {
        Self(Arc::new(Shared {
            unsent: Mutex::new(UnsentRequests::new(client.config().max_unsent)),
            wakeup_pending: AtomicBool::new(false),
            wakeups_enabled: AtomicBool::new(true),
            waker: client.waker(),
            clock: Arc::clone(client.clock()),
            request_timeout: client.config().request_timeout,
        }))
    }

    /// Like [`ConsumerNetworkClient::send`](super::ConsumerNetworkClient::send), and ends the client's wait so
    /// that the request goes out.
    pub fn send<R: Sendable>(&self, to: impl Into<Destination>, request: R) -> RequestFuture<R::Response> {
        let future = self.enqueue(to.into(), request.into_client_request());
        self.0.waker.wake();
        future
    }

    /// Like [`ConsumerNetworkClient::disconnect`](super::ConsumerNetworkClient::disconnect).
    pub fn disconnect(&self, to: impl Into<Destination>) {
        self.unsent().request_disconnect(to.into());
        self.0.waker.wake();
    }

    /// Like [`ConsumerNetworkClient::wakeup`](super::ConsumerNetworkClient::wakeup).
    pub fn wakeup(&self) {
        self.0.wakeup_pending.store(true, Ordering::SeqCst);
        self.0.waker.wake();
    }

    pub(super) fn enqueue<T: Send + 'static>(
        &self,
        to: Destination,
        request: ClientRequest<T>,
    ) -> RequestFuture<T> {
        let (future, promise) = RequestFuture::new();
        let completer: Completer = Box::new(move |outcome| {
            promise.complete(
                outcome.map(|response| *response.downcast().expect("a request decodes to its own type")),
            );
        });
        let timeout = request.outgoing.timeout.unwrap_or(self.0.request_timeout);
        let expires_at = after(self.0.clock.now(), timeout);
        let refused = self
            .unsent()
            .push(to, UnsentRequest { request: request.outgoing, completer, timeout, expires_at });
        if let Some((completer, outcome)) = refused {
            completer(outcome);
        }
        future
    }

    pub(super) fn unsent(&self) -> MutexGuard<'_, UnsentRequests> {
        lock(&self.0.unsent)
    }

    pub(super) fn has_wakeup(&self) -> bool {
        self.0.wakeups_enabled.load(Ordering::SeqCst) && self.0.wakeup_pending.load(Ordering::SeqCst)
    }

    pub(super) fn take_wakeup(&self) -> bool {
        self.has_wakeup() && self.0.wakeup_pending.swap(false, Ordering::SeqCst)
    }

    pub(super) fn disable_wakeups(&self) {
        self.0.wakeups_enabled.store(false, Ordering::SeqCst);
    }
}

impl fmt::Debug for ClientHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientHandle").finish_non_exhaustive()
    }
}
