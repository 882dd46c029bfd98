//! The changes that a broker makes to a batch: compaction, another codec, and its own timestamp.

use super::layout::{self, get, set};
use super::{Batch, BatchReader, Compressor, Record};

impl Batch<'_> {
    /// A copy with only the records that `keep` picks, under their old offsets and in the compressor's codec.
    /// `None` if it cannot be read or packed.
    pub(crate) fn rewritten(
        &self,
        reader: &mut BatchReader,
        compressor: &mut Compressor,
        mut keep: impl FnMut(&Record<'_>) -> bool,
    ) -> Option<Vec<u8>> {
        self.record_count()?;
        let mut records = reader.records(self).ok()?;
        let mut plain = Vec::new();
        let mut count = 0i32;
        let mut max_timestamp = -1;
        loop {
            let unread = records.rest;
            let Some(record) = records.next().transpose().ok()? else { break };
            if keep(&record) {
                plain.extend_from_slice(&unread[..unread.len() - records.rest.len()]);
                count += 1;
                max_timestamp = max_timestamp.max(record.timestamp());
            }
        }
        let mut attributes =
            i16::from_be_bytes(get(self.as_bytes(), layout::ATTRIBUTES)) & !layout::CODEC_BITS;
        let mut batch = self.as_bytes()[..layout::RECORDS].to_vec();
        if count > 0 {
            compressor.compress(&plain).ok()?;
            batch.extend_from_slice(compressor.compressed().unwrap_or(&plain));
            attributes |= i16::from(compressor.codec().id());
        }
        let length = i32::try_from(batch.len() - layout::AFTER_LENGTH).ok()?;
        set(&mut batch, layout::LENGTH, length.to_be_bytes());
        set(&mut batch, layout::RECORD_COUNT, count.to_be_bytes());
        Some(sealed(batch, attributes, max_timestamp))
    }

    /// A copy of a batch in today's format, whose records all have this timestamp from the broker.
    pub(crate) fn with_append_time(&self, timestamp: i64) -> Vec<u8> {
        let attributes = i16::from_be_bytes(get(self.as_bytes(), layout::ATTRIBUTES));
        sealed(self.as_bytes().to_vec(), attributes | layout::LOG_APPEND_TIME_BIT, timestamp)
    }
}

fn sealed(mut batch: Vec<u8>, attributes: i16, max_timestamp: i64) -> Vec<u8> {
    set(&mut batch, layout::ATTRIBUTES, attributes.to_be_bytes());
    set(&mut batch, layout::MAX_TIMESTAMP, max_timestamp.to_be_bytes());
    let checksum = layout::checksum(&batch);
    set(&mut batch, layout::CRC, checksum.to_be_bytes());
    batch
}
