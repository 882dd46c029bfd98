use super::TopicNamePartitions;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ELECT_LEADERS [0..=2, throttle(0)]: ElectLeadersRequest => ElectLeadersResponse;

    /// Holds elections: of the preferred replica with type 0, and unclean ones with type 1. With no `topic_partitions`,
    /// in every partition.
    pub struct ElectLeadersRequest {
        election_type: i8 [1..],
        topic_partitions: Option<Vec<TopicNamePartitions>> [0..],
        timeout_ms: i32 [0..] = 60_000,
    }

    /// How each election went.
    pub struct ElectLeadersResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ElectionTopicResult> [0..],
    }

    /// The results for one topic.
    pub struct ElectionTopicResult {
        topic: String [0..],
        partition_result: Vec<ElectionPartitionResult> [0..],
    }

    /// The result for one partition.
    pub struct ElectionPartitionResult {
        partition_id: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for ElectLeadersRequest {
    type Response = ElectLeadersResponse;
}
