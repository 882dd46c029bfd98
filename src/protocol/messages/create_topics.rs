use crate::common::{NodeId, Uuid};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    CREATE_TOPICS [2..=7, throttle(3)]: CreateTopicsRequest => CreateTopicsResponse;

    /// Creates topics.
    pub struct CreateTopicsRequest {
        topics: Vec<CreatableTopic> [0..],
        timeout_ms: i32 [0..] = 60_000,
        validate_only: bool [0..],
    }

    /// A topic to create. From version 4, a count of -1 takes the broker's default.
    pub struct CreatableTopic {
        name: String [0..],
        num_partitions: i32 [0..] = -1,
        replication_factor: i16 [0..] = -1,
        assignments: Vec<CreatableAssignment> [0..],
        configs: Vec<CreatableConfig> [0..],
    }

    /// The brokers that are to hold one partition.
    pub struct CreatableAssignment {
        partition_index: i32 [0..],
        broker_ids: Vec<NodeId> [0..],
    }

    /// A setting of a new topic.
    pub struct CreatableConfig {
        name: String [0..],
        value: Option<String> [0..],
    }

    /// What became of each topic.
    pub struct CreateTopicsResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<CreatedTopic> [0..],
    }

    /// The result for one topic.
    pub struct CreatedTopic {
        name: String [0..],
        topic_id: Uuid [7.., ignorable],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        topic_config_error_code: ErrorCode [5.., tag(0), ignorable],
        num_partitions: i32 [5.., ignorable] = -1,
        replication_factor: i16 [5.., ignorable] = -1,
        configs: Option<Vec<CreatedConfig>> [5.., ignorable] = Some(Vec::new()),
    }

    /// A setting that a new topic ended up with.
    pub struct CreatedConfig {
        name: String [0..],
        value: Option<String> [0..],
        read_only: bool [0..],
        config_source: i8 [0..] = -1,
        is_sensitive: bool [0..],
    }
}

impl Request for CreateTopicsRequest {
    type Response = CreateTopicsResponse;

    fn version_limits(&self) -> VersionRange {
        let takes_default = |topic: &CreatableTopic| {
            topic.assignments.is_empty() && (topic.num_partitions == -1 || topic.replication_factor == -1)
        };
        if self.topics.iter().any(takes_default) { VersionRange::of(4..) } else { VersionRange::ALL }
    }
}
