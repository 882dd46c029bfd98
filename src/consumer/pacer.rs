//! Paces the application, so that it comes back in time for heartbeats, commits and rebalances.
//!
//! A round is the application's work on all the records that it is given between two polls. Limiting rounds, and not
//! only events, also covers a loop that collects its events first and handles them afterwards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assignment::Assignment;
use super::{ConsumerConfig, Records, TopicPartition};
use crate::client::MAX_BETWEEN_POLLS;
use crate::common::{after, set_of};
use crate::fetch::{Deadlines, Pace};

const TARGET: Duration = Duration::from_secs(1);
/// After a slow round, group work may hold records back for as long as the round took, and at most this long.
const MAX_HOLD: Duration = Duration::from_secs(5);

pub(super) struct Pacer {
    /// `None` without a group, since nothing then depends on when the application comes back.
    pace: Option<Pace>,
    /// Each topic has a pace of its own too, or a quick one would let the events of a slow one grow.
    topic_paces: BTreeMap<Arc<str>, Pace>,
    first_allowance: usize,
    deadlines: Deadlines,
    max_poll_records: usize,
    round: Option<Round>,
    hold_until: Option<Instant>,
    /// The last event of a round that overran. If that cost the member its partitions, these records come again,
    /// perhaps after quick ones that have let events grow. They must not overrun twice.
    suspect: Option<Span>,
}

type Span = (TopicPartition, Range<i64>);

struct Round {
    started: Instant,
    records: usize,
    records_by_topic: BTreeMap<Arc<str>, usize>,
    /// Some topic has given all the records that it may.
    has_full_topic: bool,
    last_event: Span,
    phase: Phase,
}

#[derive(Clone, Copy)]
enum Phase {
    Working,
    /// A poll has come before `next_event` was called again, as on a handle.
    WorkingAmidPolls,
    /// `next_event` gave `None` at this time, and the next poll was due by `poll_by`.
    Drained {
        at: Instant,
        poll_by: Option<Instant>,
    },
    /// `next_event` gave `None` to ask for a poll at once, so all time until that poll is work.
    CutShort,
}

impl Pacer {
    pub(super) fn new(config: &ConsumerConfig) -> Self {
        let limit = config.assumed_session_timeout().min(config.common.max_poll_interval);
        Self {
            pace: config.common.group_id.is_some().then(|| Pace::starting_at(config.common.first_allowance)),
            topic_paces: BTreeMap::new(),
            first_allowance: config.common.first_allowance,
            deadlines: Deadlines { target: TARGET.min(limit / 10), limit },
            max_poll_records: config.common.max_poll_records,
            round: None,
            hold_until: None,
            suspect: None,
        }
    }

    /// For a consumer whose heartbeats go on while the application works.
    #[cfg(all(unix, feature = "runtime"))]
    pub(super) fn set_limit(&mut self, limit: Duration) {
        self.deadlines.limit = limit;
    }

    /// Whether the application has had all the records that it may before the next poll.
    pub(super) fn is_round_full(&self) -> bool {
        self.room() == 0 || self.round.as_ref().is_some_and(|round| round.has_full_topic)
    }

    fn room(&self) -> usize {
        let given = self.round.as_ref().map_or(0, |round| round.records);
        self.pace.as_ref().map_or(usize::MAX, |pace| pace.allowance().saturating_sub(given))
    }

    fn room_for(&self, topic: &str) -> usize {
        if self.pace.is_none() {
            return usize::MAX;
        }
        let given = self.round.as_ref().and_then(|round| round.records_by_topic.get(topic));
        let allowance = self.topic_paces.get(topic).map_or(self.first_allowance, Pace::allowance);
        allowance.saturating_sub(given.copied().unwrap_or(0))
    }

    /// Whether the last round was so slow that polls are few and far between.
    pub(super) fn is_slow(&self) -> bool {
        self.hold_until.is_some()
    }

    /// The most records for an event that starts at `offset`.
    pub(super) fn event_size(&self, partition: &TopicPartition, offset: i64) -> usize {
        let size = self.room().min(self.room_for(partition.topic())).min(self.max_poll_records);
        match &self.suspect {
            Some((suspect, offsets)) if offset < offsets.end && suspect == partition => {
                let before = usize::try_from(offsets.start - offset).unwrap_or(0);
                size.min(before.max(1))
            }
            _ => size,
        }
    }

    /// Until when group work may hold records back, if the last round was slow.
    pub(super) fn hold_until(&self, now: Instant) -> Option<Instant> {
        self.hold_until.filter(|&until| now < until && self.round.is_none())
    }

    /// The application has come back for an event.
    pub(super) fn on_return(&mut self, now: Instant) {
        if matches!(self.round, Some(Round { phase: Phase::WorkingAmidPolls, .. })) {
            self.end_round(now);
        }
    }

    pub(super) fn on_records(&mut self, records: &Records, now: Instant) {
        if self.pace.is_none() {
            return;
        }
        let fills_topic = records.record_count() >= self.room_for(records.partition().topic());
        let offsets = records.first_offset()..records.last_offset() + 1;
        let round = self.round.get_or_insert_with(|| Round {
            started: now,
            records: 0,
            records_by_topic: BTreeMap::new(),
            has_full_topic: false,
            last_event: (records.partition().clone(), 0..0),
            phase: Phase::Working,
        });
        if round.last_event.0 != *records.partition() {
            round.last_event.0 = records.partition().clone();
        }
        round.last_event.1 = offsets;
        round.records += records.record_count();
        *round.records_by_topic.entry(Arc::clone(&records.partition().topic)).or_default() +=
            records.record_count();
        round.has_full_topic |= fills_topic;
        round.phase = Phase::Working;
    }

    pub(super) fn on_drained(&mut self, now: Instant, poll_by: Option<Instant>) {
        if let Some(round) = self.round.as_mut().filter(|round| matches!(round.phase, Phase::Working)) {
            round.phase = Phase::Drained { at: now, poll_by };
        }
    }

    pub(super) fn on_cut_short(&mut self) {
        if let Some(round) = &mut self.round {
            round.phase = Phase::CutShort;
        }
    }

    /// For a poll that began at `entered`, and spent `duration` on its I/O and its wait.
    pub(super) fn on_poll(&mut self, entered: Instant, duration: Duration, assignment: &Assignment) {
        if self.topic_paces.len() > 2 * assignment.partitions().len() && !assignment.partitions().is_empty() {
            let assigned = set_of(assignment.partitions().keys().map(TopicPartition::topic));
            self.topic_paces.retain(|topic, _| assigned.contains(&**topic));
        }
        let Some(round) = &mut self.round else { return };
        match round.phase {
            Phase::Working | Phase::WorkingAmidPolls => {
                round.phase = Phase::WorkingAmidPolls;
                // A wait is part of the work only for as long as the records are unfinished.
                if !assignment.get(&round.last_event.0).is_ok_and(|state| state.progress().has_open()) {
                    round.started += duration;
                }
            }
            Phase::CutShort => self.end_round(entered),
            // The time since may have been a wait in the caller's own loop. Such a wait would have ended on time.
            Phase::Drained { at, poll_by } => {
                let is_late = poll_by.is_some_and(|by| entered > after(by.max(at), self.deadlines.target));
                self.end_round(if is_late { entered } else { at });
            }
        }
    }

    fn end_round(&mut self, ended: Instant) {
        let was_full = self.room() == 0;
        let (Some(round), Some(pace)) = (self.round.take(), &mut self.pace) else { return };
        let elapsed = ended.saturating_duration_since(round.started);
        let is_overrun = pace.learn(round.records, elapsed, was_full, self.deadlines);
        // Any of the topics may have taken all of the time.
        for (topic, records) in round.records_by_topic {
            let pace =
                self.topic_paces.entry(topic).or_insert_with(|| Pace::starting_at(self.first_allowance));
            pace.learn(records, elapsed, records >= pace.allowance(), self.deadlines);
        }
        let (_, offsets) = &round.last_event;
        if is_overrun && offsets.end - offsets.start > 1 {
            log::debug!("{} records took {elapsed:?}, so events start small again", round.records);
            self.suspect = Some(round.last_event);
        }
        // A quick handler polls often enough for group work to keep up by itself.
        let is_slow = elapsed > (2 * MAX_BETWEEN_POLLS).min(self.deadlines.target / 2);
        self.hold_until = is_slow.then(|| after(ended, elapsed.min(MAX_HOLD)));
    }
}
