use std::fmt;

use super::compression::Decompressor;
use super::{Batch, Frame, Marker, RecordError, RecordErrorKind, Records, TimestampType, layout, legacy};

/// Checks and opens batches. It keeps its codecs and buffers from one batch to the next.
///
/// The records of an uncompressed batch are views of the fetched bytes, and nothing is allocated.
/// Messages in the old formats are copied once.
pub struct BatchReader {
    check_crcs: bool,
    decompressor: Decompressor,
    /// Old-format messages, rewritten as today's records so that there is one iterator.
    converted: Vec<u8>,
}

impl BatchReader {
    /// The default for [`max_decompressed_size`](Self::max_decompressed_size): 64 MiB.
    pub const DEFAULT_MAX_DECOMPRESSED_SIZE: usize = 64 << 20;

    /// A reader that verifies checksums.
    pub fn new() -> Self {
        let decompressor = Decompressor::new(Self::DEFAULT_MAX_DECOMPRESSED_SIZE);
        Self { check_crcs: true, decompressor, converted: Vec::new() }
    }

    /// Whether to verify each batch's checksum. Java's `check.crcs`.
    #[must_use]
    pub fn check_crcs(self, check_crcs: bool) -> Self {
        Self { check_crcs, ..self }
    }

    /// The most that one batch may decompress to, in bytes.
    #[must_use]
    pub fn max_decompressed_size(self, limit: usize) -> Self {
        Self { decompressor: Decompressor::new(limit), ..self }
    }

    /// The batch's records. A control batch has none.
    ///
    /// # Errors
    /// If the checksum is wrong, the codec is unknown or not built in, or the data is damaged or inflates past the limit.
    pub fn records<'a>(&'a mut self, batch: &Batch<'a>) -> Result<Records<'a>, RecordError> {
        let records = self.open(batch)?;
        Ok(if batch.is_control() { Records::default() } else { records })
    }

    /// The transaction marker in a control batch. `None` for any other batch, for other kinds of control
    /// record, and when compaction has removed the marker.
    ///
    /// # Errors
    /// If the checksum is wrong, the codec is unknown or not built in, or the data is damaged or inflates past the limit.
    pub fn marker(&mut self, batch: &Batch<'_>) -> Result<Option<Marker>, RecordError> {
        if !batch.is_control() {
            return Ok(None);
        }
        let Some(record) = self.open(batch)?.next().transpose()? else { return Ok(None) };
        Marker::from_key(record.key()).map_err(|kind| kind.at(batch.base_offset()))
    }

    fn open<'a>(&'a mut self, batch: &Batch<'a>) -> Result<Records<'a>, RecordError> {
        if self.check_crcs {
            batch.verify_checksum()?;
        }
        let codec = batch.compression()?;
        if batch.magic() < 2 {
            return legacy::convert(batch, self.check_crcs, &mut self.decompressor, &mut self.converted);
        }
        let Records { rest, frame } = Records::stored_in(batch)?;
        let unpacked = if rest.is_empty() { Ok(rest) } else { self.decompressor.decompress(codec, 2, rest) };
        Ok(Records { rest: unpacked.map_err(|kind| kind.at(batch.base_offset()))?, frame })
    }

    /// The capacity of the buffer that the last batch was decompressed into.
    pub(crate) fn unpacked_capacity(&self) -> usize {
        self.decompressor.output.capacity()
    }

    /// Gives that buffer up, and uses `spare` from now on.
    pub(crate) fn exchange_unpacked(&mut self, spare: Vec<u8>) -> Vec<u8> {
        self.converted = Vec::new();
        self.decompressor.output.exchange(spare)
    }
}

impl<'a> Records<'a> {
    /// The bytes after the header of a batch in today's format. They are records only if it has no codec.
    pub(crate) fn stored_in(batch: &Batch<'a>) -> Result<Self, RecordError> {
        let base_offset = batch.base_offset();
        let malformed = |what: &'static str| RecordErrorKind::Malformed(what).at(base_offset);
        let count = batch.record_count().and_then(|count| u32::try_from(count).ok());
        let remaining = count.ok_or_else(|| malformed("its record count is negative"))?;
        let last_offset_delta = u32::try_from(batch.last_offset_delta())
            .map_err(|_| malformed("its last offset is before its first"))?;
        let rest = &batch.as_bytes()[layout::RECORDS..];
        if rest.is_empty() && remaining > 0 {
            return Err(malformed("it claims records but has no bytes for them"));
        }
        let same_timestamp = batch.timestamp_type() == TimestampType::LogAppendTime;
        let first = if same_timestamp { layout::MAX_TIMESTAMP } else { layout::BASE_TIMESTAMP };
        let base_timestamp = i64::from_be_bytes(layout::get(batch.as_bytes(), first));
        Ok(Self {
            rest,
            frame: Frame { remaining, base_offset, last_offset_delta, base_timestamp, same_timestamp },
        })
    }
}

impl Default for BatchReader {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for BatchReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchReader").field("check_crcs", &self.check_crcs).finish_non_exhaustive()
    }
}
