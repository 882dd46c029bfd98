//! Bytes that may be null, behind their length: a key, a value, or either half of a header.

use super::RecordErrorKind::{self, Malformed};
use crate::protocol::varint::{put_signed, signed_len, take_i32};

#[inline(always)]
pub(super) fn nullable_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| signed_len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
pub(super) fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    match bytes {
        None => put_signed(out, -1),
        Some(bytes) => {
            put_signed(out, bytes.len() as i64);
            out.extend_from_slice(bytes);
        }
    }
}

#[inline(always)]
pub(super) fn take_nullable<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, RecordErrorKind> {
    let length = take_i32(input)?;
    take_sized(input, length)
}

/// Takes `length` bytes, or none for the length -1.
#[inline(always)]
pub(super) fn take_sized<'a>(input: &mut &'a [u8], length: i32) -> Result<Option<&'a [u8]>, RecordErrorKind> {
    if length == -1 {
        return Ok(None);
    }
    // Any other negative length becomes too large to fit.
    let (bytes, rest) =
        input.split_at_checked(length as usize).ok_or(Malformed("a length in a record is out of bounds"))?;
    *input = rest;
    Ok(Some(bytes))
}
