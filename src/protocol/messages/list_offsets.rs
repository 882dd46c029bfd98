use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    LIST_OFFSETS [1..=11, throttle(3)]: ListOffsetsRequest => ListOffsetsResponse;

    /// Asks for the offsets at either end of partitions, or at a time.
    pub struct ListOffsetsRequest {
        replica_id: NodeId [0..] = NodeId::NONE,
        /// 0 reads everything, and 1 stops at the last stable offset.
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic> [0..],
        timeout_ms: i32 [10.., ignorable],
    }

    /// One topic's partitions to look up.
    pub struct ListOffsetsTopic {
        name: String [0..],
        partitions: Vec<ListOffsetsPartition> [0..],
    }

    /// What to look up in one partition.
    pub struct ListOffsetsPartition {
        partition_index: i32 [0..],
        current_leader_epoch: i32 [4.., ignorable] = -1,
        /// Milliseconds since 1970, or one of this type's constants.
        timestamp: i64 [0..],
    }

    /// The offsets that were found.
    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [2.., ignorable],
        topics: Vec<ListOffsetsTopicResponse> [0..],
    }

    /// The results for one topic.
    pub struct ListOffsetsTopicResponse {
        name: String [0..],
        partitions: Vec<ListOffsetsPartitionResponse> [0..],
    }

    /// The result for one partition.
    pub struct ListOffsetsPartitionResponse {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        timestamp: i64 [0..] = -1,
        /// -1 if no record is that recent.
        offset: i64 [0..] = -1,
        leader_epoch: i32 [4.., ignorable] = -1,
    }
}

impl ListOffsetsPartition {
    /// Asks for the offset that the next record will get.
    pub const LATEST: i64 = -1;
    /// Asks for the start of the log.
    pub const EARLIEST: i64 = -2;
    /// Asks for the record with the largest timestamp.
    pub const MAX_TIMESTAMP: i64 = -3;
    /// Asks for the first offset on the broker's own disk.
    pub const EARLIEST_LOCAL: i64 = -4;
    /// Asks for the last offset in tiered storage.
    pub const LATEST_TIERED: i64 = -5;
    /// Asks for the first offset that has yet to reach tiered storage.
    pub const EARLIEST_PENDING_UPLOAD: i64 = -6;

    /// An older broker would take a constant that it does not know for a time, and give a wrong offset.
    pub(crate) fn first_version(&self) -> i16 {
        match self.timestamp {
            Self::MAX_TIMESTAMP => 7,
            Self::EARLIEST_LOCAL => 8,
            Self::LATEST_TIERED => 9,
            Self::EARLIEST_PENDING_UPLOAD => 11,
            _ => 0,
        }
    }
}

impl Request for ListOffsetsRequest {
    type Response = ListOffsetsResponse;

    fn version_limits(&self) -> VersionRange {
        let partitions = self.topics.iter().flat_map(|topic| &topic.partitions);
        VersionRange::of(partitions.map(ListOffsetsPartition::first_version).max().unwrap_or(0)..)
    }
}
