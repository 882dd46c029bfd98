use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    LIST_PARTITION_REASSIGNMENTS [0..=0, throttle(0)]: ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse;

    /// Asks which moves of replicas are under way. With no `topics`, in every topic.
    pub struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 [0..] = 60_000,
        topics: Option<Vec<TopicIndexes>> [0..],
    }

    /// Some partitions of one topic.
    pub struct TopicIndexes {
        name: String [0..],
        partition_indexes: Vec<i32> [0..],
    }

    /// The moves that have not ended.
    pub struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        topics: Vec<OngoingTopicReassignment> [0..],
    }

    /// One topic's moves.
    pub struct OngoingTopicReassignment {
        name: String [0..],
        partitions: Vec<OngoingPartitionReassignment> [0..],
    }

    /// One partition's move.
    pub struct OngoingPartitionReassignment {
        partition_index: i32 [0..],
        replicas: Vec<NodeId> [0..],
        adding_replicas: Vec<NodeId> [0..],
        removing_replicas: Vec<NodeId> [0..],
    }
}

impl Request for ListPartitionReassignmentsRequest {
    type Response = ListPartitionReassignmentsResponse;
}
