//! A faster way to write the usual record, whose numbers each fit three bytes. They are packed in registers and
//! stored a word at a time, where [`NewRecord`](super::records::NewRecord) stores a byte at a time.

use super::Fields;
use crate::protocol::varint::zigzag;

/// A word is stored whole and then cut back, so the buffer needs this much room past the record.
const SPILL: usize = 8;
/// With each zigzagged number below this, the record's own length fits three bytes too.
const SMALL: u64 = 1 << 19;

/// Up to 8 bytes, the first in the lowest bits.
#[derive(Clone, Copy)]
struct Packed {
    bits: u64,
    len: usize,
}

impl Packed {
    const ZERO: Self = Self { bits: 0, len: 1 };

    #[inline(always)]
    fn varint(value: u64) -> Self {
        if value < 1 << 7 {
            Self { bits: value, len: 1 }
        } else if value < 1 << 14 {
            Self { bits: value & 0x7f | value >> 7 << 8 | 0x80, len: 2 }
        } else {
            Self { bits: value & 0x7f | (value >> 7 & 0x7f) << 8 | value >> 14 << 16 | 0x8080, len: 3 }
        }
    }

    #[inline(always)]
    fn then(self, next: Self) -> Self {
        Self { bits: self.bits | next.bits << (8 * self.len), len: self.len + next.len }
    }

    #[inline(always)]
    fn put(self, out: &mut Vec<u8>) {
        let end = out.len() + self.len;
        out.extend_from_slice(&self.bits.to_le_bytes());
        out.truncate(end);
    }
}

/// Writes the record and gives its size, if it is short and `out` can take it without passing `limit` or growing.
#[inline(always)]
pub(super) fn put(
    fields: &Fields<'_>,
    timestamp_delta: i64,
    offset_delta: i32,
    limit: usize,
    out: &mut Vec<u8>,
) -> Option<usize> {
    let length = |bytes: Option<&[u8]>| bytes.map_or(1, |bytes| 2 * bytes.len() as u64);
    let timestamp = zigzag(timestamp_delta);
    let offset = zigzag(offset_delta.into());
    let headers_len = fields.headers.encoded_len();
    if timestamp | offset | length(fields.key) | length(fields.value) | (2 * headers_len as u64) >= SMALL {
        return None;
    }
    let key = fields.key.unwrap_or_default();
    let value = fields.value.unwrap_or_default();
    let attributes_and_time = Packed::ZERO.then(Packed::varint(timestamp));
    let before_key = Packed::varint(offset).then(Packed::varint(length(fields.key)));
    let before_value = Packed::varint(length(fields.value));
    let body_len =
        attributes_and_time.len + before_key.len + key.len() + before_value.len + value.len() + headers_len;
    let own_length = Packed::varint(2 * body_len as u64);
    let end = out.len() + own_length.len + body_len;
    if end > limit || end + SPILL > out.capacity() {
        return None;
    }
    own_length.then(attributes_and_time).put(out);
    before_key.put(out);
    if !key.is_empty() {
        out.extend_from_slice(key);
    }
    before_value.put(out);
    out.extend_from_slice(value);
    fields.headers.put(out);
    Some(own_length.len + body_len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Header;
    use crate::record::records::NewRecord;

    #[test]
    fn it_writes_what_the_general_way_writes_or_nothing() {
        let (mut rng, bytes, mut written) = (fastrand::Rng::with_seed(1), vec![7; 1 << 19], 0);
        let mut near_a_width = || (1_usize << [0, 0, 6, 6, 13, 13, 18][rng.usize(..7)]) + rng.usize(..3) - 1;
        for round in 0..5000 {
            let [key, value, header] =
                [(); 3].map(|()| near_a_width().checked_sub(round % 2).map(|len| &bytes[..len]));
            let headers = [Header::new("h", header)];
            let timestamp = near_a_width() as i64 * if round % 3 == 0 { -1 } else { 1 };
            let (fields, offset) = (
                Fields { timestamp, key, value, headers: headers[..round % 5 % 2].into() },
                near_a_width() as i32,
            );
            let (mut short, mut general) = (Vec::with_capacity(1 << 20), Vec::new());
            NewRecord::new(&fields, 0, offset).put(&mut general);
            assert_eq!(put(&fields, timestamp, offset, general.len() - 1, &mut short), None);
            match put(&fields, timestamp, offset, general.len(), &mut short) {
                Some(size) => assert!(size == general.len() && short == general),
                None => assert!(short.is_empty()),
            }
            written += usize::from(!short.is_empty());
        }
        assert!((2500..5000).contains(&written), "{written}");
    }
}
