use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ALTER_PARTITION_REASSIGNMENTS [0..=1, throttle(0)]: AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse;

    /// Starts or cancels moves of replicas.
    pub struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 [0..] = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<ReassignableTopic> [0..],
    }

    /// One topic's partitions to move.
    pub struct ReassignableTopic {
        name: String [0..],
        partitions: Vec<ReassignablePartition> [0..],
    }

    /// Where a partition is to live. `None` cancels its move.
    pub struct ReassignablePartition {
        partition_index: i32 [0..],
        replicas: Option<Vec<NodeId>> [0..],
    }

    /// Whether each change was accepted.
    pub struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32 [0..],
        allow_replication_factor_change: bool [1.., ignorable] = true,
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        responses: Vec<ReassignableTopicResponse> [0..],
    }

    /// The results for one topic.
    pub struct ReassignableTopicResponse {
        name: String [0..],
        partitions: Vec<PartitionOutcome> [0..],
    }

    /// The result for one partition, with the broker's explanation.
    pub struct PartitionOutcome {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for AlterPartitionReassignmentsRequest {
    type Response = AlterPartitionReassignmentsResponse;
}
