use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::request::AnyResponse;
use super::{Destination, RequestError};
use crate::protocol::ApiKey;

/// Names one request of one client. Later requests have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId {
    client: u64,
    pub(super) number: u64,
}

impl RequestId {
    /// Each client counts apart, so that a ticket can never match another client's response.
    pub(super) fn first_of_new_client() -> Self {
        static CLIENTS: AtomicU64 = AtomicU64::new(0);
        Self { client: CLIENTS.fetch_add(1, Ordering::Relaxed), number: 0 }
    }
}

/// The claim to a request's result. `T` is the type of its response.
#[must_use = "the response's body can be had only with its ticket"]
pub struct Ticket<T> {
    id: RequestId,
    response: PhantomData<fn() -> T>,
}

impl<T: 'static> Ticket<T> {
    pub(super) fn new(id: RequestId) -> Self {
        Self { id, response: PhantomData }
    }

    /// The id that the request's [`ClientResponse`] will have.
    pub fn id(&self) -> RequestId {
        self.id
    }

    /// The typed response, or why there is none.
    ///
    /// # Errors
    /// If the request got no response. A Kafka error code inside a response is no error here.
    ///
    /// # Panics
    /// If `response` belongs to another ticket.
    pub fn redeem(&self, response: ClientResponse) -> Result<T, RequestError> {
        assert_eq!(response.id, self.id, "the response belongs to another ticket");
        response.into_body()
    }
}

impl<T> fmt::Debug for Ticket<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.id.number).finish()
    }
}

/// How a request ended. A request that expects no answer ends with an empty response once it is written.
#[derive(Debug)]
pub struct ClientResponse {
    pub(super) id: RequestId,
    pub(super) destination: Destination,
    pub(super) api: ApiKey,
    pub(super) version: Option<i16>,
    pub(super) latency: Duration,
    pub(super) outcome: Result<AnyResponse, RequestError>,
}

impl ClientResponse {
    /// Which request this ends. It equals its ticket's [`id`](Ticket::id).
    pub fn id(&self) -> RequestId {
        self.id
    }

    /// Where the request went.
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// The request's API.
    pub fn api(&self) -> ApiKey {
        self.api
    }

    /// The version that it was sent in, unless it failed before that.
    pub fn version(&self) -> Option<i16> {
        self.version
    }

    /// The time from `send` to this result.
    pub fn latency(&self) -> Duration {
        self.latency
    }

    /// Why there is no response, if there is none.
    pub fn error(&self) -> Option<&RequestError> {
        self.outcome.as_ref().err()
    }

    /// For a caller that keeps track of the type by itself.
    pub(crate) fn into_body<T: 'static>(self) -> Result<T, RequestError> {
        Ok(*self.outcome?.downcast().expect("a request decodes to its ticket's type"))
    }
}
