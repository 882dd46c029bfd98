//! The encoding of single records, in both directions.

use std::fmt;
use std::iter::FusedIterator;

use super::RecordErrorKind::{self, Malformed};
use super::nullable::{nullable_len, put_nullable, take_nullable};
use super::{Headers, RecordError};
use crate::protocol::varint::{put_signed, signed_len, take_i32, take_i64};

/// A view of one record, borrowed from the fetched or decompressed bytes.
#[doc(alias("ConsumerRecord", "BorrowedMessage"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    offset: i64,
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record's place in its partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since 1970, or -1 for none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The key, or `None` for null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.key
    }

    /// The value, or `None` for a tombstone, which deletes the key in a compacted topic.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    /// The headers, in order.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        Headers::encoded(self.headers)
    }

    /// `headers` must come from `encoded_headers`.
    pub(crate) fn of_parts(
        offset: i64,
        timestamp: i64,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: &'a [u8],
    ) -> Self {
        Self { offset, timestamp, key, value, headers }
    }

    pub(crate) fn encoded_headers(&self) -> &'a [u8] {
        self.headers
    }

    pub(crate) fn fields(&self) -> Fields<'a> {
        Fields { timestamp: self.timestamp, key: self.key, value: self.value, headers: self.headers() }
    }
}

/// The records of one batch. Each is checked as it is reached, and nothing follows an error.
#[derive(Clone, Default)]
pub struct Records<'a> {
    pub(crate) rest: &'a [u8],
    pub(crate) frame: Frame,
}

/// What a batch's header says about the records that are left to read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    pub(crate) remaining: u32,
    pub(super) base_offset: i64,
    pub(super) last_offset_delta: u32,
    pub(super) base_timestamp: i64,
    /// Every record takes `base_timestamp`, whatever its delta.
    pub(super) same_timestamp: bool,
}

impl<'a> Records<'a> {
    /// Like `next`, for records that have been read before without an error. It does not look into their headers.
    #[inline(always)]
    pub(crate) fn next_again(&mut self) -> Option<Record<'a>> {
        self.frame.remaining = self.frame.remaining.checked_sub(1)?;
        self.take::<false>().ok()
    }

    #[inline(always)]
    fn take<const CHECKS_HEADERS: bool>(&mut self) -> Result<Record<'a>, RecordErrorKind> {
        let body = take_nullable(&mut self.rest)?;
        let Some([_attributes, fields @ ..]) = body else { return Err(Malformed("a record is empty")) };
        let mut fields = fields;
        let timestamp_delta = take_i64(&mut fields)?;
        let offset_delta = take_i32(&mut fields)?;
        // A negative delta becomes too large.
        if offset_delta as u32 > self.frame.last_offset_delta {
            return Err(Malformed("a record's offset is outside the batch"));
        }
        let key = take_nullable(&mut fields)?;
        let value = take_nullable(&mut fields)?;
        let headers = if let [0] = fields {
            &[]
        } else {
            let count = take_i32(&mut fields)?;
            if CHECKS_HEADERS {
                Headers::check(fields, count)?;
            }
            fields
        };
        let offset = self.frame.base_offset.wrapping_add(offset_delta.into());
        let timestamp = self.frame.base_timestamp.wrapping_add(if self.frame.same_timestamp {
            0
        } else {
            timestamp_delta
        });
        Ok(Record { offset, timestamp, key, value, headers })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, RecordError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let problem = match (self.frame.remaining, self.rest) {
            (0, []) => return None,
            (0, _) => Malformed("it has bytes after its last record"),
            (_, []) => Malformed("it has fewer records than it claims"),
            _ => match self.take::<true>() {
                Ok(record) => {
                    self.frame.remaining -= 1;
                    return Some(Ok(record));
                }
                Err(problem) => problem,
            },
        };
        self.frame.remaining = 0;
        self.rest = &[];
        Some(Err(problem.at(self.frame.base_offset)))
    }
}

impl FusedIterator for Records<'_> {}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("remaining", &self.frame.remaining).finish_non_exhaustive()
    }
}

/// What a writer gives for a record.
#[derive(Clone)]
pub(crate) struct Fields<'a> {
    pub(crate) timestamp: i64,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: Headers<'a>,
}

/// A record about to be written, at its place in a batch.
pub(super) struct NewRecord<'a> {
    fields: &'a Fields<'a>,
    timestamp_delta: i64,
    offset_delta: i32,
    /// The size of all that follows the record's own length.
    body_len: usize,
}

impl<'a> NewRecord<'a> {
    #[inline(always)]
    pub(super) fn new(fields: &'a Fields<'a>, base_timestamp: i64, offset_delta: i32) -> Self {
        let timestamp_delta = fields.timestamp.wrapping_sub(base_timestamp);
        let deltas = signed_len(timestamp_delta) + signed_len(offset_delta.into());
        let body_len =
            1 + deltas + nullable_len(fields.key) + nullable_len(fields.value) + fields.headers.encoded_len();
        Self { fields, timestamp_delta, offset_delta, body_len }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        signed_len(self.body_len as i64) + self.body_len
    }

    #[inline(always)]
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        put_signed(out, self.body_len as i64);
        out.push(0); // Attributes, which no version uses.
        put_signed(out, self.timestamp_delta);
        put_signed(out, self.offset_delta.into());
        put_nullable(out, self.fields.key);
        put_nullable(out, self.fields.value);
        self.fields.headers.put(out);
    }
}
