//! Topics, and the records that wait for their metadata.

use super::RecordAccumulator;
use crate::common::Uuid;
use crate::producer::FailureCause;
use crate::producer::accumulator::batch::Batch;

impl RecordAccumulator {
    pub(crate) fn want_metadata(&mut self, slot: usize) {
        self.wanted.insert(slot);
    }

    pub(crate) fn pop_wanted(&mut self) -> Option<usize> {
        self.wanted.pop_first()
    }

    /// The topics that have records waiting for metadata.
    pub(crate) fn waiting_topics(&self) -> impl Iterator<Item = usize> {
        self.store.ledger.waiting.values().copied()
    }

    /// Takes up what the metadata says of a topic, its leaders aside. `refusal` is an error that will not pass.
    pub(crate) fn update_topic(
        &mut self,
        slot: usize,
        id: Uuid,
        partition_count: usize,
        refusal: Option<&FailureCause>,
    ) {
        self.topics.set_partition_count(slot, partition_count);
        let topic = &mut self.topics[slot];
        topic.id = id;
        // The limit that a split has shown may have been raised since.
        if !topic.has_records() {
            topic.batch_size = self.settings.batch_size;
        }
        for partition in &mut topic.partitions {
            partition.on_metadata_update();
            if let Some(cause) = refusal {
                partition.fail_unsent(cause, |_| true);
            }
        }
        match refusal {
            Some(cause) => self.fail_waiting(slot, cause, |_| true),
            None => self.review_waiting(slot),
        }
        if !self.topics[slot].waiting.is_empty() && !self.placeable.contains(&slot) {
            self.wanted.insert(slot);
        }
    }

    /// The cluster was replaced, or the topic was created again.
    pub(crate) fn on_new_log(&mut self, slot: usize, may_keep_numbers: bool) {
        for partition in &mut self.topics[slot].partitions {
            partition.on_new_log(may_keep_numbers);
        }
    }

    pub(crate) fn forget_topic(&mut self, slot: usize) {
        debug_assert!(self.topics[slot].is_unused());
        self.topics.remove(slot);
        self.wanted.remove(&slot);
        self.placeable.remove(&slot);
    }

    /// Records take more room once they are spread over partitions, so placing stops when it has passed the budget.
    /// If only unread events hold that, nothing would ever free it for an application that waits for a flush.
    pub(super) fn may_place(&self) -> bool {
        self.store.pool.has_room(0) || self.store.ledger.placed.is_empty()
    }

    #[inline(always)]
    pub(crate) fn is_behind_with_placing(&self) -> bool {
        self.owed_placings > 0
    }

    /// Takes out the next waiting batch whose records can be given partitions, with its topic's slot.
    /// Its charge is the caller's to release.
    pub(crate) fn take_placeable(&mut self) -> Option<(usize, Batch)> {
        self.owed_placings = self.owed_placings.saturating_sub(1);
        loop {
            let slot = *self.placeable.first()?;
            let topic = &self.topics[slot];
            let found = topic.waiting.find_from(0, |batch| topic.can_place(batch));
            if let Some(batch) =
                found.filter(|_| self.may_place()).and_then(|at| self.topics[slot].waiting.remove(at))
            {
                self.store.on_waiting_taken(&batch);
                return Some((slot, batch));
            }
            // A partitioner has chosen a negative partition for these, or has panicked.
            let cause = FailureCause::NoSuchPartition { partition: -1, count: self.topics[slot].count };
            self.fail_waiting(slot, &cause, |batch| batch.partition.is_some_and(|partition| partition < 0));
            if self.placeable.contains(&slot) {
                // The rest waits for room, which the batches that linger would free.
                self.hurry();
                return None;
            }
        }
    }

    /// Fails those of a topic's waiting batches that `picks` takes. Under `halt_on_failure` the later ones follow.
    pub(in crate::producer::accumulator) fn fail_waiting(
        &mut self,
        slot: usize,
        cause: &FailureCause,
        picks: impl Fn(&Batch) -> bool,
    ) {
        let topic = &mut self.topics[slot];
        let mut kept = 0;
        while let Some(found) = topic.waiting.find_from(kept, |batch| topic.is_halted || picks(batch))
            && let Some(mut batch) = topic.waiting.remove(found)
        {
            kept = found;
            batch.fail(if picks(&batch) { cause.clone() } else { FailureCause::Halted });
            topic.is_halted = self.settings.halt_on_failure;
            self.store.on_waiting_taken(&batch);
            self.finished.push_back((topic.handle.clone(), batch));
        }
        self.review_waiting(slot);
    }

    pub(crate) fn fail_all_waiting(&mut self, cause: &FailureCause) {
        while let Some((_, &slot)) = self.store.ledger.waiting.first_key_value() {
            self.fail_waiting(slot, cause, |_| true);
        }
    }

    /// For whenever a topic's partitions or waiting batches have changed.
    pub(super) fn review_waiting(&mut self, slot: usize) {
        let topic = &mut self.topics[slot];
        let is_placeable = topic.waiting.iter().any(|batch| topic.can_place(batch));
        topic.is_open = topic.count > 0 && !is_placeable && !topic.is_halted;
        if is_placeable {
            self.placeable.insert(slot);
        } else if self.placeable.remove(&slot) && !topic.waiting.is_empty() {
            // The rest name partitions that the metadata lacks.
            self.wanted.insert(slot);
        }
    }
}
