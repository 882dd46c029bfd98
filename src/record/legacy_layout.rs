//! Where a message with magic 0 or 1 has its fields.

use super::layout::{self, get};

const CRC: usize = 12;
const ATTRIBUTES: usize = 17;
const TIMESTAMP: usize = 18;
pub(super) const KEY_V0: usize = 18;
pub(super) const KEY_V1: usize = 26;
/// With a null key and a null value.
pub(super) const SMALLEST_V0: usize = KEY_V0 + 8;
pub(super) const SMALLEST_V1: usize = KEY_V1 + 8;

/// The attributes, cut down to the bits that this format defines. They mean the same today.
pub(super) fn attributes(message: &[u8]) -> i16 {
    let timestamp_bit = if message[layout::MAGIC] == 0 { 0 } else { layout::LOG_APPEND_TIME_BIT };
    i16::from(message[ATTRIBUTES]) & (layout::CODEC_BITS | timestamp_bit)
}

pub(super) fn timestamp(message: &[u8]) -> i64 {
    if message[layout::MAGIC] == 0 { -1 } else { i64::from_be_bytes(get(message, TIMESTAMP)) }
}

/// The stored and the computed CRC-32.
pub(super) fn checksums(message: &[u8]) -> (u32, u32) {
    (u32::from_be_bytes(get(message, CRC)), crc32fast::hash(&message[layout::MAGIC..]))
}
