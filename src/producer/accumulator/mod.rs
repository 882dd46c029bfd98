//! [`RecordAccumulator`]: every record from its `send` to its ending. It does no I/O.
//!
//! `append` takes records in, `placement` follows the metadata, `drain` gives batches out, and `endings` deals
//! with answers and timeouts.

mod append;
mod balancing;
mod drain;
mod endings;
mod enlistment;
mod packing;
mod placement;
mod split;
mod staging;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use slab::Slab;

pub(super) use self::append::Home;
pub(super) use self::endings::why_unknown;
use self::enlistment::Enlistment;
pub(super) use self::packing::PACKED_PER_POLL;
pub(super) use self::placement::Finding;
use self::staging::Stage;
use super::buffer_pool::BufferPool;
use super::ledger::Ledger;
use super::metrics::Recorder;
use super::outbox::Ending;
use super::partition::{Partition, PartitionId};
use super::partitioner::Chooser;
use super::producer_id::ProducerId;
use super::record::Naming;
use super::routes::Routes;
use super::settings::Settings;
use super::topic::TopicState;
use super::{SendError, TopicRef};
use crate::client::NetworkClient;
use crate::common::{earliest, is_legal_topic_name};
use crate::network::host::Clock;
use crate::record::Compressor;

pub(super) struct RecordAccumulator {
    pub(super) settings: Settings,
    pub(super) topics: Slab<TopicState>,
    slots: BTreeMap<Box<str>, usize>,
    pub(super) chooser: Chooser,
    pub(super) pool: BufferPool,
    /// The charge of the batches that wait for metadata.
    waiting_bytes: usize,
    /// What open batches have taken on a guess.
    guessed_bytes: usize,
    /// Over all topics.
    partition_count: usize,
    stage: Stage,
    pub(super) ledger: Ledger,
    pub(super) routes: Routes,
    /// Partitions to look at again, mostly when a backoff ends.
    timers: BTreeSet<(Instant, PartitionId)>,
    /// Batches up to this ordinal do not linger.
    hurry_through: u64,
    /// Topics whose metadata is to be asked for.
    pub(super) wanted: BTreeSet<usize>,
    /// Topics whose waiting records can now be given partitions.
    placeable: BTreeSet<usize>,
    pub(super) ids: ProducerId,
    /// How many replacements of the cluster have been dealt with.
    replacements: u64,
    pub(super) enlistment: Enlistment,
    compressor: Compressor,
    pub(super) endings: VecDeque<Ending>,
    /// That of a partitioner inside `poll`, until every record has been dealt with.
    pub(super) panic: Option<Box<dyn Any + Send>>,
    pub(super) recorder: Recorder,
    pub(super) rng: Rng,
    clock: Arc<dyn Clock>,
    /// The last reading of the clock.
    pub(super) now: Instant,
}

impl RecordAccumulator {
    pub(super) fn new(settings: Settings, compressor: Compressor, client: &mut NetworkClient) -> Self {
        Self {
            settings,
            topics: Slab::new(),
            slots: BTreeMap::new(),
            chooser: Chooser { built_in: settings.partitioning, custom: None },
            pool: BufferPool::new(settings.buffer_memory, settings.batch_size),
            waiting_bytes: 0,
            guessed_bytes: 0,
            partition_count: 0,
            stage: Stage::default(),
            ledger: Ledger::default(),
            routes: Routes::default(),
            timers: BTreeSet::new(),
            hurry_through: 0,
            wanted: BTreeSet::new(),
            placeable: BTreeSet::new(),
            ids: ProducerId::default(),
            replacements: 0,
            enlistment: Enlistment::default(),
            compressor,
            endings: VecDeque::new(),
            panic: None,
            recorder: Recorder::default(),
            rng: client.fork_rng(),
            clock: Arc::clone(client.clock()),
            now: client.polled_at(),
        }
    }

    /// The topic's slot, which is made if it is new. Copying `topic` would stall on the stores that just made it.
    #[inline(always)]
    pub(super) fn slot_for(&mut self, topic: &TopicRef<'_>) -> Result<usize, SendError> {
        match topic.0 {
            Naming::Handle(handle)
                if self.topics.get(handle.slot()).is_some_and(|own| own.handle.is(handle)) =>
            {
                Ok(handle.slot())
            }
            _ => self.slot_named(topic.name()),
        }
    }

    fn slot_named(&mut self, name: &str) -> Result<usize, SendError> {
        if let Some(slot) = self.find(name) {
            return Ok(slot);
        } else if !is_legal_topic_name(name) {
            return Err(SendError::InvalidTopic(name.chars().take(300).collect()));
        }
        let (slot, rotation) = (self.topics.vacant_key(), self.rng.u32(..) as usize);
        self.topics.insert(TopicState::new(name, slot, self.settings.batch_size, rotation));
        self.slots.insert(name.into(), slot);
        Ok(slot)
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.slots.get(name).copied()
    }

    /// Ends the linger of every record sent so far, and gives a mark that covers them.
    pub(super) fn hurry(&mut self) -> u64 {
        self.unstage();
        self.hurry_through = self.ledger.mark();
        for route in self.routes.by_key.values_mut() {
            route.due_at = route.due_at.map(|due| due.min(self.now));
        }
        self.hurry_through
    }

    pub(super) fn resume(&mut self, slot: usize, partition: Option<i32>) {
        let topic = &mut self.topics[slot];
        for (state, index) in topic.partitions.iter_mut().zip(0..) {
            state.is_halted &= partition.is_some_and(|only| only != index);
        }
        topic.is_halted &= partition.is_some();
        self.review_waiting(slot);
    }

    /// The work that follows a poll's I/O and its responses.
    pub(super) fn advance(&mut self, client: &NetworkClient) {
        self.place_waiting(client.metadata().cluster());
        self.expire(client);
        self.pool.sweep(self.now);
        while let Some(&(at, id)) = self.timers.first()
            && at <= self.now
        {
            self.timers.pop_first();
            self.settle(id);
        }
    }

    pub(super) fn deadline(&self, client: &NetworkClient) -> Option<Instant> {
        let can_place = !self.placeable.is_empty() && self.may_place();
        if can_place || !self.wanted.is_empty() || !self.stage.is_empty() {
            return Some(self.now);
        }
        earliest([
            self.routes.deadline(client),
            self.timers.first().map(|&(at, _)| at),
            self.next_expiry(),
            self.ids.deadline(!self.ledger.is_empty()),
        ])
    }

    fn partition_ids(&self, slot: usize) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.topics[slot].partitions.len()).map(move |index| PartitionId { topic: slot, index })
    }

    fn all_slots(&self) -> Vec<usize> {
        self.topics.iter().map(|(slot, _)| slot).collect()
    }
}

/// `None` if the topic has been forgotten since the id was noted.
fn partition_in(topics: &mut Slab<TopicState>, id: PartitionId) -> Option<&mut Partition> {
    topics.get_mut(id.topic)?.partitions.get_mut(id.index)
}
