use std::fmt;

use super::compression::Decompressor;
use super::{Batch, Marker, RecordError, RecordErrorKind, Records, TimestampType, layout, legacy};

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
    pub fn records<'a>(&'a mut self, batch: &Batch<'a>) -> Result<Records<'a>, RecordError> {
        let records = self.open(batch)?;
        Ok(if batch.is_control() { Records::default() } else { records })
    }

    /// The transaction marker in a control batch. `None` for any other batch, for other kinds of control
    /// record, and when compaction has removed the marker.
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
        let (codec, base_offset) = (batch.compression()?, batch.base_offset());
        let (Some(count), Some(first_timestamp)) =
            (batch.record_count(), batch.field(layout::BASE_TIMESTAMP))
        else {
            return legacy::convert(batch, self.check_crcs, &mut self.decompressor, &mut self.converted);
        };
        let malformed = |what: &'static str| RecordErrorKind::Malformed(what).at(base_offset);
        let remaining = u32::try_from(count).map_err(|_| malformed("its record count is negative"))?;
        let last_offset_delta = u32::try_from(batch.last_offset_delta())
            .map_err(|_| malformed("its last offset is before its first"))?;
        let rest = match &batch.as_bytes()[layout::RECORDS..] {
            [] if remaining > 0 => return Err(malformed("it claims records but has no bytes for them")),
            [] => &[],
            stored => self
                .decompressor
                .decompress(codec, batch.magic(), stored)
                .map_err(|kind| kind.at(base_offset))?,
        };
        let same_timestamp = batch.timestamp_type() == TimestampType::LogAppendTime;
        let base_timestamp =
            if same_timestamp { batch.max_timestamp() } else { i64::from_be_bytes(first_timestamp) };
        Ok(Records { rest, remaining, base_offset, last_offset_delta, base_timestamp, same_timestamp })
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
