//! The order of one poll, and the stream of events.

use std::io;
use std::time::{Duration, Instant};

use super::assignment::CommitNeed;
use super::commit::Purpose;
use super::fetcher::{Portion, next_records};
use super::group::Group;
use super::snapshot::{Snapshot, TopicSources};
use super::{Consumer, Event, FetchedBatch};
use crate::client::MetadataError;
use crate::common::{Life, Pollable, TopicPartition, Uuid, delegate_to_host, impl_as_fd};
use crate::group::{Notice, OperationError, UsageError};

impl Consumer {
    /// The next event. Calling it is what shows the group that the application is alive.
    ///
    /// It gives `None` when nothing is left, and also when it is time to poll, so that a backlog or a slow
    /// handler cannot starve the heartbeats. So always poll again after `None`.
    pub fn next_event(&mut self) -> Option<Event> {
        self.next_event_of(self.usual_portion())
    }

    pub(super) fn usual_portion(&self) -> Portion {
        if self.gives_whole_batches { Portion::WholeBatch } else { Portion::Records(usize::MAX) }
    }

    pub(super) fn next_event_of(&mut self, portion: Portion) -> Option<Event> {
        let event = self.take_event(portion);
        self.held_back = if event.is_some() { 0 } else { self.assignment.ready().len() };
        if let Some(Event::Error(error)) = &event
            && let Some(partition) = error.stopped_partition()
        {
            let now = self.network_client().now();
            self.assignment.update(partition, |state| state.explain_stop(error.to_string(), now));
        }
        event
    }

    fn take_event(&mut self, portion: Portion) -> Option<Event> {
        let now = self.network_client().now();
        if let Some(group) = &mut self.group {
            group.liveness.on_next_event(now);
        }
        self.pacer.on_return(now);
        self.assignment.end_excuses();
        if let Some(event) = self.events.pop() {
            if let Event::Assigned(partitions) = &event {
                self.assignment.announce(partitions);
            }
            return Some(event);
        }
        if self.network.must_yield(now) || self.pacer.is_round_full() && !self.assignment.ready().is_empty() {
            self.network.skip_next_wait();
            self.pacer.on_cut_short();
            return None;
        }
        let may_read =
            self.life == Life::Open && portion != Portion::Records(0) && !self.withholds_records(now);
        let read = || next_records(&mut self.fetcher, &self.pacer, portion, &mut self.assignment, now);
        let event = may_read.then(read).flatten();
        self.schedule_commit();
        match &event {
            Some(Event::Records(records)) => {
                self.pacer.on_records(records, now);
                for interceptor in &mut self.interceptors {
                    interceptor.on_consume(records);
                }
            }
            Some(Event::Batch(FetchedBatch(records))) => self.pacer.on_records(records, now),
            Some(_) => {}
            None => {
                if let Some(group) = &mut self.group {
                    group.liveness.on_drained();
                }
                self.pacer.on_drained(now, self.network.next_timer());
            }
        }
        event
    }

    /// Whether the coordinator may have given its partitions to others by now.
    pub(crate) fn is_fenced(&self, now: Instant) -> bool {
        self.group.as_ref().is_some_and(|group| group.is_fenced(now)) && self.assignment.is_from_group()
    }

    /// Whether records must wait, for a membership that is in doubt or for work that needs the loop more than they do.
    fn withholds_records(&mut self, now: Instant) -> bool {
        let Some(group) = &self.group else { return false };
        if self.is_fenced(now) {
            return true;
        }
        // A reconnect takes many round trips, and a slow handler would allow it only one for each event.
        let Some(limit) = self.pacer.hold_until(now) else { return false };
        let is_busy = group.is_busy(self.network.now()) || self.assignment.has_unplaced();
        let wanted = if is_busy { Some(limit) } else { self.network_client().expects_answer_until() };
        let Some(until) = wanted.map(|until| until.min(limit)).filter(|&until| now < until) else {
            return false;
        };
        self.network.wake_at(until);
        true
    }

    /// The order of work after each round of I/O.
    fn turn(&mut self) {
        self.last_snapshot = Some(self.snapshot());
        for (partition, offset) in self.assignment.take_unfinished() {
            self.events.notice(Notice::Unfinished { partition, offset });
        }
        self.follow_metadata();
        self.track_topics();
        self.collect_fetches();
        #[cfg(all(unix, feature = "runtime"))]
        self.review_held_revocation();
        self.advance_group();
        self.queries.advance(self.assignment.stalls(), &mut self.network, &mut self.events);
        self.track_topics();
        match self.life {
            Life::Open => {
                self.advance_positions();
                self.fetcher.send(&mut self.assignment, &mut self.network, &mut self.events);
                self.refresh_ends();
                self.report_stalls();
            }
            Life::Closing { deadline } => self.advance_close(deadline),
            Life::Closed => {}
        }
        self.schedule_commit();
    }

    fn follow_metadata(&mut self) {
        let Self { topics, origins, assignment, network, events, .. } = self;
        if topics.take_new_cluster(network) {
            if let Some(group) = &mut self.group {
                group.on_new_cluster(assignment, network, events);
            }
            events.notice(Notice::ClusterReplaced);
            origins.on_new_cluster();
            // The offsets of the old cluster mean nothing in the new one, even if it has no topic ids.
            assignment.update_all(|state| state.start_in_new_log(Uuid::ZERO));
        }
        if topics.take_update(network, events) {
            topics.follow(origins, assignment, network.metadata_mut(), events);
        }
        if let Some(MetadataError::Authentication(error)) = topics.take_failure(network, events) {
            self.fail_operations(&OperationError::Connection(error));
        }
    }

    /// Has the metadata of the topics in use fetched, if they may have changed.
    fn track_topics(&mut self) {
        let sources = self.topic_sources();
        if sources != self.tracked {
            let Self { topics, origins, assignment, network, events, .. } = self;
            let of_group = sources.group.iter().flat_map(|names| names.iter().map(String::as_str));
            topics.track(self.queries.topics().chain(of_group), origins, assignment, network.metadata_mut());
            topics.follow(origins, assignment, network.metadata_mut(), events);
        }
        self.tracked = sources;
    }

    fn collect_fetches(&mut self) {
        let Self { assignment, network, events, .. } = self;
        for (partition, offset) in self.fetcher.collect(assignment, network, events) {
            self.positions.on_out_of_range(partition, offset, &self.origins, assignment, events);
        }
    }

    fn advance_group(&mut self) {
        let Self { group: Some(group), topics, origins, assignment, network, events, .. } = self else {
            return;
        };
        let is_open = self.life == Life::Open;
        group.advance_membership(is_open, topics, origins, assignment, network, events);
        group.advance_offsets(is_open, origins, assignment, network, events);
        group.report(is_open, topics, network, events);
    }

    fn advance_positions(&mut self) {
        let Self { positions, origins, assignment, network, events, .. } = self;
        let can_commit = self.group.as_ref().is_some_and(|group| group.committer.can_commit());
        positions.collect(can_commit, assignment, network, events);
        let need_committed = positions.send(origins, assignment, network, events);
        if let Some(group) = self.group.as_mut().filter(|_| !need_committed.is_empty()) {
            group.lookups.start_for(Purpose::Positions, need_committed, group.committer.last_serial());
        }
    }

    fn refresh_ends(&mut self) {
        let isolation_level = self.positions.isolation_level();
        self.end_offsets.advance(isolation_level, &self.fetcher, &mut self.assignment, &mut self.network);
    }

    fn report_stalls(&mut self) {
        let (partitions, stalls) = self.assignment.with_stalls();
        let explain =
            |partition: &TopicPartition| self.group.as_ref()?.obstacle_to(partitions.get(partition)?);
        let was_away = self.pacer.hold_until(self.network.now()).is_some();
        stalls.review(
            self.config.common.operation_timeout,
            was_away,
            explain,
            &mut self.network,
            &mut self.events,
        );
    }

    fn schedule_commit(&mut self) {
        let need = self.assignment.take_commit_need();
        if let Some(group) = &mut self.group {
            group.committer.schedule(need, self.network.now());
        }
    }

    fn advance_close(&mut self, deadline: Instant) {
        let has_left = |group: &Group| group.has_left() && self.assignment.partitions().is_empty();
        let is_done = self.fetcher.close(&mut self.network) && self.group.as_ref().is_none_or(has_left);
        if !is_done && !self.network.has_passed(deadline) {
            return;
        }
        self.fail_operations(&UsageError::Closed.into());
        if let Some(group) = &mut self.group {
            group.lose_all(&mut self.assignment, &self.network, &mut self.events);
        }
        self.assignment.retain(|_| false);
        self.network.shut_down();
        self.life = Life::Closed;
        self.events.push(Event::Closed);
    }

    fn fail_operations(&mut self, error: &OperationError) {
        self.queries.fail_all(error, &mut self.events);
        if let Some(group) = &mut self.group {
            group.fail_operations(error, &mut self.assignment, &self.network, &mut self.events);
        }
    }

    fn topic_sources(&self) -> TopicSources {
        TopicSources {
            subscription: self.topics.version(),
            assignment: self.assignment.version(),
            queries: self.queries.version(),
            group: self.group.as_ref().and_then(Group::topics).filter(|topics| !topics.is_empty()).cloned(),
        }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            life: self.life,
            topics: self.topic_sources(),
            group: self.group.as_ref().map(Group::snapshot),
        }
    }

    /// Whether a turn could do something without waiting for a broker or a timer.
    fn has_work(&self) -> bool {
        let assignment = &self.assignment;
        let has_queued = || {
            assignment.has_unplaced()
                || assignment.commit_need() != CommitNeed::None
                || self.fetcher.has_work(assignment)
                || self.end_offsets.has_work(assignment)
        };
        match self.life {
            Life::Open if has_queued() => true,
            Life::Open | Life::Closing { .. } => self.last_snapshot != Some(self.snapshot()),
            Life::Closed => false,
        }
    }

    fn close_interceptors(&mut self) {
        for mut interceptor in self.interceptors.drain(..) {
            interceptor.on_close();
        }
    }
}

impl Pollable for Consumer {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let entered = self.network.begin_poll(timeout)?;
        self.held_back = 0;
        self.network.poll(timeout, self.has_work())?;
        self.pacer.on_poll(entered, self.network.now().saturating_duration_since(entered), &self.assignment);
        if self.life != Life::Closed {
            self.turn();
        }
        // The next fetch, or a heartbeat, must be on its way while the application works.
        if self.network.has_urgent_request() {
            self.network.poll(Some(Duration::ZERO), true)?;
            self.turn();
        }
        let committed = self.group.as_mut().map(|group| group.committer.take_committed()).unwrap_or_default();
        if !committed.is_empty() {
            for interceptor in &mut self.interceptors {
                interceptor.on_commit(&committed);
            }
        }
        if self.life == Life::Closed {
            self.close_interceptors();
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.network.next_deadline(self.has_work())
    }

    fn has_events(&self) -> bool {
        !self.events.is_empty() || self.assignment.ready().len() > self.held_back
    }

    delegate_to_host!(|this| this.network_client());
}

impl_as_fd!(Consumer);

impl Drop for Consumer {
    fn drop(&mut self) {
        let partitions = self.assignment.partitions().len();
        let operations = self.events.open_operations();
        if self.assignment.is_from_group() || operations > 0 && self.life != Life::Closed {
            log::warn!(
                "a consumer was dropped without closing, with {partitions} partitions and {operations} open operations"
            );
        }
        self.network.shut_down();
        self.close_interceptors();
    }
}
