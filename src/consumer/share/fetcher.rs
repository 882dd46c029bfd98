//! [`Fetcher`]: which request goes to each broker next, and the records that wait to be handed over.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::acquired::{Acquired, Next};
use super::ledger::{Entries, Ledger, Origin};
use super::member::Member;
use super::outcomes::Outcomes;
use super::session::{Call, InFlight, Session};
use super::window::Window;
use super::{PartitionId, ShareEvent};
use crate::client::{ClientRequest, Lane};
use crate::common::{Life, NodeId, millis};
use crate::consumer::context::Context;
use crate::consumer::fetch::Budget;
use crate::consumer::{Notice, OperationError, TopicPartition};
use crate::network::MemoryPool;
use crate::protocol::{ApiKey, ErrorCode};

pub(super) struct Fetcher {
    pub(super) sessions: BTreeMap<NodeId, Session>,
    pub(super) last_serial: u64,
    pub(super) ledger: Arc<Ledger>,
    pub(super) budget: Budget,
    pub(super) outcomes: Outcomes,
    /// One response's worth for each broker at most, since the lock runs while records wait here.
    pub(super) acquired: VecDeque<Acquired>,
    /// The metadata's version when the partitions were last dealt out to the sessions.
    pub(super) routed_at: Option<u64>,
    /// The errors that the caller has been told of, for a partition or else for the group.
    pub(super) reported: BTreeMap<Option<PartitionId>, Option<ErrorCode>>,
    pub(super) window: Window,
    /// How long the last poll waited.
    pub(super) last_wait: Duration,
    pub(super) has_strict_limit: bool,
    awaits_reserve: bool,
    awaits_room: bool,
}

/// What one fetch is to acquire.
struct Ask {
    max_records: usize,
    /// The broker is to stop at that number, and not at the end of a batch.
    is_exact: bool,
}

impl Fetcher {
    pub(super) fn new(pool: MemoryPool, has_strict_limit: bool, cx: &Context) -> Self {
        Self {
            sessions: BTreeMap::new(),
            last_serial: 0,
            ledger: Ledger::new(Arc::clone(&cx.signal)),
            budget: Budget::new(pool, cx),
            outcomes: Outcomes::default(),
            acquired: VecDeque::new(),
            routed_at: None,
            reported: BTreeMap::new(),
            window: Window::new(&cx.config),
            last_wait: Duration::ZERO,
            has_strict_limit,
            awaits_reserve: false,
            awaits_room: false,
        }
    }

    /// Deals the assigned partitions out to their leaders' sessions.
    pub(super) fn route(&mut self, member: &mut Member, cx: &mut Context) {
        let version = Some(cx.client.metadata().version());
        if !std::mem::take(&mut member.has_changed) && self.routed_at == version {
            return;
        }
        self.routed_at = version;
        self.sessions.values_mut().for_each(|session| session.wanted.clear());
        let (cluster, mut is_complete) = (cx.client.metadata().cluster(), true);
        let ids = BTreeSet::from_iter(member.assignment.iter().map(|&(topic_id, _)| topic_id));
        self.reported.retain(|id, _| id.is_none_or(|id| member.assignment.contains(&id)));
        for id in ids {
            let Some(name) = cluster.topic_by_id(id).map(|topic| Arc::<str>::from(topic.name())) else {
                is_complete = false;
                continue;
            };
            if !is_wanted(&name, cx) {
                continue;
            }
            for &(_, index) in member.assignment.range((id, 0)..=(id, i32::MAX)) {
                let Some(leader) = cluster.leader(&name, index) else {
                    is_complete = false;
                    cx.stalls.on_wait(&TopicPartition::sharing(&name, index), cx.now);
                    continue;
                };
                let session = self.sessions.entry(leader.id()).or_insert_with(|| {
                    self.last_serial += 1;
                    Session::new(leader.clone(), self.last_serial)
                });
                session.node = leader.clone();
                session.wanted.insert((id, index), TopicPartition::sharing(&name, index));
            }
        }
        cx.stalls.retain(|partition| {
            let id = cluster.topic(partition.topic()).map(|topic| (topic.id(), partition.partition));
            id.is_some_and(|id| member.assignment.contains(&id))
        });
        if !is_complete {
            cx.client.metadata_mut().request_update();
        }
    }

    pub(super) fn send(&mut self, member: &Member, cx: &mut Context) {
        self.let_go(member, cx);
        self.awaits_room = false;
        self.measure_handler(cx.now);
        if self.window.expires_at().is_some_and(|at| cx.has_passed(at)) {
            self.ledger.write_off_workload();
            self.window.restart();
        }
        let mut in_turn = Vec::from_iter(self.sessions.iter().map(|(&id, session)| (session.last_fetch, id)));
        in_turn.sort_unstable();
        for (_, id) in in_turn {
            self.send_to(id, member, cx);
        }
        self.sessions.retain(|_, it| it.epoch > 0 || it.in_flight.is_some() || !it.wanted.is_empty());

        self.awaits_reserve = self.awaits_reserve && !self.budget.can_unpack_or_wake();
        if self.awaits_reserve || self.awaits_room && self.acquired.is_empty() {
            self.budget.starve(cx);
        } else {
            self.budget.end_starvation();
        }
        let in_flight = || self.sessions.values().filter_map(|session| session.in_flight.as_ref());
        let is_held_up =
            |commit: u64| self.ledger.holds_up(commit) || in_flight().any(|it| it.entries.hold_up(commit));
        self.outcomes.end_commits(is_held_up, cx);
    }

    /// Gives up records that are not to be handed over, and fails what was said of an ended session's.
    pub(super) fn let_go(&mut self, member: &Member, cx: &Context) {
        let has_ended =
            |origin: &Origin| self.sessions.values().all(|session| session.serial != origin.session);
        self.acquired.retain_mut(|acquired| {
            if member.is_stalled || !is_wanted(acquired.origin.partition.topic(), cx) {
                acquired.release(&self.ledger);
            }
            !acquired.is_finished() && !has_ended(&acquired.origin)
        });
        for entries in [self.ledger.take_unsent(has_ended), self.ledger.take_renewals(has_ended)] {
            self.outcomes.fail(entries, &OperationError::LockEnded);
        }
    }

    fn send_to(&mut self, id: NodeId, member: &Member, cx: &mut Context) {
        let Some(session) = self.sessions.get(&id).filter(|session| session.in_flight.is_none()) else {
            return;
        };
        let serial = session.serial;
        let is_own = |origin: &Origin| origin.session == serial;
        // These go alone, so that one that is too late, or too new for the broker, takes no acceptance down with it.
        let may_renew = cx.life == Life::Open
            && self.ledger.may_have_renewals()
            && session.next_renewal.is_none_or(|at| cx.has_passed(at));
        let renewals = if may_renew { self.ledger.take_renewals(is_own) } else { Entries::default() };
        if !renewals.is_empty() {
            return self.acknowledge(id, renewals, false, member, cx);
        }
        let is_unwanted = |origin: &Origin| is_own(origin) && !session.wanted.contains_key(&origin.id());
        // A fetch can wait long for its answer, and would add every partition that it lists to the session.
        let needs_own_request = self.outcomes.has_commits() && self.ledger.has_unsent(is_own)
            || self.ledger.has_unsent(is_unwanted);
        let has_records_waiting = self.acquired.iter().any(|acquired| is_own(&acquired.origin));
        let (is_open, is_idle) = (session.epoch > 0, session.wanted.is_empty());
        let may_fetch = !is_idle && !needs_own_request && !has_records_waiting && cx.may_try(session.retry);
        if may_fetch && self.fetch(id, member, cx) || !is_open {
            return;
        }
        let entries = self.ledger.take_unsent(is_own);
        let is_needed = match cx.life {
            Life::Open => !is_idle || has_records_waiting || self.ledger.needs(serial),
            _ => self.ledger.has_unsent(is_own),
        };
        if !entries.is_empty() || !is_needed {
            self.acknowledge(id, entries, !is_needed, member, cx);
        }
    }

    pub(super) fn measure_handler(&mut self, now: Instant) {
        self.window.observe(self.ledger.workload(), !self.acquired.is_empty(), now);
    }

    fn ask_of(&self, session: &Session, cx: &Context) -> Ask {
        let room = cx.config.max_poll_records.saturating_sub(self.ledger.held());
        if self.window.is_ample() && !self.has_strict_limit {
            return Ask { max_records: room, is_exact: false };
        }
        let room = room.min(self.window.size().saturating_sub(self.ledger.workload().unfinished));
        let asked = self.sessions.values().map(|session| session.asked().1);
        let promised = asked.chain(self.acquired.iter().map(Acquired::len)).fold(0, usize::saturating_add);
        // Until the connection is up, a broker is taken for a current one. The request fails unsent if it is not.
        let versions = cx.client.network_client().api_versions(session.node.lane(Lane::FETCH));
        let has_limit =
            versions.and_then(|all| all.range(ApiKey::SHARE_FETCH)).is_none_or(|range| range.max >= 2);
        if !has_limit && !self.has_strict_limit && self.window.is_tight() {
            // Kafka 4.1 gives whole batches. The least that can be had is one batch, from one broker at a time.
            let is_idle = promised == 0 && room > 0;
            return Ask { max_records: usize::from(is_idle), is_exact: false };
        }
        // The brokers share the limit, and take turns if it is too small for them all.
        let brokers = self.sessions.values().filter(|session| !session.wanted.is_empty()).count();
        let share = cx.config.max_poll_records.min(self.window.size()).div_ceil(brokers.max(1));
        Ask {
            max_records: room.saturating_sub(promised).min(share),
            is_exact: has_limit || self.has_strict_limit,
        }
    }

    /// Says whether there was room for it.
    fn fetch(&mut self, id: NodeId, member: &Member, cx: &mut Context) -> bool {
        let Some(Ask { max_records: max_records @ 1.., is_exact }) =
            self.sessions.get(&id).map(|it| self.ask_of(it, cx))
        else {
            return false;
        };
        let max_records = max_records.min(1 << 30);
        let share = self.budget.share(self.sessions.len(), cx);
        let room = self
            .budget
            .room_or_wake(share / 2, self.sessions.values().map(|session| session.asked().0).sum());
        let (Some(room), Some(session)) = (room, self.sessions.get_mut(&id)) else {
            self.awaits_room = true;
            return false;
        };
        let (max_bytes, config) = (room.min(share).max(1), &cx.config);
        let entries = self.ledger.take_unsent(|origin| {
            origin.session == session.serial && session.wanted.contains_key(&origin.id())
        });
        let request = (session.fetch_request(&entries))
            .group_id(&*member.link.group_id)
            .member_id(&*member.id)
            .max_wait_ms(millis(config.fetch_max_wait))
            .min_bytes(config.fetch_min_bytes.min(max_bytes) as i32)
            .max_bytes(max_bytes as i32)
            .max_records(max_records as i32)
            .batch_size(max_records as i32)
            .share_acquire_mode(i8::from(is_exact));
        let request = ClientRequest::new(request)
            .timeout(config.client.request_timeout.saturating_add(config.fetch_max_wait));
        cx.counters.fetches += 1;
        session.last_fetch = cx.counters.fetches;
        let future = cx.send(session.node.lane(Lane::FETCH), request);
        session.in_flight = Some(InFlight {
            call: Call::Fetch { future, sent_at: cx.now, awaited_at: cx.now, max_bytes, max_records },
            entries,
        });
        true
    }

    fn acknowledge(&mut self, id: NodeId, entries: Entries, closes: bool, member: &Member, cx: &mut Context) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let request = session
            .acknowledge_request(&entries, closes)
            .group_id(&*member.link.group_id)
            .member_id(&*member.id);
        // The broker ties a session to the connection that opened it.
        let future = cx.send(session.node.lane(Lane::FETCH), request);
        session.in_flight = Some(InFlight { call: Call::Acknowledge { future, closes }, entries });
    }

    pub(super) fn next_event(&mut self, cx: &mut Context) -> Option<ShareEvent> {
        let now = cx.client.network_client().now();
        self.measure_handler(now);
        while let Some(acquired) = self.acquired.front_mut() {
            if acquired.lock.ends_by.is_some_and(|end| end <= now) {
                let notice = Notice::Expired(self.acquired.pop_front()?.origin.partition);
                log::warn!("{notice}");
                cx.has_work = true;
                return Some(ShareEvent::Notice(notice));
            }
            self.budget.limit_events(self.window.event_size(acquired.lock.ends_by.map(|end| end - now)));
            let next = acquired.next(&mut self.budget, &self.ledger);
            if acquired.is_finished() {
                self.acquired.pop_front();
                cx.has_work = true;
            }
            match next {
                Next::Records(records) => {
                    cx.counters.records_consumed += records.span.count as u64;
                    cx.counters.bytes_consumed += records.span.bytes.len() as u64;
                    self.budget.end_starvation();
                    return Some(ShareEvent::Records(records));
                }
                Next::Error(error) => {
                    log::warn!("{error}");
                    return Some(ShareEvent::Error(error));
                }
                Next::NoRoom => {
                    cx.has_work |= !std::mem::replace(&mut self.awaits_reserve, true);
                    break;
                }
                Next::Finished => {}
            }
        }
        None
    }

    /// Fails all that has not ended, for a close whose time has run out.
    pub(super) fn abandon(&mut self, error: &OperationError, cx: &mut Context) {
        let in_flight =
            std::mem::take(&mut self.sessions).into_values().filter_map(|session| session.in_flight);
        in_flight.for_each(|in_flight| self.outcomes.fail(in_flight.entries, error));
        self.outcomes.fail(self.ledger.take_unsent(|_| true), error);
        self.outcomes.end_commits(|_| false, cx);
        self.acquired.clear();
    }
}

fn is_wanted(topic: &str, cx: &Context) -> bool {
    cx.life == Life::Open && cx.subscription.topics().is_some_and(|topics| topics.contains(topic))
}
