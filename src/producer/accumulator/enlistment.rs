//! What the accumulator and a transaction need to know of each other.

use std::collections::BTreeSet;

use super::RecordAccumulator;
use crate::producer::partition::PartitionId;
use crate::producer::{FailureCause, TransactionState};
use crate::protocol::VersionRange;

#[derive(Default)]
pub(in crate::producer) struct Enlistment {
    pub(in crate::producer) transactional_id: Option<String>,
    /// The state that keeps records from being accepted.
    pub(in crate::producer) refusal: Option<TransactionState>,
    /// Under the first protocol, the only partitions that batches may go to.
    pub(in crate::producer) added: Option<BTreeSet<PartitionId>>,
    /// Those whose batches wait to be added.
    pub(in crate::producer) wanted: BTreeSet<PartitionId>,
    /// The first failure that the transaction has yet to hear of, or a fatal one.
    pub(in crate::producer) failure: Option<FailureCause>,
    /// A numbered batch has failed, so the sequences cannot go on in this epoch.
    pub(in crate::producer) has_gap: bool,
    pub(in crate::producer) has_sent: bool,
}

impl Enlistment {
    /// Forgets the transaction that has ended.
    pub(in crate::producer) fn restart(&mut self, is_v2: bool) {
        let (transactional_id, added) = (self.transactional_id.take(), (!is_v2).then(BTreeSet::new));
        *self = Self { transactional_id, added, ..Self::default() };
    }

    /// From version 12 on, a Produce tells the broker that the producer follows KIP-890.
    pub(in crate::producer) fn produce_versions(&self) -> VersionRange {
        match (&self.transactional_id, &self.added) {
            (None, _) => VersionRange::ALL,
            (_, None) => VersionRange::of(12..),
            (_, Some(_)) => VersionRange::of(..12),
        }
    }

    pub(in crate::producer) fn holds_back(&self, id: PartitionId) -> bool {
        self.added.as_ref().is_some_and(|added| !added.contains(&id))
    }

    pub(in crate::producer) fn on_failure(&mut self, cause: &FailureCause) {
        if self.failure.is_none() || cause.is_fatal_to_transactions() {
            self.failure = Some(cause.clone());
        }
    }
}

impl RecordAccumulator {
    /// The others go on until they end, so that none is left on its way when the transaction does.
    pub(in crate::producer) fn fail_never_sent(&mut self, cause: &FailureCause) {
        self.unstage();
        self.fail_all_waiting(cause);
        for id in BTreeSet::from_iter(self.ledger.placed.values().copied()) {
            let batches = self.topics[id.topic].partitions[id.index].batches.iter_mut();
            batches
                .filter(|batch| batch.is_unsent() && batch.stamp.is_none())
                .for_each(|batch| batch.fail(cause.clone()));
            self.settle(id);
        }
        self.enlistment.wanted.clear();
    }

    pub(in crate::producer) fn on_added(&mut self, partitions: impl Iterator<Item = PartitionId>) {
        for id in partitions {
            self.enlistment.wanted.remove(&id);
            self.enlistment.added.iter_mut().for_each(|added| _ = added.insert(id));
            self.schedule(id);
        }
    }
}
