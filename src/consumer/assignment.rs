//! The partitions that the consumer has, and where it stands in each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::context::{Retry, Signal};
use super::fetch::Buffer;
use super::offsets::Position;
use super::progress::Progress;
use super::stored::Stored;
use super::{Offset, OffsetQuery, TopicPartition, UsageError};
use crate::common::{NodeId, StartMark, Uuid};
use crate::protocol::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// It starts at the committed offset, if there is one.
    New,
    /// It goes where `offset_reset` says.
    Lacking,
    Resetting(Reset),
    /// The leader is to confirm that its log has what came before the position.
    Validating,
    Fetching,
    /// After an error, until a seek.
    Stopped,
}

/// A position that the leader is to look up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reset {
    /// A timestamp as ListOffsets takes it.
    To(i64),
    /// No record was that recent, so the end is wanted. One may be written before the end is known, though.
    EndFor(i64),
    /// So the time is looked up once more, with that end to fall back on.
    Again { timestamp: i64, end: i64 },
    /// The end, for a group that began to read at this time. If the answer is late, records written since are looked up.
    EndAsOf(i64),
    /// This offset was out of range. If retention has passed it, the oldest record is next.
    StartIfAfter(i64),
    /// Otherwise it should lie beyond the end, and the end is next.
    EndIfBefore(i64),
}

impl Reset {
    pub(super) fn to(query: OffsetQuery) -> Self {
        Self::To(query.timestamp())
    }
}

/// What it means for a partition if the metadata gives its topic another id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Binding {
    /// The topic was created again, and the partition starts anew in it.
    ByName,
    /// No leader has confirmed the id yet, so it may be out of date. The committed offset is looked up again.
    Doubtful,
    /// A KIP-848 group assigns by id, so the partition of the new topic may be another member's.
    ById,
    /// That has happened. The partition is neither read nor committed, and the group is about to take it back.
    Superseded,
}

impl Binding {
    /// A leader has confirmed the id, or something has been done that holds only under it.
    pub(super) fn confirm(&mut self) {
        if *self == Self::Doubtful {
            *self = Self::ByName;
        }
    }
}

pub(super) struct PartitionState {
    pub(super) phase: Phase,
    /// The next offset to hand over.
    pub(super) position: Option<Position>,
    /// Changes whenever answers to earlier requests stop being of use. No two states ever share one.
    pub(super) generation: u64,
    /// A request for what this phase needs is under way.
    pub(super) is_asked: bool,
    /// The caller has been told of the partition, and has had the chance to seek.
    pub(super) is_announced: bool,
    /// The application has chosen its position.
    pub(super) was_sought: bool,
    pub(super) is_paused: bool,
    pub(super) is_being_revoked: bool,
    /// Its last commits are under way. A later one could undo the next owner's.
    pub(super) is_released: bool,

    pub(super) topic_id: Uuid,
    pub(super) binding: Binding,
    pub(super) leader: Option<NodeId>,
    pub(super) leader_epoch: Option<i32>,
    /// The last leader that it has had. It outlasts a spell with none.
    pub(super) last_leader: Option<(NodeId, Option<i32>)>,
    /// The follower to fetch from, and until when.
    pub(super) replica: Option<(NodeId, Instant)>,

    pub(super) buffer: Buffer,
    pub(super) retry: Retry,
    /// When it last had data or an error, as a count of fetches.
    pub(super) last_served: u64,
    pub(super) is_queued: bool,
    /// The end of the log, as the last fetch saw it.
    pub(super) end: Option<i64>,
    /// That fetch was for this generation.
    pub(super) is_end_fresh: bool,
    pub(super) reported_end: Option<i64>,
    pub(super) reported_error: Option<ErrorCode>,

    pub(super) progress: Arc<Progress>,
    pub(super) stored: Stored,
    /// The reset that is under way must be committed before any record is given out.
    pub(super) must_store_reset: bool,
    /// Where it was first read from. A rewind goes there if nothing is committed.
    pub(super) first_read: Option<Position>,
    /// Records were handed over that no offsets for a transaction have covered.
    pub(super) is_ahead_of_snapshot: bool,
}

impl PartitionState {
    pub(super) fn is_readable(&self) -> bool {
        self.phase == Phase::Fetching && !self.is_paused && !self.is_being_revoked
    }

    /// The offset that follows all that has been fetched.
    pub(super) fn fetch_offset(&self) -> Option<i64> {
        self.buffer.end_offset().max(self.position.map(|position| position.offset))
    }

    pub(super) fn lag(&self) -> Option<i64> {
        Some(self.end?.saturating_sub(self.position?.offset).max(0))
    }

    /// The highest offset that no unfinished record lies before.
    fn done(&self) -> Option<Position> {
        let position = self.position.filter(|_| self.binding != Binding::Superseded)?;
        Some(self.progress.first_unfinished().map_or(position, |first| first.min(position)))
    }

    pub(super) fn committable(&self) -> Option<Offset> {
        Some(self.stored.next_commit(self.done()?))
    }
}

pub(super) struct Assignment {
    pub(super) partitions: BTreeMap<TopicPartition, PartitionState>,
    /// Partitions that may have something to hand over, in turn.
    pub(super) ready: VecDeque<TopicPartition>,
    generations: u64,
    #[cfg(all(unix, feature = "runtime"))]
    withheld: Vec<TopicPartition>,
    /// Those whose latest records the application has sought past, and may drop before it asks for more.
    excused: BTreeMap<TopicPartition, Arc<Progress>>,
    /// For an unmarked drop, if there is a group.
    signal: Option<Arc<Signal>>,
    /// Some partition may need a request to get or to check its position.
    pub(super) needs_positions: bool,
    /// Some partition may have become worth fetching.
    pub(super) needs_fetch: bool,
    /// A partition has gone while it was ahead of the last offsets for a transaction.
    pub(super) has_forfeited: bool,
}

impl Assignment {
    pub(super) fn new(signal: Option<Arc<Signal>>) -> Self {
        Self {
            partitions: BTreeMap::new(),
            ready: VecDeque::new(),
            generations: 0,
            #[cfg(all(unix, feature = "runtime"))]
            withheld: Vec::new(),
            excused: BTreeMap::new(),
            signal,
            needs_positions: false,
            needs_fetch: false,
            has_forfeited: false,
        }
    }

    pub(super) fn get(&self, partition: &TopicPartition) -> Result<&PartitionState, UsageError> {
        self.partitions.get(partition).ok_or_else(|| UsageError::NotAssigned(partition.clone()))
    }

    pub(super) fn get_mut(&mut self, partition: &TopicPartition) -> Result<&mut PartitionState, UsageError> {
        self.partitions.get_mut(partition).ok_or_else(|| UsageError::NotAssigned(partition.clone()))
    }

    /// The partition, if an answer that was asked for in `generation` still counts.
    pub(super) fn current(
        &mut self,
        partition: &TopicPartition,
        generation: u64,
    ) -> Option<&mut PartitionState> {
        self.partitions.get_mut(partition).filter(|state| state.generation == generation)
    }

    pub(super) fn list(&self) -> Vec<TopicPartition> {
        self.partitions.keys().cloned().collect()
    }

    pub(super) fn committable(&self) -> Vec<(TopicPartition, Offset)> {
        self.partitions
            .iter()
            .filter(|(_, state)| !state.is_released)
            .filter_map(|(partition, state)| Some((partition.clone(), state.committable()?)))
            .collect()
    }

    pub(super) fn add(&mut self, partition: TopicPartition, is_announced: bool) {
        self.generations += 1;
        self.needs_positions = true;
        let state = PartitionState {
            phase: Phase::New,
            position: None,
            generation: self.generations,
            is_asked: false,
            is_announced,
            was_sought: false,
            is_paused: false,
            is_being_revoked: false,
            is_released: false,
            topic_id: Uuid::ZERO,
            binding: Binding::Doubtful,
            leader: None,
            leader_epoch: None,
            last_leader: None,
            replica: None,
            buffer: Buffer::default(),
            retry: Retry::default(),
            last_served: 0,
            is_queued: false,
            end: None,
            is_end_fresh: false,
            reported_end: None,
            reported_error: None,
            progress: Progress::new(self.signal.clone()),
            stored: Stored::default(),
            must_store_reset: false,
            first_read: None,
            is_ahead_of_snapshot: false,
        };
        self.partitions.entry(partition).or_insert(state);
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&TopicPartition) -> bool) {
        for (_, gone) in self.partitions.extract_if(.., |partition, _| !keep(partition)) {
            self.has_forfeited |= gone.is_ahead_of_snapshot;
        }
        self.ready.retain(keep);
        self.needs_fetch = true;
    }

    pub(super) fn announce(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.partitions.get_mut(partition).into_iter().for_each(|state| state.is_announced = true);
        }
        self.needs_positions = true;
    }

    /// Takes back an announcement, until `announce_withheld`.
    #[cfg(all(unix, feature = "runtime"))]
    pub(super) fn withhold(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.partitions.get_mut(partition).into_iter().for_each(|state| state.is_announced = false);
        }
        self.withheld = partitions.to_vec();
    }

    /// Whether there were any.
    #[cfg(all(unix, feature = "runtime"))]
    pub(super) fn announce_withheld(&mut self) -> bool {
        let withheld = std::mem::take(&mut self.withheld);
        (!withheld.is_empty()).then(|| self.announce(&withheld)).is_some()
    }

    /// Drops what was fetched and what was asked, and goes on in `phase`.
    pub(super) fn restart(&mut self, partition: &TopicPartition, phase: Phase) {
        let Some(state) = self.partitions.get_mut(partition) else { return };
        self.generations += 1;
        (state.phase, state.generation, state.is_asked) = (phase, self.generations, false);
        (state.buffer, state.retry, state.is_end_fresh) = (Buffer::default(), Retry::default(), false);
        if let Phase::Lacking | Phase::Resetting(_) = phase {
            (state.position, state.reported_end) = (None, None);
        }
        self.needs_positions |= !matches!(phase, Phase::Fetching | Phase::Stopped);
        self.needs_fetch = true;
    }

    /// Has the position jump, for a seek, a reset or a truncation.
    pub(super) fn move_to(&mut self, partition: &TopicPartition, position: Position) {
        self.resume_at(partition, position);
        let Some(state) = self.partitions.get_mut(partition) else { return };
        state.stored.on_move();
        if state.progress.on_move(position.offset) {
            self.excused.insert(partition.clone(), Arc::clone(&state.progress));
        }
    }

    /// Goes on from a position that was in doubt.
    pub(super) fn resume_at(&mut self, partition: &TopicPartition, position: Position) {
        self.restart(partition, if position.epoch.is_some() { Phase::Validating } else { Phase::Fetching });
        if let Some(state) = self.partitions.get_mut(partition) {
            state.position = Some(position);
            state.reported_end = None;
            state.must_store_reset = false;
        }
    }

    pub(super) fn end_excuses(&mut self) {
        while let Some((_, progress)) = self.excused.pop_first() {
            progress.end_excuse();
        }
    }

    /// The group's coordinator has this offset for the partition.
    pub(super) fn on_stored(&mut self, partition: &TopicPartition, offset: &Offset, mark: Option<StartMark>) {
        if let Some(state) = self.partitions.get_mut(partition)
            && state.stored.on_stored(offset, mark, state.done())
        {
            self.needs_fetch = true;
        }
    }

    pub(super) fn lacks_any_start(&self) -> bool {
        self.partitions
            .values()
            .any(|state| state.stored.lacks_start() && !state.is_released && state.committable().is_some())
    }

    /// Gives the partition a turn at handing over.
    pub(super) fn enqueue(&mut self, partition: &TopicPartition) {
        if self
            .partitions
            .get_mut(partition)
            .is_some_and(|state| !std::mem::replace(&mut state.is_queued, true))
        {
            self.ready.push_back(partition.clone());
        }
    }
}
