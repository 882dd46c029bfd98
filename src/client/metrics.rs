use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::common::{Latency, LatencyHistogram, NodeId};

/// A snapshot of what a client has done since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientMetrics {
    /// When the snapshot was taken.
    pub taken_at: SystemTime,
    /// The whole client, brokers that have left included.
    pub total: NodeMetrics,
    /// Each broker, with its lanes added up. One that is not in the cluster is dropped by the first
    /// metadata update after it disconnects, or by closing its connections.
    pub nodes: BTreeMap<NodeId, NodeMetrics>,
}

/// Counters for one broker or for all. They include the client's own ApiVersions and Metadata requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeMetrics {
    /// Connections whose TCP came up, and lasted to the end of that poll.
    pub connections_opened: u64,
    /// How many of those have since closed.
    pub connections_closed: u64,
    /// How many of the closed ones a consumer closed itself, because it had no use for them.
    pub connections_retired: u64,
    /// Bytes written to sockets.
    pub bytes_sent: u64,
    /// Bytes read from sockets.
    pub bytes_received: u64,
    /// Requests handed to the selector.
    pub requests: u64,
    /// Responses decoded.
    pub responses: u64,
    /// The time from a request to its response.
    pub latency: Latency,
    /// The sum of the throttles that brokers asked the client to wait out.
    pub throttle_time: Duration,
    /// Time that `poll` spent waiting. For one broker, only while it had a request in flight.
    pub wait_time: Duration,
    /// Time that `poll` spent reading and writing.
    pub io_time: Duration,
}

/// Keeps the counters between snapshots.
#[derive(Default)]
pub(super) struct Recorder {
    total: Tally,
    nodes: BTreeMap<NodeId, Tally>,
}

#[derive(Default)]
struct Tally {
    counters: NodeMetrics,
    latencies: LatencyHistogram,
}

impl Tally {
    fn snapshot(&self) -> NodeMetrics {
        NodeMetrics { latency: self.latencies.snapshot(), ..self.counters }
    }
}

impl Recorder {
    fn tallies(&mut self, node: NodeId) -> [&mut Tally; 2] {
        [&mut self.total, self.nodes.entry(node).or_default()]
    }

    /// Changes both the node's counters and the total.
    pub(super) fn count(&mut self, node: NodeId, change: impl Fn(&mut NodeMetrics)) {
        for tally in self.tallies(node) {
            change(&mut tally.counters);
        }
    }

    pub(super) fn on_response(&mut self, node: NodeId, latency: Duration, throttle: Duration) {
        for tally in self.tallies(node) {
            tally.counters.responses += 1;
            tally.counters.throttle_time = tally.counters.throttle_time.saturating_add(throttle);
            tally.latencies.record(latency);
        }
    }

    /// `awaited` is in order, and may repeat a node.
    pub(super) fn on_wait(&mut self, waited: Duration, awaited: impl Iterator<Item = NodeId>) {
        self.total.counters.wait_time += waited;
        let mut previous = None;
        for node in awaited.filter(|&node| previous.replace(node) != Some(node)) {
            self.nodes.entry(node).or_default().counters.wait_time += waited;
        }
    }

    pub(super) fn retain_nodes(&mut self, keep: impl Fn(NodeId) -> bool) {
        self.nodes.retain(|&node, _| keep(node));
    }

    pub(super) fn snapshot(&self, taken_at: SystemTime) -> ClientMetrics {
        let nodes = self.nodes.iter().map(|(&node, tally)| (node, tally.snapshot())).collect();
        ClientMetrics { taken_at, total: self.total.snapshot(), nodes }
    }
}
