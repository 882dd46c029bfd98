//! The order of one poll, and the stream of events.

use std::io;
use std::time::{Duration, Instant};

use super::{ShareConsumer, ShareEvent};
use crate::common::{Life, Pollable, delegate_to_host, impl_as_fd};
use crate::group::{Notice, UsageError};

impl ShareConsumer {
    /// The next event. Calling it is what shows the group that the application is alive.
    ///
    /// It gives `None` when nothing is left, and also when it is time to poll, so that a backlog cannot starve the
    /// heartbeats. That poll then does not wait.
    pub fn next_event(&mut self) -> Option<ShareEvent> {
        let event = self.take_event();
        self.held_back = if event.is_some() { 0 } else { self.fetcher.waiting() };
        event
    }

    fn take_event(&mut self) -> Option<ShareEvent> {
        let now = self.network_client().now();
        self.liveness.on_next_event(now);
        if let Some(event) = self.events.pop() {
            return Some(event);
        } else if self.network.must_yield(now) {
            return None;
        }
        let event = self.fetcher.next_event(now);
        if event.is_none() {
            self.liveness.on_drained();
        }
        event
    }

    /// The order of work after each round of I/O, which took `waited`.
    fn turn(&mut self, waited: Duration) {
        let Self { network, events, liveness, member, fetcher, .. } = self;
        self.topics.take_update(network, events);
        self.topics.take_failure(network.metadata_mut(), events);
        fetcher.collect(waited, network, events);
        member.collect(liveness, network, events);
        if liveness.review(self.life == Life::Open && member.is_in(), network) {
            events.notice(Notice::PollTimeout);
        }
        self.advance_member();
        let Self { network, events, liveness, member, fetcher, .. } = self;
        fetcher.send(member, liveness.has_timed_out(), network);
        fetcher.publish(network, events);
        if let Life::Closing { deadline } = self.life {
            self.advance_close(deadline);
        }
        self.settled = self.inputs();
    }

    fn advance_member(&mut self) {
        // A member that is closing stays until its last acknowledgements have been answered.
        let may_stay = self.life == Life::Open || self.member.is_in() && self.fetcher.has_sessions();
        let topics = self.subscription.as_ref().filter(|_| may_stay && self.liveness.allows_membership());
        self.member.advance(topics, &mut self.network, &mut self.events);
        if let Some(assignment) = self.member.take_assignment() {
            self.fetcher.assign(assignment);
        }
    }

    fn advance_close(&mut self, deadline: Instant) {
        // The last session may have ended just now.
        self.advance_member();
        let is_done = !self.fetcher.has_sessions() && self.member.is_out();
        if is_done || self.network.has_passed(deadline) {
            self.fetcher.abandon(&UsageError::Closed.into(), &mut self.network, &mut self.events);
            self.network.shut_down();
            self.life = Life::Closed;
            self.events.push(ShareEvent::Closed);
        }
    }

    fn has_work(&self) -> bool {
        !self.is_closed() && (self.inputs() != self.settled || self.fetcher.is_newly_starved())
    }
}

impl Pollable for ShareConsumer {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let entered = self.network.begin_poll(timeout)?;
        self.held_back = 0;
        self.network.poll(timeout, self.has_work())?;
        let waited = self.network.now().saturating_duration_since(entered);
        if !self.is_closed() {
            self.turn(waited);
        }
        // Acknowledgements, or a heartbeat, must be on their way while the application works.
        if self.network.has_urgent_request() {
            self.network.poll(Some(Duration::ZERO), true)?;
            self.turn(waited);
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.network.next_deadline(self.has_work())
    }

    fn has_events(&self) -> bool {
        !self.events.is_empty() || self.fetcher.waiting() > self.held_back
    }

    delegate_to_host!(|this| this.network_client());
}

impl_as_fd!(ShareConsumer);

impl Drop for ShareConsumer {
    fn drop(&mut self) {
        if !self.is_closed() && !self.member.is_out() {
            log::warn!(
                "a share consumer was dropped without closing, so its last acknowledgements may be lost"
            );
        }
        self.network.shut_down();
    }
}
