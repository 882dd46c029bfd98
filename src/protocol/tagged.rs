use std::fmt;

use bytes::Bytes;

use super::{DecodeError, DecodeErrorKind, EncodeError, Reader, Wire, Writer};

/// Keeps sorted insertion cheap whatever order a peer writes. Kafka's own structs use at most four.
const MAX_TAGS: u32 = 1024;

/// A struct's tag section: undecoded fields, in rising order of tag. One section holds at most 1,024.
///
/// A decoded message keeps here the tags that we do not know, and writes them back when encoded.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct TaggedFields(Vec<(u32, Bytes)>);

impl TaggedFields {
    /// Whether there is no field.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of the field with this tag.
    pub fn get(&self, tag: u32) -> Option<&Bytes> {
        self.position(tag).ok().map(|index| &self.0[index].1)
    }

    /// Adds a field, or replaces the one with this tag.
    pub fn insert(&mut self, tag: u32, bytes: Bytes) {
        match self.position(tag) {
            Ok(index) => self.0[index].1 = bytes,
            Err(index) => self.0.insert(index, (tag, bytes)),
        }
    }

    /// Takes out the field with this tag.
    pub fn remove(&mut self, tag: u32) -> Option<Bytes> {
        self.position(tag).ok().map(|index| self.0.remove(index).1)
    }

    /// Each tag and its bytes.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &Bytes)> {
        self.0.iter().map(|(tag, bytes)| (*tag, bytes))
    }

    fn position(&self, tag: u32) -> Result<usize, usize> {
        self.0.binary_search_by_key(&tag, |(tag, _)| *tag)
    }

    fn read_fields(count: u32, input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        if count > MAX_TAGS {
            return Err(DecodeErrorKind::InvalidLength(count.into()).into());
        }
        let mut fields = Self(input.allocate(count as usize)?);
        for _ in 0..count {
            let tag = input.varint()?;
            let size = input.varint()?;
            fields.insert(tag, input.shared(size as usize)?);
        }
        Ok(fields)
    }
}

impl Wire for TaggedFields {
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<(), EncodeError> {
        out.varint(self.0.len() as u64);
        for (tag, bytes) in self.iter() {
            out.varint(tag.into());
            out.varint(bytes.len() as u64);
            out.put_raw(bytes);
        }
        Ok(())
    }

    #[inline]
    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        if input.has_ended_early() {
            return Ok(Self::default());
        }
        match input.varint()? {
            0 => Ok(Self::default()),
            count => Self::read_fields(count, input),
        }
    }
}

impl fmt::Debug for TaggedFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
