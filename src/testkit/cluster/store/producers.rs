//! What one partition remembers of each idempotent producer.

use std::collections::{BTreeMap, VecDeque};

use crate::protocol::ErrorCode;
use crate::protocol::messages::DescribedProducer;
use crate::record::ProducerStamp;
use crate::testkit::cluster::request::require;

/// As many as Kafka remembers, which is why a producer may have only this many requests in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Kafka forgets a producer after a day. We forget the lowest id when there are this many.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Default)]
pub(super) struct Producers {
    by_id: BTreeMap<i64, Producer>,
    /// The epoch and lowest sequence with which each producer has tried to begin a transaction here.
    attempts: BTreeMap<i64, (i16, i32)>,
}

struct Producer {
    epoch: i16,
    recent: VecDeque<Appended>,
}

struct Appended {
    sequence: i32,
    records: i32,
    base_offset: i64,
    timestamp: i64,
}

impl Producers {
    /// Gives the offset of the batch's earlier copy, if it is a duplicate.
    pub(super) fn check(&self, stamp: ProducerStamp, records: i32) -> Result<Option<i64>, ErrorCode> {
        let overtakes = self.attempts.get(&stamp.id).is_some_and(|&(_, lowest)| stamp.base_sequence > lowest);
        let as_new = require(!overtakes, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER).map(|()| None);
        let Some(producer) = self.by_id.get(&stamp.id) else { return as_new };
        let same = |batch: &&Appended| (batch.sequence, batch.records) == (stamp.base_sequence, records);
        let next =
            producer.recent.back().map_or(0, |last| last.sequence.wrapping_add(last.records) & i32::MAX);
        if stamp.epoch < producer.epoch {
            Err(ErrorCode::INVALID_PRODUCER_EPOCH)
        } else if let Some(copy) = producer.recent.iter().find(same).filter(|_| stamp.epoch == producer.epoch)
        {
            Ok(Some(copy.base_offset))
        } else if stamp.base_sequence == if stamp.epoch == producer.epoch { next } else { 0 } {
            as_new
        } else {
            Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
        }
    }

    /// Notes a batch that the coordinator is asked about. If it is refused, no later one may overtake it.
    pub(super) fn note_attempt(&mut self, stamp: ProducerStamp) {
        if self.attempts.len() == MAX_PRODUCERS && !self.attempts.contains_key(&stamp.id) {
            self.attempts.pop_first();
        }
        let given = (stamp.epoch, stamp.base_sequence);
        let lowest = self.attempts.entry(stamp.id).or_insert(given);
        if stamp.epoch > lowest.0 || (stamp.epoch == lowest.0 && stamp.base_sequence < lowest.1) {
            *lowest = given;
        }
    }

    pub(super) fn epoch_of(&self, id: i64) -> Option<i16> {
        self.by_id.get(&id).map(|producer| producer.epoch)
    }

    pub(super) fn describe(&self) -> impl Iterator<Item = DescribedProducer> {
        self.by_id.iter().map(|(&id, producer)| {
            let described =
                DescribedProducer::default().producer_id(id).producer_epoch(i32::from(producer.epoch));
            let Some(last) = producer.recent.back() else { return described };
            described
                .last_sequence(last.sequence.wrapping_add(last.records - 1) & i32::MAX)
                .last_timestamp(last.timestamp)
        })
    }

    pub(super) fn record(&mut self, stamp: ProducerStamp, records: i32, base_offset: i64, timestamp: i64) {
        let producer = self.at_epoch(stamp);
        if producer.recent.len() == REMEMBERED_BATCHES {
            producer.recent.pop_front();
        }
        producer.recent.push_back(Appended {
            sequence: stamp.base_sequence,
            records,
            base_offset,
            timestamp,
        });
    }

    /// Follows a marker. One that keeps the epoch lets the sequence run on.
    pub(super) fn raise_epoch(&mut self, stamp: ProducerStamp) {
        self.at_epoch(stamp);
    }

    fn at_epoch(&mut self, stamp: ProducerStamp) -> &mut Producer {
        if stamp.transactional {
            self.attempts.remove(&stamp.id);
        }
        if self.by_id.len() == MAX_PRODUCERS && !self.by_id.contains_key(&stamp.id) {
            self.by_id.pop_first();
        }
        let producer =
            self.by_id.entry(stamp.id).or_insert(Producer { epoch: stamp.epoch, recent: VecDeque::new() });
        if stamp.epoch > producer.epoch {
            producer.epoch = stamp.epoch;
            producer.recent.clear();
        }
        producer
    }
}
