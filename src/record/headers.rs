use std::fmt;
use std::iter::FusedIterator;

use super::RecordErrorKind;
use super::records::{nullable_len, put_nullable, take_nullable};

/// One of a record's headers. A key may repeat, and order is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    key: &'a [u8],
    value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header. A null value differs from an empty one.
    pub fn new(key: &'a str, value: Option<&'a [u8]>) -> Self {
        Self { key: key.as_bytes(), value }
    }

    /// The key. It should be UTF-8, but brokers do not check, and such a record must stay readable.
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The value, or `None` for null.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    pub(super) fn encoded_len(&self) -> usize {
        nullable_len(Some(self.key)) + nullable_len(self.value)
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        put_nullable(out, Some(self.key));
        put_nullable(out, self.value);
    }

    fn take(input: &mut &'a [u8]) -> Result<Self, RecordErrorKind> {
        let key = take_nullable(input)?.ok_or(RecordErrorKind::Malformed("a header's key is null"))?;
        Ok(Self { key, value: take_nullable(input)? })
    }
}

/// A record's headers, in order. They were checked with the record, so iterating cannot fail.
#[derive(Clone)]
pub struct Headers<'a> {
    pub(super) bytes: &'a [u8],
}

impl Headers<'_> {
    /// Checks that `bytes` are exactly `count` headers.
    pub(super) fn check(mut bytes: &[u8], count: i32) -> Result<(), RecordErrorKind> {
        if count < 0 {
            return Err(RecordErrorKind::Malformed("a record's header count is negative"));
        }
        for _ in 0..count {
            Header::take(&mut bytes)?;
        }
        if bytes.is_empty() {
            Ok(())
        } else {
            Err(RecordErrorKind::Malformed("a record's fields do not fill it"))
        }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        Header::take(&mut self.bytes).ok()
    }
}

impl FusedIterator for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
