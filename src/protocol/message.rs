use std::time::Duration;

use bytes::Bytes;

use super::{
    ApiKey, DecodeError, DecodeErrorKind, EncodeError, EncodeErrorKind, Reader, VersionRange, Wire, Writer,
};

/// The body of a request or a response.
pub trait Message: Wire + Send + 'static {
    /// The API that it belongs to.
    const KEY: ApiKey;
    /// The versions that its declaration covers.
    const VERSIONS: VersionRange;

    /// Appends the body to `out`, usually after a header.
    ///
    /// # Errors
    /// If the message has no such version, a field that is set does not fit it, or a value is too long. The error names the
    /// field.
    fn encode(&self, version: i16, out: &mut Writer) -> Result<(), EncodeError> {
        if !Self::VERSIONS.contains(version) {
            return Err(EncodeErrorKind::UnsupportedVersion(version).into());
        }
        out.set_layout(version, Self::KEY.is_flexible(version));
        self.write(out)
    }

    /// The body alone, in one piece.
    ///
    /// # Errors
    /// If the message has no such version, a field that is set does not fit it, or a value is too long. The error names the
    /// field.
    fn to_bytes(&self, version: i16) -> Result<Bytes, EncodeError> {
        let mut out = Writer::new();
        self.encode(version, &mut out)?;
        Ok(out.into_bytes())
    }

    /// Decodes a body. Its byte fields are slices of `body`. Bytes after its end are ignored, as Kafka does.
    ///
    /// # Errors
    /// If the message has no such version, or the bytes are cut short or malformed. The error names the field.
    fn decode(body: &Bytes, version: i16) -> Result<Self, DecodeError> {
        Self::read(&mut reader_for::<Self>(body, version)?)
    }
}

fn reader_for<M: Message>(body: &Bytes, version: i16) -> Result<Reader<'_>, DecodeError> {
    if !M::VERSIONS.contains(version) {
        return Err(DecodeErrorKind::UnsupportedVersion(version).into());
    }
    Ok(Reader::new(body, version, M::KEY.is_flexible(version)))
}

/// A message that a client sends. [`wire_structs!`](crate::wire_structs) shows how to add one.
pub trait Request: Message {
    /// What the broker answers.
    type Response: Response;

    /// Limits on the version that the declaration cannot express, because they depend on a field's value.
    fn version_limits(&self) -> VersionRange {
        VersionRange::ALL
    }

    /// Whether the broker answers at all.
    fn expects_response(&self) -> bool {
        true
    }

    /// The versions in which this request can be sent with its meaning whole.
    fn versions(&self) -> VersionRange {
        Self::VERSIONS.intersect(self.fitting_versions()).intersect(self.version_limits())
    }
}

/// A message that a broker sends. Its default stands in for the answer to a request that gets none.
pub trait Response: Message + Default {
    /// Like [`decode`](Message::decode), but it takes what other servers of Kafka's protocol get wrong, where the meaning
    /// is clear. The clients read every response in this way.
    ///
    /// A null that is not allowed is read as empty, any negative length as null, and bytes that are not UTF-8 as U+FFFD.
    /// A string may be longer than its limit. A tagged field that cannot be read is left out, and the body may end before
    /// its last tag sections or a field that is declared `may_be_cut`.
    ///
    /// # Errors
    /// If the message has no such version, or the bytes are cut short or malformed. The error names the field.
    fn decode_leniently(body: &Bytes, version: i16) -> Result<Self, DecodeError> {
        Self::read(&mut reader_for::<Self>(body, version)?.lenient())
    }

    /// How long the client must hold back its next request. In old versions this is zero, since the broker
    /// has already delayed the response instead (KIP-219).
    fn client_throttle(&self, version: i16) -> Duration {
        let _ = version;
        Duration::ZERO
    }
}
