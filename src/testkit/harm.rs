//! [`Harm`]: the faults of the campaign.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use super::sim::Sim;
use super::{ClusterError, Effect, EmbeddedCluster, Fault};
use crate::common::{NodeId, TopicPartition};
use crate::protocol::{ApiKey, ErrorCode};

/// The longest that a drawn partition or delay lasts.
const LONGEST_MS: u64 = 7000;

/// One fault for a [`Simulator`](super::Simulator). None loses a record that the cluster has stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Harm {
    /// Every connection to the broker is reset.
    ResetConnections(NodeId),
    /// Nothing reaches the broker, or comes from it, for this long. As in TCP, it all arrives afterwards.
    Isolate(NodeId, Duration),
    /// The broker's next whole response is replaced by random bytes.
    Garble(NodeId),
    /// The broker stops.
    Stop(NodeId),
    /// The broker starts again, if it has stopped.
    Start(NodeId),
    /// The broker becomes the partition's leader.
    MoveLeader(TopicPartition, NodeId),
    /// The next request of this API has this effect.
    Request(ApiKey, Effect),
}

impl Harm {
    pub(super) fn draw(cluster: &EmbeddedCluster, apis: &[ApiKey], rng: &mut Rng) -> Self {
        let node = NodeId(rng.i32(0..cluster.addresses().len() as i32));
        let time = Duration::from_millis(rng.u64(..LONGEST_MS));
        let api = apis[rng.usize(..apis.len())];
        match rng.u8(..11) {
            0 => Self::ResetConnections(node),
            1 => Self::Isolate(node, time),
            2 => Self::Garble(node),
            3 => Self::Stop(node),
            4 | 5 => Self::Start(node),
            6 => match rng.choice(cluster.partition_counts()) {
                Some((topic, count)) => Self::MoveLeader(TopicPartition::new(topic, rng.i32(0..count)), node),
                None => Self::Start(node),
            },
            7 => Self::Request(api, Effect::Delay(time)),
            8 => Self::Request(api, Effect::DropResponse),
            9 => Self::Request(api, Effect::Throttle(time / 4)),
            _ => Self::Request(api, Effect::Error(ErrorCode::LEADER_NOT_AVAILABLE)),
        }
    }

    pub(super) fn apply(&self, sim: &Sim, cluster: &mut EmbeddedCluster) -> Result<(), ClusterError> {
        let addresses = cluster.addresses();
        let address = |node: NodeId| {
            let known = usize::try_from(node.0).ok().and_then(|index| addresses.get(index));
            known.copied().ok_or(ErrorCode::BROKER_NOT_AVAILABLE)
        };
        match *self {
            Self::ResetConnections(node) => sim.reset_connections_to(address(node)?),
            Self::Isolate(node, time) => sim.partition(address(node)?, time),
            Self::Garble(node) => sim.garble_next_bytes_from(address(node)?),
            Self::Stop(node) => cluster.stop_node(node)?,
            Self::Start(node) => cluster.start_node(node)?,
            Self::MoveLeader(ref partition, node) => {
                cluster.move_leader(partition.topic(), partition.partition(), node)?
            }
            Self::Request(api, effect) => cluster.inject(Fault::new(api, effect)),
        }
        Ok(())
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ResetConnections(node) => write!(f, "the connections to broker {node} are reset"),
            Self::Isolate(node, time) => write!(f, "broker {node} is cut off for {time:?}"),
            Self::Garble(node) => write!(f, "a response of broker {node} is garbled"),
            Self::Stop(node) => write!(f, "broker {node} stops"),
            Self::Start(node) => write!(f, "broker {node} starts"),
            Self::MoveLeader(partition, node) => write!(f, "broker {node} takes the lead of {partition}"),
            Self::Request(api, Effect::Delay(time)) => write!(f, "a response to {api} is {time:?} late"),
            Self::Request(api, Effect::DropResponse) => write!(f, "a response to {api} is lost"),
            Self::Request(api, Effect::Throttle(time)) => {
                write!(f, "a request of {api} is throttled for {time:?}")
            }
            Self::Request(api, Effect::Error(code)) => write!(f, "a request of {api} is refused with {code}"),
        }
    }
}

/// Ends every fault but those that end by themselves.
pub(super) fn heal(sim: &Sim, cluster: &mut EmbeddedCluster) -> Result<(), ClusterError> {
    cluster.clear_faults();
    sim.stop_garbling();
    (0..cluster.addresses().len() as i32).try_for_each(|node| cluster.start_node(NodeId(node)))
}
