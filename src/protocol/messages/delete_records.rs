use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DELETE_RECORDS [0..=2, throttle(1)]: DeleteRecordsRequest => DeleteRecordsResponse;

    /// Moves the starts of logs forward.
    pub struct DeleteRecordsRequest {
        topics: Vec<DeleteRecordsTopic> [0..],
        timeout_ms: i32 [0..],
    }

    /// One topic's partitions to trim.
    pub struct DeleteRecordsTopic {
        name: String [0..],
        partitions: Vec<DeleteRecordsPartition> [0..],
    }

    /// The first offset to keep. With -1, nothing is kept.
    pub struct DeleteRecordsPartition {
        partition_index: i32 [0..],
        offset: i64 [0..],
    }

    /// Where each log starts now.
    pub struct DeleteRecordsResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<DeleteRecordsTopicResult> [0..],
    }

    /// The results for one topic.
    pub struct DeleteRecordsTopicResult {
        name: String [0..],
        partitions: Vec<DeleteRecordsPartitionResult> [0..],
    }

    /// The result for one partition.
    pub struct DeleteRecordsPartitionResult {
        partition_index: i32 [0..],
        low_watermark: i64 [0..],
        error_code: ErrorCode [0..],
    }
}

impl Request for DeleteRecordsRequest {
    type Response = DeleteRecordsResponse;
}
