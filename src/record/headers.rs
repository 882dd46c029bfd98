use std::fmt;
use std::iter::FusedIterator;

use super::RecordErrorKind;
use super::nullable::{nullable_len, put_nullable, take_nullable};
use crate::protocol::varint::{put_signed, signed_len};

/// One of a record's headers. A key may repeat, and order is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    key: &'a [u8],
    value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header. A null value differs from an empty one.
    #[inline]
    pub fn new(key: &'a str, value: Option<&'a [u8]>) -> Self {
        Self { key: key.as_bytes(), value }
    }

    /// Like [`new`](Self::new), for copying a key that may not be UTF-8.
    #[inline]
    pub fn from_bytes(key: &'a [u8], value: Option<&'a [u8]>) -> Self {
        Self { key, value }
    }

    /// The key. It should be UTF-8, but brokers do not check, and such a record must stay readable.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The value, or `None` for null.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    #[inline]
    fn encoded_len(&self) -> usize {
        nullable_len(Some(self.key)) + nullable_len(self.value)
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        put_nullable(out, Some(self.key));
        put_nullable(out, self.value);
    }

    #[inline]
    fn take(input: &mut &'a [u8]) -> Result<Self, RecordErrorKind> {
        let key = take_nullable(input)?.ok_or(RecordErrorKind::Malformed("a header's key is null"))?;
        Ok(Self { key, value: take_nullable(input)? })
    }
}

/// A view of a record's headers, in order. Those that were read were checked then, so iterating cannot fail.
///
/// An array or slice of [`Header`]s converts to it, and so does a reference to [`OwnedHeaders`].
#[derive(Clone, Default)]
pub struct Headers<'a> {
    bytes: &'a [u8],
    list: &'a [Header<'a>],
}

impl<'a> Headers<'a> {
    #[inline]
    pub(super) fn encoded(bytes: &'a [u8]) -> Self {
        Self { bytes, list: &[] }
    }

    /// The last header with this key.
    pub fn last_with(self, key: &str) -> Option<Header<'a>> {
        self.filter(|header| header.key == key.as_bytes()).last()
    }

    /// The size on the wire, the count included.
    #[inline(always)]
    pub(super) fn encoded_len(&self) -> usize {
        if self.bytes.is_empty() && self.list.is_empty() {
            return 1;
        }
        let listed = self.list.iter().map(Header::encoded_len).sum::<usize>();
        signed_len(self.clone().count() as i64) + self.bytes.len() + listed
    }

    #[inline(always)]
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        if self.bytes.is_empty() && self.list.is_empty() {
            return out.push(0);
        }
        put_signed(out, self.clone().count() as i64);
        out.extend_from_slice(self.bytes);
        for header in self.list {
            header.put(out);
        }
    }

    /// Checks that `bytes` are exactly `count` headers.
    #[inline]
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

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.bytes.is_empty() {
            return self.list.split_off_first().copied();
        }
        Header::take(&mut self.bytes).ok()
    }

    #[inline]
    fn count(self) -> usize {
        if self.bytes.is_empty() { self.list.len() } else { self.fold(0, |count, _| count + 1) }
    }
}

impl FusedIterator for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

impl<'a> From<&'a [Header<'a>]> for Headers<'a> {
    fn from(list: &'a [Header<'a>]) -> Self {
        Self { bytes: &[], list }
    }
}

impl<'a, const N: usize> From<&'a [Header<'a>; N]> for Headers<'a> {
    fn from(list: &'a [Header<'a>; N]) -> Self {
        list.as_slice().into()
    }
}

impl<'a> From<&'a Vec<Header<'a>>> for Headers<'a> {
    fn from(list: &'a Vec<Header<'a>>) -> Self {
        list.as_slice().into()
    }
}

impl<'a> From<&'a OwnedHeaders> for Headers<'a> {
    fn from(owned: &'a OwnedHeaders) -> Self {
        owned.iter()
    }
}

/// Headers that can be changed. They share one buffer, so a list that is cleared and used again allocates nothing.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnedHeaders {
    bytes: Vec<u8>,
}

impl OwnedHeaders {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a header after the others, even if its key is there already.
    pub fn push(&mut self, header: Header<'_>) {
        header.put(&mut self.bytes);
    }

    /// Removes every header with this key.
    pub fn remove(&mut self, key: &str) {
        *self = self.iter().filter(|header| header.key != key.as_bytes()).collect();
    }

    /// Removes them all.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// The headers, in order.
    pub fn iter(&self) -> Headers<'_> {
        Headers::encoded(&self.bytes)
    }
}

impl<'a> Extend<Header<'a>> for OwnedHeaders {
    fn extend<I: IntoIterator<Item = Header<'a>>>(&mut self, headers: I) {
        for header in headers {
            self.push(header);
        }
    }
}

impl<'a> FromIterator<Header<'a>> for OwnedHeaders {
    fn from_iter<I: IntoIterator<Item = Header<'a>>>(headers: I) -> Self {
        let mut owned = Self::new();
        owned.extend(headers);
        owned
    }
}

impl<'a> IntoIterator for &'a OwnedHeaders {
    type Item = Header<'a>;
    type IntoIter = Headers<'a>;

    fn into_iter(self) -> Headers<'a> {
        self.iter()
    }
}

impl fmt::Debug for OwnedHeaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().fmt(f)
    }
}
