//! [`Fetcher`]: which request goes to each broker next, and the acquired records that wait for the application.

mod responses;
mod routing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use self::routing::Routing;
use super::acquired::{Acquired, Next};
use super::ledger::{Entries, Ledger, Origin, PartitionId};
use super::member::Member;
use super::outcomes::Outcomes;
use super::session::{Call, InFlight, Session};
use super::window::Window;
use super::{ShareConsumerConfig, ShareConsumerMetrics, ShareEvent};
use crate::client::{Checkup, ClientRequest, Expiry, Lane, Network};
use crate::common::{NodeId, OperationId, Pollable, millis};
use crate::fetch::{Budget, Counters, Signal};
use crate::group::{Events, Notice, OperationError, Stalls, TopicNames};
use crate::network::MemoryPool;
use crate::protocol::{ApiKey, ErrorCode};

pub(super) struct Fetcher {
    config: ShareConsumerConfig,
    routing: Routing,
    sessions: BTreeMap<NodeId, Session>,
    ledger: Arc<Ledger>,
    budget: Budget,
    outcomes: Outcomes,
    /// One response's worth for each broker at most, since the lock runs while records wait here.
    acquired: VecDeque<Acquired>,
    /// The errors that the application has been told of, for a partition or else for the group.
    reported: BTreeMap<Option<PartitionId>, Option<ErrorCode>>,
    window: Window,
    stalls: Stalls,
    counters: Counters,
    /// A fetch was held back in the last turn for want of room in the budget.
    awaits_room: bool,
    is_closing: bool,
}

/// What one fetch is to acquire.
struct Ask {
    max_records: usize,
    /// The broker is to stop at that number, and not at the end of a batch.
    is_exact: bool,
}

impl Fetcher {
    pub(super) fn new(config: ShareConsumerConfig, pool: MemoryPool, network: &Network) -> Self {
        Self {
            routing: Routing::default(),
            sessions: BTreeMap::new(),
            ledger: Ledger::new(Signal::new(network.client().waker())),
            budget: Budget::new(pool, &config.common, network.client().waker()),
            outcomes: Outcomes::default(),
            acquired: VecDeque::new(),
            reported: BTreeMap::new(),
            window: Window::new(&config.common),
            stalls: Stalls::default(),
            counters: Counters::default(),
            awaits_room: false,
            is_closing: false,
            config,
        }
    }

    pub(super) fn assign(&mut self, assignment: BTreeSet<PartitionId>) {
        self.reported.retain(|id, _| id.is_none_or(|id| assignment.contains(&id)));
        self.routing.set_assignment(assignment);
    }

    /// The acquired records of every other topic are released.
    pub(super) fn subscribe(&mut self, topics: Option<TopicNames>) {
        self.routing.set_topics(topics);
        self.release_unwanted(false);
    }

    /// From now on it only sends what has been acknowledged, and ends its sessions.
    pub(super) fn close(&mut self) {
        self.is_closing = true;
        self.subscribe(None);
    }

    pub(super) fn has_sessions(&self) -> bool {
        !self.sessions.is_empty()
    }

    pub(super) fn start_commit(&mut self, id: OperationId, expiry: Expiry) {
        self.outcomes.start_commit(id, self.ledger.commit(), expiry);
    }

    pub(super) fn outcomes(&self) -> &Outcomes {
        &self.outcomes
    }

    /// How many partitions have acquired records waiting.
    pub(super) fn waiting(&self) -> usize {
        self.acquired.len()
    }

    /// Whether it has newly run into a budget that only the application can free.
    pub(super) fn is_newly_starved(&self) -> bool {
        self.budget.needs_review(self.awaits_room && self.acquired.is_empty())
    }

    pub(super) fn check(&self, checkup: &mut Checkup<'_>) {
        self.stalls.check(|_| None, checkup);
        self.budget.check(checkup);
    }

    pub(super) fn metrics(&self, network: &Network) -> ShareConsumerMetrics {
        let (records_acknowledged, failed_acknowledgements) = self.outcomes.totals();
        ShareConsumerMetrics {
            records_consumed: self.counters.records_consumed,
            bytes_consumed: self.counters.bytes_consumed,
            fetches: self.counters.fetches,
            bytes_fetched: self.counters.bytes_fetched,
            records_held: self.ledger.held(),
            records_acknowledged,
            failed_acknowledgements,
            assigned_partitions: self.routing.assignment().len(),
            buffer_used: self.budget.used(),
            client: network.client().metrics(),
        }
    }

    /// With `has_timed_out` the application has stopped asking for events, so no record is kept for it.
    pub(super) fn send(&mut self, member: &Member, has_timed_out: bool, network: &mut Network) {
        self.routing.route(&mut self.sessions, &mut self.stalls, network);
        self.release_unwanted(has_timed_out);
        self.awaits_room = false;
        self.measure_handler(network.now());
        if self.window.expires_at().is_some_and(|at| network.has_passed(at)) {
            self.ledger.write_off_workload();
            self.window.restart();
        }
        let mut in_turn = Vec::from_iter(self.sessions.iter().map(|(&id, session)| (session.last_fetch, id)));
        in_turn.sort_unstable();
        for (_, id) in in_turn {
            self.send_to(id, member, network);
        }
        self.sessions.retain(|_, it| it.epoch > 0 || it.in_flight.is_some() || !it.wanted.is_empty());
    }

    /// Turns what has happened in this turn into events.
    pub(super) fn publish(&mut self, network: &mut Network, events: &mut Events<ShareEvent>) {
        if self.budget.review(self.awaits_room && self.acquired.is_empty(), network) {
            events.notice(Notice::Starved);
        }
        self.stalls.review(self.config.common.operation_timeout, false, |_| None, network, events);
        let in_flight = || self.sessions.values().filter_map(|session| session.in_flight.as_ref());
        let is_held_up =
            |commit: u64| self.ledger.holds_up(commit) || in_flight().any(|it| it.entries.hold_up(commit));
        self.outcomes.publish(is_held_up, network, events);
    }

    /// Releases the records that are not to reach the application, and fails the acknowledgements of sessions that have ended.
    fn release_unwanted(&mut self, wants_none: bool) {
        let has_ended =
            |origin: &Origin| self.sessions.values().all(|session| session.serial != origin.session);
        self.acquired.retain_mut(|acquired| {
            if wants_none || !self.routing.wants(acquired.origin.partition.topic()) {
                acquired.release(&self.ledger);
            }
            !acquired.is_finished() && !has_ended(&acquired.origin)
        });
        for entries in [self.ledger.take_unsent(has_ended), self.ledger.take_renewals(has_ended)] {
            self.outcomes.fail(entries, &OperationError::LockEnded);
        }
    }

    fn send_to(&mut self, id: NodeId, member: &Member, network: &mut Network) {
        let Some(session) = self.sessions.get(&id).filter(|session| session.in_flight.is_none()) else {
            return;
        };
        let serial = session.serial;
        let is_own = |origin: &Origin| origin.session == serial;
        // These go alone, so that one that is too late, or too new for the broker, takes no acceptance down with it.
        let may_renew = !self.is_closing
            && self.ledger.may_have_renewals()
            && session.next_renewal.is_none_or(|at| network.has_passed(at));
        let renewals = if may_renew { self.ledger.take_renewals(is_own) } else { Entries::default() };
        if !renewals.is_empty() {
            return self.acknowledge(id, renewals, false, member, network);
        }
        let is_unwanted = |origin: &Origin| is_own(origin) && !session.wanted.contains_key(&origin.id());
        // A fetch can wait long for its answer, and would add every partition that it lists to the session.
        let needs_own_request = self.outcomes.has_commits() && self.ledger.has_unsent(is_own)
            || self.ledger.has_unsent(is_unwanted);
        let has_records_waiting = self.acquired.iter().any(|acquired| is_own(&acquired.origin));
        let is_open = session.epoch > 0;
        let is_idle = session.wanted.is_empty();
        let may_fetch =
            !is_idle && !needs_own_request && !has_records_waiting && network.may_try(session.retry);
        if may_fetch && self.fetch(id, member, network) || !is_open {
            return;
        }
        let entries = self.ledger.take_unsent(is_own);
        let is_needed = if self.is_closing {
            self.ledger.has_unsent(is_own)
        } else {
            !is_idle || has_records_waiting || self.ledger.needs(serial)
        };
        if !entries.is_empty() || !is_needed {
            self.acknowledge(id, entries, !is_needed, member, network);
        }
    }

    fn measure_handler(&mut self, now: Instant) {
        self.window.observe(self.ledger.workload(), !self.acquired.is_empty(), now);
    }

    fn ask_of(&self, session: &Session, network: &Network) -> Ask {
        let room = self.config.common.max_poll_records.saturating_sub(self.ledger.held());
        if self.window.is_ample() && !self.config.has_strict_limit {
            return Ask { max_records: room, is_exact: false };
        }
        let room = room.min(self.window.size().saturating_sub(self.ledger.workload().unfinished));
        let asked = self.sessions.values().map(|session| session.asked().1);
        let promised = asked.chain(self.acquired.iter().map(Acquired::len)).fold(0, usize::saturating_add);
        // Until the connection is up, a broker is taken for a current one. The request fails unsent if it is not.
        let versions = network.client().api_versions(session.node.lane(Lane::FETCH));
        let has_limit =
            versions.and_then(|all| all.range(ApiKey::SHARE_FETCH)).is_none_or(|range| range.max >= 2);
        if !has_limit && !self.config.has_strict_limit && self.window.is_tight() {
            // Kafka 4.1 gives whole batches. The least that can be had is one batch, from one broker at a time.
            let is_idle = promised == 0 && room > 0;
            return Ask { max_records: usize::from(is_idle), is_exact: false };
        }
        // The brokers share the limit, and take turns if it is too small for them all.
        let brokers = self.sessions.values().filter(|session| !session.wanted.is_empty()).count();
        let share = self.config.common.max_poll_records.min(self.window.size()).div_ceil(brokers.max(1));
        Ask {
            max_records: room.saturating_sub(promised).min(share),
            is_exact: has_limit || self.config.has_strict_limit,
        }
    }

    /// Says whether there was room for it.
    fn fetch(&mut self, id: NodeId, member: &Member, network: &mut Network) -> bool {
        let Some(Ask { max_records: max_records @ 1.., is_exact }) =
            self.sessions.get(&id).map(|it| self.ask_of(it, network))
        else {
            return false;
        };
        let max_records = max_records.min(1 << 30);
        let share = self.budget.share(self.sessions.len());
        let room = self
            .budget
            .room_or_wake(share / 2, self.sessions.values().map(|session| session.asked().0).sum());
        let (Some(room), Some(session)) = (room, self.sessions.get_mut(&id)) else {
            self.awaits_room = true;
            return false;
        };
        let max_bytes = room.min(share).max(1);
        let config = &self.config.common;
        let entries = self.ledger.take_unsent(|origin| {
            origin.session == session.serial && session.wanted.contains_key(&origin.id())
        });
        let request = (session.fetch_request(&entries))
            .group_id(member.group_id())
            .member_id(member.id())
            .max_wait_ms(millis(config.fetch_max_wait))
            .min_bytes(config.fetch_min_bytes.min(max_bytes) as i32)
            .max_bytes(max_bytes as i32)
            .max_records(max_records as i32)
            .batch_size(max_records as i32)
            .share_acquire_mode(i8::from(is_exact));
        let request = ClientRequest::new(request).timeout(config.fetch_timeout());
        self.counters.fetches += 1;
        session.last_fetch = self.counters.fetches;
        let future = network.send(session.node.lane(Lane::FETCH), request);
        session.in_flight = Some(InFlight {
            call: Call::Fetch {
                future,
                sent_at: network.now(),
                awaited_at: network.now(),
                max_bytes,
                max_records,
            },
            entries,
        });
        true
    }

    fn acknowledge(
        &mut self,
        id: NodeId,
        entries: Entries,
        closes: bool,
        member: &Member,
        network: &mut Network,
    ) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let request =
            session.acknowledge_request(&entries, closes).group_id(member.group_id()).member_id(member.id());
        // The broker ties a session to the connection that opened it.
        let future = network.send(session.node.lane(Lane::FETCH), request);
        session.in_flight = Some(InFlight { call: Call::Acknowledge { future, closes }, entries });
    }

    pub(super) fn next_event(&mut self, now: Instant) -> Option<ShareEvent> {
        self.measure_handler(now);
        while let Some(acquired) = self.acquired.front_mut() {
            if acquired.lock.ends_by.is_some_and(|end| end <= now) {
                let notice = Notice::Expired(self.acquired.pop_front()?.origin.partition);
                log::warn!("{notice}");
                return Some(ShareEvent::Notice(notice));
            }
            let max_records = self.window.event_size(acquired.lock.ends_by.map(|end| end - now));
            let next = acquired.next(self.budget.opener(max_records), &self.ledger);
            if acquired.is_finished() {
                self.acquired.pop_front();
            }
            match next {
                Next::Records(records) => {
                    self.counters.on_consumed(&records.span);
                    self.budget.on_progress();
                    return Some(ShareEvent::Records(records));
                }
                Next::Error(error) => {
                    log::warn!("{error}");
                    return Some(ShareEvent::Error(error));
                }
                Next::NoRoom => {
                    self.budget.on_reserve_full();
                    break;
                }
                Next::Finished => {}
            }
        }
        None
    }

    /// Fails all that has not finished, for a close whose time has run out.
    pub(super) fn abandon(
        &mut self,
        error: &OperationError,
        network: &mut Network,
        events: &mut Events<ShareEvent>,
    ) {
        for in_flight in
            std::mem::take(&mut self.sessions).into_values().filter_map(|session| session.in_flight)
        {
            self.outcomes.fail(in_flight.entries, error);
        }
        self.outcomes.fail(self.ledger.take_unsent(|_| true), error);
        self.outcomes.publish(|_| false, network, events);
        self.acquired.clear();
    }
}
