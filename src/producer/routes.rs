use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use super::confirmation::Confirmation;
use super::partition::PartitionId;
use crate::client::{Destination, Key, Lane, NetworkClient, Node};
use crate::common::{NodeId, earliest};

/// One connection, and the partitions that have a batch for it. So a poll never looks at an idle partition.
pub(super) struct Route {
    pub(super) to: Destination,
    /// A partition goes to the back after each of its batches. An entry may have gone stale.
    pub(super) queue: VecDeque<PartitionId>,
    /// When the first of their batches is sendable.
    pub(super) due_at: Option<Instant>,
    pub(super) drained_at: Option<Instant>,
    pub(super) confirmation: Confirmation,
    pub(super) backlog: Backlog,
}

/// The batches of a route's partitions that have not ended.
#[derive(Default)]
pub(super) struct Backlog {
    bytes: usize,
    /// When it began, or when the broker last acknowledged a batch.
    since: Option<Instant>,
}

impl Backlog {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn unacknowledged_for(&self, now: Instant) -> Duration {
        self.since
            .filter(|_| self.bytes > 0)
            .map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }

    pub(super) fn add(&mut self, bytes: usize, now: Instant) {
        if self.bytes == 0 {
            self.since = Some(now);
        }
        self.bytes += bytes;
    }

    /// The bytes may have been added to an earlier route, to a broker that has left and come back.
    pub(super) fn remove(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_sub(bytes);
    }

    pub(super) fn on_acknowledged(&mut self, now: Instant) {
        self.since = Some(now);
    }
}

impl Route {
    /// Since when it has had a sendable batch and taken none.
    pub(super) fn stalled_since(&self) -> Option<Instant> {
        self.due_at.and(self.due_at.max(self.drained_at))
    }
}

#[derive(Default)]
pub(super) struct Routes {
    pub(super) by_key: BTreeMap<Key, Route>,
    /// The lane that each broker's last partition was given.
    last_lanes: BTreeMap<NodeId, u32>,
}

impl Routes {
    /// The route for a partition that `leader` leads. It keeps its `current` one while the leader stays.
    pub(super) fn assign(&mut self, leader: &Node, current: Option<Key>, lanes: u32) -> Key {
        let lane = current.filter(|&(node, _)| node == leader.id()).map_or_else(
            || {
                Lane(
                    *self
                        .last_lanes
                        .entry(leader.id())
                        .and_modify(|last| *last = (*last + 1) % lanes)
                        .or_default(),
                )
            },
            |(_, lane)| lane,
        );
        let to = leader.lane(lane);
        let key = to.key();
        let new = || Route {
            to: to.clone(),
            queue: VecDeque::new(),
            due_at: None,
            drained_at: None,
            confirmation: Confirmation::default(),
            backlog: Backlog::default(),
        };
        self.by_key.entry(key).or_insert_with(new).to = to.clone();
        key
    }

    pub(super) fn retain_nodes(&mut self, keep: impl Fn(NodeId) -> bool) {
        self.by_key.retain(|&(node, _), _| keep(node));
        self.last_lanes.retain(|&node, _| keep(node));
    }

    /// The first route after `previous` that has a sendable batch.
    pub(super) fn next_due(&self, previous: Option<Key>, now: Instant) -> Option<Key> {
        let mut rest = self.by_key.range((previous.map_or(Unbounded, Excluded), Unbounded));
        rest.find(|(_, route)| route.due_at.is_some_and(|due| due <= now)).map(|(&key, _)| key)
    }

    /// A route that is due but cannot send is left to the client's own deadline.
    pub(super) fn deadline(&self, client: &NetworkClient) -> Option<Instant> {
        let now = client.polled_at();
        let can_advance = |route: &Route| {
            client.can_advance(&route.to, now) && !route.confirmation.is_awaited(&route.to, client)
        };
        earliest(
            self.by_key.values().map(|route| route.due_at.filter(|&due| due > now || can_advance(route))),
        )
    }
}
