use std::collections::BTreeMap;

use super::leader_calls::{EndOfEpoch, LeaderCalls, OffsetAt, Question, Reply};
use super::origins::Origins;
use crate::client::{FoundOffset, IsolationLevel, Network, OffsetQuery};
use crate::common::{Retry, TopicPartition};
use crate::consumer::assignment::{Assignment, Generation, PartitionState, Position, Reset};
use crate::consumer::{ConsumerConfig, Event, OffsetReset};
use crate::fetch::FetchPosition;
use crate::group::{ConsumerError, Events, Notice, OperationError};
use crate::protocol::ErrorCode;

/// The end of a log that is learnt this long after the group began may lie past records that the group should read.
const LATE_MS: i64 = 1000;

/// Applies `offset_reset`, and makes the ListOffsets and OffsetForLeaderEpoch requests that positions need.
pub(crate) struct Positions {
    policy: OffsetReset,
    has_group: bool,
    isolation_level: IsolationLevel,
    resets: LeaderCalls<OffsetAt>,
    validations: LeaderCalls<EndOfEpoch>,
}

impl Positions {
    pub(crate) fn new(config: &ConsumerConfig) -> Self {
        Self {
            policy: config.offset_reset,
            has_group: config.common.group_id.is_some(),
            isolation_level: config.effective_isolation_level(),
            resets: LeaderCalls::default(),
            validations: LeaderCalls::default(),
        }
    }

    pub(crate) fn isolation_level(&self) -> IsolationLevel {
        self.isolation_level
    }

    pub(crate) fn set_isolation_level(&mut self, level: IsolationLevel) {
        self.isolation_level = level;
    }

    /// Applies the leaders' responses. With `can_commit`, the consumer can have a start stored when it needs to.
    pub(crate) fn collect(
        &mut self,
        can_commit: bool,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        for reply in self.resets.collect(assignment.stalls(), network) {
            let Reply { partition, question, retry, result } = reply;
            if assignment.current(&partition, question.generation).is_none() {
                continue;
            }
            match result.and_then(|found| on_offset_found(&partition, found, can_commit, assignment, network))
            {
                Ok(Some(notice)) => events.notice(notice),
                Ok(None) => {}
                Err(error) => {
                    let reply = Reply { partition, question, retry, result: Err(error) };
                    ask_again(&mut self.resets, reply, assignment, network, events);
                }
            }
        }
        for reply in self.validations.collect(assignment.stalls(), network) {
            let state = assignment.current(&reply.partition, reply.question.generation);
            let Some(next) = state.and_then(|state| state.position().next()) else { continue };
            match reply.result {
                Ok(end) => self.on_end_of_epoch(reply.partition, next, end, assignment, events),
                Err(error) if error.is_unsupported() => {
                    assignment.update(&reply.partition, |state| state.restart(Position::fetching(next)));
                }
                Err(_) => ask_again(&mut self.validations, reply, assignment, network, events),
            }
        }
    }

    /// Asks for what each unplaced partition needs. It returns those that need their committed offsets.
    pub(crate) fn send(
        &mut self,
        origins: &mut Origins,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) -> BTreeMap<TopicPartition, Generation> {
        let mut need_committed = BTreeMap::new();
        // One reading for all, so that partitions which start together are treated alike.
        let mut wall_ms = None;
        while let Some(partition) = assignment.pop_unplaced() {
            let (partitions, stalls) = assignment.with_stalls();
            let Some(state) = partitions.get(&partition).filter(|state| state.needs_position()) else {
                continue;
            };
            // The application may be about to seek, so it is told that there is no offset only once it resumes.
            let lacks_offset = match state.position() {
                Position::New => !self.has_group,
                position => matches!(position, Position::Unset { .. }),
            };
            if state.is_paused() && lacks_offset && self.policy == OffsetReset::None {
                continue;
            }
            if !state.is_paused() {
                stalls.on_wait(&partition, network.now());
            }
            let now_ms = *wall_ms.get_or_insert_with(|| network.wall_ms());
            let generation = state.generation();
            if self.policy == OffsetReset::Latest
                && matches!(state.position(), Position::New | Position::Unset { .. })
            {
                origins.on_first_lookup(now_ms as u64);
                // The next metadata update queues it again.
                if !origins.knows(partition.topic()) {
                    continue;
                }
            }
            match *state.position() {
                Position::New if self.has_group => {
                    assignment.update(&partition, PartitionState::await_committed);
                    need_committed.insert(partition, generation);
                }
                Position::New => self.apply_policy(partition, false, now_ms, origins, assignment, events),
                Position::Unset { must_commit } => {
                    self.apply_policy(partition, must_commit, now_ms, origins, assignment, events);
                }
                Position::Resetting { reset, .. } => {
                    let question = OffsetAt {
                        timestamp: reset.timestamp(),
                        isolation_level: self.isolation_level,
                        generation,
                    };
                    self.resets.ask(partition, question, Retry::default());
                }
                Position::Validating(next) => {
                    let source = state.source();
                    // A leader with no epoch is too old to be asked.
                    match next.epoch.filter(|_| source.leader.is_none() || source.leader_epoch.is_some()) {
                        Some(epoch) => self.validations.ask(
                            partition,
                            EndOfEpoch { epoch, generation },
                            Retry::default(),
                        ),
                        None => {
                            _ = assignment.update(&partition, |state| state.restart(Position::fetching(next)))
                        }
                    }
                }
                Position::AwaitingCommitted | Position::Fetching(_) | Position::Stopped(_) => {}
            }
        }
        self.resets.retain(|partition, asked| assignment.current(partition, asked.generation).is_some());
        self.validations.retain(|partition, asked| assignment.current(partition, asked.generation).is_some());
        self.resets.send(network);
        self.validations.send(network);
        need_committed
    }

    fn apply_policy(
        &self,
        partition: TopicPartition,
        must_commit: bool,
        now_ms: i64,
        origins: &mut Origins,
        assignment: &mut Assignment,
        events: &mut Events<Event>,
    ) {
        let reset = match self.policy {
            OffsetReset::Earliest => Reset::to(OffsetQuery::Beginning),
            OffsetReset::Latest => {
                // This start holds only for the topic as it is known now, so any other id must count as a new topic.
                assignment.update(&partition, PartitionState::confirm_topic_id);
                origins.start_of(&partition, self.has_group, now_ms as u64)
            }
            OffsetReset::ByDuration(age) => {
                Reset::to(OffsetQuery::Time(now_ms - age.as_millis().try_into().unwrap_or(i64::MAX)))
            }
            OffsetReset::None => {
                assignment.update(&partition, PartitionState::stop);
                return events.error(ConsumerError::NoOffset(partition));
            }
        };
        // Under `Earliest`, a restart would find the same start.
        let must_commit = must_commit || self.policy != OffsetReset::Earliest;
        assignment.update(&partition, |state| state.restart(Position::Resetting { reset, must_commit }));
    }

    /// The leader has answered OFFSET_OUT_OF_RANGE to a fetch from `offset`.
    pub(crate) fn on_out_of_range(
        &self,
        partition: TopicPartition,
        offset: i64,
        origins: &Origins,
        assignment: &mut Assignment,
        events: &mut Events<Event>,
    ) {
        assignment.update(&partition, |state| {
            let mark = state.stored().mark();
            let is_from_predecessor =
                mark.is_some_and(|mark| origins.is_from_predecessor(partition.topic(), mark));
            let partition = partition.clone();
            match self.policy {
                OffsetReset::None => {
                    state.stop();
                    events.error(ConsumerError::OutOfRange { partition, offset });
                }
                OffsetReset::Latest if !is_from_predecessor => {
                    state.restart(Position::Resetting {
                        reset: Reset::StartIfAfter(offset),
                        must_commit: true,
                    });
                }
                _ => {
                    state.stored_mut().forget_explicit();
                    state.restart(Position::Unset { must_commit: false });
                    events.notice(Notice::OutOfRange { partition, offset });
                }
            }
        });
    }

    /// `end` is the latest leader epoch that is not after that of `next`, and the offset at which it ended.
    fn on_end_of_epoch(
        &self,
        partition: TopicPartition,
        next: FetchPosition,
        end: Option<(i32, i64)>,
        assignment: &mut Assignment,
        events: &mut Events<Event>,
    ) {
        let offset = next.offset;
        assignment.update(&partition.clone(), |state| match end {
            // The epoch is foreign to this log, which shows no truncation. A fetch will tell whether the log has the offset.
            None => state.resume_at(FetchPosition { offset, epoch: None }),
            Some((_, end)) if end >= offset => state.restart(Position::fetching(next)),
            Some((_, end)) if self.policy == OffsetReset::None => {
                state.stop();
                events.error(ConsumerError::Truncated { partition, offset, diverges_at: Some(end) });
            }
            Some((epoch, end)) => {
                let divergence = FetchPosition { offset: end, epoch: Some(epoch) };
                state.stored_mut().forget_explicit();
                state.move_to(divergence);
                // The leader has just vouched for this position, so it needs no validation.
                state.restart(Position::fetching(divergence));
                events.notice(Notice::Truncated { partition, offset, diverges_at: Some(end) });
            }
        });
    }
}

/// Takes the next step of a reset, with the offset that ListOffsets has found.
fn on_offset_found(
    partition: &TopicPartition,
    found: Option<FoundOffset>,
    can_commit: bool,
    assignment: &mut Assignment,
    network: &mut Network,
) -> Result<Option<Notice>, OperationError> {
    let &Position::Resetting { reset, must_commit } = assignment.get(partition)?.position() else {
        return Ok(None);
    };
    let go_on_with = |reset: Reset, assignment: &mut Assignment| {
        assignment.update(partition, |state| state.restart(Position::Resetting { reset, must_commit }));
        Ok(None)
    };
    let mut notice = None;
    let offset = match (reset, found.map(|found| found.offset)) {
        (Reset::To(timestamp @ 0..), None) => return go_on_with(Reset::EndFor(timestamp), assignment),
        (Reset::EndFor(timestamp), Some(end)) => {
            return go_on_with(Reset::Again { timestamp, end }, assignment);
        }
        (Reset::EndAsOf(began_ms), Some(end)) if network.wall_ms() - began_ms > LATE_MS => {
            return go_on_with(Reset::Again { timestamp: began_ms + 1, end }, assignment);
        }
        (Reset::StartIfAfter(offset), Some(start)) if start <= offset => {
            return go_on_with(Reset::EndIfBefore(offset), assignment);
        }
        // The log has the offset after all, so the position stays.
        (Reset::EndIfBefore(offset), Some(end)) if end >= offset => {
            assignment.update(partition, |state| {
                state.resume_at(FetchPosition { offset, epoch: None });
                state.set_retry(network.backed_off(Retry::default()));
            });
            return Ok(None);
        }
        (Reset::StartIfAfter(offset) | Reset::EndIfBefore(offset), Some(nearest)) => {
            assignment.update(partition, |state| state.stored_mut().forget_explicit());
            notice = Some(Notice::OutOfRange { partition: partition.clone(), offset });
            nearest
        }
        (_, Some(offset)) | (Reset::Again { end: offset, .. }, None) => offset,
        (_, None) => {
            return Err(OperationError::broker(ErrorCode::OFFSET_NOT_AVAILABLE, Some(partition), None));
        }
    };
    assignment.update(partition, |state| {
        state.move_to(FetchPosition { offset, epoch: None });
        if must_commit && can_commit {
            state.stored_mut().require_start();
        }
    });
    assignment.check_leader_epoch(
        partition,
        found.and_then(|found| found.leader_epoch),
        network.metadata_mut(),
    );
    Ok(notice)
}

/// For an error that lasts: it is reported once, and the question is put again after a backoff.
fn ask_again<Q: Question>(
    calls: &mut LeaderCalls<Q>,
    reply: Reply<Q>,
    assignment: &mut Assignment,
    network: &mut Network,
    events: &mut Events<Event>,
) {
    if let Some(error) = reply.result.err().and_then(|cause| assignment.on_refusal(&reply.partition, cause)) {
        events.error(error);
    }
    calls.ask(reply.partition, reply.question, network.backed_off(reply.retry));
}
