//! [`Routes`]: for each connection, the partitions that have a batch for it. So a poll never looks at an idle partition.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use crate::client::{Cluster, Destination, Key, Lane, NetworkClient, Node, PartitionMetadata};
use crate::common::{NodeId, earliest};
use crate::producer::accumulator::{PartitionId, RecordAccumulator};
use crate::producer::guarantee::Guarantee;
use crate::producer::idempotence::{Confirmation, Identity};
use crate::producer::partitioning::Backlogs;
use crate::producer::settings::Settings;

/// A broker that has had batches for this much longer than their linger, and has acknowledged none, may be hung.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Routes {
    settings: Settings,
    routes: BTreeMap<Key, Route>,
    /// By the topic's slot and the partition's index.
    listings: Vec<Vec<Listing>>,
    /// The lane that each broker's last partition was given.
    last_lanes: BTreeMap<NodeId, u32>,
    /// Partitions to look at again when their backoffs end.
    timers: BTreeSet<(Instant, PartitionId)>,
    /// What the accumulator had hurried, and the producer's identity, when partitions were last lined up.
    hurried_through: u64,
    identity: Option<Identity>,
}

struct Route {
    to: Destination,
    /// A partition goes to the back after each of its batches. An entry may have gone stale.
    queue: VecDeque<PartitionId>,
    /// When the first of their batches is sendable.
    due_at: Option<Instant>,
    drained_at: Option<Instant>,
    confirmation: Confirmation,
    /// The charge of its partitions' batches that have not finished.
    backlog: usize,
    /// When that backlog began, or when the broker last acknowledged a batch.
    backlog_since: Option<Instant>,
}

/// Where the routes have one partition.
#[derive(Clone, Copy, Default)]
struct Listing {
    /// The route in whose queue it stands.
    queued_on: Option<Key>,
    /// What it counts for in a route's backlog.
    backlog: Option<(Key, usize)>,
}

impl Routes {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            routes: BTreeMap::new(),
            listings: Vec::new(),
            last_lanes: BTreeMap::new(),
            timers: BTreeSet::new(),
            hurried_through: 0,
            identity: None,
        }
    }

    /// Gives a partition the route to the leader that the metadata has for it, if any.
    pub(crate) fn follow_leader(
        &mut self,
        id: PartitionId,
        accumulator: &mut RecordAccumulator,
        cluster: &Cluster,
    ) {
        let topic = cluster.topic(accumulator.topics()[id.topic].handle().name());
        let known = topic.and_then(|topic| topic.partitions().get(id.index));
        let leader = known.and_then(|known| cluster.node(known.leader()?));
        accumulator.update(id, |partition| {
            let route = leader.map(|leader| self.assign(leader, partition.route()));
            if let (Some(topic), Some((former, _))) = (topic, partition.route())
                && leader.map(Node::id) != Some(former)
            {
                log::debug!("partition {}-{} is no longer led by broker {former}", topic.name(), id.index);
            }
            partition.set_leader(route, known.and_then(PartitionMetadata::leader_epoch));
        });
    }

    /// The route for a partition that `leader` leads. It keeps its `current` one while the leader stays.
    fn assign(&mut self, leader: &Node, current: Option<Key>) -> Key {
        let lane = match current {
            Some((node, lane)) if node == leader.id() => lane,
            _ => {
                let last = self.last_lanes.entry(leader.id());
                Lane(*last.and_modify(|last| *last = (*last + 1) % self.settings.lanes).or_default())
            }
        };
        let to = leader.lane(lane);
        let route = self.routes.entry(to.key()).or_insert_with(|| Route {
            to: to.clone(),
            queue: VecDeque::new(),
            due_at: None,
            drained_at: None,
            confirmation: Confirmation::default(),
            backlog: 0,
            backlog_since: None,
        });
        // The broker may have moved to another address.
        route.to = to;
        route.to.key()
    }

    pub(crate) fn retain_nodes(&mut self, keep: impl Fn(NodeId) -> bool) {
        for (key, route) in self.routes.extract_if(.., |&(node, _), _| !keep(node)) {
            for id in route.queue {
                self.listings[id.topic][id.index].queued_on.take_if(|queued_on| *queued_on == key);
            }
        }
        self.last_lanes.retain(|&node, _| keep(node));
    }

    /// Lines up every partition that has changed, or whose backoff has ended, if it has a batch that may go.
    pub(crate) fn schedule(&mut self, accumulator: &mut RecordAccumulator, guarantee: &mut Guarantee) {
        let now = accumulator.now();
        if std::mem::replace(&mut self.hurried_through, accumulator.hurried_through()) != self.hurried_through
        {
            for route in self.routes.values_mut() {
                route.due_at = route.due_at.map(|due_at| due_at.min(now));
            }
        }
        if std::mem::replace(&mut self.identity, guarantee.identity()) != self.identity {
            for id in accumulator.busy_partitions() {
                accumulator.touch(id);
            }
        }
        while let Some(&(at, id)) = self.timers.first()
            && at <= now
        {
            self.timers.pop_first();
            accumulator.touch(id);
        }
        while let Some(id) = accumulator.pop_changed() {
            self.line_up(id, accumulator, guarantee);
        }
    }

    fn line_up(&mut self, id: PartitionId, accumulator: &mut RecordAccumulator, guarantee: &mut Guarantee) {
        let Some(partition) = accumulator.topics().partition(id) else { return };
        let now = accumulator.now();
        self.count_backlog(id, partition.route().map(|key| (key, partition.charge())), now);
        let listing = &mut self.listings[id.topic][id.index];
        listing.queued_on.take_if(|queued_on| Some(*queued_on) != partition.route());
        if partition.queued() == 0 {
            return;
        }
        self.timers.extend(partition.backoff_end(now).map(|until| (until, id)));
        let Some(key) = partition.route() else { return accumulator.want_metadata(id.topic) };
        if let Some(manager) = guarantee.transactions_mut() {
            manager.on_batch_for(id);
        }
        if let Some((_, sendable_at)) = guarantee.sendable(id, accumulator)
            && let Some(route) = self.routes.get_mut(&key)
        {
            if listing.queued_on.replace(key).is_none() {
                route.queue.push_back(id);
            }
            route.due_at = earliest([route.due_at, Some(sendable_at)]);
        }
    }

    /// Keeps the routes' backlogs true to a partition's batches and to its leader.
    fn count_backlog(&mut self, id: PartitionId, backlog: Option<(Key, usize)>, now: Instant) {
        self.listings.resize_with(self.listings.len().max(id.topic + 1), Vec::new);
        let of_topic = &mut self.listings[id.topic];
        of_topic.resize(of_topic.len().max(id.index + 1), Listing::default());
        let previous = std::mem::replace(&mut of_topic[id.index].backlog, backlog);
        // Adding comes first, so that a backlog which merely changes is not taken for one that begins.
        if let Some((key, bytes)) = backlog
            && let Some(route) = self.routes.get_mut(&key)
        {
            if route.backlog == 0 {
                route.backlog_since = Some(now);
            }
            route.backlog += bytes;
        }
        if let Some((key, bytes)) = previous
            && let Some(route) = self.routes.get_mut(&key)
        {
            // The bytes may have been added to an earlier route, to a broker that has left and come back.
            route.backlog = route.backlog.saturating_sub(bytes);
        }
    }

    pub(super) fn on_acknowledged(&mut self, key: Key, now: Instant) {
        if let Some(route) = self.routes.get_mut(&key) {
            route.backlog_since = Some(now);
        }
    }

    /// The first connection after `previous` that has a batch to send now.
    pub(super) fn next_due(
        &mut self,
        mut previous: Option<Key>,
        accumulator: &RecordAccumulator,
        guarantee: &Guarantee,
    ) -> Option<Destination> {
        loop {
            let mut rest = self.routes.range((previous.map_or(Unbounded, Excluded), Unbounded));
            let (&key, _) =
                rest.find(|(_, route)| route.due_at.is_some_and(|due_at| due_at <= accumulator.now()))?;
            if self.front(key, accumulator, guarantee).is_some() {
                return Some(self.routes[&key].to.clone());
            }
            previous = Some(key);
        }
    }

    /// Whether the connection is known to lead to the cluster that gave the producer id. If not, that is being found out.
    pub(super) fn confirm(&mut self, to: &Destination, client: &mut NetworkClient) -> bool {
        let route = self.routes.get_mut(&to.key());
        !self.settings.is_idempotent || route.is_some_and(|route| route.confirmation.advance(to, client))
    }

    /// The first partition in a route's queue that can send, and its batch's place. Those before it are dropped,
    /// to be lined up again by whatever frees them.
    pub(super) fn front(
        &mut self,
        key: Key,
        accumulator: &RecordAccumulator,
        guarantee: &Guarantee,
    ) -> Option<(PartitionId, usize)> {
        while let Some(id) = self.queued(key, 0) {
            match self.sendable_on(key, id, accumulator, guarantee) {
                Some((place, _)) => return Some((id, place)),
                None => self.pop_front(key),
            }
        }
        self.routes.get_mut(&key)?.due_at = None;
        None
    }

    pub(super) fn queued(&self, key: Key, position: usize) -> Option<PartitionId> {
        self.routes.get(&key)?.queue.get(position).copied()
    }

    /// As `Guarantee::sendable`, unless the partition's entry in this route's queue is stale.
    pub(super) fn sendable_on(
        &self,
        key: Key,
        id: PartitionId,
        accumulator: &RecordAccumulator,
        guarantee: &Guarantee,
    ) -> Option<(usize, Instant)> {
        let is_listed = self.listings[id.topic][id.index].queued_on == Some(key);
        if is_listed { guarantee.sendable(id, accumulator) } else { None }
    }

    pub(super) fn pop_front(&mut self, key: Key) {
        if let Some(id) = self.routes.get_mut(&key).and_then(|route| route.queue.pop_front()) {
            self.listings[id.topic][id.index].queued_on.take_if(|queued_on| *queued_on == key);
        }
    }

    /// A request has been filled from the route's queue, so it is next due with the first of those that are left.
    pub(super) fn on_drained(&mut self, key: Key, accumulator: &RecordAccumulator, guarantee: &Guarantee) {
        let now = accumulator.now();
        let Some(route) = self.routes.get_mut(&key) else { return };
        route.drained_at = Some(now);
        route.due_at = None;
        for &id in &route.queue {
            route.due_at = earliest([route.due_at, guarantee.sendable(id, accumulator).map(|(_, at)| at)]);
            if route.due_at.is_some_and(|due_at| due_at <= now) {
                break;
            }
        }
    }

    /// A route that is due but cannot send is left to the client's own deadline.
    pub(crate) fn deadline(&self, client: &NetworkClient) -> Option<Instant> {
        let now = client.polled_at();
        let can_advance = |route: &Route| {
            client.can_advance(&route.to, now) && !route.confirmation.is_awaited(&route.to, client)
        };
        let of_routes = self
            .routes
            .values()
            .map(|route| route.due_at.filter(|&due_at| due_at > now || can_advance(route)));
        earliest(of_routes.chain([self.timers.first().map(|&(at, _)| at)]))
    }
}

impl Backlogs for Routes {
    fn count(&self) -> usize {
        self.routes.len()
    }

    fn load(&self, route: Key, now: Instant) -> Option<(bool, usize)> {
        let route = self.routes.get(&route)?;
        let time_since = |since: Instant| now.saturating_duration_since(since);
        // Java's `partitioner.availability.timeout.ms` counts from when a batch was first sendable and none was taken.
        let unsent_for = route.due_at.and(route.due_at.max(route.drained_at)).map(time_since);
        let is_unavailable = self.settings.availability_timeout.is_some_and(|limit| unsent_for > Some(limit));
        let unacknowledged_for = route.backlog_since.filter(|_| route.backlog > 0).map(time_since);
        Some((
            is_unavailable || unacknowledged_for > Some(self.settings.linger.saturating_add(PATIENCE)),
            route.backlog,
        ))
    }
}
