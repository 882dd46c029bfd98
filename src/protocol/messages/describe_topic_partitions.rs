use crate::common::{NodeId, Uuid};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_TOPIC_PARTITIONS [0..=0, throttle(0)]: DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse;

    /// Asks about topics a page at a time (KIP-966). An empty list asks for all.
    pub struct DescribeTopicPartitionsRequest {
        topics: Vec<DescribeTopicPartitionsTopic> [0..],
        response_partition_limit: i32 [0..] = 2000,
        cursor: Option<PartitionCursor> [0..],
    }

    /// A topic, by name.
    pub struct DescribeTopicPartitionsTopic {
        name: String [0..],
    }

    /// The first partition of a page.
    pub struct PartitionCursor {
        topic_name: String [0..],
        partition_index: i32 [0..],
    }

    /// One page, and where the next begins.
    pub struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<DescribedTopic> [0..],
        next_cursor: Option<PartitionCursor> [0..],
    }

    /// A topic's partitions on this page.
    pub struct DescribedTopic {
        error_code: ErrorCode [0..],
        name: Option<String> [0..],
        topic_id: Uuid [0..],
        is_internal: bool [0..],
        partitions: Vec<DescribedPartition> [0..],
        topic_authorized_operations: i32 [0..] = i32::MIN,
    }

    /// A partition's leader and replicas.
    pub struct DescribedPartition {
        error_code: ErrorCode [0..],
        partition_index: i32 [0..],
        leader_id: NodeId [0..],
        leader_epoch: i32 [0..] = -1,
        replica_nodes: Vec<NodeId> [0..],
        isr_nodes: Vec<NodeId> [0..],
        eligible_leader_replicas: Option<Vec<NodeId>> [0..],
        last_known_elr: Option<Vec<NodeId>> [0..],
        offline_replicas: Vec<NodeId> [0..],
    }
}

impl Request for DescribeTopicPartitionsRequest {
    type Response = DescribeTopicPartitionsResponse;
}
