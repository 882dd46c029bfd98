use bytes::Bytes;

use super::{ApiKey, DecodeError, EncodeError, Reader, TaggedFields, Wire, Writer};

/// What precedes a request's body in its frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestHeader {
    /// Which API the body belongs to.
    pub api_key: ApiKey,
    /// The body's version.
    pub api_version: i16,
    /// The number that the response will repeat.
    pub correlation_id: i32,
    /// The name that brokers log and apply quotas to.
    pub client_id: Option<String>,
    /// The header's own tag section, in flexible versions.
    pub unknown_tagged_fields: TaggedFields,
}

impl RequestHeader {
    /// A header with no tagged fields.
    pub fn new(api_key: ApiKey, api_version: i16, correlation_id: i32, client_id: Option<String>) -> Self {
        Self {
            api_key,
            api_version,
            correlation_id,
            client_id,
            unknown_tagged_fields: TaggedFields::default(),
        }
    }

    /// Appends the header to `out`.
    ///
    /// # Errors
    /// If a string or a list is too long for its length field.
    pub fn encode(&self, out: &mut Writer) -> Result<(), EncodeError> {
        // The client id keeps its old layout in every version, so that any broker can read this far.
        out.set_layout(self.api_version, false);
        self.api_key.write(out)?;
        self.api_version.write(out)?;
        self.correlation_id.write(out)?;
        self.client_id.write(out).map_err(|error| error.in_field("RequestHeader.client_id"))?;
        if self.api_key.is_flexible(self.api_version) {
            self.unknown_tagged_fields.write(out)?;
        }
        Ok(())
    }

    /// Splits a frame into its header and its body.
    ///
    /// # Errors
    /// If the bytes are cut short or malformed. The error names the field.
    pub fn decode(frame: &Bytes) -> Result<(Self, Bytes), DecodeError> {
        let mut input = Reader::new(frame, 0, false);
        let header = Self::read(&mut input).map_err(|error| error.in_field("RequestHeader"))?;
        Ok((header, input.into_rest()))
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut header =
            Self::new(Wire::read(input)?, Wire::read(input)?, Wire::read(input)?, Wire::read(input)?);
        if header.api_key.is_flexible(header.api_version) {
            header.unknown_tagged_fields = Wire::read(input)?;
        }
        Ok(header)
    }
}

/// What precedes a response's body in its frame. Its layout depends on the request that it answers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResponseHeader {
    /// The number from the request's header.
    pub correlation_id: i32,
    /// The header's own tag section, in flexible versions.
    pub unknown_tagged_fields: TaggedFields,
}

impl ResponseHeader {
    /// A header with no tagged fields.
    pub fn new(correlation_id: i32) -> Self {
        Self { correlation_id, unknown_tagged_fields: TaggedFields::default() }
    }

    /// Appends the header to `out`.
    ///
    /// # Errors
    /// If a string or a list is too long for its length field.
    pub fn encode(&self, key: ApiKey, version: i16, out: &mut Writer) -> Result<(), EncodeError> {
        self.correlation_id.write(out)?;
        if Self::has_tags(key, version) {
            self.unknown_tagged_fields.write(out)?;
        }
        Ok(())
    }

    /// Splits a frame into its header and its body.
    ///
    /// # Errors
    /// If the bytes are cut short or malformed. The error names the field.
    pub fn decode(frame: &Bytes, key: ApiKey, version: i16) -> Result<(Self, Bytes), DecodeError> {
        let mut input = Reader::new(frame, version, false);
        let header = Self::read(&mut input, key).map_err(|error| error.in_field("ResponseHeader"))?;
        Ok((header, input.into_rest()))
    }

    fn read(input: &mut Reader<'_>, key: ApiKey) -> Result<Self, DecodeError> {
        let mut header = Self::new(Wire::read(input)?);
        if Self::has_tags(key, input.version()) {
            header.unknown_tagged_fields = Wire::read(input)?;
        }
        Ok(header)
    }

    /// A client reads the ApiVersions answer before it knows whether the broker has flexible versions.
    fn has_tags(key: ApiKey, version: i16) -> bool {
        key != ApiKey::API_VERSIONS && key.is_flexible(version)
    }
}
