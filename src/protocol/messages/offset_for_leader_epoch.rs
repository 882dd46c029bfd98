use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    OFFSET_FOR_LEADER_EPOCH [2..=4]: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse;

    /// Asks where a leader epoch ended, which shows whether a log was truncated.
    pub struct OffsetForLeaderEpochRequest {
        /// -1 for a consumer. The default, -2, may ask a follower too.
        replica_id: NodeId [3.., ignorable] = NodeId(-2),
        topics: Vec<OffsetForLeaderTopic> [0..],
    }

    /// One topic's partitions to look up.
    pub struct OffsetForLeaderTopic {
        topic: String [0..],
        partitions: Vec<OffsetForLeaderPartition> [0..],
    }

    /// The epoch to look up in one partition.
    pub struct OffsetForLeaderPartition {
        partition: i32 [0..],
        current_leader_epoch: i32 [0..] = -1,
        leader_epoch: i32 [0..],
    }

    /// Where each epoch ended.
    pub struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<OffsetForLeaderTopicResult> [0..],
    }

    /// The results for one topic.
    pub struct OffsetForLeaderTopicResult {
        topic: String [0..],
        partitions: Vec<EpochEndOffset> [0..],
    }

    /// The latest epoch that is not after the one asked for, and the offset after its last record.
    pub struct EpochEndOffset {
        error_code: ErrorCode [0..],
        partition: i32 [0..],
        leader_epoch: i32 [0..] = -1,
        end_offset: i64 [0..] = -1,
    }
}

impl Request for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;
}
