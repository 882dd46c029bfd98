use crate::common::{NodeId, Uuid};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    METADATA [0..=13, throttle(6)]: MetadataRequest => MetadataResponse;

    /// Asks for the cluster's brokers and for where partitions live.
    pub struct MetadataRequest {
        /// `None` asks for all topics, and an empty list for none.
        topics: Option<Vec<MetadataRequestTopic>> [0.., null(1..)] = Some(Vec::new()),
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    /// A topic, by name or by id.
    pub struct MetadataRequestTopic {
        topic_id: Uuid [10.., ignorable],
        name: Option<String> [0.., null(10..)] = Some(String::new()),
    }

    /// The cluster as one broker sees it.
    pub struct MetadataResponse {
        throttle_time_ms: i32 [3.., ignorable],
        brokers: Vec<MetadataResponseBroker> [0..],
        cluster_id: Option<String> [2.., ignorable],
        controller_id: NodeId [1.., ignorable] = NodeId::NONE,
        topics: Vec<MetadataResponseTopic> [0..],
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13.., ignorable],
    }

    /// A broker's advertised address.
    pub struct MetadataResponseBroker {
        node_id: NodeId [0..],
        host: String [0..],
        port: i32 [0..],
        rack: Option<String> [1.., ignorable],
    }

    /// A topic's partitions, or why there are none to show.
    pub struct MetadataResponseTopic {
        error_code: ErrorCode [0..],
        name: Option<String> [0.., null(12..)] = Some(String::new()),
        topic_id: Uuid [10.., ignorable],
        is_internal: bool [1.., ignorable],
        partitions: Vec<MetadataResponsePartition> [0..],
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    /// A partition's leader and replicas.
    pub struct MetadataResponsePartition {
        error_code: ErrorCode [0..],
        partition_index: i32 [0..],
        leader_id: NodeId [0..],
        leader_epoch: i32 [7.., ignorable] = -1,
        replica_nodes: Vec<NodeId> [0..],
        isr_nodes: Vec<NodeId> [0..],
        offline_replicas: Vec<NodeId> [5.., ignorable],
    }
}

impl Request for MetadataRequest {
    type Response = MetadataResponse;

    fn version_limits(&self) -> VersionRange {
        let by_id = |topic: &MetadataRequestTopic| {
            topic.topic_id != Uuid::ZERO && topic.name.as_deref().is_none_or(str::is_empty)
        };
        match self.topics.as_deref() {
            // Version 0 would read the empty list as "all".
            Some([]) => VersionRange::of(1..),
            // Versions 10 and 11 have the id field, but brokers ignore it.
            Some(topics) if topics.iter().any(by_id) => VersionRange::of(12..),
            _ => VersionRange::ALL,
        }
    }
}

impl MetadataRequest {
    /// Whether a request that arrived in `version` asks for every topic.
    pub fn asks_for_all_topics(&self, version: i16) -> bool {
        self.topics.as_ref().is_none_or(|topics| version == 0 && topics.is_empty())
    }
}
