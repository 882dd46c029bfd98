use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::protocol::messages::AbortedTransaction;
use crate::record::Batch;

/// Tells which batches of one response belong to aborted transactions. It must see them in order.
#[derive(Default)]
pub(crate) struct Aborted {
    /// Each transaction's first offset and producer, the next to begin at the end.
    ahead: Vec<(i64, i64)>,
    /// The producers whose aborted transactions have begun and not ended.
    producers: BTreeSet<i64>,
}

impl Aborted {
    pub(crate) fn new(transactions: Vec<AbortedTransaction>) -> Self {
        let mut ahead =
            Vec::from_iter(transactions.iter().map(|aborted| (aborted.first_offset, aborted.producer_id)));
        ahead.sort_unstable_by_key(|&entry| Reverse(entry));
        Self { ahead, producers: BTreeSet::new() }
    }

    pub(crate) fn covers(&mut self, batch: &Batch<'_>) -> bool {
        while let Some((_, producer)) =
            self.ahead.pop_if(|&mut (first_offset, _)| first_offset < batch.next_offset())
        {
            self.producers.insert(producer);
        }
        !self.producers.is_empty()
            && batch.producer().is_some_and(|stamp| stamp.transactional && self.producers.contains(&stamp.id))
    }

    pub(crate) fn on_abort_marker(&mut self, batch: &Batch<'_>) {
        self.producers.remove(&batch.producer().map_or(-1, |stamp| stamp.id));
    }
}
