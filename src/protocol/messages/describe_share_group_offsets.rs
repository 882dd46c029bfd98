use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_SHARE_GROUP_OFFSETS [0..=1, throttle(0)]: DescribeShareGroupOffsetsRequest => DescribeShareGroupOffsetsResponse;

    /// Asks where share groups' unfinished records start.
    pub struct DescribeShareGroupOffsetsRequest {
        groups: Vec<ShareOffsetsGroup> [0..],
    }

    /// One group. With no `topics`, all its offsets are wanted.
    pub struct ShareOffsetsGroup {
        group_id: String [0..],
        topics: Option<Vec<ShareOffsetsTopic>> [0..],
    }

    /// One topic's partitions to look up.
    pub struct ShareOffsetsTopic {
        topic_name: String [0..],
        partitions: Vec<i32> [0..],
    }

    /// Each group's offsets.
    pub struct DescribeShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..],
        groups: Vec<ShareOffsetsGroupResponse> [0..],
    }

    /// The results for one group.
    pub struct ShareOffsetsGroupResponse {
        group_id: String [0..],
        topics: Vec<ShareOffsetsTopicResponse> [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }

    /// The results for one topic.
    pub struct ShareOffsetsTopicResponse {
        topic_name: String [0..],
        topic_id: Uuid [0..],
        partitions: Vec<ShareOffsetsPartitionResponse> [0..],
    }

    /// The result for one partition. Its `start_offset` is -1 until it is first fetched.
    pub struct ShareOffsetsPartitionResponse {
        partition_index: i32 [0..],
        start_offset: i64 [0..],
        leader_epoch: i32 [0..],
        lag: i64 [1.., ignorable] = -1,
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for DescribeShareGroupOffsetsRequest {
    type Response = DescribeShareGroupOffsetsResponse;
}
