use std::collections::BTreeMap;
use std::time::Instant;

use super::Connection;
use crate::client::node::Key;
use crate::client::{ConnectionError, Destination, Lane, Node};
use crate::common::NodeId;
use crate::network::ConnectionId;

/// Every connection of one client. The maps are ordered, so that a simulation replays.
pub(crate) struct ClusterConnectionStates {
    connections: BTreeMap<Key, Connection>,
    channels: BTreeMap<ConnectionId, Key>,
    max_in_flight: usize,
    /// When the sockets were last read. Time since then does not count as a broker's silence.
    read_at: Instant,
}

/// How soon a node could take a request; sooner is less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Load {
    CanSend {
        in_flight: usize,
    },
    SettingUp,
    /// A node with another lane up is known to be alive, so it goes first.
    CanConnect {
        is_unproven: bool,
        last_attempt: Option<Instant>,
    },
    /// It has owed an answer for a while, and may be hung.
    Silent,
}

impl ClusterConnectionStates {
    pub(crate) fn new(max_in_flight: usize, now: Instant) -> Self {
        Self { connections: BTreeMap::new(), channels: BTreeMap::new(), max_in_flight, read_at: now }
    }

    pub(crate) fn on_read(&mut self, now: Instant) {
        self.read_at = now;
    }

    pub(crate) fn is_silent(&self, key: Key) -> bool {
        self.get(key).and_then(Connection::silent_at).is_some_and(|at| at <= self.read_at)
    }

    pub(crate) fn get(&self, key: Key) -> Option<&Connection> {
        self.connections.get(&key)
    }

    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut Connection> {
        self.connections.get_mut(&key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Connection> + Clone {
        self.connections.values()
    }

    /// The first connection after `previous` that `pick` takes. Walking by key lets the caller change any
    /// connection between steps.
    pub(crate) fn find_after<T>(
        &self,
        previous: Option<Key>,
        pick: impl Fn(&Connection) -> Option<T>,
    ) -> Option<(Key, T)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let mut rest = self.connections.range((previous.map_or(Unbounded, Excluded), Unbounded));
        rest.find_map(|(&key, connection)| Some((key, pick(connection)?)))
    }

    pub(crate) fn lanes(&self, node: NodeId) -> impl Iterator<Item = &Connection> {
        self.connections.range((node, Lane(0))..=(node, Lane(u32::MAX))).map(|(_, connection)| connection)
    }

    pub(crate) fn key_of(&self, channel: ConnectionId) -> Option<Key> {
        self.channels.get(&channel).copied()
    }

    pub(crate) fn bind(&mut self, channel: ConnectionId, key: Key) {
        self.channels.insert(channel, key);
    }

    pub(crate) fn unbind(&mut self, channel: Option<ConnectionId>) {
        if let Some(channel) = channel {
            self.channels.remove(&channel);
        }
    }

    /// The entry for a new attempt. A node that has moved starts afresh, with no addresses and no backoff.
    pub(crate) fn entry(&mut self, destination: &Destination, now: Instant) -> &mut Connection {
        let fresh = || Connection::new(destination.clone(), now);
        let connection = self.connections.entry(destination.key()).or_insert_with(fresh);
        if !connection.destination.node.has_address_of(&destination.node) {
            *connection = fresh();
        }
        connection
    }

    /// Forgets the connections that are down and that `is_obsolete` picks.
    pub(crate) fn forget(&mut self, is_obsolete: impl Fn(Key, Instant) -> bool) {
        self.connections
            .retain(|&key, connection| !connection.retry_at().is_some_and(|at| is_obsolete(key, at)));
    }

    pub(crate) fn can_connect(&self, node: &Node, lane: Lane, now: Instant) -> bool {
        self.get((node.id(), lane)).is_none_or(|connection| {
            connection
                .retry_at()
                .is_some_and(|at| at <= now || !connection.destination.node.has_address_of(node))
        })
    }

    pub(crate) fn can_send(&self, key: Key, now: Instant) -> bool {
        let session = self.get(key).and_then(Connection::session);
        session.is_some_and(|session| {
            session.throttled_until <= now
                && session.in_flight.has_room(self.max_in_flight)
                && !session.would_risk_expiry(now)
        })
    }

    pub(crate) fn has_ready_lane(&self, node: NodeId) -> bool {
        self.lanes(node).any(|connection| connection.session().is_some())
    }

    /// A refused login, if each of the nodes has refused the last attempt on its default lane.
    pub(crate) fn refusal_by_all(&self, nodes: &[Node]) -> Option<&ConnectionError> {
        let refusal = |node: &Node| {
            let error = self.get((node.id(), Lane::DEFAULT))?.error.as_ref();
            error.filter(|error| error.is_authentication())
        };
        let first = refusal(nodes.first()?)?;
        nodes.iter().all(|node| refusal(node).is_some()).then_some(first)
    }

    /// The node whose default lane could take a request soonest. Ties go to the first from `start` on.
    pub(crate) fn least_loaded<'a>(&self, nodes: &'a [Node], start: usize, now: Instant) -> Option<&'a Node> {
        self.least_loaded_except(nodes, &[], start, now)
    }

    pub(crate) fn least_loaded_except<'a>(
        &self,
        nodes: &'a [Node],
        avoided: &[NodeId],
        start: usize,
        now: Instant,
    ) -> Option<&'a Node> {
        let (front, back) = nodes.split_at(start.checked_rem(nodes.len())?);
        let candidates = back.iter().chain(front).filter(|node| !avoided.contains(&node.id()));
        let loads = candidates.filter_map(|node| Some((self.load(node, now)?, node)));
        loads.min_by_key(|&(load, _)| load).map(|(_, node)| node)
    }

    /// A broker is known under a made-up id as a bootstrap server, and under its own afterwards.
    fn was_silent_at_bootstrap(&self, node: &Node) -> bool {
        let mut bootstrap = self.connections.range(..(NodeId(0), Lane::DEFAULT));
        bootstrap
            .any(|(&key, connection)| connection.destination.node.has_address_of(node) && self.is_silent(key))
    }

    fn load(&self, node: &Node, now: Instant) -> Option<Load> {
        let key = (node.id(), Lane::DEFAULT);
        let connection = self.get(key);
        if self.can_connect(node, Lane::DEFAULT, now) {
            if self.was_silent_at_bootstrap(node) {
                return Some(Load::Silent);
            }
            let last_attempt = connection.and_then(|connection| connection.last_attempt);
            return Some(Load::CanConnect { is_unproven: !self.has_ready_lane(node.id()), last_attempt });
        }
        let load = if self.can_send(key, now) {
            Load::CanSend { in_flight: connection?.in_flight_count() }
        } else {
            connection?.held_until().is_none().then_some(Load::SettingUp)?
        };
        Some(if self.is_silent(key) { Load::Silent } else { load })
    }
}
