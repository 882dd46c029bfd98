//! A fetched batch on its way into another log.

use super::layout::{self, get, set};
use super::{
    Batch, BatchReader, BuildError, ProducerStamp, RecordBatchBuilder, RecordError, RecordErrorKind,
};

/// A batch to give to a producer's `send_batch`, with the offset from which its records are wanted.
///
/// A reference to a consumer's `FetchedBatch` converts to it, and so does any [`Batch`]. With one of those, verify its
/// checksum first, and leave it out if it belongs to an aborted transaction.
#[derive(Clone, Copy, Debug)]
pub struct Forwardable<'a> {
    batch: Batch<'a>,
    start_offset: i64,
}

impl<'a> From<Batch<'a>> for Forwardable<'a> {
    fn from(batch: Batch<'a>) -> Self {
        Self { batch, start_offset: i64::MIN }
    }
}

impl<'a> Forwardable<'a> {
    /// Leaves the records before `offset` behind.
    #[must_use]
    pub fn starting_at(self, offset: i64) -> Self {
        Self { start_offset: offset, ..self }
    }

    /// The whole batch.
    pub fn batch(&self) -> Batch<'a> {
        self.batch
    }

    /// How many records it has, if a broker would take it from a producer as it is.
    ///
    /// It would not with gaps that compaction has left, in an old format, or with attributes that only a broker may set.
    pub(crate) fn count_if_intact(&self) -> Option<u32> {
        let count = u32::try_from(self.batch.record_count()?).ok()?;
        let attributes = i16::from_be_bytes(self.batch.field(layout::ATTRIBUTES)?);
        let is_intact = count > 0
            && i64::from(count) == i64::from(self.batch.last_offset_delta()) + 1
            && self.start_offset <= self.batch.base_offset()
            && attributes & !(layout::CODEC_BITS | layout::TRANSACTIONAL_BIT) == 0
            && self.batch.compression().is_ok();
        is_intact.then_some(count)
    }

    /// Copies an intact batch into an empty buffer, without what belongs to its old log and its old producer.
    pub(crate) fn copy_to(&self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(self.batch.as_bytes());
        set(buffer, layout::BASE_OFFSET, 0i64.to_be_bytes());
        set(buffer, layout::LEADER_EPOCH, (-1i32).to_be_bytes());
        debug_assert_eq!(get(buffer, layout::MAGIC), [2]);
        ProducerStamp::new(-1, -1, -1).write_and_seal(buffer);
    }

    /// The wanted records, uncompressed. A control batch has none.
    pub(crate) fn unpack(&self, reader: &mut BatchReader) -> Result<RecordBatchBuilder, RecordError> {
        let too_large =
            |_: BuildError| RecordErrorKind::Malformed("it is too large").at(self.batch.base_offset());
        let mut builder = RecordBatchBuilder::new(usize::MAX);
        for record in reader.records(&self.batch)? {
            let record = record?;
            if record.offset() >= self.start_offset {
                builder
                    .append_with_headers(record.timestamp(), record.key(), record.value(), record.headers())
                    .map_err(too_large)?;
            }
        }
        Ok(builder)
    }
}
