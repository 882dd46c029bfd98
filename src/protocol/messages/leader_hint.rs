//! How Produce and Fetch responses point to a partition's new leader (KIP-951).

use crate::common::NodeId;
use crate::protocol::declare::structs;

structs! {
    /// A partition's leader, as the answering broker knows it.
    pub struct LeaderIdAndEpoch {
        leader_id: NodeId [0..] = NodeId::NONE,
        leader_epoch: i32 [0..] = -1,
    }

    /// The address of a leader that a response names.
    pub struct NodeEndpoint {
        node_id: NodeId [0..],
        host: String [0..],
        port: i32 [0..],
        rack: Option<String> [0..],
    }
}
