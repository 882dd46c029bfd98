//! [`Fetcher`]: which broker each partition is fetched from, and when the budget allows the next fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::broker::{Broker, FetchSettings, Sizing};
use super::paused::{self, Shortage};
use super::responses::{Arrival, read_response};
use super::session::{Wanted, set_member};
use crate::client::{Checkup, IsolationLevel, Network, RequestFuture};
use crate::common::{NodeId, Pollable, TopicPartition};
use crate::consumer::assignment::{Assignment, Fetchable, PartitionState};
use crate::consumer::{ConsumerConfig, Event};
use crate::fetch::{Budget, Counters};
use crate::group::{Events, Notice};
use crate::network::MemoryPool;
use crate::protocol::messages::FetchResponse;

/// One response is read while the next is fetched.
const MAX_BUFFERED_RESPONSES: usize = 2;
/// Writing the next fetch takes longer than reading this many bytes of records does.
const TRICKLE: usize = 16 * 1024;
/// A shorter `fetch_max_wait` is not worth a second connection.
const LONG_POLL: Duration = Duration::from_millis(100);

pub(crate) struct Fetcher {
    settings: FetchSettings,
    brokers: BTreeMap<NodeId, Broker>,
    /// For the partitions that were resumed, sought or added while their broker's fetch was waiting for others.
    interim: BTreeMap<NodeId, Broker>,
    /// The broker that each readable partition is fetched from.
    routes: BTreeMap<TopicPartition, NodeId>,
    leaderless: BTreeSet<TopicPartition>,
    /// The metadata's version when an update was last asked for on their behalf.
    asked_at: Option<u64>,
    /// When a partition's backoff, or its time on a follower, ends.
    timers: BTreeSet<(Instant, TopicPartition)>,
    pub(super) budget: Budget,
    /// A fetch was held back in the last turn for want of room in the budget.
    awaits_room: bool,
    pub(super) shortage: Shortage,
    /// The size of the largest batch in the last response that had any.
    largest_batch: usize,
    /// The bytes of records that have come in this turn.
    arrived: usize,
    pub(super) counters: Counters,
    closing: Vec<RequestFuture<FetchResponse>>,
}

impl Fetcher {
    pub(crate) fn new(config: &ConsumerConfig, pool: MemoryPool, network: &Network) -> Self {
        Self {
            settings: FetchSettings {
                common: config.common.clone(),
                isolation_level: config.effective_isolation_level(),
                max_partition_fetch_bytes: config.max_partition_fetch_bytes,
            },
            brokers: BTreeMap::new(),
            interim: BTreeMap::new(),
            routes: BTreeMap::new(),
            leaderless: BTreeSet::new(),
            asked_at: None,
            timers: BTreeSet::new(),
            budget: Budget::new(pool, &config.common, network.client().waker()),
            awaits_room: false,
            shortage: Shortage::default(),
            largest_batch: 0,
            arrived: 0,
            counters: Counters::default(),
            closing: Vec::new(),
        }
    }

    pub(crate) fn set_isolation_level(&mut self, level: IsolationLevel) {
        self.settings.isolation_level = level;
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    pub(crate) fn buffer_used(&self) -> usize {
        self.budget.used()
    }

    pub(crate) fn check(&self, checkup: &mut Checkup<'_>) {
        self.budget.check(checkup);
    }

    /// Whether each broker has been asked for all of its readable partitions since there had been this many fetches.
    pub(crate) fn has_fetched_all_since(&self, fetches: u64) -> bool {
        self.brokers.values().all(|broker| {
            let is_recent = broker.last_fetch > fetches || broker.in_flight.is_some();
            broker.partition_count == 0
                || is_recent && broker.session.members().len() >= broker.partition_count
        })
    }

    pub(crate) fn has_work(&self, assignment: &Assignment) -> bool {
        assignment.has_refetch() || self.budget.needs_review(self.is_stuck(assignment))
    }

    /// Reads the responses that have come. It returns the partitions whose offsets were out of range, with those offsets.
    pub(crate) fn collect(
        &mut self,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) -> Vec<(TopicPartition, i64)> {
        let mut arrival = Arrival { fetch_count: self.counters.fetches, ..Arrival::default() };
        for (&node, broker) in self.brokers.iter_mut().chain(&mut self.interim) {
            read_response(node, broker, &self.settings, &self.budget, &mut arrival, assignment, network);
        }
        self.arrived = arrival.bytes;
        self.counters.bytes_fetched += arrival.bytes as u64;
        self.largest_batch = arrival.largest_batch.unwrap_or(self.largest_batch);
        for error in arrival.errors {
            events.error(error);
        }
        arrival.out_of_range
    }

    pub(crate) fn send(
        &mut self,
        assignment: &mut Assignment,
        network: &mut Network,
        events: &mut Events<Event>,
    ) {
        while let Some(&(at, _)) = self.timers.first()
            && network.has_passed(at)
            && let Some((_, partition)) = self.timers.pop_first()
        {
            self.route(partition, assignment, network);
        }
        while let Some(partition) = assignment.pop_refetch() {
            self.route(partition, assignment, network);
        }
        let version = network.metadata().version();
        if !self.leaderless.is_empty() && self.asked_at.replace(version) != Some(version) {
            network.metadata_mut().request_update();
        }

        let mut idle = Vec::new();
        self.brokers.retain(|&node, broker| {
            if broker.in_flight.is_none()
                && !broker.session.wanted().is_empty()
                && network.may_try(broker.retry)
            {
                idle.push((broker.last_fetch, node));
            }
            broker.in_flight.is_some() || broker.partition_count > 0 || network.cluster().node(node).is_some()
        });
        // When room is short, the broker that has waited longest gets it.
        idle.sort_unstable();
        self.awaits_room = false;
        self.shortage.begin_turn();
        for (_, node) in idle {
            self.fetch_from(node, assignment, network);
        }
        self.fetch_left_out(assignment, network);

        for broker in self.brokers.values_mut() {
            broker.watch_silence(&self.settings.common, assignment, network);
        }
        if self.budget.awaits_reserve() {
            paused::close_batches(assignment);
        }
        if self.budget.review(self.is_stuck(assignment), network) {
            events.notice(Notice::Starved);
        }
    }

    /// Tells the partition's broker what is wanted of it now, and the broker that it had before that nothing is.
    fn route(&mut self, partition: TopicPartition, assignment: &mut Assignment, network: &mut Network) {
        let now = network.now();
        let fetchable = assignment.get(&partition).ok().and_then(PartitionState::fetchable);
        let node = fetchable.and_then(|fetchable| node_for(&fetchable, now));
        set_member(&mut self.leaderless, &partition, fetchable.is_some_and(|it| it.source.leader.is_none()));
        let previous = match node {
            Some(node) => self.routes.insert(partition.clone(), node),
            None => self.routes.remove(&partition),
        };
        if let Some(broker) = previous.filter(|_| previous != node).and_then(|id| self.brokers.get_mut(&id)) {
            broker.partition_count -= 1;
            broker.session.want(&partition, None);
            broker.full.remove(&partition);
        }
        let Some(fetchable) = fetchable else { return };
        let Some(node) = node else { return assignment.stalls().on_wait(&partition, now) };

        let backoff_end = fetchable.retry.waits_until(now);
        let replica_end = fetchable.source.read_replica.map(|(_, until)| until).filter(|&until| now < until);
        for at in backoff_end.into_iter().chain(replica_end) {
            network.wake_at(at);
            self.timers.insert((at, partition.clone()));
        }
        let is_full = backoff_end.is_none() && fetchable.buffered_responses >= MAX_BUFFERED_RESPONSES;
        if is_full || backoff_end.is_none() && fetchable.must_drain {
            assignment.stalls().on_idle(&partition);
        }
        let wanted = Wanted {
            generation: fetchable.generation,
            topic_id: fetchable.source.topic_id,
            offset: fetchable.offset,
            leader_epoch: fetchable.source.leader_epoch.unwrap_or(-1),
            is_lagging: fetchable.is_lagging,
            is_drained: fetchable.buffered_responses == 0,
            last_served: fetchable.last_served,
        };
        let is_wanted = backoff_end.is_none() && !is_full && !fetchable.must_drain;
        let broker = self.brokers.entry(node).or_default();
        broker.partition_count += usize::from(previous != Some(node));
        broker.session.want(&partition, is_wanted.then_some(wanted));
        set_member(&mut broker.full, &partition, is_full);
    }

    fn fetch_from(&mut self, id: NodeId, assignment: &mut Assignment, network: &mut Network) {
        let Some(node) = network.cluster().node(id).cloned() else { return };
        let has_full = !self.brokers[&id].full.is_empty();
        let sizing = if has_full { None } else { self.find_room(id, assignment, network) };
        let Some(broker) = self.brokers.get_mut(&id) else { return };
        let Some(sizing) = sizing else { return broker.on_withheld(assignment.stalls()) };
        // At the end of the log there is nothing to fetch ahead, so a few fresh records go to the application first.
        let is_urgent = broker.session.lagging_count() > 0 || !(1..=TRICKLE).contains(&self.arrived);
        broker.fetch(&node, sizing, is_urgent, &self.settings, network);
        self.counters.fetches += 1;
        broker.last_fetch = self.counters.fetches;
        self.budget.on_progress();
    }

    /// A broker answers one request at a time on a connection, and a fetch cannot be called back. So the partitions
    /// that a waiting fetch does not cover are fetched on another connection until it returns.
    fn fetch_left_out(&mut self, assignment: &mut Assignment, network: &mut Network) {
        let is_waiting = |broker: &Broker| broker.in_flight.as_ref().is_some_and(|fetch| fetch.may_wait);
        self.interim.retain(|id, interim| {
            interim.in_flight.is_some() || self.brokers.get(id).is_some_and(is_waiting)
        });
        if self.settings.common.fetch_max_wait < LONG_POLL {
            return;
        }
        let has_left_out = |broker: &Broker| is_waiting(broker) && broker.session.left_out().next().is_some();
        let behind = self.brokers.iter().filter(|(_, broker)| has_left_out(broker));
        for id in Vec::from_iter(behind.map(|(&id, _)| id)) {
            let interim = self.interim.entry(id).or_insert_with(Broker::interim);
            if interim.in_flight.is_none()
                && network.may_try(interim.retry)
                && let Some(node) = network.cluster().node(id).cloned()
                && let Some(sizing) = self.find_room(id, assignment, network)
                && let Some(interim) = self.interim.get_mut(&id)
            {
                interim.session = self.brokers[&id].session.left_out().collect();
                interim.fetch(&node, sizing, true, &self.settings, network);
                self.counters.fetches += 1;
            }
        }
    }

    /// How much the next fetch from a broker may ask for, if that is at least half of its share.
    fn find_room(
        &mut self,
        id: NodeId,
        assignment: &mut Assignment,
        network: &mut Network,
    ) -> Option<Sizing> {
        let broker_count = self.brokers.values().filter(|broker| broker.partition_count > 0).count();
        let share = self.budget.share(broker_count);
        let asked = self.in_flight_bytes().sum();
        let mut room = self.budget.room_or_wake(share / 2, asked);
        // Fetching ahead for one partition is no reason to fetch another's records twice.
        if room.is_none()
            && !assignment.paused_with_buffer().is_empty()
            && self.brokers[&id].session.wanted().values().any(|wanted| wanted.is_drained)
            && self.shortage.has_lasted(network)
        {
            paused::drop_buffers(assignment, share, || self.budget.room_or_wake(share / 2, asked).is_some());
            self.budget.on_progress();
            room = self.budget.room_or_wake(share / 2, asked);
        }
        self.awaits_room |= room.is_none();
        Some(Sizing {
            room: room?.min(share),
            largest_batch: self.largest_batch,
            paused_sharers: assignment.paused_with_buffer().len() / broker_count.max(1),
        })
    }

    /// What each fetch in flight has asked for.
    fn in_flight_bytes(&self) -> impl Iterator<Item = usize> {
        let brokers = self.brokers.values().chain(self.interim.values());
        brokers.filter_map(|broker| Some(broker.in_flight.as_ref()?.max_bytes))
    }

    /// Whether only records that the application holds are left in a full budget.
    fn is_stuck(&self, assignment: &Assignment) -> bool {
        self.awaits_room && assignment.ready().is_empty() && self.in_flight_bytes().next().is_none()
    }

    /// Ends the sessions, and returns whether that is done.
    pub(crate) fn close(&mut self, network: &mut Network) -> bool {
        self.interim.clear();
        for (id, broker) in std::mem::take(&mut self.brokers) {
            if let Some(node) = network.cluster().node(id).cloned() {
                self.closing.extend(broker.close(&node, network));
            }
        }
        self.closing.iter().all(RequestFuture::is_done)
    }
}

/// `None` if it has no leader, or if its start is not stored yet. The records of such a partition could not be returned,
/// and would fill buffers that the others need.
fn node_for(fetchable: &Fetchable, now: Instant) -> Option<NodeId> {
    let leader = fetchable.source.leader.filter(|_| !fetchable.lacks_start)?;
    let replica = fetchable.source.read_replica.filter(|&(_, until)| now < until);
    Some(replica.map_or(leader, |(replica, _)| replica))
}
