use std::collections::BTreeMap;
use std::time::Instant;

use super::batch::{BatchId, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartitionId {
    /// The topic's slot.
    pub(crate) topic: usize,
    pub(crate) index: usize,
}

/// Every batch that has not finished, oldest first. So timeouts and flushes need look only at the front.
#[derive(Default)]
pub(super) struct Ledger {
    serial: u64,
    pub(super) placed: BTreeMap<BatchId, PartitionId>,
    /// Those that wait for metadata, with their topic's slot.
    pub(super) waiting: BTreeMap<BatchId, usize>,
}

impl Ledger {
    pub(super) fn new_id(&mut self, created: Instant) -> BatchId {
        self.inherited_id(Origin { ordinal: self.serial + 1, created })
    }

    /// For a batch that takes records over from another.
    pub(super) fn inherited_id(&mut self, origin: Origin) -> BatchId {
        self.serial += 1;
        BatchId { origin, serial: self.serial }
    }

    /// An ordinal that covers every record sent so far.
    pub(super) fn mark(&self) -> u64 {
        self.serial
    }

    pub(super) fn has_finished_through(&self, mark: u64) -> bool {
        let oldest = [self.placed.keys().next(), self.waiting.keys().next()];
        oldest.into_iter().flatten().all(|id| id.origin.ordinal > mark)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.placed.is_empty() && self.waiting.is_empty()
    }
}
