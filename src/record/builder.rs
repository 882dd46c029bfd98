use std::fmt;

use super::compression::Decompressor;
use super::layout::{self, get, set};
use super::records::{Frame, NewRecord};
use super::{
    Batches, BuildError, Compression, Compressor, Fields, Headers, ProducerStamp, Record, Records, short,
};
use crate::common::prefetch;

const MAX_BATCH: usize = i32::MAX as usize;

/// Encodes records straight into one batch's buffer, which grows with its contents.
#[doc(alias = "MemoryRecordsBuilder")]
pub struct RecordBatchBuilder {
    buffer: Vec<u8>,
    limit: usize,
    count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl RecordBatchBuilder {
    /// A batch that takes records until it would pass `limit` bytes, header included, before compression.
    /// It always takes its first record.
    pub fn new(limit: usize) -> Self {
        Self::with_buffer(Vec::new(), limit)
    }

    /// Like [`new`](Self::new), but reuses an allocation, such as that of an earlier batch.
    pub fn with_buffer(mut buffer: Vec<u8>, limit: usize) -> Self {
        buffer.clear();
        buffer.resize(layout::RECORDS, 0);
        Self { buffer, limit: limit.min(MAX_BATCH), count: 0, base_timestamp: 0, max_timestamp: i64::MIN }
    }

    /// Adds a record. `timestamp` is in milliseconds since 1970, and `None` is null.
    ///
    /// # Errors
    /// [`BuildError::Full`] if the record would take the batch past its limit, and [`BuildError::TooLarge`] past 2 GiB.
    #[inline]
    pub fn append(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<(), BuildError> {
        self.append_with_headers(timestamp, key, value, Headers::default())
    }

    /// Adds a record that has headers.
    ///
    /// # Errors
    /// [`BuildError::Full`] if the record would take the batch past its limit, and [`BuildError::TooLarge`] past 2 GiB.
    #[inline(always)]
    pub fn append_with_headers<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: impl Into<Headers<'a>>,
    ) -> Result<(), BuildError> {
        let fields = Fields { timestamp, key, value, headers: headers.into() };
        self.append_in_place(&fields).map_or_else(|| self.grow_and_append(&fields), |_| Ok(()))
    }

    #[cold]
    fn grow_and_append(&mut self, fields: &Fields<'_>) -> Result<(), BuildError> {
        let record = self.next_record(fields);
        let size = self.buffer.len() + record.len();
        if size > self.limit && self.count > 0 {
            return Err(BuildError::Full);
        } else if size > MAX_BATCH {
            return Err(BuildError::TooLarge);
        } else if size > self.buffer.capacity() {
            // Doubles like a `Vec`, but never past the limit.
            let capacity = (2 * self.buffer.capacity()).min(self.limit).max(size);
            self.buffer.reserve_exact(capacity - self.buffer.len());
        }
        record.put(&mut self.buffer);
        self.count_in(fields.timestamp);
        Ok(())
    }

    /// Adds a record if it fits both the limit and the buffer as it is, and gives its size.
    #[inline(always)]
    pub(crate) fn append_in_place(&mut self, fields: &Fields<'_>) -> Option<usize> {
        let delta = fields.timestamp.wrapping_sub(self.base_for(fields.timestamp));
        let size = short::put(fields, delta, self.count, self.limit, &mut self.buffer)
            .or_else(|| self.put_long(fields))?;
        self.count_in(fields.timestamp);
        Some(size)
    }

    #[inline(never)]
    fn put_long(&mut self, fields: &Fields<'_>) -> Option<usize> {
        let record = self.next_record(fields);
        if self.buffer.len() + record.len() > self.limit.min(self.buffer.capacity()) {
            return None;
        }
        record.put(&mut self.buffer);
        Some(record.len())
    }

    /// The size that the batch would have with this record, if that is within its limit.
    pub(crate) fn size_with(&self, fields: &Fields<'_>) -> Option<usize> {
        Some(self.buffer.len() + self.next_record(fields).len()).filter(|&size| size <= self.limit)
    }

    /// The size of a batch that has only this record.
    pub(crate) fn size_alone(fields: &Fields<'_>) -> usize {
        layout::RECORDS + NewRecord::new(fields, fields.timestamp, 0).len()
    }

    /// A quick bound on [`size_alone`](Self::size_alone).
    #[inline(always)]
    pub(crate) fn max_size_alone(fields: &Fields<'_>) -> usize {
        const NUMBERS: usize = 18;
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        layout::RECORDS + NUMBERS + length(fields.key) + length(fields.value) + fields.headers.encoded_len()
    }

    fn next_record<'a>(&self, fields: &'a Fields<'a>) -> NewRecord<'a> {
        NewRecord::new(fields, self.base_for(fields.timestamp), self.count)
    }

    #[inline(always)]
    fn base_for(&self, timestamp: i64) -> i64 {
        if self.count == 0 { timestamp } else { self.base_timestamp }
    }

    #[inline(always)]
    fn count_in(&mut self, timestamp: i64) {
        self.base_timestamp = self.base_for(timestamp);
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self.count += 1;
    }

    /// How many records the batch holds.
    pub fn record_count(&self) -> usize {
        self.count as usize
    }

    /// The batch's size so far, header included, before compression.
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    pub(crate) fn prefetch(&self, size: usize) {
        prefetch(self.buffer.as_ptr_range().end, size);
    }

    /// A builder with no records, in the same buffer.
    pub(crate) fn emptied(self) -> Self {
        Self::with_buffer(self.buffer, self.limit)
    }

    /// Carries on in another buffer, and gives up the old one.
    pub(crate) fn move_to(&mut self, mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.clone_from(&self.buffer);
        std::mem::replace(&mut self.buffer, buffer)
    }

    /// The records so far, with offsets from 0.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let remaining = self.count as u32;
        let base_timestamp = self.base_timestamp;
        let frame = Frame { remaining, last_offset_delta: remaining, base_timestamp, ..Frame::default() };
        let mut records = Records { rest: &self.buffer[layout::RECORDS..], frame };
        (0..remaining).map(move |_| records.next_again().expect("this builder wrote it"))
    }

    /// Undoes `finish`, for a batch that a builder made.
    pub(crate) fn reopen(mut buffer: Vec<u8>) -> Self {
        const OURS: &str = "a builder made it";
        let batch = Batches::new(&buffer).next().and_then(Result::ok).expect(OURS);
        let codec = batch.compression().expect(OURS);
        let max_timestamp = batch.max_timestamp();
        if codec != Compression::None {
            let mut decompressor = Decompressor::new(MAX_BATCH);
            let packed = buffer.split_off(layout::RECORDS);
            buffer.extend_from_slice(decompressor.decompress(codec, 2, &packed).expect(OURS));
        }
        let count = i32::from_be_bytes(get(&buffer, layout::RECORD_COUNT));
        let base_timestamp = i64::from_be_bytes(get(&buffer, layout::BASE_TIMESTAMP));
        Self { limit: buffer.len(), buffer, count, base_timestamp, max_timestamp }
    }

    /// Compresses the records, writes the header and returns the batch, in the builder's own buffer.
    ///
    /// # Errors
    /// If there is no record, the codec fails, or the result is over 2 GiB.
    pub fn finish(
        mut self,
        compressor: &mut Compressor,
        producer: Option<ProducerStamp>,
    ) -> Result<Vec<u8>, BuildError> {
        self.take_finished(0, compressor, producer)
    }

    /// Like `finish`, but the records stay if it fails. If not, the builder is spent.
    pub(crate) fn take_finished(
        &mut self,
        attributes: i16,
        compressor: &mut Compressor,
        producer: Option<ProducerStamp>,
    ) -> Result<Vec<u8>, BuildError> {
        if self.count == 0 {
            return Err(BuildError::Empty);
        }
        compressor.compress(&self.buffer[layout::RECORDS..])?;
        self.take_compressed(attributes, compressor, producer)
    }

    /// Like `take_finished`, but it compresses one slice and returns `None` while more are left.
    /// `key` is the batch's own, and no record may be added between the calls.
    pub(crate) fn finish_in_slices(
        &mut self,
        key: u64,
        compressor: &mut Compressor,
        producer: Option<ProducerStamp>,
    ) -> Result<Option<Vec<u8>>, BuildError> {
        let is_compressed = compressor.compress_slice(key, &self.buffer[layout::RECORDS..])?;
        is_compressed.then(|| self.take_compressed(0, compressor, producer)).transpose()
    }

    fn take_compressed(
        &mut self,
        attributes: i16,
        compressor: &Compressor,
        producer: Option<ProducerStamp>,
    ) -> Result<Vec<u8>, BuildError> {
        let attributes = attributes | i16::from(compressor.codec().id());
        if let Some(packed) = compressor.compressed() {
            if layout::RECORDS + packed.len() > MAX_BATCH {
                return Err(BuildError::TooLarge);
            }
            self.buffer.truncate(layout::RECORDS);
            self.buffer.reserve_exact(packed.len());
            self.buffer.extend_from_slice(packed);
        }
        let mut batch = std::mem::take(&mut self.buffer);
        let length = (batch.len() - layout::AFTER_LENGTH) as i32;
        set(&mut batch, layout::LENGTH, length.to_be_bytes());
        set(&mut batch, layout::LEADER_EPOCH, (-1i32).to_be_bytes());
        set(&mut batch, layout::MAGIC, [2]);
        set(&mut batch, layout::ATTRIBUTES, attributes.to_be_bytes());
        set(&mut batch, layout::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        set(&mut batch, layout::BASE_TIMESTAMP, self.base_timestamp.to_be_bytes());
        set(&mut batch, layout::MAX_TIMESTAMP, self.max_timestamp.to_be_bytes());
        set(&mut batch, layout::RECORD_COUNT, self.count.to_be_bytes());
        producer.unwrap_or(ProducerStamp::new(-1, -1, -1)).write_and_seal(&mut batch);
        Ok(batch)
    }
}

impl fmt::Debug for RecordBatchBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordBatchBuilder")
            .field("record_count", &self.count)
            .field("size", &self.size())
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

impl ProducerStamp {
    /// Replaces a finished batch's stamp with this one, and renews its checksum.
    ///
    /// # Errors
    /// If the bytes are not exactly one batch with magic 2.
    pub fn apply_to(self, batch: &mut [u8]) -> Result<(), BuildError> {
        match Batches::new(batch).next() {
            Some(Ok(found)) if found.magic() == 2 && found.as_bytes().len() == batch.len() => {
                self.write_and_seal(batch);
                Ok(())
            }
            _ => Err(BuildError::NotABatch),
        }
    }

    pub(super) fn write_and_seal(self, batch: &mut [u8]) {
        let others = i16::from_be_bytes(get(batch, layout::ATTRIBUTES)) & !layout::TRANSACTIONAL_BIT;
        let attributes = if self.transactional { others | layout::TRANSACTIONAL_BIT } else { others };
        set(batch, layout::ATTRIBUTES, attributes.to_be_bytes());
        set(batch, layout::PRODUCER_ID, self.id.to_be_bytes());
        set(batch, layout::PRODUCER_EPOCH, self.epoch.to_be_bytes());
        set(batch, layout::BASE_SEQUENCE, self.base_sequence.to_be_bytes());
        set(batch, layout::CRC, layout::checksum(batch).to_be_bytes());
    }
}
