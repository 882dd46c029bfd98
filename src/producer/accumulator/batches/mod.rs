//! [`RecordAccumulator`]: puts each record in a batch, and keeps the batches until they have finished.

mod appending;
mod draining;
mod forwarded;
mod waiting;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::batch::Batch;
use super::buffer_pool::BufferPool;
use super::ledger::{Ledger, PartitionId};
use super::stage::Stage;
use super::store::BatchStore;
use super::topics::Topics;
use crate::common::after;
use crate::io::Clock;
use crate::producer::Topic;
use crate::producer::settings::Settings;

/// It tells the other parts nothing directly. What has happened waits in its queues, for the `Producer` to pass on.
pub(crate) struct RecordAccumulator {
    settings: Settings,
    topics: Topics,
    store: BatchStore,
    stage: Stage,
    /// Batches up to this ordinal do not linger.
    hurried_through: u64,
    /// For the `Sender`: partitions whose batches or leader have changed.
    changed: VecDeque<PartitionId>,
    /// For the `DeliveryReports`: batches that are stored or have failed, each partition's in order.
    finished: VecDeque<(Topic, Batch)>,
    /// For the `Placer`: topics whose waiting records can now be given partitions.
    placeable: BTreeSet<usize>,
    /// How many waiting batches `send` is to place. New records queue behind those, so without its help a sender that is
    /// faster than the polls would keep the queue from ever ending.
    owed_placings: usize,
    /// For the `MetadataFollower`: topics whose metadata is to be asked for.
    wanted: BTreeSet<usize>,
    clock: Arc<dyn Clock>,
    /// The last reading of the clock.
    now: Instant,
}

impl RecordAccumulator {
    pub(crate) fn new(settings: Settings, clock: Arc<dyn Clock>) -> Self {
        Self {
            topics: Topics::default(),
            store: BatchStore::new(&settings),
            stage: Stage::new(settings.max_request_size, settings.linger),
            hurried_through: 0,
            changed: VecDeque::new(),
            finished: VecDeque::new(),
            placeable: BTreeSet::new(),
            owed_placings: 0,
            wanted: BTreeSet::new(),
            now: clock.now(),
            clock,
            settings,
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    #[inline(always)]
    pub(crate) fn topics(&self) -> &Topics {
        &self.topics
    }

    pub(crate) fn pool(&mut self) -> &mut BufferPool {
        &mut self.store.pool
    }

    pub(crate) fn buffer_used(&self) -> usize {
        self.store.pool.used()
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.store.ledger
    }

    /// Whether every batch has finished.
    pub(crate) fn is_empty(&self) -> bool {
        self.store.ledger.is_empty()
    }

    /// Whether the oldest batch that has a partition is full or has lingered enough, so that it waits only for a broker.
    pub(crate) fn is_oldest_due(&self) -> bool {
        self.store.ledger.placed.first_key_value().is_some_and(|(batch, &id)| {
            !self.batch(id, 0).is_open() || after(batch.origin.created, self.settings.linger) <= self.now
        })
    }

    /// Whether every record that `mark` covers has finished.
    pub(crate) fn has_finished_through(&self, mark: u64) -> bool {
        self.store.ledger.has_finished_through(mark)
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    /// Comes before and after each round of I/O.
    pub(crate) fn on_poll(&mut self, now: Instant) {
        self.unstage();
        self.now = now;
        self.stage.on_poll(now);
        self.store.pool.sweep(now);
    }

    /// When a poll has work that no other part knows of.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let can_place = !self.placeable.is_empty() && self.may_place();
        if can_place || !self.wanted.is_empty() { Some(self.now) } else { self.stage.deadline() }
    }

    #[inline(always)]
    pub(crate) fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(crate) fn pop_changed(&mut self) -> Option<PartitionId> {
        self.changed.pop_front()
    }

    pub(crate) fn pop_finished(&mut self) -> Option<(Topic, Batch)> {
        let finished = self.finished.pop_front();
        if finished.is_some() && self.finished.is_empty() {
            self.finished.shrink_to(64);
        }
        finished
    }

    /// Has the `Sender` look at a partition again.
    pub(crate) fn touch(&mut self, id: PartitionId) {
        self.changed.push_back(id);
    }

    /// The partitions that have batches.
    pub(crate) fn busy_partitions(&self) -> BTreeSet<PartitionId> {
        self.store.ledger.placed.values().copied().collect()
    }
}
