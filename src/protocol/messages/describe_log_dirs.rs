use super::TopicNamePartitions;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_LOG_DIRS [1..=5, throttle(1)]: DescribeLogDirsRequest => DescribeLogDirsResponse;

    /// Asks one broker what its log directories hold. With no `topics`, it lists every partition.
    pub struct DescribeLogDirsRequest {
        topics: Option<Vec<TopicNamePartitions>> [0..],
    }

    /// Each of the broker's directories.
    pub struct DescribeLogDirsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [3.., ignorable],
        results: Vec<LogDirResult> [0..],
    }

    /// One directory.
    pub struct LogDirResult {
        error_code: ErrorCode [0..],
        log_dir: String [0..],
        topics: Vec<LogDirTopic> [0..],
        total_bytes: i64 [4.., ignorable] = -1,
        usable_bytes: i64 [4.., ignorable] = -1,
        is_cordoned: bool [5.., ignorable],
    }

    /// One topic's replicas in a directory.
    pub struct LogDirTopic {
        name: String [0..],
        partitions: Vec<LogDirPartition> [0..],
    }

    /// One replica's size. A future one is being copied here from another directory.
    pub struct LogDirPartition {
        partition_index: i32 [0..],
        partition_size: i64 [0..],
        offset_lag: i64 [0..],
        is_future_key: bool [0..],
    }
}

impl Request for DescribeLogDirsRequest {
    type Response = DescribeLogDirsResponse;
}
