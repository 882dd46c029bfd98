use bytes::Bytes;

use super::length::LengthWidth;
use super::{EncodeError, EncodeErrorKind, varint};

/// Below this size, copying a byte field is cheaper than two more entries in a vectored write.
const SHARE_FROM: usize = 512;

/// Collects a header and a message as a list of parts, ready for a vectored write.
///
/// Byte fields of 512 bytes or more become parts of their own, and are not copied.
#[derive(Debug, Default)]
pub struct Writer {
    inline: Vec<u8>,
    /// Each shared field, with the position in `inline` that it precedes.
    shared: Vec<(usize, Bytes)>,
    version: i16,
    flexible: bool,
}

impl Writer {
    /// An empty writer.
    pub fn new() -> Self {
        Self { inline: Vec::with_capacity(128), ..Self::default() }
    }

    /// Chooses the layout of what is written next.
    pub(super) fn set_layout(&mut self, version: i16, flexible: bool) {
        self.version = version;
        self.flexible = flexible;
    }

    /// The version being written.
    #[inline]
    pub fn version(&self) -> i16 {
        self.version
    }

    /// Whether the version has compact lengths and tag sections.
    #[inline]
    pub fn is_flexible(&self) -> bool {
        self.flexible
    }

    /// Appends bytes that are already encoded, with no length before them.
    pub fn put_raw(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM {
            self.put(bytes);
        } else {
            self.shared.push((self.inline.len(), bytes.clone()));
        }
    }

    /// Everything written, in order.
    pub fn into_parts(self) -> Vec<Bytes> {
        let mut parts = Vec::with_capacity(2 * self.shared.len() + 1);
        let mut inline = Bytes::from(self.inline);
        let mut taken = 0;
        for (position, field) in self.shared {
            parts.extend([inline.split_to(position - taken), field]);
            taken = position;
        }
        parts.push(inline);
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// Everything written, in one piece. This copies the shared byte fields.
    pub fn into_bytes(self) -> Bytes {
        if self.shared.is_empty() { self.inline.into() } else { self.into_parts().concat().into() }
    }

    #[inline]
    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.inline.extend_from_slice(bytes);
    }

    #[inline]
    pub(super) fn varint(&mut self, value: u64) {
        varint::put_unsigned(&mut self.inline, value);
    }

    /// Writes a length or count, or null for `None`.
    #[inline]
    pub(super) fn length(&mut self, length: Option<usize>, width: LengthWidth) -> Result<(), EncodeError> {
        let limit = width.limit();
        let value = match length {
            Some(length) if length > limit => return Err(EncodeErrorKind::TooLong { length, limit }.into()),
            Some(length) => length as i64,
            None => -1,
        };
        match width {
            _ if self.flexible => self.varint((value + 1) as u64),
            LengthWidth::Short => self.put(&(value as i16).to_be_bytes()),
            LengthWidth::Long => self.put(&(value as i32).to_be_bytes()),
        }
        Ok(())
    }
}
