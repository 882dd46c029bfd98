//! One partition: who leads it, and its log with what is known of the producers that wrote it.

use super::log::Log;
use super::producers::Producers;
use super::transaction_index::TransactionIndex;
use crate::common::NodeId;
use crate::protocol::ErrorCode;
use crate::record::{Batch, BatchReader, Batches, Marker};
use crate::testkit::cluster::transactions::Identity;

pub(super) const READ_COMMITTED: i8 = 1;

#[derive(Default)]
pub(in crate::testkit::cluster) struct Partition {
    pub(super) replicas: Vec<NodeId>,
    pub(in crate::testkit::cluster) leader: Option<NodeId>,
    pub(super) epoch: i32,
    pub(in crate::testkit::cluster) log: Log,
    pub(super) producers: Producers,
    pub(super) transactions: TransactionIndex,
}

impl Partition {
    pub(super) fn new(replicas: Vec<NodeId>, leader: Option<NodeId>) -> Self {
        let mut partition = Self { replicas, epoch: -1, ..Self::default() };
        partition.elect(leader);
        partition
    }

    pub(in crate::testkit::cluster) fn elect(&mut self, leader: Option<NodeId>) {
        self.replicas.extend(leader.filter(|leader| !self.replicas.contains(leader)));
        self.leader = leader;
        self.epoch += 1;
        self.log.begin_epoch(self.epoch);
    }

    /// Whether `node` may serve a client that believes in `epoch`, or in none if that is -1.
    pub(in crate::testkit::cluster) fn check_leader(
        &self,
        node: NodeId,
        epoch: i32,
    ) -> Result<&Self, ErrorCode> {
        match epoch {
            _ if !self.replicas.contains(&node) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            0.. if epoch < self.epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            0.. if epoch > self.epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if self.leader != Some(node) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ => Ok(self),
        }
    }

    pub(in crate::testkit::cluster) fn last_stable_offset(&self) -> i64 {
        self.transactions.first_open_offset().map_or(self.log.end, |offset| offset.max(self.log.start))
    }

    /// The offset at which a reader must stop.
    pub(super) fn readable_end(&self, isolation_level: i8) -> i64 {
        if isolation_level == READ_COMMITTED { self.last_stable_offset() } else { self.log.end }
    }

    /// Whether a batch of its log holds records of a transaction that was aborted.
    pub(in crate::testkit::cluster) fn is_aborted(&self, batch: &Batch<'_>) -> bool {
        let Some(stamp) = batch.producer().filter(|stamp| stamp.transactional) else { return false };
        let overlapping = self.transactions.aborted_between(batch.base_offset(), batch.next_offset());
        overlapping.iter().any(|aborted| aborted.producer_id == stamp.id)
    }

    /// Gives the base offset.
    pub(in crate::testkit::cluster) fn append(&mut self, batch: &Batch<'_>) -> i64 {
        note(batch, self.log.end, &mut self.producers, &mut self.transactions);
        self.log.append(batch, self.epoch)
    }

    pub(super) fn append_marker(&mut self, marker: Marker, writer: Identity, timestamp: i64) {
        let bytes = marker.to_batch(writer.id, writer.epoch, 0, timestamp).expect("a marker fits in a batch");
        for batch in Batches::new(&bytes).flatten() {
            self.append(&batch);
        }
    }

    pub(super) fn drop_oldest(&mut self) {
        self.log.drop_oldest();
        self.transactions.forget_before(self.log.start);
    }

    /// Gives the log's new start.
    pub(in crate::testkit::cluster) fn drop_before(&mut self, offset: i64) -> i64 {
        self.log.drop_before(offset);
        self.transactions.forget_before(self.log.start);
        self.log.start
    }

    pub(in crate::testkit::cluster) fn truncate(&mut self, offset: i64) {
        let lost = self.log.truncate(offset);
        (self.producers, self.transactions) = Default::default();
        for batch in self.log.batches() {
            note(&batch, batch.base_offset(), &mut self.producers, &mut self.transactions);
        }
        self.elect(self.leader);
        // A transaction that lost its marker would hold readers back for ever.
        for batch in lost.iter().flat_map(|bytes| Batches::new(bytes).flatten()).filter(Batch::is_control) {
            if batch.producer().is_some_and(|stamp| self.transactions.is_open(stamp.id)) {
                self.append(&batch);
            }
        }
    }
}

/// Takes account of a batch that lies at `offset`.
fn note(batch: &Batch<'_>, offset: i64, producers: &mut Producers, transactions: &mut TransactionIndex) {
    let Some(stamp) = batch.producer() else { return };
    // Sequence numbers count the records that compaction has removed too.
    let records = (batch.next_offset() - batch.base_offset()) as i32;
    if !batch.is_control() {
        producers.record(stamp, records, offset, batch.max_timestamp());
        if stamp.transactional {
            transactions.on_records(stamp.id, offset);
        }
    } else if let Ok(Some(marker)) = BatchReader::new().marker(batch) {
        producers.raise_epoch(stamp);
        transactions.on_marker(stamp.id, marker, offset);
    }
}
