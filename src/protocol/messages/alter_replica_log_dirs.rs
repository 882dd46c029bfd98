use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ALTER_REPLICA_LOG_DIRS [1..=2, throttle(1)]: AlterReplicaLogDirsRequest => AlterReplicaLogDirsResponse;

    /// Moves replicas between one broker's log directories.
    pub struct AlterReplicaLogDirsRequest {
        dirs: Vec<ReplicaLogDir> [0..],
    }

    /// A directory, and what is to move there.
    pub struct ReplicaLogDir {
        path: String [0..],
        topics: Vec<ReplicaLogDirTopic> [0..],
    }

    /// Some partitions of one topic.
    pub struct ReplicaLogDirTopic {
        name: String [0..],
        partitions: Vec<i32> [0..],
    }

    /// Whether each move has begun.
    pub struct AlterReplicaLogDirsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<ReplicaLogDirTopicResult> [0..],
    }

    /// The results for one topic.
    pub struct ReplicaLogDirTopicResult {
        topic_name: String [0..],
        partitions: Vec<ReplicaLogDirPartitionResult> [0..],
    }

    /// The result for one partition.
    pub struct ReplicaLogDirPartitionResult {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
    }
}

impl Request for AlterReplicaLogDirsRequest {
    type Response = AlterReplicaLogDirsResponse;
}
