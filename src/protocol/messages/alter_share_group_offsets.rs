use super::PartitionOutcome;
use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ALTER_SHARE_GROUP_OFFSETS [0..=0, throttle(0)]: AlterShareGroupOffsetsRequest => AlterShareGroupOffsetsResponse;

    /// Sets where a share group with no members starts.
    pub struct AlterShareGroupOffsetsRequest {
        group_id: String [0..],
        topics: Vec<AlterShareOffsetsTopic> [0..],
    }

    /// One topic's offsets.
    pub struct AlterShareOffsetsTopic {
        topic_name: String [0..],
        partitions: Vec<AlterShareOffsetsPartition> [0..],
    }

    /// One partition's offset.
    pub struct AlterShareOffsetsPartition {
        partition_index: i32 [0..],
        start_offset: i64 [0..],
    }

    /// Whether each offset was set.
    pub struct AlterShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        responses: Vec<AlterShareOffsetsTopicResponse> [0..],
    }

    /// The results for one topic.
    pub struct AlterShareOffsetsTopicResponse {
        topic_name: String [0..],
        topic_id: Uuid [0..],
        partitions: Vec<PartitionOutcome> [0..],
    }
}

impl Request for AlterShareGroupOffsetsRequest {
    type Response = AlterShareGroupOffsetsResponse;
}
