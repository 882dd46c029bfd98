//! [`Routes`]: lines each partition that has a batch up on its leader's connection. So a poll never looks at an idle one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Instant;

use super::route::Route;
use crate::client::{Cluster, Key, Lane, NetworkClient, Node, PartitionMetadata};
use crate::common::{NodeId, earliest};
use crate::producer::accumulator::{PartitionId, RecordAccumulator};
use crate::producer::guarantee::Guarantee;
use crate::producer::idempotence::Identity;
use crate::producer::partitioning::Backlogs;
use crate::producer::settings::Settings;

pub(crate) struct Routes {
    settings: Settings,
    routes: BTreeMap<Key, Route>,
    /// What each partition counts for in which route's backlog, by the topic's slot and the partition's index.
    backlogs: Vec<Vec<Option<(Key, usize)>>>,
    /// The lane that each broker's last partition was given.
    last_lanes: BTreeMap<NodeId, u32>,
    /// Partitions to look at again when their backoffs end.
    timers: BTreeSet<(Instant, PartitionId)>,
    /// What the accumulator had hurried, and the producer's identity, when partitions were last lined up.
    hurried_through: u64,
    identity: Option<Identity>,
}

impl Routes {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            routes: BTreeMap::new(),
            backlogs: Vec::new(),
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
        let route = self.routes.entry(to.key()).or_insert_with(|| Route::new(to.clone()));
        // The broker may have moved to another address.
        route.to = to;
        route.to.key()
    }

    /// The bytes that would fill every connection's requests in flight, and the next request of each.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        let per_route = self.settings.max_request_size.saturating_mul(self.settings.max_in_flight + 1);
        per_route.saturating_mul(self.routes.len().max(1))
    }

    pub(super) fn is_any_due(&self, now: Instant) -> bool {
        self.routes.values().any(|route| route.is_due(now))
    }

    pub(crate) fn retain_nodes(&mut self, keep: impl Fn(NodeId) -> bool) {
        self.routes.retain(|&(node, _), _| keep(node));
        self.last_lanes.retain(|&node, _| keep(node));
    }

    /// Lines up every partition that has changed, or whose backoff has ended, if it has a batch that may go.
    pub(crate) fn schedule(&mut self, accumulator: &mut RecordAccumulator, guarantee: &mut Guarantee) {
        let now = accumulator.now();
        if std::mem::replace(&mut self.hurried_through, accumulator.hurried_through()) != self.hurried_through
        {
            for route in self.routes.values_mut() {
                route.end_linger(now);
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
            route.line_up(id, sendable_at);
        }
    }

    /// Keeps the routes' backlogs true to a partition's batches and to its leader.
    fn count_backlog(&mut self, id: PartitionId, backlog: Option<(Key, usize)>, now: Instant) {
        self.backlogs.resize_with(self.backlogs.len().max(id.topic + 1), Vec::new);
        let of_topic = &mut self.backlogs[id.topic];
        of_topic.resize(of_topic.len().max(id.index + 1), None);
        let previous = std::mem::replace(&mut of_topic[id.index], backlog);
        // Adding comes first, so that a backlog which merely changes is not taken for one that begins.
        if let Some((key, bytes)) = backlog
            && let Some(route) = self.routes.get_mut(&key)
        {
            route.add_backlog(bytes, now);
        }
        if let Some((key, bytes)) = previous
            && let Some(route) = self.routes.get_mut(&key)
        {
            route.remove_backlog(bytes);
        }
    }

    pub(super) fn on_acknowledged(&mut self, key: Key, now: Instant) {
        if let Some(route) = self.routes.get_mut(&key) {
            route.on_acknowledged(now);
        }
    }

    /// The first route after `previous` whose time has come.
    pub(super) fn next_due(&mut self, previous: Option<Key>, now: Instant) -> Option<&mut Route> {
        let rest = self.routes.range_mut((previous.map_or(Unbounded, Excluded), Unbounded));
        rest.map(|(_, route)| route).find(|route| route.is_due(now))
    }

    pub(crate) fn deadline(&self, client: &NetworkClient) -> Option<Instant> {
        let of_routes = self.routes.values().map(|route| route.deadline(client));
        earliest(of_routes.chain([self.timers.first().map(|&(at, _)| at)]))
    }
}

impl Backlogs for Routes {
    fn count(&self) -> usize {
        self.routes.len()
    }

    fn load(&self, route: Key, now: Instant) -> Option<(bool, usize)> {
        Some(self.routes.get(&route)?.load(&self.settings, now))
    }
}
