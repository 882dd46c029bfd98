//! What the handles in `runtime` need of a consumer. A driver polls it whenever it likes, also between two events.

use std::collections::BTreeSet;
use std::time::Instant;

use super::assignment::Pauser;
use super::fetcher::Portion;
use super::{Consumer, Event, Revoked, TopicPartition};
use crate::common::Life;

impl Consumer {
    pub(crate) fn next_event_amid_polls(&mut self) -> Option<Event> {
        self.take_amid_polls(self.usual_portion())
    }

    /// An event with at most this many records. With zero, only the other events come.
    pub(crate) fn next_event_of_at_most(&mut self, records: usize) -> Option<Event> {
        self.take_amid_polls(Portion::Records(records))
    }

    /// Assigned partitions wait for the next call, so that there is time to seek.
    fn take_amid_polls(&mut self, portion: Portion) -> Option<Event> {
        self.assignment.announce_withheld();
        self.pacer.set_limit(self.config.common.max_poll_interval);
        let event = self.next_event_of(portion);
        if let Some(Event::Assigned(partitions)) = &event {
            self.assignment.withhold(partitions);
        }
        event
    }

    pub(crate) fn has_queued_event(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.life == Life::Open
    }

    pub(crate) fn now(&self) -> Instant {
        self.network_client().now()
    }

    /// Has a poll come at `at`. It holds until the next poll.
    pub(crate) fn poll_at(&mut self, at: Instant) {
        if self.network.has_passed(at) {
            self.network.skip_next_wait();
        }
    }

    /// Lets the partitions go once the application has none of their records in hand, or at `until`.
    pub(crate) fn hold_revocation(&mut self, revoked: Revoked, until: Instant) {
        self.held_revocation = Some((revoked, until));
        self.review_held_revocation();
    }

    pub(super) fn review_held_revocation(&mut self) {
        self.held_revocation.take_if(|(revoked, until)| {
            let mut states =
                revoked.partitions().iter().filter_map(|partition| self.assignment.get(partition).ok());
            self.network.has_passed(*until) || !states.any(|state| state.progress().watch_open())
        });
    }

    /// Whether the application has records in hand that the last auto-commit could pass. If so, a poll follows when it has none.
    pub(crate) fn awaits_records(&self) -> bool {
        self.commits_automatically()
            && self.assignment.partitions().values().any(|state| state.progress().watch_open())
    }

    pub(crate) fn is_assigned(&self, partition: &TopicPartition) -> bool {
        self.assignment.get(partition).is_ok()
    }

    pub(crate) fn paused_by_application(&self) -> BTreeSet<TopicPartition> {
        self.paused().cloned().collect()
    }

    /// Like `pause` and `resume`, and apart from the application's own.
    pub(crate) fn set_paused_by_handlers(&mut self, partition: &TopicPartition, is_paused: bool) {
        // It fails only for a partition that has gone, and its pause with it.
        _ = self.set_paused(partition, Pauser::Handlers, is_paused);
    }

    /// Resumes what the handlers have paused, and has their unfinished records come again.
    pub(crate) fn on_handlers_gone(&mut self) {
        self.assignment.update_all(|state| {
            state.set_paused(Pauser::Handlers, false);
            if let Some(first) = state.progress().first_unfinished()
                && state.position().next().is_some()
                && !state.is_leaving()
            {
                state.move_to(first);
            }
        });
    }
}
