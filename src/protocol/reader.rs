use bytes::Bytes;

use super::length::LengthWidth;
use super::{DecodeError, DecodeErrorKind, varint};

/// A cursor over one message's bytes.
///
/// A struct in memory can be many times its smallest encoding, so checking counts against the bytes that
/// remain is not enough. A message's arrays may take 16 times its size plus 64 KiB; real ones need about 6.
#[derive(Debug)]
pub struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    is_lenient: bool,
    allowance: usize,
}

impl<'a> Reader<'a> {
    /// Reads `frame` from its start, in the given version's layout.
    pub fn new(frame: &'a Bytes, version: i16, flexible: bool) -> Self {
        let allowance = frame.len().saturating_mul(16).saturating_add(64 * 1024);
        Self { frame, rest: frame, version, flexible, is_lenient: false, allowance }
    }

    /// See [`Response::decode_leniently`](super::Response::decode_leniently).
    pub(super) fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    #[inline]
    pub(super) fn is_lenient(&self) -> bool {
        self.is_lenient
    }

    /// Whether the message has ended, and may do so before a part that nobody needs.
    #[inline]
    pub(super) fn has_ended_early(&self) -> bool {
        self.is_lenient && self.rest.is_empty()
    }

    /// The message's version.
    #[inline]
    pub fn version(&self) -> i16 {
        self.version
    }

    /// Whether the version has compact lengths and tag sections.
    #[inline]
    pub fn is_flexible(&self) -> bool {
        self.flexible
    }

    /// What has not been read, as a slice of the frame.
    pub(super) fn into_rest(self) -> Bytes {
        self.frame.slice_ref(self.rest)
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(DecodeErrorKind::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    pub(super) fn slice(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        Ok(self.rest.split_off(..length).ok_or(DecodeErrorKind::Truncated)?)
    }

    pub(super) fn shared(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        Ok(self.frame.slice_ref(self.slice(length)?))
    }

    #[inline]
    pub(super) fn varint(&mut self) -> Result<u32, DecodeError> {
        Ok(varint::take_u32(&mut self.rest).map_err(DecodeErrorKind::from)?)
    }

    /// A length or count that the remaining bytes can hold, or `None` for null.
    #[inline]
    pub(super) fn length(&mut self, width: LengthWidth) -> Result<Option<usize>, DecodeError> {
        let claimed: i64 = match width {
            _ if self.flexible => i64::from(self.varint()?) - 1,
            LengthWidth::Short => i16::from_be_bytes(self.array()?).into(),
            LengthWidth::Long => i32::from_be_bytes(self.array()?).into(),
        };
        let is_allowed = |length: usize| length <= width.limit() || self.is_lenient;
        match usize::try_from(claimed) {
            Err(_) if claimed == -1 || self.is_lenient => Ok(None),
            Ok(length) if is_allowed(length) && length <= self.rest.len() => Ok(Some(length)),
            Ok(length) if is_allowed(length) => Err(DecodeErrorKind::Truncated.into()),
            _ => Err(DecodeErrorKind::InvalidLength(claimed).into()),
        }
    }

    /// An empty vector with room for `count` elements, charged to the allowance.
    #[inline]
    pub(super) fn allocate<T>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        let left = self.allowance.checked_sub(count.saturating_mul(size_of::<T>()));
        self.allowance = left.ok_or(DecodeErrorKind::TooManyElements)?;
        Ok(Vec::with_capacity(count))
    }

    /// Decodes a tagged field's bytes, on this reader's allowance.
    pub(super) fn nested<T>(
        &mut self,
        bytes: &Bytes,
        read: fn(&mut Reader<'_>) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        let mut inner = Reader { frame: bytes, rest: bytes, ..*self };
        let value = read(&mut inner)?;
        self.allowance = inner.allowance;
        Ok(value)
    }
}
