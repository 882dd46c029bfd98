use std::fmt;

use super::Records;
use crate::common::{Offset, TopicPartition};
use crate::record::{Batches, Forwardable};

/// One batch as the broker sent it, from a consumer with [`whole_batches`](super::ConsumerConfig::whole_batches).
///
/// Its checksum was verified, and it was not unpacked. Give it to a producer's `send_batch`, and mark it
/// [`done`](Self::done) once that has been acknowledged.
#[must_use = "commits stay before a batch that is not marked done"]
pub struct FetchedBatch(
    /// Its span has the whole batch for bytes, so it must not be iterated.
    pub(super) Records,
);

impl FetchedBatch {
    /// The topic and the partition.
    pub fn partition(&self) -> &TopicPartition {
        self.0.partition()
    }

    /// The consumer's position before this batch. Any records before it are not forwarded.
    pub fn start_offset(&self) -> i64 {
        self.0.first_offset()
    }

    /// What to commit, or to store and seek to, once the batch is dealt with.
    pub fn next_offset(&self) -> Offset {
        self.0.next_offset()
    }

    /// Lets auto-commit, and [`commit_done`](super::Consumer::commit_done), pass it.
    pub fn done(&self) {
        self.0.done();
    }
}

impl<'a> From<&'a FetchedBatch> for Forwardable<'a> {
    fn from(fetched: &'a FetchedBatch) -> Self {
        let batch = Batches::new(&fetched.0.span.bytes).next().and_then(Result::ok);
        Self::from(batch.expect("it was found in these bytes before")).starting_at(fetched.start_offset())
    }
}

impl fmt::Debug for FetchedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FetchedBatch")
            .field("partition", self.partition())
            .field("offsets", &(self.start_offset()..self.next_offset().offset))
            .finish()
    }
}
