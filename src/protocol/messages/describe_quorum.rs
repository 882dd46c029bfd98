use super::ControllerListener;
use crate::common::{NodeId, Uuid};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_QUORUM [0..=2]: DescribeQuorumRequest => DescribeQuorumResponse;

    /// Asks how the controllers' log is replicated. That is partition 0 of `__cluster_metadata`.
    pub struct DescribeQuorumRequest {
        topics: Vec<QuorumTopic> [0..],
    }

    /// A topic that is asked about.
    pub struct QuorumTopic {
        topic_name: String [0..],
        partitions: Vec<QuorumPartition> [0..],
    }

    /// A partition that is asked about.
    pub struct QuorumPartition {
        partition_index: i32 [0..],
    }

    /// The quorum as its leader sees it.
    pub struct DescribeQuorumResponse {
        error_code: ErrorCode [0..],
        error_message: Option<String> [2.., ignorable] = Some(String::new()),
        topics: Vec<QuorumTopicResult> [0..],
        nodes: Vec<QuorumNode> [2..],
    }

    /// The results for one topic.
    pub struct QuorumTopicResult {
        topic_name: String [0..],
        partitions: Vec<QuorumPartitionResult> [0..],
    }

    /// One partition's leader and replicas.
    pub struct QuorumPartitionResult {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [2.., ignorable] = Some(String::new()),
        leader_id: NodeId [0..],
        leader_epoch: i32 [0..],
        high_watermark: i64 [0..],
        current_voters: Vec<QuorumReplicaState> [0..],
        observers: Vec<QuorumReplicaState> [0..],
    }

    /// How far one replica has come.
    pub struct QuorumReplicaState {
        replica_id: NodeId [0..],
        replica_directory_id: Uuid [2..],
        log_end_offset: i64 [0..],
        last_fetch_timestamp: i64 [1.., ignorable] = -1,
        last_caught_up_timestamp: i64 [1.., ignorable] = -1,
    }

    /// A voter's addresses.
    pub struct QuorumNode {
        node_id: NodeId [0..],
        listeners: Vec<ControllerListener> [0..],
    }
}

impl Request for DescribeQuorumRequest {
    type Response = DescribeQuorumResponse;
}
