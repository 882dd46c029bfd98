//! Requests and responses that pass through undecoded, as a proxy needs.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;

use super::request::{Body, Expectation};
use super::{ClientRequest, Sendable};
use crate::protocol::{ApiKey, EncodeError, RequestHeader, TaggedFields, VersionRange, Writer};

/// A body that is already encoded, sent at exactly its version. The client supplies the header.
///
/// The response is not decoded, so a throttle in it is left for the caller to honour.
#[derive(Clone)]
#[must_use]
pub struct RawRequest {
    api: ApiKey,
    version: i16,
    body: Bytes,
    forwarded: Option<RequestHeader>,
    expects_response: bool,
}

impl RawRequest {
    /// A request under the client's own name.
    pub fn new(api: ApiKey, version: i16, body: Bytes) -> Self {
        Self { api, version, body, forwarded: None, expects_response: true }
    }

    /// Someone else's request. It keeps their client id and header tags, and gets a new correlation id.
    pub fn forward(header: RequestHeader, body: Bytes) -> Self {
        let request = Self::new(header.api_key, header.api_version, body);
        Self { forwarded: Some(header), ..request }
    }

    /// Marks a request that the broker will not answer: a Produce with `acks` of 0.
    pub fn without_response(self) -> Self {
        Self { expects_response: false, ..self }
    }
}

/// The answer to a [`RawRequest`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RawResponse {
    /// The tag section of the response's header.
    pub header_tags: TaggedFields,
    /// The body, as a slice of the frame.
    pub body: Bytes,
}

impl Sendable for RawRequest {
    type Response = RawResponse;

    fn into_client_request(self) -> ClientRequest<RawResponse> {
        ClientRequest::from_body(self)
    }
}

impl Body for RawRequest {
    fn api(&self) -> ApiKey {
        self.api
    }

    fn possible_versions(&self) -> VersionRange {
        VersionRange::new(self.version, self.version)
    }

    fn write_frame(&self, header: &RequestHeader, out: &mut Writer) -> Result<(), EncodeError> {
        match self.forwarded.clone() {
            Some(mut forwarded) => {
                forwarded.correlation_id = header.correlation_id;
                forwarded.encode(out)?;
            }
            None => header.encode(out)?,
        }
        out.put_raw(&self.body);
        Ok(())
    }

    fn expectation(&self) -> Expectation {
        if !self.expects_response {
            return Expectation::Nothing(|| Box::new(RawResponse::default()));
        }
        Expectation::Response(|header, body, _| {
            Ok((Box::new(RawResponse { header_tags: header.unknown_tagged_fields, body }), Duration::ZERO))
        })
    }
}

// A raw body may hold credentials, so these show only its size.

impl fmt::Debug for RawRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawRequest({} v{}, {} bytes)", self.api, self.version, self.body.len())
    }
}

impl fmt::Debug for RawResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawResponse({} bytes)", self.body.len())
    }
}
