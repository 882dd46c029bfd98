use super::{
    StreamsEndpoint, StreamsGraph, StreamsKeyValue, StreamsTaskOffset, StreamsTasks, StreamsTopic,
    TopicNamePartitions,
};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    STREAMS_GROUP_HEARTBEAT [0..=1, throttle(0)]: StreamsGroupHeartbeatRequest => StreamsGroupHeartbeatResponse;

    /// Joins, stays in or leaves the group of a Kafka Streams application. `None` means that a field has not changed.
    pub struct StreamsGroupHeartbeatRequest {
        group_id: String [0..],
        member_id: String [0..],
        member_epoch: i32 [0..],
        endpoint_information_epoch: i32 [0..],
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        rebalance_timeout_ms: i32 [0..] = -1,
        topology: Option<StreamsMemberTopology> [0..],
        active_tasks: Option<Vec<StreamsTasks>> [0..],
        standby_tasks: Option<Vec<StreamsTasks>> [0..],
        warmup_tasks: Option<Vec<StreamsTasks>> [0..],
        process_id: Option<String> [0..],
        user_endpoint: Option<StreamsEndpoint> [0..],
        client_tags: Option<Vec<StreamsKeyValue>> [0..],
        task_offsets: Option<Vec<StreamsTaskOffset>> [0..],
        task_end_offsets: Option<Vec<StreamsTaskOffset>> [0..],
        shutdown_application: bool [0..],
    }

    /// The topics that a joining member's application reads and keeps.
    pub struct StreamsMemberTopology {
        epoch: i32 [0..],
        subtopologies: Vec<StreamsMemberSubtopology> [0..],
    }

    /// The topics of one subtopology.
    pub struct StreamsMemberSubtopology {
        subtopology_id: String [0..],
        source_topics: Vec<String> [0..],
        source_topic_regex: Vec<String> [0..],
        state_changelog_topics: Vec<StreamsTopic> [0..],
        repartition_sink_topics: Vec<String> [0..],
        repartition_source_topics: Vec<StreamsTopic> [0..],
        copartition_groups: Vec<StreamsCopartitionGroup> [0..],
    }

    /// Topics that must have equally many partitions, by their places in the subtopology's lists.
    pub struct StreamsCopartitionGroup {
        source_topics: Vec<i16> [0..],
        source_topic_regex: Vec<i16> [0..],
        repartition_source_topics: Vec<i16> [0..],
    }

    /// The member's epoch, and its tasks if they have changed.
    pub struct StreamsGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        member_id: String [0..],
        member_epoch: i32 [0..],
        heartbeat_interval_ms: i32 [0..],
        acceptable_recovery_lag_legacy: i32 [0..=0],
        task_offset_interval_ms: i32 [0..],
        acceptable_recovery_lag: i64 [1.., ignorable] = -1,
        status: Option<Vec<StreamsStatus>> [0..],
        active_tasks: Option<Vec<StreamsTasks>> [0..],
        standby_tasks: Option<Vec<StreamsTasks>> [0..],
        warmup_tasks: Option<Vec<StreamsTasks>> [0..],
        topology_description_required: bool [1..],
        endpoint_information_epoch: i32 [0..],
        partitions_by_user_endpoint: Option<Vec<StreamsEndpointPartitions>> [0..],
    }

    /// Something that keeps the group from working as usual.
    pub struct StreamsStatus {
        status_code: i8 [0..],
        status_detail: String [0..],
    }

    /// The partitions whose state one member can answer queries for.
    pub struct StreamsEndpointPartitions {
        user_endpoint: StreamsEndpoint [0..],
        active_partitions: Vec<TopicNamePartitions> [0..],
        standby_partitions: Vec<TopicNamePartitions> [0..],
    }
}

impl Request for StreamsGroupHeartbeatRequest {
    type Response = StreamsGroupHeartbeatResponse;
}

api! {
    STREAMS_GROUP_TOPOLOGY_DESCRIPTION_UPDATE [0..=0, throttle(0)]: StreamsGroupTopologyDescriptionUpdateRequest => StreamsGroupTopologyDescriptionUpdateResponse;

    /// Gives the coordinator the application's processors, when a heartbeat's response has asked for them.
    pub struct StreamsGroupTopologyDescriptionUpdateRequest {
        group_id: String [0..],
        member_id: String [0..],
        topology_epoch: i32 [0..],
        topology_description: StreamsGraph [0..],
    }

    /// Whether they were taken.
    pub struct StreamsGroupTopologyDescriptionUpdateResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for StreamsGroupTopologyDescriptionUpdateRequest {
    type Response = StreamsGroupTopologyDescriptionUpdateResponse;
}
