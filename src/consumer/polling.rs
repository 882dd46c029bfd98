//! The order of one poll, and the stream of events.

use std::io;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::assignment::Phase;
use super::context::Context;
use super::group::{Group, Purpose};
use super::{Consumer, Event, Notice, OperationError, TopicPartition, UsageError, stall, topics};
use crate::client::MetadataError;
use crate::common::{Life, Pollable, Waker, earliest, impl_as_fd, wait_limit};

impl Consumer {
    /// The next event. Calling it is what shows the group that the application is alive.
    ///
    /// It gives `None` when nothing is left, and also when it is time to poll, so that a backlog or a slow
    /// handler cannot starve the heartbeats. So always poll again after `None`.
    pub fn next_event(&mut self) -> Option<Event> {
        let (now, cx) = (self.network_client().now(), &mut self.cx);
        if let Some(group) = &mut self.group {
            group.attended_at = now;
            cx.has_work |= std::mem::take(&mut group.standing.is_stalled);
        }
        self.is_drained = false;
        self.pacer.on_return(now);
        cx.assignment.end_excuses();
        if let Some(event) = cx.events.pop_front() {
            cx.open_operations -= usize::from(event.operation().is_some());
            if let Event::Assigned(partitions) = &event {
                cx.assignment.announce(partitions);
            }
            return Some(event);
        }
        if cx.must_yield(now) || self.pacer.is_round_full() && !cx.assignment.ready.is_empty() {
            cx.has_work = true;
            self.pacer.on_cut_short();
            return None;
        }
        let may_read = self.cx.life == Life::Open && !self.withholds_records(now);
        let event = if may_read { self.fetcher.next_event(&self.pacer, &mut self.cx) } else { None };
        match &event {
            Some(Event::Records(records)) => {
                self.pacer.on_records(records, now);
                for interceptor in &mut self.interceptors {
                    interceptor.on_consume(records);
                }
            }
            Some(_) => {}
            None => {
                self.is_drained = true;
                self.pacer.on_drained(now, self.cx.next_timer);
            }
        }
        event
    }

    /// Whether records must wait, for a membership that is in doubt or for work that needs the loop more than they do.
    fn withholds_records(&mut self, now: Instant) -> bool {
        let Some(group) = &self.group else { return false };
        let cx = &mut self.cx;
        if group.is_fenced(now) && cx.is_group_assigned() {
            // The session may have run out since the last poll, and the next is to say so.
            cx.has_work |= !group.is_stall_reported();
            return true;
        }
        // A reconnect takes many round trips, and a slow handler would allow it only one for each event.
        let Some(limit) = self.pacer.hold_until(now) else { return false };
        let wanted =
            if group.is_busy(cx) { Some(limit) } else { cx.client.network_client().expects_answer_until() };
        let Some(until) = wanted.map(|until| until.min(limit)).filter(|&until| now < until) else {
            return false;
        };
        cx.has_passed(until);
        true
    }

    /// For a caller that has no say in when the next poll comes. Assigned partitions wait for its next call.
    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn next_event_amid_polls(&mut self) -> Option<Event> {
        self.cx.has_work |= self.cx.assignment.announce_withheld();
        self.pacer.set_limit(self.cx.config.max_poll_interval);
        let event = self.next_event();
        if let Some(Event::Assigned(partitions)) = &event {
            self.cx.assignment.withhold(partitions);
        }
        event
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn has_queued_event(&self) -> bool {
        !self.cx.events.is_empty()
    }

    /// Looks at everything once.
    fn turn(&mut self) {
        let cx = &mut self.cx;
        cx.begin_turn();
        if cx.life == Life::Closed {
            return;
        }
        if cx.signal.take() && self.group.is_some() {
            let dropped = cx.assignment.partitions.iter().filter_map(|(partition, state)| {
                Some((partition.clone(), state.progress.take_unreported()?))
            });
            Vec::from_iter(dropped)
                .into_iter()
                .for_each(|(partition, offset)| cx.notice(Notice::Unfinished { partition, offset }));
        }
        if self.topics.take_new_cluster(cx) {
            if let Some(group) = &mut self.group {
                group.on_new_cluster(cx);
            }
            topics::on_new_cluster(cx);
        }
        if let Some(MetadataError::Authentication(error)) = self.topics.advance(cx) {
            self.fail_operations(&OperationError::Connection(error));
        }
        self.track_topics();
        let cx = &mut self.cx;
        self.fetcher.collect(cx);
        if let Some(group) = &mut self.group {
            if std::mem::take(&mut self.is_drained) {
                group.attended_at = cx.now;
            }
            group.advance(cx);
        }
        self.queries.advance(cx);
        self.track_topics();
        match self.cx.life {
            Life::Open => self.advance_partitions(),
            Life::Closing { deadline } => self.advance_close(deadline),
            Life::Closed => {}
        }
    }

    fn track_topics(&mut self) {
        if std::mem::take(&mut self.cx.topics_changed) {
            self.topics
                .track(self.queries.topics().chain(self.group.iter().flat_map(Group::topics)), &mut self.cx);
            let Context { stalls, assignment, .. } = &mut self.cx;
            stalls.retain(|partition| assignment.partitions.contains_key(partition));
            // A pattern may have matched just now.
            self.cx.has_work = true;
        }
    }

    fn advance_partitions(&mut self) {
        let new = self.positions.advance(&mut self.cx);
        if let Some(group) = self.group.as_mut().filter(|_| !new.is_empty()) {
            group.lookups.start(new.into_iter().collect(), Purpose::Positions, &group.standing.commits);
            self.cx.has_work = true;
        }
        self.fetcher.send(&mut self.cx);
        let explain = |partition: &TopicPartition, cx: &Context| {
            let state = cx.assignment.get(partition).ok()?;
            let needs_coordinator = state.phase == Phase::New || state.stored.lacks_start();
            self.group.as_ref().filter(|_| needs_coordinator)?.last_error().cloned()
        };
        let was_away = self.pacer.hold_until(self.cx.now).is_some();
        stall::review_partitions(was_away, explain, &mut self.cx);
    }

    fn advance_close(&mut self, deadline: Instant) {
        let cx = &mut self.cx;
        cx.assignment.needs_positions = false;
        let is_done = self.fetcher.close(cx) && self.group.as_ref().is_none_or(|group| group.has_left(cx));
        if !is_done && !cx.has_passed(deadline) {
            return;
        }
        self.fail_operations(&UsageError::Closed.into());
        let cx = &mut self.cx;
        self.group.iter_mut().for_each(|group| group.abandon(cx));
        cx.assignment.retain(|_| false);
        cx.client.shut_down();
        cx.life = Life::Closed;
        cx.events.push_back(Event::Closed);
    }

    fn fail_operations(&mut self, error: &OperationError) {
        self.queries.fail_all(error, &mut self.cx);
        self.group.iter_mut().for_each(|group| group.fail_operations(error, &mut self.cx));
    }

    fn own_deadline(&self) -> Option<Instant> {
        let (cx, assignment) = (&self.cx, &self.cx.assignment);
        let has_work =
            cx.has_work || cx.topics_changed || assignment.needs_positions || assignment.needs_fetch;
        (if has_work { Some(cx.now) } else { cx.next_timer }).filter(|_| cx.life != Life::Closed)
    }

    fn close_interceptors(&mut self) {
        self.interceptors.drain(..).for_each(|mut interceptor| interceptor.on_close());
    }
}

impl Pollable for Consumer {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let entered = self.network_client().now();
        self.cx.client.poll(wait_limit(timeout, self.own_deadline(), entered))?;
        let duration = self.network_client().polled_at().saturating_duration_since(entered);
        self.pacer.on_poll(entered, duration, &self.cx.assignment);
        self.turn();
        // The next fetch, or a heartbeat, must be on its way while the caller works.
        if std::mem::take(&mut self.cx.has_sent) && self.cx.life != Life::Closed {
            self.cx.client.poll(Some(Duration::ZERO))?;
            self.turn();
        }
        self.cx.yield_at = None;
        if !self.cx.committed.is_empty() {
            let committed = std::mem::take(&mut self.cx.committed);
            self.interceptors.iter_mut().for_each(|interceptor| interceptor.on_commit(&committed));
        }
        if self.cx.life == Life::Closed {
            self.close_interceptors();
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.cx.client.next_deadline()])
    }

    fn waker(&self) -> Waker {
        self.cx.client.waker()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.cx.client.poll_fd()
    }
}

impl_as_fd!(Consumer);

impl Drop for Consumer {
    fn drop(&mut self) {
        if self.cx.is_group_assigned() || self.cx.open_operations > 0 && self.cx.life != Life::Closed {
            let (partitions, operations) = (self.cx.assignment.partitions.len(), self.cx.open_operations);
            log::warn!(
                "a consumer was dropped without closing, with {partitions} partitions and {operations} open operations"
            );
        }
        self.cx.client.shut_down();
        self.close_interceptors();
    }
}
