//! Which stretches of one log belong to open transactions, and which to aborted ones.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::protocol::messages::AbortedTransaction;
use crate::record::Marker;

/// It has an entry for each open transaction, and for each abort marker that is still in the log.
#[derive(Default)]
pub(super) struct TransactionIndex {
    /// Each producer's first offset.
    open: BTreeMap<i64, i64>,
    first_offsets: BTreeSet<i64>,
    /// In the order of their markers.
    aborted: VecDeque<Aborted>,
}

struct Aborted {
    producer_id: i64,
    first_offset: i64,
    marker_offset: i64,
    /// No transaction that ends later begins before this, so a search can stop here.
    stable_offset: i64,
}

impl TransactionIndex {
    pub(super) fn is_open(&self, producer_id: i64) -> bool {
        self.open.contains_key(&producer_id)
    }

    pub(super) fn start_of(&self, producer_id: i64) -> Option<i64> {
        self.open.get(&producer_id).copied()
    }

    pub(super) fn first_open_offset(&self) -> Option<i64> {
        self.first_offsets.first().copied()
    }

    pub(super) fn on_records(&mut self, producer_id: i64, offset: i64) {
        self.first_offsets.insert(*self.open.entry(producer_id).or_insert(offset));
    }

    pub(super) fn on_marker(&mut self, producer_id: i64, marker: Marker, marker_offset: i64) {
        let Some(first_offset) = self.open.remove(&producer_id) else { return };
        self.first_offsets.remove(&first_offset);
        if marker == Marker::Abort {
            let stable_offset = self.first_open_offset().unwrap_or(marker_offset + 1);
            self.aborted.push_back(Aborted { producer_id, first_offset, marker_offset, stable_offset });
        }
    }

    pub(super) fn forget_before(&mut self, offset: i64) {
        self.aborted.drain(..self.first_ending_from(offset));
    }

    /// Those that overlap the offsets from `start` to before `end`.
    pub(super) fn aborted_between(&self, start: i64, end: i64) -> Vec<AbortedTransaction> {
        let mut found = Vec::new();
        for aborted in self.aborted.range(self.first_ending_from(start)..) {
            if aborted.first_offset < end {
                let entry = AbortedTransaction::default().producer_id(aborted.producer_id);
                found.push(entry.first_offset(aborted.first_offset));
            }
            if aborted.stable_offset >= end {
                break;
            }
        }
        found
    }

    fn first_ending_from(&self, offset: i64) -> usize {
        self.aborted.partition_point(|aborted| aborted.marker_offset < offset)
    }
}
