//! Gives each partition a position, and checks it against each new leader's log.

use std::time::Duration;

use super::assignment::{Binding, Phase, Reset};
use super::context::{Context, Retry};
use super::leader_calls::{EndOfEpoch, LeaderCalls, OffsetAt};
use super::offsets::Position;
use super::topics::raise_epoch;
use super::{
    ConsumerError, FoundOffset, Notice, Offset, OffsetQuery, OffsetReset, OperationError, TopicPartition,
};
use crate::common::StartMark;
use crate::protocol::ErrorCode;

/// The end of a log that is learnt this long after the group began may lie past records that the group should read.
const LATE_MS: i64 = 1000;

#[derive(Default)]
pub(super) struct Positions {
    resets: LeaderCalls<OffsetAt>,
    validations: LeaderCalls<EndOfEpoch>,
}

impl Positions {
    /// Gives the partitions whose committed offsets are now wanted, each with its generation.
    pub(super) fn advance(&mut self, cx: &mut Context) -> Vec<(TopicPartition, u64)> {
        for (partition, question, answer) in self.resets.collect(cx) {
            match answer {
                _ if cx.assignment.current(&partition, question.generation).is_none() => {}
                Ok(found) => self.on_reset(partition, question, found, cx),
                Err(error) => self.resets.ask(partition.clone(), question, on_refusal(&partition, error, cx)),
            }
        }
        for (partition, question, answer) in self.validations.collect(cx) {
            match answer {
                _ if cx.assignment.current(&partition, question.generation).is_none() => {}
                Ok(end) => on_end_of_epoch(partition, end, cx),
                Err(error) if error.is_unsupported() => cx.assignment.restart(&partition, Phase::Fetching),
                Err(error) => {
                    self.validations.ask(partition.clone(), question, on_refusal(&partition, error, cx))
                }
            }
        }

        let mut new = Vec::new();
        while std::mem::take(&mut cx.assignment.needs_positions) {
            // One reading for all, so that partitions which start together are treated alike.
            let now_ms = cx.wall_ms();
            for partition in cx.assignment.list() {
                new.extend(self.start(partition, now_ms, cx));
            }
        }
        self.resets
            .retain(|partition, question| cx.assignment.current(partition, question.generation).is_some());
        self.validations
            .retain(|partition, question| cx.assignment.current(partition, question.generation).is_some());
        self.resets.send(cx);
        self.validations.send(cx);
        new
    }

    /// Asks for what the partition's phase needs, or gives the partition back if that is its committed offset.
    fn start(
        &mut self,
        partition: TopicPartition,
        now_ms: i64,
        cx: &mut Context,
    ) -> Option<(TopicPartition, u64)> {
        let state = cx
            .assignment
            .partitions
            .get_mut(&partition)
            .filter(|state| state.is_announced && !state.is_being_revoked)?;
        if !state.is_paused && !matches!(state.phase, Phase::Fetching | Phase::Stopped) {
            cx.stalls.on_wait(&partition, cx.now);
        }
        let needs_origin = cx.config.offset_reset == OffsetReset::Latest
            && matches!(state.phase, Phase::New | Phase::Lacking);
        if needs_origin {
            cx.origins.on_first_lookup(now_ms as u64);
        }
        let must_wait =
            needs_origin && !cx.origins.knows(partition.topic()) || state.binding == Binding::Superseded;
        if must_wait || std::mem::replace(&mut state.is_asked, true) {
            return None;
        }
        let (generation, may_have_epochs) =
            (state.generation, state.leader.is_none() || state.leader_epoch.is_some());
        match (state.phase, state.position.and_then(|position| position.epoch)) {
            (Phase::New, _) if cx.config.group_id.is_some() => return Some((partition, generation)),
            (Phase::New | Phase::Lacking, _) => apply_policy(partition, now_ms, cx),
            (Phase::Resetting(reset), _) => {
                let timestamp = match reset {
                    Reset::To(timestamp) | Reset::Again { timestamp, .. } => timestamp,
                    Reset::EndFor(_) | Reset::EndAsOf(_) | Reset::EndIfBefore(_) => {
                        OffsetQuery::End.timestamp()
                    }
                    Reset::StartIfAfter(_) => OffsetQuery::Beginning.timestamp(),
                };
                self.resets.ask(partition, OffsetAt { timestamp, generation }, Retry::default());
            }
            (Phase::Validating, Some(epoch)) if may_have_epochs => {
                self.validations.ask(partition, EndOfEpoch { epoch, generation }, Retry::default());
            }
            (Phase::Validating, _) => cx.assignment.restart(&partition, Phase::Fetching),
            (Phase::Fetching | Phase::Stopped, _) => {}
        }
        None
    }

    fn on_reset(
        &mut self,
        partition: TopicPartition,
        question: OffsetAt,
        found: Option<FoundOffset>,
        cx: &mut Context,
    ) {
        let Ok(Phase::Resetting(reset)) = cx.assignment.get(&partition).map(|state| state.phase) else {
            return;
        };
        let offset = match (reset, found.map(|found| found.offset)) {
            (Reset::To(timestamp @ 0..), None) => {
                return cx.assignment.restart(&partition, Phase::Resetting(Reset::EndFor(timestamp)));
            }
            (Reset::EndFor(timestamp), Some(end)) => {
                return cx.assignment.restart(&partition, Phase::Resetting(Reset::Again { timestamp, end }));
            }
            (Reset::EndAsOf(began_ms), Some(end)) if cx.wall_ms() - began_ms > LATE_MS => {
                return cx
                    .assignment
                    .restart(&partition, Phase::Resetting(Reset::Again { timestamp: began_ms + 1, end }));
            }
            (Reset::StartIfAfter(offset), Some(start)) if start <= offset => {
                return cx.assignment.restart(&partition, Phase::Resetting(Reset::EndIfBefore(offset)));
            }
            (Reset::EndIfBefore(offset), Some(end)) if end >= offset => {
                return resume_in_range(&partition, offset, cx);
            }
            (Reset::StartIfAfter(offset) | Reset::EndIfBefore(offset), Some(nearest)) => {
                forget_explicit(&partition, cx);
                cx.notice(Notice::OutOfRange { partition: partition.clone(), offset });
                nearest
            }
            (_, Some(offset)) | (Reset::Again { end: offset, .. }, None) => offset,
            (_, None) => {
                let error = OperationError::broker(ErrorCode::OFFSET_NOT_AVAILABLE, Some(&partition), None);
                return self.resets.ask(partition.clone(), question, on_refusal(&partition, error, cx));
            }
        };
        let must_store =
            cx.stores_offsets() && cx.assignment.get(&partition).is_ok_and(|it| it.must_store_reset);
        cx.assignment.move_to(&partition, Position { offset, epoch: None });
        if let Some(state) = cx.assignment.partitions.get_mut(&partition).filter(|_| must_store) {
            state.stored.require_start();
            cx.commit_within(Duration::ZERO);
        }
        raise_epoch(&partition, found.and_then(|found| found.leader_epoch), cx);
        cx.on_progress();
    }
}

fn forget_explicit(partition: &TopicPartition, cx: &mut Context) {
    if let Some(state) = cx.assignment.partitions.get_mut(partition) {
        state.stored.forget_explicit();
    }
}

/// The partition was started as an old one, and another member has shown since that it is new.
pub(super) fn on_misjudged(partition: &TopicPartition, cx: &mut Context) {
    let state = cx.assignment.partitions.get_mut(partition);
    let Some(state) = state.filter(|state| !state.was_sought && !state.is_being_revoked) else { return };
    state.stored.forget_explicit();
    state.must_store_reset = true;
    cx.assignment.restart(partition, Phase::Resetting(Reset::to(OffsetQuery::Beginning)));
    cx.notice(Notice::StartCorrected(partition.clone()));
}

/// The log has the offset after all, so the position stays.
fn resume_in_range(partition: &TopicPartition, offset: i64, cx: &mut Context) {
    cx.assignment.resume_at(partition, Position { offset, epoch: None });
    let retry = cx.backed_off(Retry::default());
    if let Some(state) = cx.assignment.partitions.get_mut(partition) {
        state.retry = retry;
    }
}

pub(super) fn on_committed(
    partition: &TopicPartition,
    offset: &Offset,
    mark: Option<StartMark>,
    cx: &mut Context,
) {
    let position = Position::from(offset);
    cx.assignment.move_to(partition, position);
    cx.assignment.on_stored(partition, offset, mark);
    raise_epoch(partition, position.epoch, cx);
    match mark {
        Some(mark) => cx.origins.adopt(partition.topic(), &mark),
        // Another client made this commit. Until there is a mark, a partition that is added could not be told from an old one.
        None if cx.config.offset_reset == OffsetReset::Latest => cx.commit_within(Duration::ZERO),
        None => {}
    }
}

pub(super) fn on_nothing_committed(partition: &TopicPartition, cx: &mut Context) {
    match cx.assignment.get(partition).ok().and_then(|state| state.first_read) {
        Some(first) => cx.assignment.move_to(partition, first),
        None => cx.assignment.restart(partition, Phase::Lacking),
    }
}

pub(super) fn on_out_of_range(partition: TopicPartition, offset: i64, cx: &mut Context) {
    let Some(state) = cx.assignment.partitions.get_mut(&partition) else { return };
    let is_from_predecessor =
        state.stored.mark().is_some_and(|it| cx.origins.is_from_predecessor(partition.topic(), it));
    match cx.config.offset_reset {
        OffsetReset::None => {
            stop(&partition, cx);
            cx.report(ConsumerError::OutOfRange { partition, offset });
        }
        OffsetReset::Latest if !is_from_predecessor => {
            state.must_store_reset = true;
            cx.assignment.restart(&partition, Phase::Resetting(Reset::StartIfAfter(offset)));
        }
        _ => {
            state.stored.forget_explicit();
            cx.assignment.restart(&partition, Phase::Lacking);
            cx.notice(Notice::OutOfRange { partition, offset });
        }
    }
}

/// The partition waits for a seek. The error that says so stands in for any report of a stall.
pub(super) fn stop(partition: &TopicPartition, cx: &mut Context) {
    cx.assignment.restart(partition, Phase::Stopped);
    cx.stalls.on_idle(partition);
}

/// Reports an error that lasts, once, and gives the partition's next retry.
pub(super) fn on_refusal(partition: &TopicPartition, cause: OperationError, cx: &mut Context) -> Retry {
    let Some(state) = cx.assignment.partitions.get_mut(partition) else { return Retry::default() };
    let (code, retry) = (cause.code().unwrap_or_default(), state.retry);
    cx.stalls.explain(partition, &cause);
    if state.reported_error.replace(code) != Some(code) {
        cx.report(ConsumerError::Topic { topic: partition.topic().to_owned(), cause });
    }
    let retry = cx.backed_off(retry);
    cx.assignment.partitions.get_mut(partition).into_iter().for_each(|state| state.retry = retry);
    retry
}

fn apply_policy(partition: TopicPartition, now_ms: i64, cx: &mut Context) {
    let Some(state) = cx.assignment.partitions.get_mut(&partition) else { return };
    let reset = match cx.config.offset_reset {
        OffsetReset::Earliest => Reset::to(OffsetQuery::Beginning),
        OffsetReset::Latest => {
            // This start holds only for the topic as it is known now, so any other id must count as a new topic.
            state.binding.confirm();
            cx.origins.start_of(&partition, cx.config.group_id.is_some(), now_ms as u64)
        }
        OffsetReset::ByDuration(age) => {
            Reset::to(OffsetQuery::Time(now_ms - age.as_millis().try_into().unwrap_or(i64::MAX)))
        }
        OffsetReset::None => {
            stop(&partition, cx);
            return cx.report(ConsumerError::NoOffset(partition));
        }
    };
    // Under `Earliest`, a restart would find the same start.
    state.must_store_reset |= cx.config.offset_reset != OffsetReset::Earliest;
    cx.assignment.restart(&partition, Phase::Resetting(reset));
}

fn on_end_of_epoch(partition: TopicPartition, end: Option<(i32, i64)>, cx: &mut Context) {
    let Ok(Some(Position { offset, .. })) = cx.assignment.get(&partition).map(|state| state.position) else {
        return;
    };
    let Some((epoch, end)) = end else {
        // The epoch is foreign to this log, which shows no truncation. A fetch will tell whether the log has the offset.
        log::debug!("the leader of {partition} does not know the epoch of offset {offset}");
        return cx.assignment.resume_at(&partition, Position { offset, epoch: None });
    };
    if end >= offset {
        return cx.assignment.restart(&partition, Phase::Fetching);
    } else if cx.config.offset_reset == OffsetReset::None {
        stop(&partition, cx);
        return cx.report(ConsumerError::Truncated { partition, offset, diverges_at: Some(end) });
    }
    forget_explicit(&partition, cx);
    cx.assignment.move_to(&partition, Position { offset: end, epoch: Some(epoch) });
    cx.assignment.restart(&partition, Phase::Fetching);
    cx.on_progress();
    cx.notice(Notice::Truncated { partition, offset, diverges_at: Some(end) });
}
