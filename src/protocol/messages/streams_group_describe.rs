use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    STREAMS_GROUP_DESCRIBE [0..=1, throttle(0)]: StreamsGroupDescribeRequest => StreamsGroupDescribeResponse;

    /// Asks about the groups of Kafka Streams applications (KIP-1071).
    pub struct StreamsGroupDescribeRequest {
        group_ids: Vec<String> [0..],
        include_authorized_operations: bool [0..],
        include_topology_description: bool [1..],
    }

    /// Each group.
    pub struct StreamsGroupDescribeResponse {
        throttle_time_ms: i32 [0..],
        groups: Vec<DescribedStreamsGroup> [0..],
    }

    /// One group.
    pub struct DescribedStreamsGroup {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        group_id: String [0..],
        group_state: String [0..],
        group_epoch: i32 [0..],
        assignment_epoch: i32 [0..],
        topology: Option<StreamsTopology> [0..],
        members: Vec<DescribedStreamsMember> [0..],
        authorized_operations: i32 [0..] = i32::MIN,
        topology_description: Option<StreamsGraph> [1..],
        topology_description_status: i8 [1..],
        assignor_name: Option<String> [1.., ignorable],
    }

    /// The topics that an application reads and keeps.
    pub struct StreamsTopology {
        epoch: i32 [0..],
        subtopologies: Option<Vec<StreamsSubtopology>> [0..],
    }

    /// The topics of one subtopology.
    pub struct StreamsSubtopology {
        subtopology_id: String [0..],
        source_topics: Vec<String> [0..],
        repartition_sink_topics: Vec<String> [0..],
        state_changelog_topics: Vec<StreamsTopic> [0..],
        repartition_source_topics: Vec<StreamsTopic> [0..],
    }

    /// A topic that the application creates.
    pub struct StreamsTopic {
        name: String [0..],
        partitions: i32 [0..],
        replication_factor: i16 [0..],
        topic_configs: Vec<StreamsKeyValue> [0..],
    }

    /// A setting or a tag.
    pub struct StreamsKeyValue {
        key: String [0..],
        value: String [0..],
    }

    /// One member.
    pub struct DescribedStreamsMember {
        member_id: String [0..],
        member_epoch: i32 [0..],
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        client_id: String [0..],
        client_host: String [0..],
        topology_epoch: i32 [0..],
        process_id: String [0..],
        user_endpoint: Option<StreamsEndpoint> [0..],
        client_tags: Vec<StreamsKeyValue> [0..],
        task_offsets: Vec<StreamsTaskOffset> [0..],
        task_end_offsets: Vec<StreamsTaskOffset> [0..],
        assignment: StreamsAssignment [0..],
        target_assignment: StreamsAssignment [0..],
        is_classic: bool [0..],
    }

    /// Where a member answers queries.
    pub struct StreamsEndpoint {
        host: String [0..],
        port: u16 [0..],
    }

    /// How far a task's state has come.
    pub struct StreamsTaskOffset {
        subtopology_id: String [0..],
        partition: i32 [0..],
        offset: i64 [0..],
    }

    /// A member's tasks.
    pub struct StreamsAssignment {
        active_tasks: Vec<StreamsTasks> [0..],
        standby_tasks: Vec<StreamsTasks> [0..],
        warmup_tasks: Vec<StreamsTasks> [0..],
    }

    /// The tasks of one part.
    pub struct StreamsTasks {
        subtopology_id: String [0..],
        partitions: Vec<i32> [0..],
    }

    /// The application's processors.
    pub struct StreamsGraph {
        subtopologies: Vec<StreamsGraphPart> [0..],
        global_stores: Vec<StreamsGlobalStore> [0..],
    }

    /// The tasks of one subtopology.
    pub struct StreamsGraphPart {
        subtopology_id: String [0..],
        nodes: Vec<StreamsGraphNode> [0..],
    }

    /// One source, processor or sink.
    pub struct StreamsGraphNode {
        name: String [0..],
        node_type: i8 [0..],
        source_topics: Vec<String> [0..],
        sink_topic: Option<String> [0..],
        stores: Vec<String> [0..],
        successors: Vec<String> [0..],
    }

    /// What feeds a store that every member has whole.
    pub struct StreamsGlobalStore {
        source: StreamsGraphNode [0..],
        processor: StreamsGraphNode [0..],
    }
}

impl Request for StreamsGroupDescribeRequest {
    type Response = StreamsGroupDescribeResponse;
}
