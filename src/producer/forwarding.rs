//! Sends a batch that was fetched from another log.

use super::accumulator::Home;
use super::{Producer, SendError, TopicRef};
use crate::record::{BatchReader, Forwardable};

/// A request carries one batch for each partition, so smaller ones are unpacked and join each other.
const MIN_WHOLE: usize = 1024;
/// A small batch that unpacks to more than this goes whole after all. Its records might be too large in another codec.
const MAX_UNPACKED: usize = 16 << 10;

impl Producer {
    /// Accepts a fetched batch for a partition without unpacking it, and returns how many records it has. It never waits.
    ///
    /// The records keep their keys, values, headers, timestamps and codec. They get this producer's id and sequence
    /// numbers, so idempotence and transactions work as for [`send`](Self::send). Each is reported under `tag`.
    ///
    /// A batch is rebuilt, in this producer's `compression`, if compaction has thinned it, its first records are not wanted,
    /// it is in an old format or has the broker's timestamps, or it is under 1 KiB or too large. That may leave no record,
    /// and then no event follows.
    ///
    /// # Errors
    /// As for `send`, and then none of the batch has been accepted. Also if the producer has interceptors, which could not
    /// see the records, or if a batch that must be rebuilt cannot be read.
    pub fn send_batch<'a>(
        &mut self,
        topic: impl Into<TopicRef<'a>>,
        partition: i32,
        batch: impl Into<Forwardable<'a>>,
        tag: u64,
    ) -> Result<usize, SendError> {
        self.check_can_accept()?;
        let accepted = self.accept_batch(&topic.into(), partition, batch.into(), tag);
        let count = accepted.map_err(|error| self.on_refusal(error))?;
        self.reports.on_accepted(count as u64);
        self.settle();
        Ok(count)
    }

    fn accept_batch(
        &mut self,
        topic: &TopicRef<'_>,
        partition: i32,
        batch: Forwardable<'_>,
        tag: u64,
    ) -> Result<usize, SendError> {
        if !self.interceptors.chain.is_empty() {
            return Err(SendError::Intercepted);
        }
        let slot = self.accumulator.slot_for(topic)?;
        let topic = &self.accumulator.topics()[slot];
        let is_known = topic.is_open() && topic.lists(partition);
        let home =
            if is_known { topic.home(partition as usize) } else { Home::Waiting(slot, Some(partition)) };
        let size = batch.batch().as_bytes().len();
        let whole = batch.count_if_intact().filter(|&count| self.accumulator.takes_whole(size, count));
        if let Some(count) = whole.filter(|_| size >= MIN_WHOLE) {
            return self.accumulator.append_whole(home, batch, count, tag).map(|()| count as usize);
        }
        // The checksum was verified when the batch was fetched.
        let reader = self.unpacker.get_or_insert_with(|| Box::new(BatchReader::new().check_crcs(false)));
        let records = batch.unpack(reader).map_err(SendError::UnreadableBatch)?;
        if let Some(count) = whole.filter(|_| records.size() > MAX_UNPACKED) {
            return self.accumulator.append_whole(home, batch, count, tag).map(|()| count as usize);
        }
        self.accumulator.append_all(home, &records, tag)?;
        Ok(records.record_count())
    }
}
