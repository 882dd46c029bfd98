use super::OffsetCommitPartitionResponse;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    OFFSET_DELETE [0..=0, throttle(0)]: OffsetDeleteRequest => OffsetDeleteResponse;

    /// Deletes some of a group's offsets.
    pub struct OffsetDeleteRequest {
        group_id: String [0..],
        topics: Vec<OffsetDeleteTopic> [0..],
    }

    /// One topic's offsets to delete.
    pub struct OffsetDeleteTopic {
        name: String [0..],
        partitions: Vec<OffsetDeletePartition> [0..],
    }

    /// One partition.
    pub struct OffsetDeletePartition {
        partition_index: i32 [0..],
    }

    /// What became of each offset.
    pub struct OffsetDeleteResponse {
        error_code: ErrorCode [0..],
        throttle_time_ms: i32 [0..],
        topics: Vec<OffsetDeleteTopicResponse> [0..],
    }

    /// The results for one topic.
    pub struct OffsetDeleteTopicResponse {
        name: String [0..],
        partitions: Vec<OffsetCommitPartitionResponse> [0..],
    }
}

impl Request for OffsetDeleteRequest {
    type Response = OffsetDeleteResponse;
}
