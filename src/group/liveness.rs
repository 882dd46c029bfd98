//! Whether the application is alive and its member fit to be in the group.

use std::time::{Duration, Instant};

use super::{Notice, OperationError};
use crate::client::{Checkup, Network, ProblemKind};
use crate::common::after;

/// Java's poll timer. A call to `next_event` resets it, where in Java a `poll` does.
pub(crate) struct Liveness {
    max_poll_interval: Duration,
    /// When the application last asked for an event, or had none left to take.
    attended_at: Instant,
    /// `next_event` has said since the last turn that there is nothing more.
    is_drained: bool,
    has_timed_out: bool,
    /// A fatal error keeps the member out, until the application subscribes again.
    failure: Option<(Instant, OperationError)>,
}

impl Liveness {
    pub(crate) fn new(max_poll_interval: Duration, now: Instant) -> Self {
        Self { max_poll_interval, attended_at: now, is_drained: true, has_timed_out: false, failure: None }
    }

    pub(crate) fn on_next_event(&mut self, now: Instant) {
        self.attended_at = now;
        self.is_drained = false;
        self.has_timed_out = false;
    }

    pub(crate) fn on_drained(&mut self) {
        self.is_drained = true;
    }

    pub(crate) fn on_subscribe(&mut self, now: Instant) {
        self.attended_at = now;
        self.failure = None;
    }

    pub(crate) fn on_fatal_error(&mut self, cause: &OperationError, now: Instant) {
        self.failure = Some((now, cause.clone()));
    }

    /// Runs once in each turn, and returns whether the timer has just expired. It can do so only while `is_running`.
    pub(crate) fn review(&mut self, is_running: bool, network: &mut Network) -> bool {
        // An application that had nothing to do has spent the time since in our own wait.
        if std::mem::take(&mut self.is_drained) {
            self.attended_at = network.now();
        }
        let expires_at = after(self.attended_at, self.max_poll_interval);
        let has_expired = is_running && !self.has_timed_out && network.has_passed(expires_at);
        self.has_timed_out |= has_expired;
        has_expired
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.is_drained
    }

    pub(crate) fn has_timed_out(&self) -> bool {
        self.has_timed_out
    }

    pub(crate) fn allows_membership(&self) -> bool {
        !self.has_timed_out && self.failure.is_none()
    }

    /// Adds why it does not allow membership, if it does not.
    pub(crate) fn check(&self, checkup: &mut Checkup<'_>) {
        if let Some((since, cause)) = &self.failure {
            checkup.add(ProblemKind::NotInGroup, *since, cause);
        } else if self.has_timed_out {
            let since = after(self.attended_at, self.max_poll_interval);
            checkup.add(ProblemKind::NotInGroup, since, Notice::PollTimeout);
        }
    }
}
