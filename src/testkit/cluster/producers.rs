//! What one partition remembers of each idempotent producer.

use std::collections::{BTreeMap, VecDeque};

use crate::protocol::ErrorCode;
use crate::record::ProducerStamp;

/// As many as Kafka remembers, which is why a producer may have only this many requests in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Kafka forgets a producer after a day. We forget the lowest id when there are this many.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Default)]
pub(super) struct Producers(BTreeMap<i64, Producer>);

#[derive(Default)]
struct Producer {
    epoch: i16,
    recent: VecDeque<Appended>,
}

struct Appended {
    sequence: i32,
    records: i32,
    base_offset: i64,
}

impl Producers {
    /// Gives the offset of the batch's earlier copy, if it is a duplicate.
    pub(super) fn check(&self, stamp: ProducerStamp, records: i32) -> Result<Option<i64>, ErrorCode> {
        let Some(producer) = self.0.get(&stamp.id) else { return Ok(None) };
        let same = |batch: &&Appended| (batch.sequence, batch.records) == (stamp.base_sequence, records);
        let next =
            producer.recent.back().map_or(0, |last| last.sequence.wrapping_add(last.records) & i32::MAX);
        if stamp.epoch < producer.epoch {
            Err(ErrorCode::INVALID_PRODUCER_EPOCH)
        } else if let Some(copy) = producer.recent.iter().find(same).filter(|_| stamp.epoch == producer.epoch)
        {
            Ok(Some(copy.base_offset))
        } else if stamp.base_sequence == if stamp.epoch == producer.epoch { next } else { 0 } {
            Ok(None)
        } else {
            Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
        }
    }

    pub(super) fn record(&mut self, stamp: ProducerStamp, records: i32, base_offset: i64) {
        if self.0.len() == MAX_PRODUCERS && !self.0.contains_key(&stamp.id) {
            self.0.pop_first();
        }
        let producer = self.0.entry(stamp.id).or_default();
        if std::mem::replace(&mut producer.epoch, stamp.epoch) != stamp.epoch {
            producer.recent.clear();
        } else if producer.recent.len() == REMEMBERED_BATCHES {
            producer.recent.pop_front();
        }
        producer.recent.push_back(Appended { sequence: stamp.base_sequence, records, base_offset });
    }
}
