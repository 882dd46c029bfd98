//! A request on its way out, with its type erased so that one queue can hold any.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use bytes::Bytes;

use crate::protocol::{
    ApiKey, DecodeError, EncodeError, Request, RequestHeader, Response, ResponseHeader, VersionRange, Writer,
};

/// What a client can send: any [`Request`], a [`RawRequest`](super::RawRequest), or a [`ClientRequest`].
pub trait Sendable {
    /// What it is answered with.
    type Response: Send + 'static;

    /// The request with its options at their defaults.
    fn into_client_request(self) -> ClientRequest<Self::Response>;
}

/// A request with options of its own. `T` is its response.
#[must_use]
pub struct ClientRequest<T> {
    pub(super) outgoing: Outgoing,
    response: PhantomData<fn() -> T>,
}

impl<T> ClientRequest<T> {
    /// Wraps a request.
    pub fn new(request: impl Sendable<Response = T>) -> Self {
        request.into_client_request()
    }

    pub(super) fn from_body(body: impl Body + 'static) -> Self {
        let outgoing = Outgoing { body: Box::new(body), timeout: None, versions: VersionRange::ALL };
        Self { outgoing, response: PhantomData }
    }

    /// Replaces the client's request timeout, as a request that waits on the broker needs.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.outgoing.timeout = Some(timeout);
        self
    }

    /// Allows only these versions.
    pub fn versions(mut self, versions: VersionRange) -> Self {
        self.outgoing.versions = versions;
        self
    }
}

impl<T> fmt::Debug for ClientRequest<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientRequest").field("api", &self.outgoing.body.api()).finish_non_exhaustive()
    }
}

impl<T: Send + 'static> Sendable for ClientRequest<T> {
    type Response = T;

    fn into_client_request(self) -> Self {
        self
    }
}

impl<R: Request> Sendable for R {
    type Response = R::Response;

    fn into_client_request(self) -> ClientRequest<R::Response> {
        ClientRequest::from_body(self)
    }
}

pub(super) struct Outgoing {
    pub(super) body: Box<dyn Body>,
    pub(super) timeout: Option<Duration>,
    pub(super) versions: VersionRange,
}

pub(super) type AnyResponse = Box<dyn Any + Send>;

/// Decodes a response's body in a version, and finds how long it asks the client to hold back.
pub(super) type Decoder = fn(ResponseHeader, Bytes, i16) -> Result<(AnyResponse, Duration), DecodeError>;

/// How a request ends well.
#[derive(Clone, Copy)]
pub(super) enum Expectation {
    Response(Decoder),
    /// By being written, with this stand-in for a response.
    Nothing(fn() -> AnyResponse),
}

pub(super) trait Body: Send {
    fn api(&self) -> ApiKey;
    fn possible_versions(&self) -> VersionRange;
    fn write_frame(&self, header: &RequestHeader, out: &mut Writer) -> Result<(), EncodeError>;
    fn expectation(&self) -> Expectation;
}

impl<R: Request> Body for R {
    fn api(&self) -> ApiKey {
        R::KEY
    }

    fn possible_versions(&self) -> VersionRange {
        self.versions()
    }

    fn write_frame(&self, header: &RequestHeader, out: &mut Writer) -> Result<(), EncodeError> {
        header.encode(out)?;
        self.encode(header.api_version, out)
    }

    fn expectation(&self) -> Expectation {
        if !self.expects_response() {
            return Expectation::Nothing(|| Box::new(R::Response::default()));
        }
        Expectation::Response(|_, body, version| {
            let response = R::Response::decode_leniently(&body, version)?;
            let throttle = response.client_throttle(version);
            Ok((Box::new(response), throttle))
        })
    }
}
