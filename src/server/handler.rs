use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{IncomingRequest, Responder};

/// What a [`SocketServer`](super::SocketServer)'s threads pass each request to.
pub trait Handler: Send + Sync + 'static {
    /// Ends the request now, or keeps `responder` to end it later.
    fn handle(&self, request: IncomingRequest, responder: Responder);
}

impl<F: Fn(IncomingRequest, Responder) + Send + Sync + 'static> Handler for F {
    fn handle(&self, request: IncomingRequest, responder: Responder) {
        self(request, responder);
    }
}

/// A panic drops the responder, which closes its connection, and goes no further.
pub(super) fn run_guarded(
    handler: impl FnOnce(IncomingRequest, Responder),
    request: IncomingRequest,
    responder: Responder,
) {
    let api = request.header.api_key;
    let peer = request.connection.peer;
    if catch_unwind(AssertUnwindSafe(|| handler(request, responder))).is_err() {
        log::error!("a handler panicked over a {api} request from {peer}");
    }
}
