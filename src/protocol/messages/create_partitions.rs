use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    CREATE_PARTITIONS [0..=3, throttle(1)]: CreatePartitionsRequest => CreatePartitionsResponse;

    /// Raises the partition counts of topics.
    pub struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic> [0..],
        timeout_ms: i32 [0..],
        validate_only: bool [0..],
    }

    /// A topic and the count that it is to have. With no `assignments`, the controller places the new partitions.
    pub struct CreatePartitionsTopic {
        name: String [0..],
        count: i32 [0..],
        assignments: Option<Vec<CreatePartitionsAssignment>> [0..],
    }

    /// The brokers that are to hold one new partition.
    pub struct CreatePartitionsAssignment {
        broker_ids: Vec<NodeId> [0..],
    }

    /// What became of each topic.
    pub struct CreatePartitionsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<CreatePartitionsResult> [0..],
    }

    /// The result for one topic.
    pub struct CreatePartitionsResult {
        name: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for CreatePartitionsRequest {
    type Response = CreatePartitionsResponse;
}
