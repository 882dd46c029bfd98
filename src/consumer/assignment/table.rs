use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::partition::{Fetchable, Generation, Ownership, PartitionState};
use super::position::Position;
use super::progress::Progress;
use crate::client::Metadata;
use crate::common::{Offset, TopicPartition};
use crate::fetch::{FetchPosition, Signal};
use crate::group::{ConsumerError, OperationError, Stalls, UsageError};
use crate::io::Clock;

pub(crate) struct Assignment {
    partitions: BTreeMap<TopicPartition, PartitionState>,
    /// How often a partition has been added or removed.
    version: u64,
    queues: Queues,
    stalls: Stalls,
    /// Raised when records are dropped without `done`, if there is a group to commit for.
    signal: Option<Arc<Signal>>,
    clock: Arc<dyn Clock>,
    reports_ends: bool,
    /// The partitions came from `assign`, and not from a group.
    is_manual: bool,
    /// A partition has gone while it was ahead of the last offsets for a transaction.
    has_forfeited: bool,
}

#[derive(Default)]
struct Queues {
    /// For `Positions`: those that need a request to get or to validate their position.
    unplaced: BTreeSet<TopicPartition>,
    /// For the `Fetcher`: those whose `Fetchable` has changed, or that have gone.
    refetch: BTreeSet<TopicPartition>,
    /// For `next_event`: those that may have something to return, in turn. `is_ready` holds the same ones.
    ready: VecDeque<TopicPartition>,
    is_ready: BTreeSet<TopicPartition>,
    /// For commits: those whose done offset may differ from what the group has stored.
    uncommitted: BTreeSet<TopicPartition>,
    commit_need: CommitNeed,
    paused: BTreeSet<TopicPartition>,
    /// Those among them that hold fetched bytes.
    paused_with_buffer: BTreeSet<TopicPartition>,
    #[cfg(all(unix, feature = "runtime"))]
    withheld: Vec<TopicPartition>,
    /// Those whose latest records the application has sought past, and may drop before it asks for more.
    excused: BTreeMap<TopicPartition, Arc<Progress>>,
}

/// How soon the positions that have moved should be committed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CommitNeed {
    #[default]
    None,
    Eventually,
    /// Records are held back until a partition's start is stored.
    AtOnce,
}

/// What `update` compares.
struct Summary {
    generation: Generation,
    needs_position: bool,
    next: Option<FetchPosition>,
    fetchable: Option<Fetchable>,
    has_output: bool,
    is_paused: bool,
    is_paused_with_buffer: bool,
    stored_changes: u64,
}

impl Summary {
    fn of(state: &PartitionState, reports_ends: bool) -> Self {
        let fetchable = state.fetchable();
        let has_records = fetchable.is_some_and(|fetchable| fetchable.buffered_responses > 0);
        Self {
            generation: state.generation(),
            needs_position: state.needs_position(),
            next: state.position().next(),
            has_output: has_records || reports_ends && fetchable.is_some() && state.has_unreported_end(),
            fetchable,
            is_paused: state.is_paused(),
            is_paused_with_buffer: state.is_paused()
                && state.buffer().is_some_and(|buffer| !buffer.is_empty()),
            stored_changes: state.stored().changes(),
        }
    }
}

impl Assignment {
    pub(crate) fn new(signal: Option<Arc<Signal>>, clock: Arc<dyn Clock>, reports_ends: bool) -> Self {
        Self {
            partitions: BTreeMap::new(),
            version: 0,
            queues: Queues::default(),
            stalls: Stalls::default(),
            signal,
            clock,
            reports_ends,
            is_manual: false,
            has_forfeited: false,
        }
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn partitions(&self) -> &BTreeMap<TopicPartition, PartitionState> {
        &self.partitions
    }

    pub(crate) fn list(&self) -> Vec<TopicPartition> {
        self.partitions.keys().cloned().collect()
    }

    pub(crate) fn of_topic(&self, name: &Arc<str>) -> impl Iterator<Item = &TopicPartition> + use<'_> {
        let range = TopicPartition::sharing(name, 0)..=TopicPartition::sharing(name, i32::MAX);
        self.partitions.range(range).map(|(partition, _)| partition)
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Result<&PartitionState, UsageError> {
        self.partitions.get(partition).ok_or_else(|| UsageError::NotAssigned(partition.clone()))
    }

    /// The partition, if the response to a request that was made in `generation` still counts.
    pub(crate) fn current(
        &self,
        partition: &TopicPartition,
        generation: Generation,
    ) -> Option<&PartitionState> {
        self.partitions.get(partition).filter(|state| state.generation() == generation)
    }

    pub(crate) fn stalls(&mut self) -> &mut Stalls {
        &mut self.stalls
    }

    pub(crate) fn waits(&self) -> &Stalls {
        &self.stalls
    }

    /// The stalls, beside the partitions that may explain them.
    pub(crate) fn with_stalls(&mut self) -> (&BTreeMap<TopicPartition, PartitionState>, &mut Stalls) {
        (&self.partitions, &mut self.stalls)
    }

    /// Whether it has partitions that a group gave it.
    pub(crate) fn is_from_group(&self) -> bool {
        !self.is_manual && !self.partitions.is_empty()
    }

    /// A partition that it has already keeps its state. One from a group is not read until it has been announced.
    pub(crate) fn add(&mut self, partition: TopicPartition, is_manual: bool) {
        self.is_manual = is_manual;
        let ownership = if is_manual { Ownership::Owned } else { Ownership::Unannounced };
        if !self.partitions.contains_key(&partition) {
            self.version += 1;
            self.queues.unplaced.insert(partition.clone());
            let progress = Progress::new(self.signal.clone(), Arc::clone(&self.clock));
            let state = PartitionState::new(self.version, ownership, progress);
            self.partitions.insert(partition, state);
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&TopicPartition) -> bool) {
        let Queues { refetch, uncommitted, paused, paused_with_buffer, .. } = &mut self.queues;
        for (partition, gone) in self.partitions.extract_if(.., |partition, _| !keep(partition)) {
            self.version += 1;
            self.has_forfeited |= gone.is_ahead_of_snapshot();
            uncommitted.remove(&partition);
            paused.remove(&partition);
            paused_with_buffer.remove(&partition);
            refetch.insert(partition);
        }
        self.queues.ready.retain(&keep);
        self.queues.is_ready.retain(&keep);
        self.stalls.retain(keep);
    }

    /// Changes one partition, if it is assigned, and queues it for each part that the change concerns.
    pub(crate) fn update<T>(
        &mut self,
        partition: &TopicPartition,
        change: impl FnOnce(&mut PartitionState) -> T,
    ) -> Option<T> {
        let state = self.partitions.get_mut(partition)?;
        let before = Summary::of(state, self.reports_ends);
        let result = change(state);
        let after = Summary::of(state, self.reports_ends);
        self.queues.on_change(partition, state, &before, &after);
        // The error that stops a partition stands in for any report of a stall.
        if after.is_paused != before.is_paused || matches!(state.position(), Position::Stopped(_)) {
            self.stalls.on_idle(partition);
        }
        Some(result)
    }

    pub(crate) fn update_all(&mut self, mut change: impl FnMut(&mut PartitionState)) {
        for partition in self.list() {
            self.update(&partition, &mut change);
        }
    }

    /// The application has read the event that added these partitions, so they can be read from the next poll on.
    pub(crate) fn announce(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.update(partition, |state| state.set_announced(true));
        }
    }

    /// Takes back an announcement, until `announce_withheld`.
    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn withhold(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.update(partition, |state| state.set_announced(false));
        }
        self.queues.withheld = partitions.to_vec();
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn announce_withheld(&mut self) {
        let withheld = std::mem::take(&mut self.queues.withheld);
        self.announce(&withheld);
    }

    /// Takes up what the metadata says of one partition, and returns whether its topic was created again.
    pub(crate) fn follow(
        &mut self,
        partition: &TopicPartition,
        metadata: &mut Metadata,
        is_fresh: bool,
    ) -> bool {
        let followed = self.update(partition, |state| state.follow(partition, metadata.cluster(), is_fresh));
        let followed = followed.unwrap_or_default();
        self.check_leader_epoch(partition, followed.epoch_to_check, metadata);
        // It may have been waiting for its topic to be seen.
        if self
            .get(partition)
            .is_ok_and(|state| matches!(state.position(), Position::New | Position::Unset { .. }))
        {
            self.queues.unplaced.insert(partition.clone());
        }
        followed.is_recreated
    }

    /// A leader epoch that the metadata has yet to reach shows that the partition's leader is out of date.
    pub(crate) fn check_leader_epoch(
        &mut self,
        partition: &TopicPartition,
        epoch: Option<i32>,
        metadata: &mut Metadata,
    ) {
        if epoch
            .is_some_and(|epoch| metadata.raise_leader_epoch(partition.topic(), partition.partition, epoch))
        {
            self.follow(partition, metadata, false);
        }
    }

    /// For an error that retrying will not mend unaided. Returns what to tell the application, the first time.
    pub(crate) fn on_refusal(
        &mut self,
        partition: &TopicPartition,
        cause: OperationError,
    ) -> Option<ConsumerError> {
        self.stalls.explain(partition, &cause);
        let is_news = self.update(partition, |state| state.on_refusal(cause.code().unwrap_or_default()))?;
        is_news.then(|| ConsumerError::Topic { topic: partition.topic().to_owned(), cause })
    }

    pub(crate) fn has_unplaced(&self) -> bool {
        !self.queues.unplaced.is_empty()
    }

    pub(crate) fn pop_unplaced(&mut self) -> Option<TopicPartition> {
        self.queues.unplaced.pop_first()
    }

    pub(crate) fn has_refetch(&self) -> bool {
        !self.queues.refetch.is_empty()
    }

    pub(crate) fn pop_refetch(&mut self) -> Option<TopicPartition> {
        self.queues.refetch.pop_first()
    }

    pub(crate) fn paused(&self) -> &BTreeSet<TopicPartition> {
        &self.queues.paused
    }

    pub(crate) fn paused_with_buffer(&self) -> &BTreeSet<TopicPartition> {
        &self.queues.paused_with_buffer
    }

    /// The partitions that may have something for the application. It is the turn of the first.
    pub(crate) fn ready(&self) -> &VecDeque<TopicPartition> {
        &self.queues.ready
    }

    /// The first of the ready partitions goes to the back.
    pub(crate) fn pass_turn(&mut self) {
        self.queues.ready.rotate_left(1);
    }

    /// The first of the ready partitions has nothing more.
    pub(crate) fn end_turn(&mut self) {
        if let Some(partition) = self.queues.ready.pop_front() {
            self.queues.is_ready.remove(&partition);
        }
    }

    /// The partition's position, once, if that is the end of its log and the application wants to be told.
    pub(crate) fn take_unreported_end(&mut self, partition: &TopicPartition) -> Option<i64> {
        if self.reports_ends { self.update(partition, PartitionState::take_unreported_end)? } else { None }
    }

    /// The application has asked for another event, so it has dealt with the records that it had in hand.
    pub(crate) fn end_excuses(&mut self) {
        while let Some((_, progress)) = self.queues.excused.pop_first() {
            progress.end_excuse();
        }
    }

    /// The first offset of each partition that has newly had records dropped without `done`.
    pub(crate) fn take_unfinished(&mut self) -> Vec<(TopicPartition, i64)> {
        if !self.signal.as_ref().is_some_and(|signal| signal.take()) {
            return Vec::new();
        }
        // A partition with unfinished records is never taken for committed.
        let states =
            self.queues.uncommitted.iter().filter_map(|partition| self.partitions.get_key_value(partition));
        states
            .filter_map(|(partition, state)| Some((partition.clone(), state.progress().take_unreported()?)))
            .collect()
    }

    pub(crate) fn commit_need(&self) -> CommitNeed {
        self.queues.commit_need
    }

    pub(crate) fn take_commit_need(&mut self) -> CommitNeed {
        std::mem::take(&mut self.queues.commit_need)
    }

    /// The done offset of every partition that has one.
    pub(crate) fn committable(&self) -> Vec<(TopicPartition, Offset)> {
        self.partitions
            .iter()
            .filter_map(|(partition, state)| Some((partition.clone(), state.committable()?)))
            .collect()
    }

    /// The done offsets that the group may not have. Unless `is_settled`, a commit on its way may change what it has.
    pub(crate) fn uncommitted(&mut self, is_settled: bool) -> Vec<(TopicPartition, Offset)> {
        let mut offsets = Vec::new();
        self.queues.uncommitted.retain(|partition| {
            let Some(state) = self.partitions.get(partition) else { return false };
            // Asked first, since another thread may finish records at any moment.
            let is_unfinished = state.progress().first_unfinished().is_some();
            let Some(offset) = state.committable() else { return true };
            let is_news = !is_settled || !state.stored().has(&offset);
            if is_news {
                offsets.push((partition.clone(), offset));
            }
            is_news || is_unfinished
        });
        offsets
    }

    /// Whether some partition's records are waiting for its start to be stored.
    pub(crate) fn lacks_any_start(&self) -> bool {
        let mut states =
            self.queues.uncommitted.iter().filter_map(|partition| self.partitions.get(partition));
        states.any(|state| state.stored().lacks_start() && state.committable().is_some())
    }

    /// Whether a partition has gone, or is going, whose records no offsets for a transaction have covered.
    pub(crate) fn has_forfeited(&self) -> bool {
        let is_leaving = |state: &PartitionState| state.is_released() && state.is_ahead_of_snapshot();
        self.has_forfeited || self.partitions.values().any(is_leaving)
    }

    pub(crate) fn rewind(&mut self) {
        self.has_forfeited = false;
        self.update_all(PartitionState::rewind);
    }
}

impl Queues {
    fn on_change(
        &mut self,
        partition: &TopicPartition,
        state: &PartitionState,
        before: &Summary,
        after: &Summary,
    ) {
        let has_restarted = after.generation != before.generation;
        if has_restarted {
            log::debug!("partition {partition} is now {}", state.position());
            if state.progress().is_excusing() {
                self.excused.insert(partition.clone(), Arc::clone(state.progress()));
            }
        }
        if after.needs_position && (has_restarted || !before.needs_position) {
            self.unplaced.insert(partition.clone());
        }
        if after.fetchable != before.fetchable {
            self.refetch.insert(partition.clone());
        }
        if after.has_output && !before.has_output && self.is_ready.insert(partition.clone()) {
            self.ready.push_back(partition.clone());
        }
        if after.is_paused && !before.is_paused {
            self.paused.insert(partition.clone());
        } else if before.is_paused && !after.is_paused {
            self.paused.remove(partition);
            if after.needs_position && matches!(state.position(), Position::New | Position::Unset { .. }) {
                self.unplaced.insert(partition.clone());
            }
        }
        if after.is_paused_with_buffer && !before.is_paused_with_buffer {
            self.paused_with_buffer.insert(partition.clone());
        } else if before.is_paused_with_buffer && !after.is_paused_with_buffer {
            self.paused_with_buffer.remove(partition);
        }

        let has_moved = after.next != before.next;
        if (has_moved || after.stored_changes != before.stored_changes)
            && !self.uncommitted.contains(partition)
        {
            self.uncommitted.insert(partition.clone());
        }
        let stored = state.stored();
        let need = match after.next.filter(|_| has_moved) {
            Some(_) if stored.lacks_start() => CommitNeed::AtOnce,
            Some(next) if stored.offset().is_none_or(|stored| stored.offset != next.offset) => {
                CommitNeed::Eventually
            }
            _ => CommitNeed::None,
        };
        self.commit_need = self.commit_need.max(need);
    }
}
