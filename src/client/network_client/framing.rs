//! The header that each request gets, and the one that its response must have.

use bytes::Bytes;

use crate::client::request::Body;
use crate::client::{ClientConfig, ConnectionErrorKind};
use crate::network::NetworkSend;
use crate::protocol::{ApiKey, EncodeError, EncodeErrorKind, RequestHeader, ResponseHeader, Writer};

const MAX_CORRELATION_ID: i32 = crate::security::FIRST_SASL_CORRELATION_ID - 1;

/// Gives each request its header.
pub(super) struct Headers(RequestHeader);

impl Headers {
    pub(super) fn new(config: &ClientConfig) -> Self {
        Self(RequestHeader::new(ApiKey::API_VERSIONS, 0, 0, Some(config.client_id.clone())))
    }

    /// The request's correlation id and its frame.
    pub(super) fn frame(&mut self, body: &dyn Body, version: i16) -> Result<(i32, NetworkSend), EncodeError> {
        let header = &mut self.0;
        let mut out = Writer::new();
        header.api_key = body.api();
        header.api_version = version;
        body.write_frame(header, &mut out)?;
        let send = NetworkSend::new(out.into_parts());
        let limit = i32::MAX as usize;
        if send.size() > limit {
            return Err(EncodeErrorKind::TooLong { length: send.size(), limit }.into());
        }
        let next = if header.correlation_id == MAX_CORRELATION_ID { 0 } else { header.correlation_id + 1 };
        Ok((std::mem::replace(&mut header.correlation_id, next), send))
    }
}

/// Splits the frame that should answer the request with correlation id `expected`.
pub(super) fn split_response(
    frame: &Bytes,
    api: ApiKey,
    version: i16,
    expected: i32,
) -> Result<(ResponseHeader, Bytes), ConnectionErrorKind> {
    // Look at the id first: another request's response is likely to have another layout too.
    match frame.first_chunk().map(|&id| i32::from_be_bytes(id)) {
        Some(found) if found != expected => Err(ConnectionErrorKind::WrongCorrelationId { expected, found }),
        _ => ResponseHeader::decode(frame, api, version).map_err(|error| ConnectionErrorKind::BadResponse {
            api,
            version,
            error,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::messages::MetadataRequest;

    #[test]
    fn net_5_correlation_ids_count_from_zero_and_wrap_below_those_of_sasl() {
        let mut headers = Headers::new(&ClientConfig::new("a"));
        let next = |headers: &mut Headers| headers.frame(&MetadataRequest::default(), 1).unwrap().0;
        assert_eq!([next(&mut headers), next(&mut headers)], [0, 1]);
        headers.0.correlation_id = i32::MAX - 8;
        assert_eq!([next(&mut headers), next(&mut headers)], [i32::MAX - 8, 0]);
    }
}
