//! Where each field of a batch's header starts. The old formats share the offset, length and magic.

pub(super) const BASE_OFFSET: usize = 0;
pub(super) const LENGTH: usize = 8;
/// The length counts the bytes from here on.
pub(super) const AFTER_LENGTH: usize = 12;
pub(super) const LEADER_EPOCH: usize = 12;
pub(super) const MAGIC: usize = 16;
pub(super) const CRC: usize = 17;
/// The CRC covers the bytes from here on.
pub(super) const ATTRIBUTES: usize = 21;
pub(super) const LAST_OFFSET_DELTA: usize = 23;
pub(super) const BASE_TIMESTAMP: usize = 27;
pub(super) const MAX_TIMESTAMP: usize = 35;
pub(super) const PRODUCER_ID: usize = 43;
pub(super) const PRODUCER_EPOCH: usize = 51;
pub(super) const BASE_SEQUENCE: usize = 53;
pub(super) const RECORD_COUNT: usize = 57;
pub(super) const RECORDS: usize = 61;

pub(super) const CODEC_BITS: i16 = 0b111;
pub(super) const LOG_APPEND_TIME_BIT: i16 = 1 << 3;
pub(super) const TRANSACTIONAL_BIT: i16 = 1 << 4;
pub(super) const CONTROL_BIT: i16 = 1 << 5;

/// The field at `position`, in bytes that are known to be long enough.
pub(super) fn get<const N: usize>(batch: &[u8], position: usize) -> [u8; N] {
    std::array::from_fn(|index| batch[position + index])
}

pub(super) fn set<const N: usize>(batch: &mut [u8], position: usize, value: [u8; N]) {
    batch[position..position + N].copy_from_slice(&value);
}

/// CRC-32C, with the processor's instructions where it has them.
pub(super) fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[ATTRIBUTES..])
}
