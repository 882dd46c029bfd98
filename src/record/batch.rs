//! Finds the batches in fetched bytes, and reads their headers.

use std::fmt;
use std::iter::FusedIterator;

use super::layout::{self, get};
use super::{Compression, ProducerStamp, RecordError, RecordErrorKind, legacy_layout};

/// The whole batches in a partition's fetched bytes.
///
/// A broker may cut the last batch short; that tail is dropped without error. Nothing follows an error.
#[derive(Clone)]
pub struct Batches<'a> {
    rest: &'a [u8],
}

impl<'a> Batches<'a> {
    /// Starts at the first byte, which must begin a batch.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not yet visited. After the last batch, this is the cut tail.
    pub fn remainder(&self) -> &'a [u8] {
        self.rest
    }

    fn take(&mut self) -> Result<Option<Batch<'a>>, RecordErrorKind> {
        let length = i32::from_be_bytes(get(self.rest, layout::LENGTH));
        let magic = self.rest.get(layout::MAGIC).copied();
        let smallest = match magic {
            None | Some(0) => legacy_layout::SMALLEST_V0,
            Some(1) => legacy_layout::SMALLEST_V1,
            Some(2) => layout::RECORDS,
            Some(other) => return Err(RecordErrorKind::UnknownMagic(other)),
        };
        let size = usize::try_from(length).map_or(0, |length| length + layout::AFTER_LENGTH);
        if size < smallest {
            return Err(RecordErrorKind::InvalidLength(length));
        }
        let Some(batch) = self.rest.split_off(..size).map(|bytes| Batch { bytes }) else { return Ok(None) };
        if batch.base_offset().checked_add(i64::from(batch.last_offset_delta()) + 1).is_none() {
            return Err(RecordErrorKind::Malformed("its offsets overflow"));
        }
        Ok(Some(batch))
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, RecordError>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = i64::from_be_bytes(get(self.rest.get(..layout::AFTER_LENGTH)?, layout::BASE_OFFSET));
        self.take().inspect_err(|_| self.rest = &[]).map_err(|kind| kind.at(offset)).transpose()
    }
}

impl FusedIterator for Batches<'_> {}

impl fmt::Debug for Batches<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("remaining_bytes", &self.rest.len()).finish()
    }
}

/// Who set a record's timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer.
    CreateTime,
    /// The broker, as it appended the batch.
    LogAppendTime,
}

/// One batch, or one message in an old format. A [`BatchReader`](super::BatchReader) gives its records.
///
/// Its header is not to be trusted until the reader or [`verify_checksum`](Self::verify_checksum) has passed it.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch as it is stored.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The format: 2 for today's, 0 or 1 for the old ones.
    pub fn magic(&self) -> u8 {
        self.bytes[layout::MAGIC]
    }

    /// The first offset, whose record compaction may have removed.
    /// A compressed message in an old format has its last offset here.
    pub fn base_offset(&self) -> i64 {
        i64::from_be_bytes(get(self.bytes, layout::BASE_OFFSET))
    }

    /// The offset to fetch after this batch, whatever compaction has left of it.
    pub fn next_offset(&self) -> i64 {
        self.base_offset() + (i64::from(self.last_offset_delta()) + 1)
    }

    /// How many records the header claims. The old formats do not say.
    pub fn record_count(&self) -> Option<i32> {
        self.field(layout::RECORD_COUNT).map(i32::from_be_bytes)
    }

    /// The epoch of the leader that appended the batch.
    pub fn leader_epoch(&self) -> Option<i32> {
        self.field(layout::LEADER_EPOCH).map(i32::from_be_bytes).filter(|&epoch| epoch >= 0)
    }

    /// The largest timestamp in the batch, or -1 if its format has none.
    pub fn max_timestamp(&self) -> i64 {
        self.field(layout::MAX_TIMESTAMP)
            .map_or_else(|| legacy_layout::timestamp(self.as_bytes()), i64::from_be_bytes)
    }

    /// Who set the timestamps.
    pub fn timestamp_type(&self) -> TimestampType {
        match self.attributes() & layout::LOG_APPEND_TIME_BIT {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    /// The idempotent producer that wrote the batch, if one did.
    pub fn producer(&self) -> Option<ProducerStamp> {
        let id = self.field(layout::PRODUCER_ID).map(i64::from_be_bytes).filter(|&id| id >= 0)?;
        let epoch = i16::from_be_bytes(self.field(layout::PRODUCER_EPOCH)?);
        let base_sequence = i32::from_be_bytes(self.field(layout::BASE_SEQUENCE)?);
        Some(ProducerStamp { id, epoch, base_sequence, transactional: self.is_transactional() })
    }

    /// Whether the batch is part of a transaction.
    pub fn is_transactional(&self) -> bool {
        self.attributes() & layout::TRANSACTIONAL_BIT != 0
    }

    /// Whether the batch holds a [`Marker`](super::Marker) or the like in place of records.
    pub fn is_control(&self) -> bool {
        self.attributes() & layout::CONTROL_BIT != 0
    }

    /// How the records are compressed.
    ///
    /// # Errors
    /// If the batch names a codec that Kafka does not have.
    pub fn compression(&self) -> Result<Compression, RecordError> {
        let id = (self.attributes() & layout::CODEC_BITS) as u8;
        Compression::from_id(id).ok_or_else(|| RecordErrorKind::UnknownCodec(id).at(self.base_offset()))
    }

    /// Checks the stored checksum against the bytes.
    ///
    /// # Errors
    /// If they differ.
    pub fn verify_checksum(&self) -> Result<(), RecordError> {
        let (stored, computed) = match self.field(layout::CRC) {
            Some(stored) => (u32::from_be_bytes(stored), layout::checksum(self.bytes)),
            None => legacy_layout::checksums(self.as_bytes()),
        };
        if stored == computed {
            return Ok(());
        }
        Err(RecordErrorKind::Checksum { stored, computed }.at(self.base_offset()))
    }

    pub(super) fn last_offset_delta(&self) -> i32 {
        self.field(layout::LAST_OFFSET_DELTA).map_or(0, i32::from_be_bytes)
    }

    /// A field that only today's format has.
    pub(super) fn field<const N: usize>(&self, position: usize) -> Option<[u8; N]> {
        (self.magic() == 2).then(|| get(self.bytes, position))
    }

    fn attributes(&self) -> i16 {
        self.field(layout::ATTRIBUTES)
            .map_or_else(|| legacy_layout::attributes(self.as_bytes()), i16::from_be_bytes)
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("offsets", &(self.base_offset()..self.next_offset()))
            .field("magic", &self.magic())
            .field("size", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
