use bytes::Bytes;

use super::{LeaderIdAndEpoch, NodeEndpoint, versions_naming};
use crate::common::{NodeId, Uuid};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    FETCH [4..=18, throttle(8)]: FetchRequest => FetchResponse;

    /// Reads record batches, waiting up to `max_wait_ms` for `min_bytes` of them.
    pub struct FetchRequest {
        cluster_id: Option<String> [12.., tag(0), ignorable],
        replica_id: NodeId [0..=14] = NodeId::NONE,
        replica_state: FetchReplicaState [15.., tag(1)],
        max_wait_ms: i32 [0..],
        min_bytes: i32 [0..],
        max_bytes: i32 [0..] = i32::MAX,
        /// 0 reads everything, and 1 stops at the last stable offset.
        isolation_level: i8 [0..],
        session_id: i32 [7.., ignorable],
        session_epoch: i32 [7.., ignorable] = -1,
        topics: Vec<FetchTopic> [0..],
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: String [11.., ignorable],
    }

    /// The follower that is fetching. Consumers leave it at its default.
    pub struct FetchReplicaState {
        replica_id: NodeId [0..] = NodeId::NONE,
        replica_epoch: i64 [0..] = -1,
    }

    /// One topic's partitions to read. Give both name and id to allow every version.
    pub struct FetchTopic {
        topic: String [0..=12, ignorable],
        topic_id: Uuid [13.., ignorable],
        partitions: Vec<FetchPartition> [0..],
    }

    /// Where to read one partition from.
    pub struct FetchPartition {
        partition: i32 [0..],
        current_leader_epoch: i32 [9.., ignorable] = -1,
        fetch_offset: i64 [0..],
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5.., ignorable] = -1,
        partition_max_bytes: i32 [0..],
        replica_directory_id: Uuid [17.., tag(0), ignorable],
        high_watermark: i64 [18.., tag(1), ignorable] = i64::MAX,
    }

    /// Partitions that leave the fetch session.
    pub struct ForgottenTopic {
        topic: String [0..=12, ignorable],
        topic_id: Uuid [13.., ignorable],
        partitions: Vec<i32> [0..],
    }

    /// The batches that were read.
    pub struct FetchResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [7.., ignorable],
        session_id: i32 [7..],
        responses: Vec<FetchTopicResponse> [0..],
        node_endpoints: Vec<NodeEndpoint> [16.., tag(0), ignorable],
    }

    /// The results for one topic.
    pub struct FetchTopicResponse {
        topic: String [0..=12, ignorable],
        topic_id: Uuid [13.., ignorable],
        partitions: Vec<FetchPartitionResponse> [0..],
    }

    /// One partition's batches and the bounds of its log.
    pub struct FetchPartitionResponse {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        high_watermark: i64 [0..],
        last_stable_offset: i64 [0..] = -1,
        log_start_offset: i64 [5.., ignorable] = -1,
        diverging_epoch: DivergingEpoch [12.., tag(0)],
        current_leader: LeaderIdAndEpoch [12.., tag(1), ignorable],
        snapshot_id: SnapshotId [12.., tag(2)],
        aborted_transactions: Option<Vec<AbortedTransaction>> [0..] = Some(Vec::new()),
        preferred_read_replica: NodeId [11..] = NodeId::NONE,
        /// Whole batches, perhaps followed by the start of one more.
        records: Option<Bytes> [0..] = Some(Bytes::new()),
    }

    /// Where a follower's log parts from the leader's.
    pub struct DivergingEpoch {
        epoch: i32 [0..] = -1,
        end_offset: i64 [0..] = -1,
    }

    /// The snapshot that a follower of the metadata log must load first.
    pub struct SnapshotId {
        end_offset: i64 [0..] = -1,
        epoch: i32 [0..] = -1,
    }

    /// An aborted transaction that overlaps the batches returned.
    pub struct AbortedTransaction {
        producer_id: i64 [0..],
        first_offset: i64 [0..],
    }
}

impl Request for FetchRequest {
    type Response = FetchResponse;

    fn version_limits(&self) -> VersionRange {
        let wanted = self.topics.iter().map(|topic| (&*topic.topic, topic.topic_id));
        let forgotten = self.forgotten_topics_data.iter().map(|topic| (&*topic.topic, topic.topic_id));
        versions_naming(wanted.chain(forgotten), 13)
    }
}
